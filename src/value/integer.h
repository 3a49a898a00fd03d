/* smallint, integer and bigint, which are all held in 64 bits. */
#pragma once

#include "value/value.h"

static inline bool integer_fits(enum type_id type, int64_t integer)
{
    if (type == TYPE_SMALLINT)
        return integer >= INT16_MIN && integer <= INT16_MAX;
    return type == TYPE_BIGINT || (integer >= INT32_MIN && integer <= INT32_MAX);
}

#define FAIL_INTEGER_RANGE(type, error) FAIL(error, ERROR_DATA, "%s out of range", type_name(type))

MUST_CHECK bool integer_parse(enum type_id type, struct slice text, struct value *result,
                              struct error *error);
void integer_format(int64_t integer, struct buffer *out);

/* Writes decimal digits so that they stop just before `end`, and returns their start. */
static inline char *integer_write_backwards(char *end, uint64_t magnitude)
{
    do {
        *--end = (char)('0' + magnitude % 10);
        magnitude /= 10;
    } while (magnitude);
    return end;
}
