/* A delivery is one Kafka transaction, which also moves the ledger.
 *
 * Kafka lets the newest writer fence the others, but a stale copy of the state directory should not
 * disturb the one that runs. So a ledger that another copy wrote is only read at first, and the
 * sink takes over once the courier has found that it matches, and delivers. */
#include "connector/kafka/kafka_sink.h"

#include "base/clock.h"
#include "base/failpoint.h"
#include "base/versions.h"
#include "connector/kafka/sink/latest.h"
#include "connector/kafka/sink/ledger.h"
#include "connector/kafka/sink/render.h"

#include <inttypes.h>
#include <stdlib.h>

/* How long a transaction that has moved the ledger may take to end, if its writer is alive. */
#define SETTLING_MS 3000
#define MAX_LATEST_BYTES (4 * MIB)
/* Of rows for which each key's last record is enough. */
#define LATEST_RENDERING RENDERING_VERSION " latest"

struct kafka_target {
    struct target target;
    struct writer writer;
    struct kafka_ledger ledger;
    rd_kafka_topic_t *topic;
    struct latest_records latest; /* written, and not yet sent */
    bool has_taken_over;
};

static struct kafka_target *kafka_target_of(struct target *target)
{
    return (struct kafka_target *)target;
}

static bool check(const struct relation *sink, struct error *error)
{
    static const char *const known[] = {"brokers", "topic", "format", NULL};
    return kafka_check_options(sink, known, 2, error) && render_check(sink, error);
}

static void describe_rendering(const struct relation *sink, struct buffer *out)
{
    buffer_put_string(out, latest_records_suffice(sink) ? LATEST_RENDERING : RENDERING_VERSION);
}

bool kafka_sink_ensure_topic(struct kafka_client *client, const struct relation *sink,
                             struct kafka_topic *topic, struct error *error)
{
    static const struct kafka_setting compacted[] = {{"cleanup.policy", "compact"}, {NULL, NULL}};
    const char *name = connector_option(sink, "topic", "");
    return kafka_describe_topic(client, name, topic, error) &&
           (topic->exists ||
            kafka_create_topic(client, name, KAFKA_BROKERS_DEFAULT,
                               sink->sink.is_changing ? compacted : NULL, topic, error));
}

static void close_target(struct target *target)
{
    struct kafka_target *self = kafka_target_of(target);
    if (self->topic)
        self->writer.client->library.topic_destroy(self->topic);
    latest_records_free(&self->latest);
    kafka_ledger_close(&self->ledger);
    writer_close(&self->writer);
    free(self);
}

static bool await_settling(struct kafka_target *self, bool *is_settled, struct error *error)
{
    int64_t deadline_ms = clock_steady_ms() + SETTLING_MS;
    while (!*is_settled && clock_steady_ms() < deadline_ms &&
           !kafka_client_is_stopping(self->writer.client)) {
        clock_sleep_ms(KAFKA_WAIT_SLICE_MS / 4);
        TRY(kafka_ledger_read(&self->ledger, is_settled, error));
    }
    return true;
}

static bool read_ledger(struct target *target, struct batch_id *ledger, struct error *error)
{
    struct kafka_target *self = kafka_target_of(target);
    bool is_settled;
    TRY(kafka_ledger_read(&self->ledger, &is_settled, error) &&
        await_settling(self, &is_settled, error));
    *ledger = self->ledger.batch;
    return is_settled || FAIL(error, ERROR_IO, "a transaction on the ledger \"%s\" has not ended",
                              self->ledger.name.text);
}

static bool take_over(struct kafka_target *self, struct error *error)
{
    struct batch_id ledger;
    self->has_taken_over = true;
    return writer_take_over(&self->writer, error) && read_ledger(&self->target, &ledger, error);
}

static bool start(struct kafka_target *self, const struct target_config *config,
                  struct error *error)
{
    struct kafka_client *client = self->writer.client;
    struct kafka_topic topic;
    TRY(kafka_sink_ensure_topic(client, config->relation, &topic, error));
    if (!(self->topic = client->library.topic_new(client->handle, self->writer.topic, NULL)))
        return kafka_fail(client, client->library.last_error(), NULL, error,
                          "cannot open the topic \"%s\"", self->writer.topic);
    bool is_settled;
    TRY(kafka_ledger_open(&self->ledger, config, &self->writer, error) &&
        kafka_ledger_read(&self->ledger, &is_settled, error));
    TRY(!self->ledger.is_foreign || await_settling(self, &is_settled, error));
    return (self->ledger.is_foreign && is_settled) || take_over(self, error);
}

static struct target *open_target(const struct target_config *config, struct batch_id *ledger,
                                  struct error *error)
{
    struct kafka_target *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY_NULL(error);
    self->target.type = &KAFKA_SINK_TYPE;
    struct error warning;
    bool ok = writer_open(&self->writer, config, kafka_ledger_name(config).text, error);
    bool is_old = ok && kafka_library_is_old(&self->writer.client->library, &warning);
    if (ok && start(self, config, error)) {
        if (is_old)
            warner_tell(config->warner, &warning);
        *ledger = self->ledger.batch;
        return &self->target;
    }
    if (is_old && error->kind == ERROR_IO)
        error_set_hint(error, "%s; %s", warning.message, warning.hint);
    close_target(&self->target);
    return NULL;
}

static bool begin(struct kafka_target *self, struct error *error)
{
    struct batch_id known = self->ledger.batch;
    TRY(self->has_taken_over || take_over(self, error));
    return batch_id_equal(known, self->ledger.batch) ||
           FAIL(error, ERROR_IO, "a copy of this state directory has just moved the ledger");
}

static bool send_records(struct kafka_target *self, struct slice rendered, struct error *error)
{
    struct reader records = reader_of(rendered);
    for (struct slice key, value; kafka_sink_next_record(&records, &key, &value);)
        TRY(writer_send(&self->writer, self->topic, RD_KAFKA_PARTITION_UA, key, value, error));
    return !records.failed || FAIL(error, ERROR_DAMAGED, "a staged record cannot be decoded");
}

static bool send_latest(struct kafka_target *self, struct error *error)
{
    struct buffer rendered = {0};
    latest_records_take(&self->latest, &rendered);
    bool ok = buffer_check(&rendered, error) && send_records(self, buffer_slice(&rendered), error);
    buffer_free(&rendered);
    return ok;
}

static bool write_event(struct target *target, const struct row_shape *shape,
                        const struct event *event, struct error *error)
{
    struct kafka_target *self = kafka_target_of(target);
    if (event->kind != EVENT_LINES)
        return true;
    bool wants_latest = strcmp(shape->table, LATEST_RENDERING) == 0;
    TRY(version_check(strtoull(shape->table, NULL, 10), VERSION_OF_KAFKA_ROWS, ERROR_DATA, error,
                      "the batch that waits for the topic \"%s\"", self->writer.topic));
    TRY(begin(self, error));
    if (!wants_latest)
        return send_records(self, event->body, error);
    return latest_records_add(&self->latest, event->body, error) &&
           (self->latest.arena.used_bytes < MAX_LATEST_BYTES || send_latest(self, error));
}

static bool commit(struct target *target, struct batch_id from, struct batch_id to,
                   struct error *error)
{
    struct kafka_target *self = kafka_target_of(target);
    TRY(begin(self, error));
    if (!batch_id_equal(self->ledger.batch, from))
        return FAIL(error, ERROR_DAMAGED, "the ledger \"%s\" no longer stands at batch %" PRIu64,
                    self->ledger.name.text, from.number);
    return send_latest(self, error) && kafka_ledger_add_move(&self->ledger, to, error) &&
           failpoint("kafka_sink_sent", error) && writer_commit(&self->writer, error);
}

const struct sink_type KAFKA_SINK_TYPE = {
    .name = "kafka",
    .check = check,
    .describe_rendering = describe_rendering,
    .render = render_record,
    .open = open_target,
    .close = close_target,
    .write = write_event,
    .commit = commit,
    .read_ledger = read_ledger,
    .drop = kafka_ledgers_drop,
};
