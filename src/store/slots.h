/* A cluster shares its work out in slots. With N slots, slot S has every shard, and every partition
 * of an input topic, whose number leaves S when it is divided by N. One machine has one slot. */
#pragma once

#include "store/state_key.h"

#define MAX_SLOTS SHARD_COUNT

/* Some of the slots. */
struct slots {
    uint32_t total;
    uint64_t bits[MAX_SLOTS / 64];
};

#define SOLE_SLOT ((struct slots){1, {1}})

static inline bool slots_have(const struct slots *slots, size_t slot)
{
    return slots->bits[slot / 64] >> slot % 64 & 1;
}

static inline void slots_add(struct slots *slots, size_t slot)
{
    slots->bits[slot / 64] |= UINT64_C(1) << slot % 64;
}

/* Whether they have that shard or partition. */
static inline bool slots_cover(const struct slots *slots, size_t number)
{
    return slots_have(slots, number % slots->total);
}

/* The first from that number on, or `total` if there is none. */
static inline size_t slots_next(const struct slots *slots, size_t from)
{
    while (from < slots->total && !slots_have(slots, from))
        from++;
    return from;
}

#define FOR_EACH_SLOT(slot, slots)                                                                 \
    for (size_t slot = slots_next(slots, 0); (slot) < (slots)->total;                              \
         (slot) = slots_next(slots, (slot) + 1))

static inline bool slots_are_empty(const struct slots *slots)
{
    return slots_next(slots, 0) == slots->total;
}

static inline bool slots_equal(const struct slots *a, const struct slots *b)
{
    return a->total == b->total && memcmp(a->bits, b->bits, sizeof a->bits) == 0;
}

/* One of a slot's shards, picked by any number. */
static inline size_t shard_in_slot(size_t slot, size_t total, size_t pick)
{
    return slot + total * (pick % (SHARD_COUNT / total));
}
