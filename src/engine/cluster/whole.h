/* Completes what a member sees with the slots that it does not have, for one query. */
#pragma once

#include "engine/cursor.h"

/* A zeroed one may be closed. */
struct whole {
    struct store *store; /* the wanted keys of the other slots */
    struct snapshot snapshot;
};

/* Reads the look's ranges from the state topic, as far as it is committed now. Afterwards the
 * observation's snapshot has them for every slot, and its current record has the slots' held
 * errors. A lookup reads only its key's slot. */
MUST_CHECK bool whole_gather(struct whole *whole, struct cursor_context *context, struct look look,
                             struct observation *seen, struct error *error);
/* The observation's snapshot must not be scanned afterwards. */
void whole_close(struct whole *whole);
