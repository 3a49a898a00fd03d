#include "format/encoding.h"
#include "format/json.h"
#include "format/message_parts.h"
#include "value/text.h"

#include <stdlib.h>

static const struct dialect MESSAGE_DIALECT = {
    .kind = FORMAT_JSON, .encoding = ENCODING_UTF8, .decimal = DECIMAL_POINT, .header = {"", 0}};

struct dialect *message_dialect(struct error *error)
{
    return dialect_copy(&MESSAGE_DIALECT, error);
}

static bool start_reader(struct message_reader *reader, const struct record_shape *shape,
                         struct error *error)
{
    size_t count = shape->schema.count;
    TRY(splitter_start(&reader->splitter, shape, &MESSAGE_DIALECT, &reader->memory, error));
    reader->rules = (struct field_rules){&reader->splitter.dialect, shape->options, &reader->values,
                                         &reader->zones};
    for (size_t c = 0; c < count; c++)
        reader->key_count += reader->in_key[c];
    reader->row_schema.types = ARENA_NEW(&reader->memory, struct wire_type, count);
    reader->key_schema.types = ARENA_NEW(&reader->memory, struct wire_type, count);
    reader->is_absent = ARENA_NEW(&reader->memory, bool, count);
    return (reader->row_schema.types && reader->key_schema.types && reader->is_absent) ||
           FAIL_MEMORY(error);
}

struct message_reader *message_reader_create(const struct record_shape *shape, const bool *in_key,
                                             bool is_debezium, struct error *error)
{
    struct message_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return FAIL_MEMORY_NULL(error);
    reader->in_key = in_key;
    reader->is_debezium = is_debezium;
    if (start_reader(reader, shape, error))
        return reader;
    message_reader_destroy(reader);
    return NULL;
}

void message_reader_destroy(struct message_reader *reader)
{
    if (!reader)
        return;
    buffer_free(&reader->row_schema.text);
    buffer_free(&reader->key_schema.text);
    buffer_free(&reader->bytes);
    zone_cache_free(&reader->zones);
    arena_free(&reader->values);
    arena_free(&reader->memory);
    free(reader);
}

void message_reader_reset(struct message_reader *reader)
{
    arena_reset(&reader->values);
}

static bool convert(struct message_reader *reader, const struct wire_schema *schema, size_t c,
                    struct field field, struct row_place place, struct error *reason)
{
    const struct column *column = &reader->splitter.shape->schema.columns[c];
    struct value *value = &place.columns[c][place.row];
    return reader->is_debezium
               ? debezium_convert(reader, column, schema->types[c], field, value, reason)
               : field_convert(&reader->rules, column, field, value, reason) == READ_OK;
}

static bool split(struct message_reader *reader, struct slice object, struct error *reason)
{
    object = text_trim_spaces(object);
    if (!object.size || object.data[0] != '{')
        return FAIL(reason, ERROR_DATA, "expected a JSON object, but found \"%s\"",
                    excerpt_of(object).text);
    if (object.size > RECORD_MAX_BYTES)
        return FAIL(reason, ERROR_DATA, "the record is longer than the limit of %zu MiB",
                    RECORD_MAX_BYTES / MIB);
    return encoding_to_text(ENCODING_UTF8, object, &reader->values, &object, reason) &&
           splitter_split(&reader->splitter, object, &reader->values, reason);
}

bool message_read_row(struct message_reader *reader, struct slice object, struct row_place place,
                      struct error *reason)
{
    const struct record_shape *shape = reader->splitter.shape;
    TRY(split(reader, object, reason));
    for (size_t c = 0; c < shape->schema.count; c++)
        TRY(!shape->needed[c] ||
            convert(reader, &reader->row_schema, c, reader->splitter.fields[c], place, reason));
    return true;
}

/* Of the object that was split last. */
static bool convert_key(struct message_reader *reader, const struct wire_schema *schema,
                        struct row_place place, struct error *reason)
{
    const struct record_shape *shape = reader->splitter.shape;
    for (size_t c = 0; c < shape->schema.count; c++) {
        if (reader->in_key[c])
            TRY(convert(reader, schema, c, reader->splitter.fields[c], place, reason));
        else if (shape->needed[c])
            place.columns[c][place.row] = VALUE_NULL;
    }
    return true;
}

bool message_read_key_of_row(struct message_reader *reader, struct slice object,
                             struct row_place place, struct error *reason)
{
    return split(reader, object, reason) && convert_key(reader, &reader->row_schema, place, reason);
}

/* A key that is no JSON value is text, as if it had quotes. */
static struct field bare_field(struct slice key)
{
    struct field field;
    const char *end = key.data + key.size;
    if (key.size && json_scan_member_value(key.data, end, &field) == end &&
        field.kind != FIELD_NULL)
        return field;
    return (struct field){key, FIELD_STRING, false};
}

static bool read_bare_key(struct message_reader *reader, size_t c, struct slice key,
                          struct row_place place, struct error *reason)
{
    const struct record_shape *shape = reader->splitter.shape;
    const struct column *column = &shape->schema.columns[c];
    for (size_t other = 0; other < shape->schema.count; other++) {
        if (shape->needed[other])
            place.columns[other][place.row] = VALUE_NULL;
    }
    struct field field = bare_field(key);
    if (text_valid_size(key) < key.size ||
        (field.kind == FIELD_STRING && field.text.size == key.size))
        return message_read_bytes(reader, column, key, &place.columns[c][place.row], reason);
    return convert(reader, &reader->key_schema, c, field, place, reason);
}

bool message_read_key(struct message_reader *reader, struct slice key, struct row_place place,
                      struct error *reason)
{
    if (!reader->key_count)
        return convert_key(reader, &reader->key_schema, place, reason);
    if (!key.data)
        return FAIL(reason, ERROR_DATA, "a deletion needs a key, but the record has none");
    char *line = arena_copy(&reader->values, key);
    if (!line)
        return FAIL_MEMORY(reason);
    message_flatten(line, key.size);
    struct slice json = {line, key.size};
    TRY(!reader->is_debezium || debezium_open_key(reader, &json, reason));
    key = json.data == line ? key : json;
    bool is_object = split(reader, json, reason);
    if (!is_object && reason->kind == ERROR_MEMORY)
        return false;
    size_t c = 0;
    while (!reader->in_key[c])
        c++;
    bool is_jsonb = reader->splitter.shape->schema.columns[c].type.id == TYPE_JSONB;
    bool is_bare = reader->key_count == 1 &&
                   (!is_object || (is_jsonb && reader->splitter.fields[c].kind == FIELD_NULL));
    if (is_bare ? read_bare_key(reader, c, key, place, reason)
                : is_object && convert_key(reader, &reader->key_schema, place, reason))
        return true;
    return FAIL_AT(reason, "the key %s", excerpt_of(key).text);
}

bool message_read_bytes(struct message_reader *reader, const struct column *column,
                        struct slice bytes, struct value *value, struct error *reason)
{
    *value = bytes.data ? (struct value){.bytes = bytes} : VALUE_NULL;
    if (!bytes.data)
        return field_convert(&reader->rules, column, (struct field){.text = {"", 0}}, value,
                             reason) == READ_OK;
    if (column->type.id == TYPE_BYTEA)
        return true;
    if (text_valid_size(bytes) < bytes.size) {
        error_set(reason, ERROR_DATA, "\"%s\" is not valid text for column \"%s\"",
                  excerpt_of(bytes).text, column->name);
        return FAIL_HINT(reason, "declare the column as bytea");
    }
    return value_parse(column->type, bytes, &reader->values, value, reason) ||
           FAIL_AT(reason, "column \"%s\"", column->name);
}

void message_flatten(char *json, size_t size)
{
    if (LIKELY(!memchr(json, '\n', size) && !memchr(json, '\r', size)))
        return;
    for (size_t i = 0; i < size; i++) {
        if (json[i] == '\n' || json[i] == '\r')
            json[i] = '\t';
    }
}

void message_append_text(struct slice bytes, struct buffer *out)
{
    encoding_append_repaired(ENCODING_UTF8, bytes, out);
}
