#include "value/numeric_wide.h"

#define GROUP_DIGITS 4

void numeric_widen(mpz_t wide, int128 coefficient)
{
    uint128 magnitude = coefficient < 0 ? 0 - (uint128)coefficient : (uint128)coefficient;
    mpz_import(wide, 2, -1, sizeof(uint64_t), 0, 0, &magnitude);
    if (coefficient < 0)
        mpz_neg(wide, wide);
}

static bool narrow(const mpz_t wide, int128 *coefficient)
{
    if (mpz_sizeinbase(wide, 2) > 127)
        return false;
    int128 magnitude = 0;
    mpz_export(&magnitude, NULL, -1, sizeof(uint64_t), 0, 0, wide);
    *coefficient = mpz_sgn(wide) < 0 ? -magnitude : magnitude;
    return numeric_fits(magnitude);
}

bool numeric_from_wide(const mpz_t wide, int scale, struct value *result, struct error *error)
{
    int128 coefficient;
    if (!narrow(wide, &coefficient))
        return FAIL_NUMERIC_OVERFLOW(error);
    *result = (struct value){.coefficient = coefficient, .scale = (int16_t)scale};
    return true;
}

/* Multiplies by 10^places. Negative places drop digits. */
static void shift(mpz_t shifted, const mpz_t wide, int places)
{
    mpz_t power;
    mpz_init(power);
    mpz_ui_pow_ui(power, 10, (unsigned long)(places < 0 ? -places : places));
    if (places < 0)
        mpz_tdiv_q(shifted, wide, power);
    else
        mpz_mul(shifted, wide, power);
    mpz_clear(power);
}

/* Initializes `wide` to the number's coefficient at a scale that is no smaller than its own. */
static void init_at_scale(mpz_t wide, const struct value *number, int scale)
{
    mpz_init(wide);
    numeric_widen(wide, number->coefficient);
    shift(wide, wide, scale - number->scale);
}

/* Drops the last digit, rounding halves away from zero. */
static void round_last_digit(mpz_t wide)
{
    if (mpz_sgn(wide) < 0)
        mpz_sub_ui(wide, wide, 5);
    else
        mpz_add_ui(wide, wide, 5);
    mpz_tdiv_q_ui(wide, wide, 10);
}

struct numeric_size numeric_size_of(const struct value *number)
{
    struct numeric_size size = {.scale = number->scale};
    int digits = numeric_digits(number->coefficient);
    if (digits == 0)
        return size;
    int exponent = digits - 1 - number->scale;
    int leading = (exponent % GROUP_DIGITS + GROUP_DIGITS) % GROUP_DIGITS + 1;
    int128 magnitude = numeric_magnitude(number->coefficient);
    size.weight = (exponent + 1 - leading) / GROUP_DIGITS;
    size.first_group =
        (int)(digits > leading ? magnitude / numeric_powers_of_ten[digits - leading]
                               : magnitude * numeric_powers_of_ten[leading - digits]);
    return size;
}

static struct numeric_size size_of_wide(const mpz_t wide, int scale)
{
    /* Only the leading digits matter. */
    struct value head = {.scale = (int16_t)scale};
    if (!narrow(wide, &head.coefficient)) {
        int dropped = (int)mpz_sizeinbase(wide, 10) - NUMERIC_MAX_DIGITS;
        mpz_t leading;
        mpz_init(leading);
        shift(leading, wide, -dropped);
        narrow(leading, &head.coefficient);
        mpz_clear(leading);
        head.scale = (int16_t)(scale - dropped);
    }
    struct numeric_size size = numeric_size_of(&head);
    size.scale = scale;
    return size;
}

int numeric_quotient_scale(struct numeric_size dividend, struct numeric_size divisor)
{
    int weight = dividend.weight - divisor.weight - (dividend.first_group <= divisor.first_group);
    return numeric_inexact_scale(weight * GROUP_DIGITS, MAX(dividend.scale, divisor.scale));
}

/* dividend * 10^places / divisor, rounded. The quotient may be the dividend. */
static void divide(mpz_t quotient, const mpz_t dividend, const mpz_t divisor, int places)
{
    shift(quotient, dividend, places + 1);
    mpz_tdiv_q(quotient, quotient, divisor);
    round_last_digit(quotient);
}

bool numeric_divide_wide(const mpz_t dividend, int dividend_scale, const mpz_t divisor,
                         int divisor_scale, struct value *result, struct error *error)
{
    struct value a = {.scale = (int16_t)dividend_scale};
    struct value b = {.scale = (int16_t)divisor_scale};
    if (narrow(dividend, &a.coefficient) && narrow(divisor, &b.coefficient))
        return numeric_divide(&a, &b, result, error);
    if (mpz_sgn(divisor) == 0)
        return FAIL_DIVISION_BY_ZERO(error);

    int scale = numeric_quotient_scale(size_of_wide(dividend, dividend_scale),
                                       size_of_wide(divisor, divisor_scale));
    mpz_t quotient;
    mpz_init(quotient);
    divide(quotient, dividend, divisor, scale + divisor_scale - dividend_scale);
    bool fits = numeric_from_wide(quotient, scale, result, error);
    mpz_clear(quotient);
    return fits;
}

bool numeric_divide_to_scale(const struct value *a, const struct value *b, int scale,
                             struct value *result, struct error *error)
{
    mpz_t left, right;
    init_at_scale(left, a, a->scale);
    init_at_scale(right, b, b->scale);
    divide(left, left, right, scale + b->scale - a->scale);
    bool fits = numeric_from_wide(left, scale, result, error);
    mpz_clears(left, right, NULL);
    return fits;
}

bool numeric_combine(wide_operation *operation, const struct value *a, const struct value *b,
                     struct value *result, struct error *error)
{
    int scale = MAX(a->scale, b->scale);
    mpz_t left, right;
    init_at_scale(left, a, scale);
    init_at_scale(right, b, scale);
    operation(left, left, right);
    bool fits = numeric_from_wide(left, scale, result, error);
    mpz_clears(left, right, NULL);
    return fits;
}

bool numeric_divide_whole(const struct value *a, const struct value *b, struct value *result,
                          struct error *error)
{
    if (b->coefficient == 0)
        return FAIL_DIVISION_BY_ZERO(error);
    TRY(numeric_combine(mpz_tdiv_q, a, b, result, error));
    result->scale = 0;
    return true;
}

bool numeric_remainder(const struct value *a, const struct value *b, struct value *result,
                       struct error *error)
{
    if (b->coefficient == 0)
        return FAIL_DIVISION_BY_ZERO(error);
    if (a->scale != b->scale)
        return numeric_combine(mpz_tdiv_r, a, b, result, error);
    *result = (struct value){.coefficient = a->coefficient % b->coefficient, .scale = a->scale};
    return true;
}

/* Replaces a number at one scale by its rounded square root at another. */
static void take_root(mpz_t wide, int scale, int root_scale)
{
    shift(wide, wide, 2 * (root_scale + 1) - scale);
    mpz_sqrt(wide, wide);
    round_last_digit(wide);
}

bool numeric_square_root(const struct value *number, struct value *result, struct error *error)
{
    int exponent = (numeric_size_of(number).weight + 1) * GROUP_DIGITS / 2 - 1;
    int scale = numeric_inexact_scale(exponent, number->scale);
    mpz_t wide;
    init_at_scale(wide, number, number->scale);
    take_root(wide, number->scale, scale);
    bool fits = numeric_from_wide(wide, scale, result, error);
    mpz_clear(wide);
    return fits;
}

bool numeric_spread(struct spread spread, int64_t count, const mpz_t sum, const mpz_t squares,
                    int scale, struct value *result, struct error *error)
{
    /* The variance is (count * squares - sum^2) / pairs. */
    mpz_t wide, pairs;
    mpz_init(wide);
    mpz_mul_si(wide, squares, count);
    mpz_submul(wide, sum, sum);
    mpz_init_set_si(pairs, count);
    mpz_mul_si(pairs, pairs, count - spread.of_sample);

    int result_scale = 0;
    if (mpz_sgn(wide) > 0) {
        result_scale =
            numeric_quotient_scale(size_of_wide(wide, 2 * scale), size_of_wide(pairs, 0));
        divide(wide, wide, pairs, result_scale - 2 * scale);
        if (spread.take_root)
            take_root(wide, result_scale, result_scale);
    } else {
        mpz_set_ui(wide, 0);
    }
    bool fits = numeric_from_wide(wide, result_scale, result, error);
    mpz_clears(wide, pairs, NULL);
    return fits;
}

int64_t numeric_part_of_range(const struct value *number, const struct value *start,
                              const struct value *end, int64_t count)
{
    int scale = MAX(number->scale, MAX(start->scale, end->scale));
    mpz_t offset, origin, width;
    init_at_scale(offset, number, scale);
    init_at_scale(origin, start, scale);
    init_at_scale(width, end, scale);
    mpz_sub(offset, offset, origin);
    mpz_sub(width, width, origin);
    mpz_mul_si(offset, offset, count);
    mpz_tdiv_q(offset, offset, width);
    int64_t part = mpz_get_si(offset);
    mpz_clears(offset, origin, width, NULL);
    return part;
}
