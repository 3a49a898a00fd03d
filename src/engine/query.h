/* A SELECT over one consistent state of the stored tables. */
#pragma once

#include "engine/observer.h"

struct query;

/* `is_cancelled` may be NULL, and is asked now and then. The observer must outlive the query. */
MUST_CHECK struct query *query_open(struct observer *observer, const char *sql,
                                    bool (*is_cancelled)(void *context), void *context,
                                    struct error *error);
void query_close(struct query *query);

struct schema query_schema(const struct query *query);
/* The next row, packed, and valid until the next call. NULL data at the end. */
MUST_CHECK bool query_next(struct query *query, struct slice *row, struct error *error);
