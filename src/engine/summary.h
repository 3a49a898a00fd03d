/* What a run with `once` says at its end: how much it has read, rejected and written. */
#pragma once

#include "engine/internal.h"

struct tally {
    uint64_t read, rejected, changes, sent;
    bool has_tables, has_sinks;
};

struct summary {
    int64_t began_ms;
    struct record before;
    struct tally of_slots;
};

/* Call after recovery and any edit. Free the summary even if this fails. */
MUST_CHECK bool summary_begin(struct summary *summary, const struct engine *engine,
                              struct error *error);
/* The counts of a cluster's member go with its slots, so call this before it gives them up. */
void summary_count_slots(struct summary *summary, const struct engine *engine);
void summary_log(const struct summary *summary, const struct engine *engine);
void summary_free(struct summary *summary);
