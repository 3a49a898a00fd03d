/* Replies that outlast their letters, as keyed state: those of rows that can be retracted, and
 * spares. Equal rows have one each, so a name leads to a stack. For the thread that runs the steps.
 */
#pragma once

#include "operator/call/mailroom.h"

struct reply_stack {
    struct store *store;
    uint32_t space;
    struct slice name;
    struct arena *arena; /* for temporary copies, and what is popped */
    size_t slot, slot_count;
};

MUST_CHECK bool reply_stack_push(struct reply_stack stack, struct slice reply, struct error *error);
/* NO_VALUE if the stack is empty. */
MUST_CHECK bool reply_stack_pop(struct reply_stack stack, struct slice *reply, struct error *error);

/* A rebuild asks again for what was asked before. For a day, a reply that had come but was not used
 * stands in for one such call of the relation with that name. */
MUST_CHECK bool spares_add(struct switchboard *board, struct store *store, const char *relation,
                           struct fingerprint fingerprint, struct slice reply, struct error *error);
/* NO_VALUE if there is none for the call. */
MUST_CHECK bool spares_take(struct switchboard *board, struct store *store, const char *relation,
                            const struct call_record *call, struct arena *arena,
                            struct slice *reply, struct error *error);
