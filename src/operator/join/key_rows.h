/* The rows that both sides of a join have under one key. A few are stored with the key, and more
 * in pages, so a key may have more rows than fit in memory. */
#pragma once

#include "operator/join/parts.h"

struct side_rows {
    int64_t total;
    uint64_t pages;       /* of a sorted side: 1 if its rows are in an ordered set */
    int64_t listed_us;    /* see expiry.h; INT64_MAX if it is not listed */
    struct slice entries; /* those that are in no page */
};

struct key_rows {
    struct state_key key;
    struct side_rows sides[SIDE_COUNT];
    bool is_changed;
};

MUST_CHECK bool key_rows_load(const struct joiner *joiner, struct state_key key,
                              struct key_rows *rows);
MUST_CHECK bool key_rows_save(const struct joiner *joiner, const struct key_rows *rows);

/* For a sorted side, the deltas must be sorted too. */
MUST_CHECK bool key_rows_add(const struct joiner *joiner, struct key_rows *rows, size_t side,
                             const struct delta *deltas, size_t count);

/* For a side that counts matches: adds to the sum over an item's copies, and gives the sum that it
 * had before. */
MUST_CHECK bool key_rows_count_matches(const struct joiner *joiner, const struct key_rows *rows,
                                       size_t side, struct delta change, int64_t *before);

/* Reads one side's rows, which must not change meanwhile. Set the first three fields. */
struct row_scan {
    const struct key_rows *rows;
    size_t side;
    struct row_place place; /* to start at, and then of the current row */

    struct slice item; /* NO_VALUE at the end */
    int64_t copies;
    struct reader page;
    const char *page_start;
};

/* Items last until the output has been sent on. */
MUST_CHECK bool row_scan_next(const struct joiner *joiner, struct row_scan *scan);
