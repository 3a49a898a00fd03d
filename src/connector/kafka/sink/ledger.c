#include "connector/kafka/sink/ledger.h"

#include "base/clock.h"
#include "base/report.h"
#include "base/versions.h"
#include "connector/kafka/admin.h"

#include <inttypes.h>
#include <stdio.h>

#define PIPELINE_PREFIX "pawl-ledger-%016" PRIx64 "-"
/* The last committed record is nearly always among this many at the end. */
#define TAIL_OFFSETS 64
#define TRY_MS 1000

struct ledger_name kafka_ledger_name(const struct target_config *config)
{
    struct ledger_name name;
    (void)snprintf(name.text, sizeof name.text, PIPELINE_PREFIX "%016" PRIx64,
                   config->owner.pipeline, config->outbox);
    return name;
}

static bool fail_reading(const struct kafka_ledger *ledger, struct kafka_client *client,
                         rd_kafka_resp_err_t code, struct error *error)
{
    kafka_fail(client, code, NULL, error, "cannot read the ledger \"%s\"", ledger->name.text);
    /* Compaction has moved its start meanwhile. */
    if (error->kind == ERROR_DAMAGED)
        error->kind = ERROR_IO;
    return false;
}

bool kafka_ledger_open(struct kafka_ledger *ledger, const struct target_config *config,
                       struct writer *writer, struct error *error)
{
    /* Only closed segments are compacted. */
    static const struct kafka_setting settings[] = {
        {"cleanup.policy", "compact"}, {"segment.ms", "14400000"}, {NULL, NULL}};
    struct kafka_client *client = writer->client;
    struct kafka_topic topic;
    *ledger = (struct kafka_ledger){
        .config = config, .writer = writer, .name = kafka_ledger_name(config)};
    TRY(kafka_describe_topic(client, ledger->name.text, &topic, error) &&
        (topic.exists ||
         kafka_create_topic(client, ledger->name.text, 1, settings, &topic, error)));
    ledger->written = client->library.topic_new(client->handle, ledger->name.text, NULL);
    return ledger->written || fail_reading(ledger, client, client->library.last_error(), error);
}

void kafka_ledger_close(struct kafka_ledger *ledger)
{
    if (ledger->written)
        ledger->writer->client->library.topic_destroy(ledger->written);
    if (ledger->read)
        ledger->reader->library.topic_destroy(ledger->read);
    kafka_client_close(ledger->reader);
}

static bool open_reader(struct kafka_ledger *ledger, struct error *error)
{
    static const struct kafka_setting fixed[] = {{"enable.partition.eof", "true"},
                                                 {"fetch.wait.max.ms", "10"},
                                                 {"fetch.error.backoff.ms", "50"},
                                                 {NULL, NULL}};
    const struct kafka_client *writing = ledger->writer->client;
    struct kafka_config config = {.type = RD_KAFKA_CONSUMER,
                                  .brokers = writing->brokers,
                                  .options = writing->options,
                                  .fixed = fixed,
                                  .stopping = writing->stopping};
    TRY(ledger->reader = kafka_client_open(&config, error));
    const struct kafka_library *library = &ledger->reader->library;
    ledger->read = library->topic_new(ledger->reader->handle, ledger->name.text, NULL);
    return ledger->read || fail_reading(ledger, ledger->reader, library->last_error(), error);
}

/* A topic that has gone is empty. */
static bool find_ends(const struct kafka_ledger *ledger, int64_t *start, int64_t *end,
                      struct error *error)
{
    struct kafka_client *client = ledger->writer->client;
    int64_t deadline_ms = clock_steady_ms() + KAFKA_ADMIN_TIMEOUT_MS;
    (void)client->library.poll(client->handle, 0);
    rd_kafka_resp_err_t code;
    while ((code = client->library.query_watermark_offsets(client->handle, ledger->name.text, 0,
                                                           start, end, TRY_MS))) {
        struct kafka_topic topic;
        TRY(kafka_describe_topic(client, ledger->name.text, &topic, error));
        *start = *end = 0;
        if (!topic.exists)
            return true;
        if (kafka_client_is_stopping(client) || clock_steady_ms() > deadline_ms)
            return fail_reading(ledger, client, code, error);
        clock_sleep_ms(KAFKA_WAIT_SLICE_MS / 4);
    }
    return true;
}

static bool take_record(struct kafka_ledger *ledger, const rd_kafka_message_t *record,
                        struct error *error)
{
    struct reader value = reader_of((struct slice){record->payload, record->len});
    uint8_t version = reader_byte(&value);
    ledger->batch.number = reader_u64(&value);
    ledger->batch.run = reader_u64(&value);
    ledger->is_foreign = reader_u64(&value) != ledger->config->owner.copy;
    if (version_check(version, VERSION_OF_KAFKA_LEDGER, ERROR_DATA, error, "the ledger \"%s\"",
                      ledger->name.text) &&
        (reader_finished(&value) ||
         FAIL(error, ERROR_DATA, "the ledger \"%s\" has a record in an unknown format",
              ledger->name.text)))
        return true;
    return FAIL_HINT(
        error, "use the release of Pawl that wrote it, and let nothing else write to that topic");
}

/* Reads on to where committed records end. */
static bool read_from(struct kafka_ledger *ledger, int64_t offset, struct error *error)
{
    struct kafka_client *client = ledger->reader;
    const struct kafka_library *library = &client->library;
    if (library->consume_start(ledger->read, 0, offset) != 0)
        return fail_reading(ledger, client, library->last_error(), error);
    int64_t heard_ms = clock_steady_ms();
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_NO_ERROR;
    bool ok = true;
    while (ok && !code) {
        rd_kafka_message_t *record = library->consume(ledger->read, 0, KAFKA_WAIT_SLICE_MS);
        if (record) {
            heard_ms = clock_steady_ms();
            code = record->err;
            ok = code || take_record(ledger, record, error);
            ledger->read_to = record->offset;
            library->message_destroy(record);
        }
        if (kafka_client_is_stopping(client) ||
            clock_steady_ms() - heard_ms > KAFKA_ADMIN_TIMEOUT_MS)
            code = RD_KAFKA_RESP_ERR__TIMED_OUT;
    }
    (void)library->consume_stop(ledger->read, 0);
    (void)library->poll(client->handle, 0);
    return ok &&
           (code == RD_KAFKA_RESP_ERR__PARTITION_EOF || fail_reading(ledger, client, code, error));
}

bool kafka_ledger_read(struct kafka_ledger *ledger, bool *is_settled, struct error *error)
{
    int64_t start, end;
    TRY(find_ends(ledger, &start, &end, error));
    *is_settled = true;
    if (end && end == ledger->read_to)
        return true;
    ledger->batch = (struct batch_id){0};
    ledger->is_foreign = false;
    ledger->read_to = end;
    if (start == end)
        return true;
    int64_t tail = MAX(start, end - TAIL_OFFSETS);
    TRY((ledger->reader || open_reader(ledger, error)) && read_from(ledger, tail, error));
    TRY(ledger->batch.number || tail == start || read_from(ledger, start, error));
    *is_settled = ledger->read_to >= end;
    return true;
}

bool kafka_ledger_add_move(struct kafka_ledger *ledger, struct batch_id to, struct error *error)
{
    const uint64_t words[] = {to.number, to.run, ledger->config->owner.copy};
    char value[1 + sizeof words] = {VERSION_OF_KAFKA_LEDGER};
    memcpy(value + 1, words, sizeof words);
    /* The rows go first, so that the ledger is unsettled only for a moment. */
    TRY(writer_flush(ledger->writer, error) &&
        writer_send(ledger->writer, ledger->written, 0, slice_of("ledger"),
                    (struct slice){value, sizeof value}, error) &&
        writer_flush(ledger->writer, error));
    ledger->batch = to;
    ledger->is_foreign = false;
    return true;
}

static bool drop_topics(struct kafka_client *client, uint64_t pipeline, bool for_real,
                        struct buffer *report, struct error *error)
{
    struct ledger_name prefix;
    (void)snprintf(prefix.text, sizeof prefix.text, PIPELINE_PREFIX, pipeline);
    const struct rd_kafka_metadata *metadata;
    rd_kafka_resp_err_t code =
        client->library.metadata(client->handle, 1, NULL, &metadata, KAFKA_ADMIN_TIMEOUT_MS);
    if (code)
        return kafka_fail(client, code, NULL, error, "cannot list the topics");
    bool ok = true;
    for (int i = 0; ok && i < metadata->topic_cnt; i++) {
        const char *name = metadata->topics[i].topic;
        /* Another sink of the pipeline may be on the same brokers. */
        bool is_reported = memmem(buffer_slice(report).data, report->size, name, strlen(name));
        if (!slice_starts_with(slice_of(name), slice_of(prefix.text)) || is_reported)
            continue;
        REPORT_LINE(report, "the ledger topic %s at %s", name, client->brokers);
        ok = !for_real || kafka_delete_topic(client, name, error);
    }
    client->library.metadata_destroy(metadata);
    return ok && buffer_check(report, error);
}

bool kafka_ledgers_drop(const struct target_config *config, bool for_real, struct buffer *report,
                        struct error *error)
{
    struct kafka_config settings = {.type = RD_KAFKA_PRODUCER,
                                    .brokers = connector_option(config->relation, "brokers", ""),
                                    .options = config->relation->options,
                                    .stopping = config->stopping};
    struct kafka_client *client = kafka_client_open(&settings, error);
    bool ok = client && drop_topics(client, config->owner.pipeline, for_real, report, error);
    kafka_client_close(client);
    return ok;
}
