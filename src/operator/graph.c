#include "operator/graph_parts.h"

#include <stdlib.h>

void graph_destroy(struct graph *graph)
{
    if (!graph)
        return;
    for (size_t i = 0; stage_at(graph, i); i++)
        stage_destroy(stage_at(graph, i));
    for (size_t i = 0; i < BUFFER_COUNT(&graph->transforms, struct transform *); i++)
        transform_destroy(BUFFER_ITEMS(&graph->transforms, struct transform *)[i]);
    buffer_free(&graph->stages);
    buffer_free(&graph->mailrooms);
    buffer_free(&graph->holders);
    buffer_free(&graph->transforms);
    buffer_free(&graph->one_row_outlets);
    lanes_destroy(graph->lanes, graph->lane_count);
    arena_free(&graph->arena);
    free(graph);
}

struct lane *graph_lane(struct graph *graph, size_t lane)
{
    return &graph->lanes[lane];
}

const struct outlet *graph_entrance(const struct graph *graph, const struct relation *source)
{
    return &graph->entrances[source->index];
}

struct stage *graph_watermark(const struct graph *graph, const struct relation *source)
{
    return graph->timekeepers[source->index];
}

struct stage *graph_table_stage(const struct graph *graph, const struct relation *table)
{
    return graph->table_stages[table->index];
}

struct mailroom *graph_mailroom(const struct graph *graph, size_t index)
{
    return graph && index < BUFFER_COUNT(&graph->mailrooms, struct mailroom *)
               ? BUFFER_ITEMS(&graph->mailrooms, struct mailroom *)[index]
               : NULL;
}

size_t graph_lane_bytes(const struct graph *graph, size_t lane)
{
    size_t bytes = 0;
    for (size_t i = 0; stage_at(graph, i); i++)
        bytes += stage_inbox_bytes(stage_at(graph, i), lane);
    return bytes;
}

size_t graph_settled_bytes(const struct graph *graph)
{
    return graph->settled_bytes;
}

static void forget_lane(struct graph *graph, size_t lane)
{
    struct stage *stage;
    for (size_t i = 0; (stage = stage_at(graph, i)); i++) {
        if (stage->type->forget && !stage->is_paused)
            stage->type->forget(stage, lane);
    }
}

void graph_discard(struct graph *graph, size_t lane)
{
    for (size_t i = 0; stage_at(graph, i); i++)
        stage_discard(stage_at(graph, i), lane);
    forget_lane(graph, lane);
}

int64_t graph_due_us(const struct graph *graph)
{
    int64_t earliest_us = graph_hold_has_moved(graph) ? INT64_MIN : INT64_MAX;
    const struct stage *stage;
    for (size_t i = 0; (stage = stage_at(graph, i)); i++) {
        int64_t due_us =
            stage->type->due_us && !stage->is_paused ? stage->type->due_us(stage) : INT64_MAX;
        earliest_us = MIN(earliest_us, due_us);
    }
    return earliest_us;
}

bool graph_settle(struct graph *graph, struct store *store, struct pool *pool, int64_t now_us,
                  struct error *error)
{
    for (size_t lane = 0; lane < graph->lane_count; lane++)
        graph->lanes[lane].now_us = now_us;
    lane_enter_slot_of(graph->lanes, 0);
    struct batch one_row = {.selected = selection_first(1)};
    for (size_t i = 0; i < BUFFER_COUNT(&graph->one_row_outlets, struct outlet *); i++)
        TRY(flow_push(BUFFER_ITEMS(&graph->one_row_outlets, struct outlet *)[i], graph->lanes,
                      &one_row, &(uint64_t){0}, error));
    buffer_free(&graph->one_row_outlets);

    graph->settled_bytes = 0;
    for (size_t i = 0; stage_at(graph, i); i++) {
        if (stage_at(graph, i)->is_paused)
            continue;
        TRY(!graph->exchange || exchange_items(graph->exchange, stage_at(graph, i), error));
        for (size_t lane = 0; lane < graph->lane_count; lane++)
            graph->settled_bytes += stage_inbox_bytes(stage_at(graph, i), lane);
        TRY(stage_run(stage_at(graph, i), store, pool, graph->lanes, error));
        graph_note_hold(graph, stage_at(graph, i));
    }
    if (graph->exchange)
        exchange_end_step(graph->exchange);
    for (size_t lane = 0; lane < graph->lane_count; lane++) {
        forget_lane(graph, lane);
        TRY(held_apply(&graph->lanes[lane].held_notes, store, error));
    }
    return true;
}
