/* A handle of librdkafka's, made from Pawl's settings and the user's. It prints nothing, and keeps
 * the last trouble with a connection, to give as the cause of a failure. No error shows a secret.
 */
#pragma once

#include "connector/connector.h"
#include "connector/kafka/library.h"

#include <pthread.h>
#include <stdatomic.h>

/* No wait is longer than this without a look at `stopping`. */
#define KAFKA_WAIT_SLICE_MS 100

/* A list of these ends with a NULL name. */
struct kafka_setting {
    const char *name, *value;
};

/* The brokers, the options and the flag must outlive the client. */
struct kafka_config {
    rd_kafka_type_t type; /* a client for admin calls alone is best a producer */
    const char *brokers;
    struct option_list options;           /* the user's: those that start with "kafka." count */
    const struct kafka_setting *defaults; /* the user's options override these; may be NULL */
    const struct kafka_setting *fixed;    /* these override the user's; may be NULL */
    const atomic_bool *stopping;          /* may be NULL */
    /* May be NULL. Sets callbacks, other than for logs and errors. Their opaque is the client. */
    void (*prepare)(const struct kafka_library *library, rd_kafka_conf_t *settings);
    void *context;
};

struct kafka_client {
    struct kafka_library library;
    rd_kafka_t *handle;
    void *context;
    const char *brokers;
    struct option_list options;
    const atomic_bool *stopping;
    bool is_polled_by_owner; /* if not, admin calls empty its main queue */

    pthread_mutex_t mutex; /* for the rest */
    char trouble[512];
    int64_t troubled_at_ms;
};

bool kafka_is_setting(const struct option *option);
/* Loads the library and judges the "kafka." options: it refuses those that librdkafka does not
 * take, and those on which exactness rests. Touches no network. ERROR_INVALID, with the place. */
MUST_CHECK bool kafka_check_settings(struct option_list options, struct error *error);
/* As connector_check_options, but it also takes and judges "kafka." options, and the topic's name.
 */
MUST_CHECK bool kafka_check_options(const struct relation *relation, const char *const *known,
                                    size_t required_count, struct error *error);
bool kafka_is_topic_name(const char *name);

/* Does not wait for the brokers. A consumer reads committed records, commits and stores no offsets
 * by itself, and gets an error for an offset that is out of range; a producer partitions as Java's
 * does. Unless it is a producer without `prepare` that only makes admin calls, poll it now and
 * then. */
MUST_CHECK struct kafka_client *kafka_client_open(const struct kafka_config *config,
                                                  struct error *error);
/* Drops what is unsent, and does not leave a group: close the consumer first for that. Destroy its
 * messages, queues and topics before. Does nothing for NULL. */
void kafka_client_close(struct kafka_client *client);

static inline bool kafka_client_is_stopping(const struct kafka_client *client)
{
    return client->stopping && atomic_load(client->stopping);
}

/* ERROR_BUSY for a fenced producer or member, ERROR_DATA for a record that the brokers do not take,
 * ERROR_INVALID for what they forbid or find invalid, ERROR_DAMAGED for an offset out of range, and
 * ERROR_IO for all else. A failed login is an ERROR_IO too, since it shows only as a time-out. */
enum error_kind kafka_error_kind(rd_kafka_resp_err_t code);
/* Whether a consumer goes on after this error without the records that it could not unpack. */
bool kafka_error_skips_records(rd_kafka_resp_err_t code);

/* Sets the error to "WHAT: REASON", and returns false. The reason is the detail, or without one the
 * code's meaning. For an ERROR_IO, it adds the brokers and any recent trouble. For any thread. */
bool kafka_fail(struct kafka_client *client, rd_kafka_resp_err_t code, const char *detail,
                struct error *error, const char *what, ...) PRINTF_LIKE(5);
/* Whether a connection has failed since that time of the steady clock. For any thread. */
bool kafka_client_has_trouble(struct kafka_client *client, int64_t since_ms);
