/* The store at one moment: the disk, under the runs that it had not got yet. */
#pragma once

#include "store/disk.h"
#include "store/slots.h"

#define SNAPSHOT_MAX_RUNS 2

struct snapshot {
    struct disk_view *view;
    struct run *runs[SNAPSHOT_MAX_RUNS]; /* newest first; any may be NULL */
    /* If not NULL, it stands in for the shards of some slots. It is not closed with this one. */
    const struct snapshot *other;
    struct slots other_slots;
};

void snapshot_close(struct snapshot *snapshot);

/* The keys that a reader wants. */
struct key_range {
    uint32_t space;
    struct slice key; /* only this key, in the shard that it hashes to; NO_VALUE for all */
};

/* Walks a range shard by shard, and each shard in key order. */
struct scan {
    size_t shard;
    struct slice key, value; /* valid until the scan moves */
    bool at_end;

    const struct snapshot *snapshot;
    struct key_range range;
    size_t last_shard;
    struct slice start; /* in its first shard */
    struct buffer prefix, current;
    struct disk_cursor disk;
    struct run_cursor runs[SNAPSHOT_MAX_RUNS];
};

/* The scan stands before its first key. */
void scan_open(struct scan *scan, const struct snapshot *snapshot, struct key_range range);
/* Makes a scan of a whole space that has not moved yet skip all before that key, which must last
 * until it does. */
void scan_start_at(struct scan *scan, size_t shard, struct slice key);
MUST_CHECK bool scan_next(struct scan *scan, struct error *error);
void scan_close(struct scan *scan);
