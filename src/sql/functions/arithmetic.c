/* The arithmetic and bit operators, and the functions that are other names for them. */
#include "sql/function.h"

#include "value/floating.h"
#include "value/integer.h"
#include "value/numeric_wide.h"

static bool check_integer(struct call *call, bool overflowed, const struct value *result)
{
    enum type_id type = call->function->result;
    return LIKELY(!overflowed && integer_fits(type, result->integer)) ||
           FAIL_INTEGER_RANGE(type, call->error);
}

static bool add_integers(struct call *call, const struct value *arguments, struct value *result)
{
    bool overflowed =
        __builtin_add_overflow(arguments[0].integer, arguments[1].integer, &result->integer);
    return check_integer(call, overflowed, result);
}

static bool subtract_integers(struct call *call, const struct value *arguments,
                              struct value *result)
{
    bool overflowed =
        __builtin_sub_overflow(arguments[0].integer, arguments[1].integer, &result->integer);
    return check_integer(call, overflowed, result);
}

static bool multiply_integers(struct call *call, const struct value *arguments,
                              struct value *result)
{
    bool overflowed =
        __builtin_mul_overflow(arguments[0].integer, arguments[1].integer, &result->integer);
    return check_integer(call, overflowed, result);
}

static bool negate_integer(struct call *call, const struct value *arguments, struct value *result)
{
    bool overflowed = __builtin_sub_overflow(0, arguments[0].integer, &result->integer);
    return check_integer(call, overflowed, result);
}

static bool divide_integers(struct call *call, const struct value *arguments, struct value *result)
{
    if (arguments[1].integer == 0)
        return FAIL_DIVISION_BY_ZERO(call->error);
    if (arguments[1].integer == -1) /* the one quotient that can overflow */
        return negate_integer(call, arguments, result);
    result->integer = arguments[0].integer / arguments[1].integer;
    return true;
}

static bool modulo_integers(struct call *call, const struct value *arguments, struct value *result)
{
    if (arguments[1].integer == 0)
        return FAIL_DIVISION_BY_ZERO(call->error);
    result->integer = arguments[1].integer == -1 ? 0 : arguments[0].integer % arguments[1].integer;
    return true;
}

static bool absolute_integer(struct call *call, const struct value *arguments, struct value *result)
{
    result->integer = arguments[0].integer;
    return result->integer >= 0 || negate_integer(call, arguments, result);
}

static bool and_bits(struct call *call, const struct value *arguments, struct value *result)
{
    (void)call;
    result->integer = arguments[0].integer & arguments[1].integer;
    return true;
}

static bool or_bits(struct call *call, const struct value *arguments, struct value *result)
{
    (void)call;
    result->integer = arguments[0].integer | arguments[1].integer;
    return true;
}

static bool xor_bits(struct call *call, const struct value *arguments, struct value *result)
{
    (void)call;
    result->integer = arguments[0].integer ^ arguments[1].integer;
    return true;
}

static bool invert_bits(struct call *call, const struct value *arguments, struct value *result)
{
    (void)call;
    result->integer = ~arguments[0].integer;
    return true;
}

/* PostgreSQL leaves a wild count to the processor, which keeps its low bits. */
static int64_t shift_count(const struct call *call, const struct value *arguments)
{
    return arguments[1].integer & (call->function->result == TYPE_BIGINT ? 63 : 31);
}

static bool shift_left(struct call *call, const struct value *arguments, struct value *result)
{
    uint64_t bits = (uint64_t)arguments[0].integer << shift_count(call, arguments);
    enum type_id type = call->function->result;
    result->integer = type == TYPE_BIGINT    ? (int64_t)bits
                      : type == TYPE_INTEGER ? (int32_t)bits
                                             : (int16_t)bits;
    return true;
}

static bool shift_right(struct call *call, const struct value *arguments, struct value *result)
{
    result->integer = arguments[0].integer >> shift_count(call, arguments);
    return true;
}

/* A double has over twice a real's digits, so rounding to it first changes no result. */
static bool set_float(struct call *call, const struct value *arguments, double real,
                      struct value *result)
{
    result->real = call->function->result == TYPE_REAL ? (float)real : real;
    return LIKELY(!isinf(result->real)) || isinf(arguments[0].real) || isinf(arguments[1].real) ||
           FAIL_FLOAT_OVERFLOW(call->error);
}

static bool add_floats(struct call *call, const struct value *arguments, struct value *result)
{
    return set_float(call, arguments, arguments[0].real + arguments[1].real, result);
}

static bool subtract_floats(struct call *call, const struct value *arguments, struct value *result)
{
    return set_float(call, arguments, arguments[0].real - arguments[1].real, result);
}

static bool multiply_floats(struct call *call, const struct value *arguments, struct value *result)
{
    TRY(set_float(call, arguments, arguments[0].real * arguments[1].real, result));
    return result->real != 0 || arguments[0].real == 0 || arguments[1].real == 0 ||
           FAIL_FLOAT_UNDERFLOW(call->error);
}

static bool divide_floats(struct call *call, const struct value *arguments, struct value *result)
{
    if (arguments[1].real == 0 && !isnan(arguments[0].real))
        return FAIL_DIVISION_BY_ZERO(call->error);
    TRY(set_float(call, arguments, arguments[0].real / arguments[1].real, result));
    return result->real != 0 || arguments[0].real == 0 || isinf(arguments[1].real) ||
           FAIL_FLOAT_UNDERFLOW(call->error);
}

static bool negate_float(struct call *call, const struct value *arguments, struct value *result)
{
    (void)call;
    result->real = -arguments[0].real;
    return true;
}

static bool absolute_float(struct call *call, const struct value *arguments, struct value *result)
{
    (void)call;
    result->real = fabs(arguments[0].real);
    return true;
}

static bool add_numerics(struct call *call, const struct value *arguments, struct value *result)
{
    return numeric_add(&arguments[0], &arguments[1], result, call->error);
}

static bool subtract_numerics(struct call *call, const struct value *arguments,
                              struct value *result)
{
    return numeric_subtract(&arguments[0], &arguments[1], result, call->error);
}

static bool multiply_numerics(struct call *call, const struct value *arguments,
                              struct value *result)
{
    return numeric_multiply(&arguments[0], &arguments[1], result, call->error);
}

static bool divide_numerics(struct call *call, const struct value *arguments, struct value *result)
{
    return numeric_divide(&arguments[0], &arguments[1], result, call->error);
}

static bool modulo_numerics(struct call *call, const struct value *arguments, struct value *result)
{
    return numeric_remainder(&arguments[0], &arguments[1], result, call->error);
}

static bool negate_numeric(struct call *call, const struct value *arguments, struct value *result)
{
    (void)call;
    result->coefficient = -arguments[0].coefficient;
    result->scale = arguments[0].scale;
    return true;
}

static bool absolute_numeric(struct call *call, const struct value *arguments, struct value *result)
{
    (void)call;
    result->coefficient = numeric_magnitude(arguments[0].coefficient);
    result->scale = arguments[0].scale;
    return true;
}

static bool keep(struct call *call, const struct value *arguments, struct value *result)
{
    (void)call;
    *result = arguments[0];
    return true;
}

/* clang-format off */
#define UNARY(name, run, type) {name, run, type, {type}, 0}
#define BINARY(name, run, type) {name, run, type, {type, type}, 0}
#define SHIFT(name, run, type) {name, run, type, {type, TYPE_INTEGER}, 0}

#define ON_INTEGERS(form, name, run) \
    form(name, run, TYPE_SMALLINT), form(name, run, TYPE_INTEGER), form(name, run, TYPE_BIGINT)

#define UNARY_ON_NUMBERS(name, integer, floating, numeric) \
    ON_INTEGERS(UNARY, name, integer), UNARY(name, numeric, TYPE_NUMERIC), \
    UNARY(name, floating, TYPE_REAL), UNARY(name, floating, TYPE_DOUBLE)

/* The mixed forms are what makes a real and an integer give a double precision. */
#define BINARY_ON_NUMBERS(name, integer, floating, numeric) \
    ON_INTEGERS(BINARY, name, integer), BINARY(name, numeric, TYPE_NUMERIC), \
    BINARY(name, floating, TYPE_REAL), BINARY(name, floating, TYPE_DOUBLE), \
    {name, floating, TYPE_DOUBLE, {TYPE_REAL, TYPE_DOUBLE}, 0}, \
    {name, floating, TYPE_DOUBLE, {TYPE_DOUBLE, TYPE_REAL}, 0}
/* clang-format on */

const struct function arithmetic_functions[] = {
    BINARY_ON_NUMBERS("+", add_integers, add_floats, add_numerics),
    BINARY_ON_NUMBERS("-", subtract_integers, subtract_floats, subtract_numerics),
    BINARY_ON_NUMBERS("*", multiply_integers, multiply_floats, multiply_numerics),
    BINARY_ON_NUMBERS("/", divide_integers, divide_floats, divide_numerics),
    ON_INTEGERS(BINARY, "%", modulo_integers),
    ON_INTEGERS(BINARY, "mod", modulo_integers),
    BINARY("%", modulo_numerics, TYPE_NUMERIC),
    BINARY("mod", modulo_numerics, TYPE_NUMERIC),

    UNARY_ON_NUMBERS("+", keep, keep, keep),
    UNARY_ON_NUMBERS("-", negate_integer, negate_float, negate_numeric),
    UNARY_ON_NUMBERS("@", absolute_integer, absolute_float, absolute_numeric),
    UNARY_ON_NUMBERS("abs", absolute_integer, absolute_float, absolute_numeric),

    ON_INTEGERS(BINARY, "&", and_bits),
    ON_INTEGERS(BINARY, "|", or_bits),
    ON_INTEGERS(BINARY, "#", xor_bits),
    ON_INTEGERS(UNARY, "~", invert_bits),
    ON_INTEGERS(SHIFT, "<<", shift_left),
    ON_INTEGERS(SHIFT, ">>", shift_right),
    {0},
};
