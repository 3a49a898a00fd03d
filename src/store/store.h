/* All keyed state: a cache for each shard, over RocksDB.
 *
 * During a step, workers use the shards. Everything else here is for the thread that runs the
 * steps, between them, except where a function says otherwise. A checkpoint goes: store_capture,
 * store_write_run, the commit, store_apply_run, store_persisted. */
#pragma once

#include "base/pool.h"
#include "store/shard.h"
#include "store/snapshot.h"

struct store;

struct store_config {
    const char *directory;
    uint64_t committed_run; /* the last one that a checkpoint names */
    size_t block_cache_bytes;
    size_t filter_bytes; /* the most for all shards; they count as part of the caches */
};

/* Changes nothing on disk. The store can give snapshots; call store_recover before anything else.
 */
MUST_CHECK struct store *store_open(const struct store_config *config, struct error *error);
/* Applies the committed run, if a crash came before that. */
MUST_CHECK bool store_recover(struct store *store, struct error *error);
void store_close(struct store *store);

struct shard *store_shard(struct store *store, size_t number);

/* Sets the time that is stamped on the keys that are used. */
void store_set_time(struct store *store, int64_t now_ms);

/* The spaces' keys are deleted with the next checkpoint. None may be in memory. */
MUST_CHECK bool store_drop(struct store *store, struct space_range spaces, struct error *error);

/* Forgets all that no applied run has, and unloads the rest. No run may be on its way to the disk.
 */
void store_forget(struct store *store);
/* The same as store_drop for all of a shard, if the disk has any of it. Nothing of the shard may be
 * in memory, or be put there before the next checkpoint. */
MUST_CHECK bool store_drop_shard(struct store *store, size_t shard, struct error *error);

/* The run that was captured and is not yet persisted, or NULL. */
const struct run *store_pending_run(const struct store *store);

/* Copies what has changed into a run, and gives the number that the checkpoint must name. */
MUST_CHECK bool store_capture(struct store *store, struct pool *pool, uint64_t *run_number,
                              struct error *error);
/* These two may run on another thread, beside steps, and may be tried again. */
MUST_CHECK bool store_write_run(const struct store *store, struct error *error);
MUST_CHECK bool store_apply_run(const struct store *store, struct error *error);
/* From now on, the captured keys may leave memory. */
void store_persisted(struct store *store);

/* The state as of the last run that was captured, or with `changes` as of now for those ranges. */
MUST_CHECK bool store_snapshot(struct store *store, struct pool *pool,
                               const struct key_range *changes, size_t range_count,
                               struct snapshot *snapshot, struct error *error);

struct store_usage {
    size_t bytes;             /* of the caches */
    size_t dirty_bytes;       /* of keys that no run has yet */
    size_t unpersisted_bytes; /* of keys that cannot leave memory */
    uint64_t loaded_keys, unpersisted_keys;
    uint64_t unloaded_keys; /* since the store was opened */
};

struct store_usage store_usage(const struct store *store);

/* Unloads the persisted keys that were used least recently, to get near `target_bytes`. */
MUST_CHECK bool store_shrink(struct store *store, struct pool *pool, size_t target_bytes,
                             struct error *error);
/* Gives the memory of unloaded keys back to the system, instead of keeping it for new ones. */
void store_release_memory(struct store *store);
/* RocksDB keeps the blocks that it has read, even of files that are gone, until others need the
 * room. */
void store_forget_blocks(struct store *store);
/* Unloads the persisted keys that have been idle for `idle_ms`, and wins back wasted space. */
MUST_CHECK bool store_tidy(struct store *store, struct pool *pool, uint32_t idle_ms,
                           struct error *error);
