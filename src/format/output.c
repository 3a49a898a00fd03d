#include "format/output.h"

#include "format/bytes.h"
#include "value/jsonb.h"

static const struct output_style COPY_STYLE = {
    .is_csv = true, .has_header = true, .delimiter = ',', .null_text = {"", 0}};

/* Quotes tell a string from NULL, and a lone \. from the end of COPY's data. */
static bool needs_quotes(const struct output_style *style, struct slice field, bool is_alone)
{
    if (field.size == 0 || slice_equal(field, style->null_text) ||
        (is_alone && slice_equal(field, slice_of("\\."))))
        return true;
    if (style->quotes_blanks &&
        (ascii_is_blank(field.data[0]) || ascii_is_blank(field.data[field.size - 1])))
        return true;
    for (size_t i = 0; i < field.size; i++) {
        char byte = field.data[i];
        if (byte == style->delimiter || byte == '"' || byte == '\n' || byte == '\r')
            return true;
    }
    return false;
}

/* Quotes the field that runs from `start` to the end of the buffer, in place, if it needs that. */
static void finish_field(const struct output_style *style, struct buffer *out, size_t start,
                         bool is_alone)
{
    struct slice field = {buffer_slice(out).data + start, out->size - start};
    if (!needs_quotes(style, field, is_alone))
        return;
    size_t extra = 2;
    for (size_t i = 0; i < field.size; i++)
        extra += field.data[i] == '"';
    char *from = buffer_reserve(out, extra);
    if (!from)
        return;
    char *to = from + extra;
    *--to = '"';
    for (size_t left = field.size; left > 0; left--) {
        *--to = *--from;
        if (*to == '"')
            *--to = '"';
    }
    *--to = '"';
    out->size += extra;
}

static void put_first_field(const struct output_style *style, const char *text, struct buffer *out)
{
    size_t start = out->size;
    buffer_put_string(out, text);
    finish_field(style, out, start, false);
    buffer_put_byte(out, style->delimiter);
}

void output_styled_header(const struct output_style *style, bool has_op, struct schema schema,
                          struct buffer *out)
{
    if (!style->is_csv || !style->has_header)
        return;
    if (has_op)
        put_first_field(style, "_op", out);
    for (size_t c = 0; c < schema.count; c++) {
        if (c > 0)
            buffer_put_byte(out, style->delimiter);
        size_t start = out->size;
        buffer_put_string(out, schema.columns[c].name);
        finish_field(style, out, start, schema.count == 1);
    }
    buffer_put_byte(out, '\n');
}

static void put_csv_row(const struct output_style *style, const char *op, struct schema schema,
                        const struct value *row, struct buffer *out)
{
    if (op)
        put_first_field(style, op, out);
    for (size_t c = 0; c < schema.count; c++) {
        if (c > 0)
            buffer_put_byte(out, style->delimiter);
        if (row[c].is_null) {
            buffer_put_slice(out, style->null_text);
            continue;
        }
        size_t start = out->size;
        value_format(schema.columns[c].type.id, &row[c], out);
        finish_field(style, out, start, schema.count == 1);
    }
    buffer_put_byte(out, '\n');
}

void output_csv_header(struct schema schema, struct buffer *out)
{
    output_styled_header(&COPY_STYLE, false, schema, out);
}

void output_csv_row(struct schema schema, const struct value *row, struct buffer *out)
{
    put_csv_row(&COPY_STYLE, NULL, schema, row, out);
}

static void put_member(struct schema schema, size_t column, const struct value *value,
                       struct buffer *out)
{
    if (column)
        buffer_put_byte(out, ',');
    json_quote(slice_of(schema.columns[column].name), out);
    buffer_put_byte(out, ':');
    value_format_json(schema.columns[column].type.id, value, out);
}

static void put_json_row(const char *op, struct schema schema, const struct value *row,
                         struct buffer *out)
{
    buffer_put_byte(out, '{');
    if (op) {
        buffer_put_string(out, "\"_op\":\"");
        buffer_put_string(out, op);
        buffer_put_string(out, "\",");
    }
    for (size_t column = 0; column < schema.count; column++)
        put_member(schema, column, &row[column], out);
    buffer_put_string(out, "}\n");
}

void output_json_row(struct schema schema, const struct value *row, struct buffer *out)
{
    put_json_row(NULL, schema, row, out);
}

void output_styled_row(const struct output_style *style, const char *op, struct schema schema,
                       const struct value *row, struct buffer *out)
{
    if (style->is_csv)
        put_csv_row(style, op, schema, row, out);
    else
        put_json_row(op, schema, row, out);
}

void output_json_object(struct schema schema, struct value *const *columns, size_t row,
                        struct buffer *out)
{
    buffer_put_byte(out, '{');
    for (size_t column = 0; column < schema.count; column++)
        put_member(schema, column, &columns[column][row], out);
    buffer_put_byte(out, '}');
}
