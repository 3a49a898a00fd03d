/* Mathematical functions, mostly in two forms: for double precision and for numeric. */
#include "sql/function.h"

#include "value/floating.h"
#include "value/integer.h"
#include "value/numeric_math.h"
#include "value/numeric_wide.h"

#define RADIANS_PER_DEGREE (M_PI / 180)
/* PostgreSQL rounds to no more places than this, on either side of the point. */
#define ROUND_MAX_PLACES 2000

static int sign_of(double real)
{
    return COMPARE(real, 0);
}

static double sign_as_double(double real)
{
    return sign_of(real);
}

static double cotangent(double real)
{
    return 1 / tan(real);
}

/* Defines float_NAME from a C function. One that makes NaN of a number was given a bad input. */
#define FLOAT_FUNCTION(name, compute)                                                              \
    static bool float_##name(struct call *call, const struct value *arguments,                     \
                             struct value *result)                                                 \
    {                                                                                              \
        result->real = compute(arguments[0].real);                                                 \
        return !isnan(result->real) || isnan(arguments[0].real) ||                                 \
               FAIL(call->error, ERROR_DATA, "input is out of range");                             \
    }

FLOAT_FUNCTION(sign, sign_as_double)
FLOAT_FUNCTION(round, rint)
FLOAT_FUNCTION(trunc, trunc)
FLOAT_FUNCTION(ceil, ceil)
FLOAT_FUNCTION(floor, floor)
FLOAT_FUNCTION(cbrt, cbrt)
FLOAT_FUNCTION(sin, sin)
FLOAT_FUNCTION(cos, cos)
FLOAT_FUNCTION(tan, tan)
FLOAT_FUNCTION(cot, cotangent)
FLOAT_FUNCTION(asin, asin)
FLOAT_FUNCTION(acos, acos)
FLOAT_FUNCTION(atan, atan)
FLOAT_FUNCTION(sinh, sinh)
FLOAT_FUNCTION(cosh, cosh)
FLOAT_FUNCTION(tanh, tanh)
FLOAT_FUNCTION(asinh, asinh)
FLOAT_FUNCTION(acosh, acosh)
FLOAT_FUNCTION(atanh, atanh)

/* For a function that gives infinity or zero only when an argument is infinite or its first is 0.
 */
static bool set_in_range(struct call *call, const struct value *arguments, double real,
                         struct value *result)
{
    result->real = real;
    if (arguments[0].real == 0 || isinf(arguments[0].real) ||
        isinf(arguments[call->argument_count - 1].real))
        return true;
    if (isinf(real))
        return FAIL_FLOAT_OVERFLOW(call->error);
    return real != 0 || FAIL_FLOAT_UNDERFLOW(call->error);
}

static bool float_exp(struct call *call, const struct value *arguments, struct value *result)
{
    return set_in_range(call, arguments, exp(arguments[0].real), result);
}

static bool float_degrees(struct call *call, const struct value *arguments, struct value *result)
{
    return set_in_range(call, arguments, arguments[0].real / RADIANS_PER_DEGREE, result);
}

static bool float_radians(struct call *call, const struct value *arguments, struct value *result)
{
    return set_in_range(call, arguments, arguments[0].real * RADIANS_PER_DEGREE, result);
}

static bool float_power(struct call *call, const struct value *arguments, struct value *result)
{
    double base = arguments[0].real;
    double exponent = arguments[1].real;
    if (!isunordered(base, exponent))
        TRY(math_check_power(sign_of(base), sign_of(exponent), floor(exponent) == exponent,
                             call->error));
    return set_in_range(call, arguments, pow(base, exponent), result);
}

static bool float_sqrt(struct call *call, const struct value *arguments, struct value *result)
{
    TRY(math_check_square_root(sign_of(arguments[0].real), call->error));
    result->real = sqrt(arguments[0].real);
    return true;
}

static bool float_ln(struct call *call, const struct value *arguments, struct value *result)
{
    result->real = log(arguments[0].real);
    return math_check_logarithm(floating_compare(arguments[0].real, 0), call->error);
}

static bool float_log10(struct call *call, const struct value *arguments, struct value *result)
{
    result->real = log10(arguments[0].real);
    return math_check_logarithm(floating_compare(arguments[0].real, 0), call->error);
}

static bool float_atan2(struct call *call, const struct value *arguments, struct value *result)
{
    (void)call;
    result->real = atan2(arguments[0].real, arguments[1].real);
    return true;
}

static bool float_pi(struct call *call, const struct value *arguments, struct value *result)
{
    (void)call;
    (void)arguments;
    result->real = M_PI;
    return true;
}

static bool round_exactly(struct call *call, const struct value *arguments, enum rounding rounding,
                          struct value *result)
{
    int64_t places = call->argument_count > 1 ? arguments[1].integer : 0;
    places = MAX(-ROUND_MAX_PLACES, MIN(places, ROUND_MAX_PLACES));
    return numeric_round(&arguments[0], (int)places, rounding, result, call->error);
}

static bool exact_round(struct call *call, const struct value *arguments, struct value *result)
{
    return round_exactly(call, arguments, ROUND_NEAREST, result);
}

static bool exact_trunc(struct call *call, const struct value *arguments, struct value *result)
{
    return round_exactly(call, arguments, ROUND_TO_ZERO, result);
}

static bool exact_ceil(struct call *call, const struct value *arguments, struct value *result)
{
    return round_exactly(call, arguments, ROUND_UP, result);
}

static bool exact_floor(struct call *call, const struct value *arguments, struct value *result)
{
    return round_exactly(call, arguments, ROUND_DOWN, result);
}

static bool exact_sign(struct call *call, const struct value *arguments, struct value *result)
{
    (void)call;
    result->coefficient = COMPARE(arguments[0].coefficient, 0);
    return true;
}

static bool exact_div(struct call *call, const struct value *arguments, struct value *result)
{
    return numeric_divide_whole(&arguments[0], &arguments[1], result, call->error);
}

static bool exact_power(struct call *call, const struct value *arguments, struct value *result)
{
    return numeric_power(&arguments[0], &arguments[1], result, call->error);
}

static bool exact_sqrt(struct call *call, const struct value *arguments, struct value *result)
{
    TRY(math_check_square_root(COMPARE(arguments[0].coefficient, 0), call->error));
    return numeric_square_root(&arguments[0], result, call->error);
}

static bool exact_exp(struct call *call, const struct value *arguments, struct value *result)
{
    return numeric_exp(&arguments[0], result, call->error);
}

static bool exact_ln(struct call *call, const struct value *arguments, struct value *result)
{
    return numeric_ln(&arguments[0], result, call->error);
}

static bool exact_log(struct call *call, const struct value *arguments, struct value *result)
{
    return numeric_log(&arguments[0], &arguments[1], result, call->error);
}

static bool exact_log10(struct call *call, const struct value *arguments, struct value *result)
{
    struct value ten = numeric_of_integer(10);
    return numeric_log(&ten, &arguments[0], result, call->error);
}

static bool exact_gcd(struct call *call, const struct value *arguments, struct value *result)
{
    return numeric_combine(mpz_gcd, &arguments[0], &arguments[1], result, call->error);
}

static bool exact_lcm(struct call *call, const struct value *arguments, struct value *result)
{
    return numeric_combine(mpz_lcm, &arguments[0], &arguments[1], result, call->error);
}

static bool exact_scale(struct call *call, const struct value *arguments, struct value *result)
{
    (void)call;
    result->integer = arguments[0].scale;
    return true;
}

static bool exact_min_scale(struct call *call, const struct value *arguments, struct value *result)
{
    (void)call;
    result->integer = numeric_trim(arguments[0]).scale;
    return true;
}

static bool exact_trim_scale(struct call *call, const struct value *arguments, struct value *result)
{
    (void)call;
    *result = numeric_trim(arguments[0]);
    return true;
}

static bool factorial(struct call *call, const struct value *arguments, struct value *result)
{
    if (arguments[0].integer < 0)
        return FAIL(call->error, ERROR_DATA, "factorial of a negative number is undefined");
    *result = numeric_of_integer(1);
    for (int64_t i = 2; i <= arguments[0].integer; i++) {
        struct value factor = numeric_of_integer(i);
        TRY(numeric_multiply(result, &factor, result, call->error));
    }
    return true;
}

static bool set_integer(struct call *call, int128 integer, struct value *result)
{
    enum type_id type = call->function->result;
    result->integer = (int64_t)integer;
    return (result->integer == integer && integer_fits(type, result->integer)) ||
           FAIL_INTEGER_RANGE(type, call->error);
}

static int128 greatest_divisor(int128 a, int128 b)
{
    while (b) {
        int128 remainder = a % b;
        a = b;
        b = remainder;
    }
    return numeric_magnitude(a);
}

static bool integer_gcd(struct call *call, const struct value *arguments, struct value *result)
{
    return set_integer(call, greatest_divisor(arguments[0].integer, arguments[1].integer), result);
}

static bool integer_lcm(struct call *call, const struct value *arguments, struct value *result)
{
    int128 a = arguments[0].integer;
    int128 b = arguments[1].integer;
    int128 divisor = greatest_divisor(a, b);
    return set_integer(call, divisor ? numeric_magnitude(a * b) / divisor : 0, result);
}

static bool check_float_range(const struct value *arguments, struct error *error)
{
    if (isnan(arguments[0].real) || isunordered(arguments[1].real, arguments[2].real))
        return FAIL(error, ERROR_DATA, "operand, lower bound, and upper bound cannot be NaN");
    if (isinf(arguments[1].real) || isinf(arguments[2].real))
        return FAIL(error, ERROR_DATA, "lower and upper bounds must be finite");
    return true;
}

static bool width_bucket(struct call *call, const struct value *arguments, struct value *result)
{
    enum type_id type = call->function->parameters[0];
    const struct value *number = &arguments[0];
    const struct value *start = &arguments[1];
    const struct value *end = &arguments[2];
    int64_t count = arguments[3].integer;
    if (count <= 0)
        return FAIL(call->error, ERROR_DATA, "count must be greater than zero");
    TRY(type == TYPE_NUMERIC || check_float_range(arguments, call->error));
    int direction = value_compare(type, end, start);
    if (direction == 0)
        return FAIL(call->error, ERROR_DATA, "lower bound cannot equal upper bound");

    if (value_compare(type, number, start) * direction < 0)
        return set_integer(call, 0, result);
    if (value_compare(type, number, end) * direction >= 0)
        return set_integer(call, count + 1, result);
    if (type == TYPE_NUMERIC)
        return set_integer(call, numeric_part_of_range(number, start, end, count) + 1, result);
    double part = (double)count * (number->real - start->real) / (end->real - start->real);
    return isfinite(part) ? set_integer(call, (int64_t)(part + 1), result)
                          : FAIL_FLOAT_OVERFLOW(call->error);
}

/* clang-format off */
#define FLOAT(name, run) {name, run, TYPE_DOUBLE, {TYPE_DOUBLE}, 0}
#define FLOATS(name, run) {name, run, TYPE_DOUBLE, {TYPE_DOUBLE, TYPE_DOUBLE}, 0}
#define EXACT(name, run) {name, run, TYPE_NUMERIC, {TYPE_NUMERIC}, 0}
#define EXACTS(name, run) {name, run, TYPE_NUMERIC, {TYPE_NUMERIC, TYPE_NUMERIC}, 0}

const struct function math_functions[] = {
    FLOAT("sign", float_sign),      EXACT("sign", exact_sign),
    FLOAT("round", float_round),    EXACT("round", exact_round),
    FLOAT("trunc", float_trunc),    EXACT("trunc", exact_trunc),
    FLOAT("ceil", float_ceil),      EXACT("ceil", exact_ceil),
    FLOAT("ceiling", float_ceil),   EXACT("ceiling", exact_ceil),
    FLOAT("floor", float_floor),    EXACT("floor", exact_floor),
    FLOAT("sqrt", float_sqrt),      EXACT("sqrt", exact_sqrt),
    FLOAT("exp", float_exp),        EXACT("exp", exact_exp),
    FLOAT("ln", float_ln),          EXACT("ln", exact_ln),
    FLOAT("log", float_log10),      EXACT("log", exact_log10),
    FLOAT("log10", float_log10),    EXACT("log10", exact_log10),
    FLOATS("^", float_power),       EXACTS("^", exact_power),
    FLOATS("pow", float_power),     EXACTS("pow", exact_power),
    FLOATS("power", float_power),   EXACTS("power", exact_power),

    FLOAT("|/", float_sqrt),        FLOAT("||/", float_cbrt),       FLOAT("cbrt", float_cbrt),
    FLOAT("sin", float_sin),        FLOAT("cos", float_cos),        FLOAT("tan", float_tan),
    FLOAT("asin", float_asin),      FLOAT("acos", float_acos),      FLOAT("atan", float_atan),
    FLOAT("sinh", float_sinh),      FLOAT("cosh", float_cosh),      FLOAT("tanh", float_tanh),
    FLOAT("asinh", float_asinh),    FLOAT("acosh", float_acosh),    FLOAT("atanh", float_atanh),
    FLOAT("cot", float_cot),        FLOATS("atan2", float_atan2),
    FLOAT("degrees", float_degrees),
    FLOAT("radians", float_radians),
    {"pi", float_pi, TYPE_DOUBLE, {0}, 0},

    EXACTS("log", exact_log),
    EXACTS("div", exact_div),
    EXACTS("gcd", exact_gcd),
    EXACTS("lcm", exact_lcm),
    EXACT("trim_scale", exact_trim_scale),
    {"scale", exact_scale, TYPE_INTEGER, {TYPE_NUMERIC}, 0},
    {"min_scale", exact_min_scale, TYPE_INTEGER, {TYPE_NUMERIC}, 0},
    {"round", exact_round, TYPE_NUMERIC, {TYPE_NUMERIC, TYPE_INTEGER}, 0},
    {"trunc", exact_trunc, TYPE_NUMERIC, {TYPE_NUMERIC, TYPE_INTEGER}, 0},

    {"factorial", factorial, TYPE_NUMERIC, {TYPE_BIGINT}, 0},
    {"gcd", integer_gcd, TYPE_INTEGER, {TYPE_INTEGER, TYPE_INTEGER}, 0},
    {"gcd", integer_gcd, TYPE_BIGINT, {TYPE_BIGINT, TYPE_BIGINT}, 0},
    {"lcm", integer_lcm, TYPE_INTEGER, {TYPE_INTEGER, TYPE_INTEGER}, 0},
    {"lcm", integer_lcm, TYPE_BIGINT, {TYPE_BIGINT, TYPE_BIGINT}, 0},
    {"width_bucket", width_bucket, TYPE_INTEGER,
     {TYPE_DOUBLE, TYPE_DOUBLE, TYPE_DOUBLE, TYPE_INTEGER}, 0},
    {"width_bucket", width_bucket, TYPE_INTEGER,
     {TYPE_NUMERIC, TYPE_NUMERIC, TYPE_NUMERIC, TYPE_INTEGER}, 0},
    {0},
};
/* clang-format on */
