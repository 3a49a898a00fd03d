/* Exact decimals with PostgreSQL's scales and rounding. A result past 38 digits is an ERROR_DATA.
 * No argument is NULL, and a result may be one of the arguments. */
#pragma once

#include "value/value.h"

#include <gmp.h>

#define NUMERIC_MAX_SCALE 16383

/* 10^0 to 10^38. */
extern const int128 numeric_powers_of_ten[NUMERIC_MAX_DIGITS + 1];

/* The digits in a coefficient; 0 for zero. */
int numeric_digits(int128 coefficient);

int numeric_compare(const struct value *a, const struct value *b);

static inline struct value numeric_of_integer(int64_t integer)
{
    return (struct value){.coefficient = integer};
}

static inline bool numeric_fits(int128 coefficient)
{
    int128 limit = (int128)UINT64_C(10000000000000000000) * UINT64_C(10000000000000000000);
    return coefficient < limit && coefficient > -limit;
}

static inline int128 numeric_magnitude(int128 coefficient)
{
    return coefficient < 0 ? -coefficient : coefficient;
}

void numeric_set_overflow_error(struct error *error);
#define FAIL_NUMERIC_OVERFLOW(error) (numeric_set_overflow_error(error), error_failed())

MUST_CHECK bool numeric_parse(struct type type, struct slice text, struct value *result,
                              struct error *error);
void numeric_format(const struct value *number, struct buffer *out);

/* Rounds to the type's scale, and checks its precision. The number's scale may be negative. */
MUST_CHECK bool numeric_fit(struct type type, const struct value *number, struct value *result,
                            struct error *error);
/* Says that a number has too many digits for the type. */
void numeric_set_field_error(struct type type, struct error *error);

enum rounding {
    ROUND_NEAREST, /* halves go away from zero */
    ROUND_TO_ZERO,
    ROUND_DOWN,
    ROUND_UP,
};

/* Gives the number exactly `scale` digits after the point. A negative scale rounds to tens,
 * hundreds and so on. */
MUST_CHECK bool numeric_round(const struct value *number, int scale, enum rounding rounding,
                              struct value *result, struct error *error);
/* Without the zeros that end its fraction. */
struct value numeric_trim(struct value number);

MUST_CHECK bool numeric_add(const struct value *a, const struct value *b, struct value *result,
                            struct error *error);
MUST_CHECK bool numeric_subtract(const struct value *a, const struct value *b, struct value *result,
                                 struct error *error);
MUST_CHECK bool numeric_multiply(const struct value *a, const struct value *b, struct value *result,
                                 struct error *error);
MUST_CHECK bool numeric_divide(const struct value *a, const struct value *b, struct value *result,
                               struct error *error);

/* For sums that outgrow a coefficient, each number is a big integer over 10^scale. */
void numeric_widen(mpz_t wide, int128 coefficient);
MUST_CHECK bool numeric_from_wide(const mpz_t wide, int scale, struct value *result,
                                  struct error *error);
/* Divides, and picks the result's scale, as PostgreSQL's `/` does. */
MUST_CHECK bool numeric_divide_wide(const mpz_t dividend, int dividend_scale, const mpz_t divisor,
                                    int divisor_scale, struct value *result, struct error *error);

/* PostgreSQL's variance or standard deviation, from the count (above 0, or above 1 for a sample),
 * the sum over 10^scale and the sum of squares over 10^(2 * scale). */
struct spread {
    bool of_sample, take_root;
};
MUST_CHECK bool numeric_spread(struct spread spread, int64_t count, const mpz_t sum,
                               const mpz_t squares, int scale, struct value *result,
                               struct error *error);
