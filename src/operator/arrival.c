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
                      struct arrival head, uint8_t retraction_kind, struct error *error)
{
    const struct batch *batch = &delivery->batch;
    struct buffer *bytes = &lane->keys;
    uint8_t insertion_kind = head.kind;
    head.port = (uint32_t)delivery->port;
    for (size_t i = 0; i < batch->selected.count; i++) {
        size_t row = batch->selected.rows[i];
        int weight = batch_weight(batch, row);
        buffer_clear(bytes);
        layout_write_key(stage->config.layout, batch->columns, row, bytes);
        size_t key_size = bytes->size;
        layout_write_image(stage->config.layout, batch->columns, row, bytes);
        head.kind = weight > 0 ? insertion_kind : retraction_kind;
        head.order = lane_order(lane, delivery->origins ? delivery->origins[row] : row, weight);
        TRY(buffer_check(bytes, error) &&
            arrival_add(&stage->inboxes[lane->index], (struct slice){bytes->data, key_size}, &head,
                        (struct slice){bytes->data + key_size, bytes->size - key_size}, error));
    }
    return true;
}

static int compare_arrivals(const struct arrival *a, const struct arrival *b)
{
    if (a->order != b->order || a->port != b->port)
        return a->order != b->order ? COMPARE(a->order, b->order) : COMPARE(a->port, b->port);
    return a->order >= ORDER_OF_RETRACTIONS ? slice_compare(arrival_image(a), arrival_image(b)) : 0;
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
