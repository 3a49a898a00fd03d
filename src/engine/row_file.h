/* Packed rows that a query has no memory for, in parts that can be read again and again. */
#pragma once

#include "base/file.h"

#define ROW_FILE_PARTS 32

/* Zeroed, it is closed. */
struct row_file {
    struct file file;
    uint64_t size;
    struct row_part {
        struct buffer pending; /* rows that are not in a block yet */
        size_t pending_count;
        struct buffer blocks;
    } parts[ROW_FILE_PARTS];
};

/* Makes the folder if it is missing. */
MUST_CHECK bool row_file_open(struct row_file *rows, const char *folder, size_t number,
                              struct error *error);
void row_file_close(struct row_file *rows);

MUST_CHECK bool row_file_add(struct row_file *rows, size_t part, struct slice row,
                             struct error *error);
/* Ends the writing. */
MUST_CHECK bool row_file_finish(struct row_file *rows, struct error *error);

/* Replaces `bytes` by a block's rows, which are BATCH_ROWS at most. Past the last there are none.
 */
MUST_CHECK bool row_file_read(const struct row_file *rows, size_t part, size_t block,
                              struct buffer *bytes, size_t *count, struct error *error);
