/* A consumer that joins no group, and a thread that turns its messages into chunks. The thread
 * pauses while too many of them are unread. One other thread makes all these calls. */
#pragma once

#include "base/bell.h"
#include "connector/kafka/client.h"
#include "connector/kafka/source/chunk.h"

struct fetcher;

/* The bell rings when there are chunks. It, the options and the survey client outlive the fetcher.
 */
MUST_CHECK struct fetcher *fetcher_open(const struct topic_options *options,
                                        struct kafka_client *surveyor, const struct bell *bell,
                                        struct error *error);
/* Set the survey client's `stopping` first. */
void fetcher_close(struct fetcher *fetcher);
struct kafka_client *fetcher_client(const struct fetcher *fetcher);

/* Starts on more partitions, each from its offset. */
MUST_CHECK bool fetcher_assign(struct fetcher *fetcher,
                               const rd_kafka_topic_partition_list_t *partitions,
                               struct error *error);
/* Hands over the chunks that have come. They count as unread until they are released. */
MUST_CHECK bool fetcher_take(struct fetcher *fetcher, struct chunk_list *chunks,
                             struct error *error);
/* Frees a chunk. */
void fetcher_release(struct fetcher *fetcher, struct topic_chunk *chunk);
