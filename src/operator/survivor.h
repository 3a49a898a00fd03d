/* In a cluster or after a join, a row and the one that replaces it may come from different shards,
 * in either order. This stage stands before whatever keeps rows by key, so that a late retraction
 * cannot delete the newer row. It keeps each key's rows until they are retracted, and shows the
 * last that came. */
#pragma once

#include "operator/stage.h"

/* Whether the plan's rows need it, to be kept by the plan's own key. */
bool survivor_is_needed(const struct plan *plan);
/* Whether one INSERT of a table or sink does. Its rows are scattered if they come through a cluster
 * or a join. */
bool survivor_is_needed_by(const struct relation *keeper, const struct plan *insert,
                           bool is_scattered);
/* Whether a plan itself has a join that scatters rows. It may be NULL. */
bool survivor_finds_join(const struct plan *plan);

/* The layout is keyed as the keeper is. */
MUST_CHECK struct stage *survivor_create(const struct stage_config *config, struct error *error);
