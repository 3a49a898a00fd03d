/* A thread that appends to logs and syncs them in groups, so that steps need not wait for the disk.
 * It keeps each record until that is durable, and after a failure it tries again. */
#pragma once

#include "base/bell.h"
#include "store/log.h"

struct publisher;

/* Syncs at most once in each interval, unless someone waits. Rings the bell after each try. */
MUST_CHECK struct publisher *publisher_start(int64_t interval_ms, const struct bell *bell,
                                             struct error *error);
/* Drops what is not yet written. */
void publisher_stop(struct publisher *publisher);

/* Takes over the record's memory. The writer is the publisher's to use until it stops. An
 * empty record only has the log synced and announced. */
MUST_CHECK bool publisher_add(struct publisher *publisher, struct log_writer *writer,
                              struct buffer *record, struct error *error);
/* Lets the records that were added go out, all in the same sync. */
void publisher_release(struct publisher *publisher);

/* Stands for everything released so far. */
uint64_t publisher_ticket(struct publisher *publisher);
/* Returns once that is durable. Fails if the next try does, or at the deadline. Any thread. */
MUST_CHECK bool publisher_wait(struct publisher *publisher, uint64_t ticket, int64_t deadline_ms,
                               struct error *error);

struct publisher_state {
    size_t waiting_bytes;
    bool is_failing;
    int64_t writing_since_ms; /* 0 between two tries */
};

/* Fills the error if it is failing. */
struct publisher_state publisher_state(struct publisher *publisher, struct error *error);
/* Ends the current interval early. */
void publisher_hurry(struct publisher *publisher);
