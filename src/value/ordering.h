/* Values as bytes that sort as ORDER BY does, and are the same exactly when the values tie. None
 * starts another, so those of several columns are simply joined. They cannot be read back. */
#pragma once

#include "value/value.h"

/* A numeric whose type has a scale must have that scale. */
void ordering_append(struct type type, const struct value *value, bool descending, bool nulls_first,
                     struct buffer *out);
