/* Values as compact bytes that keep their exact spelling. A packed row is its values, joined. */
#pragma once

#include "value/value.h"

void value_pack(enum type_id type, const struct value *value, struct buffer *out);
/* The value's bytes point into the reader's. */
void value_unpack(enum type_id type, struct reader *reader, struct value *value);

/* Varints for signed numbers of 128 bits. */
#define WIDE_MAX_BYTES ((size_t)19)

static inline char *wide_write(char *to, int128 number)
{
    if (LIKELY(number == (int64_t)number))
        return varint_write(to, zigzag((int64_t)number));
    uint128 bits = (uint128)number << 1 ^ (number < 0 ? ~(uint128)0 : 0);
    for (; bits > UINT64_MAX; bits >>= 7)
        *to++ = (char)(bits | 0x80);
    return varint_write(to, (uint64_t)bits);
}

static inline int128 unpack_wide(struct reader *reader)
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
