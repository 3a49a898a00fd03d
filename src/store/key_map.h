/* A short-lived hash map of items that live in an arena. A zeroed map is empty and ready. */
#pragma once

#include "base/arena.h"

/* Followed by its key, and then by a payload whose size its user knows. */
struct item {
    struct item *next; /* free for the user */
    uint32_t hash, key_size;
    char key[];
};

static inline struct slice item_key(const struct item *item)
{
    return (struct slice){item->key, item->key_size};
}

static inline void *item_payload(struct item *item)
{
    return item->key + round_up(item->key_size, 8);
}

static inline size_t item_size(struct slice key, size_t payload_size)
{
    return sizeof(struct item) + round_up(key.size, 8) + round_up(payload_size, 8);
}

/* Makes an item with a zeroed payload in item_size bytes. NULL if there are none, or too many. */
MUST_CHECK static inline struct item *item_init(void *memory, struct slice key, uint32_t hash,
                                                size_t payload_size)
{
    struct item *item = memory;
    if (!item || key.size > UINT32_MAX)
        return NULL;
    *item = (struct item){.hash = hash, .key_size = (uint32_t)key.size};
    copy_bytes(item->key, key.data, key.size);
    memset(item_payload(item), 0, payload_size);
    return item;
}

struct key_map {
    struct item **slots;
    size_t capacity, count;
};

/* Makes room for that many more items. */
MUST_CHECK bool key_map_reserve(struct key_map *map, size_t extra);

/* The slot that holds the key's item, or the empty one where it belongs. After filling that, add
 * one to `count`. */
static inline struct item **key_map_slot(const struct key_map *map, struct slice key, uint32_t hash)
{
    for (size_t at = hash;; at++) {
        struct item **slot = &map->slots[at & (map->capacity - 1)];
        const struct item *item = *slot;
        if (!item || (item->hash == hash && item->key_size == key.size &&
                      same_bytes(item->key, key.data, key.size)))
            return slot;
    }
}

/* Where the search for a hash starts, for prefetching. */
static inline struct item **key_map_home(const struct key_map *map, uint32_t hash)
{
    return &map->slots[hash & (map->capacity - 1)];
}

/* Finds the key's item, or adds one and says so. NULL when memory runs out. */
MUST_CHECK struct item *key_map_ensure(struct key_map *map, struct arena *arena, struct slice key,
                                       size_t payload_size, bool *added);

void key_map_clear(struct key_map *map);
void key_map_free(struct key_map *map);
