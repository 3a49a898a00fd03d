#include "sql/functions/regex_atom.h"

#include "value/text.h"

#define BAD_ESCAPE "invalid escape \\ sequence"
#define BAD_RANGE "invalid character range"
#define OPEN_BRACKET "brackets [] not balanced"

/* In place of a code point: a class, which has been written already. */
#define WAS_CLASS (-1)

static void put_range(struct buffer *out, int32_t first, int32_t last)
{
    if (first < last)
        buffer_printf(out, "\\x{%x}-", (unsigned)first);
    if (first <= last)
        buffer_printf(out, "\\x{%x}", (unsigned)last);
}

static void put_members(struct regex_source *source, int32_t first, int32_t last)
{
    put_range(source->out, first, last);
    if (source->flags & REGEX_IGNORE_CASE) {
        int32_t to_lower = 'a' - 'A';
        put_range(source->out, MAX(first, 'A') + to_lower, MIN(last, 'Z') + to_lower);
        put_range(source->out, MAX(first, 'a') - to_lower, MIN(last, 'z') - to_lower);
    }
}

static bool take_number(struct regex_source *source, int base, size_t fewest, size_t most,
                        int32_t *point)
{
    size_t count = 0;
    for (*point = 0; count < MIN(most, source->rest.size); count++) {
        int digit = ascii_hex_value(source->rest.data[count]);
        /* An octal escape stops before it outgrows a byte. */
        if (digit < 0 || digit >= base || (base == 8 && *point >= 040))
            break;
        *point = *point * base + digit;
        if (*point > 0x10ffff)
            return FAIL_REGEX(source, BAD_ESCAPE);
    }
    source->rest = text_after(source->rest, count);
    return count >= fewest || FAIL_REGEX(source, BAD_ESCAPE);
}

/* Reads what follows a backslash. */
static bool take_escape(struct regex_source *source, int32_t *point)
{
    static const char letters[] = "abBefnrtv";
    static const char meanings[] = "\a\b\\\033\f\n\r\t\v";
    if (source->rest.size == 0)
        return FAIL_REGEX(source, BAD_ESCAPE);
    char letter = source->rest.data[0];
    if (ascii_is_digit(letter))
        return take_number(source, 8, letter == '0' ? 1 : 2, 3, point);
    *point = text_code_point(text_take_character(&source->rest));
    if (!ascii_is_letter(letter))
        return true;
    if (letter == 'x')
        return take_number(source, 16, 1, SIZE_MAX, point);
    if (letter == 'u' || letter == 'U')
        return take_number(source, 16, letter == 'u' ? 4 : 8, letter == 'u' ? 4 : 8, point);

    const char *known = strchr(letters, letter);
    if (known) {
        *point = (uint8_t)meanings[known - letters];
    } else if (letter == 'c' && source->rest.size) {
        *point = text_code_point(text_take_character(&source->rest)) & 037;
    } else if (strchr("dDsSwW", letter)) {
        buffer_printf(source->out, "\\%c", letter);
        *point = WAS_CLASS;
    } else {
        return FAIL_REGEX(source, BAD_ESCAPE);
    }
    return true;
}

/* Reads what follows "[:". */
static bool take_named_class(struct regex_source *source)
{
    static const char *const names[] = {"alnum", "alpha", "ascii", "blank", "cntrl",
                                        "digit", "graph", "lower", "print", "punct",
                                        "space", "upper", "word",  "xdigit"};
    const char *end = text_find(source->rest, slice_of(":]"));
    if (!end)
        return FAIL_REGEX(source, OPEN_BRACKET);
    struct slice name = text_between(source->rest.data, end);
    source->rest = text_after(source->rest, name.size + strlen(":]"));
    size_t i = 0;
    while (i < COUNT_OF(names) && !slice_equal(name, slice_of(names[i])))
        i++;
    if (i == COUNT_OF(names))
        return FAIL_REGEX(source, "invalid character class");
    bool has_case = slice_equal(name, slice_of("lower")) || slice_equal(name, slice_of("upper"));
    buffer_printf(source->out, "[:%s:]",
                  has_case && source->flags & REGEX_IGNORE_CASE ? "alpha" : names[i]);
    if (slice_equal(name, slice_of("cntrl")))
        put_range(source->out, 0x80, 0x9f);
    return true;
}

static bool take_list_item(struct regex_source *source, int32_t *point)
{
    *point = WAS_CLASS;
    if (source->rest.size == 0)
        return FAIL_REGEX(source, OPEN_BRACKET);
    if (text_take_prefix(&source->rest, "[:"))
        return take_named_class(source);
    if (text_take_prefix(&source->rest, "[.") || text_take_prefix(&source->rest, "[="))
        return FAIL_REGEX(source, "collating elements and equivalence classes are not supported");
    if (text_take_prefix(&source->rest, "\\"))
        return take_escape(source, point);
    *point = text_code_point(text_take_character(&source->rest));
    return true;
}

static bool at_range_dash(const struct regex_source *source)
{
    return slice_starts_with(source->rest, slice_of("-")) &&
           !slice_starts_with(source->rest, slice_of("-]"));
}

static bool translate_list(struct regex_source *source)
{
    if (text_take_prefix(&source->rest, "^"))
        buffer_put_string(source->out, source->flags & REGEX_DOT_SKIPS_NEWLINE ? "^\\n" : "^");
    do {
        int32_t first;
        TRY(take_list_item(source, &first));
        int32_t last = first;
        if (at_range_dash(source)) {
            source->rest = text_after(source->rest, 1);
            TRY(take_list_item(source, &last));
            if (first == WAS_CLASS || last < first || at_range_dash(source))
                return FAIL_REGEX(source, BAD_RANGE);
        }
        if (first != WAS_CLASS)
            put_members(source, first, last);
    } while (!text_take_prefix(&source->rest, "]"));
    return true;
}

/* Writes what goes between the brackets. */
static bool translate_members(struct regex_source *source)
{
    bool is_literal = source->flags & REGEX_LITERAL;
    int32_t point = text_code_point(text_take_character(&source->rest));
    if (point == '[' && !is_literal)
        return translate_list(source);
    if (point == '\\' && !is_literal)
        TRY(take_escape(source, &point));
    if (point != WAS_CLASS)
        put_members(source, point, point);
    return true;
}

bool regex_translate_atom(struct regex_source *source)
{
    if (!(source->flags & REGEX_LITERAL) && text_take_prefix(&source->rest, ".")) {
        buffer_put_string(source->out, source->flags & REGEX_DOT_SKIPS_NEWLINE ? "[^\\n]" : ".");
        return true;
    }
    buffer_put_byte(source->out, '[');
    TRY(translate_members(source));
    buffer_put_byte(source->out, ']');
    return true;
}
