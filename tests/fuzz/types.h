/* Types by short names, so that an input can choose them, and what holds for all their values. */
#pragma once

#include "value/value.h"

/* A column of each type, named after it, and some more with modifiers. */
extern const struct schema every_type;

/* NULL if no column of those has the name. */
const struct type *type_named(struct slice name);

/* The value prints as valid text, from which its type's input function makes it again. */
void check_text_form(struct type type, const struct value *value);
