/* Keys that are parked because their replay differs, and the user's decisions about them. */
#pragma once

#include "engine/record.h"

/* The relation has parked keys. */
void parked_describe(const struct relation_record *relation, struct error *problem);

/* Leaves a request for the engine. The input is as parked_describe names it, or NULL for all. */
MUST_CHECK bool unpark_request(const char *directory, const char *table, const char *input,
                               bool skips, struct buffer *report, struct error *error);
