/* Creates a site's topics, and checks that they keep what the cluster relies on. */
#include "base/clock.h"
#include "connector/kafka/cluster/internal.h"

#include <stdlib.h>

/* How long a broker may take to hear of a topic that another has created. */
#define PROPAGATION_MS 3000
#define TOMBSTONE_LIFE_MS 259200000
#define TOMBSTONE_MIN_LIFE_MS 172800000
_Static_assert(TOMBSTONE_MIN_LIFE_MS >= 2 * STATE_COPY_MAX_AGE_MS,
               "a copy must see every deletion");

/* Compaction and trimming free only segments that have been closed. */
#define COMMON_SETTINGS                                                                            \
    {"max.message.bytes", TEXT_OF(BATCH_MAX_BYTES)}, {"segment.bytes", "67108864"},                \
        {"segment.ms", "600000"}, {"retention.ms", "-1"},                                          \
    {                                                                                              \
        "retention.bytes", "-1"                                                                    \
    }

static const struct kafka_setting FOR_STATE[] = {
    COMMON_SETTINGS,
    {"cleanup.policy", "compact"},
    /* A query reads up to an earlier end, so what is written meanwhile must replace nothing. */
    {"min.compaction.lag.ms", "600000"},
    {"delete.retention.ms", TEXT_OF(TOMBSTONE_LIFE_MS)},
    {NULL, NULL},
};
static const struct kafka_setting FOR_OTHERS[] = {
    COMMON_SETTINGS,
    {"cleanup.policy", "delete"},
    {NULL, NULL},
};

struct rule {
    const char *setting, *value;
    bool is_minimum;
    const char *danger;
};

#define RULE_COUNT 4
#define SIZE_RULE                                                                                  \
    {                                                                                              \
        "max.message.bytes", TEXT_OF(BATCH_MAX_BYTES), true, "refuse large records"                \
    }

static const struct rule STATE_RULES[RULE_COUNT] = {
    {"cleanup.policy", "compact", false, "lose state or grow without end"},
    {"delete.retention.ms", TEXT_OF(TOMBSTONE_MIN_LIFE_MS), true,
     "forget deletions before every member has seen them"},
    SIZE_RULE,
};
static const struct rule OTHER_RULES[RULE_COUNT] = {
    {"cleanup.policy", "delete", false, "lose records"},
    {"retention.ms", "-1", false, "lose records"},
    {"retention.bytes", "-1", false, "lose records"},
    SIZE_RULE,
};

size_t topics_partition_count(const struct charter *charter, enum site_topic topic)
{
    if (topic == TOPIC_CHARTER)
        return 1;
    return topic == TOPIC_RESULTS ? charter->target_count : charter->slot_count;
}

/* A broker that does not have a setting cannot act on it. */
static bool check_rule(const char *topic, const struct rule *rule, const char *value,
                       struct error *error)
{
    if (!value || (rule->is_minimum ? strtoll(value, NULL, 10) >= strtoll(rule->value, NULL, 10)
                                    : strcmp(value, rule->value) == 0))
        return true;
    error_set(error, ERROR_INVALID, "the topic \"%s\" has %s=%s, so it could %s", topic,
              rule->setting, excerpt_of(slice_of(value)).text, rule->danger);
    return FAIL_HINT(error, "set %s=%s%s on the topic, for instance with kafka-configs.sh",
                     rule->setting, rule->value, rule->is_minimum ? " or more" : "");
}

bool topics_check_settings(const struct site *site, struct kafka_client *client,
                           enum site_topic topic, struct error *error)
{
    const struct rule *rules = topic == TOPIC_STATE ? STATE_RULES : OTHER_RULES;
    struct kafka_setting settings[RULE_COUNT + 1] = {0};
    for (size_t i = 0; i < RULE_COUNT; i++)
        settings[i].name = rules[i].setting;
    struct topic_name name = site_topic(site, topic);
    struct arena arena = {0};
    bool ok = kafka_read_topic_settings(client, name.text, settings, &arena, error);
    for (size_t i = 0; ok && settings[i].name; i++)
        ok = check_rule(name.text, &rules[i], settings[i].value, error);
    arena_free(&arena);
    return ok;
}

bool topics_provide(const struct site *site, struct kafka_client *client, enum site_topic topic,
                    size_t partition_count, uint64_t id[2], struct error *error)
{
    struct topic_name name = site_topic(site, topic);
    struct kafka_topic found;
    TRY(kafka_describe_topic(client, name.text, &found, error));
    TRY(found.exists ||
        kafka_create_topic(client, name.text, (int)partition_count,
                           topic == TOPIC_STATE ? FOR_STATE : FOR_OTHERS, &found, error));
    if (found.partition_count != partition_count) {
        error_set(error, ERROR_INVALID, "the topic \"%s\" has %zu partitions, and needs %zu",
                  name.text, found.partition_count, partition_count);
        return FAIL_HINT(error,
                         "delete it, so that Pawl can create it, or set another cluster_name");
    }
    memcpy(id, found.id, sizeof found.id);
    return topics_check_settings(site, client, topic, error);
}

bool topics_fail_lost(const struct site *site, enum site_topic topic, const char *fate,
                      struct error *error)
{
    error_set(error, ERROR_DAMAGED, "the topic \"%s\" %s, so the cluster \"%s\" cannot go on",
              site_topic(site, topic).text, fate, site->name);
    return FAIL_HINT(error, "stop every member and run \"pawl drop\", or set another cluster_name, "
                            "to compute everything again from the sources");
}

static bool verify(const struct site *site, struct kafka_client *client,
                   const struct charter *charter, enum site_topic topic, struct error *error)
{
    struct topic_name name = site_topic(site, topic);
    struct kafka_topic found;
    TRY(kafka_describe_topic(client, name.text, &found, error));
    for (int64_t waited_ms = 0; !found.exists; waited_ms += KAFKA_WAIT_SLICE_MS) {
        if (waited_ms >= PROPAGATION_MS)
            return topics_fail_lost(site, topic, "has been deleted", error);
        if (kafka_client_is_stopping(client))
            return kafka_fail(client, RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART, NULL, error,
                              "cannot look up the topic \"%s\"", name.text);
        clock_sleep_ms(KAFKA_WAIT_SLICE_MS);
        TRY(kafka_describe_topic(client, name.text, &found, error));
    }
    if (memcmp(found.id, charter->topic_ids[topic], sizeof found.id) != 0)
        return topics_fail_lost(site, topic, "has been deleted and created again", error);
    if (found.partition_count != topics_partition_count(charter, topic))
        return topics_fail_lost(site, topic, "has been given more partitions", error);
    return true;
}

bool topics_verify(const struct site *site, struct kafka_client *client,
                   const struct charter *charter, struct error *error)
{
    for (enum site_topic topic = 0; topic < SITE_TOPIC_COUNT; topic++)
        TRY(!topics_partition_count(charter, topic) || verify(site, client, charter, topic, error));
    return true;
}
