/* The errors that a view holds. When a row that can still change cannot be computed, the pipeline
 * goes on: the error is counted in place of the row, and is taken back when the row is. */
#pragma once

#include "operator/lane.h"
#include "store/store.h"

#define HELD_MESSAGE_BYTES ((size_t)512)

struct held_errors {
    uint32_t space; /* has their messages */
    int64_t count;
    int64_t with_key; /* how many of them are stored in the view's table, under their group's key */
    int64_t since_us;
    char example[HELD_MESSAGE_BYTES];
    int64_t *counts; /* by slot, in a cluster; else NULL */
};

/* Notes a change in the lane's list, so that workers need not share anything. */
void held_note(struct lane *lane, struct held_errors *held, struct slice message, int64_t weight,
               bool with_key);
/* Applies and empties a list. A slot's messages are in its first shard. */
MUST_CHECK bool held_apply(struct buffer *notes, struct store *store, struct error *error);

/* How status and queries report them. */
void held_describe(const struct held_errors *held, const char *view, struct error *error);
