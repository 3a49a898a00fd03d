/* A program outside the pipeline as the one writer of a stored table.
 *
 * The table has a baseline, and whatever was written after that is undone when a producer opens.
 * The baseline is where the table stood when its first producer registered, and moves only to a
 * token that the producer is known to have saved. */
#pragma once

#include "engine/engine.h"
#include "operator/merge.h"

/* For one thread at a time. Each call that takes an engine must get the one that it opened with. */
struct producer {
    const struct relation *table;
    const char *id;
    struct layout layout;
    uint64_t generation; /* a later one fences it */
    struct arena arena;

    struct arena pending_arena;
    struct buffer pending; /* of struct merge_request */
    struct buffer key, image;
};

/* The token may have NULL data. Close the producer even if this fails. */
MUST_CHECK bool producer_open(struct producer *producer, struct engine *engine, const char *table,
                              const char *id, struct slice token, struct error *error);
/* Drops the writes that were not flushed. */
void producer_close(struct producer *producer);

/* Notes an insertion or a deletion. The values are columns of one row. */
MUST_CHECK bool producer_add(struct producer *producer, enum request_kind kind,
                             struct value *const *values, const bool *listed, struct error *error);
bool producer_is_full(const struct producer *producer);
/* Merges what was noted. An ERROR_DATA is the first row that was refused; all others are in. */
MUST_CHECK bool producer_flush(struct producer *producer, struct engine *engine,
                               struct error *error);
/* Waits until all that was flushed is durable in the changelog, and so visible. */
MUST_CHECK bool producer_publish(struct engine *engine, struct error *error);

/* Flushes, and replaces the values by the row with their key, if there is one. */
MUST_CHECK bool producer_get(struct producer *producer, struct engine *engine,
                             struct value *const *values, struct arena *arena, bool *found,
                             struct error *error);

/* Flushes, waits for a checkpoint, and describes where the table stands in it. */
MUST_CHECK bool producer_take_token(struct producer *producer, struct engine *engine,
                                    struct buffer *token, struct error *error);
MUST_CHECK bool producer_confirm(struct producer *producer, struct engine *engine,
                                 struct slice token, struct error *error);
