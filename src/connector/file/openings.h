/* Finds the splits whose opening a file starts with, at a cost that does not depend on how many
 * others there are. */
#pragma once

#include "connector/file/ledger.h"

struct opening_link {
    struct split *split;
    const struct opening_link *next;
};

/* A zeroed index is ready for openings_reset. */
struct openings {
    struct arena arena;
    const struct opening_link **buckets;
    size_t bucket_count;
    size_t count;
    uint64_t sizes[MARK_HASHED_BYTES / 64]; /* bit n: some opening has n + 1 bytes */
};

/* Empties the index, and sizes it for about so many splits. */
MUST_CHECK bool openings_reset(struct openings *openings, size_t expected, struct error *error);
void openings_free(struct openings *openings);
MUST_CHECK bool openings_add(struct openings *openings, struct split *split, struct error *error);

/* Lists, in the arena, at most `limit` of the splits whose opening starts `head`. Of those with
 * one opening, it takes the latest added. */
MUST_CHECK bool openings_find(const struct openings *openings, struct slice head, size_t limit,
                              struct arena *arena, const struct opening_link **found,
                              struct error *error);
