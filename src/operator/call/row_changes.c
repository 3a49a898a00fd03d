/* A stored change is whether it ends its group (1 byte), then the image, key and request of the row
 * that goes and of the one that comes: each as a varint of its size plus one, or 0, and its bytes.
 */
#include "operator/call/row_changes.h"

#include "value/key.h"
#include "value/pack.h"

#include <stdlib.h>

static bool has_key(const struct plan *input)
{
    bool is_whole = input->changing && input->key;
    for (size_t part = 0; is_whole && part < input->key_count; part++)
        is_whole = input->key[part] != NO_COLUMN;
    return is_whole;
}

static bool pack_row(const struct plan *plan, struct value *const *columns, size_t index,
                     struct buffer *bytes, struct arena *arena, struct call_row *row,
                     struct error *error)
{
    const struct plan *input = plan->inputs[0];
    const struct value *request = &columns[plan->call.request][index];
    buffer_clear(bytes);
    for (size_t c = 0; c < input->schema.count; c++) {
        if (plan->read[c])
            value_pack(input->schema.columns[c].type.id, &columns[c][index], bytes);
    }
    size_t image_size = bytes->size;
    for (size_t part = 0; has_key(input) && part < input->key_count; part++)
        key_append(input->schema.columns[input->key[part]].type, &columns[input->key[part]][index],
                   bytes);
    size_t key_size = bytes->size - image_size;
    if (!request->is_null)
        buffer_put_slice(bytes, request->bytes);
    const char *copy = bytes->failed ? NULL : arena_copy(arena, buffer_slice(bytes));
    if (!copy)
        return FAIL_MEMORY(error);
    *row = (struct call_row){{copy, image_size}, {copy + image_size, key_size}, NO_VALUE};
    if (!request->is_null)
        row->request = (struct slice){copy + image_size + key_size, request->bytes.size};
    return true;
}

void call_row_unpack(const struct call_row *row, const struct plan *plan,
                     struct value *const *columns, size_t index)
{
    struct reader image = reader_of(row->image);
    for (size_t c = 0; c < plan->inputs[0]->schema.count; c++) {
        columns[c][index] = VALUE_NULL;
        if (plan->read[c])
            value_unpack(plan->schema.columns[c].type.id, &image, &columns[c][index]);
    }
}

bool row_changes_add(struct row_changes *changes, const struct plan *plan, struct lane *lane,
                     const struct delivery *delivery, struct error *error)
{
    const struct batch *batch = &delivery->batch;
    for (size_t i = 0; i < batch->selected.count; i++) {
        size_t row = batch->selected.rows[i];
        struct row_change change = {
            .order = lane_order(lane, delivery->origins ? delivery->origins[row] : row),
            .slot = lane->slot,
            .ends_group = true,
        };
        TRY(pack_row(plan, batch->columns, row, &lane->keys, &changes->arena,
                     batch_weight(batch, row) < 0 ? &change.gone : &change.come, error));
        buffer_append(&changes->list, &change, sizeof change);
    }
    return buffer_check(&changes->list, error);
}

/* Within an order, retractions go first. */
static int compare_changes(const void *left, const void *right)
{
    const struct row_change *a = left;
    const struct row_change *b = right;
    if (a->slot != b->slot || a->order != b->order)
        return a->slot != b->slot ? COMPARE(a->slot, b->slot) : COMPARE(a->order, b->order);
    return !a->gone.image.data != !b->gone.image.data ? (a->gone.image.data ? -1 : 1)
                                                      : COMPARE(a->place, b->place);
}

/* Joins each insertion to a retraction with its key or, without keys, with its request. The
 * retractions that wait for one are linked by `place`, counted from 1. */
static bool pair_group(struct row_change *group, size_t count, bool is_keyed, struct key_map *map,
                       struct arena *arena, struct error *error)
{
    key_map_clear(map);
    for (size_t i = 0; i < count; i++) {
        bool is_retraction = group[i].gone.image.data;
        const struct call_row *row = is_retraction ? &group[i].gone : &group[i].come;
        struct slice match = is_keyed ? row->key : row->request;
        bool is_new;
        if (!match.data)
            continue;
        struct item *item = key_map_ensure(map, arena, match, sizeof(size_t), &is_new);
        if (!item)
            return FAIL_MEMORY(error);
        size_t *waiting = item_payload(item);
        if (is_retraction) {
            group[i].place = *waiting;
            *waiting = i + 1;
        } else if (*waiting) {
            struct row_change *retraction = &group[*waiting - 1];
            *waiting = retraction->place;
            retraction->come = *row;
            group[i].come = (struct call_row){0};
        }
    }
    return true;
}

static bool changes_nothing(const struct row_change *change)
{
    return same_value(change->gone.image, change->come.image) &&
           same_value(change->gone.request, change->come.request);
}

static bool pair_all(struct row_changes *changes, bool is_keyed, struct error *error)
{
    struct row_change *all = BUFFER_ITEMS(&changes->list, struct row_change);
    size_t count = BUFFER_COUNT(&changes->list, struct row_change);
    struct key_map map = {0};
    size_t kept = 0;
    bool ok = true;
    for (size_t start = 0, end; ok && start < count; start = end) {
        for (end = start + 1;
             end < count && all[end].order == all[start].order && all[end].slot == all[start].slot;)
            end++;
        bool only_inserts = !all[start].gone.image.data;
        ok = only_inserts ||
             pair_group(&all[start], end - start, is_keyed, &map, &changes->arena, error);
        for (size_t i = start; i < end; i++) {
            all[i].ends_group = only_inserts;
            if (!changes_nothing(&all[i]))
                all[kept++] = all[i];
        }
        if (kept)
            all[kept - 1].ends_group = true;
    }
    changes->list.size = kept * sizeof *all;
    key_map_free(&map);
    return ok;
}

bool row_changes_gather(struct row_changes *lanes, size_t lane_count, const struct plan *plan,
                        struct error *error)
{
    for (size_t lane = 1; lane < lane_count; lane++) {
        if (lanes[lane].list.size)
            buffer_put_slice(&lanes->list, buffer_slice(&lanes[lane].list));
        buffer_clear(&lanes[lane].list);
    }
    TRY(buffer_check(&lanes->list, error));
    struct row_change *all = BUFFER_ITEMS(&lanes->list, struct row_change);
    size_t count = BUFFER_COUNT(&lanes->list, struct row_change);
    for (size_t i = 0; i < count; i++)
        all[i].place = i;
    if (count)
        qsort(all, count, sizeof *all, compare_changes);
    return !plan->changing || pair_all(lanes, has_key(plan->inputs[0]), error);
}

void row_changes_clear(struct row_changes *changes)
{
    arena_trim(&changes->arena);
    buffer_free(&changes->list);
}

void row_changes_free(struct row_changes *changes)
{
    arena_free(&changes->arena);
    buffer_free(&changes->list);
}

void row_change_write(const struct row_change *change, struct buffer *out)
{
    const struct slice parts[] = {change->gone.image, change->gone.key, change->gone.request,
                                  change->come.image, change->come.key, change->come.request};
    buffer_put_byte(out, change->ends_group);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        buffer_put_varint(out, parts[i].data ? parts[i].size + 1 : 0);
        if (parts[i].data)
            buffer_put_slice(out, parts[i]);
    }
}

bool row_change_read(struct slice bytes, struct row_change *change, struct error *error)
{
    struct slice *parts[] = {&change->gone.image, &change->gone.key, &change->gone.request,
                             &change->come.image, &change->come.key, &change->come.request};
    struct reader reader = reader_of(bytes);
    *change = (struct row_change){.ends_group = reader_byte(&reader)};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        uint64_t size = reader_varint(&reader);
        *parts[i] = size ? reader_slice(&reader, size - 1) : NO_VALUE;
    }
    return reader_finished(&reader) || fail_undecodable(error);
}
