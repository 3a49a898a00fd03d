#include "operator/graph.h"

#include "operator/aggregate.h"
#include "operator/materialize.h"
#include "operator/merge.h"

#include <stdlib.h>

struct graph {
    const struct pipeline_plan *pipeline;
    struct arena arena;
    struct lane *lanes;
    size_t lane_count;
    struct outlet *entrances, *outputs; /* by relation */
    struct stage **table_stages;        /* by relation; for stored tables and mirrors */
    struct stage **timekeepers;         /* by relation; a source's watermark, or a handler */
    struct buffer stages;               /* each after those that feed it */
    struct buffer transforms;
    struct buffer one_row_outlets; /* of new views, until they have had their row */
    size_t settled_bytes;
};

/* Building one relation. */
struct builder {
    struct graph *graph;
    const struct relation *relation;
    const struct graph_relation *given;
    uint32_t next_space;
    struct error *error;
};

static uint32_t spaces_in(const struct plan *plan)
{
    uint32_t count = plan->kind == PLAN_AGGREGATE ? 1 + aggregate_extra_spaces(plan) : 0;
    for (size_t i = 0; i < plan->input_count; i++)
        count += spaces_in(plan->inputs[i]);
    return count;
}

uint32_t graph_space_count(const struct relation *relation)
{
    return HELD_SPACE + 1 + (relation->plan ? spaces_in(relation->plan) : 0) +
           (relation->kind == RELATION_HANDLER ? HANDLER_SPACES : 0);
}

static struct node *add_node(struct builder *builder, struct outlet *input)
{
    struct node *node = ARENA_NEW(&builder->graph->arena, struct node, 1);
    if (!node)
        return FAIL_MEMORY_NULL(builder->error);
    struct node **link = &input->first;
    while (*link)
        link = &(*link)->next;
    return *link = node;
}

static bool connect(struct builder *builder, struct outlet *input, struct outlet *output)
{
    struct node *node = add_node(builder, input);
    TRY(node);
    node->output = output;
    return true;
}

static bool feed(struct builder *builder, struct outlet *input, struct stage *stage, size_t port)
{
    struct node *node = add_node(builder, input);
    TRY(node);
    node->stage = stage;
    node->port = port;
    return true;
}

/* The stage comes after all that were kept before. */
static bool keep_stage(struct builder *builder, struct stage *stage)
{
    TRY(stage);
    buffer_put_pointer(&builder->graph->stages, stage);
    if (buffer_check(&builder->graph->stages, builder->error))
        return true;
    stage_destroy(stage);
    return false;
}

static bool add_stage(struct builder *builder, struct outlet *input, struct stage *stage)
{
    return keep_stage(builder, stage) && feed(builder, input, stage, 0);
}

/* Without a plan, it does to the relation's rows what its CREATE TABLE says. */
static struct transform *create_transform(const struct builder *builder, const struct plan *plan)
{
    if (plan)
        return transform_create(plan, builder->error);
    return builder->relation->generated
               ? transform_create_generator(builder->relation, builder->error)
               : transform_create_guard(builder->relation->schema, builder->error);
}

static bool add_transform(struct builder *builder, const struct plan *plan, bool is_final,
                          struct outlet *input, struct outlet *output)
{
    struct graph *graph = builder->graph;
    struct node *node = add_node(builder, input);
    TRY(node);
    node->output = output;
    node->is_final = is_final;
    node->relation = builder->relation;
    node->held = builder->given->held;
    node->transforms = ARENA_NEW(&graph->arena, struct transform *, graph->lane_count);
    if (!node->transforms ||
        !buffer_reserve(&graph->transforms, graph->lane_count * sizeof(struct transform *)))
        return FAIL_MEMORY(builder->error);
    for (size_t lane = 0; lane < graph->lane_count; lane++) {
        TRY(node->transforms[lane] = create_transform(builder, plan));
        buffer_put_pointer(&graph->transforms, node->transforms[lane]);
    }
    return true;
}

static struct outlet *new_outlet(struct builder *builder)
{
    struct outlet *outlet = ARENA_NEW(&builder->graph->arena, struct outlet, 1);
    return outlet ? outlet : FAIL_MEMORY_NULL(builder->error);
}

/* The configuration of the stage that fills the relation's own table. */
static struct stage_config table_stage(const struct builder *builder, struct outlet *output)
{
    return (struct stage_config){
        .layout = builder->given->table ? builder->given->table->layout : NULL,
        .space = builder->given->first_space + ROWS_SPACE,
        .lane_count = builder->graph->lane_count,
        .table = builder->given->table,
        .output = output,
        .held = builder->given->held,
    };
}

static bool add_aggregate(struct builder *builder, const struct plan *plan, struct outlet *input,
                          struct outlet *output)
{
    struct stage_config config = table_stage(builder, output);
    uint32_t first_space = builder->next_space;
    builder->next_space += 1 + aggregate_extra_spaces(plan);
    if (plan != builder->relation->plan || builder->relation->kind == RELATION_HANDLER) {
        struct layout *layout = ARENA_NEW(&builder->graph->arena, struct layout, 1);
        TRY(layout ? layout_of_plan(plan, &builder->graph->arena, layout, builder->error)
                   : FAIL_MEMORY(builder->error));
        config.layout = layout;
        config.space = first_space;
        config.table = NULL;
    }
    struct stage *stage = aggregate_create(plan, &config, first_space + 1, builder->error);
    return add_stage(builder, input, stage) &&
           (!builder->given->is_new || aggregate_prime(stage, builder->error));
}

/* Makes a plan's rows come out of an outlet. */
static bool build(struct builder *builder, const struct plan *plan, struct outlet *output)
{
    struct graph *graph = builder->graph;
    if (plan->kind == PLAN_SCAN)
        return connect(builder, &graph->outputs[plan->relation->index], output);
    if (plan->kind == PLAN_ONE_ROW) {
        if (builder->given->is_new)
            buffer_put_pointer(&graph->one_row_outlets, output);
        return buffer_check(&graph->one_row_outlets, builder->error);
    }
    struct outlet *input = plan->kind == PLAN_UNION ? output : new_outlet(builder);
    TRY(input);
    for (size_t i = 0; i < plan->input_count; i++)
        TRY(build(builder, plan->inputs[i], input));
    if (plan->kind == PLAN_AGGREGATE)
        return add_aggregate(builder, plan, input, output);
    return plan->kind == PLAN_UNION || add_transform(builder, plan, !plan->changing, input, output);
}

static bool add_table(struct builder *builder, struct outlet *input)
{
    struct outlet *output = &builder->graph->outputs[builder->relation->index];
    struct stage_config config = table_stage(builder, input == output ? NULL : output);
    return add_stage(builder, input, materialize_create(&config, builder->error));
}

static bool build_view(struct builder *builder)
{
    const struct plan *plan = builder->relation->plan;
    struct outlet *output = &builder->graph->outputs[builder->relation->index];
    if (plan->kind == PLAN_AGGREGATE)
        return build(builder, plan, output);
    /* Rows that never change go straight on to their readers, as well as to the table. */
    struct outlet *rows = plan->changing ? new_outlet(builder) : output;
    return rows && build(builder, plan, rows) && add_table(builder, rows);
}

static bool build_table(struct builder *builder)
{
    struct graph *graph = builder->graph;
    const struct relation *table = builder->relation;
    struct outlet *output = &graph->outputs[table->index];
    size_t count = table->plan ? table->plan->input_count : 0;
    struct outlet *unchecked = ARENA_NEW(&graph->arena, struct outlet, count);
    struct outlet *checked = ARENA_NEW(&graph->arena, struct outlet, count + 1);
    if (!unchecked || !checked)
        return FAIL_MEMORY(builder->error);
    struct outlet *rows = builder->given->table->layout->shape == TABLE_APPEND ? output : checked;
    for (size_t i = 0; i < count; i++)
        TRY(build(builder, table->plan->inputs[i], &unchecked[i]) &&
            add_transform(builder, NULL, !table->plan->inputs[i]->changing, &unchecked[i],
                          table->key ? &checked[i] : rows));
    if (!table->key)
        return add_table(builder, rows);

    struct stage_config config = table_stage(builder, output);
    struct stage *stage = merge_create(table, &config, builder->error);
    TRY(keep_stage(builder, stage));
    graph->table_stages[table->index] = stage;
    for (size_t i = 0; i < count; i++)
        TRY(feed(builder, &checked[i], stage, i));
    return true;
}

static bool list_upstream(struct builder *builder, struct handler_config *handler)
{
    struct graph *graph = builder->graph;
    size_t count = builder->relation->index + 1;
    bool *feeds_it = ARENA_NEW(&graph->arena, bool, count);
    handler->watermarks = ARENA_NEW(&graph->arena, struct stage *, count);
    handler->handlers = ARENA_NEW(&graph->arena, struct stage *, count);
    if (!feeds_it || !handler->watermarks || !handler->handlers)
        return FAIL_MEMORY(builder->error);
    plan_mark_upstream(graph->pipeline, builder->relation, feeds_it);
    for (size_t i = count; i-- > 0;) {
        const struct relation *relation = graph->pipeline->relations[i];
        if (!feeds_it[i] || !graph->timekeepers[i])
            continue;
        if (relation->kind == RELATION_HANDLER)
            handler->handlers[handler->handler_count++] = graph->timekeepers[i];
        else
            handler->watermarks[handler->watermark_count++] = graph->timekeepers[i];
    }
    return true;
}

static bool build_handler(struct builder *builder)
{
    struct graph *graph = builder->graph;
    const struct relation *table = builder->relation;
    struct outlet *input = new_outlet(builder);
    struct layout *layout = ARENA_NEW(&graph->arena, struct layout, 1);
    struct handler_config handler = {
        .relation = table, .code = builder->given->code, .ttl_ms = builder->given->state_ttl_ms};
    TRY(input && (layout || FAIL_MEMORY(builder->error)) &&
        layout_of_handler_input(table, &graph->arena, layout, builder->error) &&
        list_upstream(builder, &handler) && build(builder, table->plan, input));
    struct stage_config config = {
        .layout = layout,
        .space = builder->next_space,
        .lane_count = graph->lane_count,
        .output = &graph->outputs[table->index],
    };
    graph->timekeepers[table->index] = handler_create(&handler, &config, builder->error);
    return add_stage(builder, input, graph->timekeepers[table->index]) &&
           add_table(builder, config.output);
}

static bool add_watermark(struct builder *builder, struct outlet *rows)
{
    struct graph *graph = builder->graph;
    const struct graph_relation *given = builder->given;
    struct stage **stage = &graph->timekeepers[builder->relation->index];
    *stage = watermark_create(builder->relation, given->event_time, given->watermark_us,
                              graph->lane_count, builder->error);
    return add_stage(builder, rows, *stage);
}

static bool build_sink(struct builder *builder)
{
    struct graph *graph = builder->graph;
    const struct plan *inserts = builder->relation->plan;
    struct outlet *outlets = ARENA_NEW(&graph->arena, struct outlet, inserts->input_count + 1);
    if (!outlets)
        return FAIL_MEMORY(builder->error);
    struct outlet *checked = &outlets[inserts->input_count];
    for (size_t i = 0; i < inserts->input_count; i++)
        TRY(build(builder, inserts->inputs[i], &outlets[i]) &&
            add_transform(builder, NULL, !inserts->inputs[i]->changing, &outlets[i], checked));
    return add_stage(builder, checked,
                     sink_stage_create(builder->relation, builder->given->sink, graph->lane_count,
                                       &graph->arena, builder->error));
}

static bool build_mirror(struct builder *builder)
{
    size_t index = builder->relation->index;
    struct stage_config config = table_stage(builder, &builder->graph->outputs[index]);
    struct stage **mirror = &builder->graph->table_stages[index];
    *mirror = mirror_create(builder->relation, builder->given->mirror, &config, builder->error);
    return keep_stage(builder, *mirror) && (builder->given->event_time.column == NO_COLUMN ||
                                            add_watermark(builder, config.output));
}

static bool build_source(struct builder *builder)
{
    struct outlet *entrance = &builder->graph->entrances[builder->relation->index];
    struct outlet *rows = &builder->graph->outputs[builder->relation->index];
    if (builder->given->table)
        TRY((rows = new_outlet(builder)) && add_table(builder, rows));
    TRY(builder->given->event_time.column == NO_COLUMN || add_watermark(builder, rows));
    return builder->relation->generated ? add_transform(builder, NULL, true, entrance, rows)
                                        : connect(builder, entrance, rows);
}

struct graph *graph_create(const struct pipeline_plan *pipeline,
                           const struct graph_relation *relations, size_t lane_count,
                           struct error *error)
{
    struct graph *graph = calloc(1, sizeof *graph);
    if (!graph)
        return FAIL_MEMORY_NULL(error);
    graph->pipeline = pipeline;
    graph->lane_count = lane_count;
    graph->timekeepers = ARENA_NEW(&graph->arena, struct stage *, pipeline->relation_count);
    graph->entrances = ARENA_NEW(&graph->arena, struct outlet, pipeline->relation_count);
    graph->outputs = ARENA_NEW(&graph->arena, struct outlet, pipeline->relation_count);
    graph->table_stages = ARENA_NEW(&graph->arena, struct stage *, pipeline->relation_count);
    bool ok = ((graph->entrances && graph->outputs && graph->table_stages && graph->timekeepers) ||
               FAIL_MEMORY(error)) &&
              (graph->lanes = lanes_create(lane_count, error));
    for (size_t i = 0; ok && i < pipeline->relation_count; i++) {
        struct builder builder = {graph, pipeline->relations[i], &relations[i],
                                  relations[i].first_space + HELD_SPACE + 1, error};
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
        stage->needs_order |=
            stage->type->passes_order_on && flow_needs_order(stage->config.output);
    }
    if (!ok)
        graph_destroy(graph);
    return ok ? graph : NULL;
}

static struct stage *stage_at(const struct graph *graph, size_t index)
{
    return index < BUFFER_COUNT(&graph->stages, struct stage *)
               ? BUFFER_ITEMS(&graph->stages, struct stage *)[index]
               : NULL;
}

void graph_destroy(struct graph *graph)
{
    if (!graph)
        return;
    for (size_t i = 0; stage_at(graph, i); i++)
        stage_destroy(stage_at(graph, i));
    for (size_t i = 0; i < BUFFER_COUNT(&graph->transforms, struct transform *); i++)
        transform_destroy(BUFFER_ITEMS(&graph->transforms, struct transform *)[i]);
    buffer_free(&graph->stages);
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

struct stage *graph_table_stage(const struct graph *graph, const struct relation *table)
{
    return graph->table_stages[table->index];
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
        if (stage->type->forget)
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
    int64_t earliest_us = INT64_MAX;
    const struct stage *stage;
    for (size_t i = 0; (stage = stage_at(graph, i)); i++) {
        int64_t due_us = stage->type->due_us ? stage->type->due_us(stage) : INT64_MAX;
        earliest_us = MIN(earliest_us, due_us);
    }
    return earliest_us;
}

bool graph_settle(struct graph *graph, struct store *store, struct pool *pool, int64_t now_us,
                  struct error *error)
{
    for (size_t lane = 0; lane < graph->lane_count; lane++)
        graph->lanes[lane].now_us = now_us;
    struct batch one_row = {.selected = selection_first(1)};
    for (size_t i = 0; i < BUFFER_COUNT(&graph->one_row_outlets, struct outlet *); i++)
        TRY(flow_push(BUFFER_ITEMS(&graph->one_row_outlets, struct outlet *)[i], graph->lanes,
                      &one_row, &(uint64_t){0}, error));
    buffer_free(&graph->one_row_outlets);

    graph->settled_bytes = 0;
    for (size_t i = 0; stage_at(graph, i); i++) {
        for (size_t lane = 0; lane < graph->lane_count; lane++)
            graph->settled_bytes += stage_inbox_bytes(stage_at(graph, i), lane);
        TRY(stage_run(stage_at(graph, i), store, pool, graph->lanes, error));
    }
    for (size_t lane = 0; lane < graph->lane_count; lane++) {
        forget_lane(graph, lane);
        TRY(held_apply(&graph->lanes[lane].held_notes, store_shard(store, 0), error));
    }
    return true;
}
