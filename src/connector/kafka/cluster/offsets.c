/* Asks the brokers where partitions begin and end, and what the group has committed. */
#include "base/clock.h"
#include "connector/kafka/cluster/internal.h"

#define RETRY_PAUSE_MS 20

rd_kafka_topic_partition_list_t *offsets_list_slots(const struct kafka_client *client,
                                                    const char *topic, const struct slots *slots)
{
    rd_kafka_topic_partition_list_t *list = client->library.topic_partition_list_new(1);
    FOR_EACH_SLOT (slot, slots)
        client->library.topic_partition_list_add(list, topic, (int32_t)slot);
    return list;
}

static bool pause_to_retry(const struct kafka_client *client, rd_kafka_resp_err_t code,
                           int64_t deadline_ms)
{
    if (!code || kafka_error_kind(code) != ERROR_IO || kafka_client_is_stopping(client) ||
        clock_steady_ms() >= deadline_ms)
        return false;
    clock_sleep_ms(RETRY_PAUSE_MS);
    return true;
}

struct kafka_request offsets_ask(struct kafka_client *client, enum boundary boundary,
                                 rd_kafka_topic_partition_list_t *partitions)
{
    struct kafka_request request = kafka_request_begin(client);
    rd_kafka_error_t *failure = client->library.AdminOptions_set_isolation_level(
        request.options, boundary == BOUNDARY_COMMITTED_END
                             ? RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED
                             : RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED);
    assert(!failure);
    for (int i = 0; i < partitions->cnt; i++) {
        partitions->elems[i].offset =
            boundary == BOUNDARY_OLDEST ? RD_KAFKA_OFFSET_BEGINNING : RD_KAFKA_OFFSET_END;
    }
    client->library.ListOffsets(client->handle, partitions, request.options, request.queue);
    return request;
}

rd_kafka_resp_err_t offsets_take(const struct kafka_request *request,
                                 rd_kafka_topic_partition_list_t *partitions)
{
    const struct kafka_library *library = &request->client->library;
    rd_kafka_resp_err_t code = library->event_error(request->result);
    if (code)
        return code;
    size_t count = 0;
    const rd_kafka_ListOffsetsResultInfo_t **answers =
        library->ListOffsets_result_infos(request->result, &count);
    for (size_t i = 0; i < count; i++) {
        const rd_kafka_topic_partition_t *answer =
            library->ListOffsetsResultInfo_topic_partition(answers[i]);
        if (answer->err)
            return answer->err;
        rd_kafka_topic_partition_t *asked =
            library->topic_partition_list_find(partitions, answer->topic, answer->partition);
        if (asked)
            asked->offset = answer->offset;
    }
    for (int i = 0; i < partitions->cnt; i++) {
        if (partitions->elems[i].offset < 0)
            return RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
    }
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* librdkafka would go on asking a former leader until its next periodic look. */
static void refresh_leaders(struct kafka_client *client, const char *name)
{
    const struct kafka_library *library = &client->library;
    rd_kafka_topic_t *topic = library->topic_new(client->handle, name, NULL);
    if (!topic)
        return;
    const struct rd_kafka_metadata *metadata = NULL;
    if (!library->metadata(client->handle, 0, topic, &metadata, KAFKA_WAIT_SLICE_MS))
        library->metadata_destroy(metadata);
    library->topic_destroy(topic);
}

bool offsets_find(struct kafka_client *client, enum boundary boundary,
                  rd_kafka_topic_partition_list_t *partitions, struct error *error)
{
    const char *topic = partitions->elems[0].topic;
    int64_t deadline_ms = clock_steady_ms() + PATIENCE_MS;
    rd_kafka_resp_err_t code;
    do {
        struct kafka_request request = offsets_ask(client, boundary, partitions);
        if (!(code = kafka_request_await(&request)))
            code = offsets_take(&request, partitions);
        kafka_request_end(&request);
        if (code)
            refresh_leaders(client, topic);
    } while (pause_to_retry(client, code, deadline_ms));
    return !code ||
           kafka_fail(client, code, NULL, error, "cannot find the ends of the topic \"%s\"", topic);
}

static rd_kafka_resp_err_t check_group_answer(const rd_kafka_topic_partition_list_t *answer,
                                              int count)
{
    if (!answer || answer->cnt != count)
        return RD_KAFKA_RESP_ERR__BAD_MSG;
    for (int i = 0; i < count; i++) {
        rd_kafka_resp_err_t code = answer->elems[i].err;
        if (code && code != RD_KAFKA_RESP_ERR_UNSTABLE_OFFSET_COMMIT)
            return code;
    }
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* Unlike rd_kafka_committed, this names the partitions that open transactions hold. It is for
 * takeovers only, since librdkafka can abort when a coordinator dies under an admin call. */
static rd_kafka_resp_err_t ask_group(struct kafka_client *client, const char *group,
                                     const rd_kafka_topic_partition_list_t *partitions,
                                     rd_kafka_topic_partition_list_t **offsets)
{
    const struct kafka_library *library = &client->library;
    struct kafka_request request = kafka_request_begin(client);
    rd_kafka_error_t *failure =
        library->AdminOptions_set_require_stable_offsets(request.options, true);
    assert(!failure);
    rd_kafka_ListConsumerGroupOffsets_t *question =
        library->ListConsumerGroupOffsets_new(group, partitions);
    library->ListConsumerGroupOffsets(client->handle, &question, 1, request.options, request.queue);
    library->ListConsumerGroupOffsets_destroy(question);
    rd_kafka_resp_err_t code = kafka_request_await(&request);
    if (!code) {
        size_t count = 0;
        const rd_kafka_group_result_t **groups =
            library->ListConsumerGroupOffsets_result_groups(request.result, &count);
        const rd_kafka_topic_partition_list_t *answer =
            count == 1 ? library->group_result_partitions(groups[0]) : NULL;
        if (!(code = check_group_answer(answer, partitions->cnt)))
            *offsets = library->topic_partition_list_copy(answer);
    }
    kafka_request_end(&request);
    return code;
}

rd_kafka_topic_partition_list_t *
offsets_read_group(const struct site *site, struct kafka_client *client,
                   const rd_kafka_topic_partition_list_t *partitions, struct error *error)
{
    struct topic_name group = site_group(site);
    rd_kafka_topic_partition_list_t *offsets = NULL;
    int64_t deadline_ms = clock_steady_ms() + PATIENCE_MS;
    rd_kafka_resp_err_t code = ask_group(client, group.text, partitions, &offsets);
    while (pause_to_retry(client, code, deadline_ms)) {
        /* For admin calls, a client remembers the coordinator for minutes after it has moved. */
        bool has_moved = code == RD_KAFKA_RESP_ERR_NOT_COORDINATOR;
        struct kafka_client *fresh = NULL;
        if (has_moved &&
            !(fresh = site_connect(site, (struct kafka_config){.type = RD_KAFKA_CONSUMER}, error)))
            return NULL;
        code = ask_group(fresh ? fresh : client, group.text, partitions, &offsets);
        kafka_client_close(fresh);
    }
    if (code)
        (void)kafka_fail(client, code, NULL, error, "cannot read the offsets of the group \"%s\"",
                         group.text);
    return offsets;
}

static bool copy_offset(const rd_kafka_topic_partition_t *found, struct group_offset *offset,
                        struct arena *arena, struct error *error)
{
    offset->offset = found && found->offset >= 0 ? found->offset : -1;
    offset->text = slice_of("");
    if (offset->offset < 0 || !found->metadata_size)
        return true;
    struct slice text = {found->metadata, found->metadata_size};
    offset->text = (struct slice){arena_copy(arena, text), text.size};
    return offset->text.data || FAIL_MEMORY(error);
}

static bool read_offsets(const struct site *site, struct kafka_client *client,
                         struct group_offset *offsets, size_t count, struct arena *arena,
                         struct error *error)
{
    const struct kafka_library *library = &client->library;
    rd_kafka_topic_partition_list_t *found = library->topic_partition_list_new((int)count);
    for (size_t i = 0; i < count; i++) {
        if (!library->topic_partition_list_find(found, offsets[i].topic, offsets[i].partition))
            library->topic_partition_list_add(found, offsets[i].topic, offsets[i].partition);
    }
    rd_kafka_resp_err_t code = library->committed(client->handle, found, PATIENCE_MS);
    code = code ? code : check_group_answer(found, found->cnt);
    bool ok =
        !code || kafka_fail(client, code, NULL, error,
                            "cannot read the offsets of the group \"%s\"", site_group(site).text);
    for (struct group_offset *offset = offsets; ok && offset < offsets + count; offset++) {
        ok =
            copy_offset(library->topic_partition_list_find(found, offset->topic, offset->partition),
                        offset, arena, error);
    }
    library->topic_partition_list_destroy(found);
    return ok;
}

bool membership_read_offsets(struct membership *membership, struct group_offset *offsets,
                             size_t count, struct arena *arena, struct error *error)
{
    struct kafka_client *client = membership_borrow_client(membership, error);
    TRY(client);
    bool ok =
        !count || read_offsets(membership_site(membership), client, offsets, count, arena, error);
    membership_return_client(membership, client, ok);
    return ok;
}

bool membership_find_end(struct membership *membership, const char *topic, int32_t partition,
                         int64_t *end, struct error *error)
{
    struct kafka_client *client = membership_borrow_client(membership, error);
    TRY(client);
    rd_kafka_topic_partition_list_t *list = client->library.topic_partition_list_new(1);
    client->library.topic_partition_list_add(list, topic, partition);
    bool ok = offsets_find(client, BOUNDARY_COMMITTED_END, list, error);
    if (ok)
        *end = list->elems[0].offset;
    client->library.topic_partition_list_destroy(list);
    membership_return_client(membership, client, ok);
    return ok;
}
