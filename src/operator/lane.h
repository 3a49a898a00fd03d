/* What one thread works with during a step. While a source is read, each stretch of its input has a
 * lane; after that, each worker has one. */
#pragma once

#include "base/buffer.h"
#include "sql/plan.h"
#include "store/key_map.h"

/* Each row in a step has an order. A source's rows count up through their lane. What a handler
 * emits, and each change of a table that only keeps rows, has the order of its cause. Then comes
 * what clock timers emit. The net changes of the other stages are last, and have no order among
 * them. */
#define LANE_ORDER_BITS 48
#define ORDER_OF_TIMERS (UINT64_MAX - 1)
#define ORDER_OF_NET_CHANGES UINT64_MAX

static inline size_t lane_of_order(uint64_t order)
{
    return order >> LANE_ORDER_BITS;
}

static inline size_t order_in_lane(uint64_t order)
{
    return order & ((UINT64_C(1) << LANE_ORDER_BITS) - 1);
}

struct lane {
    _Alignas(64) size_t index;
    int64_t now_us;          /* the step's time, for handlers */
    size_t slot, slot_count; /* where the rows on their way come from; see store/slots.h */

    /* Of the batch that is on its way: each row's order or, if it is a source's, the first one's.
     */
    const uint64_t *orders;
    uint64_t input_order;

    /* For one batch on its way through the stateless operators. */
    struct arena passing;
    struct buffer deliveries, faults;
    struct buffer keys, member; /* for a stage that takes the batch in */

    /* For a stage that runs on a shard. */
    struct arena work;  /* lasts for a chunk of keys */
    struct arena brief; /* whoever uses it may reset it */
    struct key_map gathered;
    struct buffer items, state_keys;
    struct buffer image, state, value;

    struct buffer held_notes;
    struct buffer refusals;
};

static inline void lane_enter_slot_of(struct lane *lane, size_t shard_or_partition)
{
    lane->slot = shard_or_partition % lane->slot_count;
}

static inline uint64_t lane_order(const struct lane *lane, size_t row)
{
    return lane->orders ? lane->orders[row] : lane->input_order + row;
}

/* A row that went wrong after its record was taken in, and that will never be retracted. */
struct refusal {
    const struct relation *table;
    struct slice position, reason, record;
    bool is_agreed; /* the user wants it in pawl_rejects, whatever on_bad_record says */
};

void lane_add_refusal(struct lane *lane, const struct refusal *refusal);
/* For an expression of the relation's that has failed, where there is no record to show. */
void lane_refuse_fault(struct lane *lane, const struct relation *relation, const char *position,
                       struct slice message);
/* Reads the next one from a lane's list. Its text ends in a zero byte. */
bool refusal_read(struct reader *refusals, struct refusal *refusal);

MUST_CHECK struct lane *lanes_create(size_t count, struct error *error);
void lanes_destroy(struct lane *lanes, size_t count);
