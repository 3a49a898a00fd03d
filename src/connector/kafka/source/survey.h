/* What the brokers say about a topic at one time. */
#pragma once

#include "connector/kafka/admin.h"
#include "connector/kafka/source/options.h"
#include "connector/kafka/source/position.h"

struct offset_range {
    int64_t start;
    int64_t end; /* which is before any open transaction */
};

struct survey {
    uint64_t number;
    struct kafka_topic topic;
    struct buffer ranges; /* by partition, and set for those that the slots cover */
    struct error failure; /* if there is one, the ranges are not known */
};

/* A client for surveys and the group's offsets. It fetches nothing, since a broker answers nothing
 * else on a connection while a fetch waits there. */
MUST_CHECK struct kafka_client *survey_open_client(const struct topic_options *options,
                                                   const atomic_bool *stopping,
                                                   struct error *error);
/* Waits for the brokers. Free the ranges. */
void survey_take(struct kafka_client *client, const char *topic, const struct slots *slots,
                 struct survey *survey);

static inline struct offset_range survey_range(const struct survey *survey, int32_t partition)
{
    return BUFFER_ITEMS(&survey->ranges, struct offset_range)[partition];
}

/* These fail with an ERROR_DAMAGED if reading cannot go on from a bookmark. The first is for a
 * topic that exists, and the second for a partition whose range is known. */
MUST_CHECK bool survey_check_topic(const struct kafka_topic *topic, const struct bookmark *bookmark,
                                   struct error *error);
MUST_CHECK bool survey_check_offset(const struct survey *survey, const struct bookmark *bookmark,
                                    struct error *error);
