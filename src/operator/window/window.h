/* GROUP BY for windows that close, and for sessions. Rows go to the shard of their group one by
 * one, because each may be late. There they enter an aggregate that the stage owns, and the stage
 * decides when a group's row is shown, and when the group and the row go. */
#pragma once

#include "operator/aggregate.h"
#include "operator/clocks.h"

/* Whether an aggregate's plan needs this stage. */
static inline bool window_is_needed(const struct plan *plan)
{
    return plan->aggregate.window.closes || plan->aggregate.window.kind == WINDOW_SESSION;
}

/* How many more spaces an aggregate's plan needs than the one for its rows, in either stage. */
static inline uint32_t window_extra_spaces(const struct plan *plan)
{
    return aggregate_extra_spaces(plan) + (window_is_needed(plan) ? 2 : 0);
}

/* All but the first count only if the windows close. */
struct window_config {
    uint32_t first_extra_space;
    const struct relation *relation; /* that gets the late rows */
    struct clocks clocks;
    bool is_in_cluster;
    const bool *is_held_back; /* by a full stage after it, so that closing waits */
};

MUST_CHECK struct stage *window_create(const struct plan *plan, const struct stage_config *config,
                                       const struct window_config *window, struct error *error);
