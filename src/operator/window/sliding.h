/* Moves a batch back through its rows' sliding windows, from the last that each row is in. */
#pragma once

#include "sql/plan.h"
#include "value/batch.h"

struct sliding {
    /* Without the rows whose time is NULL or infinite, which are in one group. */
    struct batch batch;
    const struct window_plan *window;
    size_t left;
};

MUST_CHECK bool sliding_start(struct sliding *sliding, const struct window_plan *window,
                              const struct batch *batch, size_t width, struct arena *arena,
                              struct error *error);
/* False once the batch has been in every window. */
bool sliding_next(struct sliding *sliding);
