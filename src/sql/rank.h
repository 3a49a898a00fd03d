/* Planning the node that numbers rows. */
#pragma once

#include "sql/build.h"

const char *rank_name(enum rank_function function);

/* With neither partition, order nor bounds. */
struct rank_plan rank_of_all_rows(int location);
/* Leaves out the sort keys that are in the partition. */
MUST_CHECK struct plan *build_rank(struct planner *planner, struct plan *input,
                                   struct rank_plan rank);

/* Makes bounds of the conditions on its numbers, and moves beneath it those on its partition.
 * Leaves the others in *predicate, or NULL. */
MUST_CHECK bool rank_take_conditions(struct planner *planner, struct plan *plan,
                                     struct expression **predicate);

/* For a node whose `read` is set. One that changes nothing for its readers becomes a projection,
 * and one that a pipeline cannot keep up to date is refused. */
MUST_CHECK bool rank_settle(struct planner *planner, struct plan *plan);
/* Sets read[c] for each column of the input that it groups or sorts by. */
void rank_mark_columns(const struct plan *plan, bool *read);
MUST_CHECK bool rank_derive_key(struct planner *planner, struct plan *plan);
