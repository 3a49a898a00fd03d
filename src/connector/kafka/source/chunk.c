#include "connector/kafka/source/chunk.h"

#include "format/message.h"
#include "value/text.h"

#include <stdlib.h>

/* A chunk ends once it has this much, which is still in the cache when it has been decoded. */
#define CHUNK_TARGET_BYTES (256 * KIB)
/* Each chunk makes a batch, which costs something however small it is. */
#define CHUNK_MIN_BYTES KIB

static bool needs_key(const struct topic_options *options, const rd_kafka_message_t *message)
{
    return message->key &&
           (options->special[SPECIAL_KEY] != NO_COLUMN ||
            (options->relation->key && (!message->payload || options->format == TOPIC_DEBEZIUM)));
}

static void add_value(struct topic_chunk *chunk, struct chunk_record *record, char *values,
                      struct slice value, bool is_json)
{
    value = is_json ? text_trim_spaces(value) : value;
    char *to = values + chunk->values_size;
    memcpy(to, value.data, value.size);
    record->value_size = (uint32_t)value.size;
    chunk->values_size += value.size;
    if (!is_json)
        return;
    message_flatten(to, value.size);
    to[value.size] = '\n';
    chunk->values_size++;
    chunk->has_only_objects &= *to == '{' && value.size <= RECORD_MAX_BYTES;
}

static void fill(struct topic_chunk *chunk, const struct kafka_library *library,
                 const struct topic_options *options, rd_kafka_message_t *const *messages,
                 size_t count, size_t key_bytes)
{
    char *keys = (char *)(chunk->records + count);
    char *values = keys + key_bytes;
    chunk->keys = keys;
    chunk->values = values;
    bool needs_time = options->special[SPECIAL_TIMESTAMP] != NO_COLUMN;
    for (size_t i = 0, keys_size = 0; i < count; i++) {
        const rd_kafka_message_t *message = messages[i];
        chunk->end_offset = message->offset + 1;
        if (!message->payload && !options->relation->key)
            continue;
        struct chunk_record *record = &chunk->records[chunk->count++];
        *record = (struct chunk_record){
            .offset = message->offset,
            .timestamp_ms = needs_time ? library->message_timestamp(message, NULL) : -1,
            .value_start = (uint32_t)chunk->values_size,
            .value_size = ABSENT,
            .key_start = (uint32_t)keys_size,
            .key_size = ABSENT,
        };
        if (needs_key(options, message)) {
            memcpy(keys + keys_size, message->key, message->key_len);
            keys_size += record->key_size = (uint32_t)message->key_len;
        }
        if (message->payload)
            add_value(chunk, record, values, (struct slice){message->payload, message->len},
                      options->format != TOPIC_RAW);
        else
            chunk->has_only_objects = false;
    }
    memset(values + chunk->values_size, 0, WINDOW_PADDING);
}

struct topic_chunk *chunk_create(const struct kafka_library *library,
                                 const struct topic_options *options,
                                 rd_kafka_message_t *const *messages, size_t count, size_t *taken)
{
    const rd_kafka_message_t *first = messages[0];
    size_t records = 0, key_bytes = 0, value_bytes = 0;
    while (records < MIN(count, CHUNK_MAX_RECORDS) &&
           key_bytes + value_bytes < CHUNK_TARGET_BYTES && !messages[records]->err &&
           messages[records]->partition == first->partition) {
        const rd_kafka_message_t *message = messages[records++];
        key_bytes += needs_key(options, message) ? message->key_len : 0;
        value_bytes += message->len + 1;
    }
    *taken = MAX(records, 1);
    size_t bytes = sizeof(struct topic_chunk) + records * sizeof(struct chunk_record) + key_bytes +
                   value_bytes + WINDOW_PADDING;
    struct topic_chunk *chunk = malloc(bytes);
    if (!chunk)
        return NULL;
    /* The end of a partition comes as an error, with the offset after any markers there. */
    bool is_end = first->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    *chunk = (struct topic_chunk){
        .bytes = MAX(bytes, CHUNK_MIN_BYTES),
        .partition = first->partition,
        .end_offset = is_end ? first->offset : 0,
        .failure = is_end ? RD_KAFKA_RESP_ERR_NO_ERROR : first->err,
        .has_only_objects = options->format == TOPIC_JSON,
    };
    fill(chunk, library, options, messages, records, key_bytes);
    return chunk;
}

void chunk_cut(struct topic_chunk *chunk, int64_t end_offset)
{
    chunk->end_offset = MIN(chunk->end_offset, end_offset);
    while (chunk->count && chunk->records[chunk->count - 1].offset >= end_offset)
        chunk->values_size = chunk->records[--chunk->count].value_start;
}

void chunk_list_add(struct chunk_list *list, struct topic_chunk *chunk)
{
    chunk->next = NULL;
    *(list->first ? &list->last->next : &list->first) = chunk;
    list->last = chunk;
    list->bytes += chunk->bytes;
}

struct topic_chunk *chunk_list_take(struct chunk_list *list)
{
    struct topic_chunk *chunk = list->first;
    if (chunk) {
        list->first = chunk->next;
        list->bytes -= chunk->bytes;
    }
    return chunk;
}

void chunk_list_free(struct chunk_list *list)
{
    while (list->first)
        free(chunk_list_take(list));
}
