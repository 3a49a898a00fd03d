/* jsonb, held as the text that PostgreSQL prints: keys sorted and unique, one space after each
 * comma and colon. Every function but jsonb_parse takes text in that form. */
#pragma once

#include "value/value.h"

#define JSON_MAX_DEPTH 256

/* Checks any JSON text, and gives its jsonb in the arena. */
MUST_CHECK bool jsonb_parse(struct slice json, struct arena *arena, struct slice *jsonb,
                            struct error *error);

int jsonb_compare(struct slice a, struct slice b);

/* Appends bytes, none of them zero, that are the same exactly when the values are equal. */
void jsonb_append_identity(struct slice jsonb, struct buffer *out);

/* What `->>` makes of a value: a string's contents, NULL for null, and otherwise its text. */
MUST_CHECK bool jsonb_to_text(struct slice jsonb, struct arena *arena, struct value *text,
                              struct error *error);

/* Walks an array. Elements point into it. */
struct jsonb_elements {
    struct slice rest;
};
/* Fails, as jsonb_array_elements does, on anything but an array. */
MUST_CHECK bool jsonb_elements_start(struct jsonb_elements *elements, struct slice jsonb,
                                     struct error *error);
bool jsonb_elements_next(struct jsonb_elements *elements, struct slice *element);

/* Appends text as a JSON string, with its quotes. */
void json_quote(struct slice text, struct buffer *out);
