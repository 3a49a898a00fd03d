/* GROUP BY. Each lane sums up its rows by group as they come; a shard then adds those partial
 * groups to the stored ones. A group's accumulators are stored with the row that they give. */
#pragma once

#include "operator/stage.h"

/* How many more spaces the stage needs than the one for its groups. */
static inline uint32_t aggregate_extra_spaces(const struct plan *plan)
{
    return (uint32_t)plan->aggregate.call_count;
}

MUST_CHECK struct stage *aggregate_create(const struct plan *plan,
                                          const struct stage_config *config,
                                          uint32_t first_extra_space, struct error *error);

/* Without GROUP BY there is a row even before any input. This makes the next run compute it. */
MUST_CHECK bool aggregate_prime(struct stage *stage, struct error *error);

/* Whether any call keeps its values under keys of their own, so that a group's state is not all. */
bool aggregate_keeps_members(const struct stage *stage);
/* If none does: takes in the rows that a stored state stands for, as rows of the key's group. */
MUST_CHECK bool aggregate_add_state(struct stage *stage, struct lane *lane, struct slice key,
                                    struct slice state, struct error *error);
