/* A record is its changes, then its directory, then the directory's size (4 bytes).
 *
 * change      flags (1 byte), the key, the image before if any, the image after if any; all sized
 * directory   for each partition that the changes touch: its name (sized), its bucket count, and
 *             each bucket's end offset before this record
 *
 * A change does not name its bucket: a reader routes the key as the writer did. */
#include "table/changelog.h"

#include "store/envelope.h"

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

bool changelog_seal(struct buffer *record, const struct layout *layout,
                    struct table_progress *progress, struct error *error)
{
    struct partition *partition = &progress->partitions[0];
    size_t changes_end = record->size;
    buffer_put_sized(record, slice_of(partition->name));
    buffer_put_varint(record, partition->bucket_count);
    for (size_t bucket = 0; bucket < partition->bucket_count; bucket++)
        buffer_put_varint(record, partition->end_offsets[bucket]);
    uint32_t directory_size = (uint32_t)(record->size - changes_end);
    buffer_append(record, &directory_size, sizeof directory_size);
    TRY(buffer_check(record, error));

    struct reader changes = {record->data + LOG_HEADER_BYTES, record->data + changes_end, false};
    while (reader_left(&changes)) {
        struct change change;
        read_change(&changes, &change);
        partition->end_offsets[partition_bucket_of(partition, change.key)] +=
            change_length(layout, &change);
    }
    progress->log_end += record->size;
    return true;
}

bool changelog_open(struct changelog_reader *reader, const char *folder,
                    const struct layout *layout, struct table_progress *progress, bool from_start,
                    uint64_t durable, struct error *error)
{
    *reader = (struct changelog_reader){.layout = layout, .progress = progress};
    uint64_t from = from_start ? UINT64_MAX : progress->log_end;
    TRY(log_reader_open(&reader->log, folder, from, durable, error));
    progress->log_end = reader->log.position;
    return true;
}

void changelog_close(struct changelog_reader *reader)
{
    log_reader_close(&reader->log);
}

static bool fail_record(const struct changelog_reader *reader, const char *fault,
                        struct error *error)
{
    return FAIL_DAMAGED(error, reader->log.file.path, "a record %s", fault);
}

static bool read_directory(struct changelog_reader *reader, struct reader directory,
                           struct error *error)
{
    while (reader_left(&directory)) {
        struct slice name = reader_sized(&directory);
        size_t bucket_count = reader_count(&directory);
        bool is_known = progress_find(reader->progress, name);
        struct partition *partition = progress_ensure(reader->progress, name, bucket_count, error);
        TRY(partition);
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
    TRY(log_reader_next(&reader->log, error));
    reader->at_end = reader->log.at_end;
    if (reader->at_end)
        return true;
    struct slice record = reader->log.record;
    const char *end = record.data + record.size;
    if (record.size < sizeof(uint32_t) || load_u32(end - 4) > record.size - 4)
        return fail_record(reader, "cannot be decoded", error);
    const char *directory = end - 4 - load_u32(end - 4);
    reader->changes = (struct reader){record.data, directory, false};
    reader->progress->log_end = reader->log.position;
    return read_directory(reader, (struct reader){directory, end - 4, false}, error);
}

bool changelog_next(struct changelog_reader *reader, struct error *error)
{
    while (!reader_left(&reader->changes)) {
        TRY(read_record(reader, error));
        if (reader->at_end)
            return true;
    }
    read_change(&reader->changes, &reader->change);
    struct partition *partition = progress_find(reader->progress, slice_of(""));
    if (reader->changes.failed || !partition)
        return fail_record(reader, "cannot be decoded", error);
    reader->partition = partition;
    reader->bucket = partition_bucket_of(partition, reader->change.key);
    reader->offset = partition->end_offsets[reader->bucket];
    partition->end_offsets[reader->bucket] += change_length(reader->layout, &reader->change);
    return true;
}

bool changelog_catch_up(const char *folder, const struct layout *layout,
                        struct table_progress *progress, struct error *error)
{
    struct changelog_reader reader;
    bool ok = changelog_open(&reader, folder, layout, progress, false, progress->log_end, error);
    while (ok && !reader.at_end)
        ok = changelog_next(&reader, error);
    changelog_close(&reader);
    return ok;
}
