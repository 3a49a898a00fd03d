/* Tells when a callee's calls have been stuck for long enough that the user should know. */
#pragma once

#include "operator/call/slot.h"

/* A zeroed trouble is none. */
struct trouble {
    struct error error;
    struct cause cause;
};

/* NULL if all is well. The message stays while any slot has its cause. `held_ms` is how long
 * Retry-After has kept all calls back. */
const struct error *trouble_review(struct trouble *trouble, const struct callee *callee,
                                   const struct slot *slots, size_t count, int64_t held_ms,
                                   int64_t now_ms);
