/* The records of a table's changelog. Each holds changes in the order in which they happened, and
 * says at which offsets their buckets stood before. */
#pragma once

#include "store/log.h"
#include "table/progress.h"
#include "table/router.h"

struct change {
    struct slice key;
    struct slice before, after; /* images, or NO_VALUE */
    bool is_undo;
};

/* How many offsets a change takes: one for each row that it retracts or inserts. */
uint64_t change_length(const struct layout *layout, const struct change *change);

/* Adds to a record, which starts as an empty buffer. */
void changelog_add(struct buffer *record, const struct change *change);
/* Gives the record's changes their offsets, and moves the progress past them. A partition that it
 * makes gets `new_buckets`. */
MUST_CHECK bool changelog_seal(struct buffer *record, const struct layout *layout,
                               size_t new_buckets, struct table_progress *progress,
                               struct error *error);

struct changelog_place {
    const char *folder;
    const struct layout *layout;
    uint64_t durable; /* see log_reader_open */
    uint64_t limit;   /* where to stop; UINT64_MAX reads all that there is */
};

/* Finds each change's partition in a progress. */
struct locator {
    struct router router;
    struct table_progress *progress;
    struct partition *partition; /* of the last change */
};

struct changelog_reader {
    struct log_reader log;
    uint64_t limit;
    struct locator locator;
    uint64_t record_position;
    struct reader changes; /* what is left of that record */

    /* The last change that was read. It is valid until the next. */
    struct change change;
    size_t bucket;
    uint64_t offset;
    bool at_end;
};

/* Reads from the progress's `log_end`, where UINT64_MAX is the oldest record there is, and moves
 * the progress along. Offsets that do not follow on are damage, and so is a changelog without a
 * segment. Close the reader even if this fails. */
MUST_CHECK bool changelog_open(struct changelog_reader *reader, struct changelog_place place,
                               struct table_progress *progress, struct error *error);
MUST_CHECK bool changelog_next(struct changelog_reader *reader, struct error *error);
void changelog_close(struct changelog_reader *reader);

/* Moves the progress to the end of the place. */
MUST_CHECK bool changelog_catch_up(struct changelog_place place, struct table_progress *progress,
                                   struct error *error);
