/* The pipeline that `pawl init` prints for a PostgreSQL database. */
#pragma once

#include "base/buffer.h"

/* Whether a location is meant as a PostgreSQL URL or connection string, valid or not. */
bool postgres_starter_takes(const char *location);
MUST_CHECK bool postgres_starter(const char *url, struct buffer *sql, struct error *error);
