/* JSON text to jsonb, in one pass with no tree. An object's members are written as they come, and
 * moved only if its keys turn out to be unsorted. Jansson would lose the digits of long numbers. */
#include "value/jsonb.h"

#include "value/decimal.h"
#include "value/numeric.h"
#include "value/text.h"

#include <stdlib.h>
#include <utf8proc.h>

/* PostgreSQL's limit for the digits before a point. */
#define NUMBER_MAX_WHOLE_DIGITS 131072

/* Where a member is in the output. */
struct member {
    size_t start, key_size, size;
};

struct parser {
    struct slice rest;
    struct buffer out;
    struct buffer members; /* of every open object, innermost last */
    struct buffer sorted;
    struct error *error;
};

static bool fail_expecting(const struct parser *parser, const char *expected)
{
    if (parser->rest.size == 0)
        return FAIL(parser->error, ERROR_DATA,
                    "invalid input syntax for type json: expected %s, but the text ended",
                    expected);
    return FAIL(parser->error, ERROR_DATA,
                "invalid input syntax for type json: expected %s at \"%s\"", expected,
                excerpt_of(text_prefix(parser->rest, 30)).text);
}

/* -1 at the end. */
static int peek(const struct parser *parser)
{
    return parser->rest.size ? (uint8_t)parser->rest.data[0] : -1;
}

static void advance(struct parser *parser, size_t size)
{
    parser->rest = text_after(parser->rest, size);
}

static int peek_token(struct parser *parser)
{
    int byte;
    while ((byte = peek(parser)) == ' ' || byte == '\n' || byte == '\r' || byte == '\t')
        advance(parser, 1);
    return byte;
}

/* Copies the punctuation to the output, in jsonb's spelling, if it comes next. */
static bool accept(struct parser *parser, char punctuation)
{
    if (peek_token(parser) != punctuation)
        return false;
    advance(parser, 1);
    buffer_put_byte(&parser->out, punctuation);
    if (punctuation == ',' || punctuation == ':')
        buffer_put_byte(&parser->out, ' ');
    return true;
}

static bool parse_code_unit(struct parser *parser, int32_t *unit)
{
    struct slice text = parser->rest;
    size_t size = strlen("\\u0000");
    if (text.size < size || !slice_starts_with(text, slice_of("\\u")))
        return fail_expecting(parser, "\\u and four hexadecimal digits");
    *unit = 0;
    for (size_t i = 2; i < size; i++) {
        int digit = ascii_hex_value(text.data[i]);
        if (digit < 0)
            return fail_expecting(parser, "\\u and four hexadecimal digits");
        *unit = *unit * 16 + digit;
    }
    advance(parser, size);
    return true;
}

static bool parse_code_point(struct parser *parser, int32_t *point)
{
    TRY(parse_code_unit(parser, point));
    if (*point == 0)
        return FAIL(parser->error, ERROR_DATA,
                    "unsupported Unicode escape sequence: \\u0000 cannot be converted to text");
    if (*point < 0xd800 || *point > 0xdfff)
        return true;
    int32_t low;
    if (*point >= 0xdc00 || !parse_code_unit(parser, &low) || low < 0xdc00 || low > 0xdfff)
        return FAIL(parser->error, ERROR_DATA,
                    "invalid input syntax for type json: a Unicode surrogate lacks its other half");
    *point = 0x10000 + ((*point - 0xd800) << 10) + (low - 0xdc00);
    return true;
}

static bool parse_escape(struct parser *parser)
{
    int letter = parser->rest.size > 1 ? (uint8_t)parser->rest.data[1] : 0;
    if (letter == 'u') {
        int32_t point;
        TRY(parse_code_point(parser, &point));
        uint8_t bytes[4];
        size_t size = (size_t)utf8proc_encode_char(point, bytes);
        json_escape((struct slice){(const char *)bytes, size}, &parser->out);
        return true;
    }
    if (letter == '/')
        buffer_put_byte(&parser->out, '/');
    else if (letter && strchr("\"\\bfnrt", letter))
        buffer_append(&parser->out, parser->rest.data, 2);
    else
        return fail_expecting(parser, "a valid escape");
    advance(parser, 2);
    return true;
}

/* Copies the bytes of a string that stand for themselves. */
static bool parse_plain_run(struct parser *parser)
{
    struct slice run = {parser->rest.data, 0};
    uint8_t all_bits = 0;
    for (; run.size < parser->rest.size; run.size++) {
        uint8_t byte = (uint8_t)run.data[run.size];
        if (byte < ' ' || byte == '"' || byte == '\\')
            break;
        all_bits |= byte;
    }
    size_t valid = all_bits < 0x80 ? run.size : text_valid_size(run);
    advance(parser, valid);
    buffer_put_slice(&parser->out, run);
    return valid == run.size || fail_expecting(parser, "UTF-8");
}

static bool parse_string(struct parser *parser)
{
    if (!accept(parser, '"'))
        return fail_expecting(parser, "a string");
    TRY(parse_plain_run(parser));
    while (peek(parser) == '\\')
        TRY(parse_escape(parser) && parse_plain_run(parser));
    if (peek(parser) != '"')
        return fail_expecting(parser, "a closing quote or an escape");
    return accept(parser, '"');
}

/* Writes the number without its exponent, and without the sign of a zero. */
static bool write_number(struct parser *parser, const struct decimal *decimal)
{
    int64_t first = decimal_first_significant(decimal);
    int64_t point = decimal_point(decimal);
    int64_t scale = decimal_scale(decimal);
    int64_t start = first >= 0 && first < point ? first : point - 1;
    if (point - start > NUMBER_MAX_WHOLE_DIGITS || scale > NUMERIC_MAX_SCALE)
        return FAIL(parser->error, ERROR_DATA,
                    "value overflows numeric format: a number in jsonb can have %d digits before "
                    "its point, and %d after it",
                    NUMBER_MAX_WHOLE_DIGITS, NUMERIC_MAX_SCALE);
    if (decimal->negative && first >= 0)
        buffer_put_byte(&parser->out, '-');
    for (int64_t i = start; i < point + scale; i++) {
        if (i == point)
            buffer_put_byte(&parser->out, '.');
        buffer_put_byte(&parser->out, '0' + decimal_digit(decimal, i));
    }
    return value_check_size(parser->out.size, parser->error);
}

/* JSON's numbers are stricter than SQL's: none of +1, 01, .5 and 1. is valid. */
static bool is_json_number(struct slice word, struct decimal *decimal)
{
    if (!decimal_scan(word, decimal) || word.data[0] == '+' || decimal->whole.size == 0)
        return false;
    return (decimal->whole.size == 1 || decimal->whole.data[0] != '0') &&
           (decimal->fraction.size > 0 || !memchr(word.data, '.', word.size));
}

static bool is_word_byte(char byte)
{
    return ascii_is_digit(byte) || ascii_is_letter(byte) || byte == '.' || byte == '-' ||
           byte == '+';
}

static bool parse_word(struct parser *parser)
{
    struct slice word = {parser->rest.data, 0};
    while (word.size < parser->rest.size && is_word_byte(word.data[word.size]))
        word.size++;
    struct decimal decimal;
    if (is_json_number(word, &decimal))
        TRY(write_number(parser, &decimal));
    else if (slice_equal(word, slice_of("true")) || slice_equal(word, slice_of("false")) ||
             slice_equal(word, slice_of("null")))
        buffer_put_slice(&parser->out, word);
    else
        return fail_expecting(parser, "a value");
    advance(parser, word.size);
    return true;
}

static int compare_keys(const struct member *a, const struct member *b, const char *out)
{
    return jsonb_compare_keys((struct slice){out + a->start, a->key_size},
                              (struct slice){out + b->start, b->key_size});
}

static int compare_members(const void *left, const void *right, void *out)
{
    const struct member *a = left;
    const struct member *b = right;
    int order = compare_keys(a, b, out);
    return order ? order : COMPARE(a->start, b->start);
}

/* Sorts the members that end the output. Of those with equal keys, the last is kept. */
static bool sort_members(struct parser *parser, struct member *members, size_t count)
{
    struct buffer *out = &parser->out;
    size_t in_order = 1;
    while (in_order < count &&
           compare_keys(&members[in_order - 1], &members[in_order], out->data) < 0)
        in_order++;
    if (in_order == count)
        return true;

    out->size = members[0].start;
    qsort_r(members, count, sizeof *members, compare_members, out->data);
    buffer_clear(&parser->sorted);
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count && compare_keys(&members[i], &members[i + 1], out->data) == 0)
            continue;
        buffer_append(&parser->sorted, out->data + members[i].start, members[i].size);
        if (i + 1 < count)
            buffer_put_string(&parser->sorted, ", ");
    }
    buffer_put_slice(out, buffer_slice(&parser->sorted));
    return buffer_check(&parser->sorted, parser->error);
}

static bool parse_value(struct parser *parser, int depth);

static bool parse_object(struct parser *parser, int depth)
{
    if (accept(parser, '}'))
        return true;
    size_t first = parser->members.size;
    do {
        struct member member = {.start = parser->out.size};
        TRY(parse_string(parser));
        member.key_size = parser->out.size - member.start;
        if (!accept(parser, ':'))
            return fail_expecting(parser, "a colon");
        TRY(parse_value(parser, depth));
        member.size = parser->out.size - member.start;
        buffer_append(&parser->members, &member, sizeof member);
    } while (accept(parser, ','));

    TRY(buffer_check(&parser->out, parser->error) && buffer_check(&parser->members, parser->error));
    size_t count = (parser->members.size - first) / sizeof(struct member);
    TRY(sort_members(parser, (struct member *)(parser->members.data + first), count));
    parser->members.size = first;
    return accept(parser, '}') || fail_expecting(parser, "a comma or }");
}

static bool parse_array(struct parser *parser, int depth)
{
    if (accept(parser, ']'))
        return true;
    do {
        TRY(parse_value(parser, depth));
    } while (accept(parser, ','));
    return accept(parser, ']') || fail_expecting(parser, "a comma or ]");
}

static bool parse_value(struct parser *parser, int depth)
{
    int byte = peek_token(parser);
    if (byte == '"')
        return parse_string(parser);
    if (!accept(parser, '[') && !accept(parser, '{'))
        return parse_word(parser);
    if (depth == JSON_MAX_DEPTH)
        return FAIL(parser->error, ERROR_DATA, "JSON is nested deeper than %d levels",
                    JSON_MAX_DEPTH);
    return byte == '[' ? parse_array(parser, depth + 1) : parse_object(parser, depth + 1);
}

bool jsonb_parse(struct slice json, struct arena *arena, struct slice *jsonb, struct error *error)
{
    struct parser parser = {.rest = json, .error = error};
    buffer_reserve(&parser.out, json.size + json.size / 4);
    struct value value;
    bool parsed = parse_value(&parser, 0) &&
                  (peek_token(&parser) < 0 || fail_expecting(&parser, "the end")) &&
                  value_take_buffer(&parser.out, arena, &value, error);
    if (parsed)
        *jsonb = value.bytes;
    buffer_free(&parser.out);
    buffer_free(&parser.members);
    buffer_free(&parser.sorted);
    return parsed;
}
