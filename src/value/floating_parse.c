/* Decimals to floats, correctly rounded. */
#include "value/floating.h"

#include "value/decimal.h"
#include "value/numeric.h"
#include "value/text.h"

#include <errno.h>
#include <locale.h>
#include <stdlib.h>

#define SHORT_MAX_SCALE 19

static double magnitude_of(enum type_id type, struct short_decimal decimal)
{
    uint64_t unit = (uint64_t)numeric_powers_of_ten[decimal.scale];
    /* Exact operands leave one rounding, that of the division. */
    if (decimal.digits == 0 || (type == TYPE_DOUBLE && decimal.digits <= UINT64_C(1) << 53))
        return (double)decimal.digits / (double)unit;

    /* Otherwise divide to 63 bits or more, and let the last bit stand for any remainder. The top
     * bit stays clear, because a float cannot round up to 2^128. */
    int shift = 63 + __builtin_clzll(decimal.digits);
    uint128 dividend = (uint128)decimal.digits << shift;
    uint128 quotient = dividend / unit;
    quotient |= quotient * unit != dividend;
    return ldexp(type == TYPE_REAL ? (float)quotient : (double)quotient, -shift);
}

static struct value from_short(enum type_id type, struct short_decimal decimal)
{
    double magnitude = magnitude_of(type, decimal);
    return (struct value){.real = decimal.negative ? -magnitude : magnitude};
}

static bool parse_string(enum type_id type, const char *string, struct slice text,
                         struct value *result, struct error *error)
{
    locale_t locale = newlocale(LC_ALL_MASK, "C", NULL);
    if (!locale)
        return FAIL_MEMORY(error);
    char *end;
    errno = 0;
    double real =
        type == TYPE_REAL ? strtof_l(string, &end, locale) : strtod_l(string, &end, locale);
    bool out_of_range = errno == ERANGE && (real == 0 || isinf(real));
    freelocale(locale);
    if (out_of_range)
        return FAIL(error, ERROR_DATA, "\"%s\" is out of range for type %s", excerpt_of(text).text,
                    type_name(type));
    if (end == string || *end)
        return FAIL_SYNTAX(type, text, error);
    *result = (struct value){.real = isnan(real) ? NAN : real};
    return true;
}

bool floating_parse(enum type_id type, struct slice text, struct value *result, struct error *error)
{
    struct short_decimal decimal;
    if (LIKELY(decimal_scan_short(text, &decimal))) {
        *result = from_short(type, decimal);
        return true;
    }
    struct buffer copy = {0};
    buffer_put_slice(&copy, text_trim_spaces(text));
    const char *string = buffer_string(&copy);
    bool parsed = string ? parse_string(type, string, text, result, error) : FAIL_MEMORY(error);
    buffer_free(&copy);
    return parsed;
}

bool floating_from_numeric(enum type_id type, const struct value *number, struct value *result,
                           struct error *error)
{
    int128 magnitude = numeric_magnitude(number->coefficient);
    if (magnitude <= UINT64_MAX && number->scale <= SHORT_MAX_SCALE) {
        struct short_decimal decimal = {(uint64_t)magnitude, number->scale,
                                        number->coefficient < 0};
        *result = from_short(type, decimal);
        return true;
    }
    struct buffer text = {0};
    numeric_format(number, &text);
    bool parsed =
        buffer_check(&text, error) && floating_parse(type, buffer_slice(&text), result, error);
    buffer_free(&text);
    return parsed;
}
