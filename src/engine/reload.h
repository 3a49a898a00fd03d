/* Asking for a PostgreSQL table to be loaded again, whether or not the pipeline is running. */
#pragma once

#include "base/buffer.h"

/* Leaves a durable request in the state directory, and appends a line that says what will happen.
 */
MUST_CHECK bool reload_request(const char *directory, const char *table, bool is_forced,
                               struct buffer *report, struct error *error);
