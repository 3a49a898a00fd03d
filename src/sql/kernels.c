#include "sql/kernels.h"

#include "value/numeric.h"

#include <math.h>

/* A loop is written once, and compiled anew for each operation that is passed to it. */
#define SPECIALIZED static inline __attribute__((always_inline))

/* An int64_t times this power of ten, or times another int64_t, has at most 38 digits. */
#define SMALL_SHIFT 18

static inline bool is_small(const struct value *numeric)
{
    return numeric->coefficient == (int64_t)numeric->coefficient;
}

static inline int128 shift_small(const struct value *numeric, int digits)
{
    return (int128)(int64_t)numeric->coefficient * (int64_t)numeric_powers_of_ten[digits];
}

/* Gives two numerics' coefficients at the greater of their scales, if that is cheap. */
static inline bool align_small(const struct value *a, const struct value *b, int128 *left,
                               int128 *right)
{
    int shift = a->scale - b->scale;
    if (!is_small(a) || !is_small(b) || shift > SMALL_SHIFT || shift < -SMALL_SHIFT)
        return false;
    *left = shift < 0 ? shift_small(a, -shift) : a->coefficient;
    *right = shift > 0 ? shift_small(b, shift) : b->coefficient;
    return true;
}

/* Comparisons */

typedef int order_function(enum type_id type, const struct value *a, const struct value *b);

static inline int order_integers(enum type_id type, const struct value *a, const struct value *b)
{
    (void)type;
    return COMPARE(a->integer, b->integer);
}

static inline int order_floats(enum type_id type, const struct value *a, const struct value *b)
{
    return isunordered(a->real, b->real) ? value_compare(type, a, b) : COMPARE(a->real, b->real);
}

static inline int order_numerics(enum type_id type, const struct value *a, const struct value *b)
{
    int128 left = a->coefficient;
    int128 right = b->coefficient;
    if (a->scale == b->scale || align_small(a, b, &left, &right))
        return COMPARE(left, right);
    return value_compare(type, a, b);
}

static inline int order_bytes(enum type_id type, const struct value *a, const struct value *b)
{
    (void)type;
    return slice_compare(a->bytes, b->bytes);
}

/* Only tells equal from unequal. */
static inline int differ_bytes(enum type_id type, const struct value *a, const struct value *b)
{
    (void)type;
    return a->bytes.size != b->bytes.size ||
           !same_bytes(a->bytes.data, b->bytes.data, b->bytes.size);
}

enum representation {
    AS_INTEGER,
    AS_FLOAT,
    AS_NUMERIC,
    AS_BYTES,
    AS_OTHER,
};

static enum representation representation_of(enum type_id type)
{
    switch (type) {
    case TYPE_BOOLEAN:
    case TYPE_SMALLINT:
    case TYPE_INTEGER:
    case TYPE_BIGINT:
    case TYPE_DATE:
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return AS_INTEGER;
    case TYPE_REAL:
    case TYPE_DOUBLE:
        return AS_FLOAT;
    case TYPE_NUMERIC:
        return AS_NUMERIC;
    case TYPE_TEXT:
    case TYPE_VARCHAR:
    case TYPE_BYTEA:
        return AS_BYTES;
    default:
        return AS_OTHER;
    }
}

SPECIALIZED size_t select_compared(order_function *order, enum type_id type, unsigned comparison,
                                   struct vector left, struct vector right, struct selection rows,
                                   uint16_t *passed)
{
    size_t count = 0;
    for (size_t i = 0; i < rows.count; i++) {
        uint16_t row = rows.rows[i];
        const struct value *a = vector_at(left, row);
        const struct value *b = vector_at(right, row);
        if (UNLIKELY(a->is_null || b->is_null))
            continue;
        int outcome = order(type, a, b);
        passed[count] = row;
        count += comparison >> (COMPARE(outcome, 0) + 1) & 1;
    }
    return count;
}

/* Sizes first and bytes second, so that neither loop has a branch that is hard to predict. */
static size_t select_equal_bytes(const struct value *column, struct slice wanted,
                                 struct selection rows, uint16_t *passed)
{
    size_t same_size = 0;
    for (size_t i = 0; i < rows.count; i++) {
        uint16_t row = rows.rows[i];
        passed[same_size] = row;
        same_size += !column[row].is_null & (column[row].bytes.size == wanted.size);
    }
    size_t count = 0;
    for (size_t i = 0; i < same_size; i++) {
        uint16_t row = passed[i];
        passed[count] = row;
        count += same_bytes(column[row].bytes.data, wanted.data, wanted.size);
    }
    return count;
}

size_t kernel_select_compared(enum type_id type, unsigned comparison, struct vector left,
                              struct vector right, struct selection rows, uint16_t *passed)
{
    switch (representation_of(type)) {
    case AS_INTEGER:
        return select_compared(order_integers, type, comparison, left, right, rows, passed);
    case AS_FLOAT:
        return select_compared(order_floats, type, comparison, left, right, rows, passed);
    case AS_NUMERIC:
        return select_compared(order_numerics, type, comparison, left, right, rows, passed);
    case AS_BYTES:
        if (comparison == COMPARISON_EQUAL && left.mask && !right.mask && !right.values->is_null)
            return select_equal_bytes(left.values, right.values->bytes, rows, passed);
        if (comparison == COMPARISON_EQUAL || comparison == (COMPARISON_LESS | COMPARISON_GREATER))
            return select_compared(differ_bytes, type, comparison, left, right, rows, passed);
        return select_compared(order_bytes, type, comparison, left, right, rows, passed);
    default:
        return select_compared(value_compare, type, comparison, left, right, rows, passed);
    }
}

SPECIALIZED size_t select_listed(order_function *order, const struct expression *in,
                                 struct vector values, struct selection rows, uint16_t *passed)
{
    enum type_id type = in->arguments[0]->type.id;
    size_t end = in->argument_count - expression_is_null(in->arguments[in->argument_count - 1]);
    size_t count = 0;
    for (size_t i = 0; i < rows.count; i++) {
        uint16_t row = rows.rows[i];
        const struct value *value = vector_at(values, row);
        size_t low = 1;
        size_t high = value->is_null ? low : end;
        while (low < high) {
            size_t middle = (low + high) / 2;
            int outcome = order(type, value, &in->arguments[middle]->constant);
            if (outcome == 0) {
                passed[count++] = row;
                break;
            }
            low = outcome > 0 ? middle + 1 : low;
            high = outcome < 0 ? middle : high;
        }
    }
    return count;
}

size_t kernel_select_listed(const struct expression *in, struct vector values,
                            struct selection rows, uint16_t *passed)
{
    switch (representation_of(in->arguments[0]->type.id)) {
    case AS_INTEGER:
        return select_listed(order_integers, in, values, rows, passed);
    case AS_BYTES:
        return select_listed(order_bytes, in, values, rows, passed);
    default:
        return select_listed(value_compare, in, values, rows, passed);
    }
}

size_t kernel_select_null(bool is_null, struct vector values, struct selection rows,
                          uint16_t *passed)
{
    size_t count = 0;
    for (size_t i = 0; i < rows.count; i++) {
        uint16_t row = rows.rows[i];
        passed[count] = row;
        count += vector_at(values, row)->is_null == is_null;
    }
    return count;
}

size_t kernel_select_true(struct vector values, struct selection rows, uint16_t *passed)
{
    size_t count = 0;
    for (size_t i = 0; i < rows.count; i++) {
        uint16_t row = rows.rows[i];
        const struct value *value = vector_at(values, row);
        passed[count] = row;
        count += !value->is_null && value->integer;
    }
    return count;
}

/* Arithmetic. Each returns false to leave the row to the operator's own function. */

typedef bool operation(char symbol, const struct value *a, const struct value *b,
                       struct value *result);

SPECIALIZED bool on_bigints(char symbol, const struct value *a, const struct value *b,
                            struct value *result)
{
    switch (symbol) {
    case '+':
        return !__builtin_add_overflow(a->integer, b->integer, &result->integer);
    case '-':
        return !__builtin_sub_overflow(a->integer, b->integer, &result->integer);
    case '*':
        return !__builtin_mul_overflow(a->integer, b->integer, &result->integer);
    default:
        if (b->integer == 0 || b->integer == -1)
            return false;
        result->integer = symbol == '/' ? a->integer / b->integer : a->integer % b->integer;
        return true;
    }
}

SPECIALIZED bool on_integers(char symbol, const struct value *a, const struct value *b,
                             struct value *result)
{
    return on_bigints(symbol, a, b, result) && result->integer == (int32_t)result->integer;
}

SPECIALIZED bool on_doubles(char symbol, const struct value *a, const struct value *b,
                            struct value *result)
{
    switch (symbol) {
    case '+':
        return isfinite(result->real = a->real + b->real);
    case '-':
        return isfinite(result->real = a->real - b->real);
    default:
        result->real = symbol == '*' ? a->real * b->real : a->real / b->real;
        /* A zero from operands that are not zero is an underflow. */
        return isfinite(result->real) && (result->real != 0 || a->real == 0 || b->real == 0);
    }
}

SPECIALIZED bool on_numerics(char symbol, const struct value *a, const struct value *b,
                             struct value *result)
{
    if (symbol == '*') {
        if (!is_small(a) || !is_small(b) || a->scale + b->scale > NUMERIC_MAX_DIGITS)
            return false;
        result->coefficient = (int128)(int64_t)a->coefficient * (int64_t)b->coefficient;
        result->scale = (int16_t)(a->scale + b->scale);
        return true;
    }
    int128 left;
    int128 right;
    if (!align_small(a, b, &left, &right))
        return false;
    result->coefficient = symbol == '+' ? left + right : left - right;
    result->scale = MAX(a->scale, b->scale);
    return true;
}

SPECIALIZED size_t apply(operation *operate, char symbol, const struct vector *arguments,
                         struct selection rows, struct value *results)
{
    struct vector left = arguments[0];
    struct vector right = arguments[1];
    for (size_t i = 0; i < rows.count; i++) {
        size_t row = rows.rows[i];
        const struct value *a = vector_at(left, row);
        const struct value *b = vector_at(right, row);
        struct value result = {.is_null = a->is_null || b->is_null};
        if (!result.is_null && UNLIKELY(!operate(symbol, a, b, &result)))
            return i;
        results[row] = result;
    }
    return rows.count;
}

#define ARITHMETIC_KERNELS(X)                                                                      \
    X(add_integers, TYPE_INTEGER, on_integers, '+')                                                \
    X(subtract_integers, TYPE_INTEGER, on_integers, '-')                                           \
    X(multiply_integers, TYPE_INTEGER, on_integers, '*')                                           \
    X(divide_integers, TYPE_INTEGER, on_integers, '/')                                             \
    X(remainder_integers, TYPE_INTEGER, on_integers, '%')                                          \
    X(add_bigints, TYPE_BIGINT, on_bigints, '+')                                                   \
    X(subtract_bigints, TYPE_BIGINT, on_bigints, '-')                                              \
    X(multiply_bigints, TYPE_BIGINT, on_bigints, '*')                                              \
    X(divide_bigints, TYPE_BIGINT, on_bigints, '/')                                                \
    X(remainder_bigints, TYPE_BIGINT, on_bigints, '%')                                             \
    X(add_doubles, TYPE_DOUBLE, on_doubles, '+')                                                   \
    X(subtract_doubles, TYPE_DOUBLE, on_doubles, '-')                                              \
    X(multiply_doubles, TYPE_DOUBLE, on_doubles, '*')                                              \
    X(divide_doubles, TYPE_DOUBLE, on_doubles, '/')                                                \
    X(add_numerics, TYPE_NUMERIC, on_numerics, '+')                                                \
    X(subtract_numerics, TYPE_NUMERIC, on_numerics, '-')                                           \
    X(multiply_numerics, TYPE_NUMERIC, on_numerics, '*')

#define DEFINE_KERNEL(name, type, operate, symbol)                                                 \
    static size_t name(const struct vector *arguments, struct selection rows,                      \
                       struct value *results)                                                      \
    {                                                                                              \
        return apply(operate, symbol, arguments, rows, results);                                   \
    }
ARITHMETIC_KERNELS(DEFINE_KERNEL)

static kernel_function *arithmetic_kernel(const struct expression *call)
{
#define LIST_KERNEL(name, type, operate, symbol) {name, type, {symbol}},
    static const struct {
        kernel_function *run;
        enum type_id type;
        char symbol[2];
    } kernels[] = {ARITHMETIC_KERNELS(LIST_KERNEL)};

    enum type_id type = call->type.id;
    for (size_t i = 0; i < call->argument_count; i++) {
        enum type_id operand = call->arguments[i]->type.id;
        if (operand != type && !(type_is_integer(operand) && type_is_integer(type)))
            return NULL;
    }
    for (size_t i = 0; call->argument_count == 2 && i < COUNT_OF(kernels); i++) {
        if (kernels[i].type == type && strcmp(kernels[i].symbol, call->function->name) == 0)
            return kernels[i].run;
    }
    return NULL;
}

/* Casts */

static size_t integers_to_numerics(const struct vector *arguments, struct selection rows,
                                   struct value *results)
{
    struct vector from = arguments[0];
    for (size_t i = 0; i < rows.count; i++) {
        const struct value *value = vector_at(from, rows.rows[i]);
        results[rows.rows[i]] =
            value->is_null ? VALUE_NULL : (struct value){.coefficient = value->integer};
    }
    return rows.count;
}

static size_t integers_to_doubles(const struct vector *arguments, struct selection rows,
                                  struct value *results)
{
    struct vector from = arguments[0];
    for (size_t i = 0; i < rows.count; i++) {
        const struct value *value = vector_at(from, rows.rows[i]);
        results[rows.rows[i]] =
            value->is_null ? VALUE_NULL : (struct value){.real = (double)value->integer};
    }
    return rows.count;
}

kernel_function *kernel_for(const struct expression *expression)
{
    if (expression->kind == EXPRESSION_CALL)
        return arithmetic_kernel(expression);
    if (expression->kind != EXPRESSION_CAST || !type_is_integer(expression->arguments[0]->type.id))
        return NULL;
    if (expression->type.id == TYPE_NUMERIC && expression->type.limit == 0)
        return integers_to_numerics;
    return expression->type.id == TYPE_DOUBLE ? integers_to_doubles : NULL;
}
