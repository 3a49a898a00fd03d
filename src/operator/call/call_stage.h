/* The stage that makes a PLAN_CALL's durable call for each row. */
#pragma once

#include "operator/call/mailroom.h"
#include "operator/clocks.h"

/* The mailroom must outlive the stage, which sets its `type`, `stage` and `plan`. */
MUST_CHECK struct stage *call_stage_create(const struct plan *plan, struct mailroom *mailroom,
                                           struct clocks clocks, const struct stage_config *config,
                                           struct error *error);

/* Rows leave later than they came, so what acts on event time after the stage must not go by the
 * sources' watermarks. The relay has each row's own. NULL if the rows have no event time. */
struct stage *call_stage_relay(struct stage *stage);
/* Tells the stage that its relay is read. */
void call_stage_watch(struct stage *stage);
