/* Makes a graph: for each kind of relation, what stands before and after its plan. */
#include "operator/builder.h"
#include "operator/materialize.h"
#include "operator/merge.h"
#include "operator/survivor.h"

#include <stdlib.h>

uint32_t graph_space_count(const struct relation *relation)
{
    uint32_t count = FIXED_SPACES + (relation->plan ? builder_count_spaces(relation->plan) : 0);
    if (relation->kind == RELATION_HANDLER)
        return count + HANDLER_SPACES;
    /* Each INSERT may need a survivor stage. */
    if (relation->plan && (relation->kind == RELATION_TABLE || relation->kind == RELATION_SINK))
        return count + (uint32_t)relation->plan->input_count;
    if (relation->kind == RELATION_MATERIALIZED_VIEW)
        return count + survivor_is_needed(relation->plan);
    return count + (relation->kind == RELATION_REJECTS);
}

static bool add_table(struct builder *builder, struct outlet *input)
{
    struct outlet *output = &builder->graph->outputs[builder->relation->index];
    struct stage_config config = builder_table_stage(builder, input == output ? NULL : output);
    return builder_add_stage(builder, input, materialize_create(&config, builder->error));
}

static bool build_view(struct builder *builder)
{
    const struct plan *plan = builder->relation->plan;
    struct outlet *output = &builder->graph->outputs[builder->relation->index];
    if (plan->kind == PLAN_AGGREGATE)
        return builder_add_plan(builder, plan, output);
    /* Rows that never change go straight on to their readers, as well as to the table. */
    struct outlet *rows = plan->changing ? builder_new_outlet(builder) : output;
    return rows && builder_add_plan(builder, plan, rows) &&
           builder_settle_key(builder, plan, &rows) && add_table(builder, rows);
}

static bool find_scattering(struct builder *builder, bool *is_scattered)
{
    struct graph *graph = builder->graph;
    bool *feeds_it = calloc(builder->relation->index + 1, sizeof *feeds_it);
    if (!feeds_it)
        return FAIL_MEMORY(builder->error);
    plan_mark_upstream(graph->pipeline, builder->relation, feeds_it);
    *is_scattered = graph->exchange != NULL;
    for (size_t i = 0; !*is_scattered && i <= builder->relation->index; i++)
        *is_scattered = feeds_it[i] && survivor_finds_join(graph->pipeline->relations[i]->plan);
    free(feeds_it);
    return true;
}

/* Makes the checked rows of a table's or sink's INSERT come out of an outlet. */
static bool build_insert(struct builder *builder, const struct plan *insert, struct outlet *output)
{
    struct outlet *unchecked = builder_new_outlet(builder);
    struct outlet *checked = builder_new_outlet(builder);
    bool is_scattered;
    struct layout layout;
    TRY(unchecked && checked && builder_add_plan(builder, insert, unchecked) &&
        builder_add_transform(builder, NULL, !insert->changing, unchecked, checked) &&
        find_scattering(builder, &is_scattered));
    if (survivor_is_needed_by(builder->relation, insert, is_scattered))
        TRY(layout_of_rows(builder->relation, &builder->graph->arena, &layout, builder->error) &&
            builder_add_survivor(builder, layout, &checked));
    else
        builder->next_space++;
    return builder_connect(builder, checked, output);
}

static bool build_table(struct builder *builder)
{
    struct graph *graph = builder->graph;
    const struct relation *table = builder->relation;
    struct outlet *output = &graph->outputs[table->index];
    size_t count = table->plan ? table->plan->input_count : 0;
    struct outlet *checked = ARENA_NEW(&graph->arena, struct outlet, count + 1);
    if (!checked)
        return FAIL_MEMORY(builder->error);
    struct outlet *rows = builder->given->table->layout->shape == TABLE_APPEND ? output : checked;
    for (size_t i = 0; i < count; i++)
        TRY(build_insert(builder, table->plan->inputs[i], table->key ? &checked[i] : rows));
    if (!table->key)
        return add_table(builder, rows);

    struct stage_config config = builder_table_stage(builder, output);
    struct stage *stage = merge_create(table, &config, builder->error);
    TRY(builder_keep_stage(builder, stage));
    graph->table_stages[table->index] = stage;
    for (size_t i = 0; i < count; i++)
        TRY(builder_feed(builder, &checked[i], stage, i));
    return true;
}

static bool build_handler(struct builder *builder)
{
    struct graph *graph = builder->graph;
    const struct relation *table = builder->relation;
    struct outlet *input = builder_new_outlet(builder);
    struct layout *layout = ARENA_NEW(&graph->arena, struct layout, 1);
    struct handler_config handler = {
        .relation = table, .code = builder->given->code, .ttl_ms = builder->given->state_ttl_ms};
    TRY(input && (layout || FAIL_MEMORY(builder->error)) &&
        layout_of_handler_input(table, &graph->arena, layout, builder->error) &&
        builder_add_plan(builder, table->plan, input) &&
        graph_watch_clocks(graph, table->plan, &handler.clocks, builder->error) &&
        (handler.mailroom = builder_add_mailroom(builder)));
    struct stage_config config = {
        .layout = layout,
        .space = builder->next_space,
        .lane_count = graph->lane_count,
        .output = &graph->outputs[table->index],
    };
    graph->timekeepers[table->index] = handler_create(&handler, &config, builder->error);
    return builder_add_stage(builder, input, graph->timekeepers[table->index]) &&
           add_table(builder, config.output);
}

static bool add_watermark(struct builder *builder, struct outlet *rows)
{
    struct graph *graph = builder->graph;
    const struct graph_relation *given = builder->given;
    struct stage **stage = &graph->timekeepers[builder->relation->index];
    *stage = watermark_create(builder->relation, given->event_time, given->watermark_us,
                              graph->lane_count, builder->error);
    return builder_add_stage(builder, rows, *stage);
}

static bool build_sink(struct builder *builder)
{
    struct graph *graph = builder->graph;
    const struct plan *inserts = builder->relation->plan;
    struct outlet *checked = builder_new_outlet(builder);
    TRY(checked);
    for (size_t i = 0; i < inserts->input_count; i++)
        TRY(build_insert(builder, inserts->inputs[i], checked));
    return builder_add_stage(builder, checked,
                             sink_stage_create(builder->relation, builder->given->sink,
                                               graph->lane_count, &graph->arena, builder->error));
}

static bool build_mirror(struct builder *builder)
{
    size_t index = builder->relation->index;
    struct stage_config config = builder_table_stage(builder, &builder->graph->outputs[index]);
    struct stage **mirror = &builder->graph->table_stages[index];
    *mirror = mirror_create(builder->relation, builder->given->mirror, &config, builder->error);
    return builder_keep_stage(builder, *mirror) &&
           graph_add_holder(builder->graph, *mirror, NULL, builder->relation, builder->error) &&
           (builder->given->event_time.column == NO_COLUMN ||
            add_watermark(builder, config.output));
}

static bool build_source(struct builder *builder)
{
    struct outlet *entrance = &builder->graph->entrances[builder->relation->index];
    struct outlet *rows = &builder->graph->outputs[builder->relation->index];
    if (builder->given->table)
        TRY((rows = builder_new_outlet(builder)) && add_table(builder, rows));
    TRY(builder->given->event_time.column == NO_COLUMN || add_watermark(builder, rows));
    return builder->relation->generated ? builder_add_transform(builder, NULL, true, entrance, rows)
                                        : builder_connect(builder, entrance, rows);
}

static bool learn_from(struct stage *next, void *context)
{
    struct stage *stage = context;
    next->follows_stage = true;
    stage->leads_to_timers |= next->leads_to_timers;
    stage->needs_order |= stage->type->passes_order_on && next->needs_order;
    stage->shows_order |= stage->type->passes_order_on && next->shows_order;
    return false;
}

struct graph *graph_create(const struct pipeline_plan *pipeline,
                           const struct graph_relation *relations, struct switchboard *board,
                           struct exchange *exchange, size_t lane_count, struct error *error)
{
    struct graph *graph = calloc(1, sizeof *graph);
    if (!graph)
        return FAIL_MEMORY_NULL(error);
    graph->pipeline = pipeline;
    graph->exchange = exchange;
    graph->lane_count = lane_count;
    graph->timekeepers = ARENA_NEW(&graph->arena, struct stage *, pipeline->relation_count);
    graph->entrances = ARENA_NEW(&graph->arena, struct outlet, pipeline->relation_count);
    graph->outputs = ARENA_NEW(&graph->arena, struct outlet, pipeline->relation_count);
    graph->table_stages = ARENA_NEW(&graph->arena, struct stage *, pipeline->relation_count);
    bool ok = ((graph->entrances && graph->outputs && graph->table_stages && graph->timekeepers) ||
               FAIL_MEMORY(error)) &&
              (graph->lanes = lanes_create(lane_count, error));
    for (size_t lane = 0; ok && exchange && lane < lane_count; lane++)
        graph->lanes[lane].slot_count = exchange->slots.total;
    for (size_t i = 0; ok && i < pipeline->relation_count; i++) {
        struct builder builder = {graph,
                                  pipeline->relations[i],
                                  &relations[i],
                                  board,
                                  relations[i].first_space + FIXED_SPACES,
                                  0,
                                  error};
        if (builder.relation->is_captured)
            ok = !builder.relation->is_mirrored || build_mirror(&builder);
        else if (builder.relation->kind == RELATION_SINK)
            ok = builder.relation->sink.copied || build_sink(&builder);
        else if (builder.relation->kind == RELATION_SOURCE)
            ok = build_source(&builder);
        else if (builder.relation->kind == RELATION_MATERIALIZED_VIEW)
            ok = build_view(&builder);
        else if (builder.relation->kind == RELATION_TABLE)
            ok = build_table(&builder);
        else if (builder.relation->kind == RELATION_HANDLER)
            ok = build_handler(&builder);
    }
    for (size_t i = BUFFER_COUNT(&graph->stages, struct stage *); ok && i-- > 0;) {
        struct stage *stage = BUFFER_ITEMS(&graph->stages, struct stage *)[i];
        flow_find_stage(stage->config.output, learn_from, stage);
    }
    if (ok && exchange)
        graph_find_timed_stages(graph);
    if (!ok)
        graph_destroy(graph);
    return ok ? graph : NULL;
}
