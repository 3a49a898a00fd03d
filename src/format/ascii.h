/* Classes of bytes, whatever the locale, and slices cut by them. */
#pragma once

#include "base/core.h"

#include <strings.h>

static inline bool ascii_is_digit(int byte)
{
    return byte >= '0' && byte <= '9';
}

static inline bool ascii_is_letter(int byte)
{
    return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
}

static inline bool ascii_is_blank(int byte)
{
    return byte == ' ' || byte == '\t';
}

static inline bool ascii_is_line_end(int byte)
{
    return byte == '\n' || byte == '\r';
}

static inline struct slice span_between(const char *start, const char *end)
{
    return (struct slice){start, (size_t)(end - start)};
}

static inline struct slice span_after(struct slice text, size_t skipped)
{
    return (struct slice){text.data + skipped, text.size - skipped};
}

static inline struct slice span_trimmed(struct slice text)
{
    while (text.size && ascii_is_blank(text.data[0]))
        text = span_after(text, 1);
    while (text.size && ascii_is_blank(text.data[text.size - 1]))
        text.size--;
    return text;
}

/* Whether the text is this word, in any case. */
static inline bool span_is_word(struct slice text, const char *word)
{
    return text.size == strlen(word) && strncasecmp(text.data, word, text.size) == 0;
}

static inline size_t span_leading_digits(struct slice text)
{
    size_t count = 0;
    while (count < text.size && ascii_is_digit(text.data[count]))
        count++;
    return count;
}
