/* NULL       0xff
 * number     0x80 + n, then n bytes, highest first; if negative, 0x7f - n and its lowest n bytes
 * text       the bytes, then 0
 * bytea      1, the bytes with each 0 as 0 1, then 0 0
 * uuid       1, then 16 bytes
 * jsonb      1, its identity, then 0
 *
 * Integers, times, intervals, floats and numerics with a fixed scale are one number. Any other
 * numeric is two: its magnitude in digits, and its digits moved to the far left.
 */
#include "value/key.h"

#include "value/datetime.h"
#include "value/jsonb.h"
#include "value/numeric.h"
#include "value/range.h"

#include <math.h>

#define NULL_TAG 0xff
#define PRESENT_TAG 1
#define ZERO_TAG 0x80
/* Added to a numeric's magnitude, to keep that above zero at any scale. */
#define MAGNITUDE_BIAS (1 << 16)

static void append_number(int128 number, struct buffer *out)
{
    char *to = buffer_reserve(out, 1 + sizeof number);
    if (!to)
        return;
    uint128 magnitude = (uint128)(number < 0 ? ~number : number);
    uint64_t high = (uint64_t)(magnitude >> 64);
    uint64_t low = (uint64_t)magnitude;
    int size = high ? 16 - __builtin_clzll(high) / 8 : low ? 8 - __builtin_clzll(low) / 8 : 0;
    to[0] = (char)(number < 0 ? ZERO_TAG - 1 - size : ZERO_TAG + size);
    for (int i = size; i > 0; i--, number >>= 8)
        to[i] = (char)number;
    out->size += 1 + (size_t)size;
}

static int128 read_number(struct reader *reader)
{
    int tag = reader_byte(reader);
    int size = tag < ZERO_TAG ? ZERO_TAG - 1 - tag : tag - ZERO_TAG;
    uint128 bits = tag < ZERO_TAG ? ~(uint128)0 : 0;
    if (size > 16)
        reader_fail(reader);
    for (int i = 0; i < size; i++)
        bits = bits << 8 | reader_byte(reader);
    return (int128)bits;
}

static int64_t rank_of_float(double real)
{
    if (isnan(real))
        return INT64_MAX;
    double magnitude = fabs(real);
    int64_t bits = (int64_t)load_u64(&magnitude);
    return real < 0 ? -bits : bits;
}

static void append_loose_numeric(const struct value *value, struct buffer *out)
{
    int digits = numeric_digits(value->coefficient);
    int magnitude = MAGNITUDE_BIAS + digits - value->scale;
    append_number(COMPARE(value->coefficient, 0) * magnitude, out);
    append_number(value->coefficient * numeric_powers_of_ten[NUMERIC_MAX_DIGITS - digits], out);
}

static inline void append_text(struct slice text, struct buffer *out)
{
    char *to = buffer_reserve(out, text.size + 1);
    if (!to)
        return;
    out->size += text.size + 1;
    copy_bytes(to, text.data, text.size);
    to[text.size] = 0;
}

static void append_bytea(struct slice bytes, struct buffer *out)
{
    buffer_put_byte(out, PRESENT_TAG);
    for (size_t i = 0; i < bytes.size; i++) {
        buffer_put_byte(out, bytes.data[i]);
        if (bytes.data[i] == 0)
            buffer_put_byte(out, 1);
    }
    buffer_append(out, "\0", 2);
}

static struct slice read_bytea(struct reader *reader, struct arena *arena)
{
    char *bytes = arena_alloc(arena, reader_left(reader));
    size_t size = 0;
    if (!bytes || reader_byte(reader) != PRESENT_TAG)
        reader_fail(reader);
    while (bytes && !reader->failed) {
        uint8_t byte = reader_byte(reader);
        if (byte == 0 && reader_byte(reader) == 0)
            break;
        bytes[size++] = (char)byte;
    }
    return (struct slice){bytes, size};
}

static struct slice read_terminated(struct reader *reader)
{
    struct slice bytes = reader_slice(reader, strnlen(reader->next, reader_left(reader)));
    reader_byte(reader);
    return bytes;
}

void key_append(struct type type, const struct value *value, struct buffer *out)
{
    if (value->is_null) {
        buffer_put_byte(out, NULL_TAG);
        return;
    }
    switch (type.id) {
    case TYPE_UNKNOWN:
    case TYPE_TEXT:
    case TYPE_VARCHAR:
        append_text(value->bytes, out);
        break;
    case TYPE_BYTEA:
        append_bytea(value->bytes, out);
        break;
    case TYPE_JSONB:
        buffer_put_byte(out, PRESENT_TAG);
        jsonb_append_identity(value->bytes, out);
        buffer_put_byte(out, 0);
        break;
    case TYPE_UUID:
        buffer_put_byte(out, PRESENT_TAG);
        buffer_append(out, value->uuid, sizeof value->uuid);
        break;
    case TYPE_REAL:
    case TYPE_DOUBLE:
        append_number(rank_of_float(value->real), out);
        break;
    case TYPE_INTERVAL:
        append_number(interval_span(value->interval), out);
        break;
    case TYPE_NUMERIC:
        if (type.has_scale) {
            assert(value->scale == MAX(type.scale, 0));
            append_number(value->coefficient, out);
        } else {
            append_loose_numeric(value, out);
        }
        break;
    default:
        append_number(value->integer, out);
    }
}

void key_append_rows(const struct column *columns, size_t column_count, const struct batch *batch,
                     struct buffer *out, size_t *starts)
{
    for (size_t i = 0; i < batch->selected.count; i++) {
        starts[i] = out->size;
        for (size_t c = 0; c < column_count; c++) {
            const struct value *value = &batch->columns[c][batch->selected.rows[i]];
            if (columns[c].type.id == TYPE_TEXT && !value->is_null)
                append_text(value->bytes, out);
            else
                key_append(columns[c].type, value, out);
        }
    }
    starts[batch->selected.count] = out->size;
}

static void skip_loose(enum type_id type, struct reader *reader)
{
    if (type == TYPE_JSONB)
        read_terminated(reader);
    else
        read_number(reader);
    if (type == TYPE_NUMERIC)
        read_number(reader);
}

void key_read(struct type type, struct reader *reader, struct arena *arena, struct value *value)
{
    *value = VALUE_NULL;
    if (!reader_left(reader) || (uint8_t)*reader->next == NULL_TAG) {
        reader_byte(reader);
        return;
    }
    if (type_is_loose(type)) {
        skip_loose(type.id, reader);
        return;
    }
    value->is_null = false;
    if (type.id == TYPE_BYTEA) {
        value->bytes = read_bytea(reader, arena);
    } else if (type_has_bytes(type.id)) {
        value->bytes = read_terminated(reader);
    } else if (type.id == TYPE_UUID) {
        reader_byte(reader);
        struct slice bytes = reader_slice(reader, sizeof value->uuid);
        memcpy(value->uuid, bytes.data, bytes.size);
    } else if (type.id == TYPE_NUMERIC) {
        value->coefficient = read_number(reader);
        value->scale = (int16_t)MAX(type.scale, 0);
    } else {
        value->integer = (int64_t)read_number(reader);
    }
    range_check_read(type.id, reader, value);
}
