#pragma once

#include "connector/sink.h"

extern const struct sink_type FILE_SINK_TYPE;
