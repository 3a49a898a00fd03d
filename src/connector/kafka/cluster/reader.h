/* Reads the committed records of some partitions of one of the site's topics. One thread at a time.
 */
#pragma once

#include "connector/kafka/cluster/site.h"

/* In place of an offset: from the oldest record that there is. */
#define FROM_OLDEST (-1)

struct topic_reader;

struct reader_config {
    const struct site *site;
    enum site_topic topic;
    struct slots partitions;
    const int64_t *starts; /* by partition; an offset that is not there is an ERROR_DAMAGED */
    /* The goal is where each partition ends now. The true end lies behind any open transaction, so
     * reaching it waits for those. Otherwise it is where a reader of committed records ends now. */
    bool seeks_true_end;
};

MUST_CHECK struct topic_reader *topic_reader_open(const struct reader_config *config,
                                                  struct error *error);
/* Does nothing for NULL. */
void topic_reader_close(struct topic_reader *reader);

struct topic_record {
    size_t partition;
    int64_t offset;
    struct slice key, value; /* NO_VALUE for null */
};

/* Gives up to `most` records, and stops once they have `most_bytes`. They are valid until the next
 * call. It waits for the first until the deadline, and reads on past the goal. Brokers that are out
 * of reach are no error here. */
MUST_CHECK bool topic_reader_next(struct topic_reader *reader, struct topic_record *records,
                                  size_t most, size_t most_bytes, int64_t deadline_ms,
                                  size_t *count, struct error *error);
/* Readable when records may have come, after `next` has given none. */
int topic_reader_descriptor(const struct topic_reader *reader);

/* Every committed record before this has been given. It moves past markers and aborted records. */
int64_t topic_reader_position(const struct topic_reader *reader, size_t partition);
int64_t topic_reader_goal(const struct topic_reader *reader, size_t partition);
/* The offsets that are left before the goal, in all partitions. */
uint64_t topic_reader_left(const struct topic_reader *reader);
/* An ERROR_IO once it has made no progress towards the goal, or had no broker, for some seconds.
 * Else NULL. */
const struct error *topic_reader_problem(const struct topic_reader *reader);
