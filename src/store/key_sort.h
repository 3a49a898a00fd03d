/* Puts one shard's keys in the disk's order. Every changed key passes through here. */
#pragma once

#include "base/error.h"

struct sorted_key {
    struct slice bytes;
    uint32_t space;
    uint32_t index; /* set to where the key stood before */
};

MUST_CHECK bool key_sort(struct sorted_key *keys, size_t count, struct error *error);
