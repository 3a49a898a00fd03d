/* What one thread works with during a step. While a source is read, each stretch of its input has a
 * lane; after that, each worker has one. */
#pragma once

#include "base/buffer.h"
#include "store/key_map.h"

struct lane {
    _Alignas(64) size_t index;

    /* For one batch on its way through the stateless operators. */
    struct arena passing;
    struct buffer deliveries, faults;
    struct buffer keys; /* for a stage that takes the batch in */

    /* For a stage that runs on a shard. */
    struct arena work;  /* lasts for a chunk of keys */
    struct arena brief; /* whoever uses it may reset it */
    struct key_map gathered;
    struct buffer items, state_keys;
    struct buffer image, value;

    struct buffer held_notes;
};

MUST_CHECK struct lane *lanes_create(size_t count, struct error *error);
void lanes_destroy(struct lane *lanes, size_t count);
