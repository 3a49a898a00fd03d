/* A slot's news is text, since tools show it: the three numbers and the owner, with spaces between.
 */
#include "engine/cluster/survey.h"

#include "base/thread.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct surveyor {
    struct surveyor_config config;
    struct topic_name shuffle, results;
    struct thread thread;

    /* Only the thread's. The offsets are the slots', and then those of each input's partitions. */
    struct group_offset *offsets;
    int64_t *goals; /* by offset: where the partition ended at the first survey */
    size_t offset_count;
    bool has_goals;
    struct survey draft;

    struct monitor monitor; /* guards the rest */
    uint64_t asked, begun;
    bool is_stopping;
    struct survey latest;
};

void slot_news_write(const struct slot_news *news, struct buffer *out)
{
    buffer_printf(out, "%d %" PRIu64 " %" PRIu64 " %s", news->is_busy, news->sent_bytes,
                  news->received_bytes, news->owner);
}

static void read_news(struct slice text, struct slot_news *news)
{
    char line[MEMBER_LABEL_BYTES + 64] = "";
    char *rest;
    copy_bytes(line, text.data, MIN(text.size, sizeof line - 1));
    news->is_busy = strtoull(line, &rest, 10);
    news->sent_bytes = strtoull(rest, &rest, 10);
    news->received_bytes = strtoull(rest, &rest, 10);
    snprintf(news->owner, sizeof news->owner, "%s", rest + (*rest == ' '));
}

/* The offsets are of one moment, so equal sums mean that no row is on its way. */
static bool are_slots_at_rest(struct surveyor *surveyor)
{
    uint64_t on_the_way = 0;
    bool is_at_rest = true;
    for (size_t slot = 0; slot < surveyor->config.charter->slot_count; slot++) {
        struct slot_news *news = &surveyor->draft.slots[slot].news;
        read_news(surveyor->offsets[slot].text, news);
        surveyor->draft.slots[slot].lag = 0;
        on_the_way += news->sent_bytes - news->received_bytes;
        is_at_rest &= *news->owner && !news->is_busy;
    }
    return is_at_rest && !on_the_way;
}

static bool take(struct surveyor *surveyor, struct arena *arena, struct error *error)
{
    const struct charter *charter = surveyor->config.charter;
    struct membership *membership = surveyor->config.membership;
    struct survey *survey = &surveyor->draft;
    TRY(membership_read_offsets(membership, surveyor->offsets, surveyor->offset_count, arena,
                                error));
    survey->is_finished = are_slots_at_rest(surveyor);
    for (size_t i = charter->slot_count; i < surveyor->offset_count; i++) {
        const struct group_offset *input = &surveyor->offsets[i];
        int64_t read = MAX(input->offset, 0);
        int64_t end;
        TRY(membership_find_end(membership, input->topic, input->partition, &end, error));
        surveyor->goals[i] = surveyor->has_goals ? surveyor->goals[i] : end;
        survey->slots[(size_t)input->partition % charter->slot_count].lag +=
            (uint64_t)MAX(end - read, 0);
        survey->is_finished &= read >= surveyor->goals[i];
    }
    surveyor->has_goals = true;
    for (size_t target = 0; target < charter->target_count; target++)
        TRY(membership_find_end(membership, surveyor->results.text, (int32_t)target,
                                &survey->results_ends[target], error));
    return true;
}

static void *take_surveys(void *argument)
{
    struct surveyor *surveyor = argument;
    monitor_enter(&surveyor->monitor);
    while (!surveyor->is_stopping) {
        if (surveyor->begun == surveyor->asked) {
            monitor_wait(&surveyor->monitor);
            continue;
        }
        surveyor->begun = surveyor->asked;
        monitor_leave(&surveyor->monitor);
        struct arena arena = {0};
        struct error error;
        bool ok = take(surveyor, &arena, &error);
        arena_free(&arena);
        monitor_enter(&surveyor->monitor);
        if (ok) {
            surveyor->latest = surveyor->draft;
        } else {
            surveyor->latest.problem = error;
            surveyor->latest.is_finished = false;
        }
        surveyor->latest.number = surveyor->begun;
        monitor_notify(&surveyor->monitor);
        bell_ring(surveyor->config.bell);
    }
    monitor_leave(&surveyor->monitor);
    return NULL;
}

static bool list_offsets(struct surveyor *surveyor, struct error *error)
{
    const struct surveyor_config *config = &surveyor->config;
    size_t most = config->charter->slot_count;
    for (size_t i = 0; i < config->input_count; i++)
        most += config->inputs[i].partition_count;
    surveyor->offsets = calloc(most, sizeof *surveyor->offsets);
    surveyor->goals = calloc(most, sizeof *surveyor->goals);
    if (!surveyor->offsets || !surveyor->goals)
        return FAIL_MEMORY(error);
    struct input_topic shuffle = {surveyor->shuffle.text, config->charter->slot_count};
    for (size_t i = 0; i <= config->input_count; i++) {
        const struct input_topic *topic = i ? &config->inputs[i - 1] : &shuffle;
        for (size_t partition = 0; partition < topic->partition_count; partition++)
            surveyor->offsets[surveyor->offset_count++] =
                (struct group_offset){topic->name, .partition = (int32_t)partition};
    }
    return true;
}

struct surveyor *surveyor_start(const struct surveyor_config *config, struct error *error)
{
    struct surveyor *surveyor = calloc(1, sizeof *surveyor);
    if (!surveyor)
        return FAIL_MEMORY_NULL(error);
    surveyor->config = *config;
    surveyor->shuffle = site_topic(config->site, TOPIC_SHUFFLE);
    surveyor->results = site_topic(config->site, TOPIC_RESULTS);
    monitor_init(&surveyor->monitor);
    if (list_offsets(surveyor, error) &&
        thread_start(&surveyor->thread, THREAD_STACK_BYTES, take_surveys, surveyor, error))
        return surveyor;
    surveyor_stop(surveyor);
    return NULL;
}

void surveyor_stop(struct surveyor *surveyor)
{
    if (!surveyor)
        return;
    monitor_enter(&surveyor->monitor);
    surveyor->is_stopping = true;
    monitor_notify(&surveyor->monitor);
    monitor_leave(&surveyor->monitor);
    thread_join(&surveyor->thread);
    monitor_destroy(&surveyor->monitor);
    free(surveyor->offsets);
    free(surveyor->goals);
    free(surveyor);
}

uint64_t surveyor_ask(struct surveyor *surveyor)
{
    monitor_enter(&surveyor->monitor);
    uint64_t number = surveyor->asked = surveyor->begun + 1;
    monitor_notify(&surveyor->monitor);
    monitor_leave(&surveyor->monitor);
    return number;
}

void surveyor_await(struct surveyor *surveyor, uint64_t number, int64_t deadline_ms,
                    struct survey *survey)
{
    monitor_enter(&surveyor->monitor);
    while (surveyor->latest.number < number && monitor_wait_until(&surveyor->monitor, deadline_ms))
        continue;
    *survey = surveyor->latest;
    monitor_leave(&surveyor->monitor);
}
