/* Reading and writing numerics. */
#include "value/numeric.h"

#include "value/decimal.h"
#include "value/integer.h"
#include "value/text.h"

#define DIGITS_PER_WORD 19

static bool fail_spelling(struct slice text, struct error *error)
{
    struct slice word = text_trim_spaces(text);
    bool is_nan = text_equal_ignoring_case(word, slice_of("nan"));
    text_take_sign(&word);
    if (!is_nan && !text_equal_ignoring_case(word, slice_of("inf")) &&
        !text_equal_ignoring_case(word, slice_of("infinity")))
        return FAIL_SYNTAX(TYPE_NUMERIC, text, error);
    error_set(error, ERROR_DATA, "\"%s\" is not supported as a numeric", excerpt_of(text).text);
    return FAIL_HINT(error, "use double precision for NaN and Infinity");
}

/* Rounds while reading, so the text may have any number of digits beyond the type's scale. */
static bool parse_long(struct type type, struct slice text, struct value *result,
                       struct error *error)
{
    struct decimal decimal;
    if (!decimal_scan(text_trim_spaces(text), &decimal))
        return fail_spelling(text, error);
    int64_t scale = type.has_scale ? type.scale : decimal_scale(&decimal);
    if (scale > NUMERIC_MAX_SCALE)
        return FAIL(error, ERROR_DATA,
                    "value overflows numeric format: it has more than %d decimal places",
                    NUMERIC_MAX_SCALE);

    struct value number = {.scale = (int16_t)scale};
    int64_t first = decimal_first_significant(&decimal);
    int64_t end = decimal_point(&decimal) + scale;
    if (first >= 0) {
        if (end - first > NUMERIC_MAX_DIGITS) {
            numeric_set_field_error(type, error);
            return false;
        }
        for (int64_t i = first; i < end; i++)
            number.coefficient = number.coefficient * 10 + decimal_digit(&decimal, i);
        number.coefficient += decimal_digit(&decimal, end) >= 5;
    }
    if (decimal.negative)
        number.coefficient = -number.coefficient;
    return numeric_fit(type, &number, result, error);
}

bool numeric_parse(struct type type, struct slice text, struct value *result, struct error *error)
{
    struct short_decimal decimal;
    if (UNLIKELY(!decimal_scan_short(text, &decimal)))
        return parse_long(type, text, result, error);
    int128 magnitude = decimal.digits;
    *result = (struct value){.coefficient = decimal.negative ? -magnitude : magnitude,
                             .scale = (int16_t)decimal.scale};
    bool fits_as_written = decimal.scale == type.scale && type.limit <= NUMERIC_MAX_DIGITS &&
                           magnitude < numeric_powers_of_ten[type.limit];
    return !type.has_scale || fits_as_written || numeric_fit(type, result, result, error);
}

void numeric_format(const struct value *number, struct buffer *out)
{
    char room[2 * DIGITS_PER_WORD];
    char *end = room + sizeof room;
    char *start;
    int128 magnitude = numeric_magnitude(number->coefficient);
    int128 word = numeric_powers_of_ten[DIGITS_PER_WORD];
    if (magnitude < word) {
        start = integer_write_backwards(end, (uint64_t)magnitude);
    } else {
        memset(room, '0', sizeof room);
        integer_write_backwards(end, (uint64_t)(magnitude % word));
        start = integer_write_backwards(end - DIGITS_PER_WORD, (uint64_t)(magnitude / word));
    }

    ptrdiff_t whole = end - start - number->scale;
    if (number->coefficient < 0)
        buffer_put_byte(out, '-');
    if (whole > 0)
        buffer_append(out, start, (size_t)whole);
    else
        buffer_put_byte(out, '0');
    if (number->scale == 0)
        return;
    buffer_put_byte(out, '.');
    for (; whole < 0; whole++)
        buffer_put_byte(out, '0');
    buffer_put_slice(out, text_between(start + whole, end));
}
