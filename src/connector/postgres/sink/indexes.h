/* Gives a loaded copy the source's indexes and constraints, but for its foreign keys. */
#pragma once

#include "connector/postgres/sink/schema.h"

/* Adds the index that changes need to find their rows. */
MUST_CHECK bool indexes_add_key(const struct table_copy *copy, struct error *error);
MUST_CHECK bool indexes_add_others(const struct table_copy *copy, struct error *error);
