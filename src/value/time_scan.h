/* Small steps for reading dates, zones and templates. All ASCII, whatever the process's locale. */
#pragma once

#include "base/buffer.h"
#include "value/text.h"

static inline bool is_punctuation(int c)
{
    return c > ' ' && c < 0x7f && !ascii_is_digit(c) && !ascii_is_letter(c);
}

/* The next byte, or zero at the end. */
static inline char scan_peek(const struct reader *text)
{
    return text->next < text->end ? *text->next : '\0';
}

/* Steps over `c` if that is next. */
static inline bool scan_byte(struct reader *text, char c)
{
    bool found = text->next < text->end && *text->next == c;
    if (found)
        text->next++;
    return found;
}

static inline struct slice scan_while(struct reader *text, bool (*belongs)(int))
{
    const char *start = text->next;
    while (belongs(scan_peek(text)))
        text->next++;
    return (struct slice){start, (size_t)(text->next - start)};
}

static inline struct slice scan_rest(const struct reader *text)
{
    return (struct slice){text->next, reader_left(text)};
}

/* Any number of digits; none give 0. The number stops growing once it is past 64 bits. */
int128 scan_digits(struct reader *text);
/* A point and any digits after it. Gives 0 if no point is next. */
double scan_fraction(struct reader *text);
/* Steps over `word`, in either case, if that is next. */
bool scan_word(struct reader *text, struct slice word);

/* Ignores case. The choices are in lower case, with a space between them. */
bool word_is_among(struct slice word, const char *choices);
