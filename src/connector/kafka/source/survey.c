#include "connector/kafka/source/survey.h"

#include <errno.h>
#include <inttypes.h>

/* For a call that cannot be interrupted. */
#define OLD_LIBRARY_TIMEOUT_MS 2000

struct kafka_client *survey_open_client(const struct topic_options *options,
                                        const atomic_bool *stopping, struct error *error)
{
    /* An old library asks for the end of the committed records only as a consumer. */
    /* Closing waits for a commit, which waits for its coordinator for as long as a session. */
    const struct kafka_setting group[] = {
        {"group.id", options->group},
        {"session.timeout.ms", "1000"},
        {"socket.timeout.ms", "5000"},
        {NULL, NULL},
    };
    struct kafka_config config = {
        .type = RD_KAFKA_CONSUMER,
        .brokers = options->brokers,
        .options = options->relation->options,
        .fixed = options->group ? group : NULL,
        .stopping = stopping,
    };
    struct kafka_client *client = kafka_client_open(&config, error);
    if (client)
        client->is_polled_by_owner = false;
    return client;
}

static rd_kafka_resp_err_t note_offset(struct survey *survey, bool is_end,
                                       const rd_kafka_topic_partition_t *found)
{
    if (found->err)
        return found->err;
    if (found->offset < 0 || (size_t)found->partition >= survey->topic.partition_count)
        return RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE;
    struct offset_range *range =
        &BUFFER_ITEMS(&survey->ranges, struct offset_range)[found->partition];
    *(is_end ? &range->end : &range->start) = found->offset;
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static rd_kafka_resp_err_t list_offsets(struct kafka_client *client,
                                        rd_kafka_topic_partition_list_t *wanted, bool is_end,
                                        struct survey *survey)
{
    const struct kafka_library *library = &client->library;
    struct kafka_request request = kafka_request_begin(client);
    rd_kafka_error_t *failure = library->AdminOptions_set_isolation_level(
        request.options, RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED);
    assert(!failure);
    library->ListOffsets(client->handle, wanted, request.options, request.queue);
    rd_kafka_resp_err_t code = kafka_request_await(&request);
    size_t count = 0;
    const rd_kafka_ListOffsetsResultInfo_t **found =
        code ? NULL : library->ListOffsets_result_infos(request.result, &count);
    if (!code && count != (size_t)wanted->cnt)
        code = RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE;
    for (size_t i = 0; !code && i < count; i++)
        code =
            note_offset(survey, is_end, library->ListOffsetsResultInfo_topic_partition(found[i]));
    kafka_request_end(&request);
    return code;
}

static rd_kafka_resp_err_t find_offsets(struct kafka_client *client, const char *topic,
                                        const struct slots *slots, bool is_end,
                                        struct survey *survey)
{
    const struct kafka_library *library = &client->library;
    rd_kafka_topic_partition_list_t *wanted = library->topic_partition_list_new(1);
    for (size_t partition = 0; partition < survey->topic.partition_count; partition++) {
        if (slots_cover(slots, partition))
            library->topic_partition_list_add(wanted, topic, (int32_t)partition)->offset =
                is_end ? RD_KAFKA_OFFSET_END : RD_KAFKA_OFFSET_BEGINNING;
    }
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_NO_ERROR;
    if (wanted->cnt && library->ListOffsets) {
        code = list_offsets(client, wanted, is_end, survey);
    } else if (wanted->cnt) {
        code = library->offsets_for_times(client->handle, wanted, OLD_LIBRARY_TIMEOUT_MS);
        for (int i = 0; !code && i < wanted->cnt; i++)
            code = note_offset(survey, is_end, &wanted->elems[i]);
    }
    library->topic_partition_list_destroy(wanted);
    return code;
}

static bool find_ranges(struct kafka_client *client, const char *topic, const struct slots *slots,
                        struct survey *survey, struct error *error)
{
    TRY(kafka_describe_topic(client, topic, &survey->topic, error));
    if (!survey->topic.exists || !survey->topic.partition_count) {
        survey->topic.exists = false;
        error_set(error, ERROR_IO, "the topic \"%s\" does not exist", topic);
        error->system_code = ENOENT;
        return FAIL_HINT(error, "create it, or check its name");
    }
    for (size_t i = 0; i < survey->topic.partition_count; i++)
        buffer_append(&survey->ranges, &(struct offset_range){0}, sizeof(struct offset_range));
    TRY(buffer_check(&survey->ranges, error));
    rd_kafka_resp_err_t code = find_offsets(client, topic, slots, false, survey);
    code = code ? code : find_offsets(client, topic, slots, true, survey);
    return !code || kafka_fail(client, code, NULL, error,
                               "cannot find the offsets of the topic \"%s\"", topic);
}

void survey_take(struct kafka_client *client, const char *topic, const struct slots *slots,
                 struct survey *survey)
{
    *survey = (struct survey){0};
    (void)find_ranges(client, topic, slots, survey, &survey->failure);
}

static bool is_known(const uint64_t *id)
{
    return id[0] || id[1];
}

bool survey_check_topic(const struct kafka_topic *topic, const struct bookmark *bookmark,
                        struct error *error)
{
    /* A broker may be late to learn of new partitions, so their count tells only without ids. */
    bool is_same = is_known(topic->id) && is_known(bookmark->topic_id)
                       ? memcmp(topic->id, bookmark->topic_id, sizeof topic->id) == 0
                       : (size_t)bookmark->partition < topic->partition_count;
    return is_same || FAIL(error, ERROR_DAMAGED,
                           "the topic \"%.*s\" is not the one that was read before: it was deleted "
                           "and recreated, or these are other brokers",
                           SLICE_ARGS(bookmark->topic));
}

bool survey_check_offset(const struct survey *survey, const struct bookmark *bookmark,
                         struct error *error)
{
    struct offset_range range = survey_range(survey, bookmark->partition);
    if (bookmark->offset < range.start)
        return FAIL(error, ERROR_DAMAGED,
                    "%.*s/%d: offsets %" PRId64 " to %" PRId64
                    " were lost to retention, or deleted, before they were read",
                    SLICE_ARGS(bookmark->topic), bookmark->partition, bookmark->offset,
                    range.start - 1);
    return bookmark->offset <= range.end ||
           FAIL(error, ERROR_DAMAGED,
                "%.*s/%d was read up to offset %" PRId64 ", but now ends at %" PRId64
                ": the topic was deleted and recreated, or the brokers have lost records",
                SLICE_ARGS(bookmark->topic), bookmark->partition, bookmark->offset, range.end);
}
