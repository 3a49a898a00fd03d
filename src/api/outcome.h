/* From the library's conventions to those of pawl.h. */
#pragma once

#include "base/buffer.h"
#include "pawl.h"

/* NULL if `ok`, and otherwise a copy of the error for the caller. */
pawl_error *api_outcome(bool ok, const struct error *error);

/* The same, and on success gives the buffer's text to the caller. Empties the buffer. */
pawl_error *api_text_outcome(bool ok, struct buffer *text, char **result, struct error *error);
