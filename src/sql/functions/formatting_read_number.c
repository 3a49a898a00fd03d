/* to_number. Each item of the template takes about one character, and what is not part of a number
 * is passed over. */
#include "sql/functions/formatting.h"
#include "value/numeric.h"
#include "value/time_scan.h"

/* The scale of the power of ten by which PostgreSQL multiplies for a V. */
#define SHIFT_SCALE 16

struct reading {
    const struct number_layout *layout;
    struct reader text;
    char sign; /* or 0 */
    bool has_point;
    int digit_count, scale;
    struct buffer *digits; /* with the point */
};

static bool is_sign(int c)
{
    return c == '-' || c == '+';
}

static void read_leading_sign(struct reading *reading)
{
    if (is_sign(scan_peek(&reading->text)))
        reading->sign = (char)reader_byte(&reading->text);
    else if (reading->layout->has[NUMBER_BRACKETS] && scan_byte(&reading->text, '<'))
        reading->sign = '-';
}

static void read_slot(struct reading *reading, int pattern)
{
    const bool *has = reading->layout->has;
    scan_byte(&reading->text, ' ');
    if (!reading->sign && reading->digit_count == 0 && pattern != NUMBER_POINT)
        read_leading_sign(reading);
    if (reader_finished(&reading->text))
        return;
    char c = (char)reader_byte(&reading->text);
    if (ascii_is_digit(c) && reading->has_point &&
        reading->scale == reading->layout->fraction_digits)
        return;
    bool is_taken = ascii_is_digit(c) || (c == '.' && has[NUMBER_POINT] && !reading->has_point);
    if (is_taken) {
        buffer_put_byte(reading->digits, c);
        reading->digit_count += ascii_is_digit(c);
        reading->scale += reading->has_point;
        reading->has_point |= c == '.';
    }
    /* A sign after the digits can come early, when there are fewer of them than slots. */
    if (reading->sign || reading->digit_count == 0)
        return;
    if (is_taken && has[NUMBER_SIGN] && is_sign(scan_peek(&reading->text)))
        reading->sign = (char)reader_byte(&reading->text);
    else if (is_sign(c) && (has[NUMBER_MINUS] || has[NUMBER_PLUS] || has[NUMBER_PLUS_OR_MINUS]))
        reading->sign = c;
}

/* Passes over characters, but none that could belong to the number. */
static void skip_decoration(struct reading *reading, int count)
{
    for (; count > 0 && !strchr("0123456789.,+-", scan_peek(&reading->text)); count--)
        template_scan_character(&reading->text);
}

static void read_item(struct reading *reading, int pattern)
{
    char next = scan_peek(&reading->text);
    switch (pattern) {
    case PATTERN_LITERAL:
        template_scan_character(&reading->text);
        break;
    case NUMBER_DIGIT:
    case NUMBER_ZERO:
    case NUMBER_POINT:
        read_slot(reading, pattern);
        break;
    case NUMBER_GROUP:
        if (!reading->layout->has[NUMBER_COMPACT])
            scan_byte(&reading->text, ',');
        break;
    case NUMBER_CURRENCY:
        skip_decoration(reading, 1);
        break;
    case NUMBER_ORDINAL:
        skip_decoration(reading, reading->layout->has[NUMBER_POINT] ? 0 : 2);
        break;
    case NUMBER_MINUS:
    case NUMBER_PLUS:
    case NUMBER_PLUS_OR_MINUS:
        if ((next == '-' && pattern != NUMBER_PLUS) || (next == '+' && pattern != NUMBER_MINUS))
            reading->sign = (char)reader_byte(&reading->text);
        else
            skip_decoration(reading, 1);
        break;
    default:
        break;
    }
}

static bool number_of(struct call *call, const struct reading *reading, struct value *result)
{
    const struct number_layout *layout = reading->layout;
    TRY(buffer_check(reading->digits, call->error));
    if (reading->digit_count == 0)
        return FAIL(call->error, ERROR_DATA, "invalid input syntax for type numeric: \"%c\"",
                    reading->sign ? reading->sign : ' ');
    TRY(value_parse(type_of(TYPE_NUMERIC), buffer_slice(reading->digits), call->arena, result,
                    call->error));
    int digits = numeric_digits(result->coefficient);
    if (digits - result->scale > layout->whole_digits + layout->shift_digits)
        return FAIL(call->error, ERROR_DATA, "numeric field overflow");
    if (reading->sign == '-')
        result->coefficient = -result->coefficient;
    if (!layout->has[NUMBER_SHIFT])
        return true;
    int added = MAX(SHIFT_SCALE - layout->shift_digits, 0);
    if (digits + added > NUMERIC_MAX_DIGITS || layout->shift_digits > NUMERIC_MAX_DIGITS)
        return FAIL(call->error, ERROR_DATA, "the number has more than %d digits",
                    NUMERIC_MAX_DIGITS);
    result->coefficient *= numeric_powers_of_ten[added];
    result->scale = (int16_t)(layout->shift_digits + added);
    return true;
}

bool formatting_read_number(struct call *call, const struct value *arguments, struct value *result)
{
    if (arguments[1].bytes.size == 0) {
        *result = VALUE_NULL;
        return true;
    }
    struct format_template *format = template_for_number(call, arguments[1].bytes);
    TRY(format);
    const bool *has = format->number.has;
    if (has[NUMBER_EXPONENT] || has[NUMBER_ROMAN])
        return FAIL(call->error, ERROR_DATA, "\"%s\" not supported for input",
                    has[NUMBER_EXPONENT] ? "EEEE" : "RN");
    struct reading reading = {.layout = &format->number,
                              .text = reader_of(arguments[0].bytes),
                              .digits = &format->scratch};
    for (size_t i = 0; i < format->count && !reader_finished(&reading.text); i++)
        read_item(&reading, format->items[i].pattern);
    return number_of(call, &reading, result);
}
