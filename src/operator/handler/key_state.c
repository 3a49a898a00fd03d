/* A key's value is the time of its last input and the two times under which it is listed (signed
 * varints, with 0 for NO_TIMER and the others moved up), then each field: its kind (1 byte), its
 * sized name, a zero byte, and its sized payload. A timer's payload is its time (8) and kind (1).
 */
#include "operator/handler/key_state.h"

#include "table/layout.h"
#include "value/pack.h"

/* Fields are searched one by one, and stored together. */
#define MAX_FIELDS ((size_t)1024)
#define NAME_MAX_BYTES ((size_t)1024)
#define TIMER_PAYLOAD_BYTES ((size_t)9)

static struct field *field_at(const struct key_state *state, size_t index)
{
    return index < BUFFER_COUNT(&state->fields, struct field)
               ? &BUFFER_ITEMS(&state->fields, struct field)[index]
               : NULL;
}

void key_state_free(struct key_state *state)
{
    buffer_free(&state->fields);
    buffer_free(&state->fields_before);
    buffer_free(&state->journal);
    buffer_free(&state->bytes);
    arena_free(&state->arena);
    arena_free(&state->scratch);
}

static void put_time(int64_t time_us, struct buffer *out)
{
    value_pack(TYPE_BIGINT, &(struct value){.integer = time_us, .is_null = time_us == NO_TIMER},
               out);
}

static int64_t read_time(struct reader *reader)
{
    struct value time;
    value_unpack(TYPE_BIGINT, reader, &time);
    return time.is_null ? NO_TIMER : time.integer;
}

static bool decode(struct key_state *state, struct reader reader, struct error *error)
{
    state->last_input_us = read_time(&reader);
    for (size_t kind = 0; kind < TIMER_KINDS; kind++)
        state->listed_us[kind] = read_time(&reader);
    while (reader_left(&reader)) {
        struct field field = {.kind = reader_byte(&reader)};
        field.name = reader_sized(&reader);
        reader_slice(&reader, 1);
        field.payload = reader_sized(&reader);
        buffer_append(&state->fields, &field, sizeof field);
    }
    return (!reader.failed || fail_undecodable(error)) && buffer_check(&state->fields, error);
}

bool key_state_load(struct key_state *state, struct shard *shard, const struct state_key *key,
                    struct error *error)
{
    struct slice value;
    TRY(shard_get(shard, key, &value, error));
    state->shard = shard;
    state->key = key->bytes;
    state->was_stored = value.data != NULL;
    arena_reset(&state->arena);
    buffer_clear(&state->fields);

    state->last_input_us = NO_TIMER;
    state->listed_us[TIMER_CLOCK] = state->listed_us[TIMER_EVENT] = NO_TIMER;
    return !value.data || decode(state, reader_of(value), error);
}

bool key_state_save(struct key_state *state, const struct state_key *key, struct error *error)
{
    if (!state->fields.size)
        return !state->was_stored || shard_put(state->shard, key, NO_VALUE, error);
    struct buffer *value = &state->bytes;
    buffer_clear(value);
    put_time(state->last_input_us, value);
    for (size_t kind = 0; kind < TIMER_KINDS; kind++)
        put_time(state->listed_us[kind], value);
    const struct field *field;
    for (size_t i = 0; (field = field_at(state, i)); i++) {
        buffer_put_byte(value, (int)field->kind);
        buffer_put_sized(value, field->name);
        buffer_put_byte(value, 0);
        buffer_put_sized(value, field->payload);
    }
    return buffer_check(value, error) && shard_put(state->shard, key, buffer_slice(value), error);
}

void key_state_begin(struct key_state *state)
{
    buffer_clear(&state->fields_before);
    buffer_put_slice(&state->fields_before, buffer_slice(&state->fields));
    buffer_clear(&state->journal);
    state->shard->journal = &state->journal;
}

bool key_state_end(struct key_state *state, bool keeps_changes, struct error *error)
{
    state->shard->journal = NULL;
    if (keeps_changes)
        return true;
    struct buffer changed = state->fields;
    state->fields = state->fields_before;
    state->fields_before = changed;
    return buffer_check(&state->fields, error) &&
           shard_roll_back(state->shard, &state->journal, error);
}

static struct field *find(const struct key_state *state, enum field_kind kind, struct slice name)
{
    struct field *field;
    for (size_t i = 0; (field = field_at(state, i)); i++) {
        if (field->kind == kind && field->name.size == name.size &&
            same_bytes(field->name.data, name.data, name.size))
            break;
    }
    return field;
}

struct slice key_state_get(const struct key_state *state, enum field_kind kind, struct slice name)
{
    const struct field *field = find(state, kind, name);
    return field ? field->payload : NO_VALUE;
}

static struct field *add_field(struct key_state *state, enum field_kind kind, struct slice name,
                               struct error *error)
{
    size_t count = BUFFER_COUNT(&state->fields, struct field);
    if (count == MAX_FIELDS || name.size > NAME_MAX_BYTES) {
        error_set(error, ERROR_DATA,
                  "a key can have %zu values, maps, lists and timers, with names of %zu bytes",
                  MAX_FIELDS, NAME_MAX_BYTES);
        return NULL;
    }
    struct field field = {kind, {arena_copy(&state->arena, name), name.size}, NO_VALUE};
    if (!field.name.data || !buffer_reserve(&state->fields, sizeof field))
        return FAIL_MEMORY_NULL(error);
    buffer_append(&state->fields, &field, sizeof field);
    return field_at(state, count);
}

bool key_state_set(struct key_state *state, enum field_kind kind, struct slice name,
                   struct slice payload, struct error *error)
{
    struct field *field = find(state, kind, name);
    if (!payload.data) {
        if (field) {
            *field = *field_at(state, BUFFER_COUNT(&state->fields, struct field) - 1);
            state->fields.size -= sizeof *field;
        }
        return true;
    }
    if (payload.size > VALUE_MAX_BYTES)
        return FAIL(error, ERROR_DATA, "a value is longer than %zu bytes", VALUE_MAX_BYTES);
    if (!(payload.data = arena_copy(&state->arena, payload)))
        return FAIL_MEMORY(error);
    TRY(field || (field = add_field(state, kind, name, error)));
    field->payload = payload;
    return true;
}

bool key_state_set_timer(struct key_state *state, struct timer timer, struct error *error)
{
    char payload[TIMER_PAYLOAD_BYTES];
    memcpy(payload, &timer.time_us, sizeof timer.time_us);
    payload[sizeof timer.time_us] = (char)timer.kind;
    return key_state_set(
        state, FIELD_TIMER, timer.name,
        timer.time_us == NO_TIMER ? NO_VALUE : (struct slice){payload, sizeof payload}, error);
}

struct timer key_state_first_timer(const struct key_state *state, enum timer_kind kind)
{
    struct timer first = {.time_us = NO_TIMER, .kind = kind};
    const struct field *field;
    for (size_t i = 0; (field = field_at(state, i)); i++) {
        if (field->kind != FIELD_TIMER || field->payload.size != TIMER_PAYLOAD_BYTES ||
            field->payload.data[sizeof(int64_t)] != (char)kind)
            continue;
        int64_t time_us = (int64_t)load_u64(field->payload.data);
        if (time_us < first.time_us ||
            (time_us == first.time_us && slice_compare(field->name, first.name) < 0))
            first = (struct timer){time_us, kind, field->name};
    }
    return first;
}
