/* In a cluster, a stage's items go to the slot that has their shard. Before the stage runs, those
 * that must travel leave its inboxes, and those that have come from other slots go in.
 *
 * Rows from one slot to another must keep their order while slots move between members. So a stage
 * after another stage gets all rows from other slots through the brokers, even from the member's
 * own. One that only sources feed takes them directly, which is safe because a member reads no
 * input until it has taken in all that was sent to its slots before it had them.
 *
 * What travels is sections: a stage's space (varint) and its sized items. Each item is whether it
 * has a new order (1 byte), its sized key, and what the stage's codec writes. */
#pragma once

#include "operator/stage.h"
#include "store/slots.h"

struct item_codec {
    /* Both NULL if items have no order, and may combine rows from several slots. */
    uint64_t (*order_of)(struct item *item);
    bool (*is_from)(struct item *item, size_t slot);

    void (*write)(const struct stage *stage, struct item *item, struct buffer *out);
    /* Adds an item to the first inbox. It may point into the reader's bytes. */
    bool (*read)(struct stage *stage, struct slice key, uint64_t order, struct reader *reader,
                 struct error *error);
};

/* No stage has this space, so the engine may use it for sections of its own. */
#define ENGINE_SECTION 0

struct section {
    uint32_t space;
    struct slice body;
};

/* False at the end, and if the reader fails. */
bool section_read(struct reader *reader, struct section *section);

/* Set `slots`, and zero the rest. For the thread that runs the steps. */
struct exchange {
    struct slots slots;
    struct buffer outgoing[MAX_SLOTS]; /* sections, by the slot that they go to */
    size_t outgoing_bytes;
    struct buffer arrived; /* of struct section, for the next step; their bytes must outlast it */

    uint64_t orders; /* that have been given out in this step */
    struct buffer leaving, body;
};

void exchange_free(struct exchange *exchange);
void exchange_send(struct exchange *exchange, size_t slot, struct section section);

MUST_CHECK bool exchange_items(struct exchange *exchange, struct stage *stage, struct error *error);
void exchange_end_step(struct exchange *exchange);
