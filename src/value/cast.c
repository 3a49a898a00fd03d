/* Conversions between types. */
#include "value/value.h"

#include "value/datetime.h"
#include "value/floating.h"
#include "value/integer.h"
#include "value/jsonb.h"
#include "value/numeric.h"
#include "value/text.h"

/* Within a family, a type converts implicitly to one of a higher rank. 0 is outside the family. */
static const uint8_t number_ranks[TYPE_COUNT] = {
    [TYPE_SMALLINT] = 1, [TYPE_INTEGER] = 2, [TYPE_BIGINT] = 3,
    [TYPE_NUMERIC] = 4,  [TYPE_REAL] = 5,    [TYPE_DOUBLE] = 6,
};
static const uint8_t instant_ranks[TYPE_COUNT] = {
    [TYPE_DATE] = 1,
    [TYPE_TIMESTAMP] = 2,
    [TYPE_TIMESTAMPTZ] = 3,
};

enum cast_context value_cast_context(enum type_id from, enum type_id to)
{
    assert(from < TYPE_COUNT && to < TYPE_COUNT);
    if (from == to || from == TYPE_UNKNOWN)
        return CAST_IMPLICIT;
    if (to == TYPE_UNKNOWN)
        return CAST_NEVER;
    if (type_is_text(to))
        return type_is_text(from) ? CAST_IMPLICIT : CAST_ASSIGNMENT;
    if (number_ranks[from] && number_ranks[to])
        return number_ranks[from] < number_ranks[to] ? CAST_IMPLICIT : CAST_ASSIGNMENT;
    if (instant_ranks[from] && instant_ranks[to])
        return instant_ranks[from] < instant_ranks[to] ? CAST_IMPLICIT : CAST_ASSIGNMENT;
    if (type_is_text(from) || (from == TYPE_JSONB && (number_ranks[to] || to == TYPE_BOOLEAN)) ||
        (from == TYPE_BOOLEAN && to == TYPE_INTEGER) ||
        (from == TYPE_INTEGER && to == TYPE_BOOLEAN))
        return CAST_EXPLICIT;
    return CAST_NEVER;
}

static bool to_text(enum type_id from, int32_t limit, const struct value *value,
                    struct arena *arena, struct value *result, struct error *error)
{
    if (type_is_text(from) || from == TYPE_JSONB) {
        *result = *value;
    } else if (from == TYPE_BOOLEAN) {
        *result = (struct value){.bytes = slice_of(value->integer ? "true" : "false")};
    } else {
        struct buffer text = {0};
        value_format(from, value, &text);
        TRY(value_take_buffer(&text, arena, result, error));
    }
    if (limit)
        result->bytes = text_prefix(result->bytes, (size_t)limit);
    return true;
}

static bool to_integer(enum type_id from, enum type_id to, const struct value *value,
                       struct value *result, struct error *error)
{
    int128 integer = value->integer;
    if (from == TYPE_NUMERIC) {
        struct value rounded;
        TRY(numeric_round(value, 0, ROUND_NEAREST, &rounded, error));
        integer = rounded.coefficient;
    } else if (type_is_float(from)) {
        double rounded = rint(value->real);
        if (!(rounded >= -0x1p63 && rounded < 0x1p63))
            return FAIL_INTEGER_RANGE(to, error);
        integer = (int64_t)rounded;
    }
    if (integer < INT64_MIN || integer > INT64_MAX || !integer_fits(to, (int64_t)integer))
        return FAIL_INTEGER_RANGE(to, error);
    *result = (struct value){.integer = (int64_t)integer};
    return true;
}

static bool to_float(enum type_id from, enum type_id to, const struct value *value,
                     struct value *result, struct error *error)
{
    if (from == TYPE_NUMERIC)
        return floating_from_numeric(to, value, result, error);
    double real;
    if (type_is_integer(from)) {
        real = to == TYPE_REAL ? (float)value->integer : (double)value->integer;
    } else {
        real = to == TYPE_REAL ? (float)value->real : value->real;
        if (isinf(real) && !isinf(value->real))
            return FAIL_FLOAT_OVERFLOW(error);
        if (real == 0 && value->real != 0)
            return FAIL_FLOAT_UNDERFLOW(error);
    }
    *result = (struct value){.real = real};
    return true;
}

static bool to_numeric(enum type_id from, struct type to, const struct value *value,
                       struct value *result, struct error *error)
{
    struct value number = *value;
    if (type_is_integer(from)) {
        number = numeric_of_integer(value->integer);
    } else if (type_is_float(from)) {
        if (!isfinite(value->real))
            return FAIL(error, ERROR_DATA, "%s is not supported as a numeric",
                        isnan(value->real) ? "NaN" : "Infinity");
        number = floating_to_decimal(from, value->real);
    }
    return numeric_fit(to, &number, result, error);
}

static bool from_jsonb(struct slice jsonb, struct type to, struct arena *arena,
                       struct value *result, struct error *error)
{
    enum jsonb_kind kind = jsonb_kind_of(jsonb);
    if (kind != (to.id == TYPE_BOOLEAN ? JSONB_BOOLEAN : JSONB_NUMBER))
        return FAIL(error, ERROR_DATA, "cannot cast jsonb %s to type %s",
                    kind == JSONB_NUMBER ? "numeric" : jsonb_kind_name(kind), type_name(to.id));
    if (!type_is_integer(to.id))
        return value_parse(to, jsonb, arena, result, error);
    struct value whole;
    if (!numeric_parse((struct type){.id = TYPE_NUMERIC, .has_scale = true}, jsonb, &whole, error))
        return FAIL_INTEGER_RANGE(to.id, error);
    return to_integer(TYPE_NUMERIC, to.id, &whole, result, error);
}

bool value_cast(enum type_id from, struct type to, const struct value *value, struct arena *arena,
                struct value *result, struct error *error)
{
    if (type_is_text(to.id))
        return to_text(from, to.limit, value, arena, result, error);
    if (type_is_text(from))
        return value_parse(to, value->bytes, arena, result, error);
    if (from == TYPE_JSONB && to.id != TYPE_JSONB)
        return from_jsonb(value->bytes, to, arena, result, error);
    if (type_is_integer(to.id))
        return to_integer(from, to.id, value, result, error);
    if (type_is_float(to.id))
        return to_float(from, to.id, value, result, error);
    if (to.id == TYPE_NUMERIC)
        return to_numeric(from, to, value, result, error);
    if (type_is_datetime(to.id))
        return datetime_cast(from, to, value, result, error);
    *result = to.id == TYPE_BOOLEAN ? (struct value){.integer = value->integer != 0} : *value;
    return true;
}
