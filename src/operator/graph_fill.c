#include "operator/graph_fill.h"

#include "operator/call/call_stage.h"
#include "operator/graph_parts.h"

/* The filled relation whose rows the node takes, or NULL if they come from anywhere else. */
static const struct relation *filled_input_of(const struct graph *graph, const struct node *node,
                                              const bool *is_unfilled)
{
    size_t index = ((uintptr_t)node->input - (uintptr_t)graph->outputs) / sizeof(struct outlet);
    return index < graph->pipeline->relation_count && !is_unfilled[index]
               ? graph->pipeline->relations[index]
               : NULL;
}

void graph_run_filled(struct graph *graph, const bool *is_unfilled)
{
    struct stage *stage;
    for (size_t i = 0; (stage = stage_at(graph, i)); i++)
        stage->is_paused = is_unfilled[stage->owner->index];
    for (struct node *node = graph->last_node; node; node = node->earlier)
        node->is_shut =
            is_unfilled[node->relation->index] && filled_input_of(graph, node, is_unfilled);
}

/* A stage of a relation without a plan emits nothing by itself: it keeps a source's rows or
 * watermark, or a table that a program fills and no view reads. */
void graph_run_unfilled(struct graph *graph, const bool *is_unfilled, const struct relation *input)
{
    struct stage *stage;
    for (size_t i = 0; (stage = stage_at(graph, i)); i++)
        stage->is_paused = !is_unfilled[stage->owner->index] && stage->owner->plan;
    bool is_replay = input && !relation_is_stored(input);
    for (struct node *node = graph->last_node; node; node = node->earlier) {
        const struct relation *from = filled_input_of(graph, node, is_unfilled);
        if (is_unfilled[node->relation->index])
            node->is_shut = from && from != input;
        else
            node->is_shut = !is_replay || (node->stage && node->stage->is_paused);
    }
}

void graph_rewind_time(struct graph *graph, const bool *is_unfilled)
{
    for (size_t i = 0; i < graph->pipeline->relation_count; i++) {
        if (graph->timekeepers[i] && graph->pipeline->relations[i]->kind == RELATION_SOURCE)
            watermark_rewind(graph->timekeepers[i]);
    }
    const struct mailroom *mailroom;
    for (size_t i = 0; (mailroom = graph_mailroom(graph, i)); i++) {
        if (mailroom->plan && !is_unfilled[mailroom->relation->index] &&
            call_stage_relay(mailroom->stage))
            watermark_rewind(call_stage_relay(mailroom->stage));
    }
}

const struct outlet *graph_output(const struct graph *graph, const struct relation *relation)
{
    return &graph->outputs[relation->index];
}
