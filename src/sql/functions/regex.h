/* PostgreSQL's regular expressions, run by PCRE2. One thread at a time may use a regex. */
#pragma once

#include "base/error.h"

enum regex_flag {
    REGEX_IGNORE_CASE = 1,
    REGEX_DOT_SKIPS_NEWLINE = 2,
    REGEX_LINE_ANCHORS = 4,
    REGEX_EXPANDED = 8,
    REGEX_LITERAL = 16,
};

/* Applies one of PostgreSQL's option letters, such as i. False if it is not supported. */
MUST_CHECK bool regex_apply_option(char letter, unsigned *flags);

struct regex;

MUST_CHECK struct regex *regex_compile(struct slice pattern, unsigned flags, struct error *error);
void regex_destroy(struct regex *regex);
bool regex_is_compiled_from(const struct regex *regex, struct slice pattern, unsigned flags);
size_t regex_group_count(const struct regex *regex);

/* How much a search must find out. Each costs more than the one before. */
enum regex_detail {
    REGEX_WHETHER,
    REGEX_EXTENT,
    REGEX_GROUPS,
};

/* Looks for the first match at or after a byte offset. Too much work is an ERROR_DATA. */
MUST_CHECK bool regex_search(struct regex *regex, struct slice text, size_t offset,
                             enum regex_detail detail, bool *found, struct error *error);

/* What a group took in the latest match; group 0 is the whole. The data is NULL if the group does
 * not exist or took no part. */
struct slice regex_group(const struct regex *regex, size_t number);
