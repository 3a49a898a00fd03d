#include "base/clock.h"
#include "base/thread.h"
#include "connector/kafka/cluster/internal.h"

#include <stdlib.h>

#define ROUND_INTERVAL_MS 1000
#define ROUNDS_PER_LOOK 3

struct caretaker {
    const struct site *site;
    const struct charter *charter;
    const struct bell *bell;
    struct kafka_client *client;
    struct thread thread;
    atomic_bool stopping;
    int64_t trimmed[SITE_TOPIC_COUNT][MAX_SLOTS];

    struct monitor monitor; /* for the rest */
    int64_t wanted[SITE_TOPIC_COUNT][MAX_SLOTS];
    struct error problem;
};

/* NULL if there is nothing to do. */
static rd_kafka_topic_partition_list_t *list_trims(struct caretaker *caretaker,
                                                   enum site_topic topic)
{
    const struct kafka_library *library = &caretaker->client->library;
    struct topic_name name = site_topic(caretaker->site, topic);
    rd_kafka_topic_partition_list_t *list = NULL;
    monitor_enter(&caretaker->monitor);
    for (int32_t i = 0; i < (int32_t)MAX_SLOTS; i++) {
        if (caretaker->wanted[topic][i] <= caretaker->trimmed[topic][i])
            continue;
        list = list ? list : library->topic_partition_list_new(1);
        library->topic_partition_list_add(list, name.text, i)->offset = caretaker->wanted[topic][i];
    }
    monitor_leave(&caretaker->monitor);
    return list;
}

/* What fails is left for the next round. Returns one of the errors. */
static rd_kafka_resp_err_t trim(struct caretaker *caretaker, enum site_topic topic)
{
    struct kafka_client *client = caretaker->client;
    const struct kafka_library *library = &client->library;
    rd_kafka_topic_partition_list_t *list = list_trims(caretaker, topic);
    if (!list)
        return RD_KAFKA_RESP_ERR_NO_ERROR;
    struct kafka_request request = kafka_request_begin(client);
    rd_kafka_DeleteRecords_t *unwanted = library->DeleteRecords_new(list);
    library->DeleteRecords(client->handle, &unwanted, 1, request.options, request.queue);
    library->DeleteRecords_destroy(unwanted);
    library->topic_partition_list_destroy(list);
    rd_kafka_resp_err_t code = kafka_request_await(&request);
    const rd_kafka_topic_partition_list_t *results =
        code ? NULL : library->DeleteRecords_result_offsets(request.result);
    for (int i = 0; results && i < results->cnt; i++) {
        const rd_kafka_topic_partition_t *result = &results->elems[i];
        if (result->err)
            code = result->err;
        else if ((size_t)result->partition < MAX_SLOTS)
            caretaker->trimmed[topic][result->partition] = result->offset;
    }
    kafka_request_end(&request);
    return code;
}

static void look(struct caretaker *caretaker, const struct error *refusal)
{
    struct error problem = {0};
    if (topics_verify(caretaker->site, caretaker->client, caretaker->charter, &problem))
        problem = *refusal;
    monitor_enter(&caretaker->monitor);
    bool has_changed = caretaker->problem.kind != ERROR_DAMAGED &&
                       strcmp(problem.message, caretaker->problem.message) != 0;
    if (has_changed)
        caretaker->problem = problem;
    monitor_leave(&caretaker->monitor);
    if (has_changed)
        bell_ring(caretaker->bell);
}

static bool await_round(struct caretaker *caretaker)
{
    int64_t deadline_ms = clock_steady_ms() + ROUND_INTERVAL_MS;
    monitor_enter(&caretaker->monitor);
    while (!atomic_load(&caretaker->stopping) &&
           monitor_wait_until(&caretaker->monitor, deadline_ms))
        continue;
    monitor_leave(&caretaker->monitor);
    return !atomic_load(&caretaker->stopping);
}

static void *run(void *argument)
{
    struct caretaker *caretaker = argument;
    for (uint64_t round = 1; await_round(caretaker); round++) {
        /* Trims that time out would delay the news of an outage. */
        struct error refusal = {0};
        bool is_troubled = kafka_client_has_trouble(
            caretaker->client, clock_steady_ms() - ROUND_INTERVAL_MS - PATIENCE_MS);
        for (enum site_topic topic = 0; !is_troubled && topic < SITE_TOPIC_COUNT; topic++) {
            rd_kafka_resp_err_t code = trim(caretaker, topic);
            if (kafka_error_kind(code) == ERROR_INVALID)
                (void)kafka_fail(caretaker->client, code, NULL, &refusal,
                                 "cannot trim the topic \"%s\"",
                                 site_topic(caretaker->site, topic).text);
        }
        if (is_troubled || round % ROUNDS_PER_LOOK == 0)
            look(caretaker, &refusal);
    }
    return NULL;
}

struct caretaker *caretaker_start(const struct site *site, const struct charter *charter,
                                  const struct bell *bell, struct error *error)
{
    struct caretaker *caretaker = calloc(1, sizeof *caretaker);
    if (!caretaker)
        return FAIL_MEMORY_NULL(error);
    caretaker->site = site;
    caretaker->charter = charter;
    caretaker->bell = bell;
    monitor_init(&caretaker->monitor);
    /* Admin calls go to the leaders that it remembers, and nothing else makes it look again. */
    static const struct kafka_setting defaults[] = {{"metadata.max.age.ms", "30000"}, {NULL, NULL}};
    struct kafka_config config = {
        .type = RD_KAFKA_PRODUCER, .defaults = defaults, .stopping = &caretaker->stopping};
    if ((caretaker->client = site_connect(site, config, error)) &&
        thread_start(&caretaker->thread, THREAD_STACK_BYTES, run, caretaker, error))
        return caretaker;
    caretaker_stop(caretaker);
    return NULL;
}

void caretaker_stop(struct caretaker *caretaker)
{
    if (!caretaker)
        return;
    monitor_enter(&caretaker->monitor);
    atomic_store(&caretaker->stopping, true);
    monitor_notify(&caretaker->monitor);
    monitor_leave(&caretaker->monitor);
    thread_join(&caretaker->thread);
    kafka_client_close(caretaker->client);
    monitor_destroy(&caretaker->monitor);
    free(caretaker);
}

void caretaker_trim(struct caretaker *caretaker, enum site_topic topic, size_t partition,
                    int64_t offset)
{
    assert(partition < MAX_SLOTS);
    monitor_enter(&caretaker->monitor);
    caretaker->wanted[topic][partition] = MAX(caretaker->wanted[topic][partition], offset);
    monitor_leave(&caretaker->monitor);
}

void caretaker_look(struct caretaker *caretaker, struct error *problem)
{
    monitor_enter(&caretaker->monitor);
    *problem = caretaker->problem;
    monitor_leave(&caretaker->monitor);
}
