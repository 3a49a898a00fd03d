/* What one row gives to string_agg, as one bytea. Pieces sort in the order in which they are
 * joined, so a group only has to keep a set of them. */
#pragma once

#include "sql/function.h"

/* The longest result. A group is computed whole, so it must be small beside the least memory. */
#define STRING_AGG_MAX_BYTES (4 * MIB)

/* Takes the text, the delimiter, and the result of an ordering function for each sort key. */
extern const struct function string_piece_function;
const struct function *ordering_function(bool descending, bool nulls_first);

struct string_piece {
    struct slice text, delimiter;
};

/* False if the bytes are no piece. */
MUST_CHECK bool string_piece_read(struct slice bytes, struct string_piece *piece);
