/* A letter is an input that waits in a mailbox, with its calls so far. It is keyed state, so a
 * checkpoint fixes its place, its clock and its id before any of those calls goes out. */
#pragma once

#include "operator/call/call.h"

/* A zeroed one is empty and ready, and serves many inputs in turn. */
struct letter {
    struct input_id id; /* its run is 0 until it needs an id */
    uint32_t turn, generation;
    bool is_skipped; /* the user has given up its current turn */
    int64_t now_us, watermark_us;
    struct slice input;  /* in its stage's own format */
    struct buffer calls; /* of struct call_record, by turn and index */

    bool is_stored;
    size_t stored_results, stored_bytes;
};

static inline void letter_reset(struct letter *letter, int64_t now_us, int64_t watermark_us)
{
    struct buffer calls = {letter->calls.data, 0, letter->calls.capacity, false};
    *letter = (struct letter){.now_us = now_us, .watermark_us = watermark_us, .calls = calls};
}

void letter_write(const struct letter *letter, struct buffer *out);
/* The letter points into the bytes. */
MUST_CHECK bool letter_read(struct slice bytes, struct letter *letter, struct error *error);

/* NULL past the last. */
static inline struct call_record *letter_call_at(const struct letter *letter, size_t place)
{
    return place < BUFFER_COUNT(&letter->calls, struct call_record)
               ? &BUFFER_ITEMS(&letter->calls, struct call_record)[place]
               : NULL;
}

/* Where that call is, or would be. */
size_t letter_place_of(const struct letter *letter, uint32_t turn, uint32_t index);
/* NULL if there is none. */
struct call_record *letter_find_call(const struct letter *letter, uint32_t turn, uint32_t index);
/* Replaces any call with its turn and index. */
MUST_CHECK bool letter_set_call(struct letter *letter, const struct call_record *call,
                                struct error *error);
/* Removes the calls from one place up to another, which may be past the last. */
void letter_remove_calls(struct letter *letter, size_t from, size_t to);

/* How many of its calls have ended. */
size_t letter_result_count(const struct letter *letter);
