/* Time bounds: how far apart in event time two rows of a join can be, and still match. */
#pragma once

#include "sql/plan.h"

/* For every match, the right row's time less the left row's is within these, in microseconds. */
struct join_bound {
    size_t columns[2]; /* of the two inputs */
    int64_t least_us, most_us;
};

/* Whether both inputs only grow, and the join keeps their event times within a distance. */
bool join_find_bound(const struct plan *join, struct join_bound *bound);
