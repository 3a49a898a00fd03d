#include "table/progress.h"

#include "table/layout.h"

#include <stdlib.h>

void progress_free(struct table_progress *progress)
{
    for (size_t i = 0; i < progress->partition_count; i++)
        free(progress->partitions[i]);
    free(progress->partitions);
    *progress = (struct table_progress){0};
}

bool progress_copy(const struct table_progress *from, struct table_progress *to,
                   struct error *error)
{
    struct buffer saved = {0};
    struct table_progress copy = {0};
    progress_save(from, &saved);
    struct reader reader = reader_of(buffer_slice(&saved));
    bool ok = buffer_check(&saved, error) && progress_load(&reader, &copy, error);
    buffer_free(&saved);
    progress_free(ok ? to : &copy);
    if (ok)
        *to = copy;
    return ok;
}

void partition_save(const struct partition *partition, struct buffer *out)
{
    buffer_put_sized(out, slice_of(partition->name));
    buffer_put_varint(out, partition->born_at);
    buffer_put_varint(out, partition->bucket_count);
    for (size_t bucket = 0; bucket < partition->bucket_count; bucket++)
        buffer_put_varint(out, partition->end_offsets[bucket]);
}

void progress_save(const struct table_progress *progress, struct buffer *out)
{
    buffer_put_varint(out, progress->log_end);
    buffer_put_varint(out, progress->appended_rows);
    buffer_put_varint(out, progress->partition_count);
    for (size_t i = 0; i < progress->partition_count; i++)
        partition_save(progress->partitions[i], out);
}

bool progress_load(struct reader *reader, struct table_progress *progress, struct error *error)
{
    progress->log_end = reader_varint(reader);
    progress->appended_rows = reader_varint(reader);
    for (size_t left = reader_count(reader); left > 0; left--) {
        struct slice name = reader_sized(reader);
        uint64_t born_at = reader_varint(reader);
        size_t bucket_count = reader_count(reader);
        struct partition *partition = progress_add(progress, name, born_at, bucket_count, error);
        TRY(partition);
        for (size_t bucket = 0; bucket < partition->bucket_count; bucket++)
            partition->end_offsets[bucket] = reader_varint(reader);
    }
    return !reader->failed || fail_undecodable(error);
}

/* The index of the first partition whose name is not below this one. */
static size_t place_of(const struct table_progress *progress, struct slice name)
{
    size_t low = 0;
    for (size_t high = progress->partition_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (slice_compare(slice_of(progress->partitions[middle]->name), name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct partition *progress_find(const struct table_progress *progress, struct slice name)
{
    size_t place = place_of(progress, name);
    return place < progress->partition_count &&
                   slice_equal(slice_of(progress->partitions[place]->name), name)
               ? progress->partitions[place]
               : NULL;
}

void progress_remove(struct table_progress *progress, struct slice name)
{
    struct partition *partition = progress_find(progress, name);
    if (!partition)
        return;
    size_t place = place_of(progress, name);
    memmove(progress->partitions + place, progress->partitions + place + 1,
            (--progress->partition_count - place) * sizeof(struct partition *));
    free(partition);
}

static bool make_room(struct table_progress *progress)
{
    if (progress->partition_count < progress->partition_capacity)
        return true;
    size_t capacity = MAX(2 * progress->partition_capacity, 1);
    struct partition **all = realloc(progress->partitions, capacity * sizeof(struct partition *));
    if (!all)
        return false;
    progress->partitions = all;
    progress->partition_capacity = capacity;
    return true;
}

struct partition *progress_add(struct table_progress *progress, struct slice name, uint64_t born_at,
                               size_t bucket_count, struct error *error)
{
    if (bucket_count == 0 || bucket_count > TABLE_MAX_BUCKETS) {
        fail_undecodable(error);
        return NULL;
    }
    progress_remove(progress, name);
    if (!make_room(progress))
        return FAIL_MEMORY_NULL(error);
    struct partition **all = progress->partitions;
    struct partition *made =
        calloc(1, sizeof *made + bucket_count * sizeof(uint64_t) + name.size + 1);
    if (!made)
        return FAIL_MEMORY_NULL(error);
    *made =
        (struct partition){(char *)(made->end_offsets + bucket_count), born_at, bucket_count, 0};
    copy_bytes(made->name, name.data, name.size);
    size_t place = place_of(progress, name);
    memmove(all + place + 1, all + place,
            (progress->partition_count++ - place) * sizeof(struct partition *));
    return all[place] = made;
}

size_t partition_bucket_of(const struct partition *partition, struct slice key)
{
    return partition->bucket_count == 1 ? 0 : hash_bytes(key) % partition->bucket_count;
}
