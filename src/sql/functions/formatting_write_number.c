/* to_char for numbers. The number is first written as plain digits, which the template's digit
 * positions and point, its slots, then take one by one. */
#include "sql/functions/formatting.h"
#include "value/numeric.h"
#include "value/time_scan.h"

#include <float.h>
#include <limits.h>
#include <math.h>

#define ROMAN_WIDTH 15
#define ROMAN_MAX 3999

static void put_repeated(struct buffer *out, char c, int count)
{
    for (; count > 0; count--)
        buffer_put_byte(out, c);
}

static struct value as_numeric(enum type_id type, const struct value *value)
{
    return type == TYPE_NUMERIC ? *value : numeric_of_integer(value->integer);
}

/* Writes a number's magnitude with exactly `scale` digits after the point, and tells whether it is
 * still negative when so rounded. The number's own scale may be negative. Padding is done as text,
 * because it may pass 38 digits. */
static bool put_magnitude(struct buffer *out, struct value number, int scale)
{
    int128 magnitude = numeric_magnitude(number.coefficient);
    int dropped = MAX(number.scale - scale, 0);
    if (dropped > NUMERIC_MAX_DIGITS)
        magnitude = 0;
    else if (dropped > 0)
        magnitude = (magnitude / numeric_powers_of_ten[dropped - 1] + 5) / 10;
    int kept = number.scale - dropped;
    numeric_format(&(struct value){.coefficient = magnitude, .scale = (int16_t)MAX(kept, 0)}, out);
    put_repeated(out, '0', magnitude ? -kept : 0);
    if (kept <= 0 && scale > 0)
        buffer_put_byte(out, '.');
    put_repeated(out, '0', scale - MAX(kept, 0));
    return number.coefficient < 0 && magnitude > 0;
}

/* 1.23e+04. The template only says how many digits follow the point. */
static void put_scientific(struct buffer *out, enum type_id type, const struct value *value,
                           const struct number_layout *layout)
{
    int scale = layout->fraction_digits;
    if (type_is_float(type) && !isfinite(value->real)) {
        buffer_put_byte(out, ' ');
        put_repeated(out, '#', layout->whole_digits);
        buffer_put_byte(out, '.');
        put_repeated(out, '#', scale + (int)strlen("e+00"));
    } else if (type_is_float(type) || type == TYPE_INTEGER) {
        buffer_printf(out, "% .*e", scale,
                      type_is_float(type) ? value->real : (double)value->integer);
    } else {
        struct value number = as_numeric(type, value);
        int exponent =
            number.coefficient ? numeric_digits(number.coefficient) - 1 - number.scale : 0;
        number.scale = (int16_t)(number.scale + exponent);
        buffer_put_byte(out, number.coefficient < 0 ? '-' : ' ');
        put_magnitude(out, number, scale);
        buffer_printf(out, "e%+03d", exponent);
    }
}

static bool put_roman(struct buffer *out, enum type_id type, const struct value *value,
                      struct error *error)
{
    static const struct {
        int worth;
        const char *letters;
    } numerals[] = {{1000, "M"}, {900, "CM"}, {500, "D"}, {400, "CD"}, {100, "C"},
                    {90, "XC"},  {50, "L"},   {40, "XL"}, {10, "X"},   {9, "IX"},
                    {5, "V"},    {4, "IV"},   {1, "I"}};
    struct value whole = {0};
    if (!type_is_float(type)) {
        whole = as_numeric(type, value);
        TRY(numeric_round(&whole, 0, ROUND_NEAREST, &whole, error));
    }
    double number = type_is_float(type) ? rint(value->real) : (double)whole.coefficient;
    if (!(number >= 1 && number <= ROMAN_MAX)) {
        put_repeated(out, '#', ROMAN_WIDTH);
        return true;
    }
    int rest = (int)number;
    for (size_t i = 0; i < COUNT_OF(numerals); i++) {
        for (; rest >= numerals[i].worth; rest -= numerals[i].worth)
            buffer_put_string(out, numerals[i].letters);
    }
    return true;
}

struct writing {
    struct number_layout layout; /* fitted to this number */
    struct slice digits;         /* with the point, and without a sign */
    bool is_negative, is_compact;
    int blank_slots; /* in front of the first digit */
    int last_kept;   /* under FM, the index of the last digit that is not a needless zero, or -1 */
    int slot;        /* the next one */
    bool sign_is_due, sign_trails;
    bool in_digits; /* the last slot got a digit, so a comma is worth writing */
    bool is_cut;    /* the digits ran out before the slots, which ends the text */
    struct buffer *out;
};

/* Writes no more digits than the type is sure of. */
static void put_float(struct buffer *out, enum type_id type, double number, struct writing *writing)
{
    struct number_layout *layout = &writing->layout;
    double factor = pow(10, layout->shift_digits);
    number = type == TYPE_REAL ? (float)number * (float)factor : number * factor;
    writing->is_negative = signbit(number) && !isnan(number);
    if (isfinite(number))
        buffer_printf(out, "%.0f", fabs(number));
    else
        buffer_put_string(out, isnan(number) ? "NaN" : "Infinity");
    int room = (type == TYPE_REAL ? FLT_DIG : DBL_DIG) - (int)out->size;
    layout->fraction_digits = MIN(layout->fraction_digits, MAX(room, 0));
    if (isfinite(number) && layout->fraction_digits > 0) {
        out->size = 0;
        buffer_printf(out, "%.*f", layout->fraction_digits, fabs(number));
    }
}

static void prepare_digits(struct writing *writing, enum type_id type, const struct value *value,
                           struct buffer *digits)
{
    struct number_layout *layout = &writing->layout;
    layout->whole_digits += layout->shift_digits;
    if (type_is_float(type)) {
        put_float(digits, type, value->real, writing);
    } else {
        struct value number = as_numeric(type, value);
        number.scale = (int16_t)(number.scale - layout->shift_digits);
        writing->is_negative = put_magnitude(digits, number, layout->fraction_digits);
    }
    struct slice text = buffer_slice(digits);
    const char *point = memchr(text.data, '.', text.size);
    int whole_size = (int)(point ? point - text.data : (ptrdiff_t)text.size);
    writing->blank_slots = MAX(layout->whole_digits - whole_size, 0);
    if (whole_size > layout->whole_digits) {
        digits->size = 0;
        put_repeated(digits, '#', layout->whole_digits);
        buffer_put_byte(digits, '.');
        put_repeated(digits, '#', layout->fraction_digits);
    }
}

static int find_last_kept(const struct writing *writing)
{
    struct slice digits = writing->digits;
    if (!writing->is_compact || !writing->layout.has[NUMBER_POINT] ||
        !memchr(digits.data, '.', digits.size))
        return -1;
    int last = (int)digits.size - 1;
    int last_forced = writing->layout.zeros_end - writing->blank_slots;
    while (last > last_forced && digits.data[last] == '0')
        last--;
    return last;
}

static void prepare_sign(struct writing *writing)
{
    struct number_layout *layout = &writing->layout;
    bool has_fixed_minus = layout->has[NUMBER_MINUS] || layout->has[NUMBER_PLUS_OR_MINUS];
    bool has_fixed_sign = has_fixed_minus || layout->has[NUMBER_PLUS];
    bool needs_no_room = !writing->is_negative && writing->is_compact && !has_fixed_sign;
    if (needs_no_room)
        layout->has[NUMBER_BRACKETS] = false;
    writing->sign_is_due = !has_fixed_minus && (!needs_no_room || layout->has[NUMBER_SIGN]);
    writing->sign_trails =
        layout->has[NUMBER_SIGN] &&
        (layout->digits_before_sign < 0 || layout->digits_before_sign == layout->whole_digits);
}

static void put_blank(struct writing *writing)
{
    if (!writing->is_compact)
        buffer_put_byte(writing->out, ' ');
}

static void put_or_blank(struct writing *writing, bool wanted, char c)
{
    if (wanted)
        buffer_put_byte(writing->out, c);
    else
        put_blank(writing);
}

static void put_sign(struct writing *writing)
{
    buffer_put_byte(writing->out, writing->is_negative ? '-' : '+');
}

static void put_leading_sign(struct writing *writing)
{
    if (writing->layout.has[NUMBER_SIGN])
        put_sign(writing);
    else if (writing->layout.has[NUMBER_BRACKETS])
        buffer_put_byte(writing->out, writing->is_negative ? '<' : ' ');
    else
        put_or_blank(writing, writing->is_negative, '-');
    writing->sign_is_due = false;
}

/* After the last slot that is written. */
static void put_trailing_sign(struct writing *writing)
{
    if (writing->layout.has[NUMBER_BRACKETS] && !writing->sign_is_due)
        buffer_put_byte(writing->out, writing->is_negative ? '>' : ' ');
    else if (writing->sign_trails)
        put_sign(writing);
}

static void put_slot(struct writing *writing, int pattern)
{
    const struct number_layout *layout = &writing->layout;
    struct slice digits = writing->digits;
    int at = writing->slot - writing->blank_slots;
    bool is_padded = writing->slot >= layout->first_zero;
    /* The 0 of 0.5 is left out, unless nothing else would be written. */
    bool at_lone_zero = at <= 0 && digits.data[0] == '0' && layout->first_zero == INT_MAX &&
                        layout->fraction_digits > 0;
    bool has_no_fraction = writing->last_kept >= 0 && digits.data[writing->last_kept] == '.';
    if (writing->sign_is_due && !writing->sign_trails && (at >= 0 || is_padded) &&
        (!at_lone_zero || has_no_fraction))
        put_leading_sign(writing);

    writing->in_digits = false;
    if (at < 0) {
        writing->in_digits = is_padded;
        put_or_blank(writing, is_padded, '0');
    } else if (at < (int)digits.size && digits.data[at] == '.') {
        buffer_put_byte(writing->out, '.');
    } else if (writing->last_kept >= 0 && at > writing->last_kept && pattern != NUMBER_ZERO) {
        return;
    } else if (at_lone_zero) {
        put_or_blank(writing, has_no_fraction, '0');
    } else if (at < (int)digits.size) {
        writing->in_digits = true;
        buffer_put_byte(writing->out, digits.data[at]);
    } else {
        writing->is_cut = true;
    }
}

static void put_slot_and_sign(struct writing *writing, int pattern)
{
    const struct number_layout *layout = &writing->layout;
    put_slot(writing, pattern);
    writing->slot++;
    int slots = layout->whole_digits + layout->fraction_digits + layout->has[NUMBER_POINT];
    if (writing->slot == slots && !writing->is_cut)
        put_trailing_sign(writing);
}

static void put_item(struct writing *writing, const struct template_item *item)
{
    const bool *has = writing->layout.has;
    struct slice digits = writing->digits;
    switch (item->pattern) {
    case PATTERN_LITERAL:
        buffer_put_slice(writing->out, item->text);
        break;
    case NUMBER_DIGIT:
    case NUMBER_ZERO:
    case NUMBER_POINT:
        if (!has[NUMBER_ROMAN])
            put_slot_and_sign(writing, item->pattern);
        break;
    case NUMBER_GROUP:
        put_or_blank(writing, writing->in_digits, ',');
        break;
    case NUMBER_CURRENCY:
        buffer_put_byte(writing->out, ' '); /* the C locale has no symbol */
        break;
    case NUMBER_MINUS:
        put_or_blank(writing, writing->is_negative, '-');
        break;
    case NUMBER_PLUS:
        put_or_blank(writing, !writing->is_negative && !has[NUMBER_ROMAN], '+');
        break;
    case NUMBER_PLUS_OR_MINUS:
        put_sign(writing);
        break;
    case NUMBER_ROMAN:
        put_repeated(writing->out, ' ', writing->is_compact ? 0 : ROMAN_WIDTH - (int)digits.size);
        template_put_word(writing->out, digits, item->letter_case);
        break;
    case NUMBER_ORDINAL:
        if (!has[NUMBER_POINT] && !writing->is_negative && ascii_is_digit(digits.data[0]))
            template_put_ordinal(writing->out, digits, item->letter_case);
        break;
    default:
        break;
    }
}

bool formatting_write_number(struct call *call, const struct value *arguments, struct value *result)
{
    enum type_id type = call->function->parameters[0];
    struct format_template *format = template_for_number(call, arguments[1].bytes);
    TRY(format);
    if (format->number.has[NUMBER_EXPONENT]) {
        put_scientific(&format->out, type, &arguments[0], &format->number);
        return template_finish(call, format, result);
    }
    struct writing writing = {.layout = format->number,
                              .is_compact = format->number.has[NUMBER_COMPACT],
                              .out = &format->out};
    if (format->number.has[NUMBER_ROMAN])
        TRY(put_roman(&format->scratch, type, &arguments[0], call->error));
    else
        prepare_digits(&writing, type, &arguments[0], &format->scratch);
    TRY(buffer_check(&format->scratch, call->error));
    writing.digits = buffer_slice(&format->scratch);
    writing.last_kept = find_last_kept(&writing);
    prepare_sign(&writing);
    for (size_t i = 0; i < format->count && !writing.is_cut; i++)
        put_item(&writing, &format->items[i]);
    return template_finish(call, format, result);
}
