/* The last pass over a pipeline. An INSERT can stand after the readers of its table, so only now
 * can the relations be put in order, and their plans finished. */
#include "sql/bind.h"
#include "sql/window.h"

struct settling {
    struct planner *planner;
    struct pipeline_plan *pipeline;
    struct relation **order;
    size_t settled_count;
    bool *is_settled; /* by the index that a relation had in the file */
};

/* A relation that a plan reads and that is not settled yet, if there is one. */
static const struct relation *first_unsettled(const struct settling *settling,
                                              const struct plan *plan)
{
    if (plan && plan->kind == PLAN_SCAN && !settling->is_settled[plan->relation->index])
        return plan->relation;
    const struct relation *found = NULL;
    for (size_t i = 0; plan && !found && i < plan->input_count; i++)
        found = first_unsettled(settling, plan->inputs[i]);
    return found;
}

static bool note_reads(const struct settling *settling, const struct relation *reader,
                       const struct plan *plan)
{
    for (size_t i = 0; i < plan->input_count; i++)
        TRY(note_reads(settling, reader, plan->inputs[i]));
    if (plan->kind != PLAN_SCAN)
        return true;
    struct relation *read = settling->pipeline->relations[plan->relation->index];
    for (size_t c = 0; read->kind == RELATION_SOURCE && c < plan->schema.count; c++)
        read->needed[c] |= plan->read[c];
    if (read->kind != RELATION_TABLE || read->plan)
        return true;
    error_set(settling->planner->error, ERROR_INVALID,
              "%s: \"%s\" reads \"%s\", which no INSERT fills", reader->place, reader->name,
              read->name);
    return FAIL_HINT(settling->planner->error,
                     "add an INSERT INTO it; a table that a program fills can be undone at any "
                     "time, so only `query` and `tail` can read it");
}

/* Of the column aggregates, only a sum can take a value back. */
static bool check_retractions(struct planner *planner, const struct relation *table)
{
    for (size_t i = 0; i < table->plan->input_count; i++) {
        const struct insert *insert = &table->stored.inserts[i];
        for (size_t c = 0; table->plan->inputs[i]->changing && c < table->schema.count; c++) {
            enum column_aggregate aggregate = table->stored.rules[c].aggregate;
            if (!insert->listed[c] || relation_has_in_key(table, c) || aggregate == COLUMN_SUM)
                continue;
            error_set(planner->error, ERROR_INVALID,
                      "%s: the rows of this INSERT can be retracted, and the aggregate %s of "
                      "column \"%s\" cannot take a value back",
                      insert->place, column_aggregate_names[aggregate],
                      table->schema.columns[c].name);
            return FAIL_HINT(planner->error, "insert from input that only grows, leave that column "
                                             "out, or use a materialized view with GROUP BY");
        }
    }
    return true;
}

static bool settle_plan(const struct settling *settling, struct relation *relation)
{
    struct planner *planner = settling->planner;
    TRY(relation->kind != RELATION_MATERIALIZED_VIEW || window_apply_options(planner, relation));
    TRY(plan_finish(planner, relation->plan) && note_reads(settling, relation, relation->plan));
    if (relation->kind == RELATION_MATERIALIZED_VIEW) {
        relation->schema = relation->plan->schema;
        relation->key = relation->plan->key;
        relation->key_count = relation->plan->key_count;
        TRY(window_check_view(planner, relation));
    }
    if (relation->kind == RELATION_SINK)
        return settle_sink(planner, relation);
    return relation->stored.engine != MERGE_AGGREGATION || check_retractions(planner, relation);
}

static bool settle(struct settling *settling, struct relation *relation)
{
    struct planner *planner = settling->planner;
    TRY(!relation->plan || settle_plan(settling, relation));
    for (size_t c = 0; relation->generated && c < relation->schema.count; c++)
        TRY(window_check_expression(planner, relation->generated[c]));
    struct buffer meaning = {0};
    describe_meaning(relation, &meaning);
    if (buffer_check(&meaning, planner->error))
        relation->meaning =
            planner_allocated(planner, arena_copy(planner->arena, buffer_slice(&meaning)));
    buffer_free(&meaning);
    settling->is_settled[relation->index] = true;
    settling->order[settling->settled_count++] = relation;
    return relation->meaning != NULL;
}

/* Settles what the relation reads, and then the relation. */
static bool settle_with_inputs(struct settling *settling, const struct relation *goal)
{
    struct pipeline_plan *pipeline = settling->pipeline;
    while (!settling->is_settled[goal->index]) {
        const struct relation *ready = goal;
        size_t hops = 0;
        for (const struct relation *input; (input = first_unsettled(settling, ready->plan));) {
            ready = input;
            if (++hops <= pipeline->relation_count)
                continue;
            error_set(settling->planner->error, ERROR_INVALID, "%s: \"%s\" is computed from itself",
                      ready->place, ready->name);
            return FAIL_HINT(settling->planner->error, "remove the INSERT that closes the circle");
        }
        TRY(settle(settling, pipeline->relations[ready->index]));
    }
    return true;
}

/* So far `needed` has the columns that are read. Turns that into what the connector must fill. */
static void settle_generated(struct relation *source)
{
    for (size_t c = 0; c < source->schema.count; c++) {
        if (!source->needed[c])
            source->generated[c] = NULL;
        source->needed[c] = false;
    }
    for (size_t c = 0; c < source->schema.count; c++) {
        if (source->generated[c])
            expression_mark_columns(source->generated[c], source->needed);
    }
}

bool settle_pipeline(struct planner *planner, struct pipeline_plan *pipeline)
{
    size_t count = pipeline->relation_count;
    struct settling settling = {planner, pipeline, PLANNER_NEW(planner, struct relation *, count),
                                0, PLANNER_NEW(planner, bool, count)};
    TRY(settling.order && settling.is_settled);
    for (size_t i = 0; i < count; i++)
        TRY(settle_with_inputs(&settling, pipeline->relations[i]));
    pipeline->relations = settling.order;
    for (size_t i = 0; i < count; i++) {
        pipeline->relations[i]->index = i;
        if (pipeline->relations[i]->generated)
            settle_generated(pipeline->relations[i]);
    }
    return true;
}
