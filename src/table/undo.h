/* Undo recovery. The store holds only checkpointed rows, but readers of the changelog may have seen
 * later ones. Undo appends the changes that take each such key back to the baseline. */
#pragma once

#include "table/table.h"

/* The baseline does not move, so after another crash this gives the same rows again. */
MUST_CHECK bool undo_to_baseline(struct table *table, const struct table_progress *baseline,
                                 size_t memory_bytes, uint64_t *undone_keys, struct error *error);
