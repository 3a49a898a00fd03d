#include "format/output.h"

#include "value/jsonb.h"

/* Quotes tell an empty string from NULL, and a lone \. from the end of COPY's data. */
static bool needs_quotes(struct slice field, bool is_alone)
{
    if (field.size == 0 || (is_alone && slice_equal(field, slice_of("\\."))))
        return true;
    for (size_t i = 0; i < field.size; i++) {
        char byte = field.data[i];
        if (byte == ',' || byte == '"' || byte == '\n' || byte == '\r')
            return true;
    }
    return false;
}

/* Quotes the field that runs from `start` to the end of the buffer, in place, if it needs that. */
static void finish_field(struct buffer *out, size_t start, bool is_alone)
{
    struct slice field = {buffer_slice(out).data + start, out->size - start};
    if (!needs_quotes(field, is_alone))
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

void output_csv_header(struct schema schema, struct buffer *out)
{
    for (size_t c = 0; c < schema.count; c++) {
        if (c > 0)
            buffer_put_byte(out, ',');
        size_t start = out->size;
        buffer_put_string(out, schema.columns[c].name);
        finish_field(out, start, schema.count == 1);
    }
    buffer_put_byte(out, '\n');
}

void output_csv_row(struct schema schema, const struct value *row, struct buffer *out)
{
    for (size_t c = 0; c < schema.count; c++) {
        if (c > 0)
            buffer_put_byte(out, ',');
        if (row[c].is_null)
            continue;
        size_t start = out->size;
        value_format(schema.columns[c].type.id, &row[c], out);
        finish_field(out, start, schema.count == 1);
    }
    buffer_put_byte(out, '\n');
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

void output_json_row(struct schema schema, const struct value *row, struct buffer *out)
{
    buffer_put_byte(out, '{');
    for (size_t column = 0; column < schema.count; column++)
        put_member(schema, column, &row[column], out);
    buffer_put_string(out, "}\n");
}

void output_json_object(struct schema schema, struct value *const *columns, size_t row,
                        struct buffer *out)
{
    buffer_put_byte(out, '{');
    for (size_t column = 0; column < schema.count; column++)
        put_member(schema, column, &columns[column][row], out);
    buffer_put_byte(out, '}');
}
