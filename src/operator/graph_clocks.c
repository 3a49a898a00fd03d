/* Finds what tells a stage how far event time has got: the sources and calls that feed it, and the
 * stages on the way that hold rows back. */
#include "operator/call/call_stage.h"
#include "operator/graph_parts.h"

static struct holder *holder_at(const struct graph *graph, size_t index)
{
    return index < BUFFER_COUNT(&graph->holders, struct holder *)
               ? BUFFER_ITEMS(&graph->holders, struct holder *)[index]
               : NULL;
}

bool graph_add_holder(struct graph *graph, const struct stage *stage, const struct plan *plan,
                      const struct relation *source, struct error *error)
{
    if (!stage->type->hold_us)
        return true;
    struct holder *holder = ARENA_NEW(&graph->arena, struct holder, 1);
    if (!holder)
        return FAIL_MEMORY(error);
    *holder = (struct holder){stage, plan, source, .hold = {NO_WATERMARK, NO_WATERMARK}};
    buffer_put_pointer(&graph->holders, holder);
    return buffer_check(&graph->holders, error);
}

void graph_note_hold(struct graph *graph, const struct stage *stage)
{
    struct holder *holder;
    for (size_t i = 0; stage->type->hold_us && (holder = holder_at(graph, i)); i++) {
        if (holder->stage == stage && holder->is_watched)
            holder->hold = (struct time_hold){stage->type->hold_us(stage), holder->hold.until_us};
    }
}

bool graph_hold_has_moved(const struct graph *graph)
{
    const struct holder *holder;
    for (size_t i = 0; (holder = holder_at(graph, i)); i++) {
        if (holder->is_watched && !holder->stage->is_paused &&
            holder->stage->type->hold_us(holder->stage) > holder->hold.until_us)
            return true;
    }
    return false;
}

static void list_holders(struct graph *graph, const struct plan *plan,
                         const struct relation *source, struct clocks *clocks)
{
    struct holder *holder;
    for (size_t i = 0; (holder = holder_at(graph, i)); i++) {
        if (holder->plan == plan && holder->source == source) {
            holder->is_watched = true;
            clocks->holds[clocks->hold_count++] = &holder->hold;
        }
    }
}

static void list_relay(const struct graph *graph, const struct plan *call, struct clocks *clocks)
{
    const struct mailroom *mailroom;
    for (size_t i = 0; (mailroom = graph_mailroom(graph, i)); i++) {
        if (mailroom->plan == call && call_stage_relay(mailroom->stage))
            clocks->watermarks[clocks->watermark_count++] = call_stage_relay(mailroom->stage);
    }
}

/* Walks up to the sources, but not past a call, whose relay stands in for all that feeds it. The
 * relations that the plan itself scans are marked. */
static void list_in_plan(struct graph *graph, const struct plan *plan, bool *marked,
                         struct clocks *clocks)
{
    if (plan->kind == PLAN_CALL) {
        list_relay(graph, plan, clocks);
        return;
    }
    if (plan->kind == PLAN_SCAN)
        marked[plan->relation->index] = true;
    list_holders(graph, plan, NULL, clocks);
    for (size_t i = 0; i < plan->input_count; i++)
        list_in_plan(graph, plan->inputs[i], marked, clocks);
}

bool graph_list_clocks(struct graph *graph, const struct plan *plan, struct clocks *clocks,
                       struct error *error)
{
    size_t count = graph->pipeline->relation_count;
    bool *feeds_it = ARENA_NEW(&graph->arena, bool, count);
    *clocks = (struct clocks){
        .watermarks = ARENA_NEW(&graph->arena, struct stage *,
                                count + BUFFER_COUNT(&graph->mailrooms, struct mailroom *)),
        .holds = ARENA_NEW(&graph->arena, const struct time_hold *,
                           count + BUFFER_COUNT(&graph->holders, struct holder *)),
    };
    if (!feeds_it || !clocks->watermarks || !clocks->holds)
        return FAIL_MEMORY(error);
    list_in_plan(graph, plan, feeds_it, clocks);
    for (size_t i = count; i-- > 0;) {
        const struct relation *relation = graph->pipeline->relations[i];
        if (feeds_it[i] && relation->plan)
            list_in_plan(graph, relation->plan, feeds_it, clocks);
        if (!feeds_it[i] || !graph->timekeepers[i])
            continue;
        if (relation->kind == RELATION_HANDLER) {
            clocks->holds[clocks->hold_count++] = handler_watch(graph->timekeepers[i]);
        } else {
            clocks->watermarks[clocks->watermark_count++] = graph->timekeepers[i];
            list_holders(graph, NULL, relation, clocks);
        }
    }
    return true;
}

static void watch_calls(const struct graph *graph, const struct plan *plan)
{
    const struct mailroom *mailroom;
    for (size_t i = 0; plan->kind == PLAN_CALL && (mailroom = graph_mailroom(graph, i)); i++) {
        if (mailroom->plan == plan)
            call_stage_watch(mailroom->stage);
    }
    for (size_t i = 0; i < plan->input_count; i++)
        watch_calls(graph, plan->inputs[i]);
}

bool graph_watch_clocks(struct graph *graph, const struct plan *plan, struct clocks *clocks,
                        struct error *error)
{
    size_t count = graph->pipeline->relation_count;
    bool *feeds_it = ARENA_NEW(&graph->arena, bool, count);
    if (!feeds_it)
        return FAIL_MEMORY(error);
    watch_calls(graph, plan);
    plan_mark_scanned(plan, feeds_it);
    for (size_t i = count; i-- > 0;) {
        const struct plan *upstream = graph->pipeline->relations[i]->plan;
        if (feeds_it[i] && upstream) {
            watch_calls(graph, upstream);
            plan_mark_scanned(upstream, feeds_it);
        }
    }
    return graph_list_clocks(graph, plan, clocks, error);
}
