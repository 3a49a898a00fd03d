/* jsonb, held as the text that PostgreSQL prints: keys sorted and unique, one space after each
 * comma and colon. Every function but jsonb_parse takes text in that form. */
#pragma once

#include "value/value.h"

#define JSON_MAX_DEPTH 256

/* Checks any JSON text, and gives its jsonb in the arena. */
MUST_CHECK bool jsonb_parse(struct slice json, struct arena *arena, struct slice *jsonb,
                            struct error *error);

/* In the order in which they sort. */
enum jsonb_kind {
    JSONB_NULL,
    JSONB_STRING,
    JSONB_NUMBER,
    JSONB_BOOLEAN,
    JSONB_ARRAY,
    JSONB_OBJECT,
};

enum jsonb_kind jsonb_kind_of(struct slice jsonb);
/* As jsonb_typeof gives it. */
const char *jsonb_kind_name(enum jsonb_kind kind);

int jsonb_compare(struct slice a, struct slice b);

/* The order of an object's keys, which are given with their quotes: shorter ones come first. */
int jsonb_compare_keys(struct slice a, struct slice b);

/* Reads a string's text byte by byte, starting after its opening quote. -1 at the end. */
int jsonb_string_next(const char **next);

/* Whether a string, given with its quotes, holds this text. */
bool jsonb_string_equals(struct slice string, struct slice text);

/* The operator @>. */
bool jsonb_contains(struct slice whole, struct slice part);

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

/* One member of an object, or one element of an array. Both parts point into the container. */
struct jsonb_item {
    struct slice key; /* with its quotes; empty in an array */
    struct slice value;
};

/* Starts a walk over either kind of container. */
struct jsonb_elements jsonb_items_of(struct slice container);
bool jsonb_items_next(struct jsonb_elements *elements, struct jsonb_item *item);
size_t jsonb_item_count(struct slice container);

/* Appends text as a JSON string, with its quotes. */
void json_quote(struct slice text, struct buffer *out);
/* The same without the quotes. */
void json_escape(struct slice text, struct buffer *out);
