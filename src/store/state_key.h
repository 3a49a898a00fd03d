/* How a piece of state is addressed: by shard, by space (one for each table or operator), and by
 * the bytes of its key. */
#pragma once

#include "base/buffer.h"
#include "base/hash.h"

#define SHARD_COUNT ((size_t)256)

static inline size_t shard_of(uint64_t key_hash)
{
    return key_hash >> 56;
}

static inline uint64_t hash_in_shard(size_t shard)
{
    return (uint64_t)shard << 56;
}

/* Space 0 is the store's own. A number is never used for a second space. */
#define FIRST_SPACE 1

struct space_range {
    uint32_t first, count;
};

struct state_key {
    uint32_t space;
    uint32_t hash; /* the low half of hash_bytes(bytes) */
    struct slice bytes;
};

static inline struct state_key state_key_of(uint32_t space, struct slice bytes)
{
    return (struct state_key){space, (uint32_t)hash_bytes(bytes), bytes};
}

/* Tells equal keys in different spaces apart. */
static inline uint32_t state_key_hash(const struct state_key *key)
{
    return key->hash + key->space * UINT32_C(0x9e3779b9);
}

/* The value of a key that has none. An empty value has a pointer. */
#define NO_VALUE ((struct slice){NULL, 0})

static inline bool same_value(struct slice a, struct slice b)
{
    if (!a.data || !b.data)
        return a.data == b.data;
    return a.size == b.size && same_bytes(a.data, b.data, a.size);
}

/* On disk a key is its shard (1 byte), its space (4 bytes, highest first), and its own bytes. */
#define DISK_PREFIX_BYTES ((size_t)5)

static inline void disk_key_append(size_t shard, uint32_t space, struct slice bytes,
                                   struct buffer *out)
{
    uint32_t sortable = __builtin_bswap32(space);
    buffer_put_byte(out, (int)shard);
    buffer_append(out, &sortable, sizeof sortable);
    buffer_put_slice(out, bytes);
}

/* False if the bytes are too few, or the key is the store's own. The key points into them. */
static inline bool disk_key_read(struct slice bytes, size_t *shard, struct state_key *key)
{
    TRY(bytes.size >= DISK_PREFIX_BYTES);
    *shard = (uint8_t)bytes.data[0];
    *key = state_key_of(
        __builtin_bswap32(load_u32(bytes.data + 1)),
        (struct slice){bytes.data + DISK_PREFIX_BYTES, bytes.size - DISK_PREFIX_BYTES});
    return key->space >= FIRST_SPACE;
}
