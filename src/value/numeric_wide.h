/* Numeric arithmetic whose steps outgrow 128 bits, and PostgreSQL's choice of a result's scale. */
#pragma once

#include "value/numeric.h"

/* An inexact result gets about this many significant digits, within this scale. */
#define NUMERIC_INEXACT_DIGITS 16
#define NUMERIC_INEXACT_MAX_SCALE 1000

/* PostgreSQL holds digits in groups of four, and judges a number's size by the first group. */
struct numeric_size {
    int weight; /* the first group counts units of 10000^weight */
    int first_group;
    int scale;
};

struct numeric_size numeric_size_of(const struct value *number);
int numeric_quotient_scale(struct numeric_size dividend, struct numeric_size divisor);

/* The scale for a result near 10^exponent, from arguments whose largest scale is given. */
static inline int numeric_inexact_scale(int exponent, int argument_scale)
{
    int scale = MAX(NUMERIC_INEXACT_DIGITS - exponent, argument_scale);
    return MIN(scale, NUMERIC_INEXACT_MAX_SCALE);
}

/* Brings both numbers to the larger scale, and applies a GMP function that keeps that scale. */
typedef void wide_operation(mpz_ptr result, mpz_srcptr a, mpz_srcptr b);
MUST_CHECK bool numeric_combine(wide_operation *operation, const struct value *a,
                                const struct value *b, struct value *result, struct error *error);

/* The divisor is not zero. */
MUST_CHECK bool numeric_divide_to_scale(const struct value *a, const struct value *b, int scale,
                                        struct value *result, struct error *error);

/* The quotient without its fraction, and what that leaves. */
MUST_CHECK bool numeric_divide_whole(const struct value *a, const struct value *b,
                                     struct value *result, struct error *error);
MUST_CHECK bool numeric_remainder(const struct value *a, const struct value *b,
                                  struct value *result, struct error *error);

/* The number is not negative. */
MUST_CHECK bool numeric_square_root(const struct value *number, struct value *result,
                                    struct error *error);

/* Which of `count` equal parts of the range holds the number, from 0. The number is in the range.
 */
int64_t numeric_part_of_range(const struct value *number, const struct value *start,
                              const struct value *end, int64_t count);
