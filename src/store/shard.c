#include "store/shard.h"

#include "store/key_sort.h"

#define PREFETCH_KEYS ((size_t)64)

struct misses {
    struct shard *shard;
    struct buffer keys;      /* of struct sorted_key */
    struct buffer encoded;   /* their disk keys, joined */
    struct buffer disk_keys; /* of struct slice */
};

static bool receive_value(void *context, size_t index, struct slice value, struct error *error)
{
    struct misses *misses = context;
    const struct sorted_key *missed = &BUFFER_ITEMS(&misses->keys, struct sorted_key)[index];
    struct state_key key = state_key_of(missed->space, missed->bytes);
    return cache_put(&misses->shard->cache, &key, value, CACHE_LOADED) || FAIL_MEMORY(error);
}

static bool load_misses(struct misses *misses, struct error *error)
{
    struct sorted_key *keys = BUFFER_ITEMS(&misses->keys, struct sorted_key);
    size_t count = BUFFER_COUNT(&misses->keys, struct sorted_key);
    TRY(buffer_check(&misses->keys, error) && key_sort(keys, count, error));
    for (size_t i = 0; i < count; i++)
        disk_key_append(misses->shard->number, keys[i].space, keys[i].bytes, &misses->encoded);
    TRY(buffer_check(&misses->encoded, error));
    struct reader encoded = reader_of(buffer_slice(&misses->encoded));
    for (size_t i = 0; i < count; i++) {
        struct slice disk_key = reader_slice(&encoded, DISK_PREFIX_BYTES + keys[i].bytes.size);
        buffer_append(&misses->disk_keys, &disk_key, sizeof disk_key);
    }
    return buffer_check(&misses->disk_keys, error) &&
           disk_get_many(misses->shard->disk, BUFFER_ITEMS(&misses->disk_keys, struct slice), count,
                         receive_value, misses, error);
}

bool shard_load(struct shard *shard, const struct state_key *keys, size_t count,
                struct error *error)
{
    if (shard->is_whole)
        return true;
    struct misses misses = {.shard = shard};
    for (size_t i = 0; i < count; i++) {
        if (i % PREFETCH_KEYS == 0)
            cache_prefetch(&shard->cache, keys + i, MIN(count - i, PREFETCH_KEYS));
        if (!cache_find(&shard->cache, &keys[i])) {
            struct sorted_key missed = {.bytes = keys[i].bytes, .space = keys[i].space};
            buffer_append(&misses.keys, &missed, sizeof missed);
        }
    }
    bool ok = (!misses.keys.size && !misses.keys.failed) || load_misses(&misses, error);
    buffer_free(&misses.keys);
    buffer_free(&misses.encoded);
    buffer_free(&misses.disk_keys);
    return ok;
}

bool shard_get(struct shard *shard, const struct state_key *key, struct slice *value,
               struct error *error)
{
    const struct entry *entry = cache_find(&shard->cache, key);
    if (!entry && !shard->is_whole) {
        TRY(shard_load(shard, key, 1, error));
        entry = cache_find(&shard->cache, key);
    }
    *value = entry ? entry_value(entry) : NO_VALUE;
    return true;
}

bool shard_put(struct shard *shard, const struct state_key *key, struct slice value,
               struct error *error)
{
    return cache_put(&shard->cache, key, value, CACHE_CHANGED) || FAIL_MEMORY(error);
}

bool shard_put_write_only(struct shard *shard, const struct state_key *key, struct slice value,
                          struct error *error)
{
    return cache_put(&shard->cache, key, value, CACHE_CHANGED_WRITE_ONLY) || FAIL_MEMORY(error);
}
