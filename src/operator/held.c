#include "operator/held.h"

#include "base/clock.h"
#include "operator/ordered_set.h"

struct note {
    struct held_errors *held;
    size_t size; /* of the message, which follows */
    size_t slot;
    int64_t weight;
    bool with_key;
};

void held_note(struct lane *lane, struct held_errors *held, struct slice message, int64_t weight,
               bool with_key)
{
    struct buffer *notes = &lane->held_notes;
    struct note note = {held, MIN(message.size, HELD_MESSAGE_BYTES - 1), lane->slot, weight,
                        with_key};
    while (note.size < message.size && note.size && (message.data[note.size] & 0xc0) == 0x80)
        note.size--;
    buffer_append(notes, &note, sizeof note);
    buffer_append(notes, message.data, note.size);
}

static bool apply_note(const struct note *note, struct slice message, const struct ordered_set *set,
                       struct error *error)
{
    struct held_errors *held = note->held;
    struct slice example;
    TRY(ordered_set_add(set, message, note->weight, error) &&
        ordered_set_end(set, SET_FIRST, &example, error));
    if (held->count == 0)
        held->since_us = clock_wall_us();
    held->count += note->weight;
    held->with_key += note->with_key ? note->weight : 0;
    if (held->counts)
        held->counts[note->slot] += note->weight;
    if (!example.data && held->count)
        return true;
    size_t size = MIN(example.size, HELD_MESSAGE_BYTES - 1);
    copy_bytes(held->example, example.data ? example.data : "", size);
    held->example[size] = '\0';
    return true;
}

bool held_apply(struct buffer *notes, struct store *store, struct error *error)
{
    struct arena arena = {0};
    struct reader reader = reader_of(buffer_slice(notes));
    bool ok = buffer_check(notes, error);
    while (ok && reader_left(&reader)) {
        struct note note;
        memcpy(&note, reader.next, sizeof note);
        reader.next += sizeof note;
        struct ordered_set set = {store_shard(store, note.slot), note.held->space, slice_of(""),
                                  &arena};
        ok = apply_note(&note, reader_slice(&reader, note.size), &set, error);
        arena_reset(&arena);
    }
    arena_free(&arena);
    buffer_free(notes);
    return ok;
}

void held_describe(const struct held_errors *held, const char *view, struct error *error)
{
    if (held->count == 1)
        error_set(error, ERROR_DATA, "\"%s\" cannot compute a row: %s", view, held->example);
    else
        error_set(error, ERROR_DATA, "\"%s\" cannot compute %lld rows; the first: %s", view,
                  (long long)held->count, held->example);
    error_set_hint(error,
                   "this clears when that row's input changes; or guard the expression, as "
                   "with NULLIF or CASE, and compute it again with --rebuild or in a new cluster");
}
