/* Rows as text. `row` has a value for each column. Each appends one whole line,
 * unless it says otherwise. */
#pragma once

#include "value/value.h"

/* What PostgreSQL's COPY ... (FORMAT csv, HEADER) prints. */
void output_csv_header(struct schema schema, struct buffer *out);
void output_csv_row(struct schema schema, const struct value *row, struct buffer *out);

/* One compact JSON object. */
void output_json_row(struct schema schema, const struct value *row, struct buffer *out);
/* The same for one row of columns, and without the line end. */
void output_json_object(struct schema schema, struct value *const *columns, size_t row,
                        struct buffer *out);
