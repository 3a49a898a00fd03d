#include "value/numeric_math.h"

#include "value/numeric_wide.h"

#include <math.h>
#include <mpfr.h>

/* Enough for 38 digits of result after a power has magnified the error by 10^38. */
#define PRECISION_BITS 384
/* Results grow by 2^-NUDGE_BITS before rounding, so that an exact half is never just short. */
#define NUDGE_BITS 224
/* As PostgreSQL spells it, since scales depend on which side of an integer a product falls. */
#define LOG10_OF_E 0.434294481903252

bool math_check_square_root(int sign, struct error *error)
{
    return sign >= 0 || FAIL(error, ERROR_DATA, "cannot take square root of a negative number");
}

bool math_check_logarithm(int sign, struct error *error)
{
    return sign > 0 || FAIL(error, ERROR_DATA, "cannot take logarithm of %s",
                            sign ? "a negative number" : "zero");
}

bool math_check_power(int base_sign, int exponent_sign, bool exponent_is_whole, struct error *error)
{
    if (base_sign == 0 && exponent_sign < 0)
        return FAIL(error, ERROR_DATA, "zero raised to a negative power is undefined");
    if (base_sign < 0 && !exponent_is_whole)
        return FAIL(error, ERROR_DATA,
                    "a negative number raised to a non-integer power yields a complex result");
    return true;
}

static int sign_of(const struct value *number)
{
    return COMPARE(number->coefficient, 0);
}

static double approximate(const struct value *number)
{
    return (double)number->coefficient / pow(10, number->scale);
}

static void init_from(mpfr_t real, const struct value *number)
{
    mpz_t wide;
    mpz_init(wide);
    mpfr_init2(real, PRECISION_BITS);
    numeric_widen(wide, number->coefficient);
    mpfr_set_z(real, wide, MPFR_RNDN);
    mpz_ui_pow_ui(wide, 10, (unsigned long)number->scale);
    mpfr_div_z(real, real, wide, MPFR_RNDN);
    mpz_clear(wide);
}

/* Rounds to a numeric, and frees `real`. */
static bool finish(mpfr_t real, int scale, struct value *result, struct error *error)
{
    mpz_t wide;
    mpz_init(wide);
    mpz_ui_pow_ui(wide, 10, (unsigned long)scale);
    mpfr_mul_z(real, real, wide, MPFR_RNDN);
    MPFR_DECL_INIT(nudge, PRECISION_BITS);
    mpfr_div_2ui(nudge, real, NUDGE_BITS, MPFR_RNDN);
    mpfr_add(real, real, nudge, MPFR_RNDN);
    mpfr_round(real, real);

    bool fits = fabs(mpfr_get_d(real, MPFR_RNDN)) < 0x1p127 || FAIL_NUMERIC_OVERFLOW(error);
    if (fits) {
        mpfr_get_z(wide, real, MPFR_RNDN);
        fits = numeric_from_wide(wide, scale, result, error);
    }
    mpz_clear(wide);
    mpfr_clear(real);
    /* MPFR keeps constants for each thread, which would leak when the thread ends. */
    mpfr_free_cache2(MPFR_FREE_LOCAL_CACHE);
    return fits;
}

/* About which power of ten e^power is. */
static int exponent_of_exp(double power)
{
    double limit = 2 * NUMERIC_INEXACT_MAX_SCALE;
    return (int)fmax(-limit, fmin(limit, power * LOG10_OF_E));
}

/* About which power of ten the logarithm of a positive number is. */
static int exponent_of_ln(const struct value *number)
{
    static const struct value low = {.coefficient = 9, .scale = 1};
    static const struct value high = {.coefficient = 11, .scale = 1};
    if (numeric_compare(number, &low) >= 0 && numeric_compare(number, &high) <= 0) {
        /* Here ln(x) is near x - 1. */
        int128 excess = number->coefficient - numeric_powers_of_ten[number->scale];
        return excess ? numeric_digits(excess) - 1 - number->scale : 0;
    }
    /* PostgreSQL looks at two groups of digits. */
    int unit = 4 * (numeric_size_of(number).weight - 1);
    int dropped = MAX(number->scale + unit, 0);
    int128 leading = number->coefficient / numeric_powers_of_ten[dropped];
    return (int)log10(fabs(log((double)leading) + (dropped - number->scale) * M_LN10));
}

bool numeric_exp(const struct value *number, struct value *result, struct error *error)
{
    int scale = numeric_inexact_scale(exponent_of_exp(approximate(number)), number->scale);
    mpfr_t real;
    init_from(real, number);
    mpfr_exp(real, real, MPFR_RNDN);
    return finish(real, scale, result, error);
}

bool numeric_ln(const struct value *number, struct value *result, struct error *error)
{
    TRY(math_check_logarithm(sign_of(number), error));
    mpfr_t real;
    init_from(real, number);
    mpfr_log(real, real, MPFR_RNDN);
    int scale = numeric_inexact_scale(exponent_of_ln(number), number->scale);
    return finish(real, scale, result, error);
}

bool numeric_log(const struct value *base, const struct value *number, struct value *result,
                 struct error *error)
{
    TRY(math_check_logarithm(sign_of(base), error));
    TRY(math_check_logarithm(sign_of(number), error));
    struct value one = numeric_of_integer(1);
    if (numeric_compare(base, &one) == 0)
        return FAIL_DIVISION_BY_ZERO(error);
    mpfr_t real, divisor;
    init_from(real, number);
    init_from(divisor, base);
    mpfr_log(real, real, MPFR_RNDN);
    mpfr_log(divisor, divisor, MPFR_RNDN);
    mpfr_div(real, real, divisor, MPFR_RNDN);
    mpfr_clear(divisor);
    int scale = numeric_inexact_scale(exponent_of_ln(number) - exponent_of_ln(base),
                                      MAX(base->scale, number->scale));
    return finish(real, scale, result, error);
}

/* PostgreSQL sizes a power from a logarithm of eight digits. The rounding shows: it makes
 * 100 ^ 0.5 count as less than 10. */
static int exponent_of_power(const struct value *base, const struct value *exponent)
{
    struct value magnitude = {.coefficient = numeric_magnitude(base->coefficient),
                              .scale = base->scale};
    mpfr_t real;
    init_from(real, &magnitude);
    mpfr_log(real, real, MPFR_RNDN);
    double units = pow(10, MAX(8 - exponent_of_ln(&magnitude), 0));
    double logarithm = round(mpfr_get_d(real, MPFR_RNDN) * units);
    mpfr_clear(real);
    return exponent_of_exp(round(logarithm * approximate(exponent)) / units);
}

bool numeric_power(const struct value *base, const struct value *exponent, struct value *result,
                   struct error *error)
{
    struct value trimmed = numeric_trim(*exponent);
    TRY(math_check_power(sign_of(base), sign_of(exponent), trimmed.scale == 0, error));
    int scale = NUMERIC_INEXACT_DIGITS;
    if (trimmed.scale == 0 && trimmed.coefficient >= INT32_MIN && trimmed.coefficient <= INT32_MAX)
        scale = numeric_inexact_scale(0, base->scale);
    else if (base->coefficient)
        scale = numeric_inexact_scale(exponent_of_power(base, exponent),
                                      MAX(base->scale, exponent->scale));
    mpfr_t real, power;
    init_from(real, base);
    init_from(power, &trimmed);
    mpfr_pow(real, real, power, MPFR_RNDN);
    mpfr_clear(power);
    return finish(real, scale, result, error);
}
