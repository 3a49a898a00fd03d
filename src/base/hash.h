/* The one hash function, XXH3. Shards, buckets and checksums on disk depend on its values. */
#pragma once

#include "base/core.h"

/* Inlined for speed, and because libpg_query exports another version under the same names. */
#define XXH_INLINE_ALL
#include <xxhash.h>

static inline uint64_t hash_bytes(struct slice bytes)
{
    return XXH3_64bits(bytes.data, bytes.size);
}

static inline uint64_t hash_seeded(struct slice bytes, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes.data, bytes.size, seed);
}
