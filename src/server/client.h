/* Asks about a state directory: the pipeline that runs there, or else its files. A pipeline that is
 * just starting or stopping is waited for. */
#pragma once

#include "value/type.h"

MUST_CHECK bool client_status(const char *directory, struct buffer *json, struct error *error);
MUST_CHECK bool client_verify(const char *directory, struct buffer *report, struct error *error);
MUST_CHECK bool client_backup(const char *directory, const char *target, struct buffer *report,
                              struct error *error);

struct client_query;

MUST_CHECK struct client_query *client_query_open(const char *directory, const char *sql,
                                                  struct error *error);
void client_query_close(struct client_query *query);

struct schema client_query_schema(const struct client_query *query);
/* The next row, packed, and valid until the next call. NULL data at the end. */
MUST_CHECK bool client_query_next(struct client_query *query, struct slice *row,
                                  struct error *error);
