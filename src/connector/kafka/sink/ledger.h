/* A sink's ledger is the last committed record of a compacted topic of its own, with one partition:
 * "pawl-ledger-PIPELINE-OUTBOX". A group's offsets would expire, and in a topic that sinks shared,
 * the open transaction of one would hide the ledger of another.
 *
 *   key     "ledger"
 *   value   format (1 byte), then 8 bytes each: the batch's number, its run, the owner's copy */
#pragma once

#include "connector/kafka/sink/writer.h"

struct ledger_name {
    char text[64];
};
/* Also the sink's transactional id. */
struct ledger_name kafka_ledger_name(const struct target_config *config);

struct kafka_ledger {
    const struct target_config *config;
    struct writer *writer;
    struct ledger_name name;
    rd_kafka_topic_t *written;
    struct kafka_client *reader; /* made when there is first something to read */
    rd_kafka_topic_t *read;

    struct batch_id batch;
    bool is_foreign; /* another copy of the state directory wrote it */
    int64_t read_to; /* the offset up to which `batch` is known */
};

/* Creates the topic if it is missing. Close it even if this fails, and before the writer. */
MUST_CHECK bool kafka_ledger_open(struct kafka_ledger *ledger, const struct target_config *config,
                                  struct writer *writer, struct error *error);
void kafka_ledger_close(struct kafka_ledger *ledger);

/* Reads what is committed. It is not settled while a transaction that may move it is open. */
MUST_CHECK bool kafka_ledger_read(struct kafka_ledger *ledger, bool *is_settled,
                                  struct error *error);
/* Sends the move in the writer's transaction, which must then be committed, or the ledger closed.
 */
MUST_CHECK bool kafka_ledger_add_move(struct kafka_ledger *ledger, struct batch_id to,
                                      struct error *error);

/* As a sink type's `drop`. */
MUST_CHECK bool kafka_ledgers_drop(const struct target_config *config, bool for_real,
                                   struct buffer *report, struct error *error);
