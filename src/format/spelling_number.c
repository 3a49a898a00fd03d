#include "format/bytes.h"
#include "format/spelling.h"
#include "value/numeric.h"

/* A number as PostgreSQL spells it. */
struct plain_number {
    char text[SPELLING_MAX_BYTES];
    size_t size;
    bool has_fraction; /* one that is not zero, and no exponent to move it */
};

/* Moves bytes from the front of `rest` to the number. */
static void take(struct slice *rest, size_t count, struct plain_number *number)
{
    memcpy(number->text + number->size, rest->data, count);
    number->size += count;
    *rest = text_after(*rest, count);
}

static bool skip(struct slice *rest, const char *prefix)
{
    if (rest->size == 0 || rest->data[0] != prefix[0] ||
        !slice_starts_with(*rest, slice_of(prefix)))
        return false;
    *rest = text_after(*rest, strlen(prefix));
    return true;
}

static bool skip_thousands_separator(struct slice *rest, enum decimal_mark mark)
{
    return skip(rest, mark == DECIMAL_COMMA ? "." : ",") || skip(rest, " ") ||
           skip(rest, "\u00a0") || skip(rest, "\u202f") || skip(rest, "'") || skip(rest, "\u2019");
}

static bool take_whole_part(struct slice *rest, enum decimal_mark mark, struct plain_number *number)
{
    size_t digits = text_leading_digits(*rest);
    bool may_group = digits >= 1 && digits <= 3 && rest->data[0] != '0';
    take(rest, digits, number);
    while (may_group && skip_thousands_separator(rest, mark)) {
        if (text_leading_digits(*rest) != 3)
            return false;
        take(rest, 3, number);
    }
    return true;
}

static bool is_exponent(struct slice text)
{
    if (!skip(&text, "e") && !skip(&text, "E"))
        return false;
    if (!skip(&text, "+"))
        skip(&text, "-");
    return text.size > 0 && text_leading_digits(text) == text.size;
}

/* False if the text is no number for those who use this decimal mark. */
static bool respell(struct slice text, enum decimal_mark mark, struct plain_number *number)
{
    if (text.size > sizeof number->text)
        return false;
    number->size = 0;
    number->has_fraction = false;
    if (skip(&text, "-") || skip(&text, "\u2212"))
        number->text[number->size++] = '-';
    else
        skip(&text, "+");

    bool has_digits = text_leading_digits(text) > 0;
    TRY(take_whole_part(&text, mark, number));
    if (skip(&text, mark == DECIMAL_COMMA ? "," : ".")) {
        number->text[number->size++] = '.';
        size_t digits = text_leading_digits(text);
        for (size_t i = 0; i < digits; i++)
            number->has_fraction |= text.data[i] != '0' && digits == text.size;
        has_digits |= digits > 0;
        take(&text, digits, number);
    }
    if (is_exponent(text))
        take(&text, text.size, number);
    return has_digits && text.size == 0;
}

static bool contains(struct slice text, char byte)
{
    return memchr(text.data, byte, text.size) != NULL;
}

static bool fits(struct slice text, enum decimal_mark mark, enum type_id type)
{
    struct plain_number number;
    return respell(text, mark, &number) && !(number.has_fraction && type_is_integer(type));
}

struct clue spelling_number_clue(struct slice text, enum type_id type, char delimiter)
{
    if (!contains(text, '.') && !contains(text, ','))
        return (struct clue){0};
    /* 1.234 is a plain decimal, except among the semicolons that come with decimal commas. */
    struct plain_number number;
    if (delimiter != ';' && !contains(text, ',') && respell(text, DECIMAL_POINT, &number))
        return (struct clue){QUESTION_DECIMAL, DECIMAL_POINT, fits(text, DECIMAL_COMMA, type)};

    bool by_point = fits(text, DECIMAL_POINT, type);
    bool by_comma = fits(text, DECIMAL_COMMA, type);
    if (by_point == by_comma)
        return (struct clue){.question = by_point ? QUESTION_DECIMAL : QUESTION_NONE};
    return (struct clue){QUESTION_DECIMAL, by_point ? DECIMAL_POINT : DECIMAL_COMMA, false};
}

/* Spreadsheets write whole numbers as 12.0 and 1.2E+3. Leaves the error alone if it is not one. */
static bool parse_whole(struct type type, struct slice text, struct arena *arena,
                        struct value *value)
{
    struct value number;
    struct error ignored;
    return value_parse(type_of(TYPE_NUMERIC), text, arena, &number, &ignored) &&
           number.scale <= NUMERIC_MAX_DIGITS &&
           number.coefficient % numeric_powers_of_ten[number.scale] == 0 &&
           value_cast(TYPE_NUMERIC, type, &number, arena, value, &ignored);
}

bool spelling_parse_number(struct type type, struct slice text, enum decimal_mark mark,
                           struct arena *arena, struct value *value, struct error *error)
{
    struct plain_number number;
    if (respell(text, mark, &number)) {
        text = (struct slice){number.text, number.size};
        return value_parse(type, text, arena, value, error) ||
               (type_is_integer(type.id) && parse_whole(type, text, arena, value));
    }
    if (mark && respell(text, mark == DECIMAL_COMMA ? DECIMAL_POINT : DECIMAL_COMMA, &number))
        return FAIL(error, ERROR_DATA, "this file is read with decimal = '%c'",
                    mark == DECIMAL_COMMA ? ',' : '.');
    return value_parse(type, text, arena, value, error);
}
