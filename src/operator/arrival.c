#include "operator/arrival.h"

#include <stdlib.h>

bool arrival_add(struct inbox *inbox, struct slice key, const struct arrival *head,
                 struct slice image, struct error *error)
{
    struct item *item = inbox_add(inbox, key, hash_bytes(key), sizeof *head + image.size);
    if (!item || image.size > UINT32_MAX)
        return FAIL_MEMORY(error);
    struct arrival *arrival = item_payload(item);
    *arrival = *head;
    arrival->image_size = (uint32_t)image.size;
    arrival->has_image = image.data != NULL;
    copy_bytes(arrival->image, image.data, image.size);
    return true;
}

bool arrival_add_rows(struct stage *stage, struct lane *lane, const struct delivery *delivery,
                      const struct arrival *common, struct error *error)
{
    const struct batch *batch = &delivery->batch;
    struct buffer *bytes = &lane->keys;
    struct arrival head = *common;
    head.port = (uint32_t)delivery->port;
    head.origin = (uint16_t)(lane->slot + 1);
    for (size_t i = 0; i < batch->selected.count; i++) {
        size_t row = batch->selected.rows[i];
        buffer_clear(bytes);
        layout_write_key(stage->config.layout, batch->columns, row, bytes);
        size_t key_size = bytes->size;
        layout_write_image(stage->config.layout, batch->columns, row, bytes);
        if (stage->config.layout->shape == TABLE_BAG)
            key_size = bytes->size;
        head.is_retraction = batch_weight(batch, row) < 0;
        head.order = lane_order(lane, delivery->origins ? delivery->origins[row] : row);
        head.order += batch_weight(batch, row) == WEIGHT_REPLACED;
        TRY(buffer_check(bytes, error) &&
            arrival_add(&stage->inboxes[lane->index],
                        (struct slice){buffer_slice(bytes).data, key_size}, &head,
                        (struct slice){buffer_slice(bytes).data + key_size, bytes->size - key_size},
                        error));
    }
    return true;
}

bool arrival_accept(struct stage *stage, struct lane *lane, const struct delivery *delivery,
                    struct error *error)
{
    return arrival_add_rows(stage, lane, delivery, &(struct arrival){0}, error);
}

static int compare_heads(const struct arrival *a, const struct arrival *b)
{
    if (a->order != b->order)
        return COMPARE(a->order, b->order);
    return a->is_retraction != b->is_retraction ? b->is_retraction - a->is_retraction
                                                : COMPARE(a->port, b->port);
}

static int compare_arrivals(const struct arrival *a, const struct arrival *b)
{
    int order = compare_heads(a, b);
    return order || a->order != ORDER_OF_NET_CHANGES
               ? order
               : slice_compare(arrival_image(a), arrival_image(b));
}

const struct arrival *arrivals_find_insertion(struct arrivals arrivals,
                                              const struct arrival *retraction, uint32_t port)
{
    const struct arrival wanted = {.order = retraction->order, .port = port};
    size_t low = 0;
    for (size_t high = arrivals.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (compare_heads(arrivals.all[middle], &wanted) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < arrivals.count && arrivals.all[low]->order == wanted.order ? arrivals.all[low]
                                                                            : NULL;
}

struct placed {
    const struct arrival *arrival;
    size_t place;
};

/* Ties keep the order in which they came. */
static int compare_placed(const void *left, const void *right)
{
    const struct placed *a = left;
    const struct placed *b = right;
    int order = compare_arrivals(a->arrival, b->arrival);
    return order ? order : COMPARE(a->place, b->place);
}

bool arrivals_list(struct item *first, struct arena *arena, struct arrivals *arrivals,
                   struct error *error)
{
    size_t count = 0;
    for (const struct item *item = first; item; item = item->next)
        count++;
    const struct arrival **all = arena_alloc(arena, count * sizeof(struct arrival *));
    *arrivals = (struct arrivals){all, count};
    if (!all)
        return FAIL_MEMORY(error);
    bool is_sorted = true;
    for (size_t i = 0; first; first = first->next, i++) {
        all[i] = item_payload(first);
        is_sorted &= i == 0 || compare_arrivals(all[i - 1], all[i]) <= 0;
    }
    if (is_sorted)
        return true;
    struct placed *placed = arena_alloc(arena, count * sizeof *placed);
    if (!placed)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < count; i++)
        placed[i] = (struct placed){all[i], i};
    qsort(placed, count, sizeof *placed, compare_placed);
    for (size_t i = 0; i < count; i++)
        all[i] = placed[i].arrival;
    return true;
}

uint64_t arrival_order(struct item *item)
{
    return ((const struct arrival *)item_payload(item))->order;
}

bool arrival_is_from(struct item *item, size_t slot)
{
    size_t origin = ((const struct arrival *)item_payload(item))->origin;
    return !origin || origin - 1 == slot;
}

/* Twice its port, plus one for a retraction (varint), and its sized image. */
void arrival_write(const struct stage *stage, struct item *item, struct buffer *out)
{
    (void)stage;
    const struct arrival *arrival = item_payload(item);
    buffer_put_varint(out, UINT64_C(2) * arrival->port + arrival->is_retraction);
    buffer_put_sized(out, arrival_image(arrival));
}

struct slice arrival_read(struct reader *reader, struct arrival *head)
{
    uint64_t number = reader_varint(reader);
    head->port = (uint32_t)(number / 2);
    head->is_retraction = number % 2;
    return reader_sized(reader);
}

static bool take_in(struct stage *stage, struct slice key, uint64_t order, struct reader *reader,
                    struct error *error)
{
    struct arrival head = {.order = order};
    struct slice image = arrival_read(reader, &head);
    return arrival_add(stage->inboxes, key, &head, image, error);
}

const struct item_codec arrival_codec = {arrival_order, arrival_is_from, arrival_write, take_in};
