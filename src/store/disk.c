/* Each run becomes one sorted file, which RocksDB ingests, so its log and memtables stay unused.
 * The file also sets the key APPLIED_KEY to the run's number (8 bytes). That is how recovery knows
 * whether a run got in, and how it notices a store that has silently rolled back.
 *
 * RocksDB is opened read-only at first, and for writing only when there is something to apply. */
#include "store/disk.h"

#include "base/file.h"
#include "base/thread.h"
#include "store/envelope.h"

#include <rocksdb/c.h>
#include <stdlib.h>

/* In shard 0 and space 0, so it sorts first. */
#define APPLIED_KEY ((struct slice){"\0\0\0\0\0applied", DISK_PREFIX_BYTES + 7})
#define LOOKUP_BATCH_KEYS ((size_t)128)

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
                                  "keep_log_file_num=1;";

/* One opening of the database, which lasts until its last user lets go. */
struct handle {
    rocksdb_t *database;
    rocksdb_column_family_handle_t *family;
    bool writable;
    atomic_size_t users;
};

struct disk {
    char *folder;
    rocksdb_options_t *options;
    rocksdb_readoptions_t *read_options;
    uint64_t applied_run;
    bool needs_reopening; /* after an error, RocksDB refuses writes until it is opened again */
    struct monitor monitor;
    struct handle *handle; /* under the monitor; NULL while there is no database */
};

struct disk_view {
    const struct disk *disk;
    struct handle *handle;
    const rocksdb_snapshot_t *snapshot;
    rocksdb_readoptions_t *read_options;
};

/* Takes over RocksDB's message, which is NULL on success. */
static bool succeeded(const struct disk *disk, char *message, struct error *error)
{
    if (!message)
        return true;
    if (slice_starts_with(slice_of(message), slice_of("IO error")) &&
        !strstr(message, "No such file")) {
        error_set_reported(error, message);
        error_set_place(error, "cannot use the store in %s", disk->folder);
    } else {
        error_set_damaged(error, disk->folder, "%s", message);
    }
    rocksdb_free(message);
    return false;
}

static struct handle *acquire(struct disk *disk)
{
    monitor_enter(&disk->monitor);
    struct handle *handle = disk->handle;
    if (handle)
        handle->users++;
    monitor_leave(&disk->monitor);
    return handle;
}

static void release(struct handle *handle)
{
    if (!handle || --handle->users > 0)
        return;
    rocksdb_column_family_handle_destroy(handle->family);
    rocksdb_close(handle->database);
    free(handle);
}

static struct path incoming_path(const struct disk *disk)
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
    return succeeded(disk, message, error);
}

/* When an ingestion fails to sync the MANIFEST, RocksDB deletes the file that the MANIFEST now
 * names. This opens the last state whose files are all there; APPLIED_KEY tells if that will do. */
static bool open_before_failed_ingestion(const struct disk *disk, struct handle *handle,
                                         struct error *error)
{
    struct path incoming = incoming_path(disk);
    struct file_info info;
    TRY(path_describe(incoming.text, &info, error) && info.kind != FILE_MISSING);
    char *message = NULL;
    rocksdb_options_t *options = rocksdb_options_create();
    rocksdb_get_options_from_string(disk->options, "best_efforts_recovery=true", options, &message);
    bool ok = succeeded(disk, message, error) && open_database(disk, options, handle, error);
    rocksdb_options_destroy(options);
    return ok;
}

/* Readers of the handle before keep it, and all its files open, for as long as they need. */
static bool reopen(struct disk *disk, bool writable, struct error *error)
{
    struct handle *handle = calloc(1, sizeof *handle);
    if (!handle)
        return FAIL_MEMORY(error);
    handle->writable = writable;
    if (!open_database(disk, disk->options, handle, error) &&
        !(error->kind == ERROR_DAMAGED && open_before_failed_ingestion(disk, handle, error))) {
        free(handle);
        return false;
    }
    handle->users = 1;
    monitor_enter(&disk->monitor);
    struct handle *before = disk->handle;
    disk->handle = handle;
    monitor_leave(&disk->monitor);
    release(before);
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
    rocksdb_cache_t *cache = rocksdb_cache_create_lru(cache_bytes);
    rocksdb_block_based_options_set_block_cache(table, cache);
    rocksdb_block_based_options_set_filter_policy(table,
                                                  rocksdb_filterpolicy_create_bloom_full(10));
    rocksdb_block_based_options_set_index_type(
        table, rocksdb_block_based_table_index_type_two_level_index_search);
    rocksdb_block_based_options_set_partition_filters(table, 1);
    rocksdb_block_based_options_set_cache_index_and_filter_blocks(table, 1);
    rocksdb_options_set_block_based_table_factory(disk->options, table);
    rocksdb_cache_destroy(cache);
    rocksdb_block_based_options_destroy(table);
    return succeeded(disk, message, error);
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
              path_describe(current.text, &info, error) &&
              (info.kind == FILE_MISSING || reopen(disk, false, error)) &&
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
    release(disk->handle);
    if (disk->options) {
        rocksdb_options_destroy(disk->options);
        rocksdb_readoptions_destroy(disk->read_options);
    }
    monitor_destroy(&disk->monitor);
    free(disk->folder);
    free(disk);
}

uint64_t disk_applied_run(const struct disk *disk)
{
    return disk->applied_run;
}

uint64_t disk_estimate_keys(struct disk *disk)
{
    struct handle *handle = acquire(disk);
    uint64_t count = 0;
    if (handle && rocksdb_property_int(handle->database, "rocksdb.estimate-num-keys", &count) != 0)
        count = 0;
    release(handle);
    return count;
}

static void write_drops(rocksdb_sstfilewriter_t *writer, const struct run *run, size_t shard,
                        struct buffer *bounds, char **message)
{
    for (size_t i = 0; !*message && i < BUFFER_COUNT(&run->dropped, struct space_range); i++) {
        struct space_range range = BUFFER_ITEMS(&run->dropped, struct space_range)[i];
        bounds->size = 0;
        disk_key_append(shard, range.first, slice_of(""), bounds);
        disk_key_append(shard, range.first + range.count, slice_of(""), bounds);
        if (!bounds->failed)
            rocksdb_sstfilewriter_delete_range(writer, bounds->data, DISK_PREFIX_BYTES,
                                               bounds->data + DISK_PREFIX_BYTES, DISK_PREFIX_BYTES,
                                               message);
    }
}

static bool write_sorted_file(const struct disk *disk, const struct run *run, const char *path,
                              struct error *error)
{
    char *message = NULL;
    struct run_cursor cursor = {0};
    rocksdb_envoptions_t *environment = rocksdb_envoptions_create();
    rocksdb_sstfilewriter_t *writer = rocksdb_sstfilewriter_create(environment, disk->options);
    rocksdb_sstfilewriter_open(writer, path, &message);
    if (!message)
        rocksdb_sstfilewriter_put(writer, APPLIED_KEY.data, APPLIED_KEY.size,
                                  (const char *)&run->number, sizeof run->number, &message);
    for (size_t shard = 0; !message && shard < SHARD_COUNT; shard++) {
        write_drops(writer, run, shard, &cursor.key, &message);
        for (run_cursor_seek(&cursor, run, shard, slice_of("")); !message && !cursor.at_end;
             run_cursor_next(&cursor)) {
            if (cursor.value.data)
                rocksdb_sstfilewriter_put(writer, cursor.key.data, cursor.key.size,
                                          cursor.value.data, cursor.value.size, &message);
            else
                rocksdb_sstfilewriter_delete(writer, cursor.key.data, cursor.key.size, &message);
        }
    }
    if (!message)
        rocksdb_sstfilewriter_finish(writer, &message);
    rocksdb_sstfilewriter_destroy(writer);
    rocksdb_envoptions_destroy(environment);
    bool ok = succeeded(disk, message, error) && buffer_check(&cursor.key, error);
    buffer_free(&cursor.key);
    return ok;
}

static bool ingest(struct disk *disk, const char *path, struct error *error)
{
    char *message = NULL;
    rocksdb_ingestexternalfileoptions_t *options = rocksdb_ingestexternalfileoptions_create();
    rocksdb_ingestexternalfileoptions_set_move_files(options, 1);
    rocksdb_ingest_external_file(disk->handle->database, &path, 1, options, &message);
    rocksdb_ingestexternalfileoptions_destroy(options);
    disk->needs_reopening = message != NULL;
    return succeeded(disk, message, error);
}

static bool check_applied(void *context, size_t index, struct slice value, struct error *error)
{
    (void)index;
    const struct disk *disk = context;
    uint64_t run = value.size == sizeof run ? load_u64(value.data) : 0;
    return run >= disk->applied_run ||
           FAIL_DAMAGED(error, disk->folder, "it has lost checkpoints that it held");
}

static bool become_writable(struct disk *disk, struct error *error)
{
    /* Only one writable handle can be open, so a read-only one serves lookups in between. Opening
     * for writes fails, and is tried again later, while a query still reads the old one. */
    if (disk->needs_reopening) {
        rocksdb_cancel_all_background_work(disk->handle->database, 1);
        TRY(reopen(disk, false, error) &&
            disk_get_many(disk, &APPLIED_KEY, 1, check_applied, disk, error));
        disk->needs_reopening = false;
    }
    return (disk->handle && disk->handle->writable) ||
           (folder_ensure(disk->folder, error) && reopen(disk, true, error));
}

bool disk_apply(struct disk *disk, const struct run *run, struct error *error)
{
    assert(run->number == disk->applied_run + 1);
    /* An earlier try may have linked the file into the store, so it must not be written over. */
    struct path path = incoming_path(disk);
    sigset_t signals = thread_block_signals();
    bool ok = become_writable(disk, error) && path_remove(path.text, error) &&
              write_sorted_file(disk, run, path.text, error) && ingest(disk, path.text, error);
    thread_restore_signals(&signals);
    disk->applied_run += ok;
    return ok;
}

static bool get_batch(struct disk *disk, const struct handle *handle, const struct slice *keys,
                      size_t first, size_t count, disk_receiver *receive, void *context,
                      struct error *error)
{
    const char *starts[LOOKUP_BATCH_KEYS];
    size_t sizes[LOOKUP_BATCH_KEYS];
    rocksdb_pinnableslice_t *values[LOOKUP_BATCH_KEYS] = {0};
    char *messages[LOOKUP_BATCH_KEYS] = {0};
    for (size_t i = 0; i < count; i++) {
        starts[i] = keys[first + i].data;
        sizes[i] = keys[first + i].size;
    }
    if (handle)
        rocksdb_batched_multi_get_cf(handle->database, disk->read_options, handle->family, count,
                                     starts, sizes, values, messages, true);
    bool ok = true;
    for (size_t i = 0; i < count; i++) {
        struct slice value = NO_VALUE;
        if (values[i])
            value.data = rocksdb_pinnableslice_value(values[i], &value.size);
        ok = succeeded(disk, messages[i], error) && ok && receive(context, first + i, value, error);
        if (values[i])
            rocksdb_pinnableslice_destroy(values[i]);
    }
    return ok;
}

bool disk_get_many(struct disk *disk, const struct slice *keys, size_t count,
                   disk_receiver *receive, void *context, struct error *error)
{
    struct handle *handle = acquire(disk);
    bool ok = true;
    for (size_t done = 0; ok && done < count; done += LOOKUP_BATCH_KEYS)
        ok = get_batch(disk, handle, keys, done, MIN(count - done, LOOKUP_BATCH_KEYS), receive,
                       context, error);
    release(handle);
    return ok;
}

struct disk_view *disk_view_open(struct disk *disk, struct error *error)
{
    struct disk_view *view = calloc(1, sizeof *view);
    if (!view)
        return FAIL_MEMORY_NULL(error);
    view->disk = disk;
    view->handle = acquire(disk);
    view->read_options = rocksdb_readoptions_create();
    rocksdb_readoptions_set_fill_cache(view->read_options, 0);
    if (view->handle && view->handle->writable) {
        view->snapshot = rocksdb_create_snapshot(view->handle->database);
        rocksdb_readoptions_set_snapshot(view->read_options, view->snapshot);
    }
    return view;
}

void disk_view_close(struct disk_view *view)
{
    if (!view)
        return;
    if (view->snapshot)
        rocksdb_release_snapshot(view->handle->database, view->snapshot);
    rocksdb_readoptions_destroy(view->read_options);
    release(view->handle);
    free(view);
}

void disk_cursor_open(struct disk_cursor *cursor, const struct disk_view *view)
{
    *cursor = (struct disk_cursor){.view = view, .at_end = true};
    if (view->handle)
        cursor->iterator = rocksdb_create_iterator(view->handle->database, view->read_options);
}

void disk_cursor_close(struct disk_cursor *cursor)
{
    if (cursor->iterator)
        rocksdb_iter_destroy(cursor->iterator);
    cursor->iterator = NULL;
}

static bool read_position(struct disk_cursor *cursor, struct error *error)
{
    cursor->at_end = !rocksdb_iter_valid(cursor->iterator);
    if (cursor->at_end) {
        char *message = NULL;
        rocksdb_iter_get_error(cursor->iterator, &message);
        return succeeded(cursor->view->disk, message, error);
    }
    cursor->key.data = rocksdb_iter_key(cursor->iterator, &cursor->key.size);
    cursor->value.data = rocksdb_iter_value(cursor->iterator, &cursor->value.size);
    return true;
}

bool disk_cursor_seek(struct disk_cursor *cursor, struct slice from, struct error *error)
{
    if (!cursor->iterator)
        return true;
    rocksdb_iter_seek(cursor->iterator, from.data, from.size);
    return read_position(cursor, error);
}

bool disk_cursor_next(struct disk_cursor *cursor, struct error *error)
{
    rocksdb_iter_next(cursor->iterator);
    return read_position(cursor, error);
}
