/* A query's join, in bounded memory. */
#pragma once

#include "engine/cursor.h"

struct join_cursor;

MUST_CHECK struct join_cursor *
join_cursor_open(const struct plan *plan, struct cursor_context *context, struct error *error);
/* As cursor_next. */
MUST_CHECK bool join_cursor_next(struct join_cursor *join, struct batch *batch,
                                 struct error *error);
void join_cursor_close(struct join_cursor *join);
