/* Finds the column that a header or a JSON key means. "Unit Price", "unitPrice" and "UNIT-PRICE"
 * all mean unit_price, but a column's exact name comes first. */
#pragma once

#include "format/dialect.h"

#define NO_COLUMN SIZE_MAX

struct name_match {
    size_t column; /* or NO_COLUMN */
    bool is_exact;
};

struct names;

/* Indexes the columns that are in the file. The result is in the arena; NULL if memory ran out. */
MUST_CHECK struct names *names_index(const struct record_shape *shape, struct arena *arena);

struct name_match names_find(const struct names *names, struct slice name);

/* What is left of a name when case, spacing and punctuation are dropped. Empty if it is too long.
 */
struct folded_name {
    char text[256];
    size_t size;
};
void names_fold(struct slice name, struct folded_name *folded);
