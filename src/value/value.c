/* What every type can do, handed to the file that knows the type. */
#include "value/value.h"

#include "value/bytea.h"
#include "value/datetime.h"
#include "value/floating.h"
#include "value/integer.h"
#include "value/jsonb.h"
#include "value/numeric.h"
#include "value/text.h"

bool value_check_size(size_t size, struct error *error)
{
    return size <= VALUE_MAX_BYTES ||
           FAIL(error, ERROR_DATA, "requested length too large: a value holds at most %zu MiB",
                VALUE_MAX_BYTES / MIB);
}

bool value_take_buffer(struct buffer *buffer, struct arena *arena, struct value *result,
                       struct error *error)
{
    bool taken = buffer_check(buffer, error) && value_check_size(buffer->size, error);
    if (taken) {
        *result = (struct value){.bytes = {arena_copy(arena, buffer_slice(buffer)), buffer->size}};
        taken = result->bytes.data || FAIL_MEMORY(error);
    }
    buffer_free(buffer);
    return taken;
}

static bool abbreviates(struct slice word, const char *whole)
{
    struct slice start = slice_of(whole);
    start.size = MIN(start.size, word.size);
    return word.size > 0 && text_equal_ignoring_case(word, start);
}

static bool parse_boolean(struct slice text, struct value *result, struct error *error)
{
    struct slice word = text_trim_spaces(text);
    bool is_false = abbreviates(word, "false") || abbreviates(word, "no") ||
                    abbreviates(word, "0") || abbreviates(word, "off");
    bool is_true = abbreviates(word, "true") || abbreviates(word, "yes") ||
                   abbreviates(word, "1") || abbreviates(word, "on");
    *result = (struct value){.integer = is_true};
    return is_true != is_false || FAIL_SYNTAX(TYPE_BOOLEAN, text, error);
}

/* Spaces past the limit are dropped; anything else there is an error. */
static bool parse_varchar(int32_t limit, struct slice text, struct value *result,
                          struct error *error)
{
    struct slice kept = limit ? text_prefix(text, (size_t)limit) : text;
    for (size_t i = kept.size; i < text.size; i++) {
        if (text.data[i] != ' ')
            return FAIL(error, ERROR_DATA, "value too long for type character varying(%d)", limit);
    }
    *result = (struct value){.bytes = kept};
    return true;
}

bool value_parse(struct type type, struct slice text, struct arena *arena, struct value *result,
                 struct error *error)
{
    switch (type.id) {
    case TYPE_BOOLEAN:
        return parse_boolean(text, result, error);
    case TYPE_SMALLINT:
    case TYPE_INTEGER:
    case TYPE_BIGINT:
        return integer_parse(type.id, text, result, error);
    case TYPE_REAL:
    case TYPE_DOUBLE:
        return floating_parse(type.id, text, result, error);
    case TYPE_NUMERIC:
        return numeric_parse(type, text, result, error);
    case TYPE_VARCHAR:
        return parse_varchar(type.limit, text, result, error);
    case TYPE_BYTEA:
        return bytea_parse(text, arena, result, error);
    case TYPE_UUID:
        return bytea_parse_uuid(text, result, error);
    case TYPE_DATE:
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
    case TYPE_INTERVAL:
        *result = (struct value){0};
        return datetime_parse(type, text, result, error);
    case TYPE_JSONB:
        *result = (struct value){0};
        return jsonb_parse(text, arena, &result->bytes, error);
    default:
        *result = (struct value){.bytes = text};
        return true;
    }
}

void value_format(enum type_id type, const struct value *value, struct buffer *out)
{
    switch (type) {
    case TYPE_BOOLEAN:
        buffer_put_byte(out, value->integer ? 't' : 'f');
        break;
    case TYPE_SMALLINT:
    case TYPE_INTEGER:
    case TYPE_BIGINT:
        integer_format(value->integer, out);
        break;
    case TYPE_REAL:
    case TYPE_DOUBLE:
        floating_format(type, value->real, out);
        break;
    case TYPE_NUMERIC:
        numeric_format(value, out);
        break;
    case TYPE_BYTEA:
        buffer_put_string(out, "\\x");
        bytea_encode_hex(value->bytes, out);
        break;
    case TYPE_UUID:
        bytea_format_uuid(value, out);
        break;
    case TYPE_DATE:
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
    case TYPE_INTERVAL:
        datetime_format(type, value, out);
        break;
    default:
        buffer_put_slice(out, value->bytes);
    }
}

void value_format_json(enum type_id type, const struct value *value, struct buffer *out)
{
    if (value->is_null) {
        buffer_put_string(out, "null");
    } else if (type == TYPE_BOOLEAN) {
        buffer_put_string(out, value->integer ? "true" : "false");
    } else if (type_is_text(type)) {
        json_quote(value->bytes, out);
    } else if (type_is_datetime(type)) {
        buffer_put_byte(out, '"');
        datetime_format_json(type, value, out);
        buffer_put_byte(out, '"');
    } else if (type == TYPE_BYTEA || type == TYPE_UUID ||
               (type_is_float(type) && !isfinite(value->real))) {
        /* Only the backslash that starts a bytea needs an escape. */
        buffer_put_string(out, type == TYPE_BYTEA ? "\"\\" : "\"");
        value_format(type, value, out);
        buffer_put_byte(out, '"');
    } else {
        value_format(type, value, out);
    }
}

int value_compare(enum type_id type, const struct value *a, const struct value *b)
{
    switch (type) {
    case TYPE_REAL:
    case TYPE_DOUBLE:
        return floating_compare(a->real, b->real);
    case TYPE_NUMERIC:
        return numeric_compare(a, b);
    case TYPE_UNKNOWN:
    case TYPE_TEXT:
    case TYPE_VARCHAR:
    case TYPE_BYTEA:
        return slice_compare(a->bytes, b->bytes);
    case TYPE_UUID:
        return memcmp(a->uuid, b->uuid, sizeof a->uuid);
    case TYPE_INTERVAL:
        return COMPARE(interval_span(a->interval), interval_span(b->interval));
    case TYPE_JSONB:
        return jsonb_compare(a->bytes, b->bytes);
    default:
        return COMPARE(a->integer, b->integer);
    }
}
