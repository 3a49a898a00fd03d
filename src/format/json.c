#include "format/json.h"

#include "format/bytes.h"
#include "value/jsonb.h"

#include <utf8proc.h>

#define END_OF_LINE (-1)
#define STRINGIFY(number) #number
#define TEXT_OF(number) STRINGIFY(number)

struct scanner {
    const char *at, *end;
    const char *problem; /* once a scan has failed */
};

static inline int peek(const struct scanner *scanner)
{
    return scanner->at < scanner->end ? (uint8_t)*scanner->at : END_OF_LINE;
}

static inline bool accept(struct scanner *scanner, int byte)
{
    bool found = peek(scanner) == byte;
    scanner->at += found;
    return found;
}

static inline void skip_blanks(struct scanner *scanner)
{
    while (ascii_is_blank(peek(scanner)))
        scanner->at++;
}

static bool fail(struct scanner *scanner, const char *problem)
{
    scanner->problem = problem;
    return false;
}

/* The code unit of the \uXXXX at `at`, or -1. */
static int32_t read_unit(const char *at, const char *end)
{
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    int32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        int digit = ascii_hex_value(at[i]);
        if (digit < 0)
            return -1;
        unit = unit * 16 + digit;
    }
    return unit;
}

static bool scan_unicode_escape(struct scanner *scanner, int32_t *point)
{
    if ((*point = read_unit(scanner->at, scanner->end)) < 0)
        return fail(scanner, "invalid escape");
    if (*point == 0)
        return fail(scanner, "text cannot hold the character \\u0000 (NUL)");
    if (*point >= 0xd800 && *point <= 0xdfff) {
        int32_t low = read_unit(scanner->at + 6, scanner->end);
        if (*point > 0xdbff || low < 0xdc00 || low > 0xdfff)
            return fail(scanner, "half of a surrogate pair");
        *point = 0x10000 + ((*point - 0xd800) << 10) + (low - 0xdc00);
        scanner->at += 6;
    }
    scanner->at += 6;
    return true;
}

/* Moves from a backslash past the character that it starts. */
static inline bool scan_escape(struct scanner *scanner, int32_t *point)
{
    static const char meanings[UINT8_MAX + 1] = {
        ['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
        ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t',
    };
    *point = scanner->end - scanner->at > 1 ? (uint8_t)meanings[(uint8_t)scanner->at[1]] : 0;
    if (!*point)
        return scan_unicode_escape(scanner, point);
    scanner->at += 2;
    return true;
}

/* Moves to the first quote, backslash or control character. */
static inline const char *skip_plain(const char *at, const char *end)
{
    for (; end - at >= 8; at += 8) {
        uint64_t word = load_u64(at);
        uint64_t stops =
            any_byte_below(word, ' ') | any_byte_equal(word, '"') | any_byte_equal(word, '\\');
        if (stops)
            return at + __builtin_ctzll(stops) / 8;
    }
    while (at < end && (uint8_t)*at >= ' ' && *at != '"' && *at != '\\')
        at++;
    return at;
}

static bool scan_string(struct scanner *scanner, struct field *field)
{
    const char *start = ++scanner->at;
    *field = (struct field){.kind = FIELD_STRING};
    for (;;) {
        const char *at = scanner->at = skip_plain(scanner->at, scanner->end);
        if (accept(scanner, '"')) {
            field->text = text_between(start, at);
            return true;
        }
        if (peek(scanner) != '\\')
            return fail(scanner, at == scanner->end ? "expected a closing quote"
                                                    : "a control character must be escaped");
        int32_t point;
        TRY(scan_escape(scanner, &point));
        field->has_escapes = true;
    }
}

static bool scan_digits(struct scanner *scanner)
{
    size_t count = text_leading_digits(text_between(scanner->at, scanner->end));
    scanner->at += count;
    return count > 0 || fail(scanner, "expected a digit");
}

static bool scan_number(struct scanner *scanner)
{
    accept(scanner, '-');
    if (!accept(scanner, '0'))
        TRY(scan_digits(scanner));
    else if (ascii_is_digit(peek(scanner)))
        return fail(scanner, "a number cannot have a leading zero");
    if (accept(scanner, '.'))
        TRY(scan_digits(scanner));
    if (!accept(scanner, 'e') && !accept(scanner, 'E'))
        return true;
    if (!accept(scanner, '+'))
        accept(scanner, '-');
    return scan_digits(scanner);
}

static bool scan_word(struct scanner *scanner, const char *word)
{
    if (!slice_starts_with(text_between(scanner->at, scanner->end), slice_of(word)))
        return fail(scanner, "expected a value");
    scanner->at += strlen(word);
    return true;
}

/* Moves past a key and its colon, to the value. */
static bool scan_key(struct scanner *scanner, struct field *key)
{
    skip_blanks(scanner);
    if (peek(scanner) != '"')
        return fail(scanner, "expected a key in double quotes");
    TRY(scan_string(scanner, key));
    skip_blanks(scanner);
    if (!accept(scanner, ':'))
        return fail(scanner, "expected a colon");
    skip_blanks(scanner);
    return true;
}

/* Moves past the comma or the closing bracket after an item. */
static bool scan_after_item(struct scanner *scanner, char closing, bool *is_closed)
{
    skip_blanks(scanner);
    *is_closed = accept(scanner, closing);
    return *is_closed || accept(scanner, ',') ||
           fail(scanner, closing == '}' ? "expected a comma or }" : "expected a comma or ]");
}

static bool scan_value(struct scanner *scanner, int depth, struct field *field);

static bool scan_nested(struct scanner *scanner, int depth)
{
    if (depth > JSON_MAX_DEPTH)
        return fail(scanner, "nested deeper than the limit of " TEXT_OF(JSON_MAX_DEPTH) " levels");
    char closing = *scanner->at++ == '{' ? '}' : ']';
    skip_blanks(scanner);
    for (bool is_closed = accept(scanner, closing); !is_closed;) {
        struct field ignored;
        if (closing == '}')
            TRY(scan_key(scanner, &ignored));
        skip_blanks(scanner);
        TRY(scan_value(scanner, depth, &ignored));
        TRY(scan_after_item(scanner, closing, &is_closed));
    }
    return true;
}

/* `depth` objects and arrays lie around the value. */
static bool scan_value(struct scanner *scanner, int depth, struct field *field)
{
    const char *start = scanner->at;
    int first = peek(scanner);
    if (first == '"')
        return scan_string(scanner, field);
    enum field_kind kind;
    if (first == '-' || ascii_is_digit(first)) {
        kind = FIELD_NUMBER;
        TRY(scan_number(scanner));
    } else if (first == '{' || first == '[') {
        kind = FIELD_NESTED;
        TRY(scan_nested(scanner, depth + 1));
    } else if (first == 'n') {
        kind = FIELD_NULL;
        TRY(scan_word(scanner, "null"));
    } else {
        kind = FIELD_BOOLEAN;
        TRY(scan_word(scanner, first == 't' ? "true" : "false"));
    }
    *field = (struct field){text_between(start, scanner->at), kind, false};
    return true;
}

const char *json_scan_member_value(const char *start, const char *line_end, struct field *value)
{
    struct scanner scanner = {start, line_end, NULL};
    return scan_value(&scanner, 1, value) ? scanner.at : NULL;
}

static bool refuse(const struct json_members *members, const struct scanner *scanner,
                   struct error *error)
{
    if (scanner->at == scanner->end)
        return FAIL(error, ERROR_DATA, "invalid JSON: %s, but the line ends: %s", scanner->problem,
                    excerpt_of(text_between(members->start, scanner->end)).text);
    return FAIL(error, ERROR_DATA, "invalid JSON at byte %td of the line: %s: %s",
                scanner->at - members->start + 1, scanner->problem,
                excerpt_of(text_between(scanner->at, scanner->end)).text);
}

/* Nothing may follow the object. */
static bool advance(struct json_members *members, struct scanner *scanner, struct error *error)
{
    if (members->is_done) {
        skip_blanks(scanner);
        if (peek(scanner) != END_OF_LINE) {
            scanner->problem = "expected the line to end after one object";
            return refuse(members, scanner, error);
        }
    }
    members->next = scanner->at;
    return true;
}

bool json_members_start(struct json_members *members, struct slice line, struct error *error)
{
    *members = (struct json_members){.start = line.data, .end = line.data + line.size};
    struct scanner scanner = {members->start, members->end, NULL};
    skip_blanks(&scanner);
    if (peek(&scanner) == '[') {
        error_set(error, ERROR_DATA, "expected one JSON object a line, but found a JSON array: %s",
                  excerpt_of(line).text);
        return FAIL_HINT(error, "turn the array into JSON Lines, for example with jq -c '.[]'");
    }
    if (!accept(&scanner, '{'))
        return FAIL(error, ERROR_DATA, "invalid JSON: expected one object a line, but found: %s",
                    excerpt_of(line).text);

    struct scanner inside = scanner;
    skip_blanks(&inside);
    if (peek(&inside) == END_OF_LINE) {
        error_set(error, ERROR_DATA,
                  "invalid JSON: an object must end on the line where it starts");
        return FAIL_HINT(error, "turn indented JSON into JSON Lines, for example with jq -c .");
    }
    members->is_done = accept(&inside, '}');
    return advance(members, members->is_done ? &inside : &scanner, error);
}

bool json_next_member(struct json_members *members, struct json_member *member, struct error *error)
{
    struct scanner scanner = {members->next, members->end, NULL};
    if (!scan_key(&scanner, &member->key))
        return refuse(members, &scanner, error);
    if (!scan_value(&scanner, 1, &member->value)) {
        refuse(members, &scanner, error);
        return FAIL_AT(error, "key \"%s\"", excerpt_of(member->key.text).text);
    }
    if (!scan_after_item(&scanner, '}', &members->is_done))
        return refuse(members, &scanner, error);
    return advance(members, &scanner, error);
}

size_t json_unescape(struct slice text, char *to)
{
    size_t size = 0;
    for (struct scanner scanner = {text.data, text.data + text.size, NULL};
         scanner.at < scanner.end;) {
        int32_t point;
        if (*scanner.at != '\\' || !scan_escape(&scanner, &point))
            to[size++] = *scanner.at++;
        else if (point < 0x80)
            to[size++] = (char)point;
        else
            size += (size_t)utf8proc_encode_char(point, (uint8_t *)to + size);
    }
    return size;
}
