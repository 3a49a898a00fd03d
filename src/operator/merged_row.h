/* One key's row in a stored table, while the rows that arrive for it are merged in. */
#pragma once

#include "operator/accumulator.h"
#include "sql/function.h"
#include "table/layout.h"
#include "value/bitmap.h"

struct column_merger {
    enum column_aggregate aggregate;
    struct slice delimiter;
    struct type type;
    const struct function *operation; /* of a sum or a product */
    /* A sum that takes values back is kept exactly, in the key's state. Else this has no type. */
    struct accumulator exact;
    size_t mark; /* of a first_value: its byte among the layout's marks */
};

/* How a table merges. Read-only, and shared by all workers. */
struct merger {
    const struct layout *layout;
    struct column_merger *columns; /* a column of the key has no rule, and is never merged */
    bool *in_key;
    bool counts_rows; /* the key's state counts what was inserted and not retracted */
};

MUST_CHECK bool merger_init(struct merger *merger, const struct relation *table,
                            const struct layout *layout, struct arena *arena, struct error *error);

struct merged_row {
    const struct merger *merger;
    struct arena *arena;
    struct value **values; /* a column of one for each */
    bool exists;
    int64_t rows;

    struct merged_column *columns;
    char *marks;
};

/* Makes a row that can be loaded many times. Close it after each. */
MUST_CHECK bool merged_row_init(struct merged_row *row, const struct merger *merger,
                                struct arena *arena, struct error *error);
/* What is stored must stay until the row is closed. */
MUST_CHECK bool merged_row_load(struct merged_row *row, struct slice key,
                                const struct stored_row *stored, struct error *error);
/* Appends the image and the state of a row that exists. An overflow is an ERROR_DATA. */
MUST_CHECK bool merged_row_save(struct merged_row *row, struct buffer *image, struct buffer *state,
                                struct error *error);
void merged_row_close(struct merged_row *row);

/* Merges the listed columns in, each by its rule. After an ERROR_DATA, the row is as it was. */
MUST_CHECK bool merged_row_add(struct merged_row *row, struct value *const *values,
                               const bool *listed, struct error *error);
/* Takes the listed columns, which are all exact sums, back out. */
MUST_CHECK bool merged_row_retract(struct merged_row *row, struct value *const *values,
                                   const bool *listed, struct error *error);
/* Leaves no row. */
void merged_row_clear(struct merged_row *row);
