/* Exponentials and logarithms of numerics, correctly rounded to the scale that PostgreSQL picks. */
#pragma once

#include "value/value.h"

MUST_CHECK bool numeric_exp(const struct value *number, struct value *result, struct error *error);
MUST_CHECK bool numeric_ln(const struct value *number, struct value *result, struct error *error);
MUST_CHECK bool numeric_log(const struct value *base, const struct value *number,
                            struct value *result, struct error *error);
MUST_CHECK bool numeric_power(const struct value *base, const struct value *exponent,
                              struct value *result, struct error *error);

/* The checks that floats share. Each takes signs: -1, 0 or 1. */
MUST_CHECK bool math_check_square_root(int sign, struct error *error);
MUST_CHECK bool math_check_logarithm(int sign, struct error *error);
MUST_CHECK bool math_check_power(int base_sign, int exponent_sign, bool exponent_is_whole,
                                 struct error *error);
