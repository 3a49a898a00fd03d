/* A value starts with a varint, which is 0 for NULL.
 *
 * integers, times    that varint is the number, moved up by one if it is not negative, in zigzag
 * text, bytea, jsonb 1 + the size, then the bytes
 * numeric            1 + the scale, then the coefficient
 * floats, uuid       1, then 8 or 16 bytes
 * interval           1, then microseconds, days and months
 */
#include "value/pack.h"

#include "value/range.h"

void value_pack(enum type_id type, const struct value *value, struct buffer *out)
{
    bool has_bytes = !value->is_null && type_has_bytes(type);
    char *to = buffer_reserve(out, 4 * VARINT_MAX_BYTES + (has_bytes ? value->bytes.size : 0));
    if (!to)
        return;
    if (value->is_null) {
        *to++ = 0;
    } else if (has_bytes) {
        to = varint_write(to, value->bytes.size + 1);
        copy_bytes(to, value->bytes.data, value->bytes.size);
        to += value->bytes.size;
    } else if (type == TYPE_NUMERIC) {
        to = wide_write(varint_write(to, (uint64_t)value->scale + 1), value->coefficient);
    } else if (type == TYPE_REAL || type == TYPE_DOUBLE) {
        to = mempcpy(varint_write(to, 1), &value->real, sizeof value->real);
    } else if (type == TYPE_UUID) {
        to = mempcpy(varint_write(to, 1), value->uuid, sizeof value->uuid);
    } else if (type == TYPE_INTERVAL) {
        to = wide_write(varint_write(to, 1), value->interval.micros);
        to = wide_write(wide_write(to, value->interval.days), value->interval.months);
    } else {
        to = wide_write(to, (int128)value->integer + (value->integer >= 0));
    }
    out->size = (size_t)(to - out->data);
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
        range_check_read(TYPE_NUMERIC, reader, value);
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
        range_check_read(type, reader, value);
    }
}
