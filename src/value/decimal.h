/* The spelling of a decimal number, which numeric and jsonb share: 12, -0.5, .5, 1.e-3. */
#pragma once

#include "base/core.h"

struct decimal {
    bool negative;
    struct slice whole, fraction; /* digits */
    int64_t exponent;             /* clamped far beyond any that is valid */
};

/* False unless the whole text is one number. */
MUST_CHECK bool decimal_scan(struct slice text, struct decimal *decimal);

static inline int64_t decimal_digit_count(const struct decimal *decimal)
{
    return (int64_t)(decimal->whole.size + decimal->fraction.size);
}

/* How many digits stand before the point, once the exponent has moved it. */
static inline int64_t decimal_point(const struct decimal *decimal)
{
    return (int64_t)decimal->whole.size + decimal->exponent;
}

/* The digits that PostgreSQL keeps after the point. */
static inline int64_t decimal_scale(const struct decimal *decimal)
{
    return MAX(decimal_digit_count(decimal) - decimal_point(decimal), 0);
}

/* Counts from the first digit written, and is zero beyond both ends. */
static inline int decimal_digit(const struct decimal *decimal, int64_t index)
{
    if (index < 0 || index >= decimal_digit_count(decimal))
        return 0;
    size_t at = (size_t)index;
    size_t whole = decimal->whole.size;
    return (at < whole ? decimal->whole.data[at] : decimal->fraction.data[at - whole]) - '0';
}

/* The index of the first digit that is not zero, or -1. */
int64_t decimal_first_significant(const struct decimal *decimal);

/* Reads the usual spelling in one pass: a sign, and at most 19 digits around a point. */
struct short_decimal {
    uint64_t digits;
    int scale;
    bool negative;
};

static inline bool decimal_scan_short(struct slice text, struct short_decimal *decimal)
{
    bool negative = text.size && text.data[0] == '-';
    size_t point = text.size;
    uint64_t digits = 0;
    for (size_t i = negative; i < text.size; i++) {
        unsigned digit = (unsigned)text.data[i] - '0';
        if (LIKELY(digit < 10))
            digits = digits * 10 + digit;
        else if (text.data[i] == '.' && point == text.size)
            point = i;
        else
            return false;
    }
    bool has_point = point < text.size;
    size_t count = text.size - negative - has_point;
    *decimal = (struct short_decimal){digits, (int)(text.size - point - has_point), negative};
    return count >= 1 && count <= 19;
}
