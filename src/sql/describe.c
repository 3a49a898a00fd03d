/* Plans as text: for people, and exactly, as a relation's meaning. Steps are listed in the order
 * that rows go through them. */
#include "sql/printer.h"
#include "sql/rank.h"

#include <inttypes.h>

const char *aggregate_name(enum aggregate_function function)
{
    static const char *const names[] = {
        [AGGREGATE_COUNT_ROWS] = "count",
        [AGGREGATE_COUNT] = "count",
        [AGGREGATE_SUM] = "sum",
        [AGGREGATE_AVG] = "avg",
        [AGGREGATE_MIN] = "min",
        [AGGREGATE_MAX] = "max",
        [AGGREGATE_BOOL_AND] = "bool_and",
        [AGGREGATE_BOOL_OR] = "bool_or",
        [AGGREGATE_VAR_SAMP] = "var_samp",
        [AGGREGATE_VAR_POP] = "var_pop",
        [AGGREGATE_STDDEV_SAMP] = "stddev_samp",
        [AGGREGATE_STDDEV_POP] = "stddev_pop",
        [AGGREGATE_STRING_AGG] = "string_agg",
        [AGGREGATE_ANY_VALUE] = "any_value",
    };
    assert(function < COUNT_OF(names));
    return names[function];
}

static void start_line(const struct printer *printer, size_t depth, const char *text)
{
    buffer_printf(printer->out, "\n%*s%s", (int)(2 * depth), "", text);
}

/* `read` is NULL for all of them. */
static void put_formulas(const struct printer *printer, const struct relation *source,
                         const bool *read, size_t depth)
{
    for (size_t c = 0; source->generated && c < source->schema.count; c++) {
        const struct expression *formula = source->generated[c];
        if (!formula || !source->is_generated[c] || (read && !read[c]))
            continue;
        start_line(printer, depth, "generate ");
        put_name(printer, &source->schema.columns[c]);
        put(printer, " as ");
        put_expression(printer, (struct row){.record = &source->schema}, formula);
    }
}

static void put_outputs(const struct printer *printer, struct row row, const struct plan *plan)
{
    size_t shown = 0;
    for (size_t c = 0; c < plan->schema.count; c++) {
        if (is_left_out(plan, c))
            continue;
        put_separator(printer, shown++);
        put_expression(printer, row, plan_outputs(plan)[c]);
    }
    put(printer, shown ? "" : "nothing");
}

/* How long closed windows stay may change, so that is no part of a meaning. */
static void put_closing(const struct printer *printer, const struct plan *plan, size_t depth)
{
    const struct window_plan *window = &plan->aggregate.window;
    start_line(printer, depth, "close by ");
    put_group_column(printer, plan, window->key);
    put(printer, window->emits_on_close ? ", emit on close" : ", emit on update");
    put(printer, window->retention_ms == NO_RETENTION ? "" : ", expire");
    if (window->retention_ms != NO_RETENTION && !printer->exact)
        buffer_printf(printer->out, " after %.15gs", (double)window->retention_ms / 1000);
}

static void put_aggregate(const struct printer *printer, const struct plan *plan, size_t depth)
{
    const struct aggregate_plan *aggregate = &plan->aggregate;
    start_line(printer, depth, aggregate->key_count ? "group by " : "group all rows");
    for (size_t c = 0; c < aggregate->key_count + aggregate->call_count; c++) {
        put(printer, c == aggregate->key_count ? ": " : c ? ", " : "");
        put_group_column(printer, plan, c);
    }
    if (aggregate->window.closes)
        put_closing(printer, plan, depth);
    if (aggregate->having) {
        start_line(printer, depth, "having ");
        put_expression(printer, (struct row){.group_of = plan}, aggregate->having);
    }
    start_line(printer, depth, "output ");
    put_outputs(printer, (struct row){.group_of = plan}, plan);
}

static void put_rank_bounds(const struct printer *printer, const struct rank_plan *rank,
                            size_t depth)
{
    for (enum rank_function function = 0; function < RANK_FUNCTIONS; function++) {
        if (rank->first[function] == 1 && rank->last[function] == NO_BOUND)
            continue;
        start_line(printer, depth, "where ");
        buffer_printf(printer->out, "%s is from %" PRIu64, rank_name(function),
                      rank->first[function]);
        if (rank->last[function] != NO_BOUND)
            buffer_printf(printer->out, " to %" PRIu64, rank->last[function]);
    }
    if (rank->matching != RANK_ALL_ROWS)
        start_line(printer, depth,
                   rank->matching == RANK_MATCHED ? "where a row of rank 1 is left to match it"
                                                  : "unless a row of rank 1 is left to match it");
}

static void put_rank(const struct printer *printer, const struct plan *plan, size_t depth)
{
    const struct rank_plan *rank = &plan->rank;
    start_line(printer, depth, rank->partition_count ? "rank for each " : "rank all rows");
    for (size_t k = 0; k < rank->partition_count; k++) {
        put_separator(printer, k);
        put_column(printer, plan, rank->partition[k]);
    }
    for (size_t k = 0; k < rank->order_count; k++) {
        const struct sort_key *key = &rank->order[k];
        put(printer, k ? ", " : " by ");
        put_column(printer, plan, key->column);
        put(printer, key->descending ? " DESC" : "");
        if (key->nulls_first != key->descending)
            put(printer, key->nulls_first ? " NULLS FIRST" : " NULLS LAST");
    }
    put_rank_bounds(printer, rank, depth + 1);
    for (size_t c = 0, shown = 0; c < plan->schema.count; c++) {
        if (!plan->read[c])
            continue;
        if (shown == 0)
            start_line(printer, depth + 1, "keep ");
        put_separator(printer, shown++);
        put_column(printer, plan, c);
    }
}

void describe_signature(const struct remote_function *function, struct buffer *out)
{
    struct printer printer = {out, false};
    sql_quote_name(function->name, out);
    put(&printer, "(");
    for (size_t i = 0; i < function->parameters.count; i++) {
        const struct column *parameter = &function->parameters.columns[i];
        put_separator(&printer, i);
        if (parameter->name[0])
            sql_quote_name(parameter->name, out);
        put_type(&printer, parameter->name[0] ? " " : "", parameter->type);
    }
    put(&printer, ")");
}

/* A call and the projection beneath it are one step. */
static void put_call(const struct printer *printer, const struct plan *plan, size_t depth)
{
    const struct remote_function *function = plan->call.function;
    const struct plan *input = plan->inputs[0];
    struct row row = {.output_of = input->inputs[0]};
    start_line(printer, depth, "call ");
    size_t start = printer->out->size;
    describe_signature(function, printer->out);
    keep_on_line(printer, start);
    put_type(printer, function->is_strict ? " strict returns " : " returns ", function->result);
    if (!printer->exact) {
        put(printer, " as ");
        put_name(printer, &plan->schema.columns[input->schema.count]);
    }
    start_line(printer, depth + 1, "send ");
    put_expression(printer, row, input->projections[plan->call.request]);
    for (size_t c = 0, shown = 0; c < input->schema.count; c++) {
        if (!plan->read[c])
            continue;
        if (shown == 0)
            start_line(printer, depth + 1, "keep ");
        put_separator(printer, shown++);
        put_expression(printer, row, input->projections[c]);
    }
    if (!input->changing || !input->key)
        return;
    start_line(printer, depth + 1, input->key_count ? "for each " : "for the one row");
    for (size_t k = 0; k < input->key_count; k++) {
        put_separator(printer, k);
        put_expression(printer, row, input->projections[input->key[k]]);
    }
}

static void put_plan(const struct printer *printer, const struct plan *plan, size_t depth);

/* The left input has been put, and the right one stands within the join. */
static void put_join(const struct printer *printer, const struct plan *plan, size_t depth)
{
    static const char *const names[] = {
        [JOIN_INNER] = "join",     [JOIN_LEFT] = "left join", [JOIN_RIGHT] = "right join",
        [JOIN_FULL] = "full join", [JOIN_SEMI] = "semi join", [JOIN_ANTI] = "anti join",
        [JOIN_MARK] = "mark join",
    };
    const struct join_plan *join = &plan->join;
    size_t width = plan->inputs[0]->schema.count;
    start_line(printer, depth, names[join->kind]);
    put(printer, join->key_count ? " on " : " without a key");
    for (size_t k = 0; k < join->key_count; k++) {
        put_separator(printer, k);
        put_joined_column(printer, plan, join->keys[k].columns[0], true);
        put(printer, join->keys[k].matches_null ? " IS NOT DISTINCT FROM " : " = ");
        put_joined_column(printer, plan, width + join->keys[k].columns[1], true);
    }
    if (join->condition) {
        put(printer, " where ");
        put_expression(printer, (struct row){.pair_of = plan}, join->condition);
    }
    put_plan(printer, plan->inputs[1], depth + 1);
}

static void put_plan(const struct printer *printer, const struct plan *plan, size_t depth)
{
    for (size_t i = 0; i < (plan->kind == PLAN_JOIN ? 1 : plan->input_count); i++) {
        if (plan->kind == PLAN_UNION)
            start_line(printer, depth, i ? "and all of" : "all of");
        const struct plan *before = plan->kind == PLAN_CALL ? plan->inputs[0] : plan;
        struct plan shown = *before->inputs[i];
        if (plan->kind == PLAN_AGGREGATE) /* what only late rows show is no part of the result */
            shown.schema.count -= plan->aggregate.window.record_count;
        put_plan(printer, &shown, depth + (plan->kind == PLAN_UNION));
    }
    struct row input = {.output_of = plan->input_count ? plan->inputs[0] : plan};
    switch (plan->kind) {
    case PLAN_SCAN:
        start_line(printer, depth, plan->changing ? "follow changes of " : "scan ");
        put_identifier(printer, plan->relation->name);
        if (printer->exact)
            put_formulas(printer, plan->relation, plan->read, depth + 1);
        break;
    case PLAN_ONE_ROW:
        start_line(printer, depth, "one row");
        break;
    case PLAN_FILTER:
        start_line(printer, depth, "filter ");
        put_expression(printer, input, plan->predicate);
        break;
    case PLAN_PROJECT:
        start_line(printer, depth, "project ");
        put_outputs(printer, input, plan);
        break;
    case PLAN_UNNEST:
        start_line(printer, depth, "each ");
        put_type(printer, "", plan->schema.columns[input.output_of->schema.count].type);
        put(printer, " element of ");
        put_expression(printer, input, plan->array);
        break;
    case PLAN_RANK:
        put_rank(printer, plan, depth);
        break;
    case PLAN_AGGREGATE:
        put_aggregate(printer, plan, depth);
        break;
    case PLAN_JOIN:
        put_join(printer, plan, depth);
        break;
    case PLAN_CALL:
        put_call(printer, plan, depth);
        break;
    case PLAN_UNION:
        break;
    }
}

static void put_heading(const struct printer *printer, const struct relation *relation)
{
    static const char *const kinds[] = {
        [RELATION_SOURCE] = "source ", [RELATION_MATERIALIZED_VIEW] = "materialized view ",
        [RELATION_VIEW] = "view ",     [RELATION_REJECTS] = "table ",
        [RELATION_TABLE] = "table ",   [RELATION_HANDLER] = "table ",
        [RELATION_SINK] = "sink ",
    };
    put(printer, kinds[relation->kind]);
    put_identifier(printer, relation->name);
}

static void put_columns(const struct printer *printer, const struct relation *relation)
{
    put(printer, " (");
    for (size_t c = 0; c < relation->schema.count; c++) {
        put_separator(printer, c);
        put_identifier(printer, relation->schema.columns[c].name);
        put_type(printer, " ", relation->schema.columns[c].type);
    }
    put(printer, ")");
    for (size_t k = 0; k < relation->key_count; k++) {
        if (k == 0)
            start_line(printer, 1, "key ");
        put_separator(printer, k);
        if (relation->key[k] == NO_COLUMN)
            put(printer, "(not shown)");
        else
            put_identifier(printer, relation->schema.columns[relation->key[k]].name);
    }
}

static void put_merging(const struct printer *printer, const struct relation *table)
{
    const struct stored_table *stored = &table->stored;
    start_line(printer, 1, "merge by ");
    put(printer, merge_engine_names[stored->engine]);
    if (stored->version_column != NO_COLUMN) {
        put(printer, " on ");
        put_name(printer, &table->schema.columns[stored->version_column]);
    }
    for (size_t c = 0; stored->engine == MERGE_AGGREGATION && c < table->schema.count; c++) {
        if (relation_has_in_key(table, c))
            continue;
        start_line(printer, 2, column_aggregate_names[stored->rules[c].aggregate]);
        put(printer, " of ");
        put_name(printer, &table->schema.columns[c]);
        put(printer, stored->rules[c].aggregate == COLUMN_LISTAGG ? " joined by " : "");
        if (stored->rules[c].aggregate == COLUMN_LISTAGG)
            put_constant(printer,
                         &(struct expression){.type = type_of(TYPE_TEXT),
                                              .constant.bytes = stored->rules[c].delimiter});
    }
}

static void put_stored_table(const struct printer *printer, const struct relation *table)
{
    for (size_t i = 0; i < table->stored.partition_count; i++) {
        if (i == 0)
            start_line(printer, 1, "partition by ");
        put_separator(printer, i);
        put_name(printer, &table->schema.columns[table->stored.partition_columns[i]]);
    }
    if (table->key)
        put_merging(printer, table);
    if (!table->plan)
        start_line(printer, 1, "no INSERT fills it");
    for (size_t i = 0; table->plan && i < table->plan->input_count; i++) {
        start_line(printer, 1, "insert ");
        for (size_t c = 0, shown = 0; c < table->schema.count; c++) {
            if (!table->stored.inserts[i].listed[c])
                continue;
            put_separator(printer, shown++);
            put_name(printer, &table->schema.columns[c]);
        }
        put_plan(printer, table->plan->inputs[i], 2);
    }
}

static void put_contents(const struct printer *printer, const struct relation *relation)
{
    const struct option *table = option_find(relation->options, "table");
    if (table) {
        start_line(printer, 1, "table ");
        size_t start = printer->out->size;
        put(printer, table->value);
        keep_on_line(printer, start);
    }
    if (relation->sink.copied) {
        start_line(printer, 1, "copy of ");
        put_identifier(printer, relation->sink.copied->name);
    }
    if (relation->kind == RELATION_TABLE)
        put_stored_table(printer, relation);
    else if (relation->plan)
        put_plan(printer, relation->plan, 1);
    if (relation->kind != RELATION_HANDLER || !relation->plan)
        return;
    start_line(printer, 1, "handler ");
    put_identifier(printer, relation->handler.name);
    for (size_t k = 0; k < relation->handler.key_count; k++) {
        put(printer, k ? ", " : " by ");
        put_name(printer, &relation->plan->schema.columns[relation->handler.key[k]]);
    }
}

void describe_meaning(const struct relation *relation, struct buffer *out)
{
    struct printer printer = {out, true};
    put_heading(&printer, relation);
    /* A source without a key stores only its position. Its columns count where they are read. */
    if (relation->kind == RELATION_SOURCE && !relation->is_changing && !relation->is_captured)
        return;
    put_columns(&printer, relation);
    put_formulas(&printer, relation, NULL, 1);
    put_contents(&printer, relation);
}

static void put_source(const struct printer *printer, const struct relation *source)
{
    size_t shown = 0;
    start_line(printer, 1, "read ");
    for (size_t c = 0; c < source->schema.count; c++) {
        if (source->needed[c]) {
            put_separator(printer, shown++);
            put_name(printer, &source->schema.columns[c]);
        }
    }
    put(printer, shown ? "" : "no column");
    put_formulas(printer, source, NULL, 1);
}

void plan_explain(const struct pipeline_plan *pipeline, struct buffer *out)
{
    struct printer printer = {out, false};
    for (size_t i = 1; i < pipeline->relation_count; i++) {
        const struct relation *relation = pipeline->relations[i];
        put(&printer, i > 1 ? "\n" : "");
        put_heading(&printer, relation);
        put_columns(&printer, relation);
        if (relation->kind == RELATION_SOURCE && !relation->is_captured)
            put_source(&printer, relation);
        put_contents(&printer, relation);
        put(&printer, "\n");
    }
}
