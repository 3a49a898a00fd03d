#include "value/integer.h"

#include "value/text.h"

static bool fail_range(enum type_id type, struct slice text, struct error *error)
{
    return FAIL(error, ERROR_DATA, "value \"%s\" is out of range for type %s",
                excerpt_of(text).text, type_name(type));
}

bool integer_parse(enum type_id type, struct slice text, struct value *result, struct error *error)
{
    struct slice digits = text_trim_spaces(text);
    bool negative = text_take_sign(&digits);
    if (digits.size == 0)
        return FAIL_SYNTAX(type, text, error);
    uint64_t magnitude = 0;
    for (size_t i = 0; i < digits.size; i++) {
        if (UNLIKELY(!ascii_is_digit(digits.data[i])))
            return FAIL_SYNTAX(type, text, error);
        if (UNLIKELY(magnitude > INT64_MAX / 10))
            return fail_range(type, text, error);
        magnitude = magnitude * 10 + (uint64_t)(digits.data[i] - '0');
    }
    int64_t integer = (int64_t)(negative ? 0 - magnitude : magnitude);
    if (UNLIKELY(magnitude > (uint64_t)INT64_MAX + negative || !integer_fits(type, integer)))
        return fail_range(type, text, error);
    *result = (struct value){.integer = integer};
    return true;
}

void integer_format(int64_t integer, struct buffer *out)
{
    char room[sizeof "-9223372036854775808"];
    char *end = room + sizeof room;
    char *start =
        integer_write_backwards(end, integer < 0 ? 0 - (uint64_t)integer : (uint64_t)integer);
    if (integer < 0)
        *--start = '-';
    buffer_put_slice(out, text_between(start, end));
}
