/* Rows as text. `row` has a value for each column. Each appends one whole line,
 * unless it says otherwise. */
#pragma once

#include "value/value.h"

/* What PostgreSQL's COPY ... (FORMAT csv, HEADER) prints. */
void output_csv_header(struct schema schema, struct buffer *out);
void output_csv_row(struct schema schema, const struct value *row, struct buffer *out);

/* How a file is to be written. */
struct output_style {
    bool is_csv, has_header;
    char delimiter;
    struct slice null_text;
    bool quotes_blanks; /* at the ends of a field, where a reader may trim them */
};

/* Reads the options `format`, `delimiter`, `header` and `null`, and passes over any others. The
 * style points into the options. */
MUST_CHECK bool output_style_read(struct option_list options, struct output_style *style,
                                  struct error *error);

/* A header or a row in any style. If `op` is not NULL, a column "_op" with that value is first. */
void output_styled_header(const struct output_style *style, bool has_op, struct schema schema,
                          struct buffer *out);
void output_styled_row(const struct output_style *style, const char *op, struct schema schema,
                       const struct value *row, struct buffer *out);

/* One compact JSON object. */
void output_json_row(struct schema schema, const struct value *row, struct buffer *out);
/* The same for one row of columns, and without the line end. */
void output_json_object(struct schema schema, struct value *const *columns, size_t row,
                        struct buffer *out);
