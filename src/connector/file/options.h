/* What a CREATE TABLE says about a file source. */
#pragma once

#include "format/dialect.h"
#include "sql/plan.h"

struct file_options {
    const char *path;
    struct record_shape shape;
    size_t file_column, line_column; /* `_file` and `_line` if they are needed, else NO_COLUMN */
};

/* The result is in the arena. Errors are ERROR_INVALID. */
MUST_CHECK bool file_options_read(const struct relation *relation, struct arena *arena,
                                  struct file_options *options, struct error *error);
