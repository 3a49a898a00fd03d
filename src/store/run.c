/* A run file is an envelope, then each shard's part.
 *
 * envelope   the run's number; the count of dropped space ranges, and each one's first and count;
 *            the dropped shards (sized); each part's size and checksum (8 bytes)
 * part       for each key: how many bytes it shares with the one before, the rest (sized),
 *            0 for a deletion or 1 + the value's size, and the value
 *
 * Numbers are varints unless a size is given. */
#include "store/run.h"

#include "base/file.h"
#include "base/versions.h"
#include "store/envelope.h"
#include "store/key_sort.h"

#include <stdlib.h>

static const struct file_format run_format = {"PAWL-RUN", VERSION_OF_RUN};

#define HEADER_MAX_BYTES MIB

struct run *run_create(uint64_t number, struct error *error)
{
    struct run *run = calloc(1, sizeof *run);
    if (!run)
        return FAIL_MEMORY_NULL(error);
    run->references = 1;
    run->number = number;
    return run;
}

struct run *run_retain(struct run *run)
{
    if (run)
        run->references++;
    return run;
}

static void run_free(struct run *run)
{
    for (size_t shard = 0; shard < SHARD_COUNT; shard++)
        buffer_free(&run->parts[shard]);
    buffer_free(&run->dropped);
    buffer_free(&run->dropped_shards);
    free(run);
}

void run_release(struct run *run)
{
    if (run && --run->references == 0)
        run_free(run);
}

static size_t shared_prefix(struct slice a, struct slice b)
{
    size_t limit = MIN(a.size, b.size);
    size_t size = 0;
    while (size + 8 <= limit && load_u64(a.data + size) == load_u64(b.data + size))
        size += 8;
    while (size < limit && a.data[size] == b.data[size])
        size++;
    return size;
}

static void append_entry(size_t shard, const struct entry *entry, const struct entry *previous,
                         struct buffer *part)
{
    struct slice key = entry_key(entry);
    if (previous && previous->space == entry->space) {
        size_t shared = shared_prefix(key, entry_key(previous));
        buffer_put_varint(part, DISK_PREFIX_BYTES + shared);
        buffer_put_sized(part, (struct slice){key.data + shared, key.size - shared});
    } else {
        buffer_put_varint(part, 0);
        buffer_put_varint(part, DISK_PREFIX_BYTES + key.size);
        disk_key_append(shard, entry->space, key, part);
    }
    struct slice value = entry_value(entry);
    buffer_put_varint(part, value.data ? value.size + 1 : 0);
    buffer_put_slice(part, value);
}

bool run_fill(struct run *run, size_t shard, const struct buffer *entries, struct error *error)
{
    TRY(buffer_check(entries, error));
    size_t count = BUFFER_COUNT(entries, struct entry *);
    if (count == 0)
        return true;
    struct sorted_key *keys = malloc(count * sizeof *keys);
    if (!keys)
        return FAIL_MEMORY(error);
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        const struct entry *entry = BUFFER_ITEMS(entries, const struct entry *)[i];
        keys[i] = (struct sorted_key){.space = entry->space, .bytes = entry_key(entry)};
        bytes += (size_t)entry->key_size + entry->value_size;
    }
    bool ok = key_sort(keys, count, error);
    struct buffer *part = &run->parts[shard];
    buffer_reserve(part, bytes);
    const struct entry *previous = NULL;
    for (size_t i = 0; ok && i < count; i++) {
        const struct entry *entry = BUFFER_ITEMS(entries, const struct entry *)[keys[i].index];
        append_entry(shard, entry, previous, part);
        previous = entry;
    }
    free(keys);
    return ok && buffer_check(part, error);
}

size_t run_bytes(const struct run *run)
{
    size_t bytes = 0;
    for (size_t shard = 0; shard < SHARD_COUNT; shard++)
        bytes += run->parts[shard].size;
    return bytes;
}

bool run_encode_header(const struct run *run, struct buffer *header, struct error *error)
{
    envelope_begin(&run_format, header);
    buffer_put_varint(header, run->number);
    buffer_put_varint(header, BUFFER_COUNT(&run->dropped, struct space_range));
    for (size_t i = 0; i < BUFFER_COUNT(&run->dropped, struct space_range); i++) {
        buffer_put_varint(header, BUFFER_ITEMS(&run->dropped, struct space_range)[i].first);
        buffer_put_varint(header, BUFFER_ITEMS(&run->dropped, struct space_range)[i].count);
    }
    buffer_put_sized(header, buffer_slice(&run->dropped_shards));
    for (size_t shard = 0; shard < SHARD_COUNT; shard++) {
        buffer_put_varint(header, run->parts[shard].size);
        buffer_put_u64(header, hash_bytes(buffer_slice(&run->parts[shard])));
    }
    return envelope_seal(header, error);
}

bool run_write(const struct run *run, const char *path, struct error *error)
{
    struct buffer header = {0};
    struct file file = {0};
    bool ok = run_encode_header(run, &header, error) &&
              file_open(&file, path, FILE_CREATE, error) &&
              file_write_at(&file, 0, buffer_slice(&header), error);
    uint64_t offset = header.size;
    for (size_t shard = 0; ok && shard < SHARD_COUNT; shard++) {
        ok = file_write_at(&file, offset, buffer_slice(&run->parts[shard]), error);
        offset += run->parts[shard].size;
    }
    ok = ok && file_sync(&file, error);
    file_close(&file);
    buffer_free(&header);
    return ok;
}

static bool read_into(const struct file *file, uint64_t offset, size_t size, struct buffer *to,
                      struct error *error)
{
    return buffer_reserve(to, size) ? file_read_at(file, offset, to->data, size, &to->size, error)
                                    : FAIL_MEMORY(error);
}

/* A cursor trusts what has passed this. */
static bool is_well_formed(struct slice part)
{
    struct reader rest = reader_of(part);
    for (size_t key_size = 0; reader_left(&rest);) {
        size_t shared = reader_varint(&rest);
        struct slice own = reader_sized(&rest);
        TRY(shared <= key_size && (key_size = shared + own.size) >= DISK_PREFIX_BYTES);
        size_t size = reader_varint(&rest);
        reader_slice(&rest, size ? size - 1 : 0);
    }
    return !rest.failed;
}

static bool read_parts(struct run *run, const struct file *file, struct slice start,
                       struct error *error)
{
    struct reader rest = reader_of(start);
    struct reader header;
    TRY(envelope_open(&run_format, file->path, &rest, &header, error));
    if (reader_varint(&header) != run->number)
        return FAIL_DAMAGED(error, file->path, "it belongs to another checkpoint");
    for (size_t left = reader_count(&header); left > 0; left--) {
        struct space_range range = {.first = (uint32_t)reader_varint(&header)};
        range.count = (uint32_t)reader_varint(&header);
        buffer_append(&run->dropped, &range, sizeof range);
    }
    buffer_put_slice(&run->dropped_shards, reader_sized(&header));
    uint64_t offset = start.size - reader_left(&rest);
    struct file_info info;
    TRY(file_describe(file, &info, error));
    for (size_t shard = 0; shard < SHARD_COUNT; shard++) {
        struct buffer *part = &run->parts[shard];
        uint64_t size = reader_varint(&header);
        TRY(read_into(file, offset, MIN(size, info.size), part, error));
        if (reader_u64(&header) != hash_bytes(buffer_slice(part)))
            return FAIL_DAMAGED(error, file->path, "its checksum does not match");
        if (!is_well_formed(buffer_slice(part)))
            return FAIL_DAMAGED(error, file->path, "it cannot be decoded");
        offset += part->size;
    }
    return buffer_check(&run->dropped, error) && buffer_check(&run->dropped_shards, error);
}

struct run *run_read(const char *path, uint64_t number, struct error *error)
{
    struct file file = {0};
    struct buffer start = {0};
    struct run *run = run_create(number, error);
    bool ok = run && file_open(&file, path, FILE_READ, error) &&
              read_into(&file, 0, HEADER_MAX_BYTES, &start, error) &&
              read_parts(run, &file, buffer_slice(&start), error);
    buffer_free(&start);
    file_close(&file);
    if (run && !ok)
        run_free(run);
    return ok ? run : NULL;
}

void run_cursor_next(struct run_cursor *cursor)
{
    cursor->at_end = !reader_left(&cursor->rest) || cursor->key.failed;
    if (cursor->at_end)
        return;
    size_t shared = reader_varint(&cursor->rest);
    assert(shared <= cursor->key.size);
    cursor->key.size = shared;
    buffer_put_slice(&cursor->key, reader_sized(&cursor->rest));
    size_t size = reader_varint(&cursor->rest);
    cursor->value = size ? reader_slice(&cursor->rest, size - 1) : NO_VALUE;
    assert(!cursor->rest.failed);
}

void run_cursor_seek(struct run_cursor *cursor, const struct run *run, size_t shard,
                     struct slice from)
{
    cursor->rest = reader_of(buffer_slice(&run->parts[shard]));
    do
        run_cursor_next(cursor);
    while (!cursor->at_end && slice_compare(buffer_slice(&cursor->key), from) < 0);
}
