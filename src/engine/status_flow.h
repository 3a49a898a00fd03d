/* The part of the status that says how rows flow: what feeds what, how many rows each relation has
 * had, and how much input is left. */
#pragma once

#include "engine/observer.h"

#include <jansson.h>

/* A plain view is not listed, and pawl_rejects only once it has had a row. */
bool status_lists(const struct relation *relation, const struct relation_record *record);

/* The status must have its sources already. False if memory runs out. */
MUST_CHECK bool status_add_flow(json_t *status, const struct pipeline_plan *plan,
                                const struct observation *seen);
