/* What the JSON that describes a pipeline is built and read with. As in Jansson's constructors,
 * NULL stands for a failure to allocate, and is passed on. */
#pragma once

#include "base/buffer.h"

#include <jansson.h>

/* File names need not be UTF-8, and JSON must be, so bad bytes become U+FFFD. */
json_t *json_text(const char *text);
/* Takes over both, and gives the list back. */
json_t *json_appended(json_t *list, json_t *item);

/* These look up a path such as "checkpoint.id". What is missing reads as NULL, 0 or false. */
json_t *json_at(const json_t *json, const char *path);
json_int_t json_integer_at(const json_t *json, const char *path);
bool json_has_text(const json_t *json, const char *path, const char *text);

MUST_CHECK bool json_write(const json_t *json, struct buffer *out, struct error *error);
