#include "operator/materialize.h"

/* What an item holds after its key. */
struct arrival {
    int32_t weight;
    uint32_t image_size;
    char image[];
};

static bool accept_changes(struct stage *stage, struct lane *lane, const struct delivery *delivery,
                           struct error *error)
{
    const struct batch *batch = &delivery->batch;
    const struct layout *layout = stage->config.layout;
    struct inbox *inbox = &stage->inboxes[lane->index];
    struct buffer *bytes = &lane->keys;
    for (size_t i = 0; i < batch->selected.count; i++) {
        size_t row = batch->selected.rows[i];
        int weight = batch_weight(batch, row);
        buffer_clear(bytes);
        if (layout->shape == TABLE_BAG)
            layout_write_image(layout, batch->columns, row, bytes);
        else
            layout_write_key(layout, batch->columns, row, bytes);
        size_t key_size = bytes->size;
        if (layout->shape == TABLE_KEYED && weight > 0)
            layout_write_image(layout, batch->columns, row, bytes);

        struct slice key = {buffer_slice(bytes).data, key_size};
        size_t image_size = bytes->size - key_size;
        uint64_t hash = hash_bytes(key);
        struct item *item = inbox_add(inbox, key, hash, sizeof(struct arrival) + image_size);
        if (!item || bytes->failed || image_size > UINT32_MAX)
            return FAIL_MEMORY(error);
        struct arrival *arrival = item_payload(item);
        *arrival = (struct arrival){weight, (uint32_t)image_size};
        copy_bytes(arrival->image, key.data + key_size, image_size);
    }
    return true;
}

static struct slice last_image(struct item *item)
{
    while (item->next)
        item = item->next;
    const struct arrival *arrival = item_payload(item);
    return arrival->weight > 0 ? (struct slice){arrival->image, arrival->image_size} : NO_VALUE;
}

static struct slice counted_image(struct item *item, uint64_t copies_before, char *room)
{
    int64_t copies = (int64_t)copies_before;
    for (; item; item = item->next)
        copies += ((const struct arrival *)item_payload(item))->weight;
    assert(copies >= 0);
    const char *end = varint_write(room, (uint64_t)copies);
    return copies ? (struct slice){room, (size_t)(end - room)} : NO_VALUE;
}

static bool run_changes(struct stage *stage, struct lane *lane, const struct chunk *chunk,
                        struct error *error)
{
    const struct layout *layout = stage->config.layout;
    struct emitter emitter = {.stage = stage, .lane = lane};
    for (size_t i = 0; i < chunk->count; i++) {
        const struct state_key *key = &chunk->keys[i];
        struct slice value;
        struct stored_row before;
        TRY(shard_get(chunk->shard, key, &value, error) && stored_row_read(value, &before, error));
        char count[VARINT_MAX_BYTES];
        struct stored_row after = {
            .image =
                layout->shape == TABLE_BAG
                    ? counted_image(chunk->items[i], layout_copies(layout, before.image), count)
                    : last_image(chunk->items[i])};
        if (same_value(before.image, after.image))
            continue;
        buffer_clear(&lane->value);
        stored_row_begin(&after, &lane->value);
        TRY(buffer_check(&lane->value, error) &&
            emitter_add(&emitter, &(struct change){key->bytes, before.image, after.image, false},
                        error) &&
            shard_put(chunk->shard, key, after.image.data ? buffer_slice(&lane->value) : NO_VALUE,
                      error));
    }
    return emitter_flush(&emitter, error);
}

/* A batch becomes one block. All blocks go to one shard, which keeps the rows in order. */
static bool accept_appended(struct stage *stage, struct lane *lane, const struct delivery *delivery,
                            struct error *error)
{
    const struct batch *batch = &delivery->batch;
    struct inbox *inbox = &stage->inboxes[lane->index];
    struct buffer *block = &lane->keys;
    struct buffer image = {0};
    buffer_clear(block);
    for (size_t i = 0; i < batch->selected.count; i++) {
        image.size = 0;
        layout_write_image(stage->config.layout, batch->columns, batch->selected.rows[i], &image);
        buffer_put_sized(block, buffer_slice(&image));
    }
    struct item *item =
        inbox_add(inbox, buffer_slice(block), hash_in_shard(stage->config.space % SHARD_COUNT), 0);
    bool ok = (item && !image.failed && !block->failed) || FAIL_MEMORY(error);
    buffer_free(&image);
    return ok;
}

static bool run_appended(struct stage *stage, struct lane *lane, const struct chunk *chunk,
                         struct error *error)
{
    struct table *table = stage->config.table;
    struct buffer *number = &lane->value;
    for (size_t i = 0; i < chunk->count; i++) {
        struct slice block = item_key(chunk->items[i]);
        for (struct reader rows = reader_of(block); reader_left(&rows);) {
            buffer_clear(number);
            layout_write_number(table->progress->appended_rows++, number);
            TRY(buffer_check(number, error));
            if (rows.next == block.data) {
                struct state_key key = state_key_of(stage->config.space, buffer_slice(number));
                TRY(shard_put_write_only(chunk->shard, &key, block, error));
            }
            struct change change = {.key = buffer_slice(number), .after = reader_sized(&rows)};
            table_log(table, lane->index, &change);
        }
    }
    return true;
}

struct stage *materialize_create(const struct stage_config *config, struct error *error)
{
    static const struct stage_type changing = {.accept = accept_changes, .run = run_changes};
    static const struct stage_type appending = {
        .accept = accept_appended, .run = run_appended, .reads_no_state = true};
    return stage_create(config->layout->shape == TABLE_APPEND ? &appending : &changing,
                        sizeof(struct stage), config, error);
}
