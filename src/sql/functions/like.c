#include "sql/functions/like.h"

#include "value/text.h"

static size_t unit_size(enum like_mode mode, char first)
{
    return mode == LIKE_BYTES ? 1 : text_character_size(first);
}

static bool same_byte(enum like_mode mode, char a, char b)
{
    return a == b || (mode == LIKE_IGNORING_CASE && ascii_lower(a) == ascii_lower(b));
}

/* On a mismatch, only the latest % needs to take more text: whatever an earlier one could take,
 * that one can too. So there is no recursion. */
bool like_match(enum like_mode mode, struct slice text, struct slice pattern, bool *matches,
                struct error *error)
{
    size_t at = 0;
    size_t next = 0;          /* in the pattern */
    size_t after_percent = 0; /* 0 until there has been one */
    size_t percent_end = 0;   /* in the text */
    *matches = false;
    while (at < text.size) {
        int symbol = next < pattern.size ? (uint8_t)pattern.data[next++] : -1;
        if (symbol == '%') {
            if ((*matches = next == pattern.size))
                return true;
            after_percent = next;
            percent_end = at;
            continue;
        }
        if (symbol == '_') {
            at += unit_size(mode, text.data[at]);
            continue;
        }
        if (symbol == '\\') {
            if (next == pattern.size)
                return FAIL(error, ERROR_DATA, "LIKE pattern must not end with escape character");
            symbol = (uint8_t)pattern.data[next++];
        }
        if (symbol >= 0 && same_byte(mode, (char)symbol, text.data[at])) {
            at++;
            continue;
        }
        if (!after_percent)
            return true;
        percent_end += unit_size(mode, text.data[percent_end]);
        at = percent_end;
        next = after_percent;
    }
    while (next < pattern.size && pattern.data[next] == '%')
        next++;
    *matches = next == pattern.size;
    return true;
}

void like_rewrite_escape(struct slice pattern, struct slice escape, struct buffer *out)
{
    for (bool escaped = false; pattern.size;) {
        struct slice character = text_take_character(&pattern);
        if (!escaped && slice_equal(character, escape)) {
            buffer_put_byte(out, '\\');
            escaped = true;
            continue;
        }
        if (!escaped && character.data[0] == '\\')
            buffer_put_byte(out, '\\');
        buffer_put_slice(out, character);
        escaped = false;
    }
}

/* Where a SIMILAR TO pattern is, with respect to square brackets. */
struct brackets {
    int depth;     /* 2 inside [[:alpha:]] */
    size_t length; /* of the list so far, without a leading ^ */
    bool negated;
};

static void put_in_brackets(struct brackets *brackets, struct slice character, struct buffer *out)
{
    char symbol = character.data[0];
    if (symbol == '\\')
        buffer_put_byte(out, '\\');
    buffer_put_slice(out, character);
    if (symbol == '^' && brackets->length == 0 && !brackets->negated) {
        brackets->negated = true;
        return;
    }
    brackets->depth += (symbol == '[') - (symbol == ']' && brackets->length > 0);
    brackets->length++;
}

static void put_outside_brackets(struct slice character, struct buffer *out)
{
    char symbol = character.data[0];
    if (symbol == '%') {
        buffer_put_string(out, ".*");
    } else if (symbol == '_') {
        buffer_put_byte(out, '.');
    } else if (symbol == '(') {
        buffer_put_string(out, "(?:");
    } else {
        if (strchr("\\.^$", symbol))
            buffer_put_byte(out, '\\');
        buffer_put_slice(out, character);
    }
}

bool like_similar_to_regex(struct slice pattern, struct slice escape, struct buffer *out,
                           struct error *error)
{
    /* Escaped quotes mark what substring() returns. What precedes it matches as little as it can.
     */
    static const char *const separators[] = {"){1,1}?(", "){1,1}(?:"};
    size_t quotes = 0;
    struct brackets brackets = {0};
    buffer_put_string(out, "^(?:");
    while (pattern.size) {
        struct slice character = text_take_character(&pattern);
        if (!slice_equal(character, escape)) {
            if (brackets.depth) {
                put_in_brackets(&brackets, character, out);
            } else {
                put_outside_brackets(character, out);
                brackets = (struct brackets){.depth = character.data[0] == '['};
            }
        } else if (!brackets.depth && text_take_prefix(&pattern, "\"")) {
            if (quotes == COUNT_OF(separators))
                return FAIL(error, ERROR_DATA,
                            "SQL regular expression may not contain more than two "
                            "escape-double-quote separators");
            buffer_put_string(out, separators[quotes++]);
        } else if (pattern.size) {
            buffer_put_byte(out, '\\');
            buffer_put_slice(out, text_take_character(&pattern));
            brackets.length++;
        }
    }
    buffer_put_string(out, ")$");
    return true;
}
