/* Top N. A partition's rows are an ordered set: all of them if any can be retracted, and otherwise
 * only those within the bounds. A step reads the set as far as the bounds reach. */
#pragma once

#include "operator/stage.h"

/* It needs one space, and no layout. */
MUST_CHECK struct stage *rank_stage_create(const struct plan *plan,
                                           const struct stage_config *config, struct error *error);
