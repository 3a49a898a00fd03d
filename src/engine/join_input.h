/* One input of a query's join: its rows from a cursor, or from a file once they have gone there. */
#pragma once

#include "engine/cursor.h"
#include "engine/row_file.h"

/* Set the first three, and zero the rest. */
struct join_input {
    const struct plan *join;
    size_t side;
    struct cursor_context *context;

    struct cursor *cursor;
    bool is_spilled;
    struct row_file file;
    size_t part, block; /* what is read next, once it is spilled */
    struct buffer key, row, bytes;
    struct arena arena;
};

MUST_CHECK bool join_input_open(struct join_input *input, struct error *error);
void join_input_close(struct join_input *input);

/* As cursor_next. Once the input is spilled, it gives the rows of one part. */
MUST_CHECK bool join_input_next(struct join_input *input, struct batch *batch, struct error *error);

/* Each is valid until its next call. A key that can match nothing has NULL data. */
MUST_CHECK bool join_input_key(struct join_input *input, const struct batch *batch, size_t row,
                               struct slice *key, struct error *error);
MUST_CHECK bool join_input_pack(struct join_input *input, const struct batch *batch, size_t row,
                                struct slice *packed, struct error *error);
/* The size of its text and other values that lie outside the batch. */
size_t join_input_row_bytes(const struct join_input *input, const struct batch *batch, size_t row);
/* Reads a packed row into a row of the input's columns. A NULL reader gives NULLs. */
void join_input_unpack(const struct join_input *input, struct reader *reader,
                       struct value **columns, size_t row);
/* Gives each column that is read room for a batch. */
MUST_CHECK bool join_input_columns(const struct join_input *input, struct arena *arena,
                                   struct value **columns, struct error *error);

/* Writes a row to the part of the file that its key belongs to. */
MUST_CHECK bool join_input_spill_row(struct join_input *input, struct slice key,
                                     struct slice packed, struct error *error);
/* The same for all that the cursor has left. */
MUST_CHECK bool join_input_spill(struct join_input *input, struct error *error);
