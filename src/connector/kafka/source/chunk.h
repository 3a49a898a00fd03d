/* Records of one partition, copied out of librdkafka into one block that takes a third of the room.
 */
#pragma once

#include "connector/kafka/admin.h"
#include "connector/kafka/source/options.h"
#include "value/batch.h"

#define CHUNK_MAX_RECORDS BATCH_ROWS
#define ABSENT UINT32_MAX

struct chunk_record {
    int64_t offset;
    int64_t timestamp_ms; /* negative if there is none, or none is needed */
    uint32_t value_start, value_size, key_start, key_size; /* a size may be ABSENT */
};

struct topic_chunk {
    struct topic_chunk *next;
    size_t bytes;             /* that it counts for */
    struct kafka_topic topic; /* as it was found after the fetch; if it was not, all zeros */
    int32_t partition;
    int64_t end_offset; /* it has all committed records from the last chunk's up to here */
    /* If there is one, the chunk has nothing else, and no end. */
    rd_kafka_resp_err_t failure;

    /* JSON values lie end to end as lines, with tabs for their own line ends. */
    const char *values, *keys;
    size_t values_size;
    bool has_only_objects; /* each value starts like one, and is not too long */

    size_t first, count; /* the records before the first have been read */
    struct chunk_record records[];
};

struct chunk_list {
    struct topic_chunk *first, *last;
    size_t bytes;
};

/* Copies some of the messages, at least one, and tells how many. NULL when memory runs out. */
MUST_CHECK struct topic_chunk *chunk_create(const struct kafka_library *library,
                                            const struct topic_options *options,
                                            rd_kafka_message_t *const *messages, size_t count,
                                            size_t *taken);
/* Drops the records from that offset on. */
void chunk_cut(struct topic_chunk *chunk, int64_t end_offset);

/* Both have NULL data for a null. */
static inline struct slice chunk_value(const struct topic_chunk *chunk, size_t index)
{
    const struct chunk_record *record = &chunk->records[index];
    return record->value_size == ABSENT
               ? (struct slice){0}
               : (struct slice){chunk->values + record->value_start, record->value_size};
}

static inline struct slice chunk_key(const struct topic_chunk *chunk, size_t index)
{
    const struct chunk_record *record = &chunk->records[index];
    return record->key_size == ABSENT
               ? (struct slice){0}
               : (struct slice){chunk->keys + record->key_start, record->key_size};
}

void chunk_list_add(struct chunk_list *list, struct topic_chunk *chunk);
/* The first, which the caller frees; or NULL. */
struct topic_chunk *chunk_list_take(struct chunk_list *list);
void chunk_list_free(struct chunk_list *list);
