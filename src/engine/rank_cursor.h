/* Ranks a query's rows: sorts them by partition and entry, in bounded memory, and counts them off.
 */
#pragma once

#include "engine/cursor.h"

struct rank_cursor;

/* Reads all of the plan's input. */
MUST_CHECK struct rank_cursor *
rank_cursor_open(const struct plan *plan, struct cursor_context *context, struct error *error);
/* As cursor_next. */
MUST_CHECK bool rank_cursor_next(struct rank_cursor *cursor, struct batch *batch,
                                 struct error *error);
void rank_cursor_close(struct rank_cursor *cursor);
