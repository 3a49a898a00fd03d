/* Rows that the embedding program pushes, each with a rising sequence number. */
#pragma once

#include "connector/source.h"

extern const struct source_type APP_SOURCE_TYPE;

/* The rest is safe in any thread. */

struct app_sequences {
    uint64_t pushed, processed, durable; /* 0 for none */
};

struct app_sequences app_source_sequences(struct source *source);

/* Queues a row, given as columns of one, unless its number is not above the last one's: then it is
 * a repeat, and dropped. Sets *is_full instead if there is no room by the deadline. */
MUST_CHECK bool app_source_push(struct source *source, uint64_t sequence,
                                struct value *const *values, int64_t deadline_ms, bool *is_full,
                                struct error *error);
