#include "format/event.h"

static bool fail_undecodable_event(struct error *error)
{
    error_set(error, ERROR_DAMAGED, "a stored row does not have the columns of its table");
    return FAIL_HINT(error, "run `pawl verify`, and restore the state directory if it is damaged");
}

void event_write(const struct event *event, struct buffer *out)
{
    buffer_put_byte(out, (int)event->kind);
    buffer_put_varint(out, event->table);
    buffer_put_sized(out, event->before);
    buffer_put_sized(out, event->body);
}

bool event_read(struct reader *reader, struct event *event)
{
    if (!reader_left(reader))
        return false;
    uint8_t kind = reader_byte(reader);
    if (kind < EVENT_SHAPE || kind > EVENT_ALL_LOADED)
        reader_fail(reader);
    event->kind = (enum event_kind)kind;
    event->table = reader_varint(reader);
    event->before = reader_sized(reader);
    event->body = reader_sized(reader);
    return !reader->failed;
}

bool cells_of_row(struct slice row, struct cell *cells, size_t count, struct error *error)
{
    struct reader reader = reader_of(row);
    for (size_t i = 0; i < count; i++)
        cells[i] = cell_read(&reader);
    return reader_finished(&reader) || fail_undecodable_event(error);
}

/* COPY writes these characters as a backslash and the letter at the same place. */
static const char ESCAPED[] = "\b\f\n\r\t\v\\";
static const char LETTERS[] = "bfnrtv\\";

static bool unescape(struct cell *cell, struct arena *arena, struct error *error)
{
    struct slice text = cell->text;
    if (slice_equal(text, slice_of("\\N"))) {
        *cell = (struct cell){CELL_NULL, {"", 0}};
        return true;
    }
    char *plain = arena_alloc(arena, text.size);
    if (!plain)
        return FAIL_MEMORY(error);
    size_t size = 0;
    for (size_t i = 0; i < text.size; i++) {
        const char *letter = NULL;
        if (text.data[i] == '\\' && i + 1 < text.size)
            letter = memchr(LETTERS, text.data[++i], sizeof LETTERS - 1);
        plain[size++] = *(letter ? &ESCAPED[letter - LETTERS] : &text.data[i]);
    }
    cell->text = (struct slice){plain, size};
    return true;
}

bool cells_of_line(struct reader *lines, struct cell *cells, size_t count, struct arena *arena,
                   struct error *error)
{
    const char *next = lines->next;
    const char *end = reader_left(lines) ? memchr(next, '\n', reader_left(lines)) : NULL;
    if (!end)
        return fail_undecodable_event(error);
    bool has_escapes = memchr(next, '\\', (size_t)(end - next));
    for (size_t i = 0; i < count; i++) {
        const char *tab = memchr(next, '\t', (size_t)(end - next));
        if ((tab == NULL) != (i + 1 == count))
            return fail_undecodable_event(error);
        cells[i] = (struct cell){CELL_TEXT, {next, (size_t)((tab ? tab : end) - next)}};
        next += cells[i].text.size + 1;
        TRY(!has_escapes || !memchr(cells[i].text.data, '\\', cells[i].text.size) ||
            unescape(&cells[i], arena, error));
    }
    lines->next = end + 1;
    return true;
}

static void write_escaped(struct slice text, struct buffer *lines)
{
    char *to = buffer_reserve(lines, 2 * text.size);
    if (!to)
        return;
    for (size_t i = 0; i < text.size; i++) {
        char byte = text.data[i];
        if (UNLIKELY(byte == '\\' || (byte >= '\b' && byte <= '\r'))) {
            *to++ = '\\';
            byte = LETTERS[strchr(ESCAPED, byte) - ESCAPED];
        }
        *to++ = byte;
    }
    lines->size = (size_t)(to - lines->data);
}

void cells_write_line(const struct cell *cells, size_t count, struct buffer *lines)
{
    for (size_t i = 0; i < count; i++) {
        assert(cells[i].kind != CELL_UNCHANGED);
        if (i)
            buffer_put_byte(lines, '\t');
        if (cells[i].kind == CELL_NULL)
            buffer_put_string(lines, "\\N");
        else
            write_escaped(cells[i].text, lines);
    }
    buffer_put_byte(lines, '\n');
}

size_t row_shape_find(const struct row_shape *shape, const char *name)
{
    for (size_t c = 0; c < shape->column_count; c++) {
        if (strcmp(shape->columns[c].name, name) == 0)
            return c;
    }
    return SIZE_MAX;
}

bool row_shape_has_in_key(const struct row_shape *shape, size_t column)
{
    bool found = false;
    for (size_t k = 0; !found && k < shape->key_count; k++)
        found = shape->key[k] == column;
    return found;
}

void row_shape_write(const struct row_shape *shape, struct buffer *out)
{
    buffer_put_sized(out, slice_of(shape->table));
    buffer_put_varint(out, shape->is_copy);
    buffer_put_varint(out, shape->column_count);
    for (size_t c = 0; c < shape->column_count; c++) {
        buffer_put_sized(out, slice_of(shape->columns[c].name));
        buffer_put_sized(out, slice_of(shape->columns[c].type));
        buffer_put_varint(out, shape->columns[c].not_null);
        cell_write(shape->columns[c].fill, out);
    }
    buffer_put_varint(out, shape->key_count);
    for (size_t k = 0; k < shape->key_count; k++)
        buffer_put_varint(out, shape->key[k]);
}

bool row_shape_read(struct slice bytes, struct arena *arena, struct row_shape *shape,
                    struct error *error)
{
    struct reader reader = reader_of(bytes);
    shape->table = reader_string(&reader, arena);
    shape->is_copy = reader_varint(&reader);
    shape->column_count = reader_count(&reader);
    if (!(shape->columns = ARENA_NEW(arena, struct shape_column, shape->column_count)))
        return FAIL_MEMORY(error);
    for (size_t c = 0; c < shape->column_count; c++) {
        struct shape_column *column = &shape->columns[c];
        column->name = reader_string(&reader, arena);
        column->type = reader_string(&reader, arena);
        column->not_null = reader_varint(&reader);
        column->fill = cell_read(&reader);
        if (!(column->fill.text.data = arena_copy(arena, column->fill.text)))
            return FAIL_MEMORY(error);
    }
    shape->key_count = reader_count(&reader);
    if (!(shape->key = ARENA_NEW(arena, size_t, shape->key_count)))
        return FAIL_MEMORY(error);
    for (size_t k = 0; k < shape->key_count; k++) {
        if ((shape->key[k] = reader_varint(&reader)) >= shape->column_count)
            reader_fail(&reader);
    }
    return reader_finished(&reader) || fail_undecodable_event(error);
}
