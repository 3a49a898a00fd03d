/* What a cluster has on its brokers: the consumer group "pawl.NAME", and these topics.
 *
 *   pawl.NAME.charter   one partition, kept for ever; its first record says what the cluster runs
 *   pawl.NAME.shuffle   rows on their way to a slot
 *   pawl.NAME.state     each slot's keys, as the store has them on disk; compacted
 *   pawl.NAME.journal   each slot's notes about calls
 *   pawl.NAME.results   what is on its way to a database; a partition for each target, if any
 *
 * The middle three have a partition for each slot. Nothing in them expires by time or size.
 *
 * All calls in this folder that wait for the brokers give up soon once `stopping` is set. An
 * ERROR_IO may pass by itself, and says what could not be reached. */
#pragma once

#include "connector/connector.h"
#include "store/slots.h"

#include <stdatomic.h>

/* The largest key and value of one record, together. */
#define CLUSTER_RECORD_MAX_BYTES (48 * MIB)
/* A copy of a slot's state that is younger than this misses no deletion when it catches up. */
#define STATE_COPY_MAX_AGE_MS (INT64_C(24) * 3600 * 1000)

/* All that it points to must outlive whatever is opened with it. */
struct site {
    const char *brokers, *name;
    struct option_list settings; /* each "kafka." and a setting of librdkafka's */
    const atomic_bool *stopping; /* may be NULL */
};

enum site_topic {
    TOPIC_CHARTER,
    TOPIC_SHUFFLE,
    TOPIC_STATE,
    TOPIC_JOURNAL,
    TOPIC_RESULTS,
};
#define SITE_TOPIC_COUNT ((size_t)TOPIC_RESULTS + 1)

struct topic_name {
    char text[250];
};
struct topic_name site_topic(const struct site *site, enum site_topic topic);

/* Judges the name, the settings and librdkafka's version, and touches nothing. ERROR_INVALID. */
MUST_CHECK bool site_check(const struct site *site, struct error *error);

struct charter {
    uint64_t id; /* random */
    uint32_t slot_count, target_count;
    struct buffer pipeline; /* the engine's */
    /* As the brokers gave them at the cluster's start. A proposal has none. */
    uint64_t topic_ids[SITE_TOPIC_COUNT][2];
};

/* Makes the proposal the charter, unless there is one, and gives the one that stands. Creates the
 * topics that a new cluster lacks, and checks the settings of all. Members may do this side by
 * side. A topic that has gone from a cluster that had it is an ERROR_DAMAGED. Free the pipeline. */
MUST_CHECK bool site_establish(const struct site *site, const struct charter *proposal,
                               struct charter *charter, struct error *error);
/* The id is 0 if there is none. Creates nothing. */
MUST_CHECK bool site_read_charter(const struct site *site, struct charter *charter,
                                  struct error *error);
/* Removes the topics and the group, and refuses while the group has members. Appends a line for
 * each thing, and without `for_real` does only that. */
MUST_CHECK bool site_drop(const struct site *site, bool for_real, struct buffer *report,
                          struct error *error);

/* Of a source's or sink's topic. Fails with an ERROR_INVALID unless the relation's brokers are the
 * site's Kafka cluster, under whatever address. A sink's topic is created if it is missing. */
MUST_CHECK bool site_count_partitions(const struct site *site, const struct relation *relation,
                                      size_t *count, struct error *error);
