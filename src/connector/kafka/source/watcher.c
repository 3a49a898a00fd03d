#include "connector/kafka/source/watcher.h"

#include "base/clock.h"
#include "base/thread.h"

#include <stdlib.h>

#define SURVEY_INTERVAL_MS 1000
#define RETRY_MS 200
#define REPLY_POLL_MS 10
#define PARTING_MIRROR_MS 3000
/* The brokers take a while to make room for the first group that they see. */
#define MIRROR_PATIENCE_MS 10000

struct watcher {
    const struct topic_options *options;
    struct slots slots;
    const struct bell *bell;
    struct warner warner;
    struct kafka_client *client;
    struct thread thread;
    rd_kafka_queue_t *replies;
    uint64_t position_in_flight;     /* or 0 */
    int64_t mirror_failing_since_ms; /* or 0 */
    bool has_warned;

    struct monitor monitor; /* for the rest */
    struct survey latest;   /* its number is 0 once it is taken */
    uint64_t surveys_begun;
    int64_t survey_due_ms;
    bool has_reached_topic; /* in the last survey */

    struct buffer position;
    uint64_t positions_given, positions_mirrored;
    int64_t mirror_due_ms;
    bool is_refused; /* by the group, and not just for now */
};

static void warn_of_mirror(struct watcher *watcher, rd_kafka_resp_err_t code)
{
    int64_t now_ms = clock_steady_ms();
    if (!watcher->mirror_failing_since_ms)
        watcher->mirror_failing_since_ms = now_ms;
    if (watcher->has_warned ||
        (!watcher->is_refused && now_ms - watcher->mirror_failing_since_ms < MIRROR_PATIENCE_MS))
        return;
    watcher->has_warned = true;
    struct error warning;
    kafka_fail(watcher->client, code, NULL, &warning, "cannot mirror offsets to the group \"%s\"",
               excerpt_of(slice_of(watcher->options->group)).text);
    error_set_hint(&warning, "only tools that show lag are affected; group_id must name a group "
                             "that Pawl may use, and that no consumer has joined");
    monitor_leave(&watcher->monitor);
    warner_tell(watcher->warner, &warning);
    monitor_enter(&watcher->monitor);
}

static void end_commit(struct watcher *watcher, rd_kafka_resp_err_t code)
{
    watcher->is_refused = code && kafka_error_kind(code) != ERROR_IO;
    if (code)
        warn_of_mirror(watcher, code);
    else
        watcher->mirror_failing_since_ms = 0;
    if (!code || watcher->is_refused)
        watcher->positions_mirrored = watcher->position_in_flight;
    watcher->position_in_flight = 0;
    watcher->mirror_due_ms = code ? clock_steady_ms() + RETRY_MS : 0;
    monitor_notify(&watcher->monitor);
}

/* As a consumer: the admin call for this aborts the process if the coordinator goes meanwhile. */
static void begin_commit(struct watcher *watcher)
{
    const struct kafka_library *library = &watcher->client->library;
    rd_kafka_topic_partition_list_t *offsets = library->topic_partition_list_new(1);
    struct reader entries = reader_of(buffer_slice(&watcher->position));
    for (struct bookmark bookmark; bookmark_load(&entries, &bookmark);) {
        if (slots_cover(&watcher->slots, (size_t)bookmark.partition))
            library->topic_partition_list_add(offsets, watcher->options->topic, bookmark.partition)
                ->offset = bookmark.offset;
    }
    watcher->position_in_flight = watcher->positions_given;
    rd_kafka_resp_err_t code =
        offsets->cnt
            ? library->commit_queue(watcher->client->handle, offsets, watcher->replies, NULL, NULL)
            : RD_KAFKA_RESP_ERR_NO_ERROR;
    if (code || !offsets->cnt)
        end_commit(watcher, code);
    library->topic_partition_list_destroy(offsets);
}

static void mirror(struct watcher *watcher)
{
    const struct kafka_library *library = &watcher->client->library;
    watcher->mirror_due_ms = clock_steady_ms() + REPLY_POLL_MS;
    rd_kafka_event_t *reply = library->queue_poll(watcher->replies, 0);
    if (reply) {
        end_commit(watcher, library->event_error(reply));
        library->event_destroy(reply);
    } else if (!watcher->position_in_flight) {
        begin_commit(watcher);
    }
}

/* Leaves the monitor while it waits. */
static void look(struct watcher *watcher)
{
    uint64_t number = ++watcher->surveys_begun;
    watcher->survey_due_ms = INT64_MAX;
    monitor_leave(&watcher->monitor);
    struct survey survey;
    survey_take(watcher->client, watcher->options->topic, &watcher->slots, &survey);
    survey.number = number;
    monitor_enter(&watcher->monitor);
    buffer_free(&watcher->latest.ranges);
    watcher->latest = survey;
    watcher->has_reached_topic = survey.topic.exists;
    bool may_pass_soon = survey.topic.exists && survey.failure.kind != ERROR_NONE;
    int64_t due_ms = clock_steady_ms() + (may_pass_soon ? RETRY_MS : SURVEY_INTERVAL_MS);
    watcher->survey_due_ms = MIN(watcher->survey_due_ms, due_ms);
    monitor_notify(&watcher->monitor);
    bell_ring(watcher->bell);
}

static bool can_mirror(const struct watcher *watcher)
{
    return watcher->has_reached_topic && watcher->positions_mirrored < watcher->positions_given;
}

static void *run(void *argument)
{
    struct watcher *watcher = argument;
    monitor_enter(&watcher->monitor);
    while (!kafka_client_is_stopping(watcher->client)) {
        int64_t now_ms = clock_steady_ms();
        int64_t mirror_due_ms = can_mirror(watcher) ? watcher->mirror_due_ms : INT64_MAX;
        if (watcher->survey_due_ms <= now_ms)
            look(watcher);
        else if (mirror_due_ms <= now_ms)
            mirror(watcher);
        else
            (void)monitor_wait_until(&watcher->monitor, MIN(watcher->survey_due_ms, mirror_due_ms));
    }
    monitor_leave(&watcher->monitor);
    return NULL;
}

struct watcher *watcher_open(const struct topic_options *options, const struct slots *slots,
                             struct kafka_client *client, const struct bell *bell,
                             struct warner warner, struct error *error)
{
    struct watcher *watcher = calloc(1, sizeof *watcher);
    if (!watcher)
        return FAIL_MEMORY_NULL(error);
    watcher->options = options;
    watcher->slots = *slots;
    watcher->bell = bell;
    watcher->warner = warner;
    monitor_init(&watcher->monitor);
    watcher->client = client;
    watcher->replies = client->library.queue_new(client->handle);
    if (thread_start(&watcher->thread, THREAD_STACK_BYTES, run, watcher, error))
        return watcher;
    watcher_close(watcher);
    return NULL;
}

void watcher_await_mirror(struct watcher *watcher)
{
    int64_t deadline_ms = clock_steady_ms() + PARTING_MIRROR_MS;
    monitor_enter(&watcher->monitor);
    while (can_mirror(watcher) && !watcher->is_refused &&
           monitor_wait_until(&watcher->monitor, deadline_ms))
        continue;
    monitor_leave(&watcher->monitor);
}

void watcher_close(struct watcher *watcher)
{
    if (!watcher)
        return;
    monitor_enter(&watcher->monitor);
    monitor_notify(&watcher->monitor);
    monitor_leave(&watcher->monitor);
    thread_join(&watcher->thread);
    watcher->client->library.queue_destroy(watcher->replies);
    buffer_free(&watcher->latest.ranges);
    buffer_free(&watcher->position);
    monitor_destroy(&watcher->monitor);
    free(watcher);
}

bool watcher_take(struct watcher *watcher, struct survey *survey)
{
    monitor_enter(&watcher->monitor);
    bool is_new = watcher->latest.number != 0;
    if (is_new) {
        *survey = watcher->latest;
        watcher->latest = (struct survey){0};
    }
    monitor_leave(&watcher->monitor);
    return is_new;
}

int64_t watcher_peek_end(struct watcher *watcher, size_t partition)
{
    monitor_enter(&watcher->monitor);
    const struct survey *survey = &watcher->latest;
    bool is_known = survey->failure.kind == ERROR_NONE && slots_cover(&watcher->slots, partition) &&
                    partition < BUFFER_COUNT(&survey->ranges, struct offset_range);
    int64_t end = is_known ? survey_range(survey, (int32_t)partition).end : 0;
    monitor_leave(&watcher->monitor);
    return end;
}

uint64_t watcher_hurry(struct watcher *watcher)
{
    int64_t due_ms = clock_steady_ms() + RETRY_MS;
    monitor_enter(&watcher->monitor);
    watcher->survey_due_ms = MIN(watcher->survey_due_ms, due_ms);
    uint64_t number = watcher->surveys_begun + 1;
    monitor_notify(&watcher->monitor);
    monitor_leave(&watcher->monitor);
    return number;
}

void watcher_mirror(struct watcher *watcher, struct slice position)
{
    if (!watcher->options->group || !position.size)
        return;
    monitor_enter(&watcher->monitor);
    /* Without the memory for it, this position is left out, and the next one takes its place. */
    buffer_clear(&watcher->position);
    buffer_put_slice(&watcher->position, position);
    watcher->positions_given++;
    monitor_notify(&watcher->monitor);
    monitor_leave(&watcher->monitor);
}
