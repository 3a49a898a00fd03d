/* Which columns hold the event time that a source's watermark speaks of. */
#pragma once

#include "sql/plan.h"

/* The date or timestamp column that its `event_time` option names, or NO_COLUMN. */
size_t source_event_time(const struct relation *source);

/* Whether a plan's column is, in every row, a source's event time or else NULL. If so, and
 * `sources` is not NULL, sets sources[r] for each relation r that the values come from. The plan
 * need not be finished. */
bool plan_traces_event_time(const struct plan *plan, size_t column, bool *sources);
/* The same for an expression over the plan's rows. It may cast between dates and timestamps, as
 * long as that keeps the moment. */
bool expression_traces_event_time(const struct expression *expression, const struct plan *input,
                                  bool *sources);
