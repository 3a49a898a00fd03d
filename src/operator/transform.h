/* The operators that keep no state: filter, project and unnest. One thread at a time. */
#pragma once

#include "sql/evaluate.h"
#include "sql/plan.h"

struct transform;

MUST_CHECK struct transform *transform_create(const struct plan *plan, struct error *error);
/* Computes a source's generated columns. */
MUST_CHECK struct transform *transform_create_generator(const struct relation *source,
                                                        struct error *error);
/* Passes rows on, and fails those with a NULL in a column that is NOT NULL. */
MUST_CHECK struct transform *transform_create_guard(struct schema schema, struct error *error);
void transform_destroy(struct transform *transform);

/* Takes a batch, which must stay until its output is used up. Rows that fail are added to the
 * faults and left out. */
MUST_CHECK bool transform_start(struct transform *transform, const struct batch *input,
                                struct arena *arena, struct faults *faults, struct error *error);

struct transformed {
    struct batch batch;
    const uint16_t *origins; /* the input row of each row; NULL if that is the same row */
};

/* The next rows, in the arena. No rows means that the input is used up. */
MUST_CHECK bool transform_next(struct transform *transform, struct arena *arena,
                               struct transformed *output, struct error *error);
