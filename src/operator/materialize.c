#include "operator/materialize.h"

#include "operator/arrival.h"

static const struct arrival *arrival_of(struct item *item)
{
    return item_payload(item);
}

/* A key's rows come through the lanes in order, so they need no sorting. */
static bool follow_rows(struct emitter *emitter, struct item *item, struct change *net,
                        struct error *error)
{
    for (net->after = net->before; item; item = item->next) {
        const struct arrival *arrival = arrival_of(item);
        if (item->next &&
            (!emitter->stage->needs_order || arrival_of(item->next)->order == arrival->order))
            continue;
        struct change change = {net->key, net->after,
                                arrival->is_retraction ? NO_VALUE : arrival_image(arrival), false};
        TRY(emitter_send(emitter, &change, arrival->order, error));
        net->after = change.after;
    }
    return true;
}

static struct slice count_image(uint64_t copies, char *room)
{
    return copies ? (struct slice){room, (size_t)(varint_write(room, copies) - room)} : NO_VALUE;
}

static bool count_rows(struct emitter *emitter, struct item *item, struct change *net, char *room,
                       struct error *error)
{
    int64_t copies = (int64_t)layout_copies(emitter->stage->config.layout, net->before);
    for (; item; item = item->next)
        copies += arrival_of(item)->is_retraction ? -1 : 1;
    assert(copies >= 0);
    net->after = count_image((uint64_t)copies, room);
    return emitter_send(emitter, net, ORDER_OF_NET_CHANGES, error);
}

/* A source may retract a row that it never gave, which changes nothing. */
static bool follow_copies(struct emitter *emitter, struct item *item, struct change *net,
                          char *room, struct error *error)
{
    uint64_t copies = layout_copies(emitter->stage->config.layout, net->before);
    char sent[VARINT_MAX_BYTES];
    for (net->after = net->before; item; item = item->next) {
        const struct arrival *arrival = arrival_of(item);
        copies = arrival->is_retraction ? copies - (copies > 0) : copies + 1;
        if (item->next &&
            (!emitter->stage->needs_order || arrival_of(item->next)->order == arrival->order))
            continue;
        struct change change = {net->key, net->after, count_image(copies, sent), false};
        TRY(emitter_send(emitter, &change, arrival->order, error));
        net->after = count_image(copies, room);
    }
    return true;
}

static bool run_changes(struct stage *stage, struct lane *lane, const struct chunk *chunk,
                        struct error *error)
{
    struct emitter emitter = {.stage = stage, .lane = lane};
    for (size_t i = 0; i < chunk->count; i++) {
        const struct state_key *key = &chunk->keys[i];
        struct slice value;
        struct stored_row before;
        TRY(shard_get(chunk->shard, key, &value, error) && stored_row_read(value, &before, error));
        char count[VARINT_MAX_BYTES];
        struct change net = {.key = key->bytes, .before = before.image};
        if (stage->config.layout->shape != TABLE_BAG)
            TRY(follow_rows(&emitter, chunk->items[i], &net, error));
        else if (stage->config.is_source)
            TRY(follow_copies(&emitter, chunk->items[i], &net, count, error));
        else
            TRY(count_rows(&emitter, chunk->items[i], &net, count, error));
        if (same_value(net.before, net.after))
            continue;
        table_log(stage->config.table, lane->index, &net);
        buffer_clear(&lane->value);
        stored_row_begin(&(struct stored_row){.image = net.after}, &lane->value);
        TRY(buffer_check(&lane->value, error) &&
            shard_put(chunk->shard, key, net.after.data ? buffer_slice(&lane->value) : NO_VALUE,
                      error));
    }
    return emitter_flush(&emitter, error);
}

/* A batch becomes one block. A slot's blocks all go to one shard, which keeps the rows in order. */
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
    size_t shard = shard_in_slot(lane->slot, lane->slot_count, stage->config.space);
    struct item *item = inbox_add(inbox, buffer_slice(block), hash_in_shard(shard), 0);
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
    static const struct stage_type changing = {.accept = arrival_accept,
                                               .run = run_changes,
                                               .codec = &arrival_codec,
                                               .passes_order_on = true};
    static const struct stage_type appending = {
        .accept = accept_appended, .run = run_appended, .reads_no_state = true};
    return stage_create(config->layout->shape == TABLE_APPEND ? &appending : &changing,
                        sizeof(struct stage), config, error);
}
