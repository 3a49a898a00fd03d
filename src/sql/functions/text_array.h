/* The literal of a text[] with one dimension, such as {a,"b c",NULL}, which jsonb takes as a path.
 */
#pragma once

#include "value/value.h"

struct text_array {
    struct value *elements;
    size_t count;
};

/* The elements are in the arena. */
MUST_CHECK bool text_array_parse(struct slice literal, struct arena *arena,
                                 struct text_array *array, struct error *error);
