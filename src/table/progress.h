/* How far a table's changelog has got: its partitions, and the end offset of each of their buckets.
 * In a checkpoint, this is the baseline to which the table is undone. */
#pragma once

#include "base/buffer.h"

#define TABLE_MAX_BUCKETS ((size_t)4096)

struct partition {
    char *name;
    size_t bucket_count; /* fixed when the partition is made */
    uint64_t *end_offsets;
};

/* A zeroed one is that of a new table. */
struct table_progress {
    uint64_t log_end;
    uint64_t appended_rows;
    struct partition *partitions; /* by name */
    size_t partition_count;
};

void progress_free(struct table_progress *progress);
MUST_CHECK bool progress_copy(const struct table_progress *from, struct table_progress *to,
                              struct error *error);
void progress_save(const struct table_progress *progress, struct buffer *out);
MUST_CHECK bool progress_load(struct reader *reader, struct table_progress *progress,
                              struct error *error);

/* NULL if there is none. */
struct partition *progress_find(const struct table_progress *progress, struct slice name);
/* Finds a partition, or makes it with that many buckets. Others may move. */
MUST_CHECK struct partition *progress_ensure(struct table_progress *progress, struct slice name,
                                             size_t bucket_count, struct error *error);

/* The one mapping of a key to its bucket, for writes, undo and readers alike. */
size_t partition_bucket_of(const struct partition *partition, struct slice key);
