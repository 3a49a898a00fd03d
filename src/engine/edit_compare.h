/* Differences between two plans that an edit can take without being told to. */
#pragma once

#include "sql/plan.h"

/* Whether every function is still there and asks the same, and one returns another type. */
bool plan_corrects_type(const struct pipeline_plan *before, const struct pipeline_plan *now);

/* Whether both are mirrors with a key, and differ only by columns that come after all those which
 * the stored rows have. */
bool mirror_gains_columns(const struct relation *before, const struct relation *now);

/* Whether both follow the same PostgreSQL table, and only one of them keeps its rows. */
bool mirror_comes_or_goes(const struct relation *before, const struct relation *now);
