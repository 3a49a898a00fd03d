/* What the files behind disk.h share. */
#pragma once

#include "base/file.h"
#include "base/thread.h"
#include "store/disk.h"

#include <rocksdb/c.h>

/* In shard 0 and space 0, so it sorts first. */
#define APPLIED_KEY ((struct slice){"\0\0\0\0\0applied", DISK_PREFIX_BYTES + 7})

/* One opening of the database, which lasts until its last user lets go. */
struct handle {
    struct disk *disk;
    rocksdb_t *database;
    rocksdb_column_family_handle_t *family;
    bool writable;
    atomic_size_t users;
};

struct disk {
    char *folder;
    rocksdb_options_t *options;
    rocksdb_readoptions_t *read_options;
    rocksdb_cache_t *cache;
    size_t cache_bytes;
    atomic_bool has_used_cache;
    uint64_t applied_run;
    bool needs_reopening;   /* after an error, RocksDB refuses writes until it is opened again */
    atomic_bool has_writer; /* a writable handle is open, perhaps only for a reader's sake */
    struct monitor monitor;
    struct handle *handle; /* under the monitor; NULL while there is no database */
};

/* Takes over RocksDB's message, which is NULL on success. */
MUST_CHECK bool disk_succeeded(const struct disk *disk, char *message, struct error *error);

/* NULL while there is no database. */
struct handle *disk_acquire(struct disk *disk);
void disk_release(struct handle *handle);
/* Readers of the handle before keep it, and all its files open, for as long as they need. */
MUST_CHECK bool disk_reopen(struct disk *disk, bool writable, struct error *error);

/* Of the file that is being ingested. */
struct path disk_incoming_path(const struct disk *disk);
