/* The encodings that files come in, and their conversion to UTF-8. */
#pragma once

#include "format/choices.h"

/* Bytes in a code unit. Every character of JSON's and CSV's syntax is one unit. */
static inline size_t encoding_width(enum encoding encoding)
{
    return encoding == ENCODING_UTF16_LE || encoding == ENCODING_UTF16_BE ? 2 : 1;
}

static inline int encoding_unit(enum encoding encoding, const char *at)
{
    const uint8_t *bytes = (const uint8_t *)at;
    if (LIKELY(encoding_width(encoding) == 1))
        return bytes[0];
    return encoding == ENCODING_UTF16_LE ? bytes[0] | bytes[1] << 8 : bytes[0] << 8 | bytes[1];
}

/* What a byte-order mark or the zero bytes of UTF-16 show, else ENCODING_OPEN. */
enum encoding encoding_of_start(struct slice start, size_t *mark_bytes);

/* UTF-8 or Windows-1252, whichever explains more of the bytes, or ENCODING_OPEN for ASCII. */
enum encoding encoding_guess(struct slice bytes);

bool encoding_is_ascii(struct slice bytes);

/* Whether the bytes are valid text as they stand. */
bool encoding_needs_no_conversion(enum encoding encoding, struct slice bytes);

/* The bytes as valid text: themselves if they are, else a conversion in the arena. */
MUST_CHECK bool encoding_to_text(enum encoding encoding, struct slice bytes, struct arena *arena,
                                 struct slice *text, struct error *error);

/* Appends the bytes as valid text, with U+FFFD for whatever is not a character. */
void encoding_append_repaired(enum encoding encoding, struct slice bytes, struct buffer *out);
