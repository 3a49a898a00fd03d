/* What a handler keeps for one key: named values, maps, lists and timers. Values and timers are
 * stored together, under the key. Each entry of a map or list is stored apart, in the key's shard.
 *
 * A misuse is an ERROR_DATA. Slices that come out are valid until the key is saved. */
#pragma once

#include "store/shard.h"

enum timer_kind {
    TIMER_CLOCK,
    TIMER_EVENT,
    TIMER_KINDS
};

#define NO_TIMER INT64_MAX

/* A handler's spaces, from its first. */
enum handler_space {
    KEYS_SPACE,
    ENTRIES_SPACE,
    MAP_ORDER_SPACE,
    TIMER_ORDER_SPACE,
    HANDLER_SPACES
};

enum field_kind {
    FIELD_VALUE,
    FIELD_MAP,
    FIELD_LIST,
    FIELD_TIMER
};

struct field {
    enum field_kind kind;
    struct slice name, payload;
};

/* Set `first_space`, and zero the rest. It serves many keys in turn. */
struct key_state {
    uint32_t first_space;
    struct shard *shard;
    struct slice key;
    int64_t last_input_us;
    int64_t listed_us[TIMER_KINDS]; /* under which the shard's timer order has the key, if at all */
    struct buffer fields;
    bool was_stored;

    struct arena arena, scratch;
    struct buffer fields_before, journal; /* of the open transaction */
    struct buffer bytes;
};

void key_state_free(struct key_state *state);
MUST_CHECK bool key_state_load(struct key_state *state, struct shard *shard,
                               const struct state_key *key, struct error *error);
/* A key with nothing in it is deleted. */
MUST_CHECK bool key_state_save(struct key_state *state, const struct state_key *key,
                               struct error *error);

/* The changes between these two all stay, or all go. */
void key_state_begin(struct key_state *state);
MUST_CHECK bool key_state_end(struct key_state *state, bool keeps_changes, struct error *error);

/* The payload of a field, or NO_VALUE. Each kind of field has its own names. */
struct slice key_state_get(const struct key_state *state, enum field_kind kind, struct slice name);
/* NO_VALUE removes the field. */
MUST_CHECK bool key_state_set(struct key_state *state, enum field_kind kind, struct slice name,
                              struct slice payload, struct error *error);

struct timer {
    int64_t time_us;
    enum timer_kind kind;
    struct slice name; /* ends in a zero byte */
};

MUST_CHECK bool key_state_set_timer(struct key_state *state, struct timer timer,
                                    struct error *error);
/* The earliest, and among equals the first by name. Its time is NO_TIMER if there is none. */
struct timer key_state_first_timer(const struct key_state *state, enum timer_kind kind);
