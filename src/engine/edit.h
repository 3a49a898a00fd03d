/* What a run does about the differences between its pipeline and the stored one. They are compared
 * by meaning, so layout, comments, paths and settings are free to change. */
#pragma once

#include "engine/definition.h"
#include "engine/record.h"

/* What becomes of one of the definition's relations. */
struct verdict {
    struct relation_record *stored; /* the one of that name, if it had state */
    bool is_new;                    /* it starts without state */
    bool is_rebuilt;   /* the user named it or what it is computed from, and it starts anew */
    bool is_corrected; /* it starts anew unasked, since its first replies did not fit their type */
    bool is_unfilled;  /* as in the record */
    bool is_refused;

    /* Of a PostgreSQL source. */
    bool is_reloaded;    /* its table is loaded again, which its kept copies do not see */
    bool gains_columns;  /* that is why */
    bool keeps_position; /* it is new only because it gains or sheds its mirror */
};

struct edit {
    struct verdict *verdicts; /* by relation */
    bool resumes_fill;        /* one had begun, and goes on */
    struct buffer refusals;   /* a line or two for each */
    struct arena arena;
};

/* The stored relation whose state that one keeps, or NULL. */
static inline struct relation_record *edit_kept(const struct edit *edit, size_t relation)
{
    return edit->verdicts[relation].is_new ? NULL : edit->verdicts[relation].stored;
}

/* Refuses an edit that would change what stored state means, repeat an effect, or needs input that
 * is gone. The error is the first refusal. Changes nothing. Free the edit even if this fails. */
MUST_CHECK bool edit_judge(struct edit *edit, const struct definition *definition,
                           const struct record *stored, struct error *error);
void edit_free(struct edit *edit);

/* Makes the record that the run starts from. What it keeps is moved out of the stored record, whose
 * relations then have spaces only if those are to be dropped. */
MUST_CHECK bool edit_apply(const struct edit *edit, const struct definition *definition,
                           struct record *stored, struct record *record, struct error *error);

/* Describes for people an edit that was accepted or has refusals. */
void edit_describe(const struct edit *edit, const struct definition *definition,
                   const struct record *stored, struct buffer *out);

static inline bool relation_has_state(const struct relation *relation)
{
    return relation->kind != RELATION_VIEW;
}

const char *edit_connector_of(const struct definition *definition, const struct relation *relation);
