/* The fields in order, as varints and sized strings. The watermarks of each stage go on to the end.
 */
#include "engine/cluster/slot_record.h"

#include "operator/watermark.h"

struct received_watermarks *slot_record_find_watermarks(const struct slot_record *record,
                                                        uint32_t space)
{
    struct received_watermarks *found = record->watermarks;
    while (found && found->space != space)
        found = found->next;
    return found;
}

struct received_watermarks *slot_record_ensure_watermarks(struct slot_record *record,
                                                          uint32_t space, struct slot_extent extent,
                                                          struct arena *arena)
{
    struct received_watermarks *found = slot_record_find_watermarks(record, space);
    if (found || !(found = arena_alloc(arena, sizeof *found + extent.slot_count * sizeof(int64_t))))
        return found;
    *found = (struct received_watermarks){record->watermarks, space};
    for (size_t slot = 0; slot < extent.slot_count; slot++)
        found->from_us[slot] = NO_WATERMARK;
    return record->watermarks = found;
}

void slot_record_write(const struct slot_record *record, struct slot_extent extent,
                       struct buffer *out)
{
    buffer_put_varint(out, record->tenure);
    buffer_put_signed(out, record->shuffle_offset);
    buffer_put_signed(out, record->journal_offset);
    buffer_put_varint(out, record->sent_bytes);
    buffer_put_varint(out, record->received_bytes);
    for (size_t i = 0; i < extent.relation_count; i++) {
        const struct slot_share *share = &record->shares[i];
        buffer_put_varint(out, share->records);
        buffer_put_varint(out, share->rejected);
        buffer_put_signed(out, share->held_count);
        buffer_put_sized(out, share->held_example);
        buffer_put_sized(out, share->position);
    }
    for (const struct received_watermarks *each = record->watermarks; each; each = each->next) {
        buffer_put_varint(out, each->space);
        for (size_t slot = 0; slot < extent.slot_count; slot++)
            buffer_put_signed(out, each->from_us[slot]);
    }
}

static void read_share(struct reader *reader, struct slot_share *share)
{
    share->records = reader_varint(reader);
    share->rejected = reader_varint(reader);
    share->held_count = reader_signed(reader);
    share->held_example = reader_sized(reader);
    share->position = reader_sized(reader);
}

bool slot_record_read(struct slice bytes, struct slot_extent extent, struct arena *arena,
                      struct slot_record *record, struct error *error)
{
    *record =
        (struct slot_record){.shares = ARENA_NEW(arena, struct slot_share, extent.relation_count)};
    if (!record->shares)
        return FAIL_MEMORY(error);
    if (!bytes.data)
        return true;
    struct reader reader = reader_of(bytes);
    record->tenure = reader_varint(&reader);
    record->shuffle_offset = reader_signed(&reader);
    record->journal_offset = reader_signed(&reader);
    record->sent_bytes = reader_varint(&reader);
    record->received_bytes = reader_varint(&reader);
    for (size_t i = 0; i < extent.relation_count; i++)
        read_share(&reader, &record->shares[i]);
    while (reader_left(&reader)) {
        struct received_watermarks *each =
            slot_record_ensure_watermarks(record, (uint32_t)reader_varint(&reader), extent, arena);
        TRY(each || FAIL_MEMORY(error));
        for (size_t slot = 0; slot < extent.slot_count; slot++)
            each->from_us[slot] = reader_signed(&reader);
    }
    return reader_finished(&reader) || fail_undecodable(error);
}
