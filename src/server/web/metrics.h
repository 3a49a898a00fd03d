/* The status as Prometheus text. docs/monitoring.md lists the metrics. */
#pragma once

#include "base/buffer.h"

#include <jansson.h>

/* The status must have been through tally_add. */
void metrics_write(const json_t *status, struct buffer *out);
