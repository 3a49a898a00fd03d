#include "value/decimal.h"

#include "value/text.h"

#define EXPONENT_LIMIT (INT64_C(1) << 40)

static bool scan_exponent(struct slice text, int64_t *exponent)
{
    bool negative = text_take_sign(&text);
    struct slice digits = text_take_digits(&text);
    int64_t magnitude = 0;
    for (size_t i = 0; i < digits.size && magnitude < EXPONENT_LIMIT; i++)
        magnitude = magnitude * 10 + (digits.data[i] - '0');
    *exponent = negative ? -magnitude : magnitude;
    return digits.size > 0 && text.size == 0;
}

bool decimal_scan(struct slice text, struct decimal *decimal)
{
    *decimal = (struct decimal){.fraction = {"", 0}};
    decimal->negative = text_take_sign(&text);
    decimal->whole = text_take_digits(&text);
    if (text.size && text.data[0] == '.') {
        text = text_after(text, 1);
        decimal->fraction = text_take_digits(&text);
    }
    if (decimal_digit_count(decimal) == 0)
        return false;
    if (text.size && ascii_lower(text.data[0]) == 'e')
        return scan_exponent(text_after(text, 1), &decimal->exponent);
    return text.size == 0;
}

int64_t decimal_first_significant(const struct decimal *decimal)
{
    for (int64_t i = 0; i < decimal_digit_count(decimal); i++) {
        if (decimal_digit(decimal, i))
            return i;
    }
    return -1;
}
