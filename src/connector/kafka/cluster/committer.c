/* A try that fails before the commit has been asked for is aborted, and made again. Once it has
 * been asked for, it is only ever asked for again: any answer but success leaves the outcome
 * unknown, even one that calls for an abort, since an earlier request may have got through. */
#include "connector/kafka/cluster/committer.h"

#include "base/clock.h"
#include "base/failpoint.h"
#include "connector/kafka/cluster/internal.h"

#include <stdlib.h>

#define UNSENT_MAX_BYTES (16 * MIB)
/* What librdkafka keeps beside each record. */
#define RECORD_OVERHEAD_BYTES ((size_t)200)
/* Not short: librdkafka can take the late result of a call that timed out for that of the next. */
#define CALL_SLICE_MS 1000
#define RETRY_PAUSE_MS 10
#define RETRY_WINDOW_MS 3000
#define COMMIT_PATIENCE_MS 15000

enum phase {
    PHASE_UNCONNECTED, /* it has no producer; a new one aborts what the last has left open */
    PHASE_IDLE,
    PHASE_SPOILED, /* a transaction is open, and must be aborted */
    PHASE_WRITTEN, /* it has all its records, though some may be unsent */
    PHASE_COMMITTING,
    PHASE_COMMITTED, /* but the caller has not been told */
    PHASE_USELESS,
};

struct known_topic {
    const char *name;
    rd_kafka_topic_t *handle;
};

struct committer {
    struct committer_config config;
    struct kafka_client *client;
    struct buffer topics; /* of struct known_topic; as many as the pipeline writes to */
    enum phase phase;
    size_t unsent_bytes;
    bool may_retry;           /* the try has failed in a way that another one may mend at once */
    int64_t failing_since_ms; /* 0 unless the last call failed with this producer */
    struct error undelivered;
    const rd_kafka_topic_t *watched;
    int64_t ends[MAX_SLOTS]; /* 0 for a partition without records */
};

static void note_undelivered(struct committer *committer, const rd_kafka_topic_t *topic,
                             rd_kafka_resp_err_t code)
{
    struct error *error = &committer->undelivered;
    /* One record's failure takes others with it, which may be reported first. */
    if (error->kind && (error->kind != ERROR_IO || kafka_error_kind(code) == ERROR_IO))
        return;
    (void)kafka_fail(committer->client, code, NULL, error, "cannot write to the topic \"%s\"",
                     committer->client->library.topic_name(topic));
    if (code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE)
        error_set_hint(error, "raise max.message.bytes on the topic");
}

static void take_delivery(rd_kafka_t *handle, const rd_kafka_message_t *message, void *opaque)
{
    (void)handle;
    struct committer *committer = ((struct kafka_client *)opaque)->context;
    committer->unsent_bytes -= message->key_len + message->len + RECORD_OVERHEAD_BYTES;
    if (UNLIKELY(message->err)) {
        note_undelivered(committer, message->rkt, message->err);
    } else if (message->rkt == committer->watched && (size_t)message->partition < MAX_SLOTS) {
        /* A record that was sent twice may come back without its offset. */
        if (UNLIKELY(message->offset < 0))
            note_undelivered(committer, message->rkt, RD_KAFKA_RESP_ERR_DUPLICATE_SEQUENCE_NUMBER);
        int64_t *end = &committer->ends[message->partition];
        *end = MAX(*end, message->offset + 1);
    }
}

static void prepare(const struct kafka_library *library, rd_kafka_conf_t *settings)
{
    library->conf_set_dr_msg_cb(settings, take_delivery);
}

/* Making the handle asks for the topic's leaders at once, which producing by name would not. */
static rd_kafka_topic_t *find_topic(struct committer *committer, const char *name,
                                    struct error *error)
{
    struct known_topic *known = BUFFER_ITEMS(&committer->topics, struct known_topic);
    for (size_t i = 0; i < BUFFER_COUNT(&committer->topics, struct known_topic); i++) {
        if (strcmp(known[i].name, name) == 0)
            return known[i].handle;
    }
    if (!buffer_reserve(&committer->topics, sizeof *known))
        return FAIL_MEMORY_NULL(error);
    const struct kafka_library *library = &committer->client->library;
    struct known_topic topic = {.handle =
                                    library->topic_new(committer->client->handle, name, NULL)};
    if (!topic.handle) {
        (void)kafka_fail(committer->client, library->last_error(), NULL, error,
                         "cannot write to the topic \"%s\"", name);
        return NULL;
    }
    topic.name = library->topic_name(topic.handle);
    buffer_append(&committer->topics, &topic, sizeof topic);
    return topic.handle;
}

static void forget_topics(struct committer *committer)
{
    struct known_topic *known = BUFFER_ITEMS(&committer->topics, struct known_topic);
    for (size_t i = 0; i < BUFFER_COUNT(&committer->topics, struct known_topic); i++)
        committer->client->library.topic_destroy(known[i].handle);
    buffer_free(&committer->topics);
}

static bool make_producer(struct committer *committer, struct error *error)
{
    struct kafka_config producer = {.prepare = prepare, .context = committer};
    TRY(committer->client = take_over(&committer->config, producer, error));
    committer->phase = PHASE_IDLE;
    committer->unsent_bytes = 0;
    committer->failing_since_ms = 0;
    return true;
}

struct committer *committer_open(const struct committer_config *config, struct error *error)
{
    assert(!slots_are_empty(&config->slots));
    struct committer *committer = calloc(1, sizeof *committer);
    if (!committer)
        return FAIL_MEMORY_NULL(error);
    committer->config = *config;
    if (make_producer(committer, error))
        return committer;
    free(committer);
    return NULL;
}

void committer_close(struct committer *committer)
{
    if (!committer)
        return;
    /* An open transaction holds up every reader until someone ends it. */
    if (committer->phase == PHASE_SPOILED || committer->phase == PHASE_WRITTEN) {
        const struct kafka_library *library = &committer->client->library;
        rd_kafka_error_t *failure =
            library->abort_transaction(committer->client->handle, 2 * KAFKA_WAIT_SLICE_MS);
        if (failure)
            library->error_destroy(failure);
    }
    forget_topics(committer);
    kafka_client_close(committer->client);
    free(committer);
}

static bool check_term(const struct committer *committer, struct error *error)
{
    return membership_check_term(committer->config.membership, committer->config.term, error);
}

/* Waits until no more than so much is unsent. A flush sends at once what would linger. */
static bool drain(struct committer *committer, size_t most_bytes, struct error *error)
{
    struct kafka_client *client = committer->client;
    int64_t deadline_ms = clock_steady_ms() + PATIENCE_MS;
    while (committer->unsent_bytes > most_bytes && !committer->undelivered.kind) {
        size_t before = committer->unsent_bytes;
        if (most_bytes)
            (void)client->library.poll(client->handle, KAFKA_WAIT_SLICE_MS);
        else
            (void)client->library.flush(client->handle, KAFKA_WAIT_SLICE_MS);
        if (committer->unsent_bytes < before) {
            deadline_ms = clock_steady_ms() + PATIENCE_MS;
            continue;
        }
        TRY(check_term(committer, error));
        if (kafka_client_is_stopping(client) || clock_steady_ms() >= deadline_ms)
            return kafka_fail(client, RD_KAFKA_RESP_ERR__TIMED_OUT, NULL, error,
                              "cannot write a transaction");
    }
    if (!committer->undelivered.kind)
        return true;
    *error = committer->undelivered;
    committer->phase = PHASE_SPOILED;
    committer->may_retry = error->kind == ERROR_IO;
    return false;
}

/* The cause of a refusal is mostly the failure of an earlier record. */
static bool fail_to_send(struct committer *committer, const rd_kafka_topic_t *topic,
                         struct error *error)
{
    struct kafka_client *client = committer->client;
    rd_kafka_resp_err_t code = client->library.last_error();
    (void)client->library.poll(client->handle, 0);
    note_undelivered(committer, topic, code);
    return drain(committer, 0, error);
}

bool committer_send(struct committer *committer, const char *topic, int32_t partition,
                    struct slice key, struct slice value, struct error *error)
{
    size_t size = key.size + value.size;
    if (UNLIKELY(size > CLUSTER_RECORD_MAX_BYTES))
        return FAIL(error, ERROR_DATA,
                    "a record for the topic \"%s\" has %zu bytes, and a cluster allows %zu", topic,
                    size, CLUSTER_RECORD_MAX_BYTES);
    size += RECORD_OVERHEAD_BYTES;
    rd_kafka_topic_t *handle = find_topic(committer, topic, error);
    TRY(handle);
    if (UNLIKELY(committer->unsent_bytes + size > UNSENT_MAX_BYTES))
        TRY(drain(committer, UNSENT_MAX_BYTES - MIN(size, UNSENT_MAX_BYTES), error));
    _Static_assert(PARTITION_BY_KEY == RD_KAFKA_PARTITION_UA,
                   "the partitioner must get the choice");
    /* It only copies the value, though it does not take it as const. */
    union {
        const char *given;
        void *taken;
    } bytes = {value.data};
    if (committer->client->library.produce(handle, partition, RD_KAFKA_MSG_F_COPY, bytes.taken,
                                           value.size, key.data, key.size, NULL) != 0)
        return fail_to_send(committer, handle, error);
    committer->unsent_bytes += size;
    return true;
}

/* Destroys the failure. */
static bool fail(struct committer *committer, rd_kafka_error_t *failure, const char *action,
                 struct error *error)
{
    const struct kafka_library *library = &committer->client->library;
    rd_kafka_resp_err_t code = library->error_code(failure);
    (void)kafka_fail(committer->client, code, library->error_string(failure), error,
                     "cannot %s a transaction", action);
    bool is_final = library->error_is_fatal(failure) ||
                    (committer->phase == PHASE_COMMITTING && !library->error_is_retriable(failure));
    if (is_final) {
        committer->phase = PHASE_USELESS;
        error->kind = error->kind == ERROR_IO ? ERROR_BUSY : error->kind;
    } else if (error->kind == ERROR_IO || code == RD_KAFKA_RESP_ERR_ILLEGAL_GENERATION ||
               code == RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID) {
        /* The generation also moves when this member keeps its slots. If not, the term ends. */
        error->kind = ERROR_IO;
        committer->may_retry = true;
    }
    if (code == RD_KAFKA_RESP_ERR__FENCED)
        error_set_hint(
            error,
            "if this repeats, transactions take too long: raise \"kafka.transaction.timeout.ms\"");
    library->error_destroy(failure);
    return false;
}

static bool pass(const struct committer *committer, const char *name, struct error *error)
{
    /* The name comes with the journal's prefix. */
    return failpoint(committer->config.fence == TOPIC_JOURNAL ? name : name + strlen("journal_"),
                     error);
}

static bool begin(struct committer *committer, const struct transaction *transaction,
                  struct error *error)
{
    struct kafka_client *client = committer->client;
    committer->phase = PHASE_SPOILED;
    rd_kafka_error_t *failure = client->library.begin_transaction(client->handle);
    TRY(!failure || fail(committer, failure, "begin", error));
    struct offer *offer = offer_start(&committer->config, client, transaction, error);
    TRY(offer);
    int64_t deadline_ms = clock_steady_ms() + PATIENCE_MS;
    while (!offer_await(offer, clock_steady_ms() + CALL_SLICE_MS / 2)) {
        if (!check_term(committer, error) ||
            ((kafka_client_is_stopping(client) || clock_steady_ms() >= deadline_ms) &&
             !kafka_fail(client, RD_KAFKA_RESP_ERR__TIMED_OUT, NULL, error,
                         "cannot begin a transaction"))) {
            forget_topics(committer);
            offer_abandon(offer);
            committer->client = NULL;
            committer->phase = PHASE_UNCONNECTED;
            return false;
        }
    }
    failure = offer_finish(offer);
    return !failure || fail(committer, failure, "begin", error);
}

static bool write_records(struct committer *committer, const struct transaction *transaction,
                          struct error *error)
{
    committer->undelivered.kind = ERROR_NONE;
    memset(committer->ends, 0, sizeof committer->ends);
    committer->watched = NULL;
    if (transaction->ends) {
        struct topic_name watched = site_topic(committer->config.site, transaction->watched);
        TRY(committer->watched = find_topic(committer, watched.text, error));
    }
    TRY(!transaction->write || transaction->write(transaction->context, committer, error));
    committer->phase = PHASE_WRITTEN;
    return true;
}

static bool abort_try(struct committer *committer, struct error *error)
{
    const struct kafka_library *library = &committer->client->library;
    rd_kafka_error_t *failure =
        library->abort_transaction(committer->client->handle, CALL_SLICE_MS);
    if (!failure) {
        committer->phase = PHASE_IDLE;
        return true;
    }
    bool is_stuck =
        !library->error_is_retriable(failure) && !library->error_txn_requires_abort(failure);
    (void)fail(committer, failure, "abort", error);
    if (is_stuck && error->kind == ERROR_IO)
        error->kind = ERROR_BUSY;
    return false;
}

/* Goes on from wherever the last try ended. */
static bool try_to_commit(struct committer *committer, const struct transaction *transaction,
                          struct error *error)
{
    if (committer->phase == PHASE_UNCONNECTED)
        TRY(make_producer(committer, error));
    if (committer->phase == PHASE_SPOILED)
        TRY(abort_try(committer, error));
    if (committer->phase == PHASE_IDLE) {
        TRY(begin(committer, transaction, error));
        TRY(pass(committer, "journal_transaction_offsets_sent", error));
        TRY(write_records(committer, transaction, error));
    }
    if (committer->phase == PHASE_WRITTEN) {
        TRY(drain(committer, 0, error));
        TRY(pass(committer, "journal_transaction_written", error));
        committer->phase = PHASE_COMMITTING;
    }
    if (committer->phase == PHASE_COMMITTING) {
        rd_kafka_error_t *failure =
            committer->client->library.commit_transaction(committer->client->handle, CALL_SLICE_MS);
        TRY(!failure || fail(committer, failure, "commit", error));
        committer->phase = PHASE_COMMITTED;
    }
    return pass(committer, "journal_transaction_committed", error);
}

/* After a restart of the brokers, a producer may never get through again. Another can abort what it
 * has begun, but not learn the outcome of its commit. Returns false. */
static bool give_up_if_stuck(struct committer *committer, struct error *error)
{
    int64_t now_ms = clock_steady_ms();
    if (!committer->failing_since_ms)
        committer->failing_since_ms = now_ms;
    int64_t failing_ms = now_ms - committer->failing_since_ms;
    bool is_open = committer->phase == PHASE_SPOILED || committer->phase == PHASE_WRITTEN;
    if (committer->phase == PHASE_COMMITTING && failing_ms >= COMMIT_PATIENCE_MS) {
        committer->phase = PHASE_USELESS;
        error->kind = ERROR_BUSY;
    } else if (is_open && failing_ms >= PATIENCE_MS) {
        forget_topics(committer);
        kafka_client_close(committer->client);
        committer->client = NULL;
        committer->phase = PHASE_UNCONNECTED;
    }
    return false;
}

bool committer_commit(struct committer *committer, const struct transaction *transaction,
                      struct error *error)
{
    if (committer->phase == PHASE_USELESS)
        return FAIL(error, ERROR_BUSY, "this member's producer has been fenced");
    int64_t deadline_ms = clock_steady_ms() + RETRY_WINDOW_MS;
    for (committer->may_retry = false; !try_to_commit(committer, transaction, error);
         committer->may_retry = false) {
        TRY(error->kind == ERROR_IO && check_term(committer, error));
        if (!committer->may_retry || kafka_client_is_stopping(committer->client) ||
            clock_steady_ms() >= deadline_ms)
            return give_up_if_stuck(committer, error);
        clock_sleep_ms(RETRY_PAUSE_MS);
    }
    committer->phase = PHASE_IDLE;
    committer->failing_since_ms = 0;
    for (size_t i = 0; transaction->ends && i < MAX_SLOTS; i++) {
        if (committer->ends[i])
            transaction->ends[i] = committer->ends[i];
    }
    return true;
}
