/* Counts that start with the run and never go back, for rates. Those of the status cover all runs,
 * and do go back: after a crash, when a partition expires, or when a member gives up slots. */
#pragma once

#include "base/error.h"

#include <jansson.h>

/* Puts "X_this_run" beside each count X of a source, relation or sink. `before` is the last status
 * that went through here, or NULL at the start of a run. False if memory runs out. */
MUST_CHECK bool tally_add(const json_t *status, const json_t *before);
