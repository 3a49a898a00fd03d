/* The values that Debezium does not spell as text: times as counts, and bytes and decimals in
 * base64. */
#include "format/message_parts.h"
#include "value/bytea.h"
#include "value/datetime.h"
#include "value/text.h"

#include <stdio.h>

/* What stands in for a large value that an update left alone, and the database did not log. */
#define UNAVAILABLE "__debezium_unavailable_value"

/* PostgreSQL's infinite timestamps, in whatever unit. */
#define WIRE_INFINITY INT64_C(9223372036825200000)
#define WIRE_MINUS_INFINITY INT64_C(-9223372036832400000)

static bool is_timestamp(enum type_id type)
{
    return type == TYPE_TIMESTAMP || type == TYPE_TIMESTAMPTZ;
}

/* Without a schema the size tells the unit, for any time that is some years away from 1970. */
static enum wire_kind guess_kind(enum type_id type, struct field field)
{
    if (field.kind == FIELD_STRING)
        return type == TYPE_BYTEA ? WIRE_BYTES : type == TYPE_JSONB ? WIRE_JSON : WIRE_PLAIN;
    if (field.kind == FIELD_NESTED)
        return type == TYPE_NUMERIC ? WIRE_SCALED_DECIMAL : WIRE_PLAIN;
    if (!is_timestamp(type))
        return type == TYPE_DATE ? WIRE_DAYS : type == TYPE_INTERVAL ? WIRE_DURATION : WIRE_PLAIN;
    size_t digits = field.text.size - (field.text.data[0] == '-');
    bool is_last_day = digits == 15 && slice_starts_with(field.text, slice_of("253402"));
    if (digits <= 14 || is_last_day)
        return WIRE_MILLISECONDS;
    return digits <= 18 ? WIRE_MICROSECONDS : WIRE_NANOSECONDS;
}

static bool read_time(struct message_reader *reader, struct type type, enum wire_kind kind,
                      struct slice text, struct value *value, struct error *reason)
{
    struct value given;
    TRY(value_parse(type_of(TYPE_BIGINT), text, &reader->values, &given, reason));
    int128 count = given.integer;
    if (kind == WIRE_DURATION) {
        given = (struct value){.interval = {.micros = given.integer}};
        return value_cast(TYPE_INTERVAL, type, &given, &reader->values, value, reason);
    }
    int128 micros = kind == WIRE_DAYS           ? count * MICROS_PER_DAY
                    : kind == WIRE_MILLISECONDS ? count * 1000
                    : kind == WIRE_MICROSECONDS ? count
                                                : count / 1000 - (count % 1000 < 0);
    micros += UNIX_TO_TIMESTAMP_MICROS;
    if (count == WIRE_INFINITY || count == WIRE_MINUS_INFINITY)
        micros = count > 0 ? INT64_MAX : INT64_MIN;
    else if (!timestamp_in_range(micros))
        return FAIL(reason, ERROR_DATA, "it is out of range");
    given.integer = (int64_t)micros;
    return value_cast(TYPE_TIMESTAMP, type, &given, &reader->values, value, reason);
}

static bool read_base64(struct message_reader *reader, struct field field, struct slice *bytes,
                        struct error *reason)
{
    struct slice text;
    buffer_clear(&reader->bytes);
    TRY(field_text(field, &reader->values, &text, reason) &&
        bytea_decode_base64(text, &reader->bytes, reason) && buffer_check(&reader->bytes, reason));
    *bytes = (struct slice){arena_copy(&reader->values, buffer_slice(&reader->bytes)),
                            reader->bytes.size};
    return bytes->data || FAIL_MEMORY(reason);
}

/* The digits are an integer in two's complement, with its highest byte first. */
static bool read_decimal(struct message_reader *reader, struct type type, struct field field,
                         int scale, struct value *value, struct error *reason)
{
    struct slice bytes;
    TRY(read_base64(reader, field, &bytes, reason));
    if (!bytes.size || bytes.size > sizeof(int128))
        return FAIL(reason, ERROR_DATA, "a decimal takes 1 to 16 bytes");
    bool is_negative = (uint8_t)bytes.data[0] >= 0x80;
    uint128 digits = is_negative ? ~(uint128)0 : 0;
    for (size_t i = 0; i < bytes.size; i++)
        digits = digits << 8 | (uint8_t)bytes.data[i];
    digits = is_negative ? 0 - digits : digits;

    const uint64_t split = UINT64_C(10000000000000000000);
    char text[64];
    int size = snprintf(text, sizeof text, "%s%llu%019llue%d", is_negative ? "-" : "",
                        (unsigned long long)(digits / split), (unsigned long long)(digits % split),
                        -scale);
    struct value number;
    return value_parse(type_of(TYPE_NUMERIC), (struct slice){text, (size_t)size}, &reader->values,
                       &number, reason) &&
           value_cast(TYPE_NUMERIC, type, &number, &reader->values, value, reason);
}

static bool read_scaled_decimal(struct message_reader *reader, struct type type,
                                struct slice object, struct value *value, struct error *reason)
{
    static const char *const names[] = {"scale", "value"};
    struct field members[COUNT_OF(names)];
    struct value scale;
    TRY(debezium_pick(object, names, COUNT_OF(names), members, reason));
    if (members[0].kind != FIELD_NUMBER || members[1].kind != FIELD_STRING)
        return FAIL(reason, ERROR_DATA, "expected a scale and a value");
    return value_parse(type_of(TYPE_SMALLINT), members[0].text, &reader->values, &scale, reason) &&
           read_decimal(reader, type, members[1], (int)scale.integer, value, reason);
}

/* Whether the field is written that way, and the column can take what it means. */
static bool applies(enum wire_kind kind, enum type_id type, struct field field)
{
    bool takes_number = value_cast_context(TYPE_NUMERIC, type) != CAST_NEVER;
    switch (kind) {
    case WIRE_DAYS:
    case WIRE_MILLISECONDS:
    case WIRE_MICROSECONDS:
    case WIRE_NANOSECONDS:
        return field.kind == FIELD_NUMBER && (type == TYPE_DATE || is_timestamp(type));
    case WIRE_DURATION:
        return field.kind == FIELD_NUMBER && type == TYPE_INTERVAL;
    case WIRE_BYTES:
        return field.kind == FIELD_STRING && type == TYPE_BYTEA;
    case WIRE_DECIMAL:
        return field.kind == FIELD_STRING && takes_number;
    case WIRE_SCALED_DECIMAL:
        return field.kind == FIELD_NESTED && takes_number;
    case WIRE_JSON:
        return field.kind == FIELD_STRING && type == TYPE_JSONB;
    default:
        return false;
    }
}

static bool decode(struct message_reader *reader, struct type type, struct wire_type wire,
                   struct field field, struct value *value, struct error *reason)
{
    struct slice text;
    *value = (struct value){0};
    switch (wire.kind) {
    case WIRE_BYTES:
        return read_base64(reader, field, &value->bytes, reason);
    case WIRE_DECIMAL:
        return read_decimal(reader, type, field, wire.scale, value, reason);
    case WIRE_SCALED_DECIMAL:
        return read_scaled_decimal(reader, type, field.text, value, reason);
    case WIRE_JSON:
        return field_text(field, &reader->values, &text, reason) &&
               value_parse(type, text, &reader->values, value, reason);
    default:
        return read_time(reader, type, wire.kind, field.text, value, reason);
    }
}

static bool check_available(const struct column *column, struct slice text, struct error *reason)
{
    if (!slice_equal(text, slice_of(UNAVAILABLE)))
        return true;
    error_set(reason, ERROR_DATA, "the change leaves out the value of column \"%s\"", column->name);
    return FAIL_HINT(reason, "have the database log whole rows (in PostgreSQL, REPLICA IDENTITY "
                             "FULL), or do not declare that column");
}

bool debezium_convert(struct message_reader *reader, const struct column *column,
                      struct wire_type wire, struct field field, struct value *value,
                      struct error *reason)
{
    enum type_id type = column->type.id;
    bool is_guess = wire.kind == WIRE_UNKNOWN && field.kind != FIELD_NULL;
    TRY(check_available(column, field.text, reason));
    if (is_guess)
        wire.kind = guess_kind(type, field);
    if (applies(wire.kind, type, field)) {
        if (decode(reader, column->type, wire, field, value, reason))
            return type != TYPE_BYTEA || check_available(column, value->bytes, reason);
        if (!is_guess || wire.kind != WIRE_JSON || reason->kind == ERROR_MEMORY)
            return FAIL_AT(reason, "\"%s\" is not a valid %s for column \"%s\"",
                           excerpt_of(field.text).text, type_name(type), column->name);
    }
    if (field_convert(&reader->rules, column, field, value, reason) == READ_OK)
        return true;
    if (is_guess && type == TYPE_NUMERIC && field.kind == FIELD_STRING)
        error_set_hint(reason, "a decimal in base64 needs its schema: set schemas.enable=true or "
                               "decimal.handling.mode=string for Debezium");
    return false;
}
