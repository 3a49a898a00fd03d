/* Finds where an ordinary JSON value ends, and gives up on any other. None of these gets past a
 * line end, so they need no other bound; their loads may reach into the window's padding. */
#pragma once

#include "format/group.h"
#include "format/simd.h"

/* How many bytes, up to a vector, are printable ASCII other than a quote or a backslash. */
SIMD_FUNCTION static inline size_t skim_plain(const char *at)
{
    simd_bytes bytes = simd_load(at);
    return simd_first(~(uint64_t)simd_bits((bytes > ' ' - 1) ^ (bytes == '"') ^ (bytes == '\\')));
}

/* The closing quote of a string of plain bytes, or NULL for any other. */
SIMD_FUNCTION static inline const char *skim_string(const char *at)
{
    size_t count = skim_plain(at);
    while (UNLIKELY(at[count] != '"')) {
        if (count < SIMD_BYTES)
            return NULL;
        at += count;
        count = skim_plain(at);
    }
    return at + count;
}

/* The end of a short number without an exponent, or NULL for anything else. */
SIMD_FUNCTION static inline const char *skim_number(const char *at)
{
    /* This shifts the digits to the top of the signed range. */
    simd_bytes shifted = (simd_bytes)((simd_unsigned)simd_load(at) + (INT8_MAX - '9'));
    size_t sign_size = group_sign_size(at);
    uint64_t others = ~(simd_bits(shifted > INT8_MAX - 10) | sign_size);
    size_t size = simd_first(others);
    size_t most_digits = at[sign_size] == '0' ? 1 : SIMD_BYTES - 2;
    if (UNLIKELY(size == sign_size || size - sign_size > most_digits))
        return NULL;
    if (at[size] == '.') {
        size_t point = size;
        size = simd_first(others & (others - 1));
        if (UNLIKELY(size == point + 1 || size == SIMD_BYTES))
            return NULL;
    }
    return LIKELY((at[size] | 0x20) != 'e') ? at + size : NULL;
}

/* The end of an object or array of such strings and numbers, true, false and null, or NULL. */
SIMD_FUNCTION const char *skim_nested(const char *at);
