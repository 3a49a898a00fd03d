/* Staging tables. One has only a copy's columns and key, so it takes the rows of a load in any
 * state, while readers of the real table see nothing of it. */
#pragma once

#include "connector/postgres/sink/destination.h"
#include "connector/postgres/sink/schema.h"

/* Whether the table has constraints that the rows of a load could break. */
MUST_CHECK bool staging_is_needed(struct session *session, const struct destination *table,
                                  bool *is_needed, struct error *error);

/* The full name that the copy's staging table has or would have. */
const char *staging_name(const struct table_copy *copy);
MUST_CHECK bool staging_create(const struct table_copy *copy, struct error *error);
MUST_CHECK bool staging_add_key(const struct table_copy *copy, struct error *error);

/* Makes each table equal to its staging table, and drops that. Each row has those two names,
 * and whether the load was forced. If it was not, the table must still be empty. */
MUST_CHECK bool staging_move_into_place(struct session *session, const struct text_rows *staged,
                                        struct error *error);
