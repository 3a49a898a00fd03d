#include "connector/kafka/admin.h"

#include "base/clock.h"

#define NO_ERROR RD_KAFKA_RESP_ERR_NO_ERROR
#define NO_TOPIC RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART
#define NO_ANSWER RD_KAFKA_RESP_ERR__BAD_MSG

struct kafka_request kafka_request_begin(struct kafka_client *client)
{
    const struct kafka_library *library = &client->library;
    struct kafka_request request = {
        client, library->AdminOptions_new(client->handle, RD_KAFKA_ADMIN_OP_ANY),
        library->queue_new(client->handle), NULL};
    char reason[128];
    /* These fail only for a time that is out of range. */
    (void)library->AdminOptions_set_request_timeout(request.options, KAFKA_ADMIN_TIMEOUT_MS, reason,
                                                    sizeof reason);
    (void)library->AdminOptions_set_operation_timeout(request.options, KAFKA_ADMIN_TIMEOUT_MS,
                                                      reason, sizeof reason);
    return request;
}

rd_kafka_resp_err_t kafka_request_await(struct kafka_request *request)
{
    struct kafka_client *client = request->client;
    int64_t deadline_ms = clock_steady_ms() + KAFKA_ADMIN_TIMEOUT_MS + KAFKA_WAIT_SLICE_MS;
    do {
        if (!client->is_polled_by_owner)
            (void)client->library.poll(client->handle, 0);
        if ((request->result = client->library.queue_poll(request->queue, KAFKA_WAIT_SLICE_MS)))
            return client->library.event_error(request->result);
    } while (!kafka_client_is_stopping(client) && clock_steady_ms() < deadline_ms);
    return RD_KAFKA_RESP_ERR__TIMED_OUT;
}

void kafka_request_end(struct kafka_request *request)
{
    const struct kafka_library *library = &request->client->library;
    if (request->result)
        library->event_destroy(request->result);
    library->AdminOptions_destroy(request->options);
    library->queue_destroy(request->queue);
}

static rd_kafka_resp_err_t read_description(const struct kafka_request *request,
                                            struct kafka_topic *topic)
{
    const struct kafka_library *library = &request->client->library;
    size_t count = 0;
    const rd_kafka_TopicDescription_t **found =
        library->DescribeTopics_result_topics(request->result, &count);
    if (count != 1)
        return NO_ANSWER;
    const rd_kafka_error_t *failure = library->TopicDescription_error(found[0]);
    if (failure && library->error_code(failure))
        return library->error_code(failure);
    (void)library->TopicDescription_partitions(found[0], &topic->partition_count);
    const rd_kafka_Uuid_t *id = library->TopicDescription_topic_id(found[0]);
    topic->id[0] = (uint64_t)library->Uuid_most_significant_bits(id);
    topic->id[1] = (uint64_t)library->Uuid_least_significant_bits(id);
    return NO_ERROR;
}

static rd_kafka_resp_err_t describe(struct kafka_client *client, const char *name,
                                    struct kafka_topic *topic)
{
    const struct kafka_library *library = &client->library;
    struct kafka_request request = kafka_request_begin(client);
    rd_kafka_TopicCollection_t *names = library->TopicCollection_of_topic_names(&name, 1);
    library->DescribeTopics(client->handle, names, request.options, request.queue);
    library->TopicCollection_destroy(names);
    rd_kafka_resp_err_t code = kafka_request_await(&request);
    if (!code)
        code = read_description(&request, topic);
    kafka_request_end(&request);
    return code;
}

/* This call cannot be interrupted, so it is made in short tries. */
static rd_kafka_resp_err_t describe_by_metadata(struct kafka_client *client, const char *name,
                                                struct kafka_topic *topic)
{
    const struct kafka_library *library = &client->library;
    rd_kafka_topic_t *handle = library->topic_new(client->handle, name, NULL);
    if (!handle)
        return library->last_error();
    const struct rd_kafka_metadata *metadata = NULL;
    int64_t deadline_ms = clock_steady_ms() + KAFKA_ADMIN_TIMEOUT_MS;
    rd_kafka_resp_err_t code;
    while ((code = library->metadata(client->handle, 0, handle, &metadata, 1000)) &&
           !kafka_client_is_stopping(client) && clock_steady_ms() < deadline_ms)
        clock_sleep_ms(KAFKA_WAIT_SLICE_MS);
    if (!code) {
        code = metadata->topic_cnt == 1 ? metadata->topics[0].err : NO_ANSWER;
        topic->partition_count = code ? 0 : (size_t)metadata->topics[0].partition_cnt;
        library->metadata_destroy(metadata);
    }
    library->topic_destroy(handle);
    if (!client->is_polled_by_owner)
        (void)library->poll(client->handle, 0);
    return code;
}

bool kafka_describe_topic(struct kafka_client *client, const char *name, struct kafka_topic *topic,
                          struct error *error)
{
    *topic = (struct kafka_topic){0};
    rd_kafka_resp_err_t code = client->library.DescribeTopics
                                   ? describe(client, name, topic)
                                   : describe_by_metadata(client, name, topic);
    topic->exists = !code;
    return !code || code == NO_TOPIC ||
           kafka_fail(client, code, NULL, error, "cannot look up the topic \"%s\"", name);
}

/* Ends a request to create or delete one topic. */
static bool finish_change(struct kafka_request *request, bool is_creation, const char *name,
                          struct error *error)
{
    const struct kafka_library *library = &request->client->library;
    const char *detail = NULL;
    rd_kafka_resp_err_t code = kafka_request_await(request);
    if (!code) {
        size_t count = 0;
        const rd_kafka_topic_result_t **results =
            is_creation ? library->CreateTopics_result_topics(request->result, &count)
                        : library->DeleteTopics_result_topics(request->result, &count);
        code = count == 1 ? library->topic_result_error(results[0]) : NO_ANSWER;
        detail = count == 1 ? library->topic_result_error_string(results[0]) : NULL;
    }
    bool ok = !code || code == (is_creation ? RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS : NO_TOPIC) ||
              kafka_fail(request->client, code, detail, error, "cannot %s the topic \"%s\"",
                         is_creation ? "create" : "delete", name);
    kafka_request_end(request);
    return ok;
}

static bool await_topic(struct kafka_client *client, const char *name, struct kafka_topic *topic,
                        struct error *error)
{
    int64_t deadline_ms = clock_steady_ms() + KAFKA_ADMIN_TIMEOUT_MS;
    do {
        TRY(kafka_describe_topic(client, name, topic, error));
        if (topic->exists && topic->partition_count)
            return true;
        clock_sleep_ms(10);
    } while (!kafka_client_is_stopping(client) && clock_steady_ms() < deadline_ms);
    return kafka_fail(client, NO_TOPIC, NULL, error, "cannot find the new topic \"%s\"", name);
}

bool kafka_create_topic(struct kafka_client *client, const char *name, int partition_count,
                        const struct kafka_setting *settings, struct kafka_topic *topic,
                        struct error *error)
{
    const struct kafka_library *library = &client->library;
    char reason[256];
    rd_kafka_NewTopic_t *wanted =
        library->NewTopic_new(name, partition_count, KAFKA_BROKERS_DEFAULT, reason, sizeof reason);
    if (!wanted)
        return FAIL(error, ERROR_INVALID, "cannot create the topic \"%s\": %s", name, reason);
    for (; settings && settings->name; settings++) {
        rd_kafka_resp_err_t code =
            library->NewTopic_set_config(wanted, settings->name, settings->value);
        assert(!code);
    }
    struct kafka_request request = kafka_request_begin(client);
    library->CreateTopics(client->handle, &wanted, 1, request.options, request.queue);
    library->NewTopic_destroy(wanted);
    return finish_change(&request, true, name, error) && await_topic(client, name, topic, error);
}

bool kafka_delete_topic(struct kafka_client *client, const char *name, struct error *error)
{
    struct kafka_request request = kafka_request_begin(client);
    rd_kafka_DeleteTopic_t *unwanted = client->library.DeleteTopic_new(name);
    client->library.DeleteTopics(client->handle, &unwanted, 1, request.options, request.queue);
    client->library.DeleteTopic_destroy(unwanted);
    return finish_change(&request, false, name, error);
}

static bool copy_settings(const struct kafka_library *library,
                          const rd_kafka_ConfigResource_t *resource, struct kafka_setting *settings,
                          struct arena *arena, struct error *error)
{
    size_t count = 0;
    const rd_kafka_ConfigEntry_t **entries = library->ConfigResource_configs(resource, &count);
    for (; settings->name; settings++) {
        settings->value = NULL;
        for (size_t i = 0; i < count; i++) {
            const char *value = library->ConfigEntry_value(entries[i]);
            if (value && strcmp(library->ConfigEntry_name(entries[i]), settings->name) == 0 &&
                !(settings->value = arena_copy(arena, slice_of(value))))
                return FAIL_MEMORY(error);
        }
    }
    return true;
}

bool kafka_read_topic_settings(struct kafka_client *client, const char *name,
                               struct kafka_setting *settings, struct arena *arena,
                               struct error *error)
{
    const struct kafka_library *library = &client->library;
    struct kafka_request request = kafka_request_begin(client);
    rd_kafka_ConfigResource_t *resource =
        library->ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, name);
    library->DescribeConfigs(client->handle, &resource, 1, request.options, request.queue);
    library->ConfigResource_destroy(resource);
    const rd_kafka_ConfigResource_t **found = NULL;
    rd_kafka_resp_err_t code = kafka_request_await(&request);
    if (!code) {
        size_t count = 0;
        found = library->DescribeConfigs_result_resources(request.result, &count);
        code = count == 1 ? library->ConfigResource_error(found[0]) : NO_ANSWER;
    }
    bool ok = code ? kafka_fail(client, code, NULL, error,
                                "cannot read the settings of the topic \"%s\"", name)
                   : copy_settings(library, found[0], settings, arena, error);
    kafka_request_end(&request);
    return ok;
}

bool kafka_delete_group(struct kafka_client *client, const char *name, struct error *error)
{
    const struct kafka_library *library = &client->library;
    struct kafka_request request = kafka_request_begin(client);
    rd_kafka_DeleteGroup_t *unwanted = library->DeleteGroup_new(name);
    library->DeleteGroups(client->handle, &unwanted, 1, request.options, request.queue);
    library->DeleteGroup_destroy(unwanted);
    rd_kafka_resp_err_t code = kafka_request_await(&request);
    if (!code) {
        size_t count = 0;
        const rd_kafka_group_result_t **results =
            library->DeleteGroups_result_groups(request.result, &count);
        code =
            count == 1 ? library->error_code(library->group_result_error(results[0])) : NO_ANSWER;
    }
    kafka_request_end(&request);
    return !code || code == RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND ||
           kafka_fail(client, code, NULL, error, "cannot delete the group \"%s\"", name);
}
