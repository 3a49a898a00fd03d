#include "connector/kafka/cluster/site.h"

#include "base/clock.h"
#include "base/report.h"
#include "connector/kafka/cluster/internal.h"
#include "connector/kafka/kafka_sink.h"

#include <stdio.h>
#include <stdlib.h>

#define NAME_MAX_BYTES 200
#define GROUP_LOOK_INTERVAL_MS 200

struct topic_name site_topic(const struct site *site, enum site_topic topic)
{
    static const char *const endings[SITE_TOPIC_COUNT] = {"charter", "shuffle", "state", "journal",
                                                          "results"};
    struct topic_name name;
    (void)snprintf(name.text, sizeof name.text, "pawl.%s.%s", site->name, endings[topic]);
    return name;
}

struct topic_name site_group(const struct site *site)
{
    struct topic_name name;
    (void)snprintf(name.text, sizeof name.text, "pawl.%s", site->name);
    return name;
}

bool site_check(const struct site *site, struct error *error)
{
    if (!kafka_is_topic_name(site->name) || strlen(site->name) > NAME_MAX_BYTES) {
        error_set(error, ERROR_INVALID, "\"%s\" cannot be the name of a cluster",
                  excerpt_of(slice_of(site->name)).text);
        return FAIL_HINT(error,
                         "set cluster_name to at most %d ASCII letters, digits, dots, dashes and "
                         "underscores",
                         NAME_MAX_BYTES);
    }
    if (!*site->brokers) {
        error_set(error, ERROR_INVALID, "the cluster has no brokers");
        return FAIL_HINT(error,
                         "set cluster to their addresses, such as 'kafka1:9092,kafka2:9092'");
    }
    struct kafka_library library;
    TRY(kafka_library_load(&library, error));
    if (kafka_library_is_old(&library, error))
        return FAIL_AT(error, "cannot run as a cluster");
    return kafka_check_settings(site->settings, error);
}

struct kafka_client *site_connect(const struct site *site, struct kafka_config config,
                                  struct error *error)
{
    struct topic_name group = site_group(site);
    const struct kafka_setting for_consumers[] = {
        {"group.id", group.text},
        {"group.protocol", "classic"},
        {"partition.assignment.strategy", "cooperative-sticky"},
        {NULL, NULL},
    };
    if (config.type == RD_KAFKA_CONSUMER) {
        assert(!config.fixed);
        config.fixed = for_consumers;
    }
    config.brokers = site->brokers;
    config.options = site->settings;
    if (!config.stopping)
        config.stopping = site->stopping;
    return kafka_client_open(&config, error);
}

struct group_state {
    bool exists;
    size_t member_count;
};

static rd_kafka_resp_err_t describe_group(struct kafka_client *client, const char *name,
                                          struct group_state *group)
{
    const struct kafka_library *library = &client->library;
    struct kafka_request request = kafka_request_begin(client);
    library->DescribeConsumerGroups(client->handle, &name, 1, request.options, request.queue);
    rd_kafka_resp_err_t code = kafka_request_await(&request);
    *group = (struct group_state){0};
    if (!code) {
        size_t count = 0;
        const rd_kafka_ConsumerGroupDescription_t **found =
            library->DescribeConsumerGroups_result_groups(request.result, &count);
        code = count == 1 ? library->error_code(library->ConsumerGroupDescription_error(found[0]))
                          : RD_KAFKA_RESP_ERR__BAD_MSG;
        if (!code) {
            group->exists = library->ConsumerGroupDescription_state(found[0]) !=
                            RD_KAFKA_CONSUMER_GROUP_STATE_DEAD;
            group->member_count = library->ConsumerGroupDescription_member_count(found[0]);
        }
    }
    kafka_request_end(&request);
    return code == RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND ? RD_KAFKA_RESP_ERR_NO_ERROR : code;
}

/* A member that was killed counts until its session ends. */
static bool await_empty_group(const struct site *site, struct kafka_client *client, bool *exists,
                              struct error *error)
{
    const struct option *setting = option_find(site->settings, "kafka.session.timeout.ms");
    int64_t session_ms = setting ? strtol(setting->value, NULL, 10) : SESSION_TIMEOUT_MS;
    int64_t deadline_ms = clock_steady_ms() + session_ms + 2000;
    struct topic_name name = site_group(site);
    struct group_state group;
    rd_kafka_resp_err_t code;
    /* Positive codes are a broker's, such as from a coordinator that is still loading. */
    while (((code = describe_group(client, name.text, &group)) > 0 || group.member_count) &&
           !kafka_client_is_stopping(client) && clock_steady_ms() < deadline_ms)
        clock_sleep_ms(GROUP_LOOK_INTERVAL_MS);
    if (code)
        return kafka_fail(client, code, NULL, error, "cannot look up the group \"%s\"", name.text);
    if (group.member_count) {
        error_set(error, ERROR_BUSY, "the cluster \"%s\" still has %zu running member%s",
                  site->name, group.member_count, group.member_count == 1 ? "" : "s");
        return FAIL_HINT(error, "stop every member first");
    }
    *exists = group.exists;
    return true;
}

/* The brokers hear of a deletion a moment later, and a new cluster must not find the old topic. */
static bool delete_topic(struct kafka_client *client, const char *name, struct error *error)
{
    TRY(kafka_delete_topic(client, name, error));
    int64_t deadline_ms = clock_steady_ms() + PATIENCE_MS;
    struct kafka_topic topic;
    do {
        clock_sleep_ms(10);
        TRY(kafka_describe_topic(client, name, &topic, error));
    } while (topic.exists && !kafka_client_is_stopping(client) && clock_steady_ms() < deadline_ms);
    return true;
}

static bool drop(const struct site *site, struct kafka_client *client, bool for_real,
                 struct buffer *report, struct error *error)
{
    bool has_group = false;
    TRY(await_empty_group(site, client, &has_group, error));
    if (has_group) {
        TRY(!for_real || kafka_delete_group(client, site_group(site).text, error));
        REPORT_LINE(report, "the consumer group \"%s\"", site_group(site).text);
    }
    /* The charter goes last, so that what an interrupted drop leaves cannot pass for a cluster. */
    for (size_t i = SITE_TOPIC_COUNT; i-- > 0;) {
        struct topic_name name = site_topic(site, (enum site_topic)i);
        struct kafka_topic topic;
        TRY(kafka_describe_topic(client, name.text, &topic, error));
        if (topic.exists) {
            TRY(!for_real || delete_topic(client, name.text, error));
            REPORT_LINE(report, "the topic \"%s\"", name.text);
        }
    }
    return buffer_check(report, error);
}

bool site_drop(const struct site *site, bool for_real, struct buffer *report, struct error *error)
{
    TRY(site_check(site, error));
    struct kafka_client *client =
        site_connect(site, (struct kafka_config){.type = RD_KAFKA_PRODUCER}, error);
    bool ok = client && drop(site, client, for_real, report, error);
    kafka_client_close(client);
    return ok;
}

/* The id is the library's to free. */
static bool read_cluster_id(struct kafka_client *client, const char *topic, char **id,
                            struct error *error)
{
    /* Asking about any topic makes it connect, and reports why it cannot. */
    struct kafka_topic ignored;
    TRY(kafka_describe_topic(client, topic, &ignored, error));
    int64_t deadline_ms = clock_steady_ms() + PATIENCE_MS;
    while (!(*id = client->library.clusterid(client->handle, KAFKA_WAIT_SLICE_MS))) {
        if (kafka_client_is_stopping(client) || clock_steady_ms() >= deadline_ms)
            return kafka_fail(client, RD_KAFKA_RESP_ERR__TIMED_OUT, NULL, error,
                              "cannot learn the id of the Kafka cluster");
        clock_sleep_ms(1);
    }
    return true;
}

static bool check_same_brokers(const struct site *site, struct kafka_client *own,
                               const struct relation *relation, struct error *error)
{
    const char *topic = connector_option(relation, "topic", "");
    struct kafka_config config = {.type = RD_KAFKA_PRODUCER,
                                  .brokers = connector_option(relation, "brokers", ""),
                                  .options = relation->options,
                                  .stopping = site->stopping};
    if (strcmp(config.brokers, site->brokers) == 0)
        return true;
    struct kafka_client *other = kafka_client_open(&config, error);
    TRY(other);
    char *own_id = NULL, *other_id = NULL;
    bool ok = read_cluster_id(own, topic, &own_id, error) &&
              read_cluster_id(other, topic, &other_id, error);
    if (ok && strcmp(own_id, other_id) != 0) {
        error_set(error, ERROR_INVALID, "%s: the brokers of \"%s\" are not those of the cluster",
                  relation->place, relation->name);
        ok = FAIL_HINT(error, "a transaction cannot span two Kafka clusters: mirror the topic, or "
                              "run on one machine");
    }
    own->library.mem_free(NULL, own_id);
    own->library.mem_free(NULL, other_id);
    kafka_client_close(other);
    return ok;
}

static bool count_partitions(struct kafka_client *client, const struct relation *relation,
                             size_t *count, struct error *error)
{
    const char *name = connector_option(relation, "topic", "");
    struct kafka_topic topic;
    TRY(kafka_describe_topic(client, name, &topic, error));
    if (!topic.exists && relation->kind != RELATION_SINK) {
        error_set(error, ERROR_INVALID, "%s: the topic \"%s\" does not exist", relation->place,
                  name);
        return FAIL_HINT(error, "create it, or correct the name");
    }
    TRY(topic.exists || kafka_sink_ensure_topic(client, relation, &topic, error));
    *count = topic.partition_count;
    return true;
}

bool site_count_partitions(const struct site *site, const struct relation *relation, size_t *count,
                           struct error *error)
{
    struct kafka_client *client =
        site_connect(site, (struct kafka_config){.type = RD_KAFKA_PRODUCER}, error);
    bool ok = client && check_same_brokers(site, client, relation, error) &&
              count_partitions(client, relation, count, error);
    kafka_client_close(client);
    return ok;
}
