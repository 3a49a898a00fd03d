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

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

/* Zero if none of a word's bytes is below the limit, which is at most 0x80. Otherwise its lowest
 * bit is in the first byte that is. */
static inline uint64_t any_byte_below(uint64_t word, uint8_t limit)
{
    return (word - EACH_BYTE(limit)) & ~word & EACH_BYTE(0x80);
}

static inline uint64_t any_byte_equal(uint64_t word, uint8_t byte)
{
    return any_byte_below(word ^ EACH_BYTE(byte), 1);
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
