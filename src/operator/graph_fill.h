/* Keeps the relations that are not filled yet apart from the others. Only one of the two sides runs
 * at a time, so what a stored relation holds is exactly what its unfilled readers have missed.
 *
 * All calls are for the time between steps. `is_unfilled` is by relation. */
#pragma once

#include "operator/graph.h"

/* The filled relations run, and the others get none of their rows. With none unfilled, all run. */
void graph_run_filled(struct graph *graph, const bool *is_unfilled);

/* The unfilled relations run, and take the rows of `input`, which may be NULL. A source's records
 * still meet the expressions of the filled ones, so that the same records turn out bad. */
void graph_run_unfilled(struct graph *graph, const bool *is_unfilled, const struct relation *input);

/* Takes event time back to before any row, as the unfilled relations see it. This overwrites the
 * sources' watermarks. */
void graph_rewind_time(struct graph *graph, const bool *is_unfilled);

/* Where a relation's rows go to its readers. */
const struct outlet *graph_output(const struct graph *graph, const struct relation *relation);
