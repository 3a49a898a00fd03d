/* Collects a join's rows into batches, and charges the lane for what they take up further on. */
#pragma once

#include "operator/join/parts.h"

/* One side's part of an output row. Without columns it is all NULL. */
struct half_row {
    struct value *const *columns; /* of both sides */
    size_t row;
};

struct joined_row {
    struct half_row halves[SIDE_COUNT];
    bool is_matched; /* what JOIN_MARK shows */
    size_t item_bytes;
    uint64_t order;
};

/* Rows that may be spread over several steps. Each step offers them all again, in the same order.
 */
struct instalment {
    uint64_t sent;    /* in all steps so far */
    uint64_t offered; /* in this one */
    bool is_cut;      /* the lane's allowance has run out */
};

/* Retracts the row if `copies` is negative. Without an instalment, all copies go out now. */
MUST_CHECK bool output_add(const struct joiner *joiner, const struct joined_row *row,
                           int64_t copies, struct instalment *instalment);
/* Must be called before the lane's `work` arena is reset. */
MUST_CHECK bool output_flush(const struct joiner *joiner);
