#include "store/cache.h"

#include <stdlib.h>

#define ENTRY_ALIGNMENT ((size_t)4)
#define OFFSETS_PER_PAGE (PAGE_BYTES / ENTRY_ALIGNMENT)
#define MAX_PAGES (UINT32_MAX / OFFSETS_PER_PAGE)
/* A bigger entry gets a page of its own size. */
#define SHARED_ENTRY_MAX_BYTES (PAGE_BYTES / 4)
#define MAX_SLACK ((size_t)UINT8_MAX)
/* A key that was looked for in vain is usually written next. */
#define ABSENT_SLACK ((size_t)24)
#define IDLE_SAMPLES ((size_t)63)

struct cache_slot {
    uint32_t hash;
    uint32_t where; /* 1 + page * OFFSETS_PER_PAGE + offset; 0 in an empty slot */
};

struct cache_page {
    char *bytes;
    size_t used;
    bool pooled;
};

static struct entry *entry_at(const struct cache *cache, uint32_t where)
{
    size_t page = (where - 1) / OFFSETS_PER_PAGE;
    size_t offset = (where - 1) % OFFSETS_PER_PAGE * ENTRY_ALIGNMENT;
    return (void *)(BUFFER_ITEMS(&cache->pages, struct cache_page)[page].bytes + offset);
}

static size_t entry_size(const struct entry *entry)
{
    size_t contents = (size_t)entry->key_size + entry->value_size + entry->slack;
    return round_up(offsetof(struct entry, bytes) + contents, ENTRY_ALIGNMENT);
}

static struct cache_slot *find_slot(const struct cache *cache, const struct state_key *key)
{
    uint32_t hash = state_key_hash(key);
    for (size_t at = hash;; at++) {
        struct cache_slot *slot = &cache->slots[at & (cache->capacity - 1)];
        if (!slot->where)
            return slot;
        if (slot->hash != hash)
            continue;
        const struct entry *entry = entry_at(cache, slot->where);
        if (entry->space == key->space && entry->key_size == key->bytes.size &&
            same_bytes(entry->bytes, key->bytes.data, entry->key_size))
            return slot;
    }
}

static void insert_slot(struct cache_slot *slots, size_t capacity, struct cache_slot slot)
{
    size_t at = slot.hash & (capacity - 1);
    while (slots[at].where)
        at = (at + 1) & (capacity - 1);
    slots[at] = slot;
}

static bool make_room_in_index(struct cache *cache)
{
    if (LIKELY(cache->count * 4 < cache->capacity * 3))
        return true;
    size_t capacity = MAX(cache->capacity * 2, 64);
    struct cache_slot *slots = calloc(capacity, sizeof *slots);
    if (!slots)
        return false;
    for (size_t i = 0; i < cache->capacity; i++) {
        if (cache->slots[i].where)
            insert_slot(slots, capacity, cache->slots[i]);
    }
    free(cache->slots);
    cache->slots = slots;
    cache->capacity = capacity;
    return true;
}

static bool add_page(struct cache *cache, size_t first_entry_size)
{
    struct cache_page page = {.pooled = first_entry_size <= SHARED_ENTRY_MAX_BYTES};
    struct cache_page *place = (void *)buffer_reserve(&cache->pages, sizeof page);
    if (!place || BUFFER_COUNT(&cache->pages, struct cache_page) == MAX_PAGES)
        return false;
    page.bytes = page.pooled ? page_take(&cache->commons->pages) : malloc(first_entry_size);
    if (!page.bytes)
        return false;
    *place = page;
    cache->pages.size += sizeof page;
    cache->page_bytes += page.pooled ? PAGE_BYTES : first_entry_size;
    if (page.pooled)
        cache->filling_page = BUFFER_COUNT(&cache->pages, struct cache_page);
    return true;
}

static void free_page(struct cache *cache, struct cache_page *page)
{
    if (page->pooled && page->bytes)
        page_return(&cache->commons->pages, page->bytes);
    else
        free(page->bytes);
    page->bytes = NULL;
}

/* Returns where the room is, or 0. */
static uint32_t allocate(struct cache *cache, size_t size)
{
    size_t number = cache->filling_page;
    if (!number || size > SHARED_ENTRY_MAX_BYTES ||
        BUFFER_ITEMS(&cache->pages, struct cache_page)[number - 1].used + size > PAGE_BYTES) {
        if (!add_page(cache, size))
            return 0;
        number = BUFFER_COUNT(&cache->pages, struct cache_page);
    }
    struct cache_page *page = &BUFFER_ITEMS(&cache->pages, struct cache_page)[number - 1];
    size_t where = 1 + (number - 1) * OFFSETS_PER_PAGE + page->used / ENTRY_ALIGNMENT;
    page->used += size;
    return (uint32_t)where;
}

void cache_free(struct cache *cache)
{
    for (size_t i = 0; i < BUFFER_COUNT(&cache->pages, struct cache_page); i++)
        free_page(cache, &BUFFER_ITEMS(&cache->pages, struct cache_page)[i]);
    buffer_free(&cache->pages);
    buffer_free(&cache->dirty);
    free(cache->slots);
    free(cache->unloaded.words);
    *cache = (struct cache){.commons = cache->commons};
}

size_t cache_bytes(const struct cache *cache)
{
    return cache->page_bytes + cache->capacity * sizeof *cache->slots + cache->dirty.capacity +
           cache->unloaded.word_count * sizeof(uint64_t);
}

void cache_prefetch(const struct cache *cache, const struct state_key *keys, size_t count)
{
    if (!cache->count)
        return;
    size_t mask = cache->capacity - 1;
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(&cache->slots[state_key_hash(&keys[i]) & mask]);
    for (size_t i = 0; i < count; i++) {
        uint32_t hash = state_key_hash(&keys[i]);
        size_t at = hash & mask;
        while (cache->slots[at].where && cache->slots[at].hash != hash)
            at = (at + 1) & mask;
        if (cache->slots[at].where) {
            const char *entry = (const char *)entry_at(cache, cache->slots[at].where);
            __builtin_prefetch(entry);
            __builtin_prefetch(entry + 56);
        }
    }
}

struct entry *cache_find(struct cache *cache, const struct state_key *key)
{
    uint32_t where = cache->count ? find_slot(cache, key)->where : 0;
    if (!where)
        return NULL;
    struct entry *entry = entry_at(cache, where);
    entry->used_at_ms = cache->commons->now_ms;
    return entry;
}

static void list_as_dirty(struct cache *cache, uint32_t where, const struct entry *entry)
{
    buffer_append(&cache->dirty, &where, sizeof where);
    cache->dirty_bytes += entry_size(entry);
    cache->dirty_count++;
}

static bool fits(const struct entry *entry, size_t value_size)
{
    size_t room = (size_t)entry->value_size + entry->slack;
    return value_size <= room && room - value_size <= MAX_SLACK;
}

/* Gives the slot a new entry for the key, with room for the value. */
static struct entry *place_entry(struct cache *cache, struct cache_slot *slot,
                                 const struct state_key *key, struct slice value)
{
    /* A value that has outgrown its place once is likely to grow again. */
    size_t slack = !value.data ? ABSENT_SLACK : slot->where ? 4 + value.size / 4 : 4;
    size_t bare = offsetof(struct entry, bytes) + key->bytes.size + value.size;
    size_t size = round_up(bare + MIN(slack, MAX_SLACK - ENTRY_ALIGNMENT), ENTRY_ALIGNMENT);
    uint32_t where = size <= UINT32_MAX ? allocate(cache, size) : 0;
    if (!where)
        return NULL;
    if (slot->where) {
        struct entry *moved = entry_at(cache, slot->where);
        moved->flags |= ENTRY_MOVED;
        cache->waste_bytes += entry_size(moved);
        cache->dirty_count -= moved->written_epoch == cache->commons->epoch;
    } else if (cache->count++ == 0) {
        cache->oldest_use_ms = cache->commons->now_ms;
    }
    *slot = (struct cache_slot){state_key_hash(key), where};
    struct entry *entry = entry_at(cache, where);
    entry->space = key->space;
    entry->written_epoch = 0;
    entry->key_size = (uint32_t)key->bytes.size;
    entry->value_size = (uint32_t)value.size;
    entry->slack = (uint8_t)(size - bare);
    copy_bytes(entry->bytes, key->bytes.data, key->bytes.size);
    return entry;
}

bool cache_put(struct cache *cache, const struct state_key *key, struct slice value,
               enum cache_write how)
{
    if (!make_room_in_index(cache))
        return false;
    struct cache_slot *slot = find_slot(cache, key);
    struct entry *entry = slot->where ? entry_at(cache, slot->where) : NULL;
    cache->absent_count += (size_t)!value.data - (entry && entry->flags & ENTRY_ABSENT);
    if (entry && fits(entry, value.size)) {
        entry->slack = (uint8_t)(entry->value_size + entry->slack - value.size);
        entry->value_size = (uint32_t)value.size;
    } else if (!(entry = place_entry(cache, slot, key, value))) {
        return false;
    }
    copy_bytes(entry->bytes + entry->key_size, value.data, value.size);
    entry->used_at_ms = cache->commons->now_ms;
    entry->flags = value.data ? 0 : ENTRY_ABSENT;
    if (how == CACHE_CHANGED_WRITE_ONLY) {
        entry->flags |= ENTRY_WRITE_ONLY;
        cache->waste_bytes += entry_size(entry);
    }
    if (how != CACHE_LOADED && entry->written_epoch != cache->commons->epoch) {
        entry->written_epoch = cache->commons->epoch;
        list_as_dirty(cache, slot->where, entry);
    }
    return !cache->dirty.failed;
}

void cache_list_dirty(const struct cache *cache, struct buffer *entries)
{
    const uint32_t *dirty = BUFFER_ITEMS(&cache->dirty, uint32_t);
    size_t count = BUFFER_COUNT(&cache->dirty, uint32_t);
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(entry_at(cache, dirty[MIN(i + 16, count - 1)]));
        const struct entry *entry = entry_at(cache, dirty[i]);
        if (!(entry->flags & ENTRY_MOVED))
            buffer_put_pointer(entries, entry);
    }
}

void cache_forget_dirty(struct cache *cache)
{
    buffer_free(&cache->dirty);
    cache->dirty_bytes = 0;
    cache->dirty_count = 0;
}

static int compare_durations(const void *a, const void *b)
{
    return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

uint32_t cache_median_idle_ms(const struct cache *cache)
{
    uint32_t samples[IDLE_SAMPLES] = {0};
    size_t count = 0;
    /* The index is in hash order, so its first slots are a fair sample. */
    for (size_t i = 0; i < cache->capacity && count < IDLE_SAMPLES; i++) {
        uint32_t where = cache->slots[i].where;
        if (where)
            samples[count++] = cache->commons->now_ms - entry_at(cache, where)->used_at_ms;
    }
    qsort(samples, count, sizeof *samples, compare_durations);
    return samples[count / 2];
}

static bool keep_entry(struct cache *cache, const struct entry *entry)
{
    size_t size = entry_size(entry);
    uint32_t where = make_room_in_index(cache) ? allocate(cache, size) : 0;
    if (!where)
        return false;
    memcpy(entry_at(cache, where), entry, size);
    struct state_key key = state_key_of(entry->space, entry_key(entry));
    insert_slot(cache->slots, cache->capacity, (struct cache_slot){state_key_hash(&key), where});
    cache->count++;
    cache->absent_count += (entry->flags & ENTRY_ABSENT) != 0;

    uint32_t now_ms = cache->commons->now_ms;
    if (now_ms - entry->used_at_ms > now_ms - cache->oldest_use_ms)
        cache->oldest_use_ms = entry->used_at_ms;
    if (entry->flags & ENTRY_WRITE_ONLY)
        cache->waste_bytes += size;
    if (entry->written_epoch == cache->commons->epoch)
        list_as_dirty(cache, where, entry);
    return !cache->dirty.failed;
}

/* Persist, then let go: until a checkpoint covers a key, the cache has its only copy. */
static bool may_leave(const struct cache_commons *commons, const struct entry *entry,
                      uint32_t idle_ms)
{
    if (entry->written_epoch > commons->persisted_epoch)
        return false;
    return entry->flags & (ENTRY_ABSENT | ENTRY_WRITE_ONLY) ||
           commons->now_ms - entry->used_at_ms >= idle_ms;
}

bool cache_compact(struct cache *cache, uint32_t idle_ms, size_t *unloaded)
{
    struct cache old = *cache;
    *cache = (struct cache){
        .commons = old.commons, .unloaded = old.unloaded, .oldest_use_ms = old.commons->now_ms};
    old.unloaded.words = NULL;
    bool ok = true;
    for (size_t i = 0; ok && i < BUFFER_COUNT(&old.pages, struct cache_page); i++) {
        struct cache_page *page = &BUFFER_ITEMS(&old.pages, struct cache_page)[i];
        for (size_t at = 0; ok && at < page->used;) {
            const struct entry *entry = (void *)(page->bytes + at);
            at += entry_size(entry);
            if (entry->flags & ENTRY_MOVED)
                continue;
            if (!may_leave(old.commons, entry, idle_ms)) {
                ok = keep_entry(cache, entry);
            } else if (!(entry->flags & ENTRY_ABSENT)) {
                struct state_key key = state_key_of(entry->space, entry_key(entry));
                key_filter_add(&cache->unloaded, state_key_hash(&key));
                *unloaded += entry->flags == 0;
            }
        }
        free_page(&old, page);
    }
    cache_free(&old);
    return ok;
}
