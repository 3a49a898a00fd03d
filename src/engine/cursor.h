/* Pulls the rows of a query's plan out of a snapshot, through the operators that pipelines use. */
#pragma once

#include "engine/observer.h"
#include "sql/evaluate.h"

/* What all the cursors of one query share. It must outlive them. */
struct cursor_context {
    const struct observer *observer;
    const struct snapshot *snapshot;
    struct slice key;    /* the only one that the plan's scan needs, or NO_VALUE */
    const char *scratch; /* a folder that may be made, for groups that outgrow their memory */
    size_t scratch_stores;
    size_t join_count; /* of those that are open */

    bool (*is_cancelled)(void *context); /* may be NULL */
    void *cancel_context;
};

/* An empty store in the scratch folder, which it touches only once it is relieved. */
MUST_CHECK struct store *cursor_open_scratch(struct cursor_context *context, struct error *error);
/* Moves its keys to the disk if they have outgrown their memory. */
MUST_CHECK bool cursor_relieve_scratch(const struct cursor_context *context, struct store *store,
                                       struct error *error);
MUST_CHECK bool cursor_check_cancelled(const struct cursor_context *context, struct error *error);
MUST_CHECK bool cursor_fail_on_fault(const struct faults *faults, struct selection selected,
                                     struct error *error);

struct cursor;

MUST_CHECK struct cursor *cursor_open(const struct plan *plan, struct cursor_context *context,
                                      struct error *error);
/* The next rows, valid until the next call. No rows means the end. */
MUST_CHECK bool cursor_next(struct cursor *cursor, struct batch *batch, struct error *error);
void cursor_close(struct cursor *cursor);
