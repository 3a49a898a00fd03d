/* Which of a shard's keys wait, for one handler. This is only an index: the letters are in the
 * store, and it is built from them at each start. A zeroed one is empty. One thread at a time. */
#pragma once

#include "operator/call/call.h"

/* Why a key is parked. */
struct difference {
    struct input_id input;
    uint32_t turn, index; /* of the recorded call that the code no longer makes */
    int64_t since_us;
    char message[];
};

struct mailbox {
    struct slice key;
    uint64_t head, tail; /* the numbers of its first letter, and of the next to come */
    int64_t hold_us;     /* event time has been handled no further than this for the key */
    bool is_woken;
    struct mailbox *next_woken;
    struct difference *difference; /* owned, or NULL */
};

struct mailboxes {
    void *tree;
    struct mailbox *woken, *last_woken;
};

/* NULL if the key does not wait. */
struct mailbox *mailboxes_find(const struct mailboxes *boxes, struct slice key);
/* An empty one whose first letter will have that number. */
MUST_CHECK struct mailbox *mailboxes_add(struct mailboxes *boxes, struct slice key, uint64_t number,
                                         struct error *error);
/* It must not be woken. */
void mailboxes_remove(struct mailboxes *boxes, struct mailbox *box);
void mailboxes_free(struct mailboxes *boxes);

void mailboxes_wake(struct mailboxes *boxes, struct mailbox *box);
/* The one that was woken first, or NULL. */
struct mailbox *mailboxes_take_woken(struct mailboxes *boxes);

/* The visitor may not add or remove any. */
void mailboxes_visit(const struct mailboxes *boxes, void (*visit)(void *context, struct mailbox *),
                     void *context);
