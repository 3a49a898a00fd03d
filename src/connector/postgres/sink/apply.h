/* Applies changes in their order, in as few statements as the target's constraints allow. */
#pragma once

#include "connector/postgres/sink/net.h"

struct change {
    struct event event;
    struct destination *destination;
    bool ends_transaction;
};

/* The changes are those of one table, or of all that foreign keys link. If foreign keys have to be
 * set aside, this says so, and refreshes the destinations in the arena that they live in. */
MUST_CHECK bool apply_changes(struct session *session, const struct change *changes, size_t count,
                              struct arena *destinations, bool *has_set_aside, struct error *error);
