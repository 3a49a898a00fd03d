/* Rewrites PostgreSQL's regular expressions in PCRE2's syntax.
 *
 * The two also choose differently among possible matches. PCRE2 takes the first that backtracking
 * finds. PostgreSQL takes the longest (or, if the pattern prefers that, the shortest), and then
 * settles the extent of each part in the same way, from the left. */
#pragma once

#include "sql/functions/regex.h"

#include "base/buffer.h"

enum regex_preference {
    PREFER_NOTHING = 0,
    PREFER_LONG = 1,
    PREFER_SHORT = 2,
};

/* A capturing group of the translation. Part 0 is the whole match. */
struct regex_part {
    size_t parent;
    size_t group; /* its number in the original, or 0 */
    enum regex_preference length;
    enum regex_preference lead; /* for the last round of a repetition: of the rounds before it */
};

struct regex_translation {
    struct buffer pattern;
    struct buffer parts; /* of struct regex_part */
    size_t group_count;
    bool has_backreference;
    bool has_lazy_part;
    bool has_lookaround;
    /* Whether backtracking may meet the matches of one extent in another order than PostgreSQL
     * ranks them. */
    bool needs_ranking;
};

static inline struct regex_part *regex_parts(const struct regex_translation *translation)
{
    return (struct regex_part *)translation->parts.data;
}

static inline size_t regex_part_count(const struct regex_translation *translation)
{
    return translation->parts.size / sizeof(struct regex_part);
}

/* The part that is a group of the original, or 0. */
size_t regex_part_of_group(const struct regex_translation *translation, size_t group);

/* With `for_ranking`, everything whose length can vary is a part, and a callout ends the pattern.
 * Otherwise the parts are just the groups. Free the translation even on failure. */
MUST_CHECK bool regex_translate(struct slice pattern, unsigned flags, bool for_ranking,
                                struct regex_translation *translation, struct error *error);
void regex_translation_free(struct regex_translation *translation);
