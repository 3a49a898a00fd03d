#include "connector/kafka/source/fetcher.h"

#include "base/clock.h"
#include "base/thread.h"

#include <stdlib.h>

#define MOST_UNREAD_BYTES (16 * MIB)
/* A backlog is handed over in large parts, since a long step combines more rows. Anything smaller
 * than a backlog goes at once. */
#define BACKLOG_BYTES (256 * KIB)
#define GATHER_BYTES (MOST_UNREAD_BYTES / 2)
#define GATHER_MS 100
#define RETRY_MS 100
#define IDLE_WAIT_MS 1000
#define VERSION_WITH_QUEUE_BACKOFF 0x020200ff

/* All partitions share one queue, so these bound the memory however many there are. */
static const struct kafka_setting DEFAULTS[] = {
    {"fetch.queue.backoff.ms", "2"}, /* else a full queue stops fetching for a second */
    {"queued.max.messages.kbytes", "2048"}, {"queued.min.messages", "10000"},
    {"fetch.max.bytes", "2097152"},         {"fetch.wait.max.ms", "250"},
    {"fetch.error.backoff.ms", "250"},      {NULL, NULL},
};

struct fetcher {
    const struct topic_options *options;
    const struct bell *bell;
    struct kafka_client *client, *surveyor;
    rd_kafka_queue_t *queue;
    struct thread thread;

    struct monitor monitor; /* for the rest */
    struct chunk_list ready;
    size_t unread_bytes;
    bool is_out_of_memory;
};

/* Takes what librdkafka has, and waits only if that is nothing. Counts the messages. */
static bool fetch(struct fetcher *fetcher, int wait_ms, struct chunk_list *gathered, size_t *count)
{
    const struct kafka_library *library = &fetcher->client->library;
    rd_kafka_message_t *messages[CHUNK_MAX_RECORDS];
    ssize_t found = library->consume_batch_queue(fetcher->queue, 0, messages, COUNT_OF(messages));
    if (found <= 0 && wait_ms > 0 && !kafka_client_is_stopping(fetcher->surveyor))
        found = library->consume_batch_queue(fetcher->queue, wait_ms, messages, 1);
    *count = (size_t)MAX(found, 0);
    bool ok = true;
    for (size_t done = 0, taken = 0; ok && done < *count; done += taken) {
        struct topic_chunk *chunk =
            chunk_create(library, fetcher->options, messages + done, *count - done, &taken);
        if ((ok = chunk != NULL))
            chunk_list_add(gathered, chunk);
    }
    for (size_t i = 0; i < *count; i++)
        library->message_destroy(messages[i]);
    return ok;
}

static bool gather(struct fetcher *fetcher, struct chunk_list *gathered)
{
    size_t count;
    TRY(fetch(fetcher, IDLE_WAIT_MS, gathered, &count));
    int64_t deadline_ms = clock_steady_ms() + GATHER_MS;
    for (int64_t left_ms; count && gathered->bytes < GATHER_BYTES &&
                          (left_ms = deadline_ms - clock_steady_ms()) > 0;)
        TRY(fetch(fetcher, gathered->bytes >= BACKLOG_BYTES ? (int)left_ms : 0, gathered, &count));
    return true;
}

/* librdkafka follows a topic's name, and goes on from the same offsets if the topic is recreated.
 * So chunks count only once the topic has been looked up after they came. False when stopping. */
static bool identify(struct fetcher *fetcher, const struct chunk_list *gathered)
{
    struct kafka_topic topic = {0};
    struct error ignored; /* the surveys report it */
    while (fetcher->surveyor->library.DescribeTopics && !topic.exists) {
        if (kafka_client_is_stopping(fetcher->surveyor))
            return false;
        if (!kafka_describe_topic(fetcher->surveyor, fetcher->options->topic, &topic, &ignored) ||
            !topic.exists)
            clock_sleep_ms(RETRY_MS);
    }
    for (struct topic_chunk *chunk = gathered->first; chunk; chunk = chunk->next)
        chunk->topic = topic;
    return true;
}

static void *run(void *argument)
{
    struct fetcher *fetcher = argument;
    for (bool ok = true; ok && !kafka_client_is_stopping(fetcher->surveyor);) {
        struct chunk_list gathered = {0};
        ok = gather(fetcher, &gathered);
        if (ok && (!gathered.first || !identify(fetcher, &gathered))) {
            chunk_list_free(&gathered);
            continue;
        }
        monitor_enter(&fetcher->monitor);
        fetcher->is_out_of_memory = !ok;
        fetcher->unread_bytes += gathered.bytes;
        while (gathered.first)
            chunk_list_add(&fetcher->ready, chunk_list_take(&gathered));
        bell_ring(fetcher->bell);
        while (fetcher->unread_bytes > MOST_UNREAD_BYTES - GATHER_BYTES &&
               !kafka_client_is_stopping(fetcher->surveyor))
            monitor_wait(&fetcher->monitor);
        monitor_leave(&fetcher->monitor);
    }
    return NULL;
}

static bool start(struct fetcher *fetcher, struct error *error)
{
    const struct topic_options *options = fetcher->options;
    struct kafka_library library;
    TRY(kafka_library_load(&library, error));
    /* librdkafka assigns nothing without a group's name, even if it never joins or commits. */
    const struct kafka_setting fixed[] = {
        {"group.id", options->group ? options->group : "pawl"},
        {"enable.partition.eof", "true"},
        {NULL, NULL},
    };
    struct kafka_config config = {
        .type = RD_KAFKA_CONSUMER,
        .brokers = options->brokers,
        .options = options->relation->options,
        .defaults = DEFAULTS + (library.version() < VERSION_WITH_QUEUE_BACKOFF),
        .fixed = fixed,
    };
    TRY(fetcher->client = kafka_client_open(&config, error));
    rd_kafka_resp_err_t code = library.poll_set_consumer(fetcher->client->handle);
    if (code || !(fetcher->queue = library.queue_get_consumer(fetcher->client->handle)))
        return kafka_fail(fetcher->client, code, NULL, error, "cannot make a consumer");
    return thread_start(&fetcher->thread, THREAD_STACK_BYTES, run, fetcher, error);
}

struct fetcher *fetcher_open(const struct topic_options *options, struct kafka_client *surveyor,
                             const struct bell *bell, struct error *error)
{
    struct fetcher *fetcher = calloc(1, sizeof *fetcher);
    if (!fetcher)
        return FAIL_MEMORY_NULL(error);
    fetcher->options = options;
    fetcher->surveyor = surveyor;
    fetcher->bell = bell;
    monitor_init(&fetcher->monitor);
    if (start(fetcher, error))
        return fetcher;
    fetcher_close(fetcher);
    return NULL;
}

void fetcher_close(struct fetcher *fetcher)
{
    if (!fetcher)
        return;
    monitor_enter(&fetcher->monitor);
    monitor_notify(&fetcher->monitor);
    monitor_leave(&fetcher->monitor);
    if (fetcher->queue) {
        fetcher->client->library.queue_yield(fetcher->queue);
        thread_join(&fetcher->thread);
        fetcher->client->library.queue_destroy(fetcher->queue);
    }
    kafka_client_close(fetcher->client);
    chunk_list_free(&fetcher->ready);
    monitor_destroy(&fetcher->monitor);
    free(fetcher);
}

struct kafka_client *fetcher_client(const struct fetcher *fetcher)
{
    return fetcher->client;
}

bool fetcher_assign(struct fetcher *fetcher, const rd_kafka_topic_partition_list_t *partitions,
                    struct error *error)
{
    const struct kafka_library *library = &fetcher->client->library;
    rd_kafka_error_t *failure = library->incremental_assign(fetcher->client->handle, partitions);
    if (!failure)
        return true;
    kafka_fail(fetcher->client, library->error_code(failure), library->error_string(failure), error,
               "cannot read the topic \"%s\"", fetcher->options->topic);
    library->error_destroy(failure);
    return false;
}

bool fetcher_take(struct fetcher *fetcher, struct chunk_list *chunks, struct error *error)
{
    monitor_enter(&fetcher->monitor);
    bool ok = !fetcher->is_out_of_memory || FAIL_MEMORY(error);
    *chunks = (struct chunk_list){0};
    if (ok) {
        *chunks = fetcher->ready;
        fetcher->ready = (struct chunk_list){0};
    }
    monitor_leave(&fetcher->monitor);
    return ok;
}

void fetcher_release(struct fetcher *fetcher, struct topic_chunk *chunk)
{
    monitor_enter(&fetcher->monitor);
    fetcher->unread_bytes -= chunk->bytes;
    if (fetcher->unread_bytes <= MOST_UNREAD_BYTES - GATHER_BYTES)
        monitor_notify(&fetcher->monitor);
    monitor_leave(&fetcher->monitor);
    free(chunk);
}
