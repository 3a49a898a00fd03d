/* Runs expressions over batches. An expression is read-only and shared; an evaluator holds what
 * one thread needs to run a list of them. */
#pragma once

#include "value/batch.h"

struct expression;
struct evaluator;

/* The rows for which an expression failed, such as by dividing by zero. Zeroed, it has none. */
struct faults {
    size_t count;
    const char **messages; /* by row; NULL for a good row. Allocated at the first fault. */
};

/* Keeps a row's first fault. The message is copied into the arena. */
MUST_CHECK bool faults_add(struct faults *faults, size_t row, const char *message,
                           struct arena *arena, struct error *error);

/* The expressions must outlive the evaluator. */
MUST_CHECK struct evaluator *evaluator_create(struct expression *const *expressions, size_t count,
                                              struct error *error);
void evaluator_destroy(struct evaluator *evaluator);

/* Sets results[i] to the column of expression i, valid at the input's selected rows. It is in the
 * arena, or is one of the input's columns, and must not be changed. A row that fails is added to
 * the faults, and its results mean nothing. Returns false only when the work cannot go on. */
MUST_CHECK bool evaluator_project(struct evaluator *evaluator, const struct batch *input,
                                  struct arena *arena, struct value **results,
                                  struct faults *faults, struct error *error);

/* Selects the rows for which the evaluator's one expression is true, and did not fail. */
MUST_CHECK bool evaluator_filter(struct evaluator *evaluator, const struct batch *input,
                                 struct arena *arena, struct selection *passed,
                                 struct faults *faults, struct error *error);
