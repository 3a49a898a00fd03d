/* Writes a member's transactions, fenced by the group's generation.
 *
 * Each transaction first sends an offset for every one of the member's slots, on its fence topic.
 * So a member that has lost a slot cannot begin one, and one that has begun is seen by the slot's
 * next owner, who waits for it or ends it before reading anything. One thread at a time. */
#pragma once

#include "connector/kafka/cluster/membership.h"

struct committer;

struct committer_config {
    const struct site *site;
    struct membership *membership;
    struct slots slots; /* not empty */
    uint64_t term;
    enum site_topic fence; /* TOPIC_SHUFFLE for checkpoints, TOPIC_JOURNAL for the journal */
};

/* Returns once no earlier owner of these slots has a transaction under this fence that can still
 * commit. One that is open is aborted, and not waited out. ERROR_BUSY once the term has ended. */
MUST_CHECK struct committer *committer_open(const struct committer_config *config,
                                            struct error *error);
/* Does nothing for NULL. */
void committer_close(struct committer *committer);

/* The partition follows from the key, as in the Java client; without a key, it is any. */
#define PARTITION_BY_KEY (-1)

struct transaction {
    /* One for each slot on the fence topic, and any others. */
    const struct group_offset *offsets;
    size_t offset_count;
    /* Sends the records. It is called again, and must send the same, if a try is aborted. */
    bool (*write)(void *context, struct committer *committer, struct error *error);
    void *context;
    /* By partition of that topic: each that got records is set to the offset after its last. */
    enum site_topic watched;
    int64_t *ends;
};

/* Copies the record, and waits while much is unsent. NO_VALUE is a null key, or a tombstone. */
MUST_CHECK bool committer_send(struct committer *committer, const char *topic, int32_t partition,
                               struct slice key, struct slice value, struct error *error);

/* After an ERROR_IO, call it again with the same transaction: that commits it exactly once,
 * whatever became of the last try. After an ERROR_BUSY the term has ended or the producer is
 * fenced; the transaction may or may not have been committed, and the committer is of no more use.
 * The term may still stand then: open another committer, and read the topics to learn what became
 * of it. Any other error, such as for a record that is too large, needs the user. */
MUST_CHECK bool committer_commit(struct committer *committer, const struct transaction *transaction,
                                 struct error *error);
