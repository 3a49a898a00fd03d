/* Each run becomes one sorted file, which RocksDB ingests, so its log and memtables stay unused.
 * The file also sets the key APPLIED_KEY to the run's number (8 bytes). That is how recovery knows
 * whether a run got in, and how it notices a store that has silently rolled back. */
#include "store/disk_parts.h"
#include "store/envelope.h"
#include "store/manifest.h"

static void write_drops(rocksdb_sstfilewriter_t *writer, const struct run *run, size_t shard,
                        struct buffer *bounds, char **message)
{
    static const struct space_range all = {FIRST_SPACE, UINT32_MAX - FIRST_SPACE};
    struct slice shards = buffer_slice(&run->dropped_shards);
    bool is_emptied = memchr(shards.data, (int)shard, shards.size);
    const struct space_range *ranges =
        is_emptied ? &all : BUFFER_ITEMS(&run->dropped, struct space_range);
    size_t count = is_emptied ? 1 : BUFFER_COUNT(&run->dropped, struct space_range);
    for (size_t i = 0; !*message && i < count; i++) {
        struct space_range range = ranges[i];
        bounds->size = 0;
        disk_key_append(shard, range.first, slice_of(""), bounds);
        disk_key_append(shard, range.first + range.count, slice_of(""), bounds);
        if (!bounds->failed)
            rocksdb_sstfilewriter_delete_range(writer, bounds->data, DISK_PREFIX_BYTES,
                                               bounds->data + DISK_PREFIX_BYTES, DISK_PREFIX_BYTES,
                                               message);
    }
}

typedef bool file_filler(rocksdb_sstfilewriter_t *writer, const void *contents, char **message,
                         struct error *error);

static bool fill_with_run(rocksdb_sstfilewriter_t *writer, const void *contents, char **message,
                          struct error *error)
{
    const struct run *run = contents;
    struct run_cursor cursor = {0};
    rocksdb_sstfilewriter_put(writer, APPLIED_KEY.data, APPLIED_KEY.size,
                              (const char *)&run->number, sizeof run->number, message);
    for (size_t shard = 0; !*message && shard < SHARD_COUNT; shard++) {
        write_drops(writer, run, shard, &cursor.key, message);
        for (run_cursor_seek(&cursor, run, shard, slice_of("")); !*message && !cursor.at_end;
             run_cursor_next(&cursor)) {
            if (cursor.value.data)
                rocksdb_sstfilewriter_put(writer, cursor.key.data, cursor.key.size,
                                          cursor.value.data, cursor.value.size, message);
            else
                rocksdb_sstfilewriter_delete(writer, cursor.key.data, cursor.key.size, message);
        }
    }
    bool ok = buffer_check(&cursor.key, error);
    buffer_free(&cursor.key);
    return ok;
}

static bool fill_with_copied(rocksdb_sstfilewriter_t *writer, const void *contents, char **message,
                             struct error *error)
{
    struct reader keys = reader_of(*(const struct slice *)contents);
    while (!*message && !keys.failed && reader_left(&keys)) {
        struct slice key = reader_sized(&keys);
        struct slice value = reader_sized(&keys);
        rocksdb_sstfilewriter_put(writer, key.data, key.size, value.data, value.size, message);
    }
    return !keys.failed || FAIL(error, ERROR_DATA, "the keys to be copied are cut short");
}

static bool write_sorted_file(const struct disk *disk, file_filler *fill, const void *contents,
                              const char *path, struct error *error)
{
    char *message = NULL;
    rocksdb_envoptions_t *environment = rocksdb_envoptions_create();
    rocksdb_sstfilewriter_t *writer = rocksdb_sstfilewriter_create(environment, disk->options);
    rocksdb_sstfilewriter_open(writer, path, &message);
    bool ok = !message && fill(writer, contents, &message, error);
    if (ok && !message)
        rocksdb_sstfilewriter_finish(writer, &message);
    rocksdb_sstfilewriter_destroy(writer);
    rocksdb_envoptions_destroy(environment);
    return disk_succeeded(disk, message, error) && ok;
}

static bool ingest(struct disk *disk, const char *path, struct error *error)
{
    char *message = NULL;
    rocksdb_ingestexternalfileoptions_t *options = rocksdb_ingestexternalfileoptions_create();
    rocksdb_ingestexternalfileoptions_set_move_files(options, 1);
    rocksdb_ingest_external_file(disk->handle->database, &path, 1, options, &message);
    rocksdb_ingestexternalfileoptions_destroy(options);
    disk->needs_reopening = message != NULL;
    return disk_succeeded(disk, message, error);
}

static bool check_applied(void *context, size_t index, struct slice value, struct error *error)
{
    (void)index;
    const struct disk *disk = context;
    uint64_t run = value.size == sizeof run ? load_u64(value.data) : 0;
    return run >= disk->applied_run ||
           FAIL_DAMAGED(error, disk->folder, "it has lost checkpoints that it held");
}

/* Opening switches to a new manifest. If a power cut keeps half of that, the way back is to the
 * newest one that is left, so none that an earlier try gave up may be there. */
static bool open_for_writes(struct disk *disk, struct error *error)
{
    struct file_info manifest;
    TRY(folder_ensure(disk->folder, error) &&
        path_describe(manifest_path(disk->folder).text, &manifest, error));
    if (manifest.kind != FILE_MISSING && !disk->has_writer)
        TRY(manifest_remove_others(disk->folder, error));
    return disk_reopen(disk, true, error);
}

static bool become_writable(struct disk *disk, struct error *error)
{
    /* Only one writable handle can be open, so a read-only one serves lookups in between. Opening
     * for writes fails, and is tried again later, while a query still reads the old one. */
    if (disk->needs_reopening) {
        rocksdb_cancel_all_background_work(disk->handle->database, 1);
        TRY(disk_reopen(disk, false, error) &&
            disk_get_many(disk, &APPLIED_KEY, 1, check_applied, disk, error));
        disk->needs_reopening = false;
    }
    return (disk->handle && disk->handle->writable) || open_for_writes(disk, error);
}

/* When a compaction meets a full disk, RocksDB 7.8 recovers by itself, a second later at the
 * earliest, and then aborts at the next ingestion. So this is asked just before each. */
static bool reopen_after_failed_compaction(struct disk *disk, struct error *error)
{
    uint64_t failures;
    int code = rocksdb_property_int(disk->handle->database, "rocksdb.background-errors", &failures);
    disk->needs_reopening = code == 0 && failures > 0;
    return become_writable(disk, error);
}

/* Opening for writes puts all that RocksDB knows into a new MANIFEST, and syncs it. */
bool disk_make_durable(struct disk *disk, struct error *error)
{
    sigset_t signals = thread_block_signals();
    bool ok = !disk->handle || become_writable(disk, error);
    thread_restore_signals(&signals);
    return ok;
}

static bool add_file(struct disk *disk, file_filler *fill, const void *contents,
                     struct error *error)
{
    /* An earlier try may have linked the file into the store, so it must not be written over. */
    struct path path = disk_incoming_path(disk);
    sigset_t signals = thread_block_signals();
    bool ok = become_writable(disk, error) && path_remove(path.text, error) &&
              write_sorted_file(disk, fill, contents, path.text, error) &&
              reopen_after_failed_compaction(disk, error) && ingest(disk, path.text, error);
    thread_restore_signals(&signals);
    return ok;
}

bool disk_apply(struct disk *disk, const struct run *run, struct error *error)
{
    assert(run->number == disk->applied_run + 1);
    TRY(add_file(disk, fill_with_run, run, error));
    disk->applied_run++;
    return true;
}

bool disk_add_copied(struct disk *disk, struct slice keys, struct error *error)
{
    return add_file(disk, fill_with_copied, &keys, error);
}
