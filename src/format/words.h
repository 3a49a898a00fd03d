/* What the formats add to value/text.h. To them, only a space or a tab is blank. */
#pragma once

#include "value/text.h"

static inline bool ascii_is_blank(int byte)
{
    return byte == ' ' || byte == '\t';
}

static inline bool ascii_is_line_end(int byte)
{
    return byte == '\n' || byte == '\r';
}

static inline struct slice text_trim_blanks(struct slice text)
{
    while (text.size && ascii_is_blank(text.data[0]))
        text = text_after(text, 1);
    while (text.size && ascii_is_blank(text.data[text.size - 1]))
        text.size--;
    return text;
}

/* Whether the text is this word, in any case. */
static inline bool text_is_word(struct slice text, const char *word)
{
    return text.size == strlen(word) && text_equal_ignoring_case(text, slice_of(word));
}

static inline size_t text_leading_digits(struct slice text)
{
    return text_take_digits(&text).size;
}
