/* Event time in a cluster goes from stage to stage, behind the rows. A stage that takes rows from
 * all slots has got as far as the slowest of them has told it, and passes that on, less what it
 * holds. */
#include "operator/graph_parts.h"

static bool mark_timed(struct stage *stage, void *context)
{
    (void)context;
    stage->is_timed = true;
    return false;
}

static bool is_timed_source(const struct graph *graph, size_t index)
{
    return graph->timekeepers[index] && graph->pipeline->relations[index]->kind == RELATION_SOURCE;
}

void graph_find_timed_stages(struct graph *graph)
{
    struct stage *stage;
    for (size_t i = 0; i < graph->pipeline->relation_count; i++) {
        if (is_timed_source(graph, i))
            flow_find_stage(&graph->entrances[i], mark_timed, NULL);
    }
    for (size_t i = 0; (stage = stage_at(graph, i)); i++) {
        stage->time = (struct shared_time){NO_WATERMARK, NO_WATERMARK, NO_WATERMARK, NO_WATERMARK};
        if (stage->is_timed)
            flow_find_stage(stage->config.output, mark_timed, NULL);
    }
}

struct stage *graph_next_timed_stage(const struct graph *graph, size_t *cursor)
{
    struct stage *stage;
    while ((stage = stage_at(graph, (*cursor)++)) &&
           !(stage->is_timed && stage->leads_to_timers && stage->type->codec))
        continue;
    return stage;
}

static bool lower(struct stage *stage, void *time_us)
{
    stage->time.local_us = MIN(stage->time.local_us, *(const int64_t *)time_us);
    return false;
}

void graph_find_local_times(struct graph *graph, const int64_t *watermarks_us)
{
    struct stage *stage;
    for (size_t i = 0; (stage = stage_at(graph, i)); i++)
        stage->time.local_us = INT64_MAX;
    for (size_t i = 0; i < graph->pipeline->relation_count; i++) {
        if (is_timed_source(graph, i))
            flow_find_stage(&graph->entrances[i], lower, &(int64_t){watermarks_us[i]});
    }
    for (size_t i = 0; (stage = stage_at(graph, i)); i++) {
        if (!stage->is_timed || !stage->leads_to_timers)
            continue;
        struct shared_time *time = &stage->time;
        /* Without a codec, it gets only this member's rows. */
        if (!stage->type->codec && time->local_us < INT64_MAX)
            time->received_us = MAX(time->received_us, time->local_us);
        int64_t passed_us = stage->type->codec ? time->received_us : time->local_us;
        int64_t hold_us = stage->type->hold_us ? stage->type->hold_us(stage) : INT64_MAX;
        flow_find_stage(stage->config.output, lower, &(int64_t){MIN(passed_us, hold_us)});
    }
}
