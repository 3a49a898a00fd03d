/* The arithmetic that 128 bits suffice for. */
#include "value/numeric.h"

#include "value/numeric_wide.h"

#define E19 ((int128)UINT64_C(10000000000000000000))

/* clang-format off */
const int128 numeric_powers_of_ten[NUMERIC_MAX_DIGITS + 1] = {
    1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000, 1000000000, 10000000000,
    100000000000, 1000000000000, 10000000000000, 100000000000000, 1000000000000000,
    10000000000000000, 100000000000000000, 1000000000000000000,
    E19, E19 * 10, E19 * 100, E19 * 1000, E19 * 10000, E19 * 100000, E19 * 1000000, E19 * 10000000,
    E19 * 100000000, E19 * 1000000000, E19 * 10000000000, E19 * 100000000000, E19 * 1000000000000,
    E19 * 10000000000000, E19 * 100000000000000, E19 * 1000000000000000, E19 * 10000000000000000,
    E19 * 100000000000000000, E19 * 1000000000000000000, E19 * E19,
};
/* clang-format on */

void numeric_set_overflow_error(struct error *error)
{
    error_set(error, ERROR_DATA, "numeric value out of range: it needs more than %d digits",
              NUMERIC_MAX_DIGITS);
    error_set_hint(error, "round the operands to fewer digits, or cast them to double precision");
}

void numeric_set_field_error(struct type type, struct error *error)
{
    if (!type.limit) {
        numeric_set_overflow_error(error);
        return;
    }
    error_set(error, ERROR_DATA,
              "numeric field overflow: a numeric(%d,%d) must round to less than 10^%d", type.limit,
              type.scale, type.limit - type.scale);
    error_set_hint(error, "declare a larger precision");
}

int numeric_digits(int128 coefficient)
{
    int128 magnitude = numeric_magnitude(coefficient);
    if (magnitude == 0)
        return 0;
    uint64_t high = (uint64_t)(magnitude >> 64);
    int bits = high ? 128 - __builtin_clzll(high) : 64 - __builtin_clzll((uint64_t)magnitude);
    int estimate = bits * 1233 >> 12; /* times log10(2) */
    return estimate + (magnitude >= numeric_powers_of_ten[estimate]);
}

/* Multiplies by 10^places. False if that is past 38 digits. */
static bool shift_left(int128 coefficient, int places, int128 *shifted)
{
    *shifted = 0;
    if (places > NUMERIC_MAX_DIGITS)
        return coefficient == 0;
    if (numeric_magnitude(coefficient) >= numeric_powers_of_ten[NUMERIC_MAX_DIGITS - places])
        return false;
    *shifted = coefficient * numeric_powers_of_ten[places];
    return true;
}

/* Divides by 10^places. */
static int128 shift_right(int128 coefficient, int places, enum rounding rounding)
{
    int128 quotient = 0;
    int128 remainder = coefficient;
    bool past_half = false;
    if (places <= NUMERIC_MAX_DIGITS) {
        int128 unit = numeric_powers_of_ten[places];
        quotient = coefficient / unit;
        remainder = coefficient - quotient * unit;
        past_half = numeric_magnitude(remainder) >= unit / 2;
    }
    switch (rounding) {
    case ROUND_NEAREST:
        return past_half ? quotient + COMPARE(remainder, 0) : quotient;
    case ROUND_DOWN:
        return quotient - (remainder < 0);
    case ROUND_UP:
        return quotient + (remainder > 0);
    default:
        return quotient;
    }
}

int numeric_compare(const struct value *a, const struct value *b)
{
    int128 left = a->coefficient;
    int128 right = b->coefficient;
    /* The one that cannot take the other's scale is the further from zero. */
    if (a->scale < b->scale && !shift_left(left, b->scale - a->scale, &left))
        return COMPARE(a->coefficient, 0);
    if (a->scale > b->scale && !shift_left(right, a->scale - b->scale, &right))
        return COMPARE(0, b->coefficient);
    return COMPARE(left, right);
}

bool numeric_round(const struct value *number, int scale, enum rounding rounding,
                   struct value *result, struct error *error)
{
    int128 coefficient = number->coefficient;
    int current = number->scale;
    if (scale < current) {
        coefficient = shift_right(coefficient, current - scale, rounding);
        current = scale;
    }
    int shown = MAX(scale, 0);
    if (!shift_left(coefficient, shown - current, &coefficient))
        return FAIL_NUMERIC_OVERFLOW(error);
    *result = (struct value){.coefficient = coefficient, .scale = (int16_t)shown};
    return true;
}

bool numeric_fit(struct type type, const struct value *number, struct value *result,
                 struct error *error)
{
    int scale = type.has_scale ? type.scale : MAX(number->scale, 0);
    int digits = type.limit ? type.limit : NUMERIC_MAX_DIGITS;
    if (numeric_round(number, scale, ROUND_NEAREST, result, error) &&
        (digits >= NUMERIC_MAX_DIGITS ||
         numeric_magnitude(result->coefficient) < numeric_powers_of_ten[digits]))
        return true;
    numeric_set_field_error(type, error);
    return false;
}

struct value numeric_trim(struct value number)
{
    if (number.coefficient == 0)
        number.scale = 0;
    for (; number.scale > 0 && number.coefficient % 10 == 0; number.scale--)
        number.coefficient /= 10;
    return number;
}

bool numeric_add(const struct value *a, const struct value *b, struct value *result,
                 struct error *error)
{
    int16_t scale = MAX(a->scale, b->scale);
    int128 left = a->coefficient;
    int128 right = b->coefficient;
    if (a->scale != b->scale &&
        !(shift_left(left, scale - a->scale, &left) && shift_left(right, scale - b->scale, &right)))
        return numeric_combine(mpz_add, a, b, result, error);
    int128 sum;
    if (UNLIKELY(__builtin_add_overflow(left, right, &sum) || !numeric_fits(sum)))
        return FAIL_NUMERIC_OVERFLOW(error);
    *result = (struct value){.coefficient = sum, .scale = scale};
    return true;
}

bool numeric_subtract(const struct value *a, const struct value *b, struct value *result,
                      struct error *error)
{
    struct value negated = {.coefficient = -b->coefficient, .scale = b->scale};
    return numeric_add(a, &negated, result, error);
}

bool numeric_multiply(const struct value *a, const struct value *b, struct value *result,
                      struct error *error)
{
    int128 product;
    if (UNLIKELY(__builtin_mul_overflow(a->coefficient, b->coefficient, &product) ||
                 !numeric_fits(product)))
        return FAIL_NUMERIC_OVERFLOW(error);
    *result = (struct value){.coefficient = product, .scale = (int16_t)(a->scale + b->scale)};
    return LIKELY(result->scale <= NUMERIC_MAX_SCALE) ||
           numeric_round(result, NUMERIC_MAX_SCALE, ROUND_NEAREST, result, error);
}

bool numeric_divide(const struct value *a, const struct value *b, struct value *result,
                    struct error *error)
{
    if (b->coefficient == 0)
        return FAIL_DIVISION_BY_ZERO(error);
    int scale = numeric_quotient_scale(numeric_size_of(a), numeric_size_of(b));
    int places = scale + b->scale - a->scale;
    int128 dividend;
    if (places < 0 || !shift_left(a->coefficient, places, &dividend))
        return numeric_divide_to_scale(a, b, scale, result, error);

    int128 quotient = dividend / b->coefficient;
    int128 remainder = numeric_magnitude(dividend - quotient * b->coefficient);
    if (remainder >= numeric_magnitude(b->coefficient) - remainder)
        quotient += (dividend < 0) == (b->coefficient < 0) ? 1 : -1;
    *result = (struct value){.coefficient = quotient, .scale = (int16_t)scale};
    return true;
}
