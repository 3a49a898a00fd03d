#include "operator/exchange.h"

#include <stdlib.h>

/* A section goes into one step. Past the first size it ends with a shard, so that a key's items
 * stay together, and past the second with any item. */
#define SECTION_BYTES (256 * KIB)
#define SECTION_MAX_BYTES (8 * MIB)

struct leaving_item {
    struct item *item;
    uint64_t order;
    size_t place;
};

bool section_read(struct reader *reader, struct section *section)
{
    if (!reader_left(reader))
        return false;
    section->space = (uint32_t)reader_varint(reader);
    section->body = reader_sized(reader);
    return !reader->failed;
}

void exchange_free(struct exchange *exchange)
{
    for (size_t slot = 0; slot < MAX_SLOTS; slot++)
        buffer_free(&exchange->outgoing[slot]);
    buffer_free(&exchange->arrived);
    buffer_free(&exchange->leaving);
    buffer_free(&exchange->body);
}

void exchange_send(struct exchange *exchange, size_t slot, struct section section)
{
    struct buffer *out = &exchange->outgoing[slot];
    size_t before = out->size;
    buffer_put_varint(out, section.space);
    buffer_put_sized(out, section.body);
    exchange->outgoing_bytes += out->size - before;
}

static bool end_section(struct exchange *exchange, const struct stage *stage, size_t slot,
                        struct error *error)
{
    TRY(buffer_check(&exchange->body, error));
    if (exchange->body.size)
        exchange_send(exchange, slot,
                      (struct section){stage->config.space, buffer_slice(&exchange->body)});
    exchange->body.size = 0;
    return buffer_check(&exchange->outgoing[slot], error);
}

static int compare_leaving(const void *left, const void *right)
{
    const struct leaving_item *a = left;
    const struct leaving_item *b = right;
    return a->order != b->order ? COMPARE(a->order, b->order) : COMPARE(a->place, b->place);
}

/* Takes the items that must travel out of a shard's trays, and lists them in order. */
static bool gather_leaving(struct exchange *exchange, struct stage *stage, size_t shard,
                           struct error *error)
{
    const struct item_codec *codec = stage->type->codec;
    size_t slot = shard % exchange->slots.total;
    bool may_stay = codec->is_from && slots_have(&exchange->slots, slot);
    bool is_sorted = true;
    struct leaving_item last = {0};
    buffer_clear(&exchange->leaving);
    for (size_t lane = 0; lane < stage->config.lane_count; lane++) {
        struct buffer *tray = &stage->inboxes[lane].trays[shard].items;
        struct item **items = BUFFER_ITEMS(tray, struct item *);
        size_t kept = 0;
        for (size_t i = 0; i < BUFFER_COUNT(tray, struct item *); i++) {
            if (may_stay && codec->is_from(items[i], slot)) {
                items[kept++] = items[i];
                continue;
            }
            uint64_t order = codec->order_of ? codec->order_of(items[i]) : 0;
            is_sorted &= order >= last.order;
            last = (struct leaving_item){items[i], order, last.place + 1};
            buffer_append(&exchange->leaving, &last, sizeof last);
        }
        tray->size = kept * sizeof(struct item *);
    }
    TRY(buffer_check(&exchange->leaving, error));
    if (!is_sorted)
        qsort(exchange->leaving.data, last.place, sizeof last, compare_leaving);
    return true;
}

static bool export_shard(struct exchange *exchange, struct stage *stage, size_t shard,
                         struct error *error)
{
    size_t slot = shard % exchange->slots.total;
    struct buffer *body = &exchange->body;
    TRY(gather_leaving(exchange, stage, shard, error));
    const struct leaving_item *leaving = BUFFER_ITEMS(&exchange->leaving, struct leaving_item);
    for (size_t i = 0; i < BUFFER_COUNT(&exchange->leaving, struct leaving_item); i++) {
        buffer_put_byte(body, !i || leaving[i].order != leaving[i - 1].order);
        buffer_put_sized(body, item_key(leaving[i].item));
        stage->type->codec->write(stage, leaving[i].item, body);
        TRY(body->size < SECTION_MAX_BYTES || end_section(exchange, stage, slot, error));
    }
    return body->size < SECTION_BYTES || end_section(exchange, stage, slot, error);
}

static bool export_items(struct exchange *exchange, struct stage *stage, struct error *error)
{
    size_t count = 0;
    for (size_t lane = 0; lane < stage->config.lane_count; lane++)
        count += stage->inboxes[lane].count;
    for (size_t slot = 0; count && slot < exchange->slots.total; slot++) {
        if (!stage->follows_stage && slots_have(&exchange->slots, slot))
            continue;
        for (size_t shard = slot; shard < SHARD_COUNT; shard += exchange->slots.total)
            TRY(export_shard(exchange, stage, shard, error));
        TRY(end_section(exchange, stage, slot, error));
    }
    return true;
}

static bool import_section(struct exchange *exchange, struct stage *stage, struct slice body,
                           struct error *error)
{
    struct reader items = reader_of(body);
    exchange->orders++;
    while (reader_left(&items)) {
        exchange->orders += reader_byte(&items);
        struct slice key = reader_sized(&items);
        TRY(stage->type->codec->read(stage, key, exchange->orders, &items, error));
    }
    return !items.failed || fail_undecodable(error);
}

bool exchange_items(struct exchange *exchange, struct stage *stage, struct error *error)
{
    if (!stage->type->codec)
        return true;
    TRY(export_items(exchange, stage, error));
    const struct section *arrived = BUFFER_ITEMS(&exchange->arrived, struct section);
    for (size_t i = 0; i < BUFFER_COUNT(&exchange->arrived, struct section); i++)
        TRY(arrived[i].space != stage->config.space ||
            import_section(exchange, stage, arrived[i].body, error));
    return true;
}

void exchange_end_step(struct exchange *exchange)
{
    buffer_clear(&exchange->arrived);
    exchange->orders = 0;
}
