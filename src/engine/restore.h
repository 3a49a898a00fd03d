/* The first run on a backup. Slots, topics and ledgers show by themselves that they have moved on.
 * Calls and files do not, so the user must agree to what may have become of those. */
#pragma once

#include "engine/definition.h"
#include "engine/record.h"

/* Changes nothing, and passes any directory that is not a backup. `has_functions` is whether there
 * is anything for a handler to call. */
MUST_CHECK bool restore_check(const struct definition *definition, const struct record *stored,
                              bool has_functions, struct error *error);
/* From now on, the directory is not a backup. */
MUST_CHECK bool restore_begin(const char *directory, const struct record *stored,
                              struct error *error);
