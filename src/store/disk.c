/* RocksDB is opened read-only at first, and for writing only when there is something to apply. */
#include "store/culprit.h"
#include "store/disk_parts.h"
#include "store/envelope.h"
#include "store/manifest.h"

#include <stdlib.h>

/* At HEADER_LEVEL, RocksDB's LOG stays empty. A failed write to it would abort the process. */
static const char *const tuning = "create_if_missing=true;"
                                  "compaction_style=kCompactionStyleUniversal;"
                                  "level0_file_num_compaction_trigger=6;"
                                  "optimize_filters_for_hits=true;"
                                  "compression=kNoCompression;"
                                  "compaction_readahead_size=262144;"
                                  "max_background_jobs=2;"
                                  "max_file_opening_threads=1;"
                                  "max_manifest_file_size=4194304;"
                                  "allow_fallocate=false;"
                                  "skip_stats_update_on_db_open=true;"
                                  "stats_dump_period_sec=0;"
                                  "stats_persist_period_sec=0;"
                                  "info_log_level=HEADER_LEVEL;"
                                  "db_host_id=;"
                                  "keep_log_file_num=1;";

bool disk_succeeded(const struct disk *disk, char *message, struct error *error)
{
    if (!message)
        return true;
    if (slice_starts_with(slice_of(message), slice_of("IO error")) &&
        !strstr(message, "No such file")) {
        error_set_reported(error, message);
        error_set_place(error, "cannot use the store in %s", disk->folder);
    } else {
        /* RocksDB reports a missing table under the last name that it tried, which is LevelDB's. */
        char *extension = strstr(message, ".ldb: ");
        if (extension)
            copy_bytes(extension, ".sst", strlen(".sst"));
        error_set_damaged(error, disk->folder, "%s", message);
    }
    rocksdb_free(message);
    return false;
}

struct handle *disk_acquire(struct disk *disk)
{
    monitor_enter(&disk->monitor);
    struct handle *handle = disk->handle;
    if (handle)
        handle->users++;
    monitor_leave(&disk->monitor);
    return handle;
}

void disk_release(struct handle *handle)
{
    if (!handle || --handle->users > 0)
        return;
    rocksdb_column_family_handle_destroy(handle->family);
    rocksdb_close(handle->database);
    if (handle->writable)
        handle->disk->has_writer = false;
    free(handle);
}

struct path disk_incoming_path(const struct disk *disk)
{
    return path_of("%s/incoming", disk->folder);
}

static bool open_database(const struct disk *disk, const rocksdb_options_t *options,
                          struct handle *handle, struct error *error)
{
    const char *name = "default";
    char *message = NULL;
    handle->database =
        handle->writable
            ? rocksdb_open_column_families(options, disk->folder, 1, &name, &options,
                                           &handle->family, &message)
            : rocksdb_open_for_read_only_column_families(options, disk->folder, 1, &name, &options,
                                                         &handle->family, 0, &message);
    return disk_succeeded(disk, message, error);
}

/* When an ingestion fails to sync the MANIFEST, RocksDB deletes the file that the MANIFEST now
 * names. This opens the last state whose files are all there; APPLIED_KEY tells if that will do. */
static bool open_before_failed_ingestion(const struct disk *disk, struct handle *handle,
                                         struct error *error)
{
    struct path incoming = disk_incoming_path(disk);
    struct file_info info;
    TRY(path_describe(incoming.text, &info, error) && info.kind != FILE_MISSING);
    /* It would try each manifest, newest first, and use freed memory after one that fails. */
    TRY(manifest_remove_others(disk->folder, error));
    char *message = NULL;
    rocksdb_options_t *options = rocksdb_options_create();
    rocksdb_get_options_from_string(disk->options, "best_efforts_recovery=true", options, &message);
    bool ok = disk_succeeded(disk, message, error) && open_database(disk, options, handle, error);
    rocksdb_options_destroy(options);
    return ok;
}

bool disk_reopen(struct disk *disk, bool writable, struct error *error)
{
    struct handle *handle = calloc(1, sizeof *handle);
    if (!handle)
        return FAIL_MEMORY(error);
    handle->disk = disk;
    handle->writable = writable;
    if (!open_database(disk, disk->options, handle, error) &&
        !(error->kind == ERROR_DAMAGED && open_before_failed_ingestion(disk, handle, error))) {
        free(handle);
        return false;
    }
    handle->users = 1;
    if (writable)
        disk->has_writer = true;
    monitor_enter(&disk->monitor);
    struct handle *before = disk->handle;
    disk->handle = handle;
    monitor_leave(&disk->monitor);
    disk_release(before);
    return true;
}

static bool configure(struct disk *disk, size_t cache_bytes, struct error *error)
{
    char *message = NULL;
    rocksdb_options_t *defaults = rocksdb_options_create();
    disk->options = rocksdb_options_create();
    disk->read_options = rocksdb_readoptions_create();
    rocksdb_get_options_from_string(defaults, tuning, disk->options, &message);
    rocksdb_options_destroy(defaults);
    /* A file's index and filter are in memory while a compaction writes it. */
    rocksdb_options_set_target_file_size_base(disk->options, MAX(2 * cache_bytes, 8 * MIB));

    /* Indexes and filters are cut into blocks and cached, so that they too stay in the budget. */
    rocksdb_block_based_table_options_t *table = rocksdb_block_based_options_create();
    disk->cache = rocksdb_cache_create_lru(cache_bytes);
    disk->cache_bytes = cache_bytes;
    rocksdb_block_based_options_set_block_cache(table, disk->cache);
    rocksdb_block_based_options_set_filter_policy(table,
                                                  rocksdb_filterpolicy_create_bloom_full(10));
    rocksdb_block_based_options_set_index_type(
        table, rocksdb_block_based_table_index_type_two_level_index_search);
    rocksdb_block_based_options_set_partition_filters(table, 1);
    rocksdb_block_based_options_set_cache_index_and_filter_blocks(table, 1);
    rocksdb_options_set_block_based_table_factory(disk->options, table);
    rocksdb_block_based_options_destroy(table);
    return disk_succeeded(disk, message, error);
}

static bool receive_applied(void *context, size_t index, struct slice value, struct error *error)
{
    (void)index;
    struct disk *disk = context;
    if (value.data && value.size != sizeof disk->applied_run)
        return FAIL_DAMAGED(error, disk->folder, "it does not say which checkpoint it holds");
    disk->applied_run = value.data ? load_u64(value.data) : 0;
    return true;
}

struct disk *disk_open(const char *folder, size_t cache_bytes, struct error *error)
{
    struct disk *disk = calloc(1, sizeof *disk);
    if (!disk)
        return FAIL_MEMORY_NULL(error);
    monitor_init(&disk->monitor);
    disk->folder = strdup(folder);
    struct path current = path_of("%s/CURRENT", folder);
    struct file_info info;
    /* RocksDB starts its threads now. */
    sigset_t signals = thread_block_signals();
    bool ok = (disk->folder || FAIL_MEMORY(error)) && configure(disk, cache_bytes, error) &&
              manifest_undo_half_switch(folder, error) &&
              path_describe(current.text, &info, error) &&
              (info.kind == FILE_MISSING || disk_reopen(disk, false, error) ||
               culprit_explain(folder, disk->options, error)) &&
              disk_get_many(disk, &APPLIED_KEY, 1, receive_applied, disk, error);
    thread_restore_signals(&signals);
    if (!ok)
        disk_close(disk);
    return ok ? disk : NULL;
}

void disk_close(struct disk *disk)
{
    if (!disk)
        return;
    assert(!disk->handle || disk->handle->users == 1);
    disk_release(disk->handle);
    if (disk->options) {
        rocksdb_options_destroy(disk->options);
        rocksdb_readoptions_destroy(disk->read_options);
        rocksdb_cache_destroy(disk->cache);
    }
    monitor_destroy(&disk->monitor);
    free(disk->folder);
    free(disk);
}

void disk_empty_cache(struct disk *disk)
{
    rocksdb_cache_set_capacity(disk->cache, 0);
    rocksdb_cache_set_capacity(disk->cache, disk->cache_bytes);
}

void disk_empty_unused_cache(struct disk *disk)
{
    if (!atomic_exchange(&disk->has_used_cache, false))
        disk_empty_cache(disk);
}

uint64_t disk_applied_run(const struct disk *disk)
{
    return disk->applied_run;
}

uint64_t disk_estimate_keys(struct disk *disk)
{
    struct handle *handle = disk_acquire(disk);
    uint64_t count = 0;
    if (handle && rocksdb_property_int(handle->database, "rocksdb.estimate-num-keys", &count) != 0)
        count = 0;
    disk_release(handle);
    return count;
}
