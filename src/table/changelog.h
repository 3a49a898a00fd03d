/* The records of a table's changelog. Each holds changes in the order in which they happened, and
 * says which offsets they took in which buckets. */
#pragma once

#include "store/log.h"
#include "table/layout.h"
#include "table/progress.h"

struct change {
    struct slice key;
    struct slice before, after; /* images, or NO_VALUE */
    bool is_undo;
};

/* How many offsets a change takes: one for each row that it retracts or inserts. */
uint64_t change_length(const struct layout *layout, const struct change *change);

/* Adds to a record, which starts as an empty buffer. */
void changelog_add(struct buffer *record, const struct change *change);
/* Gives the record's changes their offsets, and moves the progress past them. */
MUST_CHECK bool changelog_seal(struct buffer *record, const struct layout *layout,
                               struct table_progress *progress, struct error *error);

struct changelog_reader {
    struct log_reader log;
    const struct layout *layout;
    struct table_progress *progress;
    struct reader changes;

    /* The last change that was read. It is valid until the next. */
    struct change change;
    const struct partition *partition;
    size_t bucket;
    uint64_t offset;
    bool at_end;
};

/* Reads from the progress's end, or with `from_start` from the oldest record there is, and moves
 * the progress along. Offsets that do not follow on are damage. See log_reader_open for `durable`.
 */
MUST_CHECK bool changelog_open(struct changelog_reader *reader, const char *folder,
                               const struct layout *layout, struct table_progress *progress,
                               bool from_start, uint64_t durable, struct error *error);
MUST_CHECK bool changelog_next(struct changelog_reader *reader, struct error *error);
void changelog_close(struct changelog_reader *reader);

/* Moves the progress from a checkpoint's to the end of what was written after it. */
MUST_CHECK bool changelog_catch_up(const char *folder, const struct layout *layout,
                                   struct table_progress *progress, struct error *error);
