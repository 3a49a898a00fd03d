/* What one thread works with during a step. While a source is read, each stretch of its input has a
 * lane; after that, each worker has one. */
#pragma once

#include "base/buffer.h"
#include "sql/plan.h"
#include "store/key_map.h"

struct lane {
    _Alignas(64) size_t index;

    bool is_reading; /* a source; otherwise its rows come from stages */
    uint64_t
        input_order; /* while it is: a number for the batch's first row, rising with the input */

    /* For one batch on its way through the stateless operators. */
    struct arena passing;
    struct buffer deliveries, faults;
    struct buffer keys; /* for a stage that takes the batch in */

    /* For a stage that runs on a shard. */
    struct arena work;  /* lasts for a chunk of keys */
    struct arena brief; /* whoever uses it may reset it */
    struct key_map gathered;
    struct buffer items, state_keys;
    struct buffer image, state, value;

    struct buffer held_notes;
    struct buffer refusals;
};

/* A row that a stored table could not take. */
struct refusal {
    const struct relation *table;
    struct slice position, reason, record;
};

void lane_add_refusal(struct lane *lane, const struct refusal *refusal);
/* Reads the next one from a lane's list. Its text ends in a zero byte. */
bool refusal_read(struct reader *refusals, struct refusal *refusal);

MUST_CHECK struct lane *lanes_create(size_t count, struct error *error);
void lanes_destroy(struct lane *lanes, size_t count);
