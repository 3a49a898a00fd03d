/* Questions about lines that need no decoding. */
#pragma once

#include "connector/file/input.h"

/* Counts the lines that start in a loaded range. Threads may call this side by side. */
MUST_CHECK bool lines_count(const struct input *input, uint64_t from, uint64_t to,
                            struct buffer *scratch, uint64_t *count, struct error *error);

/* Finds the offset past the next line end, however far that is, or else the end of the file. */
MUST_CHECK bool lines_find_end(const struct input *input, uint64_t from, uint64_t *end,
                               bool *has_line_end, struct error *error);

/* Whether the bytes before an offset end inside a line. */
MUST_CHECK bool lines_is_open(struct content *content, uint64_t offset, bool *is_open,
                              struct error *error);

enum line_sequel {
    SEQUEL_NONE,
    SEQUEL_LINE_END,
    SEQUEL_TEXT
};

/* What follows an offset inside a line, apart from spaces. */
MUST_CHECK bool lines_find_sequel(struct content *content, uint64_t offset,
                                  enum line_sequel *sequel, struct error *error);
