/* One shard's state, as operators see it: a map from keys to bytes, whether or not they are in
 * memory. One thread at a time. */
#pragma once

#include "store/disk.h"

struct shard {
    struct cache cache;
    struct disk *disk;
    size_t number;
    bool is_whole;       /* every key that has a value is in the cache, so a miss needs no lookup */
    size_t vain_lookups; /* since its filter was made */
    struct buffer *journal; /* if not NULL, each put first notes what it replaces there */
    struct buffer *census;  /* if not NULL, each put that makes or deletes a key notes that there */
};

/* Reads the next note of a census: 1 if the key was made, and -1 if it was deleted. */
int shard_census_read(struct reader *census, struct state_key *key);

/* Loads together those of the keys that are not in memory, which is far cheaper than one by one. */
MUST_CHECK bool shard_load(struct shard *shard, const struct state_key *keys, size_t count,
                           struct error *error);

/* Gives NO_VALUE if there is none. The bytes stay until the key is written or the step ends. */
MUST_CHECK bool shard_get(struct shard *shard, const struct state_key *key, struct slice *value,
                          struct error *error);

/* NO_VALUE deletes the key. The value must not be one that shard_get gave. */
MUST_CHECK bool shard_put(struct shard *shard, const struct state_key *key, struct slice value,
                          struct error *error);

/* For a key that only scans will read. It leaves memory as soon as it is persisted. */
MUST_CHECK bool shard_put_write_only(struct shard *shard, const struct state_key *key,
                                     struct slice value, struct error *error);

/* Takes back the puts that a journal has noted. The shard must have none now. */
MUST_CHECK bool shard_roll_back(struct shard *shard, const struct buffer *journal,
                                struct error *error);
