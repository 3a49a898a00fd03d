#include "connector/kafka/cluster/reader.h"

#include "base/bell.h"
#include "base/clock.h"
#include "connector/kafka/cluster/internal.h"

#include <inttypes.h>
#include <stdlib.h>

/* An open transaction of a member that was killed holds a reader up for a session. */
#define STALL_MS (SESSION_TIMEOUT_MS + 2000)
#define PROBE_INTERVAL_MS 500

/* A fetch is unpacked whole, and each record takes some hundred bytes, so fetches are small. One
 * record that is larger still comes. */
static const struct kafka_setting DEFAULTS[] = {
    {"enable.partition.eof", "true"},
    {"fetch.max.bytes", "1048576"},
    {"max.partition.fetch.bytes", "524288"},
    {"queued.max.messages.kbytes", "8192"},
    {"queued.min.messages", "20000"},
    {"fetch.queue.backoff.ms", "2"},
    /* A partition that is ready a moment after the others waits this long for its first fetch. */
    {"fetch.wait.max.ms", "100"},
    {"fetch.error.backoff.ms", "100"},
    {"retry.backoff.ms", "20"},
    {"socket.timeout.ms", "10000"},
    {NULL, NULL},
};

struct topic_reader {
    const struct site *site;
    enum site_topic topic;
    struct topic_name name;
    struct kafka_client *client;
    rd_kafka_queue_t *queue;
    rd_kafka_topic_partition_list_t *partitions;
    struct bell bell;
    struct buffer given; /* the messages that the caller's records point into */
    int64_t positions[MAX_SLOTS], goals[MAX_SLOTS];
    uint64_t left;

    int64_t progressed_at_ms, heard_at_ms, probed_at_ms, troubled_since_ms;
    struct kafka_request probe; /* without a client unless one is under way */
    rd_kafka_resp_err_t probe_failure;
    struct error problem;
};

static bool find(struct topic_reader *reader, enum boundary boundary, int64_t *offsets,
                 struct error *error)
{
    TRY(offsets_find(reader->client, boundary, reader->partitions, error));
    for (int i = 0; i < reader->partitions->cnt; i++)
        offsets[reader->partitions->elems[i].partition] = reader->partitions->elems[i].offset;
    return true;
}

static bool fail_missing(const struct topic_reader *reader, size_t partition, int64_t offset,
                         struct error *error)
{
    (void)topics_fail_lost(reader->site, reader->topic, "has lost records", error);
    return FAIL_AT(error, "partition %zu has no offset %" PRId64, partition, offset);
}

static bool place(struct topic_reader *reader, const struct reader_config *config,
                  struct error *error)
{
    TRY(find(reader, BOUNDARY_OLDEST, reader->positions, error) &&
        find(reader, BOUNDARY_TRUE_END, reader->goals, error));
    FOR_EACH_SLOT (slot, &config->partitions) {
        int64_t start = config->starts[slot];
        if (start == FROM_OLDEST)
            continue;
        if (start < reader->positions[slot] || start > reader->goals[slot])
            return fail_missing(reader, slot, start, error);
        reader->positions[slot] = start;
    }
    TRY(config->seeks_true_end || find(reader, BOUNDARY_COMMITTED_END, reader->goals, error));
    for (int i = 0; i < reader->partitions->cnt; i++) {
        rd_kafka_topic_partition_t *item = &reader->partitions->elems[i];
        item->offset = reader->positions[item->partition];
        reader->left += (uint64_t)MAX(0, reader->goals[item->partition] - item->offset);
    }
    return true;
}

static void ring_for(struct topic_reader *reader, rd_kafka_queue_t *queue)
{
    const uint64_t ring = 1;
    reader->client->library.queue_io_event_enable(queue, reader->bell.descriptor, &ring,
                                                  sizeof ring);
}

static bool start(struct topic_reader *reader, const struct reader_config *config,
                  struct error *error)
{
    TRY(bell_open(&reader->bell, error));
    struct kafka_config consumer = {.type = RD_KAFKA_CONSUMER, .defaults = DEFAULTS};
    struct kafka_client *client = reader->client = site_connect(config->site, consumer, error);
    TRY(client);
    reader->queue = client->library.queue_get_consumer(client->handle);
    ring_for(reader, reader->queue);
    reader->partitions = offsets_list_slots(client, reader->name.text, &config->partitions);
    TRY(!reader->partitions->cnt || place(reader, config, error));
    reader->progressed_at_ms = reader->heard_at_ms = clock_steady_ms();
    rd_kafka_resp_err_t code = client->library.poll_set_consumer(client->handle);
    if (!code)
        code = client->library.assign(client->handle, reader->partitions);
    return !code ||
           kafka_fail(client, code, NULL, error, "cannot read the topic \"%s\"", reader->name.text);
}

struct topic_reader *topic_reader_open(const struct reader_config *config, struct error *error)
{
    struct topic_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return FAIL_MEMORY_NULL(error);
    reader->site = config->site;
    reader->topic = config->topic;
    reader->name = site_topic(config->site, config->topic);
    if (start(reader, config, error))
        return reader;
    topic_reader_close(reader);
    return NULL;
}

static void take_back(struct topic_reader *reader)
{
    for (size_t i = 0; i < BUFFER_COUNT(&reader->given, void *); i++)
        reader->client->library.message_destroy(BUFFER_ITEMS(&reader->given, void *)[i]);
    buffer_clear(&reader->given);
}

void topic_reader_close(struct topic_reader *reader)
{
    if (!reader)
        return;
    if (reader->client) {
        take_back(reader);
        if (reader->probe.client)
            kafka_request_end(&reader->probe);
        reader->client->library.topic_partition_list_destroy(reader->partitions);
        reader->client->library.queue_destroy(reader->queue);
        kafka_client_close(reader->client);
    }
    bell_close(&reader->bell);
    buffer_free(&reader->given);
    free(reader);
}

static void advance(struct topic_reader *reader, size_t partition, int64_t offset)
{
    int64_t *position = &reader->positions[partition];
    if (offset <= *position)
        return;
    reader->left -= (uint64_t)MAX(0, MIN(offset, reader->goals[partition]) - *position);
    *position = offset;
}

/* Markers are not given as messages, and only librdkafka's own position shows them. */
static void pass_markers(struct topic_reader *reader)
{
    if (reader->client->library.position(reader->client->handle, reader->partitions))
        return;
    for (int i = 0; i < reader->partitions->cnt; i++) {
        const rd_kafka_topic_partition_t *item = &reader->partitions->elems[i];
        advance(reader, (size_t)item->partition, item->offset);
    }
}

static bool take_notice(struct topic_reader *reader, const rd_kafka_message_t *notice,
                        struct error *error)
{
    size_t partition = (size_t)notice->partition;
    bool has_partition = notice->rkt && partition < MAX_SLOTS;
    if (notice->err == RD_KAFKA_RESP_ERR__PARTITION_EOF && has_partition) {
        advance(reader, partition, notice->offset);
        return true;
    }
    enum error_kind kind = kafka_error_kind(notice->err);
    if (kind == ERROR_DAMAGED && has_partition)
        return fail_missing(reader, partition, reader->positions[partition], error);
    if (kafka_error_skips_records(notice->err))
        return topics_fail_lost(reader->site, reader->topic, "has records that cannot be unpacked",
                                error);
    return kind == ERROR_IO ||
           kafka_fail(reader->client, notice->err, reader->client->library.message_errstr(notice),
                      error, "cannot read the topic \"%s\"", reader->name.text);
}

static bool take_waiting(struct topic_reader *reader, struct topic_record *records, size_t most,
                         size_t most_bytes, size_t *count, struct error *error)
{
    const struct kafka_library *library = &reader->client->library;
    for (size_t bytes = 0; *count < most && (!*count || bytes < most_bytes);) {
        if (!buffer_reserve(&reader->given, sizeof(void *)))
            return FAIL_MEMORY(error);
        rd_kafka_message_t *message = library->consumer_poll(reader->client->handle, 0);
        if (!message) {
            pass_markers(reader);
            break;
        }
        size_t partition = (size_t)message->partition;
        if (UNLIKELY(message->err || message->offset < reader->positions[partition])) {
            bool ok = !message->err || take_notice(reader, message, error);
            library->message_destroy(message);
            TRY(ok);
            continue;
        }
        buffer_put_pointer(&reader->given, message);
        records[(*count)++] = (struct topic_record){partition,
                                                    message->offset,
                                                    {message->key, message->key_len},
                                                    {message->payload, message->len}};
        bytes += message->key_len + message->len;
        advance(reader, partition, message->offset + 1);
    }
    return true;
}

/* librdkafka tells when a connection fails but not when it is back, so the leaders are asked. */
static void probe(struct topic_reader *reader, int64_t now_ms)
{
    struct kafka_request *probe = &reader->probe;
    if (probe->client) {
        if (!(probe->result = reader->client->library.queue_poll(probe->queue, 0)))
            return;
        reader->probe_failure = offsets_take(probe, reader->partitions);
        kafka_request_end(probe);
        probe->client = NULL;
        if (!reader->probe_failure)
            reader->heard_at_ms = now_ms;
    } else if (reader->partitions->cnt && now_ms >= reader->probed_at_ms + PROBE_INTERVAL_MS &&
               kafka_client_has_trouble(reader->client, reader->heard_at_ms)) {
        *probe = offsets_ask(reader->client, BOUNDARY_TRUE_END, reader->partitions);
        reader->probed_at_ms = now_ms;
        reader->troubled_since_ms = reader->probe_failure ? reader->troubled_since_ms : now_ms;
        ring_for(reader, probe->queue);
    }
}

static void judge_progress(struct topic_reader *reader, bool has_progressed)
{
    int64_t now_ms = clock_steady_ms();
    probe(reader, now_ms);
    if (has_progressed || !reader->left)
        reader->progressed_at_ms = now_ms;
    reader->problem.kind = ERROR_NONE;
    if (reader->probe_failure && now_ms - reader->troubled_since_ms >= PATIENCE_MS) {
        (void)kafka_fail(reader->client, reader->probe_failure, NULL, &reader->problem,
                         "cannot read the topic \"%s\"", reader->name.text);
        reader->problem.kind = ERROR_IO;
    } else if (now_ms - reader->progressed_at_ms >= STALL_MS) {
        error_set(&reader->problem, ERROR_IO, "the end of the topic \"%s\" has not come yet",
                  reader->name.text);
        error_set_hint(&reader->problem, "a transaction may be open on it, until it times out");
    }
}

bool topic_reader_next(struct topic_reader *reader, struct topic_record *records, size_t most,
                       size_t most_bytes, int64_t deadline_ms, size_t *count, struct error *error)
{
    take_back(reader);
    *count = 0;
    uint64_t left = reader->left;
    TRY(take_waiting(reader, records, most, most_bytes, count, error));
    /* It waits at least once, since that also silences the bell. */
    for (bool is_late = false; !*count && !is_late && (reader->left || !left);) {
        struct pollfd watched[1];
        TRY(bell_wait(&reader->bell, watched, 1,
                      MIN(deadline_ms, clock_steady_ms() + KAFKA_WAIT_SLICE_MS), error));
        TRY(take_waiting(reader, records, most, most_bytes, count, error));
        is_late = clock_steady_ms() >= deadline_ms || kafka_client_is_stopping(reader->client);
    }
    judge_progress(reader, reader->left < left);
    return true;
}

int topic_reader_descriptor(const struct topic_reader *reader)
{
    return reader->bell.descriptor;
}

int64_t topic_reader_position(const struct topic_reader *reader, size_t partition)
{
    return reader->positions[partition];
}

int64_t topic_reader_goal(const struct topic_reader *reader, size_t partition)
{
    return reader->goals[partition];
}

uint64_t topic_reader_left(const struct topic_reader *reader)
{
    return reader->left;
}

const struct error *topic_reader_problem(const struct topic_reader *reader)
{
    return reader->problem.kind ? &reader->problem : NULL;
}
