/* A Bloom filter of the keys that a shard may have on disk only. Most lookups of a new key end
 * here, at a hundredth of what RocksDB would take to find nothing. A zeroed filter rules nothing
 * out. */
#pragma once

#include "base/core.h"

struct key_filter {
    uint64_t *words;
    size_t word_count;
    size_t key_count;
};

static inline uint64_t *key_filter_word(const struct key_filter *filter, uint32_t hash)
{
    return &filter->words[(uint64_t)hash * filter->word_count >> 32];
}

static inline uint64_t key_filter_bits(uint32_t hash)
{
    uint64_t mixed = hash * UINT64_C(0x9e3779b97f4a7c15);
    uint64_t bits = 0;
    for (unsigned shift = 58; shift >= 40; shift -= 6)
        bits |= UINT64_C(1) << (mixed >> shift & 63);
    return bits;
}

static inline void key_filter_add(struct key_filter *filter, uint32_t hash)
{
    if (!filter->words)
        return;
    uint64_t *word = key_filter_word(filter, hash);
    uint64_t bits = key_filter_bits(hash);
    filter->key_count += (*word & bits) != bits;
    *word |= bits;
}

static inline bool key_filter_may_have(const struct key_filter *filter, uint32_t hash)
{
    uint64_t bits = key_filter_bits(hash);
    return !filter->words || (*key_filter_word(filter, hash) & bits) == bits;
}
