/* Like suggest_among, for the names in a plan. Both return false. */
#pragma once

#include "base/suggestion.h"
#include "sql/plan.h"

bool suggest_column(struct schema schema, const char *wanted, struct error *error);
bool suggest_relation(const struct pipeline_plan *plan, const char *wanted, struct error *error);
