/* The table that the sink makes for a query's result. Its key is a PRIMARY KEY for as long as that
 * can hold, and becomes a UNIQUE constraint when a row has a NULL in it. */
#pragma once

#include "connector/postgres/sink/destination.h"

/* If the table exists, only checks that it has the columns. */
MUST_CHECK bool result_table_create(struct session *session, const struct row_shape *shape,
                                    struct error *error);

/* Whether an event brings a row with a NULL in its key. */
MUST_CHECK bool result_table_find_null_key(struct session *session, const struct row_shape *shape,
                                           const struct event *event, bool *is_found,
                                           struct error *error);
/* For a table that has a provisional key. */
MUST_CHECK bool result_table_allow_null_keys(struct session *session, const struct row_shape *shape,
                                             struct destination *table, struct error *error);
