/* Measuring, cutting and changing strings. Positions count from 1: in characters for text, and in
 * bytes for the bytea forms, which share the code. */
#include "sql/functions/result.h"

#include "value/integer.h"
#include "value/text.h"

static bool counts_bytes(const struct call *call)
{
    return call->function->parameters[0] == TYPE_BYTEA;
}

static int64_t length_of(const struct call *call, struct slice string)
{
    return (int64_t)(counts_bytes(call) ? string.size : text_length(string));
}

/* The first `count` characters. A negative count is 0. */
static struct slice head(const struct call *call, struct slice string, int64_t count)
{
    size_t wanted = (size_t)MAX(count, 0);
    if (counts_bytes(call))
        return (struct slice){string.data, MIN(string.size, wanted)};
    return text_prefix(string, wanted);
}

/* What head() leaves. */
static struct slice tail(const struct call *call, struct slice string, int64_t count)
{
    return text_after(string, head(call, string, count).size);
}

static bool concatenate(struct call *call, const struct value *arguments, struct value *result)
{
    struct slice parts[] = {arguments[0].bytes, arguments[1].bytes};
    return result_join(call, parts, COUNT_OF(parts), result);
}

static bool concatenate_as_text(struct call *call, const struct value *arguments,
                                struct value *result)
{
    struct slice parts[2];
    TRY(result_text_of(call, arguments, 0, &parts[0]));
    TRY(result_text_of(call, arguments, 1, &parts[1]));
    return result_join(call, parts, COUNT_OF(parts), result);
}

static bool length(struct call *call, const struct value *arguments, struct value *result)
{
    result->integer = length_of(call, arguments[0].bytes);
    return true;
}

static bool octet_length(struct call *call, const struct value *arguments, struct value *result)
{
    (void)call;
    result->integer = (int64_t)arguments[0].bytes.size;
    return true;
}

static bool bit_length(struct call *call, const struct value *arguments, struct value *result)
{
    result->integer = (int64_t)arguments[0].bytes.size * 8;
    return integer_fits(TYPE_INTEGER, result->integer) ||
           FAIL_INTEGER_RANGE(TYPE_INTEGER, call->error);
}

static bool upper(struct call *call, const struct value *arguments, struct value *result)
{
    struct slice text = arguments[0].bytes;
    char *to = result_allocate(call, text.size, result);
    TRY(to);
    for (size_t i = 0; i < text.size; i++)
        to[i] = (char)ascii_upper(text.data[i]);
    return true;
}

static bool lower(struct call *call, const struct value *arguments, struct value *result)
{
    struct slice text = arguments[0].bytes;
    char *to = result_allocate(call, text.size, result);
    TRY(to);
    for (size_t i = 0; i < text.size; i++)
        to[i] = (char)ascii_lower(text.data[i]);
    return true;
}

static bool initcap(struct call *call, const struct value *arguments, struct value *result)
{
    struct slice text = arguments[0].bytes;
    char *to = result_allocate(call, text.size, result);
    TRY(to);
    bool in_word = false;
    for (size_t i = 0; i < text.size; i++) {
        char byte = text.data[i];
        to[i] = (char)(in_word ? ascii_lower(byte) : ascii_upper(byte));
        in_word = ascii_is_letter(byte) || ascii_is_digit(byte);
    }
    return true;
}

static bool fail_negative_length(struct call *call)
{
    return FAIL(call->error, ERROR_DATA, "negative substring length not allowed");
}

static bool substring(struct call *call, const struct value *arguments, struct value *result)
{
    int64_t skipped = arguments[1].integer - 1;
    result->bytes = tail(call, arguments[0].bytes, skipped);
    if (call->argument_count == 2)
        return true;
    /* Positions before the first use up length too. */
    result->bytes = head(call, result->bytes, arguments[2].integer + MIN(skipped, 0));
    return arguments[2].integer >= 0 || fail_negative_length(call);
}

static bool left(struct call *call, const struct value *arguments, struct value *result)
{
    struct slice text = arguments[0].bytes;
    int64_t count = arguments[1].integer;
    result->bytes = head(call, text, count < 0 ? length_of(call, text) + count : count);
    return true;
}

static bool right(struct call *call, const struct value *arguments, struct value *result)
{
    struct slice text = arguments[0].bytes;
    int64_t count = arguments[1].integer;
    result->bytes = tail(call, text, count < 0 ? -count : length_of(call, text) - count);
    return true;
}

static bool overlay(struct call *call, const struct value *arguments, struct value *result)
{
    struct slice string = arguments[0].bytes;
    struct slice placed = arguments[1].bytes;
    int64_t start = arguments[2].integer;
    int64_t end =
        start + (call->argument_count > 3 ? arguments[3].integer : length_of(call, placed));
    if (start <= 0)
        return fail_negative_length(call);
    if (!integer_fits(TYPE_INTEGER, end))
        return FAIL_INTEGER_RANGE(TYPE_INTEGER, call->error);
    struct slice parts[] = {head(call, string, start - 1), placed, tail(call, string, end - 1)};
    return result_join(call, parts, COUNT_OF(parts), result);
}

static struct slice trimmed_set(const struct call *call, const struct value *arguments)
{
    return call->argument_count > 1 ? arguments[1].bytes : slice_of(" ");
}

static bool ltrim(struct call *call, const struct value *arguments, struct value *result)
{
    struct slice set = trimmed_set(call, arguments);
    struct slice string = arguments[0].bytes;
    while (string.size && text_find(set, head(call, string, 1)))
        string = tail(call, string, 1);
    result->bytes = string;
    return true;
}

static struct slice trim_end(const struct call *call, struct slice string, struct slice set)
{
    while (string.size) {
        size_t last = string.size - 1;
        while (last > 0 && !counts_bytes(call) && text_is_continuation(string.data[last]))
            last--;
        if (!text_find(set, text_after(string, last)))
            break;
        string.size = last;
    }
    return string;
}

static bool rtrim(struct call *call, const struct value *arguments, struct value *result)
{
    result->bytes = trim_end(call, arguments[0].bytes, trimmed_set(call, arguments));
    return true;
}

static bool btrim(struct call *call, const struct value *arguments, struct value *result)
{
    TRY(ltrim(call, arguments, result));
    result->bytes = trim_end(call, result->bytes, trimmed_set(call, arguments));
    return true;
}

/* Fills `size` bytes with copies of a unit, the last of which may be cut. */
static void fill(char *to, size_t size, struct slice unit)
{
    for (size_t at = 0; at < size; at += unit.size)
        copy_bytes(to + at, unit.data, MIN(unit.size, size - at));
}

static bool pad(struct call *call, const struct value *arguments, bool on_left,
                struct value *result)
{
    struct slice text = head(call, arguments[0].bytes, arguments[1].integer);
    struct slice unit = call->argument_count > 2 ? arguments[2].bytes : slice_of(" ");
    int64_t missing = arguments[1].integer - length_of(call, text);
    int64_t unit_length = length_of(call, unit);
    size_t padding = 0;
    if (missing > 0 && unit_length > 0)
        padding = (size_t)(missing / unit_length) * unit.size +
                  head(call, unit, missing % unit_length).size;
    char *to = result_allocate(call, padding + text.size, result);
    TRY(to);
    copy_bytes(on_left ? to + padding : to, text.data, text.size);
    fill(on_left ? to : to + text.size, padding, unit);
    return true;
}

static bool lpad(struct call *call, const struct value *arguments, struct value *result)
{
    return pad(call, arguments, true, result);
}

static bool rpad(struct call *call, const struct value *arguments, struct value *result)
{
    return pad(call, arguments, false, result);
}

static bool repeat(struct call *call, const struct value *arguments, struct value *result)
{
    size_t size = arguments[0].bytes.size * (size_t)MAX(arguments[1].integer, 0);
    char *to = result_allocate(call, size, result);
    TRY(to);
    fill(to, size, arguments[0].bytes);
    return true;
}

static bool reverse(struct call *call, const struct value *arguments, struct value *result)
{
    struct slice text = arguments[0].bytes;
    char *to = result_allocate(call, text.size, result);
    TRY(to);
    while (text.size) {
        struct slice character = text_take_character(&text);
        copy_bytes(to + text.size, character.data, character.size);
    }
    return true;
}

static bool position(struct call *call, const struct value *arguments, struct value *result)
{
    struct slice string = arguments[0].bytes;
    const char *found = text_find(string, arguments[1].bytes);
    result->integer = found ? length_of(call, text_between(string.data, found)) + 1 : 0;
    return true;
}

static bool starts_with(struct call *call, const struct value *arguments, struct value *result)
{
    (void)call;
    result->integer = slice_starts_with(arguments[0].bytes, arguments[1].bytes);
    return true;
}

/* Splits off what precedes the next separator. If there is none, takes all and returns false. */
static bool take_field(struct slice *rest, struct slice separator, struct slice *field)
{
    const char *found = separator.size ? text_find(*rest, separator) : NULL;
    *field = found ? text_between(rest->data, found) : *rest;
    *rest = text_after(*rest, field->size + (found ? separator.size : 0));
    return found;
}

static size_t count_separators(struct slice text, struct slice separator)
{
    size_t count = 0;
    for (struct slice field; take_field(&text, separator, &field);)
        count++;
    return count;
}

static bool replace(struct call *call, const struct value *arguments, struct value *result)
{
    struct slice text = arguments[0].bytes;
    struct slice old = arguments[1].bytes;
    struct slice new = arguments[2].bytes;
    size_t count = count_separators(text, old);
    char *to = result_allocate(call, text.size - count * old.size + count * new.size, result);
    TRY(to);
    struct slice field;
    for (; take_field(&text, old, &field); to += field.size + new.size) {
        copy_bytes(to, field.data, field.size);
        copy_bytes(to + field.size, new.data, new.size);
    }
    copy_bytes(to, field.data, field.size);
    return true;
}

static bool split_part(struct call *call, const struct value *arguments, struct value *result)
{
    struct slice text = arguments[0].bytes;
    struct slice separator = arguments[1].bytes;
    int64_t wanted = arguments[2].integer;
    if (wanted == 0)
        return FAIL(call->error, ERROR_DATA, "field position must not be zero");
    if (wanted < 0)
        wanted += (int64_t)count_separators(text, separator) + 2;
    struct slice field = slice_of("");
    for (bool more = true; more && wanted > 0; wanted--)
        more = take_field(&text, separator, &field);
    result->bytes = wanted == 0 ? field : slice_of("");
    return true;
}

static bool translate(struct call *call, const struct value *arguments, struct value *result)
{
    struct slice from = arguments[1].bytes;
    struct buffer out = {0};
    for (struct slice text = arguments[0].bytes; text.size;) {
        struct slice character = text_take_character(&text);
        const char *found = text_find(from, character);
        if (found) {
            int64_t index = length_of(call, text_between(from.data, found));
            character = head(call, tail(call, arguments[2].bytes, index), 1);
        }
        buffer_put_slice(&out, character);
    }
    return result_take(call, true, &out, result);
}

/* The forms that text and bytea have alike. */
/* clang-format off */
#define STRING_FUNCTIONS(type) \
    {"||", concatenate, type, {type, type}, 0}, \
    {"length", length, TYPE_INTEGER, {type}, 0}, \
    {"octet_length", octet_length, TYPE_INTEGER, {type}, 0}, \
    {"bit_length", bit_length, TYPE_INTEGER, {type}, 0}, \
    {"position", position, TYPE_INTEGER, {type, type}, 0}, \
    {"substring", substring, type, {type, TYPE_INTEGER}, 0}, \
    {"substring", substring, type, {type, TYPE_INTEGER, TYPE_INTEGER}, 0}, \
    {"substr", substring, type, {type, TYPE_INTEGER}, 0}, \
    {"substr", substring, type, {type, TYPE_INTEGER, TYPE_INTEGER}, 0}, \
    {"overlay", overlay, type, {type, type, TYPE_INTEGER}, 0}, \
    {"overlay", overlay, type, {type, type, TYPE_INTEGER, TYPE_INTEGER}, 0}, \
    {"ltrim", ltrim, type, {type, type}, 0}, \
    {"rtrim", rtrim, type, {type, type}, 0}, \
    {"btrim", btrim, type, {type, type}, 0}
/* clang-format on */

const struct function text_functions[] = {
    STRING_FUNCTIONS(TYPE_TEXT),
    STRING_FUNCTIONS(TYPE_BYTEA),
    {"||", concatenate_as_text, TYPE_TEXT, {TYPE_TEXT, TYPE_ANY}, 0},
    {"||", concatenate_as_text, TYPE_TEXT, {TYPE_ANY, TYPE_TEXT}, 0},
    {"char_length", length, TYPE_INTEGER, {TYPE_TEXT}, 0},
    {"character_length", length, TYPE_INTEGER, {TYPE_TEXT}, 0},
    {"upper", upper, TYPE_TEXT, {TYPE_TEXT}, 0},
    {"lower", lower, TYPE_TEXT, {TYPE_TEXT}, 0},
    {"initcap", initcap, TYPE_TEXT, {TYPE_TEXT}, 0},
    {"left", left, TYPE_TEXT, {TYPE_TEXT, TYPE_INTEGER}, 0},
    {"right", right, TYPE_TEXT, {TYPE_TEXT, TYPE_INTEGER}, 0},
    {"ltrim", ltrim, TYPE_TEXT, {TYPE_TEXT}, 0},
    {"rtrim", rtrim, TYPE_TEXT, {TYPE_TEXT}, 0},
    {"btrim", btrim, TYPE_TEXT, {TYPE_TEXT}, 0},
    {"lpad", lpad, TYPE_TEXT, {TYPE_TEXT, TYPE_INTEGER}, 0},
    {"lpad", lpad, TYPE_TEXT, {TYPE_TEXT, TYPE_INTEGER, TYPE_TEXT}, 0},
    {"rpad", rpad, TYPE_TEXT, {TYPE_TEXT, TYPE_INTEGER}, 0},
    {"rpad", rpad, TYPE_TEXT, {TYPE_TEXT, TYPE_INTEGER, TYPE_TEXT}, 0},
    {"repeat", repeat, TYPE_TEXT, {TYPE_TEXT, TYPE_INTEGER}, 0},
    {"reverse", reverse, TYPE_TEXT, {TYPE_TEXT}, 0},
    {"strpos", position, TYPE_INTEGER, {TYPE_TEXT, TYPE_TEXT}, 0},
    {"starts_with", starts_with, TYPE_BOOLEAN, {TYPE_TEXT, TYPE_TEXT}, 0},
    {"^@", starts_with, TYPE_BOOLEAN, {TYPE_TEXT, TYPE_TEXT}, 0},
    {"replace", replace, TYPE_TEXT, {TYPE_TEXT, TYPE_TEXT, TYPE_TEXT}, 0},
    {"split_part", split_part, TYPE_TEXT, {TYPE_TEXT, TYPE_TEXT, TYPE_INTEGER}, 0},
    {"translate", translate, TYPE_TEXT, {TYPE_TEXT, TYPE_TEXT, TYPE_TEXT}, 0},
    {0},
};
