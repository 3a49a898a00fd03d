/* Plans as text: for people, and exactly, as a relation's meaning. Steps are listed in the order
 * that rows go through them. */
#include "sql/build.h"

struct printer {
    struct buffer *out;
    bool exact; /* with every type, and without the names that only the SQL text gave */
};

/* The row that an expression reads: a plan's output, a group's keys and results, or a record. */
struct row {
    const struct plan *output_of, *group_of;
    const struct schema *record;
};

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
        [AGGREGATE_ANY_VALUE] = "any_value",
    };
    assert(function < COUNT_OF(names));
    return names[function];
}

static void put(const struct printer *printer, const char *text)
{
    buffer_put_string(printer->out, text);
}

static void put_separator(const struct printer *printer, size_t index)
{
    put(printer, index ? ", " : "");
}

static void put_type(const struct printer *printer, const char *before, struct type type)
{
    put(printer, before);
    if (printer->exact)
        buffer_printf(printer->out, "%s(%d,%d)", type_name(type.id), type.limit,
                      type.has_scale ? type.scale : -1);
    else
        type_format(type, printer->out);
}

static void put_name(const struct printer *printer, const struct column *column)
{
    sql_quote_name(column->name, printer->out);
    if (printer->exact)
        put_type(printer, "::", column->type);
}

/* A scan's columns go by name, so that the others can come and go. */
static void put_column(const struct printer *printer, const struct plan *plan, size_t column)
{
    size_t unnests = 0;
    while (plan->kind == PLAN_FILTER ||
           (plan->kind == PLAN_UNNEST && column < plan->inputs[0]->schema.count)) {
        unnests += plan->kind == PLAN_UNNEST;
        plan = plan->inputs[0];
    }
    const struct column *named = &plan->schema.columns[column];
    if (plan->kind == PLAN_SCAN || (!printer->exact && strcmp(named->name, "?column?") != 0))
        put_name(printer, named);
    else if (plan->kind == PLAN_UNNEST)
        buffer_printf(printer->out, "$%zu.%zu", unnests, column - plan->inputs[0]->schema.count);
    else
        buffer_printf(printer->out, "$%zu", column + 1);
}

static void put_group_column(const struct printer *printer, const struct plan *plan, size_t column)
{
    if (column < plan->aggregate.key_count) {
        put_column(printer, plan->inputs[0], column);
        return;
    }
    const struct aggregate_call *call = &plan->aggregate.calls[column - plan->aggregate.key_count];
    buffer_printf(printer->out, "%s(%s", aggregate_name(call->function),
                  call->distinct ? "DISTINCT " : "");
    if (call->argument == NO_COLUMN)
        put(printer, "*");
    else
        put_column(printer, plan->inputs[0], call->argument);
    put(printer, ")");
}

static void put_constant(const struct printer *printer, const struct expression *constant)
{
    enum type_id type = constant->type.id;
    struct buffer text = {0};
    if (!constant->constant.is_null)
        value_format(type, &constant->constant, &text);
    if (constant->constant.is_null) {
        put(printer, "NULL");
    } else if (type == TYPE_BOOLEAN) {
        put(printer, constant->constant.integer ? "true" : "false");
    } else if (type_is_integer(type) || type == TYPE_NUMERIC) {
        buffer_put_slice(printer->out, buffer_slice(&text));
    } else {
        put(printer, "'");
        for (size_t i = 0; i < text.size; i++)
            buffer_append(printer->out, text.data[i] == '\'' ? "''" : &text.data[i],
                          text.data[i] == '\'' ? 2 : 1);
        put(printer, "'");
    }
    if (printer->exact)
        buffer_printf(printer->out, "::%s", type_name(type));
    printer->out->failed |= text.failed;
    buffer_free(&text);
}

static void put_expression(const struct printer *printer, struct row row,
                           const struct expression *expression);

/* The arguments from `first` on, in brackets. */
static void put_arguments(const struct printer *printer, struct row row,
                          const struct expression *expression, size_t first, const char *between)
{
    put(printer, "(");
    for (size_t i = first; i < expression->argument_count; i++) {
        if (i > first)
            buffer_printf(printer->out, between ? " %s " : ", ", between);
        put_expression(printer, row, expression->arguments[i]);
    }
    put(printer, ")");
}

static void put_case(const struct printer *printer, struct row row, const struct expression *choice)
{
    put(printer, "CASE");
    for (size_t i = 0; i < choice->argument_count; i++) {
        put(printer, i + 1 == choice->argument_count ? " ELSE " : i % 2 ? " THEN " : " WHEN ");
        put_expression(printer, row, choice->arguments[i]);
    }
    put(printer, " END");
}

static void put_operation(const struct printer *printer, struct row row,
                          const struct expression *expression)
{
    static const char *const comparisons[] = {"", "<", "=", "<=", ">", "<>", ">="};
    static const char *const names[] = {
        [EXPRESSION_DISTINCT] = "IS DISTINCT FROM",
        [EXPRESSION_AND] = "AND",
        [EXPRESSION_OR] = "OR",
        [EXPRESSION_NOT] = "NOT",
        [EXPRESSION_COALESCE] = "coalesce",
        [EXPRESSION_GREATEST] = "greatest",
        [EXPRESSION_LEAST] = "least",
    };
    enum expression_kind kind = expression->kind;
    const char *name = kind == EXPRESSION_CALL      ? expression->function->name
                       : kind == EXPRESSION_COMPARE ? comparisons[expression->comparison]
                                                    : names[kind];
    bool infix = expression->argument_count > 1 && (name[0] < 'a' || name[0] > 'z');
    put(printer, infix ? "" : name);
    put_arguments(printer, row, expression, 0, infix ? name : NULL);
}

static void put_expression(const struct printer *printer, struct row row,
                           const struct expression *expression)
{
    switch (expression->kind) {
    case EXPRESSION_COLUMN:
        if (row.record)
            put_name(printer, &row.record->columns[expression->column]);
        else if (row.group_of)
            put_group_column(printer, row.group_of, expression->column);
        else
            put_column(printer, row.output_of, expression->column);
        break;
    case EXPRESSION_CONSTANT:
        put_constant(printer, expression);
        break;
    case EXPRESSION_CAST:
        put_expression(printer, row, expression->arguments[0]);
        put_type(printer, "::", expression->type);
        if (printer->exact)
            buffer_printf(printer->out, "#%d", expression->purpose);
        break;
    case EXPRESSION_IN:
        put(printer, "(");
        put_expression(printer, row, expression->arguments[0]);
        put(printer, " IN ");
        put_arguments(printer, row, expression, 1, NULL);
        put(printer, ")");
        break;
    case EXPRESSION_IS_NULL:
    case EXPRESSION_IS_NOT_NULL:
        put(printer, "(");
        put_expression(printer, row, expression->arguments[0]);
        put(printer, expression->kind == EXPRESSION_IS_NULL ? " IS NULL)" : " IS NOT NULL)");
        break;
    case EXPRESSION_CASE:
        put_case(printer, row, expression);
        break;
    default:
        put_operation(printer, row, expression);
    }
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
    for (size_t c = 0; c < plan->schema.count; c++) {
        put_separator(printer, c);
        put_expression(printer, row, plan_outputs(plan)[c]);
    }
    put(printer, plan->schema.count ? "" : "nothing");
}

static void put_aggregate(const struct printer *printer, const struct plan *plan, size_t depth)
{
    const struct aggregate_plan *aggregate = &plan->aggregate;
    start_line(printer, depth, aggregate->key_count ? "group by " : "group all rows");
    for (size_t c = 0; c < aggregate->key_count + aggregate->call_count; c++) {
        put(printer, c == aggregate->key_count ? ": " : c ? ", " : "");
        put_group_column(printer, plan, c);
    }
    if (aggregate->having) {
        start_line(printer, depth, "having ");
        put_expression(printer, (struct row){.group_of = plan}, aggregate->having);
    }
    start_line(printer, depth, "output ");
    put_outputs(printer, (struct row){.group_of = plan}, plan);
}

static void put_plan(const struct printer *printer, const struct plan *plan, size_t depth)
{
    for (size_t i = 0; i < plan->input_count; i++) {
        if (plan->kind == PLAN_UNION)
            start_line(printer, depth, i ? "and all of" : "all of");
        put_plan(printer, plan->inputs[i], depth + (plan->kind == PLAN_UNION));
    }
    struct row input = {.output_of = plan->input_count ? plan->inputs[0] : plan};
    switch (plan->kind) {
    case PLAN_SCAN:
        start_line(printer, depth, plan->changing ? "follow changes of " : "scan ");
        sql_quote_name(plan->relation->name, printer->out);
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
    case PLAN_AGGREGATE:
        put_aggregate(printer, plan, depth);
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
    sql_quote_name(relation->name, printer->out);
}

static void put_columns(const struct printer *printer, const struct relation *relation)
{
    put(printer, " (");
    for (size_t c = 0; c < relation->schema.count; c++) {
        put_separator(printer, c);
        sql_quote_name(relation->schema.columns[c].name, printer->out);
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
            sql_quote_name(relation->schema.columns[relation->key[k]].name, printer->out);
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
        put(printer, table->value);
    }
    if (relation->sink.copied) {
        start_line(printer, 1, "copy of ");
        sql_quote_name(relation->sink.copied->name, printer->out);
    }
    if (relation->kind == RELATION_TABLE)
        put_stored_table(printer, relation);
    else if (relation->plan)
        put_plan(printer, relation->plan, 1);
    if (relation->kind != RELATION_HANDLER || !relation->plan)
        return;
    start_line(printer, 1, "handler ");
    sql_quote_name(relation->handler.name, printer->out);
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
    if (relation->kind == RELATION_SOURCE && !relation->key && !relation->is_captured)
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
