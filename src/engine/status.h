/* The status JSON, which docs/commands.md describes. */
#pragma once

#include "engine/observer.h"

#include <jansson.h>

/* Appends it as text. */
MUST_CHECK bool status_describe(struct observer *observer, struct buffer *json,
                                struct error *error);

/* The caller releases what these two give. */
MUST_CHECK json_t *status_take(struct observer *observer, struct error *error);
/* Needs no help from the engine's thread. Without an observer it lists no relations. */
MUST_CHECK json_t *status_of_checkpoint(struct observer *observer, const char *state,
                                        const struct problem *problem, struct error *error);
