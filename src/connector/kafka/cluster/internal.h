/* What the files of this folder share. */
#pragma once

#include "connector/kafka/admin.h"
#include "connector/kafka/cluster/committer.h"

/* How long a call waits without any progress before it reports an ERROR_IO. */
#define PATIENCE_MS 5000
#define SESSION_TIMEOUT_MS 8000
/* The largest record with room for its framing. */
#define BATCH_MAX_BYTES 51380224
_Static_assert(BATCH_MAX_BYTES == CLUSTER_RECORD_MAX_BYTES + MIB, "a batch must hold any record");

#define DIGITS_OF(number) #number
#define TEXT_OF(constant) DIGITS_OF(constant)

/* site.c */

struct topic_name site_group(const struct site *site);
/* Fills in the brokers and the user's settings, and the site's flag unless the config has one. A
 * consumer has the site's group, which it joins only if it subscribes. */
MUST_CHECK struct kafka_client *site_connect(const struct site *site, struct kafka_config config,
                                             struct error *error);

/* topics.c */

/* Creates the topic unless it exists, and checks it. */
MUST_CHECK bool topics_provide(const struct site *site, struct kafka_client *client,
                               enum site_topic topic, size_t partition_count, uint64_t id[2],
                               struct error *error);
MUST_CHECK bool topics_check_settings(const struct site *site, struct kafka_client *client,
                                      enum site_topic topic, struct error *error);
/* Zero for a topic that the cluster does without. */
size_t topics_partition_count(const struct charter *charter, enum site_topic topic);
/* An ERROR_DAMAGED unless each topic is still the one that the charter names. */
MUST_CHECK bool topics_verify(const struct site *site, struct kafka_client *client,
                              const struct charter *charter, struct error *error);
/* Sets an ERROR_DAMAGED, and returns false. */
bool topics_fail_lost(const struct site *site, enum site_topic topic, const char *fate,
                      struct error *error);

/* offsets.c */

enum boundary {
    BOUNDARY_OLDEST,
    BOUNDARY_COMMITTED_END,
    BOUNDARY_TRUE_END,
};

rd_kafka_topic_partition_list_t *offsets_list_slots(const struct kafka_client *client,
                                                    const char *topic, const struct slots *slots);
/* Asks for a boundary of some partitions of one topic. The request must be ended. */
struct kafka_request offsets_ask(struct kafka_client *client, enum boundary boundary,
                                 rd_kafka_topic_partition_list_t *partitions);
/* Takes the answer from a request that has its result, and sets the offsets in the list. */
rd_kafka_resp_err_t offsets_take(const struct kafka_request *request,
                                 rd_kafka_topic_partition_list_t *partitions);
/* Both of those, and again while leaders change. */
MUST_CHECK bool offsets_find(struct kafka_client *client, enum boundary boundary,
                             rd_kafka_topic_partition_list_t *partitions, struct error *error);
/* The group's offsets as a new list, through a consumer. A partition for
 * which an open transaction has an offset has the error UNSTABLE_OFFSET_COMMIT. */
MUST_CHECK rd_kafka_topic_partition_list_t *
offsets_read_group(const struct site *site, struct kafka_client *client,
                   const rd_kafka_topic_partition_list_t *partitions, struct error *error);

/* caretaker.c: a thread that trims topics, and looks now and then whether they are still there. */

struct caretaker;

/* The charter and the bell must outlive it. The bell rings when the problem changes. */
MUST_CHECK struct caretaker *caretaker_start(const struct site *site, const struct charter *charter,
                                             const struct bell *bell, struct error *error);
/* Does nothing for NULL. */
void caretaker_stop(struct caretaker *caretaker);
void caretaker_trim(struct caretaker *caretaker, enum site_topic topic, size_t partition,
                    int64_t offset);
void caretaker_look(struct caretaker *caretaker, struct error *problem);

/* membership.c */

const struct site *membership_site(const struct membership *membership);
/* A consumer for admin calls, for one thread. Give it back, with whether they worked. */
MUST_CHECK struct kafka_client *membership_borrow_client(struct membership *membership,
                                                         struct error *error);
void membership_return_client(struct membership *membership, struct kafka_client *client,
                              bool has_worked);
/* Without the pipeline. */
const struct charter *membership_charter(const struct membership *membership);
/* An ERROR_BUSY once the term has ended, and an ERROR_DAMAGED once a topic is known to be lost. */
MUST_CHECK bool membership_check_term(struct membership *membership, uint64_t term,
                                      struct error *error);
/* The group's generation, taken at a moment when the term stood. The caller destroys it. */
MUST_CHECK rd_kafka_consumer_group_metadata_t *membership_vouch(struct membership *membership,
                                                                uint64_t term, struct error *error);

/* offer.c: sends the offsets of a transaction that has begun. */

struct offer;

MUST_CHECK struct offer *offer_start(const struct committer_config *config,
                                     struct kafka_client *client,
                                     const struct transaction *transaction, struct error *error);
/* Whether it has been answered. */
bool offer_await(struct offer *offer, int64_t deadline_ms);
/* Frees one that has been answered, and gives its failure or NULL. */
MUST_CHECK rd_kafka_error_t *offer_finish(struct offer *offer);
/* Frees it and closes the client, whenever the answer comes. Destroy the client's topics first. */
void offer_abandon(struct offer *offer);

/* takeover.c */

/* Makes the producer of the lowest slot, and ends the transactions of the slots' earlier owners.
 * The config gives the producer's callbacks. */
MUST_CHECK struct kafka_client *take_over(const struct committer_config *config,
                                          struct kafka_config producer, struct error *error);
