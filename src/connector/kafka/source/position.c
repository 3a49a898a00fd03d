/* A position is one entry for each partition. An entry is its size as a varint, and then:
 *
 *   byte    version
 *   varint  partition
 *   varint  offset of the next record
 *   varint  offset at which reading began
 *   varint  how far the end is past that
 *   signed  watermark
 *   byte    1 if it has given a row, else 0
 *   varint  count of partitions at the first run
 *   u64 × 2 topic id, or zeros
 *   varint  size of the topic's name, then its bytes
 */
#include "connector/kafka/source/position.h"

#include "base/versions.h"

#include <stdlib.h>

void bookmark_save(const struct bookmark *bookmark, struct buffer *out)
{
    struct buffer entry = {0};
    buffer_put_byte(&entry, VERSION_OF_KAFKA_POSITION);
    buffer_put_varint(&entry, (uint64_t)bookmark->partition);
    buffer_put_varint(&entry, (uint64_t)bookmark->offset);
    buffer_put_varint(&entry, (uint64_t)bookmark->start);
    buffer_put_varint(&entry, (uint64_t)MAX(bookmark->end - bookmark->offset, 0));
    buffer_put_signed(&entry, bookmark->watermark_us);
    buffer_put_byte(&entry, bookmark->has_had_row);
    buffer_put_varint(&entry, bookmark->first_count);
    buffer_put_u64(&entry, bookmark->topic_id[0]);
    buffer_put_u64(&entry, bookmark->topic_id[1]);
    buffer_put_sized(&entry, bookmark->topic);
    buffer_put_sized(out, buffer_slice(&entry));
    out->failed |= entry.failed;
    buffer_free(&entry);
}

bool bookmark_load(struct reader *position, struct bookmark *bookmark)
{
    if (!reader_left(position))
        return false;
    struct reader entry = reader_of(reader_sized(position));
    uint8_t version = reader_byte(&entry);
    uint64_t partition = reader_varint(&entry);
    uint64_t offset = reader_varint(&entry);
    bookmark->start = (int64_t)reader_varint(&entry);
    uint64_t lag = reader_varint(&entry);
    bookmark->watermark_us = reader_signed(&entry);
    bookmark->has_had_row = reader_byte(&entry);
    bookmark->first_count = reader_varint(&entry);
    bookmark->topic_id[0] = reader_u64(&entry);
    bookmark->topic_id[1] = reader_u64(&entry);
    bookmark->topic = reader_sized(&entry);
    if (version != VERSION_OF_KAFKA_POSITION || !reader_finished(&entry) ||
        partition >= MOST_PARTITIONS || offset > INT64_MAX || lag > INT64_MAX - offset) {
        reader_fail(position);
        return false;
    }
    bookmark->partition = (int32_t)partition;
    bookmark->offset = (int64_t)offset;
    bookmark->end = (int64_t)(offset + lag);
    return true;
}

bool position_check_read(struct slice position, const struct reader *entries, struct error *error)
{
    if (reader_finished(entries))
        return true;
    for (struct reader rest = reader_of(position); reader_left(&rest);) {
        struct slice entry = reader_sized(&rest);
        TRY(!entry.size || version_check((uint8_t)entry.data[0], VERSION_OF_KAFKA_POSITION,
                                         ERROR_DAMAGED, error, "the saved position in a topic"));
    }
    return FAIL(error, ERROR_DAMAGED, "the saved position in a topic is damaged");
}

bool kafka_position_next(struct reader *position, struct partition_progress *progress)
{
    const char *start = position->next;
    struct bookmark bookmark;
    TRY(bookmark_load(position, &bookmark));
    *progress = (struct partition_progress){
        .partition = bookmark.partition,
        .offset = bookmark.offset,
        .entry = {start, (size_t)(position->next - start)},
    };
    return true;
}

static int compare_splits(const void *left, const void *right)
{
    const struct split_status *a = left;
    const struct split_status *b = right;
    return COMPARE(a->number, b->number);
}

bool position_list_splits(struct slice position, struct arena *arena, struct split_list *list,
                          struct error *error)
{
    *list = (struct split_list){0};
    struct reader entries = reader_of(position);
    for (struct bookmark bookmark; bookmark_load(&entries, &bookmark);) {
        const char *id =
            arena_printf(arena, "%.*s/%d", SLICE_ARGS(bookmark.topic), bookmark.partition);
        list->splits = arena_extend(arena, list->splits, list->count, sizeof *list->splits);
        if (!id || !list->splits)
            return FAIL_MEMORY(error);
        list->splits[list->count++] = (struct split_status){
            .number = (uint64_t)bookmark.partition,
            .id = id,
            .position = (uint64_t)bookmark.offset,
            .has_lag = true,
            .lag = (uint64_t)(bookmark.end - bookmark.offset),
        };
    }
    if (list->count)
        qsort(list->splits, list->count, sizeof *list->splits, compare_splits);
    return position_check_read(position, &entries, error);
}
