#include "connector/kafka/sink/writer.h"

#include "base/clock.h"

/* How long the brokers may be silent, and how long once a connection has failed. */
#define PATIENCE_MS 20000
#define TROUBLED_PATIENCE_MS 3000
#define ABORT_MS 1000

static void take_report(rd_kafka_t *handle, const rd_kafka_message_t *record, void *context)
{
    (void)handle;
    struct writer *writer = ((struct kafka_client *)context)->context;
    if (!record->err) {
        writer->progressed_ms = clock_steady_ms();
        return;
    }
    /* One refusal takes other records along, whose errors say less. */
    if (!writer->refusal || (kafka_error_kind(writer->refusal) == ERROR_IO &&
                             kafka_error_kind(record->err) != ERROR_IO))
        writer->refusal = record->err;
    if (kafka_error_kind(record->err) == ERROR_DATA)
        writer->refused_bytes = MAX(writer->refused_bytes, record->key_len + record->len);
}

static void prepare(const struct kafka_library *library, rd_kafka_conf_t *settings)
{
    library->conf_set_dr_msg_cb(settings, take_report);
}

bool writer_open(struct writer *writer, const struct target_config *config,
                 const char *transactional_id, struct error *error)
{
    /* The topic's own limit decides how large a record may be. */
    static const struct kafka_setting defaults[] = {
        {"message.max.bytes", "33554432"},
        {"queue.buffering.max.kbytes", "65536"},
        {"retry.backoff.ms", "20"},
        {NULL, NULL},
    };
    const struct kafka_setting fixed[] = {
        {"transactional.id", transactional_id},
        {"isolation.level", "read_uncommitted"},
        {NULL, NULL},
    };
    const struct relation *sink = config->relation;
    struct kafka_config client = {.type = RD_KAFKA_PRODUCER,
                                  .brokers = connector_option(sink, "brokers", ""),
                                  .options = sink->options,
                                  .defaults = defaults,
                                  .fixed = fixed,
                                  .stopping = config->stopping,
                                  .prepare = prepare,
                                  .context = writer};
    *writer = (struct writer){.topic = connector_option(sink, "topic", "")};
    return (writer->client = kafka_client_open(&client, error));
}

void writer_close(struct writer *writer)
{
    struct kafka_client *client = writer->client;
    rd_kafka_error_t *failure = writer->is_in_transaction
                                    ? client->library.abort_transaction(client->handle, ABORT_MS)
                                    : NULL;
    if (failure)
        client->library.error_destroy(failure);
    kafka_client_close(client);
}

static bool fail_too_large(const struct writer *writer, struct error *error)
{
    error_set(
        error, ERROR_DATA,
        "a record of %zu bytes, or the batch that it is in, is too large for the topic \"%s\"",
        writer->refused_bytes, writer->topic);
    return FAIL_HINT(error,
                     "raise the topic's max.message.bytes, or set \"kafka.batch.size\" below it; a "
                     "record beyond 32 MB needs \"kafka.message.max.bytes\" too");
}

static bool fail(struct writer *writer, rd_kafka_resp_err_t code, const char *detail,
                 struct error *error)
{
    struct kafka_client *client = writer->client;
    char reason[512];
    (void)client->library.poll(client->handle, 0);
    rd_kafka_resp_err_t fatal = client->library.fatal_error(client->handle, reason, sizeof reason);
    if (fatal || writer->refusal) {
        code = fatal ? fatal : writer->refusal;
        detail = fatal ? reason : NULL;
    }
    if (code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
        code == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE)
        return fail_too_large(writer, error);
    /* Brokers also fence a writer whose transaction has timed out. The ledger will tell which it
     * was. */
    if (kafka_error_kind(code) == ERROR_BUSY)
        return FAIL(error, ERROR_IO,
                    "the transaction for the topic \"%s\" was aborted: it took too long, or a copy "
                    "of this state directory has taken over",
                    writer->topic);
    kafka_fail(client, code, detail, error, "cannot write to the topic \"%s\"", writer->topic);
    if (code == RD_KAFKA_RESP_ERR_INVALID_RECORD)
        error_set_hint(
            error,
            "if the topic is compacted, give the sink a PRIMARY KEY or a _key that is not NULL");
    return false;
}

/* Destroys the failure, if there is one. */
static bool judge(struct writer *writer, rd_kafka_error_t *failure, struct error *error)
{
    const struct kafka_library *library = &writer->client->library;
    if (!failure)
        return true;
    fail(writer, library->error_code(failure), library->error_string(failure), error);
    library->error_destroy(failure);
    return false;
}

static bool may_wait(const struct writer *writer)
{
    bool has_trouble =
        kafka_client_has_trouble(writer->client, writer->progressed_ms - TROUBLED_PATIENCE_MS);
    return !writer->refusal && !kafka_client_is_stopping(writer->client) &&
           clock_steady_ms() - writer->progressed_ms <
               (has_trouble ? TROUBLED_PATIENCE_MS : PATIENCE_MS);
}

/* These calls go on in the background after a time-out, and resume when they are made again. */
static bool await_call(struct writer *writer, rd_kafka_error_t *(*call)(rd_kafka_t *, int),
                       struct error *error)
{
    const struct kafka_library *library = &writer->client->library;
    writer->progressed_ms = clock_steady_ms();
    rd_kafka_error_t *failure;
    while ((failure = call(writer->client->handle, KAFKA_WAIT_SLICE_MS)) &&
           library->error_is_retriable(failure) && may_wait(writer))
        library->error_destroy(failure);
    return judge(writer, failure, error);
}

bool writer_take_over(struct writer *writer, struct error *error)
{
    return await_call(writer, writer->client->library.init_transactions, error);
}

bool writer_send(struct writer *writer, rd_kafka_topic_t *topic, int32_t partition,
                 struct slice key, struct slice value, struct error *error)
{
    const struct kafka_library *library = &writer->client->library;
    TRY(writer->is_in_transaction ||
        judge(writer, library->begin_transaction(writer->client->handle), error));
    writer->is_in_transaction = true;
    for (bool has_waited = false;
         library->produce(topic, partition, RD_KAFKA_MSG_F_COPY, (void *)value.data, value.size,
                          key.data, key.size, NULL) != 0;
         has_waited = true) {
        rd_kafka_resp_err_t code = library->last_error();
        if (!has_waited)
            writer->progressed_ms = clock_steady_ms();
        if (code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE)
            writer->refused_bytes = key.size + value.size;
        if (code != RD_KAFKA_RESP_ERR__QUEUE_FULL || !may_wait(writer))
            return fail(writer, code, NULL, error);
        (void)library->poll(writer->client->handle, KAFKA_WAIT_SLICE_MS);
    }
    return true;
}

bool writer_flush(struct writer *writer, struct error *error)
{
    writer->progressed_ms = clock_steady_ms();
    rd_kafka_resp_err_t code;
    while ((code = writer->client->library.flush(writer->client->handle, KAFKA_WAIT_SLICE_MS)) &&
           may_wait(writer))
        continue;
    return (!code && !writer->refusal) || fail(writer, code, NULL, error);
}

bool writer_commit(struct writer *writer, struct error *error)
{
    TRY(await_call(writer, writer->client->library.commit_transaction, error));
    writer->is_in_transaction = false;
    return true;
}
