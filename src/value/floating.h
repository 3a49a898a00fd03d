/* real and double precision, to and from decimals. `type` is TYPE_REAL or TYPE_DOUBLE. Nothing
 * here depends on the process's locale. */
#pragma once

#include "value/value.h"

#include <math.h>

#define FAIL_FLOAT_OVERFLOW(error) FAIL(error, ERROR_DATA, "value out of range: overflow")
#define FAIL_FLOAT_UNDERFLOW(error) FAIL(error, ERROR_DATA, "value out of range: underflow")

/* NaN equals itself, and is above every number. */
static inline int floating_compare(double a, double b)
{
    if (UNLIKELY(isunordered(a, b)))
        return (isnan(a) != 0) - (isnan(b) != 0);
    return COMPARE(a, b);
}

MUST_CHECK bool floating_parse(enum type_id type, struct slice text, struct value *result,
                               struct error *error);
MUST_CHECK bool floating_from_numeric(enum type_id type, const struct value *number,
                                      struct value *result, struct error *error);

/* The fewest digits that read back as the same number. */
void floating_format(enum type_id type, double real, struct buffer *out);

/* A finite number, rounded to the 6 or 15 digits that its type is sure of. The scale may be
 * negative, until numeric_fit has seen it. */
struct value floating_to_decimal(enum type_id type, double real);
