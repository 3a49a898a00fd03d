/* For each kind of timer, a shard's keys in the order in which they are due. It is stored state, so
 * timers fire for keys that are not in memory.
 *
 * A key is listed at or before its first timer. Putting a timer off, as each row of a session does,
 * therefore costs nothing here: the key comes up early once, and is listed anew. */
#pragma once

#include "operator/handler/key_state.h"

/* Lists the loaded key for a time, unless it is listed earlier already. NO_TIMER removes it. */
MUST_CHECK bool timer_order_list(struct key_state *state, enum timer_kind kind, int64_t due_us,
                                 struct error *error);

struct due_key {
    int64_t due_us; /* NO_TIMER if there is no key */
    struct slice key;
    struct slice item; /* its place in the order */
};

/* Replaces a key by the next, or a zeroed one by the first. Its bytes are in the arena. */
MUST_CHECK bool timer_order_next(struct shard *shard, uint32_t first_space, enum timer_kind kind,
                                 struct arena *arena, struct due_key *due, struct error *error);
