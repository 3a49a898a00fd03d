#include "store/shard.h"

#include "store/key_sort.h"

#include <stdlib.h>

#define PREFETCH_KEYS ((size_t)64)
/* A filter is made with room to grow, and again once it has become this crowded. */
#define FILTER_BITS_PER_KEY 20
#define FILTER_MIN_BITS_PER_KEY 7
/* A lookup costs about as much as scanning this many keys. */
#define KEYS_PER_LOOKUP 16
#define FILTER_MIN_VAIN_LOOKUPS 256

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
    misses->shard->vain_lookups += !value.data;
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

static bool list_disk_keys(const struct shard *shard, struct buffer *hashes, struct error *error)
{
    struct disk_view *view = disk_view_open(shard->disk, error);
    TRY(view);
    struct disk_cursor cursor;
    disk_cursor_open(&cursor, view);
    char first = (char)shard->number;
    bool ok = disk_cursor_seek(&cursor, (struct slice){&first, 1}, error);
    for (; ok && !cursor.at_end && cursor.key.data[0] == first;
         ok = disk_cursor_next(&cursor, error)) {
        size_t number;
        struct state_key key;
        if (disk_key_read(cursor.key, &number, &key))
            buffer_append(hashes, &(uint32_t){state_key_hash(&key)}, sizeof(uint32_t));
    }
    disk_cursor_close(&cursor);
    disk_view_close(view);
    return ok && buffer_check(hashes, error);
}

/* Scans the shard's keys into a new filter, once vain lookups have cost as much as that will. */
static bool renew_filter(struct shard *shard, struct error *error)
{
    struct key_filter *filter = &shard->cache.unloaded;
    size_t most_words = shard->cache.commons->filter_max_bytes / sizeof(uint64_t);
    bool would_help = filter->word_count < most_words &&
                      filter->key_count * FILTER_MIN_BITS_PER_KEY >= filter->word_count * 64;
    if (!would_help || shard->vain_lookups < FILTER_MIN_VAIN_LOOKUPS ||
        shard->vain_lookups < disk_estimate_keys(shard->disk) / SHARD_COUNT / KEYS_PER_LOOKUP)
        return true;
    struct buffer hashes = {0};
    bool ok = list_disk_keys(shard, &hashes, error);
    size_t count = BUFFER_COUNT(&hashes, uint32_t);
    size_t words = MIN((count + shard->cache.count) * FILTER_BITS_PER_KEY / 64 + 1, most_words);
    free(filter->words);
    *filter = (struct key_filter){ok ? calloc(words, sizeof(uint64_t)) : NULL, 0, 0};
    filter->word_count = filter->words ? words : 0;
    for (size_t i = 0; i < count; i++)
        key_filter_add(filter, BUFFER_ITEMS(&hashes, uint32_t)[i]);
    shard->vain_lookups = 0;
    buffer_free(&hashes);
    return ok;
}

static bool may_be_on_disk(const struct shard *shard, const struct state_key *key)
{
    return !shard->is_whole && key_filter_may_have(&shard->cache.unloaded, state_key_hash(key));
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
        if (!cache_find(&shard->cache, &keys[i]) && may_be_on_disk(shard, &keys[i])) {
            struct sorted_key missed = {.bytes = keys[i].bytes, .space = keys[i].space};
            buffer_append(&misses.keys, &missed, sizeof missed);
        }
    }
    bool ok = (!misses.keys.size && !misses.keys.failed) ||
              (load_misses(&misses, error) && renew_filter(shard, error));
    buffer_free(&misses.keys);
    buffer_free(&misses.encoded);
    buffer_free(&misses.disk_keys);
    return ok;
}

bool shard_get(struct shard *shard, const struct state_key *key, struct slice *value,
               struct error *error)
{
    const struct entry *entry = cache_find(&shard->cache, key);
    if (!entry && may_be_on_disk(shard, key)) {
        TRY(shard_load(shard, key, 1, error));
        entry = cache_find(&shard->cache, key);
    }
    *value = entry ? entry_value(entry) : NO_VALUE;
    return true;
}

/* A note is the key's bytes, the old value's, and then this, so that it can be read backwards. */
struct journal_note {
    uint32_t space;
    bool had_value;
    size_t key_size, value_size;
};

static bool note_old_value(struct shard *shard, const struct state_key *key, struct error *error)
{
    struct slice old;
    TRY(shard_get(shard, key, &old, error));
    struct journal_note note = {key->space, old.data != NULL, key->bytes.size, old.size};
    buffer_put_slice(shard->journal, key->bytes);
    buffer_put_slice(shard->journal, old);
    buffer_append(shard->journal, &note, sizeof note);
    return buffer_check(shard->journal, error);
}

bool shard_roll_back(struct shard *shard, const struct buffer *journal, struct error *error)
{
    TRY(buffer_check(journal, error));
    for (size_t end = journal->size; end > 0;) {
        struct journal_note note;
        memcpy(&note, journal->data + end - sizeof note, sizeof note);
        end -= sizeof note + note.value_size + note.key_size;
        struct state_key key =
            state_key_of(note.space, (struct slice){journal->data + end, note.key_size});
        struct slice old = {journal->data + end + note.key_size, note.value_size};
        TRY(shard_put(shard, &key, note.had_value ? old : NO_VALUE, error));
    }
    return true;
}

static bool note_in_census(struct shard *shard, const struct state_key *key, bool has_value,
                           struct error *error)
{
    struct slice old;
    TRY(shard_get(shard, key, &old, error));
    if ((old.data != NULL) == has_value)
        return true;
    buffer_put_varint(shard->census, key->space);
    buffer_put_sized(shard->census, key->bytes);
    buffer_put_byte(shard->census, has_value);
    return buffer_check(shard->census, error);
}

int shard_census_read(struct reader *census, struct state_key *key)
{
    uint32_t space = (uint32_t)reader_varint(census);
    *key = state_key_of(space, reader_sized(census));
    return reader_byte(census) ? 1 : -1;
}

bool shard_put(struct shard *shard, const struct state_key *key, struct slice value,
               struct error *error)
{
    TRY(!shard->journal || note_old_value(shard, key, error));
    TRY(!shard->census || note_in_census(shard, key, value.data != NULL, error));
    return cache_put(&shard->cache, key, value, CACHE_CHANGED) || FAIL_MEMORY(error);
}

bool shard_put_write_only(struct shard *shard, const struct state_key *key, struct slice value,
                          struct error *error)
{
    return cache_put(&shard->cache, key, value, CACHE_CHANGED_WRITE_ONLY) || FAIL_MEMORY(error);
}
