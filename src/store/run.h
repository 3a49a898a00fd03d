/* A run: the keys that changed between two checkpoints, in the disk's order. It is read-only once
 * filled, and any thread may hold a reference. */
#pragma once

#include "store/cache.h"

#include <stdatomic.h>

struct run {
    atomic_size_t references;
    uint64_t number;
    struct buffer dropped;        /* of struct space_range: spaces that end with this run */
    struct buffer dropped_shards; /* a byte for each that is emptied */
    struct buffer parts[SHARD_COUNT];
};

MUST_CHECK struct run *run_create(uint64_t number, struct error *error);
struct run *run_retain(struct run *run);
void run_release(struct run *run);

/* Fills a shard's part from a buffer of entry pointers. Shards can be filled side by side. */
MUST_CHECK bool run_fill(struct run *run, size_t shard, const struct buffer *entries,
                         struct error *error);
size_t run_bytes(const struct run *run);

/* What the file has before the parts. */
MUST_CHECK bool run_encode_header(const struct run *run, struct buffer *header,
                                  struct error *error);
/* Writes and syncs the file, but not its folder. */
MUST_CHECK bool run_write(const struct run *run, const char *path, struct error *error);
MUST_CHECK struct run *run_read(const char *path, uint64_t number, struct error *error);

/* Walks one part. A zeroed cursor is ready to start. */
struct run_cursor {
    struct reader rest;
    struct buffer key;  /* as on disk */
    struct slice value; /* NO_VALUE for a deletion */
    bool at_end;
};

/* Moves to the part's first key that is not below `from`. Check `key` for failure afterwards. */
void run_cursor_seek(struct run_cursor *cursor, const struct run *run, size_t shard,
                     struct slice from);
void run_cursor_next(struct run_cursor *cursor);
