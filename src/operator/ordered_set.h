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

/* Gives the entries of one page from an item on, which are none only at the set's end. Each is a
 * sized item and its count (a signed varint). The bytes stay as above. */
MUST_CHECK bool ordered_set_page(const struct ordered_set *set, struct slice first,
                                 struct slice *entries, struct error *error);
MUST_CHECK bool ordered_set_page_after(const struct ordered_set *set, struct slice after,
                                       struct slice *entries, struct error *error);
/* The same for a sorted list of such entries. */
struct slice ordered_entries_from(struct slice entries, struct slice first);

/* The item's bytes stay as above. A visitor must not change the set. */
typedef bool set_visitor(void *context, struct slice item, int64_t count, bool *is_done,
                         struct error *error);
/* Visits the items in order, until the visitor sets *is_done. */
MUST_CHECK bool ordered_set_walk(const struct ordered_set *set, set_visitor *visit, void *context,
                                 struct error *error);

/* Between a set's name and the key of its root. A stage whose items have that key has its sets'
 * roots loaded together. */
void ordered_set_name_to_root(struct buffer *name);
struct slice ordered_set_name_of_root(struct slice key);
