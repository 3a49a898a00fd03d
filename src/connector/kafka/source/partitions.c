#include "connector/kafka/source/partitions.h"

#include "base/clock.h"

#include <errno.h>
#include <inttypes.h>

/* Leaders move, and new partitions take a moment, so surveys may fail for this long unreported. */
#define SURVEY_PATIENCE_MS 3000
/* RD_KAFKA_RESP_ERR__LOG_TRUNCATION, which headers before 2.1 lack. */
#define LOG_TRUNCATION (-139)

static bool hint_at_rebuild(const struct partitions *partitions, struct error *error)
{
    return FAIL_HINT(error, "use --rebuild %s to compute its views from what the topic has now",
                     partitions->options->relation->name);
}

static bool make_room(struct partitions *partitions, size_t count, struct error *error)
{
    while (partitions_count(partitions) < count && !partitions->all.failed)
        buffer_append(&partitions->all, &(struct partition){0}, sizeof(struct partition));
    return buffer_check(&partitions->all, error);
}

/* Makes it the start of a replay of what it covers. */
static void rewind_bookmark(struct bookmark *bookmark)
{
    bookmark->end = bookmark->offset;
    bookmark->offset = bookmark->start;
    bookmark->watermark_us = INT64_MIN;
    bookmark->has_had_row = false;
}

bool partitions_load(struct partitions *partitions, const struct topic_options *options,
                     const struct source_config *config, struct slice position, struct error *error)
{
    *partitions = (struct partitions){
        .options = options,
        .slots = config->slots ? *config->slots : SOLE_SLOT,
        .first_count = config->first_partition_count,
        .once = config->once,
        .is_replay = config->replayed.size > 0,
    };
    bool begins_replay = partitions->is_replay && !position.size;
    struct slice saved = begins_replay ? config->replayed : position;
    struct reader entries = reader_of(saved);
    for (struct bookmark bookmark; bookmark_load(&entries, &bookmark);) {
        if (!slice_equal(bookmark.topic, slice_of(options->topic))) {
            error_set(error, ERROR_INVALID, "%s: \"%s\" has read the topic \"%s\", not \"%s\"",
                      options->relation->place, options->relation->name,
                      excerpt_of(bookmark.topic).text, options->topic);
            return hint_at_rebuild(partitions, error);
        }
        bookmark.topic = slice_of(options->topic);
        if (begins_replay)
            rewind_bookmark(&bookmark);
        if (!partitions->first_count || bookmark.first_count < partitions->first_count)
            partitions->first_count = bookmark.first_count;
        size_t number = (size_t)bookmark.partition;
        if (!slots_cover(&partitions->slots, number))
            continue;
        TRY(make_room(partitions, number + 1, error));
        *partitions_at(partitions, number) =
            (struct partition){.is_known = true, .bookmark = bookmark};
    }
    return position_check_read(saved, &entries, error);
}

bool partitions_start(struct partitions *partitions, struct warner warner, struct error *error)
{
    const struct topic_options *options = partitions->options;
    partitions->surveyed_ms = clock_steady_ms();
    TRY(bell_open(&partitions->bell, error) &&
        (partitions->surveyor = survey_open_client(options, &partitions->stopping, error)) &&
        (partitions->fetcher =
             fetcher_open(options, partitions->surveyor, &partitions->bell, error)) &&
        (partitions->watcher = watcher_open(options, &partitions->slots, partitions->surveyor,
                                            &partitions->bell, warner, error)));
    struct error warning;
    if (kafka_library_is_old(&partitions->surveyor->library, &warning))
        warner_tell(warner, &warning);
    return true;
}

void partitions_free(struct partitions *partitions)
{
    if (partitions->watcher)
        watcher_await_mirror(partitions->watcher);
    atomic_store(&partitions->stopping, true);
    fetcher_close(partitions->fetcher);
    watcher_close(partitions->watcher);
    kafka_client_close(partitions->surveyor);
    for (size_t i = 0; i < partitions_count(partitions); i++)
        chunk_list_free(&partitions_at(partitions, i)->chunks);
    buffer_free(&partitions->all);
    bell_close(&partitions->bell);
}

static void note_end(struct partitions *partitions, struct partition *partition, int64_t end)
{
    partitions->revision += end > partition->bookmark.end;
    partition->bookmark.end = MAX(partition->bookmark.end, end);
}

/* Surveys */

static bool is_out_of_range(rd_kafka_resp_err_t code)
{
    return kafka_error_kind(code) == ERROR_DAMAGED || code == LOG_TRUNCATION;
}

/* All records of a partition that was added since the first run are new, whatever `start` says. */
static void make_bookmark(struct partitions *partitions, const struct survey *survey, size_t number)
{
    struct offset_range range = survey_range(survey, (int32_t)number);
    bool is_added = number >= partitions->first_count;
    bool skips_all = !is_added && partitions->options->starts_at_latest;
    struct partition *partition = partitions_at(partitions, number);
    partition->is_known = true;
    partition->bookmark = (struct bookmark){
        .partition = (int32_t)number,
        .offset = is_added    ? 0
                  : skips_all ? range.end
                              : range.start,
        .watermark_us = INT64_MIN,
        .first_count = partitions->first_count,
        .topic = slice_of(partitions->options->topic),
    };
    partition->bookmark.start = partition->bookmark.offset;
    partitions->wants_checkpoint |= skips_all;
    partitions->revision++;
}

/* Lists the partition if it is to be fetched. */
static bool begin_partition(struct partitions *partitions, const struct survey *survey,
                            size_t number, rd_kafka_topic_partition_list_t *wanted,
                            struct error *error)
{
    struct partition *partition = partitions_at(partitions, number);
    struct bookmark *bookmark = &partition->bookmark;
    if (!partition->is_known)
        make_bookmark(partitions, survey, number);
    bool is_replayed = partitions->is_replay && bookmark->offset == bookmark->end;
    if (!is_replayed && !survey_check_offset(survey, bookmark, error))
        return hint_at_rebuild(partitions, error);
    if (!bookmark->topic_id[0] && !bookmark->topic_id[1]) {
        memcpy(bookmark->topic_id, survey->topic.id, sizeof bookmark->topic_id);
        partitions->revision += bookmark->topic_id[0] || bookmark->topic_id[1];
    }
    partition->is_assigned = true;
    partition->fetched_to = bookmark->offset;
    partition->limit = partitions->once ? survey_range(survey, (int32_t)number).end : INT64_MAX;
    if (partitions->is_replay)
        partition->limit = bookmark->end;
    if (bookmark->offset < partition->limit)
        partitions->surveyor->library
            .topic_partition_list_add(wanted, partitions->options->topic, (int32_t)number)
            ->offset = bookmark->offset;
    return true;
}

static bool explain_range(const struct partitions *partitions, const struct survey *survey,
                          const struct partition *partition, struct error *error)
{
    struct bookmark next = partition->bookmark;
    next.offset = partition->fetched_to;
    if (survey_check_offset(survey, &next, error))
        error_set(error, ERROR_DAMAGED,
                  "%s/%d no longer had offset %" PRId64
                  ": the topic was deleted and recreated, or the brokers have lost records",
                  partitions->options->topic, next.partition, next.offset);
    return hint_at_rebuild(partitions, error);
}

static bool follow_ranges(struct partitions *partitions, const struct survey *survey,
                          rd_kafka_topic_partition_list_t *wanted, struct error *error)
{
    size_t count = survey->topic.partition_count;
    if (partitions->once && partitions->has_begun)
        count = MIN(count, partitions_count(partitions));
    if (!partitions->first_count)
        partitions->first_count = count;
    TRY(make_room(partitions, count, error));
    for (size_t number = 0; number < count; number++) {
        struct partition *partition = partitions_at(partitions, number);
        if (!slots_cover(&partitions->slots, number) ||
            (partitions->is_replay && !partition->is_known))
            continue;
        TRY(partition->is_assigned || begin_partition(partitions, survey, number, wanted, error));
        if (is_out_of_range(partition->failure) && !partitions->awaited_survey)
            return explain_range(partitions, survey, partition, error);
        note_end(partitions, partition,
                 MIN(survey_range(survey, (int32_t)number).end, partition->limit));
    }
    partitions->has_begun = true;
    return !wanted->cnt || fetcher_assign(partitions->fetcher, wanted, error);
}

static bool check_topic(const struct partitions *partitions, const struct survey *survey,
                        struct error *error)
{
    for (size_t i = 0; i < partitions_count(partitions); i++) {
        const struct partition *partition = partitions_at(partitions, i);
        if (partition->is_known && !survey_check_topic(&survey->topic, &partition->bookmark, error))
            return hint_at_rebuild(partitions, error);
    }
    return true;
}

static bool follow_survey(struct partitions *partitions, const struct survey *survey,
                          struct error *error)
{
    const struct error *failure = &survey->failure;
    TRY(!survey->topic.exists || check_topic(partitions, survey, error));
    if (!survey->topic.exists)
        partitions->awaited_survey = MAX(partitions->awaited_survey, survey->number + 1);
    else if (survey->number >= partitions->awaited_survey)
        partitions->awaited_survey = 0;
    if (failure->kind != ERROR_NONE) {
        if (failure->kind != ERROR_IO || failure->system_code == ENOENT ||
            clock_steady_ms() - partitions->surveyed_ms >= SURVEY_PATIENCE_MS)
            partitions->survey_problem = *failure;
        return true;
    }
    partitions->survey_problem.kind = ERROR_NONE;
    partitions->surveyed_ms = clock_steady_ms();
    const struct kafka_library *library = &partitions->surveyor->library;
    rd_kafka_topic_partition_list_t *wanted = library->topic_partition_list_new(1);
    bool ok = follow_ranges(partitions, survey, wanted, error);
    library->topic_partition_list_destroy(wanted);
    return ok;
}

/* Chunks */

static bool describe_failure(const struct partitions *partitions, const struct partition *partition,
                             struct error *error)
{
    return kafka_fail(fetcher_client(partitions->fetcher), partition->failure, NULL, error,
                      "cannot read %s/%d@%" PRId64, partitions->options->topic,
                      partition->bookmark.partition, partition->fetched_to);
}

static bool note_failure(struct partitions *partitions, struct partition *partition,
                         rd_kafka_resp_err_t code, struct error *error)
{
    if (code == partition->failure || is_out_of_range(partition->failure))
        return true;
    partition->failure = code;
    partitions->awaited_survey = watcher_hurry(partitions->watcher);
    return !kafka_error_skips_records(code) || describe_failure(partitions, partition, error);
}

static bool check_origin(const struct partitions *partitions, const struct partition *partition,
                         const struct topic_chunk *chunk, struct error *error)
{
    return !chunk->topic.exists || survey_check_topic(&chunk->topic, &partition->bookmark, error) ||
           hint_at_rebuild(partitions, error);
}

/* Keeps the chunk or releases it. The surveys tell of any failure that concerns no partition. */
static bool take_chunk(struct partitions *partitions, struct topic_chunk *chunk,
                       struct error *error)
{
    struct partition *partition = (size_t)chunk->partition < partitions_count(partitions)
                                      ? partitions_at(partitions, (size_t)chunk->partition)
                                      : NULL;
    bool is_wanted =
        partition && partition->is_assigned && partition->fetched_to < partition->limit;
    bool ok = !is_wanted ||
              (check_origin(partitions, partition, chunk, error) &&
               (!chunk->failure || note_failure(partitions, partition, chunk->failure, error)));
    if (!ok || !is_wanted || chunk->end_offset <= partition->fetched_to ||
        is_out_of_range(partition->failure)) {
        fetcher_release(partitions->fetcher, chunk);
        return ok;
    }
    /* librdkafka must never go back, but a record that came twice would count twice. */
    while (chunk->first < chunk->count &&
           chunk->records[chunk->first].offset < partition->fetched_to)
        chunk->first++;
    chunk_cut(chunk, partition->limit);
    partition->failure = RD_KAFKA_RESP_ERR_NO_ERROR;
    partition->fetched_to = chunk->end_offset;
    note_end(partitions, partition, chunk->end_offset);
    chunk_list_add(&partition->chunks, chunk);
    return true;
}

static void find_problem(struct partitions *partitions)
{
    partitions->problem.kind = ERROR_NONE;
    if (partitions->survey_problem.kind != ERROR_NONE)
        partitions->problem = partitions->survey_problem;
    for (size_t i = 0; !partitions->problem.kind && i < partitions_count(partitions); i++) {
        const struct partition *partition = partitions_at(partitions, i);
        if (partition->failure && !is_out_of_range(partition->failure) &&
            !partitions->awaited_survey && partition->fetched_to < partition->bookmark.end)
            (void)describe_failure(partitions, partition, &partitions->problem);
    }
}

bool partitions_update(struct partitions *partitions, struct error *error)
{
    struct pollfd rung;
    struct chunk_list chunks;
    partitions->wants_checkpoint = false;
    TRY(bell_wait(&partitions->bell, &rung, 1, 0, error) &&
        fetcher_take(partitions->fetcher, &chunks, error));
    bool ok = true;
    while (ok && chunks.first)
        ok = take_chunk(partitions, chunk_list_take(&chunks), error);
    chunk_list_free(&chunks);
    struct survey survey;
    if (ok && watcher_take(partitions->watcher, &survey)) {
        ok = follow_survey(partitions, &survey, error);
        buffer_free(&survey.ranges);
    }
    find_problem(partitions);
    return ok;
}

struct partition *partitions_next(struct partitions *partitions)
{
    size_t count = partitions_count(partitions);
    for (size_t turn = 0; !partitions->awaited_survey && turn < count; turn++) {
        struct partition *partition = partitions_at(partitions, partitions->next_turn++ % count);
        if (partition->chunks.first)
            return partition;
    }
    return NULL;
}

bool partitions_are_finished(const struct partitions *partitions)
{
    for (size_t i = 0; i < partitions_count(partitions); i++) {
        const struct partition *partition = partitions_at(partitions, i);
        if (partition->is_known &&
            (!partition->is_assigned || partition->bookmark.offset < partition->limit))
            return false;
    }
    return partitions->has_begun;
}

static bool check_nothing_lost(const struct partitions *partitions, const struct survey *survey,
                               struct error *error)
{
    *error = survey->failure;
    TRY(error->kind == ERROR_NONE && check_topic(partitions, survey, error));
    for (size_t i = 0; i < MIN(partitions_count(partitions), survey->topic.partition_count); i++) {
        const struct bookmark *bookmark = &partitions_at(partitions, i)->bookmark;
        if (!partitions_at(partitions, i)->is_known)
            continue;
        TRY(survey_check_offset(survey, bookmark, error));
        if (bookmark->start < bookmark->offset &&
            bookmark->start < survey_range(survey, bookmark->partition).start)
            return FAIL(error, ERROR_INVALID,
                        "%s/%zu no longer has the records from offset %" PRId64,
                        partitions->options->topic, i, bookmark->start);
    }
    return true;
}

static bool check_not_compacted(const struct partitions *partitions, struct kafka_client *client,
                                struct error *error)
{
    const struct topic_options *options = partitions->options;
    struct arena arena = {0};
    struct kafka_setting policy[] = {{"cleanup.policy", NULL}, {NULL, NULL}};
    bool ok = kafka_read_topic_settings(client, options->topic, policy, &arena, error) &&
              (!policy->value || !strstr(policy->value, "compact") ||
               FAIL(error, ERROR_INVALID, "the topic \"%s\" is compacted, so records may be gone",
                    options->topic));
    arena_free(&arena);
    return ok;
}

bool partitions_check_history(const struct partitions *partitions, struct error *error)
{
    struct kafka_client *client = survey_open_client(partitions->options, NULL, error);
    TRY(client);
    struct survey survey;
    survey_take(client, partitions->options->topic, &partitions->slots, &survey);
    bool ok = check_nothing_lost(partitions, &survey, error) &&
              check_not_compacted(partitions, client, error);
    buffer_free(&survey.ranges);
    kafka_client_close(client);
    return ok;
}
