#pragma once

#include "connector/sink.h"

extern const struct sink_type SQLITE_SINK_TYPE;
