/* Exact decimals with PostgreSQL's scales and rounding. A result past 38 digits is an ERROR_DATA.
 * No argument is NULL, and a result may be one of the arguments. */
#pragma once

#include "value/value.h"

#include <gmp.h>

/* 10^0 to 10^38. */
extern const int128 numeric_powers_of_ten[NUMERIC_MAX_DIGITS + 1];

/* The digits in a coefficient; 0 for zero. */
int numeric_digits(int128 coefficient);

int numeric_compare(const struct value *a, const struct value *b);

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
