/* Rows as text. `row` has a value for each column. Every call appends one whole line. */
#pragma once

#include "value/value.h"

/* What PostgreSQL's COPY ... (FORMAT csv, HEADER) prints. */
void output_csv_header(struct schema schema, struct buffer *out);
void output_csv_row(struct schema schema, const struct value *row, struct buffer *out);

/* One compact JSON object. */
void output_json_row(struct schema schema, const struct value *row, struct buffer *out);
