/* A collection's field holds its size and, for a list, the number of its first entry (8 bytes
 * each). Its prefix is the key, its kind (1 byte) and its sized name. An entry is stored under the
 * prefix and its own key or number. A map's keys are also in an ordered set that the prefix names.
 */
#include "operator/handler/collections.h"

#include "operator/ordered_set.h"
#include "table/layout.h"

/* Such a key is copied into the pages above it. */
#define MAP_KEY_MAX_BYTES (64 * KIB)

struct extent {
    uint64_t size, first;
};

static struct extent extent_of(struct collection collection)
{
    struct extent extent = {0};
    struct slice payload = key_state_get(collection.state, collection.kind, collection.name);
    if (payload.size == sizeof extent)
        memcpy(&extent, payload.data, sizeof extent);
    return extent;
}

static bool set_extent(struct collection collection, struct extent extent, struct error *error)
{
    struct slice payload = {(const char *)&extent, sizeof extent};
    return key_state_set(collection.state, collection.kind, collection.name,
                         extent.size ? payload : NO_VALUE, error);
}

uint64_t collection_size(struct collection collection)
{
    return extent_of(collection).size;
}

/* Valid until the next. */
static bool prefixed(struct collection collection, struct slice suffix, struct slice *bytes,
                     struct error *error)
{
    struct buffer *out = &collection.state->bytes;
    buffer_clear(out);
    buffer_put_slice(out, collection.state->key);
    buffer_put_byte(out, (int)collection.kind);
    buffer_put_sized(out, collection.name);
    buffer_put_slice(out, suffix);
    *bytes = buffer_slice(out);
    return buffer_check(out, error);
}

static bool entry_key_of(struct collection collection, struct slice suffix, struct state_key *key,
                         struct error *error)
{
    struct slice bytes;
    TRY(prefixed(collection, suffix, &bytes, error));
    *key = state_key_of(collection.state->first_space + ENTRIES_SPACE, bytes);
    return true;
}

/* The store's own bytes could change under the handler. */
static bool keep(struct key_state *state, struct slice *bytes, struct error *error)
{
    return !bytes->data || (bytes->data = arena_copy(&state->arena, *bytes)) || FAIL_MEMORY(error);
}

static bool get_entry(struct collection collection, struct slice suffix, struct slice *value,
                      struct error *error)
{
    struct state_key key;
    *value = NO_VALUE;
    return !collection_size(collection) || (entry_key_of(collection, suffix, &key, error) &&
                                            shard_get(collection.state->shard, &key, value, error));
}

static bool put_entry(struct collection collection, struct slice suffix, struct slice value,
                      struct error *error)
{
    struct state_key key;
    if (value.size > VALUE_MAX_BYTES)
        return FAIL(error, ERROR_DATA, "a value is longer than %zu bytes", VALUE_MAX_BYTES);
    return entry_key_of(collection, suffix, &key, error) &&
           shard_put(collection.state->shard, &key, value, error);
}

/* Maps */

static bool order_of(struct collection map, struct ordered_set *order, struct error *error)
{
    struct key_state *state = map.state;
    arena_reset(&state->scratch);
    *order = (struct ordered_set){state->shard, state->first_space + MAP_ORDER_SPACE, NO_VALUE,
                                  &state->scratch};
    return prefixed(map, slice_of(""), &order->name, error);
}

bool map_get(struct collection map, struct slice key, struct slice *value, struct error *error)
{
    return get_entry(map, key, value, error) && keep(map.state, value, error);
}

bool map_put(struct collection map, struct slice key, struct slice value, struct error *error)
{
    if (key.size > MAP_KEY_MAX_BYTES)
        return FAIL(error, ERROR_DATA, "a map's key is longer than %zu bytes", MAP_KEY_MAX_BYTES);
    struct slice before;
    TRY(get_entry(map, key, &before, error));
    int growth = (value.data != NULL) - (before.data != NULL);
    TRY((!before.data && !value.data) || put_entry(map, key, value, error));
    struct ordered_set order;
    return !growth ||
           (order_of(map, &order, error) && ordered_set_add(&order, key, growth, error) &&
            set_extent(map, (struct extent){collection_size(map) + (uint64_t)growth, 0}, error));
}

bool map_next(struct collection map, struct slice after, struct slice *key, struct error *error)
{
    struct ordered_set order;
    *key = NO_VALUE;
    return !collection_size(map) ||
           (order_of(map, &order, error) && ordered_set_next(&order, after, key, error) &&
            keep(map.state, key, error));
}

/* Lists */

struct number {
    uint64_t sortable;
};

static struct slice number_bytes(struct number *room, uint64_t number)
{
    room->sortable = __builtin_bswap64(number);
    return (struct slice){(const char *)room, sizeof *room};
}

bool list_get(struct collection list, uint64_t index, struct slice *value, struct error *error)
{
    struct extent extent = extent_of(list);
    struct number number;
    *value = NO_VALUE;
    return index >= extent.size ||
           (get_entry(list, number_bytes(&number, extent.first + index), value, error) &&
            (value->data || fail_undecodable(error)) && keep(list.state, value, error));
}

bool list_append(struct collection list, struct slice value, struct error *error)
{
    struct extent extent = extent_of(list);
    struct number number;
    return put_entry(list, number_bytes(&number, extent.first + extent.size), value, error) &&
           set_extent(list, (struct extent){extent.size + 1, extent.first}, error);
}

bool list_remove_first(struct collection list, struct error *error)
{
    struct extent extent = extent_of(list);
    struct number number;
    return !extent.size ||
           (put_entry(list, number_bytes(&number, extent.first), NO_VALUE, error) &&
            set_extent(list, (struct extent){extent.size - 1, extent.first + 1}, error));
}

static bool remove_entries(struct collection collection, uint64_t *most, struct error *error)
{
    for (; *most && collection_size(collection); --*most) {
        struct slice key;
        if (collection.kind == FIELD_LIST)
            TRY(list_remove_first(collection, error));
        else
            TRY(map_next(collection, NO_VALUE, &key, error) &&
                (key.data || fail_undecodable(error)) && map_put(collection, key, NO_VALUE, error));
    }
    return true;
}

bool collection_clear(struct collection collection, struct error *error)
{
    return remove_entries(collection, &(uint64_t){UINT64_MAX}, error);
}

bool key_state_clear(struct key_state *state, uint64_t most, struct error *error)
{
    /* Backwards, because the last field takes the place of one that is removed. */
    for (size_t i = BUFFER_COUNT(&state->fields, struct field); i-- > 0;) {
        struct field field = BUFFER_ITEMS(&state->fields, struct field)[i];
        if (field.kind == FIELD_MAP || field.kind == FIELD_LIST)
            TRY(remove_entries((struct collection){state, field.kind, field.name}, &most, error));
        else
            TRY(key_state_set(state, field.kind, field.name, NO_VALUE, error));
    }
    return true;
}
