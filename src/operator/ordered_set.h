/* A multiset of byte strings in order, kept as a tree of small pages in one shard. A change costs a
 * few pages however large the set is, and only the pages in use need be in memory. */
#pragma once

#include "store/shard.h"

struct ordered_set {
    struct shard *shard;
    uint32_t space;
    struct slice name;   /* tells the space's sets apart; no name may start another */
    struct arena *arena; /* for temporary copies */
};

/* Changes an item's count. An item whose count is zero is not in the set. */
MUST_CHECK bool ordered_set_add(const struct ordered_set *set, struct slice item, int64_t count,
                                struct error *error);

enum set_end {
    SET_FIRST,
    SET_LAST
};

/* NO_VALUE if the set is empty. The bytes stay until the set changes or the step ends. */
MUST_CHECK bool ordered_set_end(const struct ordered_set *set, enum set_end end, struct slice *item,
                                struct error *error);
/* The same for the first item above another, or with NO_VALUE the first of all. */
MUST_CHECK bool ordered_set_next(const struct ordered_set *set, struct slice after,
                                 struct slice *item, struct error *error);
