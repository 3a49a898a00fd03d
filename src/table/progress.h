/* How far a table's changelog has got: its partitions, and the end offset of each of their buckets.
 * In a checkpoint or a producer's token, this is a baseline to which the table can be undone. */
#pragma once

#include "base/buffer.h"

#define TABLE_MAX_BUCKETS ((size_t)4096)
#define TABLE_MAX_PARTITIONS ((size_t)100000)

struct partition {
    char *name;
    /* The position of the record that first wrote to it. A partition that is dropped and made again
     * is another one, whose offsets start at zero. */
    uint64_t born_at;
    size_t bucket_count;   /* fixed when the partition is made */
    uint64_t listed_until; /* 1 + the position of the last record that lists it; not saved */
    uint64_t end_offsets[];
};

/* A zeroed one is that of a new table. */
struct table_progress {
    uint64_t log_end;
    uint64_t appended_rows;
    struct partition **partitions; /* by name */
    size_t partition_count, partition_capacity;
};

void progress_free(struct table_progress *progress);
/* Replaces what `to` held, unless it fails. */
MUST_CHECK bool progress_copy(const struct table_progress *from, struct table_progress *to,
                              struct error *error);
void progress_save(const struct table_progress *progress, struct buffer *out);
MUST_CHECK bool progress_load(struct reader *reader, struct table_progress *progress,
                              struct error *error);

/* NULL if there is none. */
struct partition *progress_find(const struct table_progress *progress, struct slice name);
/* Makes a partition with empty buckets, in place of any that has the name. */
MUST_CHECK struct partition *progress_add(struct table_progress *progress, struct slice name,
                                          uint64_t born_at, size_t bucket_count,
                                          struct error *error);
void progress_remove(struct table_progress *progress, struct slice name);

/* As both a saved progress and a changelog's record list it. */
void partition_save(const struct partition *partition, struct buffer *out);

/* The one mapping of a key to its bucket, for writes, undo and readers alike. */
size_t partition_bucket_of(const struct partition *partition, struct slice key);
