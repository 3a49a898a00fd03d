/* The events that concern a SQLite table as a whole. */
#pragma once

#include "connector/sqlite/books.h"

/* Creates the table if it is missing. */
MUST_CHECK bool tables_ensure(const struct books *books, const struct row_shape *shape,
                              struct error *error);
/* Fails unless the table is there. */
MUST_CHECK bool tables_require(const struct books *books, const struct row_shape *shape,
                               struct error *error);
MUST_CHECK bool tables_truncate(const struct books *books, const struct row_shape *shape,
                                struct error *error);

MUST_CHECK bool tables_begin_load(const struct books *books, const struct row_shape *shape,
                                  uint64_t sink, bool may_replace, struct error *error);
MUST_CHECK bool tables_end_load(const struct books *books, const struct row_shape *shape,
                                uint64_t sink, struct error *error);
MUST_CHECK bool tables_add_columns(const struct books *books, const struct row_shape *shape,
                                   struct error *error);
