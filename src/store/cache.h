/* One shard's keys in memory. Entries are appended to pages and found through a hash index; space
 * is won back by copying the entries that stay. One thread at a time. */
#pragma once

#include "base/pages.h"
#include "store/key_filter.h"
#include "store/state_key.h"

/* What all of a store's caches share. It changes only between steps. */
struct cache_commons {
    struct page_pool pages;
    size_t filter_max_bytes;  /* for each cache */
    uint32_t epoch;           /* stamped on writes; each checkpoint starts a new one */
    uint32_t persisted_epoch; /* what was written up to this one is safe on disk */
    uint32_t now_ms;          /* wraps around, so only differences mean anything */
};

enum entry_flag {
    ENTRY_ABSENT = 1,     /* the key is known to have no value */
    ENTRY_MOVED = 2,      /* a later entry has replaced this one */
    ENTRY_WRITE_ONLY = 4, /* never looked up, so it leaves once it is persisted */
};

struct entry {
    uint32_t space;
    uint32_t written_epoch; /* 0 if it is as it was loaded */
    uint32_t used_at_ms;
    uint32_t key_size, value_size;
    uint8_t slack; /* free bytes after the value */
    uint8_t flags;
    char bytes[]; /* the key, then the value */
};

static inline struct slice entry_key(const struct entry *entry)
{
    return (struct slice){entry->bytes, entry->key_size};
}

static inline struct slice entry_value(const struct entry *entry)
{
    return entry->flags & ENTRY_ABSENT
               ? NO_VALUE
               : (struct slice){entry->bytes + entry->key_size, entry->value_size};
}

struct cache {
    struct cache_commons *commons;
    struct cache_slot *slots;
    size_t capacity, count;
    size_t absent_count;        /* of those, the keys that are only known to have no value */
    struct buffer pages;        /* of struct cache_page */
    size_t filling_page;        /* its index plus one, or 0 */
    struct buffer dirty;        /* where each entry written in this epoch is, moved ones too */
    size_t page_bytes;          /* all that the pages take */
    size_t dirty_bytes;         /* of entries written in this epoch */
    size_t dirty_count;         /* of keys */
    size_t waste_bytes;         /* of moved and write-only entries */
    struct key_filter unloaded; /* gets each key that leaves */
    uint32_t oldest_use_ms;     /* no entry was last used before this */
};

void cache_free(struct cache *cache);
size_t cache_bytes(const struct cache *cache);

/* Pulls what cache_find will need for these keys into the CPU's cache. */
void cache_prefetch(const struct cache *cache, const struct state_key *keys, size_t count);
/* Counts as a use. An entry's bytes stay until the key is written or the cache is compacted. */
struct entry *cache_find(struct cache *cache, const struct state_key *key);

enum cache_write {
    CACHE_LOADED, /* the value is what the disk has */
    CACHE_CHANGED,
    CACHE_CHANGED_WRITE_ONLY,
};

/* The value may be NO_VALUE, and must not point into the cache. False when memory runs out. */
MUST_CHECK bool cache_put(struct cache *cache, const struct state_key *key, struct slice value,
                          enum cache_write how);

/* Appends a pointer to each entry that was written in this epoch. */
void cache_list_dirty(const struct cache *cache, struct buffer *entries);
/* To be called when the epoch ends. */
void cache_forget_dirty(struct cache *cache);

/* About how long the less recently used half of the entries has been idle. */
uint32_t cache_median_idle_ms(const struct cache *cache);

/* Wins back wasted space, and drops the persisted keys that have been idle for `idle_ms`. Adds
 * those that had a value to *unloaded. After a failure, the cache can only be freed. */
MUST_CHECK bool cache_compact(struct cache *cache, uint32_t idle_ms, size_t *unloaded);
