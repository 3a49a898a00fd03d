/* The library's status document, parsed. docs/commands.md lists its fields. */
#pragma once

#include "console.h"

#include <jansson.h>

/* Reports a failure, and returns NULL for it. The caller frees the result with json_decref. */
json_t *status_parse(const char *json);

/* A field of an object: 0 or "" if it is missing. */
long long status_count(const json_t *object, const char *field);
const char *status_text(const json_t *object, const char *field);
