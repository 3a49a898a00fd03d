#include "store/store.h"

#include "base/file.h"
#include "store/envelope.h"
#include "store/manifest.h"

#include <inttypes.h>
#include <stdlib.h>

/* Less waste than this is not worth copying a shard for. */
#define TIDY_MIN_WASTE_BYTES (2 * PAGE_BYTES)

/* Workers write to neighbouring shards at once, so each has its own lines in the CPU's cache. */
struct store_shard {
    _Alignas(64) struct shard shard;
    size_t captured_bytes, captured_keys; /* in the pending run */
    size_t unloaded_keys;
};

struct store {
    struct store_shard shards[SHARD_COUNT];
    struct cache_commons commons;
    struct disk *disk;
    char *directory;
    uint64_t last_run;
    struct run *pending;          /* captured, and perhaps not applied yet */
    struct buffer dropped;        /* of struct space_range, for the next run */
    struct buffer dropped_shards; /* likewise, a byte each */
    size_t shrink_start;
};

/* Only one run is ever between its capture and its application, so one name serves all. */
static struct path run_path(const struct store *store)
{
    return path_of("%s/run", store->directory);
}

static bool open_disk(struct store *store, const struct store_config *config, struct error *error)
{
    struct path folder = path_of("%s/store", config->directory);
    if (!(store->directory = strdup(config->directory)))
        return FAIL_MEMORY(error);
    TRY(store->disk = disk_open(folder.text, config->block_cache_bytes, error));
    uint64_t applied = disk_applied_run(store->disk);
    if (applied == store->last_run)
        return true;

    struct path run = run_path(store);
    struct file_info info;
    TRY(path_describe(run.text, &info, error));
    if (applied + 1 != store->last_run || info.kind == FILE_MISSING)
        return FAIL_DAMAGED(error, folder.text,
                            "the checkpoint needs run %" PRIu64 ", but %s leads to run %" PRIu64
                            ", and %s does not bridge them",
                            store->last_run, manifest_path(folder.text).text, applied, run.text);
    return (store->pending = run_read(run.text, store->last_run, error)) != NULL;
}

struct store *store_open(const struct store_config *config, struct error *error)
{
    struct store *store = aligned_alloc(_Alignof(struct store), sizeof *store);
    if (!store)
        return FAIL_MEMORY_NULL(error);
    memset(store, 0, sizeof *store);
    page_pool_init(&store->commons.pages);
    store->commons.epoch = 1;
    store->commons.filter_max_bytes = config->filter_bytes / SHARD_COUNT;
    store->last_run = config->committed_run;
    bool ok = open_disk(store, config, error);
    for (size_t number = 0; number < SHARD_COUNT; number++) {
        store->shards[number].shard = (struct shard){
            .cache.commons = &store->commons,
            .disk = store->disk,
            .number = number,
            .is_whole = config->committed_run == 0,
        };
    }
    if (!ok)
        store_close(store);
    return ok ? store : NULL;
}

bool store_recover(struct store *store, struct error *error)
{
    TRY(store_apply_run(store, error));
    store_persisted(store);
    /* A run that is left was not committed, or else RocksDB has it but may not have synced that. */
    struct path left = run_path(store);
    struct file_info info;
    TRY(path_describe(left.text, &info, error));
    return info.kind == FILE_MISSING ||
           (disk_make_durable(store->disk, error) && path_remove(left.text, error));
}

void store_close(struct store *store)
{
    if (!store)
        return;
    for (size_t number = 0; number < SHARD_COUNT; number++)
        cache_free(&store->shards[number].shard.cache);
    page_pool_destroy(&store->commons.pages);
    run_release(store->pending);
    disk_close(store->disk);
    buffer_free(&store->dropped);
    buffer_free(&store->dropped_shards);
    free(store->directory);
    free(store);
}

struct shard *store_shard(struct store *store, size_t number)
{
    return &store->shards[number].shard;
}

void store_set_time(struct store *store, int64_t now_ms)
{
    store->commons.now_ms = (uint32_t)now_ms;
}

bool store_drop(struct store *store, struct space_range spaces, struct error *error)
{
    buffer_append(&store->dropped, &spaces, sizeof spaces);
    return buffer_check(&store->dropped, error);
}

void store_forget(struct store *store)
{
    run_release(store->pending);
    store->pending = NULL;
    store->last_run = disk_applied_run(store->disk);
    buffer_clear(&store->dropped_shards);
    for (size_t number = 0; number < SHARD_COUNT; number++) {
        struct store_shard *shard = &store->shards[number];
        cache_free(&shard->shard.cache);
        *shard = (struct store_shard){
            .shard = {.cache.commons = &store->commons, .disk = store->disk, .number = number}};
    }
    store_release_memory(store);
}

bool store_drop_shard(struct store *store, size_t shard, struct error *error)
{
    struct disk_view *view = disk_view_open(store->disk, error);
    TRY(view);
    struct disk_cursor cursor;
    struct buffer first = {0};
    disk_cursor_open(&cursor, view);
    disk_key_append(shard, FIRST_SPACE, slice_of(""), &first);
    bool ok = buffer_check(&first, error) && disk_cursor_seek(&cursor, buffer_slice(&first), error);
    if (ok && !cursor.at_end && (uint8_t)cursor.key.data[0] == shard)
        buffer_put_byte(&store->dropped_shards, (int)shard);
    store->shards[shard].shard.is_whole = true;
    buffer_free(&first);
    disk_cursor_close(&cursor);
    disk_view_close(view);
    return ok && buffer_check(&store->dropped_shards, error);
}

const struct run *store_pending_run(const struct store *store)
{
    return store->pending;
}

/* Copying changed keys into a run: all of them, or those in some ranges. */
struct copy {
    struct store *store;
    struct run *run;
    const struct key_range *ranges;
    size_t range_count;
};

static bool is_wanted(const struct copy *copy, const struct entry *entry)
{
    for (size_t i = 0; i < copy->range_count; i++) {
        if (copy->ranges[i].space == entry->space)
            return true;
    }
    return !copy->ranges;
}

static void list_changes(const struct copy *copy, struct shard *shard, struct buffer *entries)
{
    if (copy->range_count == 1 && copy->ranges[0].key.data) {
        struct state_key key = state_key_of(copy->ranges[0].space, copy->ranges[0].key);
        const struct entry *entry = cache_find(&shard->cache, &key);
        if (entry)
            buffer_put_pointer(entries, entry);
        return;
    }
    cache_list_dirty(&shard->cache, entries);
    const struct entry **listed = BUFFER_ITEMS(entries, const struct entry *);
    size_t kept = 0;
    for (size_t i = 0; i < BUFFER_COUNT(entries, struct entry *); i++) {
        if (is_wanted(copy, listed[i]))
            listed[kept++] = listed[i];
    }
    entries->size = kept * sizeof(struct entry *);
}

static bool copy_shard(void *context, size_t worker, size_t number, struct error *error)
{
    (void)worker;
    const struct copy *copy = context;
    struct buffer entries = {0};
    list_changes(copy, store_shard(copy->store, number), &entries);
    bool ok = run_fill(copy->run, number, &entries, error);
    buffer_free(&entries);
    return ok;
}

bool store_capture(struct store *store, struct pool *pool, uint64_t *run_number,
                   struct error *error)
{
    assert(!store->pending);
    *run_number = store->last_run;
    if (!store_usage(store).dirty_bytes && !store->dropped.size && !store->dropped_shards.size)
        return true;
    struct copy copy = {.store = store, .run = run_create(store->last_run + 1, error)};
    if (!copy.run || !pool_run(pool, SHARD_COUNT, copy_shard, &copy, error)) {
        run_release(copy.run);
        return false;
    }
    for (size_t number = 0; number < SHARD_COUNT; number++) {
        struct store_shard *shard = &store->shards[number];
        shard->captured_bytes = shard->shard.cache.dirty_bytes;
        shard->captured_keys = shard->shard.cache.dirty_count;
        cache_forget_dirty(&shard->shard.cache);
    }
    copy.run->dropped = store->dropped;
    copy.run->dropped_shards = store->dropped_shards;
    store->dropped = store->dropped_shards = (struct buffer){0};
    store->pending = copy.run;
    store->commons.epoch++;
    *run_number = ++store->last_run;
    return true;
}

bool store_write_run(const struct store *store, struct error *error)
{
    /* After a failed sync the old file's contents are unknown, so each try makes a new one. */
    struct path path = run_path(store);
    return !store->pending ||
           (path_remove(path.text, error) && run_write(store->pending, path.text, error) &&
            folder_sync(store->directory, error));
}

bool store_apply_run(const struct store *store, struct error *error)
{
    if (!store->pending)
        return true;
    if (disk_applied_run(store->disk) < store->pending->number)
        TRY(disk_apply(store->disk, store->pending, error));
    struct path path = run_path(store);
    return path_remove(path.text, error);
}

void store_persisted(struct store *store)
{
    assert(disk_applied_run(store->disk) == store->last_run);
    run_release(store->pending);
    store->pending = NULL;
    store->commons.persisted_epoch = store->commons.epoch - 1;
    for (size_t number = 0; number < SHARD_COUNT; number++) {
        store->shards[number].captured_bytes = 0;
        store->shards[number].captured_keys = 0;
    }
}

bool store_snapshot(struct store *store, struct pool *pool, const struct key_range *changes,
                    size_t range_count, struct snapshot *snapshot, struct error *error)
{
    *snapshot = (struct snapshot){.runs[1] = run_retain(store->pending)};
    bool ok = (snapshot->view = disk_view_open(store->disk, error)) != NULL;
    if (ok && range_count) {
        struct copy copy = {store, run_create(0, error), changes, range_count};
        snapshot->runs[0] = copy.run;
        ok = copy.run && pool_run(pool, SHARD_COUNT, copy_shard, &copy, error);
    }
    if (!ok)
        snapshot_close(snapshot);
    return ok;
}

struct store_usage store_usage(const struct store *store)
{
    struct store_usage usage = {0};
    for (size_t number = 0; number < SHARD_COUNT; number++) {
        const struct store_shard *shard = &store->shards[number];
        const struct cache *cache = &shard->shard.cache;
        usage.bytes += cache_bytes(cache);
        usage.dirty_bytes += cache->dirty_bytes;
        usage.unpersisted_bytes += cache->dirty_bytes + shard->captured_bytes;
        usage.loaded_keys += cache->count - cache->absent_count;
        usage.unpersisted_keys += MIN(cache->dirty_count + shard->captured_keys, cache->count);
        usage.unloaded_keys += shard->unloaded_keys;
    }
    return usage;
}

static bool compact(struct store_shard *shard, uint32_t idle_ms, struct error *error)
{
    size_t unloaded = 0;
    bool ok = cache_compact(&shard->shard.cache, idle_ms, &unloaded);
    shard->unloaded_keys += unloaded;
    shard->shard.is_whole &= unloaded == 0;
    return ok || FAIL_MEMORY(error);
}

struct shrink {
    struct store *store;
    size_t median_bytes, target_bytes;
    atomic_size_t bytes;
};

/* Halving a few big shards costs far less copying than trimming them all. */
static bool shrink_shard(void *context, size_t worker, size_t turn, struct error *error)
{
    (void)worker;
    struct shrink *shrink = context;
    struct store *store = shrink->store;
    struct store_shard *shard = &store->shards[(store->shrink_start + turn) % SHARD_COUNT];
    struct cache *cache = &shard->shard.cache;
    size_t before = cache_bytes(cache);
    size_t unpersisted = cache->dirty_bytes + shard->captured_bytes;
    if (shrink->bytes <= shrink->target_bytes || before < shrink->median_bytes ||
        unpersisted > cache->page_bytes / 8 * 7)
        return true;
    TRY(compact(shard, cache_median_idle_ms(cache), error));
    shrink->bytes += cache_bytes(cache) - before;
    return true;
}

static int compare_sizes(const void *a, const void *b)
{
    return COMPARE(*(const size_t *)a, *(const size_t *)b);
}

/* Not the mean: beside one huge shard all others are below that, and would never shrink. */
static size_t median_shard_bytes(const struct store *store)
{
    size_t sizes[SHARD_COUNT];
    for (size_t number = 0; number < SHARD_COUNT; number++)
        sizes[number] = cache_bytes(&store->shards[number].shard.cache);
    qsort(sizes, SHARD_COUNT, sizeof *sizes, compare_sizes);
    return sizes[SHARD_COUNT / 2];
}

bool store_shrink(struct store *store, struct pool *pool, size_t target_bytes, struct error *error)
{
    size_t bytes = store_usage(store).bytes;
    struct shrink shrink = {store, median_shard_bytes(store), target_bytes, bytes};
    store->shrink_start += SHARD_COUNT / 3;
    return pool_run(pool, SHARD_COUNT, shrink_shard, &shrink, error);
}

void store_release_memory(struct store *store)
{
    page_pool_release(&store->commons.pages);
}

void store_forget_blocks(struct store *store)
{
    disk_empty_cache(store->disk);
}

struct tidy {
    struct store *store;
    uint32_t idle_ms;
    atomic_bool unloaded_any;
};

static bool tidy_shard(void *context, size_t worker, size_t number, struct error *error)
{
    (void)worker;
    struct tidy *tidy = context;
    struct store_shard *shard = &tidy->store->shards[number];
    const struct cache *cache = &shard->shard.cache;
    bool has_idle = cache->count && cache->commons->now_ms - cache->oldest_use_ms >= tidy->idle_ms;
    bool is_wasteful = cache->waste_bytes > MAX(cache->page_bytes / 2, TIDY_MIN_WASTE_BYTES);
    if (has_idle)
        tidy->unloaded_any = true;
    return !(has_idle || is_wasteful) || compact(shard, tidy->idle_ms, error);
}

bool store_tidy(struct store *store, struct pool *pool, uint32_t idle_ms, struct error *error)
{
    struct tidy tidy = {.store = store, .idle_ms = idle_ms};
    TRY(pool_run(pool, SHARD_COUNT, tidy_shard, &tidy, error));
    disk_empty_unused_cache(store->disk);
    if (tidy.unloaded_any)
        store_release_memory(store);
    return true;
}
