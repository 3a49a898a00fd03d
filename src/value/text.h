/* UTF-8 text under the C collation, where only ASCII characters have a case or a class. */
#pragma once

#include "base/core.h"

static inline bool ascii_is_digit(int byte)
{
    return byte >= '0' && byte <= '9';
}

static inline bool ascii_is_space(int byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static inline int ascii_lower(int byte)
{
    return byte >= 'A' && byte <= 'Z' ? byte + ('a' - 'A') : byte;
}

static inline int ascii_upper(int byte)
{
    return byte >= 'a' && byte <= 'z' ? byte - ('a' - 'A') : byte;
}

static inline bool ascii_is_letter(int byte)
{
    return ascii_lower(byte) != ascii_upper(byte);
}

/* -1 for anything but a hexadecimal digit. */
static inline int ascii_hex_value(int byte)
{
    if (ascii_is_digit(byte))
        return byte - '0';
    int lower = ascii_lower(byte);
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

static inline bool text_is_continuation(char byte)
{
    return ((uint8_t)byte & 0xc0) == 0x80;
}

/* The bytes in the character that starts with this one. */
static inline size_t text_character_size(char first)
{
    uint8_t byte = (uint8_t)first;
    return byte < 0xc0 ? 1 : byte < 0xe0 ? 2 : byte < 0xf0 ? 3 : 4;
}

static inline struct slice text_between(const char *start, const char *end)
{
    return (struct slice){start, (size_t)(end - start)};
}

static inline struct slice text_after(struct slice text, size_t bytes)
{
    return (struct slice){text.data + bytes, text.size - bytes};
}

static inline struct slice text_trim_spaces(struct slice text)
{
    while (text.size && ascii_is_space(text.data[0]))
        text = text_after(text, 1);
    while (text.size && ascii_is_space(text.data[text.size - 1]))
        text.size--;
    return text;
}

/* Drops a leading + or -, and tells whether it was a minus. */
static inline bool text_take_sign(struct slice *text)
{
    bool negative = text->size && text->data[0] == '-';
    if (negative || (text->size && text->data[0] == '+'))
        *text = text_after(*text, 1);
    return negative;
}

/* Splits off the digits that start the text. */
static inline struct slice text_take_digits(struct slice *text)
{
    struct slice digits = {text->data, 0};
    while (digits.size < text->size && ascii_is_digit(text->data[digits.size]))
        digits.size++;
    *text = text_after(*text, digits.size);
    return digits;
}

/* The first place where `part` occurs, or NULL. */
static inline const char *text_find(struct slice text, struct slice part)
{
    if (part.size == 0)
        return text.data;
    return text.size ? memmem(text.data, text.size, part.data, part.size) : NULL;
}

/* Splits off the first character of a text that has one. */
static inline struct slice text_take_character(struct slice *text)
{
    struct slice character = {text->data, MIN(text_character_size(text->data[0]), text->size)};
    *text = text_after(*text, character.size);
    return character;
}

/* Drops the prefix, if the text starts with it. */
static inline bool text_take_prefix(struct slice *text, const char *prefix)
{
    if (!slice_starts_with(*text, slice_of(prefix)))
        return false;
    *text = text_after(*text, strlen(prefix));
    return true;
}

/* Of the first character; 0 for an empty text. */
int32_t text_code_point(struct slice text);
/* In characters. */
size_t text_length(struct slice text);
/* The first `count` characters, or all if there are fewer. */
struct slice text_prefix(struct slice text, size_t count);
/* The bytes before the first that is zero or not UTF-8. */
size_t text_valid_size(struct slice bytes);
bool text_equal_ignoring_case(struct slice a, struct slice b);
