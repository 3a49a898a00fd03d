/* Pulls the rows of a query's plan out of a snapshot, through the operators that pipelines use. */
#pragma once

#include "engine/observer.h"
#include "value/batch.h"

/* What all the cursors of one query share. It must outlive them. */
struct cursor_context {
    const struct observer *observer;
    const struct snapshot *snapshot;
    struct slice key;    /* the only one that the plan's scan needs, or NO_VALUE */
    const char *scratch; /* a folder that may be made, for groups that outgrow their memory */
    size_t scratch_stores;

    bool (*is_cancelled)(void *context); /* may be NULL */
    void *cancel_context;
};

struct cursor;

MUST_CHECK struct cursor *cursor_open(const struct plan *plan, struct cursor_context *context,
                                      struct error *error);
/* The next rows, valid until the next call. No rows means the end. */
MUST_CHECK bool cursor_next(struct cursor *cursor, struct batch *batch, struct error *error);
void cursor_close(struct cursor *cursor);
