#include "api/row.h"

#include "api/outcome.h"
#include "sql/suggest.h"
#include "value/batch.h"
#include "value/calendar.h"
#include "value/datetime.h"
#include "value/text.h"

#include <stdlib.h>

static bool furnish(pawl_row *row, struct schema schema, bool is_writable)
{
    struct arena *arena = &row->arena;
    TRY((row->schema.columns = ARENA_NEW(arena, struct column, schema.count)) &&
        (row->texts = ARENA_NEW(arena, struct buffer, schema.count)) &&
        (row->printed = ARENA_NEW(arena, struct buffer, schema.count)));
    for (; row->schema.count < schema.count; row->schema.count++) {
        struct column column = schema.columns[row->schema.count];
        TRY(column.name = arena_copy(arena, slice_of(column.name)));
        row->schema.columns[row->schema.count] = column;
    }
    return !is_writable || ((row->columns = batch_columns(arena, schema.count, 1)) &&
                            (row->is_set = ARENA_NEW(arena, bool, schema.count)));
}

pawl_row *row_create(struct schema schema, bool is_writable, struct error *error)
{
    pawl_row *row = calloc(1, sizeof *row);
    if (!row || !furnish(row, schema, is_writable)) {
        pawl_row_free(row);
        return FAIL_MEMORY_NULL(error);
    }
    pawl_row_clear(row);
    return row;
}

void pawl_row_free(pawl_row *row)
{
    if (!row)
        return;
    for (size_t c = 0; c < row->schema.count; c++) {
        buffer_free(&row->texts[c]);
        buffer_free(&row->printed[c]);
    }
    arena_free(&row->scratch);
    arena_free(&row->arena);
    free(row);
}

void pawl_row_clear(pawl_row *row)
{
    for (size_t c = 0; row->is_set && c < row->schema.count; c++) {
        *row->columns[c] = VALUE_NULL;
        row->is_set[c] = false;
    }
    row->failure.kind = ERROR_NONE;
}

bool row_check(const pawl_row *row, struct schema schema, struct error *error)
{
    if (row->failure.kind != ERROR_NONE) {
        *error = row->failure;
        return false;
    }
    bool matches = row->is_set && row->schema.count == schema.count;
    for (size_t c = 0; matches && c < schema.count; c++)
        matches = type_equal(row->schema.columns[c].type, schema.columns[c].type);
    return matches || FAIL(error, ERROR_INVALID, "the row was made for another table");
}

pawl_error *pawl_row_error(const pawl_row *row)
{
    return api_outcome(row->failure.kind == ERROR_NONE, &row->failure);
}

size_t pawl_row_column_count(const pawl_row *row)
{
    return row->schema.count;
}

const char *pawl_row_column_name(const pawl_row *row, size_t column)
{
    return column < row->schema.count ? row->schema.columns[column].name : NULL;
}

const char *pawl_row_column_type(const pawl_row *row, size_t column)
{
    return column < row->schema.count ? type_name(row->schema.columns[column].type.id) : NULL;
}

/* Keeps the first failure, with the column's name before it. */
static void note_failure(pawl_row *row, size_t column, const struct error *error)
{
    if (row->failure.kind != ERROR_NONE)
        return;
    row->failure = *error;
    if (column < row->schema.count)
        error_set_place(&row->failure, "column \"%s\"", row->schema.columns[column].name);
}

size_t pawl_row_column(pawl_row *row, const char *name)
{
    for (size_t c = 0; c < row->schema.count; c++) {
        if (strcmp(row->schema.columns[c].name, name) == 0)
            return c;
    }
    if (row->failure.kind == ERROR_NONE) {
        error_set(&row->failure, ERROR_INVALID, "the row has no column \"%s\"",
                  excerpt_of(slice_of(name)).text);
        suggest_column(row->schema, name, &row->failure);
    }
    return PAWL_NO_COLUMN;
}

static bool has_column(pawl_row *row, size_t column)
{
    if (UNLIKELY(column >= row->schema.count) && row->failure.kind == ERROR_NONE)
        error_set(&row->failure, ERROR_INVALID, "the row has no column %zu", column);
    return column < row->schema.count;
}

static bool check_cast(enum type_id from, enum type_id to, struct error *error)
{
    return value_cast_context(from, to) != CAST_NEVER ||
           FAIL(error, ERROR_INVALID, "cannot cast type %s to %s", type_name(from), type_name(to));
}

/* Reading */

bool pawl_row_is_null(pawl_row *row, size_t column)
{
    return !has_column(row, column) || row->columns[column][row->index].is_null;
}

/* Zeroed for NULL, and after a misuse. */
static struct value get(pawl_row *row, size_t column, enum type_id wanted)
{
    struct value result = {0};
    if (pawl_row_is_null(row, column))
        return result;
    const struct value *value = &row->columns[column][row->index];
    enum type_id type = row->schema.columns[column].type.id;
    if (type == wanted || (wanted == TYPE_BIGINT && type_is_integer(type)))
        return *value;
    struct error error;
    arena_reset(&row->scratch);
    if (check_cast(type, wanted, &error) &&
        value_cast(type, type_of(wanted), value, &row->scratch, &result, &error) && !result.is_null)
        return result;
    if (!result.is_null)
        note_failure(row, column, &error);
    return (struct value){0};
}

bool pawl_row_get_bool(pawl_row *row, size_t column)
{
    return get(row, column, TYPE_BOOLEAN).integer;
}

int64_t pawl_row_get_int(pawl_row *row, size_t column)
{
    return get(row, column, TYPE_BIGINT).integer;
}

double pawl_row_get_double(pawl_row *row, size_t column)
{
    return get(row, column, TYPE_DOUBLE).real;
}

int64_t pawl_row_get_time(pawl_row *row, size_t column)
{
    if (pawl_row_is_null(row, column))
        return 0;
    int128 time_us = get(row, column, TYPE_TIMESTAMPTZ).integer;
    return time_us == INT64_MIN ? INT64_MIN
                                : (int64_t)MIN(time_us - UNIX_TO_TIMESTAMP_MICROS, INT64_MAX);
}

const char *pawl_row_get_text(pawl_row *row, size_t column)
{
    if (pawl_row_is_null(row, column))
        return NULL;
    struct buffer *text = &row->printed[column];
    buffer_clear(text);
    value_format(row->schema.columns[column].type.id, &row->columns[column][row->index], text);
    if (buffer_string(text))
        return text->data;
    struct error error;
    (void)FAIL_MEMORY(&error);
    note_failure(row, column, &error);
    return "";
}

const void *pawl_row_get_bytes(pawl_row *row, size_t column, size_t *size)
{
    *size = 0;
    if (pawl_row_is_null(row, column))
        return NULL;
    if (!type_has_bytes(row->schema.columns[column].type.id)) {
        const char *text = pawl_row_get_text(row, column);
        *size = strlen(text);
        return text;
    }
    struct slice bytes = row->columns[column][row->index].bytes;
    *size = bytes.size;
    return bytes.data ? bytes.data : "";
}

/* Writing */

static bool keep(pawl_row *row, size_t column, struct value value, struct error *error)
{
    if (!value.is_null && type_has_bytes(row->schema.columns[column].type.id)) {
        struct buffer *text = &row->texts[column];
        buffer_clear(text);
        /* The bytes may be a part of the column's last value, and then the buffer does not move. */
        if (!buffer_reserve(text, value.bytes.size))
            return FAIL_MEMORY(error);
        if (value.bytes.size)
            memmove(text->data, value.bytes.data, value.bytes.size);
        text->size = value.bytes.size;
        value.bytes = buffer_slice(text);
    }
    *row->columns[column] = value;
    row->is_set[column] = true;
    return true;
}

bool row_adopt(pawl_row *row, struct error *error)
{
    for (size_t c = 0; c < row->schema.count; c++)
        TRY(keep(row, c, *row->columns[c], error));
    return true;
}

static bool is_text(struct slice bytes, struct error *error)
{
    return (text_valid_size(bytes) == bytes.size && !memchr(bytes.data, 0, bytes.size)) ||
           FAIL(error, ERROR_DATA, "the text is not valid UTF-8");
}

/* Converts as an INSERT would. TYPE_UNKNOWN is text to be parsed. */
static bool convert(pawl_row *row, struct type to, enum type_id from, struct value *value,
                    struct error *error)
{
    struct value given = *value;
    if (given.is_null || (from == to.id && !to.limit && !to.has_scale))
        return true;
    arena_reset(&row->scratch);
    if (from == TYPE_UNKNOWN)
        return is_text(given.bytes, error) &&
               value_parse(to, given.bytes, &row->scratch, value, error);
    return check_cast(from, to.id, error) &&
           value_cast(from, to, &given, &row->scratch, value, error);
}

static void set(pawl_row *row, size_t column, enum type_id type, struct value value)
{
    struct error error;
    if (has_column(row, column) &&
        !((row->is_set || FAIL(&error, ERROR_INVALID, "the row is read-only")) &&
          convert(row, row->schema.columns[column].type, type, &value, &error) &&
          keep(row, column, value, &error)))
        note_failure(row, column, &error);
}

void pawl_row_set_null(pawl_row *row, size_t column)
{
    set(row, column, TYPE_UNKNOWN, VALUE_NULL);
}

void pawl_row_set_bool(pawl_row *row, size_t column, bool value)
{
    set(row, column, TYPE_BOOLEAN, (struct value){.integer = value});
}

void pawl_row_set_int(pawl_row *row, size_t column, int64_t value)
{
    set(row, column, TYPE_BIGINT, (struct value){.integer = value});
}

void pawl_row_set_double(pawl_row *row, size_t column, double value)
{
    set(row, column, TYPE_DOUBLE, (struct value){.real = value});
}

void pawl_row_set_time(pawl_row *row, size_t column, int64_t time_us)
{
    struct value value = {.integer = time_us};
    if (time_us < DATE_FIRST * MICROS_PER_DAY - UNIX_TO_TIMESTAMP_MICROS)
        value.integer = INT64_MIN;
    else if (time_us != INT64_MAX)
        value.integer += UNIX_TO_TIMESTAMP_MICROS;
    set(row, column, TYPE_TIMESTAMPTZ, value);
}

void pawl_row_set_text(pawl_row *row, size_t column, const char *text)
{
    set(row, column, TYPE_UNKNOWN, text ? (struct value){.bytes = slice_of(text)} : VALUE_NULL);
}

void pawl_row_set_bytes(pawl_row *row, size_t column, const void *bytes, size_t size)
{
    bool is_raw = column < row->schema.count && row->schema.columns[column].type.id == TYPE_BYTEA;
    set(row, column, is_raw ? TYPE_BYTEA : TYPE_UNKNOWN,
        bytes ? (struct value){.bytes = {bytes, size}} : VALUE_NULL);
}
