/* Making the text, bytea or jsonb that a function returns. */
#pragma once

#include "sql/function.h"

/* Gives the result `size` bytes for the caller to fill. NULL on failure. */
MUST_CHECK char *result_allocate(struct call *call, size_t size, struct value *result);

/* The parts, one after another. */
MUST_CHECK bool result_join(struct call *call, const struct slice *parts, size_t count,
                            struct value *result);

/* Frees the buffer. If it was `filled` without an error, its contents become the result. */
MUST_CHECK bool result_take(struct call *call, bool filled, struct buffer *buffer,
                            struct value *result);

/* An argument that is not NULL, as its cast to text gives it. */
MUST_CHECK bool result_text_of(struct call *call, const struct value *arguments, size_t index,
                               struct slice *text);
