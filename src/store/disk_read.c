#include "store/disk_parts.h"

#include <stdlib.h>

#define LOOKUP_BATCH_KEYS ((size_t)128)

struct disk_view {
    const struct disk *disk;
    struct handle *handle;
    const rocksdb_snapshot_t *snapshot;
    rocksdb_readoptions_t *read_options;
};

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
        ok = disk_succeeded(disk, messages[i], error) && ok &&
             receive(context, first + i, value, error);
        if (values[i])
            rocksdb_pinnableslice_destroy(values[i]);
    }
    return ok;
}

bool disk_get_many(struct disk *disk, const struct slice *keys, size_t count,
                   disk_receiver *receive, void *context, struct error *error)
{
    struct handle *handle = disk_acquire(disk);
    bool ok = true;
    if (count)
        disk->has_used_cache = true;
    for (size_t done = 0; ok && done < count; done += LOOKUP_BATCH_KEYS)
        ok = get_batch(disk, handle, keys, done, MIN(count - done, LOOKUP_BATCH_KEYS), receive,
                       context, error);
    disk_release(handle);
    return ok;
}

struct disk_view *disk_view_open(struct disk *disk, struct error *error)
{
    struct disk_view *view = calloc(1, sizeof *view);
    if (!view)
        return FAIL_MEMORY_NULL(error);
    view->disk = disk;
    view->handle = disk_acquire(disk);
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
    disk_release(view->handle);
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
        return disk_succeeded(cursor->view->disk, message, error);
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
