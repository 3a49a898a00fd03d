/* One durable call, as the journal and the mailboxes record it. */
#pragma once

#include "base/buffer.h"

#define REQUEST_MAX_BYTES (16 * MIB)
#define REPLY_MAX_BYTES (16 * MIB)

/* An input that waits for calls. Each run has a random id, and numbers its inputs from 0. */
struct input_id {
    uint64_t run, number;
};

struct call_id {
    struct input_id input;
    uint32_t turn;       /* the timers that are due before a row each take a turn, then the row */
    uint32_t index;      /* among the turn's calls */
    uint32_t generation; /* rises when the user has a call that differed made anew */
};

/* The numbers are stored. */
enum call_state {
    CALL_PLANNED = 0, /* it has not gone out */
    CALL_STARTED = 1, /* it may have gone out */
    CALL_DONE = 2,
    CALL_FAILED = 3,
    CALL_LOST = 4, /* it has failed too, but may have taken effect */
};

static inline bool call_has_ended(enum call_state state)
{
    return state >= CALL_DONE;
}

struct call_record {
    struct call_id id;
    enum call_state state;
    uint32_t status; /* HTTP's, or 0 */
    uint64_t run;    /* that put it in this state */
    struct slice function, request;
    struct slice reply; /* or why it failed */
};

/* Leaves out the input's id. Slices that are read point into the reader's bytes, and have a zero
 * byte after them. */
void call_record_write(const struct call_record *call, struct buffer *out);
void call_record_read(struct reader *reader, struct input_id input, struct call_record *call);

/* Equal for calls that ask the same of the same function. */
struct fingerprint {
    char bytes[16];
};
struct fingerprint call_fingerprint(const struct call_record *call);

/* A version 4 UUID that depends only on the id and the purpose. */
struct uuid_text {
    char text[37];
};
enum uuid_purpose {
    UUID_FOR_IDEMPOTENCY,
    UUID_FOR_HANDLER
};
struct uuid_text call_uuid(struct call_id id, enum uuid_purpose purpose);

/* Where the store has an input that waits. */
struct address {
    uint32_t space, shard;
    struct slice key;
};

/* What the journal says of a call. Once the call has ended, only its fingerprint stands for the
 * request, which an earlier note has. */
struct call_note {
    struct address address;
    struct call_record call;
    struct fingerprint fingerprint;
};

void call_note_write(const struct call_note *note, struct buffer *out);
/* False at the end, and if the reader has failed. */
bool call_note_read(struct reader *reader, struct call_note *note);
