/* What a file is known by: how far it was read, and hashes of the first and last bytes of that. */
#pragma once

#include "connector/file/content.h"

#define MARK_HASHED_BYTES CONTENT_MARGIN_BYTES
#define MARK_RUNGS 11

struct mark {
    uint64_t offset;
    /* The opening runs to the end of the first record's first line, or to MARK_HASHED_BYTES. */
    size_t opening_size;
    uint64_t opening_hash;
    /* Of the first 64, 128, 256... bytes, as far as the offset goes. With these, a copy that is
     * shorter than the offset can still be checked. */
    uint64_t rung_hashes[MARK_RUNGS];
    /* Of the last bytes before the offset, without those of the opening. */
    uint64_t tail_hash;
};

enum likeness {
    LIKENESS_NONE,
    LIKENESS_OPENING, /* the first record is the same, and something after it is not */
    LIKENESS_PREFIX,  /* it ends before the offset, and agrees as far as that can be told */
    LIKENESS_WHOLE,   /* it has the bytes that were read */
};

struct mark mark_of_opening(struct slice opening);
/* Moves the mark to an offset past the opening. */
MUST_CHECK bool mark_advance(struct mark *mark, struct content *content, uint64_t offset,
                             struct error *error);

/* Whether a file that starts with `head` could be a copy, finished or not. */
bool mark_starts_like(const struct mark *mark, struct slice head);
MUST_CHECK bool mark_compare(const struct mark *mark, struct content *content,
                             enum likeness *likeness, struct error *error);
/* Whether the last bytes read are at about their old place, as after an edit of the opening. */
MUST_CHECK bool mark_ends_like(const struct mark *mark, struct content *content, bool *alike,
                               struct error *error);

void mark_save(const struct mark *mark, struct buffer *out);
struct mark mark_load(struct reader *reader);
