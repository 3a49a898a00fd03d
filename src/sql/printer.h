/* Columns and expressions as text, for describe.c. */
#pragma once

#include "sql/build.h"

struct printer {
    struct buffer *out;
    bool exact; /* with every type, and without the names that only the SQL text gave */
};

/* The row that an expression reads: a plan's output, a group's keys and results, both inputs of a
 * join, or a record. */
struct row {
    const struct plan *output_of, *group_of, *pair_of;
    const struct schema *record;
};

static inline void put(const struct printer *printer, const char *text)
{
    buffer_put_string(printer->out, text);
}

static inline void put_separator(const struct printer *printer, size_t index)
{
    put(printer, index ? ", " : "");
}

/* Escapes the line breaks that were put since `start`, unless this is a meaning, which is stored.
 */
void keep_on_line(const struct printer *printer, size_t start);
void put_identifier(const struct printer *printer, const char *name);
void put_type(const struct printer *printer, const char *before, struct type type);
void put_name(const struct printer *printer, const struct column *column);
/* Calls and joins pass on all of a source's columns. The unread ones are left out, so that they can
 * come and go. */
bool is_left_out(const struct plan *plan, size_t column);
/* A scan's columns go by name, so that the others can come and go. */
void put_column(const struct printer *printer, const struct plan *plan, size_t column);
/* Names the input by its relation if that is clear, and else by its number. With `is_pair`, the
 * column is one that the join's condition reads. */
void put_joined_column(const struct printer *printer, const struct plan *join, size_t column,
                       bool is_pair);
void put_group_column(const struct printer *printer, const struct plan *plan, size_t column);
void put_constant(const struct printer *printer, const struct expression *constant);
void put_expression(const struct printer *printer, struct row row,
                    const struct expression *expression);
