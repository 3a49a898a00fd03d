/* The errors that a view holds. When a row that can still change cannot be computed, the pipeline
 * goes on: the error is counted in place of the row, and is taken back when the row is. */
#pragma once

#include "store/shard.h"

#define HELD_MESSAGE_BYTES ((size_t)512)

struct held_errors {
    uint32_t space; /* has their messages */
    int64_t count;
    int64_t with_key; /* how many of them are stored in the view's table, under their group's key */
    int64_t since_us;
    char example[HELD_MESSAGE_BYTES];
};

/* Notes a change in a list, so that workers need not share anything. */
void held_note(struct buffer *notes, struct held_errors *held, struct slice message, int weight,
               bool with_key);
/* Applies and empties a list. The shard must be the same every time. */
MUST_CHECK bool held_apply(struct buffer *notes, struct shard *shard, struct error *error);

/* How status and queries report them. */
void held_describe(const struct held_errors *held, const char *view, struct error *error);
