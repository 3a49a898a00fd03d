/* What a run does about the differences between its pipeline and the stored one. They are compared
 * by meaning, so layout, comments, paths and settings are free to change. */
#pragma once

#include "engine/definition.h"
#include "engine/record.h"

struct edit {
    /* For each of the definition's relations: the stored one whose state it keeps, or NULL. */
    struct relation_record **kept;
    bool *is_rebuilt; /* it had state, and the user named it or what it is computed from */
    struct arena arena;
};

/* Refuses an edit that would change what stored state means, or needs input that is gone. Changes
 * nothing. Free the edit even if this fails. */
MUST_CHECK bool edit_judge(struct edit *edit, const struct definition *definition,
                           const struct record *stored, struct error *error);
void edit_free(struct edit *edit);

/* Makes the record that the run starts from. What it keeps is moved out of the stored record, whose
 * relations then have spaces only if those are to be dropped. */
MUST_CHECK bool edit_apply(const struct edit *edit, const struct definition *definition,
                           struct record *stored, struct record *record, struct error *error);
