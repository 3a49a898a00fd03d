#include "store/key_map.h"

#include "base/hash.h"

#include <stdlib.h>

#define MIN_CAPACITY ((size_t)64)
/* A map this small is kept however little of it was used. */
#define SMALL_CAPACITY ((size_t)256)

bool key_map_reserve(struct key_map *map, size_t extra)
{
    size_t capacity = MAX(map->capacity, MIN_CAPACITY);
    while (capacity < (map->count + extra) * 2)
        capacity *= 2;
    if (capacity == map->capacity)
        return true;
    struct key_map grown = {calloc(capacity, sizeof(struct item *)), capacity, map->count};
    if (!grown.slots)
        return false;
    for (size_t i = 0; i < map->capacity; i++) {
        struct item *item = map->slots[i];
        if (item)
            *key_map_slot(&grown, item_key(item), item->hash) = item;
    }
    free(map->slots);
    *map = grown;
    return true;
}

struct item *key_map_ensure(struct key_map *map, struct arena *arena, struct slice key,
                            size_t payload_size, bool *added)
{
    if (!key_map_reserve(map, 1))
        return NULL;
    uint32_t hash = (uint32_t)hash_bytes(key);
    struct item **slot = key_map_slot(map, key, hash);
    *added = !*slot;
    if (*added && (*slot = item_init(arena_alloc(arena, item_size(key, payload_size)), key, hash,
                                     payload_size)))
        map->count++;
    return *slot;
}

void key_map_clear(struct key_map *map)
{
    if (map->capacity > SMALL_CAPACITY && map->count < map->capacity / 16)
        key_map_free(map);
    else if (map->count)
        memset(map->slots, 0, map->capacity * sizeof(struct item *));
    map->count = 0;
}

void key_map_free(struct key_map *map)
{
    free(map->slots);
    *map = (struct key_map){0};
}
