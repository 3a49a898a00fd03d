/* The server rounds and cuts many values to fit a column, without an error. A copy must not. */
#pragma once

#include "connector/postgres/sink/destination.h"
#include "connector/postgres/sink/schema.h"

/* Fails if a column of the shape, from the `first` on, has a type in the table that could change
 * the source's values. One that would refuse a value instead is allowed. */
MUST_CHECK bool column_types_check(const struct table_copy *copy, const struct destination *table,
                                   size_t first, struct error *error);
