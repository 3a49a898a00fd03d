/* Undo recovery: the changes that take each key of a table back to a baseline. A key's first change
 * after the baseline shows its old row, or that it had none. The baseline does not move, so after
 * another crash the same rows are found again. */
#pragma once

#include "store/key_map.h"
#include "table/changelog.h"

struct undo {
    struct change change; /* valid until the next */
    bool at_end;

    struct changelog_place place;
    const struct table_progress *baseline;
    /* A pass finds the keys whose hash leaves its number less one when divided by `passes`. */
    uint64_t pass, passes;
    struct key_map keys;
    struct arena arena;
    size_t next_slot;
};

/* Looks at the changelog up to the place's `durable`, in about `memory_bytes`. What the place and
 * the baseline point to must outlive it. */
void undo_open(struct undo *undo, struct changelog_place place,
               const struct table_progress *baseline, size_t memory_bytes);
MUST_CHECK bool undo_next(struct undo *undo, struct error *error);
void undo_close(struct undo *undo);
