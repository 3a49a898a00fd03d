/* In a cluster, event time is shared stage by stage. A stage that needs it for each of its inputs
 * puts one of these beside each. It drops the rows, and has only its `time`. */
#pragma once

#include "operator/stage.h"

/* The space only names it. */
MUST_CHECK struct stage *cluster_clock_create(uint32_t space, size_t lane_count,
                                              struct error *error);
