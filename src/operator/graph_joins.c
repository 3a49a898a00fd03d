#include "operator/graph_joins.h"

#include "operator/graph_parts.h"
#include "operator/join/join.h"

bool graph_open_joins(struct graph *graph, struct store *store, size_t lane_bytes,
                      struct error *error)
{
    struct slots slots = graph->exchange ? graph->exchange->slots : SOLE_SLOT;
    struct stage *stage;
    for (size_t i = 0; (stage = stage_at(graph, i)); i++)
        TRY(!stage_is_join(stage) ||
            join_open(stage, store, &slots, graph->lanes, lane_bytes, error));
    return true;
}

/* Working on an earlier one could only add to this one. */
static struct stage *last_with_backlog(const struct graph *graph)
{
    for (size_t i = BUFFER_COUNT(&graph->stages, struct stage *); i-- > 0;) {
        struct stage *stage = stage_at(graph, i);
        if (stage_is_join(stage) && !stage->is_paused && join_has_backlog(stage))
            return stage;
    }
    return NULL;
}

bool graph_has_backlog(const struct graph *graph)
{
    return graph && last_with_backlog(graph);
}

void graph_resume_backlog(struct graph *graph)
{
    struct stage *join = last_with_backlog(graph);
    if (join)
        join_resume(join);
}
