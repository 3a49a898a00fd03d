/* The syntax of one line of JSON Lines: RFC 8259, less what PostgreSQL's text cannot hold (\u0000
 * and lone surrogates). It builds nothing. The line's encoding is checked elsewhere. */
#pragma once

#include "format/field.h"

struct json_member {
    struct field key, value;
};

/* Walks the members of a record's object, and checks all of the line on the way. */
struct json_members {
    const char *start, *next, *end;
    bool is_done;
};

MUST_CHECK bool json_members_start(struct json_members *members, struct slice line,
                                   struct error *error);
/* Call it only until `is_done`. */
MUST_CHECK bool json_next_member(struct json_members *members, struct json_member *member,
                                 struct error *error);

/* Checks the value of a record's member. Returns where it ends, or NULL if it is malformed. */
const char *json_scan_member_value(const char *start, const char *line_end, struct field *value);

/* A value as it is written, with a string's quotes. */
static inline struct slice json_written(struct field value)
{
    size_t quotes = value.kind == FIELD_STRING;
    return (struct slice){value.text.data - quotes, value.text.size + 2 * quotes};
}

/* Writes a checked string's text without its escapes, and returns the size, which is no more. */
size_t json_unescape(struct slice text, char *to);
