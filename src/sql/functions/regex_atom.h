/* Translates the parts of a regular expression that match one character. Classes and case are
 * spelled out, because under the C collation they cover only ASCII. */
#pragma once

#include "sql/functions/regex.h"

#include "base/buffer.h"

struct regex_source {
    struct slice rest;
    unsigned flags;
    struct buffer *out;
    struct error *error;
};

#define FAIL_REGEX(source, reason)                                                                 \
    FAIL((source)->error, ERROR_DATA, "invalid regular expression: %s", reason)

/* Reads a character, a dot, an escape or a list in brackets. */
MUST_CHECK bool regex_translate_atom(struct regex_source *source);
