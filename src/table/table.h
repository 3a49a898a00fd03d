/* A table that is being written. Its rows live in a space of the store, where an operator puts
 * them; the table keeps the changelog that makes those writes visible, and undoes them. */
#pragma once

#include "store/publisher.h"
#include "table/changelog.h"

struct table_options {
    size_t buckets;
    uint64_t retention_bytes;
    int64_t retention_ms;           /* of the changelog; -1 for none */
    int64_t partition_retention_ms; /* -1 for none */
};

struct table_config {
    const char *folder; /* of its changelog; NULL if it has none, since it shows only checkpoints */
    const struct layout *layout;
    struct table_options options;
    struct table_progress *progress; /* starts at the baseline, and is moved along */
    struct publisher *publisher;
    size_t lane_count;
    uint64_t shown_end; /* see table_show_up_to */
    bool is_new;        /* no checkpoint has it */
};

/* Lanes write side by side, so each has its own lines in the CPU's cache. */
struct table_lane {
    _Alignas(64) struct buffer record;
};

struct table {
    const struct layout *layout;
    struct table_options options;
    struct table_progress *progress;
    struct publisher *publisher;
    struct log_writer log;
    size_t lane_count;
    struct table_lane lanes[];
};

/* Opens a table at its baseline. Whatever the changelog shows beyond that is undone, durably, in
 * about `memory_bytes`. Adds the keys that were undone to *undone_keys. The publisher must be
 * stopped before the table is closed, even if this fails and leaves one in *table. */
MUST_CHECK bool table_open(const struct table_config *config, size_t memory_bytes,
                           struct table **table, uint64_t *undone_keys, struct error *error);
void table_close(struct table *table);

/* How much of the changelog may pile up above a baseline, where retention cannot cut it. */
static inline uint64_t table_log_limit(const struct table *table)
{
    return MAX(table->options.retention_bytes, MIB);
}

/* The changelog up to now. It can be read once that is published. */
static inline struct changelog_place table_place(const struct table *table)
{
    uint64_t end = table->progress->log_end;
    return (struct changelog_place){table->log.folder, table->layout, end, end};
}

/* Between two flushes, all changes of one key must come from one lane. */
static inline void table_log(struct table *table, size_t lane, const struct change *change)
{
    if (table->log.folder)
        changelog_add(&table->lanes[lane].record, change);
}

/* Hands the lanes' changes to the publisher, which holds them until it is told to release. */
MUST_CHECK bool table_flush(struct table *table, struct error *error);
/* Keeps the changelog past this position from its followers, or with UINT64_MAX nothing. */
MUST_CHECK bool table_show_up_to(struct table *table, uint64_t end, struct error *error);
