/* Wakes a thread that sleeps on descriptors. */
#pragma once

#include "base/error.h"

#include <poll.h>

/* A zeroed bell is closed. */
struct bell {
    int descriptor;
    bool is_open;
};

MUST_CHECK bool bell_open(struct bell *bell, struct error *error);
void bell_close(struct bell *bell);

/* Safe in any thread or signal handler. A ring is kept until the next wait. */
void bell_ring(const struct bell *bell);

/* Sleeps until the bell rings, a descriptor is ready, or the steady clock reaches the deadline.
 * The first of `watched` is left free for the bell. May return early. */
MUST_CHECK bool bell_wait(const struct bell *bell, struct pollfd *watched, size_t count,
                          int64_t deadline_ms, struct error *error);
