/* The events of a copy's loads. A table's `stage` in pawl.copies goes from "loading" to "loaded" at
 * the end of its own load, and to "live" once all tables have loaded. */
#pragma once

#include "connector/postgres/sink/session.h"

/* Takes EVENT_LOAD_BEGIN and all kinds after it. */
MUST_CHECK bool copy_load_write(struct session *session, const struct row_shape *shape,
                                const struct event *event, struct error *error);
