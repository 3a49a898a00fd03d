/* A transactional producer. After any failure, close it: the next one with its id settles whatever
 * became of its transaction. */
#pragma once

#include "connector/kafka/client.h"
#include "connector/sink.h"

struct writer {
    struct kafka_client
        *client;       /* it sees where a partition truly ends, behind open transactions */
    const char *topic; /* the sink's, for errors */
    bool is_in_transaction;
    int64_t progressed_ms;
    rd_kafka_resp_err_t refusal; /* why a record was not delivered */
    size_t refused_bytes;
};

/* Does not wait. The writer must not move. Close it even if this fails. */
MUST_CHECK bool writer_open(struct writer *writer, const struct target_config *config,
                            const char *transactional_id, struct error *error);
/* Tries briefly to abort an open transaction, which would hold up readers. */
void writer_close(struct writer *writer);

/* Fences all earlier writers with its id, and ends their transaction. Once, before any `send`. */
MUST_CHECK bool writer_take_over(struct writer *writer, struct error *error);
/* Begins a transaction if none is open. Copies the record, and waits while much is unsent. */
MUST_CHECK bool writer_send(struct writer *writer, rd_kafka_topic_t *topic, int32_t partition,
                            struct slice key, struct slice value, struct error *error);
MUST_CHECK bool writer_flush(struct writer *writer, struct error *error);
/* After a flush. */
MUST_CHECK bool writer_commit(struct writer *writer, struct error *error);
