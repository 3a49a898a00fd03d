/* A row as the public API hands it out. */
#pragma once

#include "pawl.h"
#include "value/value.h"

struct pawl_row {
    struct schema schema;
    struct value **columns; /* the row is columns[c][index] */
    size_t index;
    bool *is_set;           /* by column; NULL if the row is read-only */
    struct buffer *texts;   /* by column: the bytes of a value that was set */
    struct buffer *printed; /* by column: the text that was last asked for */
    struct arena arena, scratch;
    struct error failure; /* the first misuse since it was cleared */
};

/* The row keeps no pointer into the schema. A read-only one needs its `columns` set. */
MUST_CHECK pawl_row *row_create(struct schema schema, bool is_writable, struct error *error);

/* Fails after a misuse, and for a row with other columns than the schema's. */
MUST_CHECK bool row_check(const pawl_row *row, struct schema schema, struct error *error);
/* Makes the row own the bytes of values that were put into its columns, and marks all as set. */
MUST_CHECK bool row_adopt(pawl_row *row, struct error *error);
