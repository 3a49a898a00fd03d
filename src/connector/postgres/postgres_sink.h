#pragma once

#include "connector/sink.h"

extern const struct sink_type POSTGRES_SINK_TYPE;
