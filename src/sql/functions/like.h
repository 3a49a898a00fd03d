/* The patterns of LIKE and SIMILAR TO. */
#pragma once

#include "base/buffer.h"

enum like_mode {
    LIKE_TEXT,
    LIKE_IGNORING_CASE,
    LIKE_BYTES,
};

/* The pattern's escape is the backslash. */
MUST_CHECK bool like_match(enum like_mode mode, struct slice text, struct slice pattern,
                           bool *matches, struct error *error);

/* Both take an escape that is one character or empty. The first writes the pattern with the
 * backslash for its escape; the second writes it as a regular expression. */
void like_rewrite_escape(struct slice pattern, struct slice escape, struct buffer *out);
MUST_CHECK bool like_similar_to_regex(struct slice pattern, struct slice escape, struct buffer *out,
                                      struct error *error);
