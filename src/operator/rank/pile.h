/* What a lane has seen of one partition in a step. Each item of the rank stage holds a pile. Where
 * no row is ever retracted, a pile drops those that enough others already stand before. */
#pragma once

#include "operator/exchange.h"
#include "operator/rank/ranked_row.h"

/* An entry, and by how many copies it changes. */
struct entrant {
    struct entrant *next;
    int64_t weight;
    uint32_t size;
    char entry[];
};

static inline struct slice entrant_entry(const struct entrant *entrant)
{
    return (struct slice){entrant->entry, entrant->size};
}

/* An item's key is that of the root of its partition's ordered set. */
MUST_CHECK bool piles_add(const struct rank_format *format, struct inbox *inbox,
                          const struct batch *batch, struct buffer *scratch, struct error *error);

/* Empties the piles of an item and of those linked to it. Gives each entry once, in order. */
struct entrant *piles_take_sorted(struct item *first);

extern const struct item_codec pile_codec;
