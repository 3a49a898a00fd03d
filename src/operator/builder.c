#include "operator/builder.h"

#include "operator/call/call_stage.h"
#include "operator/cluster_clock.h"
#include "operator/join/join.h"
#include "operator/rank/rank_stage.h"
#include "operator/survivor.h"
#include "operator/window/window.h"
#include "sql/join_time.h"

uint32_t builder_count_spaces(const struct plan *plan)
{
    uint32_t count = plan->kind == PLAN_AGGREGATE ? 1 + window_extra_spaces(plan) : 0;
    count += plan->kind == PLAN_RANK;
    count += plan->kind == PLAN_JOIN ? JOIN_CLOCKS + JOIN_SPACES : 0;
    count += plan->kind == PLAN_CALL && survivor_is_needed(plan->inputs[0]);
    for (size_t i = 0; i < plan->input_count; i++)
        count += builder_count_spaces(plan->inputs[i]);
    return count;
}

static struct node *add_node(struct builder *builder, struct outlet *input)
{
    struct node *node = ARENA_NEW(&builder->graph->arena, struct node, 1);
    if (!node)
        return FAIL_MEMORY_NULL(builder->error);
    *node = (struct node){
        .relation = builder->relation, .input = input, .earlier = builder->graph->last_node};
    builder->graph->last_node = node;
    struct node **link = &input->first;
    while (*link)
        link = &(*link)->next;
    return *link = node;
}

bool builder_connect(struct builder *builder, struct outlet *input, struct outlet *output)
{
    struct node *node = add_node(builder, input);
    TRY(node);
    node->output = output;
    return true;
}

bool builder_feed(struct builder *builder, struct outlet *input, struct stage *stage, size_t port)
{
    struct node *node = add_node(builder, input);
    TRY(node);
    node->stage = stage;
    node->port = port;
    return true;
}

bool builder_keep_stage(struct builder *builder, struct stage *stage)
{
    TRY(stage);
    stage->owner = builder->relation;
    buffer_put_pointer(&builder->graph->stages, stage);
    if (buffer_check(&builder->graph->stages, builder->error))
        return true;
    stage_destroy(stage);
    return false;
}

bool builder_add_stage(struct builder *builder, struct outlet *input, struct stage *stage)
{
    return builder_keep_stage(builder, stage) && builder_feed(builder, input, stage, 0);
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

bool builder_add_transform(struct builder *builder, const struct plan *plan, bool is_final,
                           struct outlet *input, struct outlet *output)
{
    struct graph *graph = builder->graph;
    struct node *node = add_node(builder, input);
    TRY(node);
    node->output = output;
    node->is_final = is_final;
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

struct outlet *builder_new_outlet(struct builder *builder)
{
    struct outlet *outlet = ARENA_NEW(&builder->graph->arena, struct outlet, 1);
    return outlet ? outlet : FAIL_MEMORY_NULL(builder->error);
}

struct stage_config builder_table_stage(const struct builder *builder, struct outlet *output)
{
    return (struct stage_config){
        .layout = builder->given->table ? builder->given->table->layout : NULL,
        .space = builder->given->first_space + ROWS_SPACE,
        .lane_count = builder->graph->lane_count,
        .table = builder->given->table,
        .output = output,
        .held = builder->given->held,
        .is_source = builder->relation->kind == RELATION_SOURCE,
    };
}

static bool add_window(struct builder *builder, const struct plan *plan, struct outlet *input,
                       const struct stage_config *config, uint32_t first_extra_space)
{
    struct window_config window = {
        .first_extra_space = first_extra_space,
        .relation = builder->relation,
        .is_in_cluster = builder->board->is_in_cluster,
        .is_held_back = &builder->board->is_held_back[builder->relation->index],
    };
    TRY(!plan->aggregate.window.closes ||
        graph_watch_clocks(builder->graph, plan->inputs[0], &window.clocks, builder->error));
    struct stage *stage = window_create(plan, config, &window, builder->error);
    return builder_add_stage(builder, input, stage) &&
           graph_add_holder(builder->graph, stage, plan, NULL, builder->error);
}

static bool add_aggregate(struct builder *builder, const struct plan *plan, struct outlet *input,
                          struct outlet *output)
{
    struct stage_config config = builder_table_stage(builder, output);
    uint32_t first_space = builder->next_space;
    builder->next_space += 1 + window_extra_spaces(plan);
    if (plan != builder->relation->plan || builder->relation->kind == RELATION_HANDLER) {
        struct layout *layout = ARENA_NEW(&builder->graph->arena, struct layout, 1);
        TRY(layout ? layout_of_plan(plan, &builder->graph->arena, layout, builder->error)
                   : FAIL_MEMORY(builder->error));
        config.layout = layout;
        config.space = first_space;
        config.table = NULL;
    }
    if (window_is_needed(plan))
        return add_window(builder, plan, input, &config, first_space + 1);
    struct stage *stage = aggregate_create(plan, &config, first_space + 1, builder->error);
    return builder_add_stage(builder, input, stage) &&
           (!builder->given->is_new || aggregate_prime(stage, builder->error));
}

static bool add_rank(struct builder *builder, const struct plan *plan, struct outlet *input,
                     struct outlet *output)
{
    struct stage_config config = {
        .space = builder->next_space++, .lane_count = builder->graph->lane_count, .output = output};
    return builder_add_stage(builder, input, rank_stage_create(plan, &config, builder->error));
}

bool builder_add_survivor(struct builder *builder, struct layout layout, struct outlet **rows)
{
    struct layout *kept = ARENA_NEW(&builder->graph->arena, struct layout, 1);
    struct stage_config config = {kept, builder->next_space++, builder->graph->lane_count,
                                  .output = builder_new_outlet(builder)};
    TRY(config.output && (kept || FAIL_MEMORY(builder->error)));
    *kept = layout;
    TRY(builder_add_stage(builder, *rows, survivor_create(&config, builder->error)));
    *rows = config.output;
    return true;
}

bool builder_settle_key(struct builder *builder, const struct plan *plan, struct outlet **rows)
{
    struct layout layout;
    if (!survivor_is_needed(plan))
        return true;
    TRY(layout_of_plan(plan, &builder->graph->arena, &layout, builder->error));
    for (size_t column = 0; column < plan->schema.count; column++)
        layout.read_from_key[column] |= !plan->read[column];
    return builder_add_survivor(builder, layout, rows);
}

struct mailroom *builder_add_mailroom(struct builder *builder)
{
    struct mailroom *mailroom = ARENA_NEW(&builder->graph->arena, struct mailroom, 1);
    if (!mailroom)
        return FAIL_MEMORY_NULL(builder->error);
    mailroom->board = builder->board;
    mailroom->relation = builder->relation;
    mailroom->space = builder->given->first_space + MAIL_SPACE;
    mailroom->reply_space = builder->given->first_space + REPLY_SPACE;
    mailroom->number = builder->next_mailroom++;
    buffer_put_pointer(&builder->graph->mailrooms, mailroom);
    return buffer_check(&builder->graph->mailrooms, builder->error) ? mailroom : NULL;
}

static bool add_call(struct builder *builder, const struct plan *plan, struct outlet *input,
                     struct outlet *output)
{
    struct stage_config config = {.lane_count = builder->graph->lane_count, .output = output};
    struct clocks clocks;
    struct mailroom *mailroom;
    return builder_settle_key(builder, plan->inputs[0], &input) &&
           graph_list_clocks(builder->graph, plan->inputs[0], &clocks, builder->error) &&
           (mailroom = builder_add_mailroom(builder)) &&
           builder_add_stage(builder, input,
                             call_stage_create(plan, mailroom, clocks, &config, builder->error));
}

static bool time_join_input(struct builder *builder, const struct plan *input, struct outlet *rows,
                            uint32_t space, struct clocks *clocks)
{
    struct graph *graph = builder->graph;
    TRY(graph_watch_clocks(graph, input, clocks, builder->error));
    if (!graph->exchange)
        return true;
    struct stage *clock = cluster_clock_create(space, graph->lane_count, builder->error);
    TRY(builder_add_stage(builder, rows, clock));
    clocks->shared_us = &clock->time.received_us;
    return true;
}

static bool build_join(struct builder *builder, const struct plan *plan, struct outlet *output)
{
    struct graph *graph = builder->graph;
    struct join_config join = {.plan = plan, .relation = builder->relation};
    bool is_timed = join_find_bound(plan, &(struct join_bound){0});
    struct outlet *inputs[JOIN_CLOCKS];
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        TRY((inputs[i] = builder_new_outlet(builder)) &&
            builder_add_plan(builder, plan->inputs[i], inputs[i]));
        uint32_t space = builder->next_space++;
        TRY(!is_timed ||
            time_join_input(builder, plan->inputs[i], inputs[i], space, &join.clocks[i]));
    }
    struct stage_config config = {.space = builder->next_space,
                                  .lane_count = graph->lane_count,
                                  .output = output,
                                  .held = builder->given->held};
    builder->next_space += JOIN_SPACES;
    struct stage *stage = join_create(&join, &config, &graph->arena, builder->error);
    return builder_add_stage(builder, inputs[0], stage) &&
           builder_feed(builder, inputs[1], stage, 1) &&
           graph_add_holder(graph, stage, plan, NULL, builder->error);
}

bool builder_add_plan(struct builder *builder, const struct plan *plan, struct outlet *output)
{
    struct graph *graph = builder->graph;
    if (plan->kind == PLAN_SCAN)
        return builder_connect(builder, &graph->outputs[plan->relation->index], output);
    if (plan->kind == PLAN_ONE_ROW) {
        if (builder->given->is_new)
            buffer_put_pointer(&graph->one_row_outlets, output);
        return buffer_check(&graph->one_row_outlets, builder->error);
    }
    if (plan->kind == PLAN_JOIN)
        return build_join(builder, plan, output);
    struct outlet *input = plan->kind == PLAN_UNION ? output : builder_new_outlet(builder);
    TRY(input);
    for (size_t i = 0; i < plan->input_count; i++)
        TRY(builder_add_plan(builder, plan->inputs[i], input));
    if (plan->kind == PLAN_AGGREGATE)
        return add_aggregate(builder, plan, input, output);
    if (plan->kind == PLAN_RANK)
        return add_rank(builder, plan, input, output);
    if (plan->kind == PLAN_CALL)
        return add_call(builder, plan, input, output);
    return plan->kind == PLAN_UNION ||
           builder_add_transform(builder, plan, !plan->changing, input, output);
}
