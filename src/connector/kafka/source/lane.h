/* One lane of a step: some chunks in a row, which it turns into batches. */
#pragma once

#include "connector/kafka/source/chunk.h"
#include "connector/source.h"
#include "format/decoder.h"
#include "format/message.h"

struct topic_lane {
    _Alignas(64) const struct topic_options *options; /* no two lanes share a cache line */
    bool skip_bad_records;
    struct arena memory;
    struct decoder *decoder; /* for chunks that have only objects */
    struct message_reader *reader;

    /* The next record. Once the lane is finished, the chunk is `end`. */
    struct topic_chunk *chunk, *end;
    size_t next;
    uint64_t records, bytes;
    struct error stop; /* if there is one, the next record stops the run */

    /* The last batch, which is from one chunk. */
    struct decoded decoded;
    struct value **columns; /* for all that the decoder does not fill */
    int8_t weights[BATCH_ROWS];
    uint16_t origins[BATCH_ROWS]; /* by row: its record */
    size_t row_count;

    struct arena rejects_memory;
    struct buffer rejects;
};

/* Free the lane even if this fails. */
MUST_CHECK bool topic_lane_init(struct topic_lane *lane, const struct topic_options *options,
                                bool skip_bad_records, struct error *error);
void topic_lane_free(struct topic_lane *lane);

/* It is to read the chunks from the first up to `end`, which may be NULL. */
void topic_lane_begin(struct topic_lane *lane, struct topic_chunk *first, struct topic_chunk *end);
MUST_CHECK bool topic_lane_read(struct topic_lane *lane, struct batch *batch, struct error *error);
MUST_CHECK bool topic_lane_reject(struct topic_lane *lane, size_t row, const char *reason,
                                  struct error *error);
/* Moves on from any chunk that it has read to the end. */
void topic_lane_settle(struct topic_lane *lane);
