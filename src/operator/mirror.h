/* A mirror holds the rows of a PostgreSQL table. It turns the table's events into retractions and
 * insertions for its readers, and supplies the old and unchanged values that events lack.
 *
 * Rows can move backwards while a table loads, so a load only collects them, under a new
 * generation. A sweep over all keys then shows what that generation has, and deletes the rest.
 * Readers thus see nothing of a load but its exact result, and of a reload only what differs. */
#pragma once

#include "format/event.h"
#include "operator/stage.h"

/* Part of the checkpoint. */
struct mirror_progress {
    uint64_t generation;
    bool is_loading;
    bool needs_sweep; /* until that is done, the mirror takes no events */
    bool sweep_ends_load;
    bool is_emptied_first; /* its next load begins by deleting every row */
};

/* The config's layout is the source's. All calls are for the thread that runs the steps, before the
 * graph settles. */
MUST_CHECK struct stage *mirror_create(const struct relation *source,
                                       struct mirror_progress *progress,
                                       const struct stage_config *config, struct error *error);

/* Takes an event of the table. A row that does not fit the declared columns counts as deleted, and
 * becomes one of the lane's refusals. */
MUST_CHECK bool mirror_apply(struct stage *mirror, struct store *store, struct lane *lane,
                             const struct event *event, struct error *error);
/* Sweeps one key, with the value that the store has for it. */
MUST_CHECK bool mirror_sweep(struct stage *mirror, struct store *store, struct lane *lane,
                             struct slice key, struct slice value, struct error *error);
/* Returns whether that was the end of a load. */
bool mirror_end_sweep(struct mirror_progress *progress);
/* Passes on what the calls so far have changed. Call it before another mirror uses the lane. */
MUST_CHECK bool mirror_flush(struct stage *mirror, struct error *error);
