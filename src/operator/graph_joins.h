/* The work that a graph's joins have put off; see join/join.h. */
#pragma once

#include "operator/graph.h"

/* Before the first step. In each step, each lane may fill about `lane_bytes` for each join. */
MUST_CHECK bool graph_open_joins(struct graph *graph, struct store *store, size_t lane_bytes,
                                 struct error *error);

/* While it has one, the results have only a part of what the last input leads to. */
bool graph_has_backlog(const struct graph *graph);
/* Lets the next graph_settle work on it. */
void graph_resume_backlog(struct graph *graph);
