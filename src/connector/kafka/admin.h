/* Calls that look at and change topics and groups. Any thread may make them, on any client. Each
 * waits for KAFKA_ADMIN_TIMEOUT_MS at most, and gives up with an ERROR_IO soon once `stopping` is
 * set. */
#pragma once

#include "connector/kafka/client.h"

#define KAFKA_ADMIN_TIMEOUT_MS 5000
/* In place of a count of partitions. */
#define KAFKA_BROKERS_DEFAULT (-1)

struct kafka_topic {
    bool exists;
    size_t partition_count;
    uint64_t id[2]; /* zeros if the library or the brokers are too old to tell */
};

/* A topic that was created a moment ago may not exist yet for the broker that answers. */
MUST_CHECK bool kafka_describe_topic(struct kafka_client *client, const char *name,
                                     struct kafka_topic *topic, struct error *error);
/* With the brokers' default replication. One that exists is left as it is. Returns once it can be
 * described. The settings may be NULL. */
MUST_CHECK bool kafka_create_topic(struct kafka_client *client, const char *name,
                                   int partition_count, const struct kafka_setting *settings,
                                   struct kafka_topic *topic, struct error *error);
/* Sets the value of each setting in the list to a string in the arena, or NULL if there is none. */
MUST_CHECK bool kafka_read_topic_settings(struct kafka_client *client, const char *name,
                                          struct kafka_setting *settings, struct arena *arena,
                                          struct error *error);

/* What is not there is no error. A group with members is an ERROR_BUSY. */
MUST_CHECK bool kafka_delete_topic(struct kafka_client *client, const char *name,
                                   struct error *error);
MUST_CHECK bool kafka_delete_group(struct kafka_client *client, const char *name,
                                   struct error *error);

/* For other admin calls: begin, make the call with these options and this queue, await, and end. */
struct kafka_request {
    struct kafka_client *client;
    rd_kafka_AdminOptions_t *options;
    rd_kafka_queue_t *queue;
    rd_kafka_event_t *result;
};

struct kafka_request kafka_request_begin(struct kafka_client *client);
/* The error of the request as a whole. Without one, `result` is set. */
MUST_CHECK rd_kafka_resp_err_t kafka_request_await(struct kafka_request *request);
void kafka_request_end(struct kafka_request *request);
