/* What the two halves of the loop share: run.c watches and waits, and work.c picks the next step.
 */
#pragma once

#include "engine/fill.h"
#include "engine/internal.h"

struct loop {
    struct engine *engine;
    struct pollfd *watched; /* the bell, the cluster's shuffle topic, then each feed */
    size_t next_input;
    int64_t told_to_stop_ms; /* or 0 */

    /* Once input has ended, for whatever reason, all that is left is the last checkpoint. */
    bool is_ending;
    uint64_t failures_at_ending;
    struct error halt; /* why, if it was an error */
};

static inline bool feed_is_held_back(const struct engine *engine, const struct feed *feed)
{
    return engine->calls.is_held_back[feed->relation->index] || fill_is_pending(engine);
}

void loop_begin_ending(struct loop *loop);
void loop_halt(struct loop *loop, const struct error *cause);
/* Takes one step, if there is work. */
MUST_CHECK bool loop_do_work(struct loop *loop, bool *may_rest, struct error *error);
