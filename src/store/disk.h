/* RocksDB, which holds only checkpointed state and is changed only by applying runs. One thread
 * applies; any number read. */
#pragma once

#include "store/run.h"

struct disk;

/* Opening changes nothing. A missing folder reads as empty, with no run applied. */
MUST_CHECK struct disk *disk_open(const char *folder, size_t cache_bytes, struct error *error);
void disk_close(struct disk *disk);
void disk_empty_cache(struct disk *disk);
/* Only if no key was looked up since the last call. Each new file leaves its index in the cache,
 * even after the file is gone. */
void disk_empty_unused_cache(struct disk *disk);

/* The number of the last run that was applied. */
uint64_t disk_applied_run(const struct disk *disk);

/* Roughly, with each version of a key counted. */
uint64_t disk_estimate_keys(struct disk *disk);

/* Applies the next run, durably and all at once. May be tried again after a failure. */
MUST_CHECK bool disk_apply(struct disk *disk, const struct run *run, struct error *error);
/* A process that was killed may have left the last run applied, but not synced. */
MUST_CHECK bool disk_make_durable(struct disk *disk, struct error *error);

/* Fills a new disk with a stretch of another's keys: in order, each sized and followed by its sized
 * value. Open the disk again before it is used. */
MUST_CHECK bool disk_add_copied(struct disk *disk, struct slice keys, struct error *error);

/* Told each value, or NO_VALUE, which lives only for the call. */
typedef bool disk_receiver(void *context, size_t index, struct slice value, struct error *error);

/* Looks up keys that are sorted. */
MUST_CHECK bool disk_get_many(struct disk *disk, const struct slice *keys, size_t count,
                              disk_receiver *receive, void *context, struct error *error);

/* The disk as it was at one moment. It must be closed before the disk is. */
struct disk_view;
MUST_CHECK struct disk_view *disk_view_open(struct disk *disk, struct error *error);
void disk_view_close(struct disk_view *view);

/* Walks a view in key order, checking checksums. It must be closed before the view is. */
struct disk_cursor {
    struct rocksdb_iterator_t *iterator;
    const struct disk_view *view;
    struct slice key, value; /* valid until the cursor moves */
    bool at_end;
};

void disk_cursor_open(struct disk_cursor *cursor, const struct disk_view *view);
void disk_cursor_close(struct disk_cursor *cursor);
MUST_CHECK bool disk_cursor_seek(struct disk_cursor *cursor, struct slice from,
                                 struct error *error);
MUST_CHECK bool disk_cursor_next(struct disk_cursor *cursor, struct error *error);
