/* Drives the aggregate that the stage owns. The keys that its calls make all start with their
 * group's key. They are listed as they come and go, so that they can go with the group. An item
 * of that list is the group's key, a serial, the space (4 bytes) and the rest of the key. */
#include "operator/window/parts.h"

#include "value/calendar.h"
#include "value/key.h"

/* Moving a long session stores its rows in parts of about this size. */
#define PARTIALS_MAX_BYTES (4 * MIB)

static const struct list belongings = {.kind = LIST_BELONGINGS};

int64_t window_time_of(const struct window *window, const struct value *value)
{
    if (value->is_null)
        return INT64_MIN;
    if (window->time_type.id != TYPE_DATE || !time_is_finite(value->integer))
        return value->integer;
    return MIN(value->integer, TIMESTAMP_END_DATE) * MICROS_PER_DAY;
}

static size_t size_of_parts(struct visit *visit, struct slice key, size_t count)
{
    const struct layout *layout = visit->window->stage.config.layout;
    struct reader parts = reader_of(key);
    arena_reset(&visit->own->scratch);
    for (size_t part = 0; part < count; part++)
        key_read(layout->key[part].type, &parts, &visit->own->scratch, &(struct value){0});
    return key.size - reader_left(&parts);
}

size_t window_time_offset(struct visit *visit, struct slice key)
{
    return size_of_parts(visit, key, visit->window->plan->key);
}

static bool pass_on(struct visit *visit)
{
    struct window_lane *own = visit->own;
    struct stage *groups = visit->window->groups;
    struct delivery delivery = {groups,
                                .batch = {own->columns, own->weights, selection_first(own->count)}};
    TRY(!own->count || groups->type->accept(groups, visit->lane, &delivery, visit->error));
    own->count = 0;
    arena_reset(&own->batch);
    return true;
}

bool groups_add(struct visit *visit, struct slice key, struct slice image, const int64_t *start,
                int weight)
{
    const struct window *window = visit->window;
    struct window_lane *own = visit->own;
    TRY(layout_read_row(&window->input, key, image, &own->batch, own->columns, own->count,
                        visit->error));
    if (start)
        own->columns[window->plan->key][own->count].integer = *start;
    own->weights[own->count++] = (int8_t)weight;
    if (own->count < BATCH_ROWS)
        return true;
    /* A retraction may not be stored before the insertion that it takes back. */
    bool is_full =
        start && stage_inbox_bytes(window->groups, visit->lane->index) > PARTIALS_MAX_BYTES;
    return is_full ? groups_flush(visit) : pass_on(visit);
}

static bool note_group(struct visit *visit, struct slice key, int count)
{
    const struct window *window = visit->window;
    if (window->plan->kind == WINDOW_SESSION)
        return true;
    struct value start;
    struct reader parts = reader_of(key);
    reader_slice(&parts, window_time_offset(visit, key));
    key_read(window->time_type, &parts, &visit->own->arena, &start);
    return (!parts.failed || fail_undecodable(visit->error)) &&
           list_open(visit, window_time_of(window, &start), key, count);
}

static bool note_belonging(struct visit *visit, const struct state_key *key, int count)
{
    struct buffer *item = &visit->own->item;
    size_t size = size_of_parts(visit, key->bytes, visit->window->grouping.aggregate.key_count);
    assert(count > 0 || visit->window->can_retract);
    buffer_clear(item);
    buffer_append(item, key->bytes.data, size);
    serial_write(visit, visit->window->can_retract, item);
    buffer_append(item, &key->space, sizeof key->space);
    buffer_append(item, key->bytes.data + size, key->bytes.size - size);
    visit->place->littered += count > 0;
    return buffer_check(item, visit->error) &&
           list_add(visit, belongings, buffer_slice(item), count);
}

static bool run_groups(struct visit *visit, const struct chunk *chunk)
{
    struct stage *groups = visit->window->groups;
    struct buffer *census = &visit->own->census;
    buffer_clear(census);
    arena_reset(&visit->lane->work);
    visit->shard->census = census;
    bool ok = groups->type->run(groups, visit->lane, chunk, visit->error);
    visit->shard->census = NULL;
    for (struct reader notes = reader_of(buffer_slice(census)); ok && reader_left(&notes);) {
        struct state_key key;
        int count = shard_census_read(&notes, &key);
        ok = key.space == groups->config.space ? note_group(visit, key.bytes, count)
                                               : note_belonging(visit, &key, count);
    }
    return ok;
}

bool groups_flush(struct visit *visit)
{
    struct window_lane *own = visit->own;
    struct stage *groups = visit->window->groups;
    const struct inbox *inbox = &groups->inboxes[visit->lane->index];
    TRY(pass_on(visit));
    if (!inbox->count)
        return true;
    buffer_clear(&own->partials);
    for (size_t tray = 0; own->partials.size < inbox->count * sizeof(struct item *); tray++) {
        TRY(buffer_check(&inbox->trays[tray].items, visit->error));
        buffer_put_slice(&own->partials, buffer_slice(&inbox->trays[tray].items));
        TRY(buffer_check(&own->partials, visit->error));
    }
    struct item **items = BUFFER_ITEMS(&own->partials, struct item *);
    struct state_key *keys = (void *)buffer_reserve(&own->keys, inbox->count * sizeof *keys);
    if (!keys)
        return FAIL_MEMORY(visit->error);
    for (size_t i = 0; i < inbox->count; i++)
        keys[i] = (struct state_key){groups->config.space, items[i]->hash, item_key(items[i])};
    TRY(shard_load(visit->shard, keys, inbox->count, visit->error));
    for (size_t done = 0; done < inbox->count; done += STAGE_CHUNK_KEYS)
        TRY(run_groups(visit, &(struct chunk){visit->shard, items + done, keys + done,
                                              MIN(inbox->count - done, STAGE_CHUNK_KEYS)}));
    stage_discard(groups, visit->lane->index);
    return true;
}

bool groups_load(struct visit *visit, const struct buffer *keys, uint32_t space)
{
    size_t count = BUFFER_COUNT(keys, struct slice);
    struct state_key *all = (void *)buffer_reserve(&visit->own->keys, count * sizeof *all);
    TRY(buffer_check(keys, visit->error) && (all || FAIL_MEMORY(visit->error)));
    for (size_t i = 0; i < count; i++)
        all[i] = state_key_of(space, BUFFER_ITEMS(keys, struct slice)[i]);
    return shard_load(visit->shard, all, count, visit->error);
}

bool groups_remove(struct visit *visit, struct slice key)
{
    struct state_key group = state_key_of(visit->window->groups->config.space, key);
    return shard_put(visit->shard, &group, NO_VALUE, visit->error);
}

static bool remove_belonging(struct visit *visit, struct slice group, struct slice item)
{
    struct buffer *bytes = &visit->own->item;
    struct reader rest = reader_of(item);
    reader_slice(&rest, group.size + SERIAL_BYTES);
    struct slice space = reader_slice(&rest, sizeof(uint32_t));
    buffer_clear(bytes);
    buffer_put_slice(bytes, group);
    buffer_append(bytes, rest.next, reader_left(&rest));
    TRY((!rest.failed || fail_undecodable(visit->error)) && buffer_check(bytes, visit->error));
    struct state_key owned = state_key_of(load_u32(space.data), buffer_slice(bytes));
    return shard_put(visit->shard, &owned, NO_VALUE, visit->error) &&
           list_add(visit, belongings, item, -1);
}

bool groups_clear(struct visit *visit, struct slice key, size_t *budget, bool *has_more)
{
    *has_more = false;
    for (struct arena *arena = &visit->lane->brief; visit->window->has_belongings; --*budget) {
        struct slice item;
        arena_reset(arena);
        TRY(list_next(visit, belongings, key, arena, &item));
        *has_more = item.data && slice_starts_with(item, key);
        if (!*has_more || !*budget)
            break;
        TRY(remove_belonging(visit, key, item));
    }
    return true;
}
