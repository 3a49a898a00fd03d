/* A value starts with a varint, which is 0 for NULL.
 *
 * integers, times    that varint is the number, moved up by one if it is not negative, in zigzag
 * text, bytea, jsonb 1 + the size, then the bytes
 * numeric            1 + the scale, then the coefficient
 * floats, uuid       1, then 8 or 16 bytes
 * interval           1, then microseconds, days and months
 */
#include "value/pack.h"

#define WIDE_MAX_BYTES ((size_t)19)

void pack_wide(int128 number, struct buffer *out)
{
    char *start = buffer_reserve(out, WIDE_MAX_BYTES);
    if (!start)
        return;
    char *to = start;
    uint128 bits = (uint128)number << 1 ^ (number < 0 ? ~(uint128)0 : 0);
    for (; UNLIKELY(bits > UINT64_MAX); bits >>= 7)
        *to++ = (char)(bits | 0x80);
    out->size += (size_t)(varint_write(to, (uint64_t)bits) - start);
}

int128 unpack_wide(struct reader *reader)
{
    uint128 bits = 0;
    for (unsigned shift = 0; shift < 128; shift += 7) {
        uint8_t byte = reader_byte(reader);
        bits |= (uint128)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return (int128)(bits >> 1 ^ (0 - (bits & 1)));
    }
    reader_fail(reader);
    return 0;
}

void value_pack(enum type_id type, const struct value *value, struct buffer *out)
{
    if (value->is_null) {
        buffer_put_byte(out, 0);
    } else if (type_has_bytes(type)) {
        buffer_put_varint(out, value->bytes.size + 1);
        buffer_put_slice(out, value->bytes);
    } else if (type == TYPE_NUMERIC) {
        buffer_put_varint(out, (uint64_t)value->scale + 1);
        pack_wide(value->coefficient, out);
    } else if (type == TYPE_REAL || type == TYPE_DOUBLE) {
        buffer_put_byte(out, 1);
        buffer_append(out, &value->real, sizeof value->real);
    } else if (type == TYPE_UUID) {
        buffer_put_byte(out, 1);
        buffer_append(out, value->uuid, sizeof value->uuid);
    } else if (type == TYPE_INTERVAL) {
        buffer_put_byte(out, 1);
        buffer_put_signed(out, value->interval.micros);
        buffer_put_signed(out, value->interval.days);
        buffer_put_signed(out, value->interval.months);
    } else {
        pack_wide((int128)value->integer + (value->integer >= 0), out);
    }
}

static void unpack_fixed(struct reader *reader, void *to, size_t size)
{
    reader_byte(reader);
    struct slice bytes = reader_slice(reader, size);
    memcpy(to, bytes.data, bytes.size);
}

void value_unpack(enum type_id type, struct reader *reader, struct value *value)
{
    *value = (struct value){0};
    if (!reader_left(reader) || *reader->next == 0) {
        reader_byte(reader);
        value->is_null = true;
    } else if (type_has_bytes(type)) {
        value->bytes = reader_slice(reader, reader_varint(reader) - 1);
    } else if (type == TYPE_NUMERIC) {
        value->scale = (int16_t)((reader_varint(reader) - 1) & INT16_MAX);
        value->coefficient = unpack_wide(reader);
    } else if (type == TYPE_REAL || type == TYPE_DOUBLE) {
        unpack_fixed(reader, &value->real, sizeof value->real);
    } else if (type == TYPE_UUID) {
        unpack_fixed(reader, value->uuid, sizeof value->uuid);
    } else if (type == TYPE_INTERVAL) {
        reader_byte(reader);
        value->interval.micros = reader_signed(reader);
        value->interval.days = (int32_t)reader_signed(reader);
        value->interval.months = (int32_t)reader_signed(reader);
    } else {
        int128 moved = unpack_wide(reader);
        value->integer = (int64_t)(moved - (moved > 0));
    }
}
