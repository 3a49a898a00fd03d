/* A few rows of each stored table, for the page. */
#pragma once

#include "engine/observer.h"

/* Appends JSON, unless the last checkpoint still has the number *checkpoint, which it then sets.
 * They are a checkpoint's rows, because a look at the current ones has the engine copy keys. In a
 * cluster they are this member's. */
MUST_CHECK bool previews_write(struct observer *observer, uint64_t *checkpoint, struct buffer *out,
                               struct error *error);
