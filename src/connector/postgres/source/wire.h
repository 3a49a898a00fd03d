/* Numbers and strings as PostgreSQL's protocol has them: highest byte first, and zero-ended. */
#pragma once

#include "base/buffer.h"

/* Add this to microseconds since 1970, for the protocol's time. */
#define WIRE_EPOCH_US INT64_C(-946684800000000)

static inline uint64_t wire_u64(struct reader *reader)
{
    return __builtin_bswap64(reader_u64(reader));
}

static inline uint32_t wire_u32(struct reader *reader)
{
    struct slice bytes = reader_slice(reader, sizeof(uint32_t));
    return bytes.size ? __builtin_bswap32(load_u32(bytes.data)) : 0;
}

static inline uint16_t wire_u16(struct reader *reader)
{
    unsigned high = reader_byte(reader);
    return (uint16_t)(high << 8 | reader_byte(reader));
}

static inline const char *wire_string(struct reader *reader)
{
    const char *start = reader->next;
    const char *end = reader_left(reader) ? memchr(start, '\0', reader_left(reader)) : NULL;
    if (!end) {
        reader_fail(reader);
        return "";
    }
    reader->next = end + 1;
    return start;
}

static inline void wire_put_u64(char *to, uint64_t number)
{
    number = __builtin_bswap64(number);
    memcpy(to, &number, sizeof number);
}
