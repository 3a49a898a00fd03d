/* A record is its changes, then its directory, then the directory's size (4 bytes).
 *
 * change      flags (1 byte), the key, the image before if any, the image after if any; all sized
 * directory   for each partition that the changes touch: its name (sized), when it was born, its
 *             bucket count, and each bucket's end offset before this record
 *
 * A change does not name its bucket: a reader routes the key as the writer did. */
#include "table/changelog.h"

#include "store/envelope.h"

/* Each has an offset in memory, in every checkpoint and in the status. */
#define MAX_BUCKETS_IN_ALL ((size_t)2000000)

enum change_flag {
    HAS_BEFORE = 1,
    HAS_AFTER = 2,
    IS_UNDO = 4
};

uint64_t change_length(const struct layout *layout, const struct change *change)
{
    uint64_t before = layout_copies(layout, change->before);
    uint64_t after = layout_copies(layout, change->after);
    if (layout->shape == TABLE_BAG)
        return MAX(before, after) - MIN(before, after);
    return before + after;
}

static char *write_sized(char *to, struct slice bytes)
{
    to = varint_write(to, bytes.size);
    copy_bytes(to, bytes.data, bytes.size);
    return to + bytes.size;
}

void changelog_add(struct buffer *record, const struct change *change)
{
    size_t most = LOG_HEADER_BYTES + 1 + 3 * VARINT_MAX_BYTES + change->key.size +
                  change->before.size + change->after.size;
    char *to = buffer_reserve(record, most);
    if (!to)
        return;
    if (record->size == 0)
        to += LOG_HEADER_BYTES;
    *to++ = (char)((change->before.data ? HAS_BEFORE : 0) | (change->after.data ? HAS_AFTER : 0) |
                   (change->is_undo ? IS_UNDO : 0));
    to = write_sized(to, change->key);
    if (change->before.data)
        to = write_sized(to, change->before);
    if (change->after.data)
        to = write_sized(to, change->after);
    record->size = (size_t)(to - record->data);
}

static inline void read_change(struct reader *changes, struct change *change)
{
    uint8_t flags = reader_byte(changes);
    change->key = reader_sized(changes);
    change->before = flags & HAS_BEFORE ? reader_sized(changes) : NO_VALUE;
    change->after = flags & HAS_AFTER ? reader_sized(changes) : NO_VALUE;
    change->is_undo = flags & IS_UNDO;
}

/* Leaves the partition NULL, and gives its name, if the progress has none by that. */
static bool locate(struct locator *locator, const struct change *change, struct slice *name,
                   struct error *error)
{
    bool is_same = true;
    *name = slice_of("");
    if (locator->router.layout->partition_count)
        TRY(router_name(&locator->router, change->key,
                        change->after.data ? change->after : change->before, name, &is_same,
                        error));
    if (!is_same || !locator->partition)
        locator->partition = progress_find(locator->progress, *name);
    return true;
}

static bool add_partition(struct locator *locator, struct slice name, size_t buckets,
                          struct error *error)
{
    struct table_progress *progress = locator->progress;
    size_t most = MIN(TABLE_MAX_PARTITIONS, MAX_BUCKETS_IN_ALL / buckets);
    if (progress->partition_count >= most) {
        error_set(error, ERROR_DATA,
                  "partition \"%s\" would be one more than the %zu that a table can have",
                  excerpt_of(name).text, most);
        return FAIL_HINT(error, "%sset partition_retention, or partition by something coarser",
                         most < TABLE_MAX_PARTITIONS ? "lower buckets, " : "");
    }
    locator->partition = progress_add(progress, name, progress->log_end, buckets, error);
    return locator->partition != NULL;
}

static bool assign_offsets(struct reader changes, struct locator *locator, size_t new_buckets,
                           struct buffer *directory, struct error *error)
{
    uint64_t position = locator->progress->log_end;
    while (reader_left(&changes)) {
        struct change change;
        struct slice name;
        read_change(&changes, &change);
        TRY(locate(locator, &change, &name, error) &&
            (locator->partition || add_partition(locator, name, new_buckets, error)));
        struct partition *partition = locator->partition;
        if (partition->listed_until <= position) {
            partition->listed_until = position + 1;
            partition_save(partition, directory);
        }
        partition->end_offsets[partition_bucket_of(partition, change.key)] +=
            change_length(locator->router.layout, &change);
    }
    return buffer_check(directory, error);
}

bool changelog_seal(struct buffer *record, const struct layout *layout, size_t new_buckets,
                    struct table_progress *progress, struct error *error)
{
    struct locator locator = {.router.layout = layout, .progress = progress};
    struct buffer directory = {0};
    struct reader changes = {record->data + LOG_HEADER_BYTES, record->data + record->size, false};
    bool ok = assign_offsets(changes, &locator, new_buckets, &directory, error);
    buffer_put_slice(record, buffer_slice(&directory));
    buffer_append(record, &(uint32_t){(uint32_t)directory.size}, sizeof(uint32_t));
    progress->log_end += record->size;
    buffer_free(&directory);
    router_free(&locator.router);
    return ok && buffer_check(record, error);
}

bool changelog_open(struct changelog_reader *reader, struct changelog_place place,
                    struct table_progress *progress, struct error *error)
{
    *reader = (struct changelog_reader){
        .limit = place.limit, .locator = {.router.layout = place.layout, .progress = progress}};
    TRY(log_reader_open(&reader->log, place.folder, progress->log_end, place.durable, error));
    progress->log_end = reader->log.position;
    return file_is_open(&reader->log.file) || log_check_begun(place.folder, error);
}

void changelog_close(struct changelog_reader *reader)
{
    log_reader_close(&reader->log);
    router_free(&reader->locator.router);
}

static bool fail_record(const struct changelog_reader *reader, const char *fault,
                        struct error *error)
{
    return FAIL_DAMAGED(error, reader->log.file.path, "a record %s", fault);
}

static bool read_directory(struct changelog_reader *reader, struct reader directory,
                           struct error *error)
{
    struct table_progress *progress = reader->locator.progress;
    reader->locator.partition = NULL;
    while (reader_left(&directory)) {
        struct slice name = reader_sized(&directory);
        uint64_t born_at = reader_varint(&directory);
        size_t bucket_count = reader_count(&directory);
        struct partition *partition = progress_find(progress, name);
        bool is_known = partition && partition->born_at == born_at;
        TRY(is_known || (partition = progress_add(progress, name, born_at, bucket_count, error)));
        bool follows_on = partition->bucket_count == bucket_count;
        for (size_t bucket = 0; follows_on && bucket < bucket_count; bucket++) {
            uint64_t offset = reader_varint(&directory);
            follows_on = !is_known || partition->end_offsets[bucket] == offset;
            partition->end_offsets[bucket] = offset;
        }
        if (!follows_on)
            return fail_record(reader, "does not follow on from the offsets before it", error);
    }
    return !directory.failed || fail_record(reader, "cannot be decoded", error);
}

static bool read_record(struct changelog_reader *reader, struct error *error)
{
    reader->record_position = reader->log.position;
    TRY(reader->record_position >= reader->limit || log_reader_next(&reader->log, error));
    reader->at_end = reader->log.position == reader->record_position;
    if (reader->at_end)
        return true;
    struct slice record = reader->log.record;
    if (record.size < sizeof(uint32_t))
        return fail_record(reader, "cannot be decoded", error);
    const char *end = record.data + record.size - sizeof(uint32_t);
    size_t directory_size = load_u32(end);
    if (directory_size > (size_t)(end - record.data))
        return fail_record(reader, "cannot be decoded", error);
    const char *directory = end - directory_size;
    reader->changes = (struct reader){record.data, directory, false};
    reader->locator.progress->log_end = reader->log.position;
    return read_directory(reader, (struct reader){directory, end, false}, error);
}

bool changelog_next(struct changelog_reader *reader, struct error *error)
{
    while (!reader_left(&reader->changes)) {
        TRY(read_record(reader, error));
        if (reader->at_end)
            return true;
    }
    struct slice name;
    read_change(&reader->changes, &reader->change);
    TRY(reader->changes.failed || locate(&reader->locator, &reader->change, &name, error));
    struct partition *partition = reader->locator.partition;
    if (reader->changes.failed || !partition)
        return fail_record(reader, "cannot be decoded", error);
    reader->bucket = partition_bucket_of(partition, reader->change.key);
    reader->offset = partition->end_offsets[reader->bucket];
    partition->end_offsets[reader->bucket] +=
        change_length(reader->locator.router.layout, &reader->change);
    return true;
}

bool changelog_catch_up(struct changelog_place place, struct table_progress *progress,
                        struct error *error)
{
    struct changelog_reader reader;
    bool ok = changelog_open(&reader, place, progress, error);
    while (ok && !reader.at_end)
        ok = changelog_next(&reader, error);
    changelog_close(&reader);
    return ok;
}
