/* Rows in flight, held as columns. A batch owns no memory. */
#pragma once

#include "value/value.h"

#define BATCH_ROWS ((size_t)1024)

/* Which rows of a batch are meant, in rising order. Dropping a row never moves the others, so a
 * row keeps its index through filters and projections. */
struct selection {
    const uint16_t *rows;
    size_t count;
};

/* Only on its way from a source into its table: a retraction whose row the next one replaces. */
#define WEIGHT_REPLACED (-2)

struct batch {
    /* columns[c][row]. A column that nothing reads may be NULL. */
    struct value **columns;
    /* weights[row] is 1 for an insertion and -1 for a retraction. NULL when all are insertions. */
    const int8_t *weights;
    struct selection selected;
};

/* Rows 0 to count - 1. */
struct selection selection_first(size_t count);

/* One more than the highest selected row: how long a column must be. */
static inline size_t selection_extent(struct selection selected)
{
    return selected.count ? selected.rows[selected.count - 1] + (size_t)1 : 0;
}

static inline int batch_weight(const struct batch *batch, size_t row)
{
    return batch->weights ? batch->weights[row] : 1;
}

/* Columns of `rows` values each, not yet set. NULL when memory runs out. */
MUST_CHECK struct value **batch_columns(struct arena *arena, size_t count, size_t rows);
