/* Guesses a column's type from its values. It prefers types that later rows are unlikely to break.
 */
#pragma once

#include "format/field.h"

/* What people write for a missing value. */
#define GUESS_NULL_WORDS 9
extern const char *const guess_null_words[GUESS_NULL_WORDS];

/* A zeroed guess has seen nothing. */
struct guess {
    unsigned kinds;                      /* a bit for each kind of value that was seen */
    size_t null_words[GUESS_NULL_WORDS]; /* how often each was seen */

    /* Of the first values: how many there were, and how many of those a person would take for a
     * number or a date. */
    size_t sampled, figures;
    struct excerpt first_text; /* the first value that only text can hold, or empty */
};

void guess_add(struct guess *guess, struct field field, struct arena *scratch);

/* The type if the null word at that index, and no other, means NULL. Pass SIZE_MAX for none. */
enum type_id guess_type(const struct guess *guess, size_t null_word);

/* The type if every null word meant NULL. */
enum type_id guess_type_without_nulls(const struct guess *guess);

/* For a column of text that its owner may expect to compute with: a value that made it text.
 * Otherwise NULL. */
const char *guess_obstacle(const struct guess *guess, size_t null_word);
