/* The charter topic has two kinds of record, told apart by their keys. Each value is an envelope.
 *
 *   charter   the id (8 bytes), the counts of slots and targets (varints), the pipeline (sized)
 *   topics    the id of each of the site's topics (16 bytes), written once they all exist
 *
 * The envelope's version is also that of the cluster's other topics, and of the text beside its
 * committed offsets. A member reads the charter before any of those.
 *
 * Members may write both side by side, and the first of each kind stands. No other topic is created
 * before there is a charter, and none is used before the second record, or created after it. */
#include "base/clock.h"
#include "base/versions.h"
#include "connector/kafka/cluster/internal.h"
#include "connector/kafka/cluster/reader.h"
#include "store/envelope.h"

#include <stdio.h>

#define CHARTER_KEY "charter"
#define TOPICS_KEY "topics"

static const struct file_format FORMAT = {"PAWLCHRT", VERSION_OF_CLUSTER_CHARTER};

struct founding {
    const struct site *site;
    struct kafka_client *client;
    struct topic_name topic;
    struct charter *charter;
    bool has_topic_ids;
    bool is_delivered;
    rd_kafka_resp_err_t delivery;
};

static bool open_record(const struct founding *founding, struct slice value, struct reader *body,
                        struct error *error)
{
    char place[sizeof founding->topic.text + 20];
    (void)snprintf(place, sizeof place, "the topic \"%s\"", founding->topic.text);
    struct reader record = reader_of(value);
    if (envelope_open(&FORMAT, place, &record, body, error))
        return true;
    return FAIL_HINT(error, "use the Pawl that started this cluster, or set another cluster_name");
}

static bool take_record(struct founding *founding, const struct topic_record *record,
                        struct error *error)
{
    struct charter *charter = founding->charter;
    if (charter->id && !slice_equal(record->key, slice_of(TOPICS_KEY)))
        return true;
    struct reader body;
    TRY(open_record(founding, record->value, &body, error));
    if (charter->id) {
        for (size_t i = 0; i < SITE_TOPIC_COUNT; i++) {
            charter->topic_ids[i][0] = reader_u64(&body);
            charter->topic_ids[i][1] = reader_u64(&body);
        }
        founding->has_topic_ids = true;
    } else {
        charter->id = reader_u64(&body);
        charter->slot_count = (uint32_t)reader_varint(&body);
        charter->target_count = (uint32_t)reader_varint(&body);
        buffer_put_slice(&charter->pipeline, reader_sized(&body));
    }
    if (!reader_finished(&body) || !charter->id || !charter->slot_count ||
        charter->slot_count > MAX_SLOTS || charter->target_count > MAX_SLOTS)
        return topics_fail_lost(founding->site, TOPIC_CHARTER, "has a record that makes no sense",
                                error);
    return buffer_check(&charter->pipeline, error);
}

static bool read_records(struct founding *founding, struct topic_reader *reader,
                         struct error *error)
{
    while (topic_reader_left(reader) && !founding->has_topic_ids) {
        struct topic_record record;
        size_t count = 0;
        TRY(topic_reader_next(reader, &record, 1, SIZE_MAX, clock_steady_ms() + KAFKA_WAIT_SLICE_MS,
                              &count, error));
        TRY(!count || take_record(founding, &record, error));
        if (topic_reader_problem(reader) || kafka_client_is_stopping(founding->client))
            return kafka_fail(founding->client, RD_KAFKA_RESP_ERR__TIMED_OUT, NULL, error,
                              "cannot read the topic \"%s\"", founding->topic.text);
    }
    return true;
}

static bool read_topic(struct founding *founding, struct error *error)
{
    buffer_free(&founding->charter->pipeline);
    *founding->charter = (struct charter){0};
    const int64_t start = 0;
    struct reader_config config = {founding->site, TOPIC_CHARTER, SOLE_SLOT, &start, true};
    struct topic_reader *reader = topic_reader_open(&config, error);
    bool ok = reader && read_records(founding, reader, error);
    topic_reader_close(reader);
    return ok;
}

static bool read_if_there(struct founding *founding, struct error *error)
{
    struct kafka_topic topic;
    TRY(kafka_describe_topic(founding->client, founding->topic.text, &topic, error));
    return !topic.exists || read_topic(founding, error);
}

static void take_delivery(rd_kafka_t *handle, const rd_kafka_message_t *message, void *opaque)
{
    (void)handle;
    struct founding *founding = ((struct kafka_client *)opaque)->context;
    founding->is_delivered = true;
    founding->delivery = message->err;
}

static void prepare(const struct kafka_library *library, rd_kafka_conf_t *settings)
{
    library->conf_set_dr_msg_cb(settings, take_delivery);
}

static rd_kafka_resp_err_t deliver(struct founding *founding, const char *key, struct buffer *value)
{
    struct kafka_client *client = founding->client;
    rd_kafka_topic_t *topic = client->library.topic_new(client->handle, founding->topic.text, NULL);
    if (!topic)
        return client->library.last_error();
    founding->is_delivered = false;
    founding->delivery = RD_KAFKA_RESP_ERR__TIMED_OUT;
    if (client->library.produce(topic, 0, RD_KAFKA_MSG_F_COPY, value->data, value->size, key,
                                strlen(key), NULL) != 0) {
        founding->is_delivered = true;
        founding->delivery = client->library.last_error();
    }
    int64_t deadline_ms = clock_steady_ms() + PATIENCE_MS;
    while (!founding->is_delivered && !kafka_client_is_stopping(client) &&
           clock_steady_ms() < deadline_ms)
        (void)client->library.poll(client->handle, KAFKA_WAIT_SLICE_MS);
    client->library.topic_destroy(topic);
    return founding->delivery;
}

/* Frees the value, and then reads what stands. */
static bool propose(struct founding *founding, const char *key, struct buffer *value,
                    struct error *error)
{
    bool ok = envelope_seal(value, error);
    rd_kafka_resp_err_t code = ok ? deliver(founding, key, value) : RD_KAFKA_RESP_ERR_NO_ERROR;
    buffer_free(value);
    TRY(ok);
    if (code)
        return kafka_fail(founding->client, code, NULL, error, "cannot write to the topic \"%s\"",
                          founding->topic.text);
    TRY(read_topic(founding, error));
    if (strcmp(key, TOPICS_KEY) == 0 ? founding->has_topic_ids : founding->charter->id != 0)
        return true;
    return FAIL(error, ERROR_IO, "the topic \"%s\" does not show what was just written to it",
                founding->topic.text);
}

/* Another topic means that there was a charter, if only since a moment ago. */
static bool refuse_remains(struct founding *founding, struct error *error)
{
    for (enum site_topic other = TOPIC_SHUFFLE; other < SITE_TOPIC_COUNT; other++) {
        struct kafka_topic topic;
        TRY(kafka_describe_topic(founding->client, site_topic(founding->site, other).text, &topic,
                                 error));
        if (topic.exists) {
            TRY(read_if_there(founding, error));
            return founding->charter->id ||
                   topics_fail_lost(founding->site, TOPIC_CHARTER,
                                    "is missing or empty, though the other topics exist", error);
        }
    }
    return true;
}

static bool propose_charter(struct founding *founding, const struct charter *proposal,
                            struct error *error)
{
    assert(proposal->id && proposal->slot_count && proposal->slot_count <= MAX_SLOTS);
    if (proposal->target_count > MAX_SLOTS)
        return FAIL(error, ERROR_INVALID, "a cluster can write to at most %zu databases",
                    MAX_SLOTS);
    uint64_t id[2];
    TRY(topics_provide(founding->site, founding->client, TOPIC_CHARTER, 1, id, error));
    struct buffer value = {0};
    envelope_begin(&FORMAT, &value);
    buffer_put_u64(&value, proposal->id);
    buffer_put_varint(&value, proposal->slot_count);
    buffer_put_varint(&value, proposal->target_count);
    buffer_put_sized(&value, buffer_slice(&proposal->pipeline));
    return propose(founding, CHARTER_KEY, &value, error);
}

static bool propose_topics(struct founding *founding, struct error *error)
{
    uint64_t ids[SITE_TOPIC_COUNT][2] = {0};
    for (enum site_topic topic = 0; topic < SITE_TOPIC_COUNT; topic++) {
        size_t count = topics_partition_count(founding->charter, topic);
        TRY(!count ||
            topics_provide(founding->site, founding->client, topic, count, ids[topic], error));
    }
    struct buffer value = {0};
    envelope_begin(&FORMAT, &value);
    buffer_append(&value, ids, sizeof ids);
    return propose(founding, TOPICS_KEY, &value, error);
}

static bool establish(struct founding *founding, const struct charter *proposal,
                      struct error *error)
{
    const struct charter *charter = founding->charter;
    TRY(charter->id || refuse_remains(founding, error));
    TRY(charter->id || propose_charter(founding, proposal, error));
    TRY(founding->has_topic_ids || propose_topics(founding, error));
    TRY(topics_verify(founding->site, founding->client, charter, error));
    for (enum site_topic topic = 0; topic < SITE_TOPIC_COUNT; topic++) {
        TRY(!topics_partition_count(charter, topic) ||
            topics_check_settings(founding->site, founding->client, topic, error));
    }
    return true;
}

/* Without a proposal, it only reads. */
static bool obtain(const struct site *site, const struct charter *proposal, struct charter *charter,
                   struct error *error)
{
    static const struct kafka_setting defaults[] = {{"retry.backoff.ms", "20"}, {NULL, NULL}};
    static const struct kafka_setting fixed[] = {
        {"acks", "all"}, {"message.max.bytes", TEXT_OF(BATCH_MAX_BYTES)}, {NULL, NULL}};
    *charter = (struct charter){0};
    TRY(site_check(site, error));
    struct founding founding = {
        .site = site, .topic = site_topic(site, TOPIC_CHARTER), .charter = charter};
    struct kafka_config config = {.type = RD_KAFKA_PRODUCER,
                                  .defaults = defaults,
                                  .fixed = fixed,
                                  .prepare = prepare,
                                  .context = &founding};
    bool ok = (founding.client = site_connect(site, config, error)) &&
              read_if_there(&founding, error) &&
              (!proposal || establish(&founding, proposal, error));
    kafka_client_close(founding.client);
    if (!ok) {
        buffer_free(&charter->pipeline);
        *charter = (struct charter){0};
    }
    return ok;
}

bool site_establish(const struct site *site, const struct charter *proposal,
                    struct charter *charter, struct error *error)
{
    return obtain(site, proposal, charter, error);
}

bool site_read_charter(const struct site *site, struct charter *charter, struct error *error)
{
    return obtain(site, NULL, charter, error);
}
