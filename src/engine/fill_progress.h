/* What a record says about a fill, whether or not its pipeline runs. */
#pragma once

#include "engine/record.h"

#include <jansson.h>

/* Whether the relation is filled, and an unfilled one reads it. */
bool fill_has_input(const struct pipeline_plan *plan, const struct record *record, size_t relation);

/* Fails unless the relation's rows may be shown. */
MUST_CHECK bool fill_check_full(const struct relation_record *relation, struct error *error);

/* The status's `fill`. NULL when memory runs out. */
json_t *fill_describe(const struct pipeline_plan *plan, const struct record *record);

/* Whether the plan itself scans that relation. It may be NULL. */
bool plan_scans(const struct plan *plan, size_t relation);
