/* Floats to decimals. The number, and the midpoints to its two neighbours, are scaled exactly to
 * integers of 18 or 19 digits. PostgreSQL prints the shortest decimal strictly between those
 * midpoints, so 1e23, which is itself a midpoint, comes out as 9.999999999999999e+22. */
#include "value/floating.h"

#include "value/integer.h"
#include "value/numeric.h"

#include <float.h>

/* Up to 5^30, a product with 55 bits stays within 128. */
#define NARROW_MAX_POWER 30

/* A positive float as mantissa * 2^exponent. */
struct binary {
    uint64_t mantissa;
    int exponent;
    bool near_lower_neighbour; /* at a power of two, the gap below is half the gap above */
    int places;                /* 10^places scales it to 18 or 19 digits */
};

struct scaled {
    uint64_t floor;
    bool exact;
};

static struct binary split(enum type_id type, double magnitude)
{
    int bits = type == TYPE_REAL ? FLT_MANT_DIG : DBL_MANT_DIG;
    int lowest = (type == TYPE_REAL ? FLT_MIN_EXP : DBL_MIN_EXP) - bits;
    int top = ilogb(magnitude);
    struct binary binary = {.exponent = MAX(top + 1 - bits, lowest)};
    binary.mantissa = (uint64_t)ldexp(magnitude, -binary.exponent);
    binary.near_lower_neighbour =
        binary.mantissa == UINT64_C(1) << (bits - 1) && binary.exponent > lowest;
    binary.places = 17 - (int)floor(top * (M_LN2 / M_LN10));
    return binary;
}

/* integer * 2^twos * 5^fives */
static struct scaled scale_wide(uint64_t integer, int twos, int fives)
{
    mpz_t above, below;
    mpz_inits(above, below, NULL);
    mpz_ui_pow_ui(above, 5, (unsigned long)MAX(fives, 0));
    mpz_mul_2exp(above, above, (unsigned long)MAX(twos, 0));
    mpz_mul_ui(above, above, integer);
    mpz_ui_pow_ui(below, 5, (unsigned long)MAX(-fives, 0));
    mpz_mul_2exp(below, below, (unsigned long)MAX(-twos, 0));
    mpz_tdiv_qr(above, below, above, below);
    struct scaled scaled = {mpz_get_ui(above), mpz_sgn(below) == 0};
    mpz_clears(above, below, NULL);
    return scaled;
}

/* Scales the point that lies so many quarters of a gap from the number. */
static struct scaled scale(struct binary binary, int quarters)
{
    uint64_t integer = 4 * binary.mantissa + (uint64_t)quarters;
    int twos = binary.exponent - 2 + binary.places;
    int fives = binary.places;
    if (fives < 0 || fives > NARROW_MAX_POWER)
        return scale_wide(integer, twos, fives);
    uint128 product = (uint128)(numeric_powers_of_ten[fives] >> fives) * integer;
    if (twos >= 0)
        return (struct scaled){(uint64_t)(product << twos), true};
    uint128 whole = product >> -twos;
    return (struct scaled){(uint64_t)whole, whole << -twos == product};
}

/* Drops one digit or more. Halves go to the even neighbour. */
static uint64_t drop_digits(struct scaled scaled, int count)
{
    uint64_t unit = (uint64_t)numeric_powers_of_ten[count];
    uint64_t kept = scaled.floor / unit;
    uint64_t rest = scaled.floor % unit;
    return kept + (rest > unit / 2 || (rest == unit / 2 && (!scaled.exact || kept % 2)));
}

/* The result counts units of 10^exponent. */
static uint64_t shortest_digits(struct binary binary, int *exponent)
{
    struct scaled upper = scale(binary, 2);
    uint64_t outside = scale(binary, binary.near_lower_neighbour ? -1 : -2).floor;
    uint64_t highest = upper.floor - upper.exact;
    int dropped = 0;
    for (; outside / 10 < highest / 10; dropped++) {
        outside /= 10;
        highest /= 10;
    }
    *exponent = dropped - binary.places;
    uint64_t nearest = drop_digits(scale(binary, 0), dropped);
    return MIN(MAX(nearest, outside + 1), highest);
}

static void format_scientific(uint64_t digits, int leading_exponent, struct buffer *out)
{
    int16_t scale = (int16_t)(numeric_digits(digits) - 1);
    numeric_format(&(struct value){.coefficient = digits, .scale = scale}, out);
    buffer_printf(out, "e%+03d", leading_exponent);
}

void floating_format(enum type_id type, double real, struct buffer *out)
{
    if (isnan(real)) {
        buffer_put_string(out, "NaN");
        return;
    }
    if (signbit(real))
        buffer_put_byte(out, '-');
    if (real == 0 || isinf(real)) {
        buffer_put_string(out, real == 0 ? "0" : "Infinity");
        return;
    }
    int exponent;
    uint64_t digits = shortest_digits(split(type, fabs(real)), &exponent);
    int leading_exponent = exponent + numeric_digits(digits) - 1;
    if (leading_exponent < -4 || leading_exponent >= (type == TYPE_REAL ? FLT_DIG : DBL_DIG))
        format_scientific(digits, leading_exponent, out);
    else if (exponent >= 0)
        integer_format((int64_t)(digits * numeric_powers_of_ten[exponent]), out);
    else
        numeric_format(&(struct value){.coefficient = digits, .scale = (int16_t)-exponent}, out);
}

struct value floating_to_decimal(enum type_id type, double real)
{
    if (real == 0)
        return numeric_of_integer(0);
    struct binary binary = split(type, fabs(real));
    struct scaled scaled = scale(binary, 0);
    int dropped = numeric_digits(scaled.floor) - (type == TYPE_REAL ? FLT_DIG : DBL_DIG);
    uint64_t digits = drop_digits(scaled, dropped);
    for (; digits % 10 == 0; dropped++)
        digits /= 10;
    return (struct value){.coefficient = real < 0 ? -(int128)digits : digits,
                          .scale = (int16_t)(binary.places - dropped)};
}
