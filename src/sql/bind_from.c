/* FROM. Its items are bound from left to right, each on top of the plan for those before it. */
#include "sql/bind_from.h"

#include "sql/join.h"

bool rename_columns(struct planner *planner, struct schema *schema, PgQuery__Node *const *names,
                    size_t count, int location)
{
    if (count > schema->count) {
        planner_fail(planner, location, "%zu column names are specified for %zu columns", count,
                     schema->count);
        return FAIL_HINT(planner->error, "leave out the extra names");
    }
    struct column *columns = PLANNER_NEW(planner, struct column, schema->count);
    TRY(columns);
    for (size_t c = 0; c < schema->count; c++) {
        columns[c] = schema->columns[c];
        if (c < count)
            TRY(columns[c].name = planner_copy(planner, node_string(names[c])));
    }
    schema->columns = columns;
    return true;
}

static bool add_item(struct from *from, struct scope_item item, const PgQuery__Alias *alias,
                     int location)
{
    if (alias) {
        item.name = alias->aliasname;
        TRY(rename_columns(from->planner, &item.schema, alias->colnames, alias->n_colnames,
                           location));
    }
    return scope_add(from->planner, from->scope, item, location);
}

/* Pairs each row so far with each of the plan's. Conditions come later, as filters. */
static bool add_plan(struct from *from, struct plan *plan, int location)
{
    struct join_plan product = {.kind = JOIN_INNER};
    from->plan = from->plan ? join_node(from->planner, product, from->plan, plan, location) : plan;
    return from->plan != NULL;
}

/* A view reads rows as they arrive, and a query reads those that are stored. */
static bool check_scans(struct planner *planner, const struct plan *plan, int location)
{
    for (size_t i = 0; i < plan->input_count; i++)
        TRY(check_scans(planner, plan->inputs[i], location));
    if (plan->kind == PLAN_CALL && planner->is_query)
        return refuse_call_in_query(planner, plan->call.function, location);
    const struct relation *relation = plan->kind == PLAN_SCAN ? plan->relation : NULL;
    if (relation && relation->kind == RELATION_REJECTS && !planner->is_query) {
        planner_refuse(planner, location, "pawl_rejects in a view");
        return FAIL_HINT(planner->error, "read it with `pawl query`");
    }
    if (relation && relation->kind == RELATION_SOURCE && !relation->is_changing &&
        !relation->is_mirrored && planner->is_query) {
        planner_fail(planner, location,
                     "\"%s\" cannot be queried: it is a source, and its rows are not stored",
                     relation->name);
        return FAIL_HINT(planner->error,
                         "query a materialized view over it, or give it a PRIMARY KEY");
    }
    return true;
}

static bool fail_unknown_relation(struct planner *planner, const char *name, int location)
{
    planner_fail(planner, location, "relation \"%s\" does not exist", name);
    planner_hint(planner, planner->is_query ? "`pawl status` lists the tables and views"
                                            : "create it earlier in the file");
    return suggest_relation(planner->pipeline, name, planner->error);
}

static bool bind_relation(struct from *from, const PgQuery__RangeVar *node)
{
    struct planner *planner = from->planner;
    const char *name = planner_relation_name(planner, node);
    struct plan *plan;
    TRY(name && bind_common_table(planner, name, node->location, &plan));
    if (plan)
        return add_item(from, (struct scope_item){name, .schema = plan->schema}, node->alias,
                        node->location) &&
               add_plan(from, plan, node->location);
    const struct relation *relation = planner_find_relation(planner, name);
    if (!relation)
        return fail_unknown_relation(planner, name, node->location);
    TRY(bind_use(planner, relation, node->location));
    plan = relation->definition ? build_copy(planner, relation->definition, node->location)
                                : build_scan(planner, relation);
    TRY(plan && check_scans(planner, plan, node->location) && add_plan(from, plan, node->location));
    struct scope_item item = {
        name, relation->schema,
        .source = relation->kind == RELATION_SOURCE || relation->kind == RELATION_TABLE ? relation
                                                                                        : NULL};
    return add_item(from, item, node->alias, node->location);
}

static bool bind_subselect(struct from *from, const PgQuery__RangeSubselect *node, int location)
{
    const struct scope *before = from->plan ? from->scope : from->beside;
    struct plan *plan = node->lateral && before
                            ? bind_lateral(from->planner, before, node->subquery, location)
                            : bind_select(from->planner, node->subquery, location, NULL);
    TRY(plan);
    struct scope_item item = {.name = "", .schema = plan->schema};
    return add_item(from, item, node->alias, location) && add_plan(from, plan, location);
}

static bool bind_elements(struct from *from, const PgQuery__RangeFunction *node, int location)
{
    static const struct function forms[] = {
        {"jsonb_array_elements", NULL, TYPE_JSONB, {TYPE_JSONB}, 0},
        {"jsonb_array_elements_text", NULL, TYPE_TEXT, {TYPE_JSONB}, 0},
        {0},
    };
    static const struct function *const tables[] = {forms, NULL};
    struct planner *planner = from->planner;
    const PgQuery__Node *call = node->functions[0]->list->items[0];
    const struct unsupported clauses[] = {
        {node->is_rowsfrom, "ROWS FROM", NULL},
        {node->n_coldeflist > 0, "a column definition list", NULL},
        {call->node_case != PG_QUERY__NODE__NODE_FUNC_CALL, "this expression in FROM", NULL},
    };
    TRY(planner_refuse_any(planner, location, clauses, COUNT_OF(clauses)));
    const char *name = bind_call_name(planner, call->func_call, false);
    TRY(name);
    if (!function_name_exists(tables, name)) {
        planner_fail(planner, location, "function %s in FROM is not supported", name);
        return FAIL_HINT(planner->error,
                         "FROM takes jsonb_array_elements and jsonb_array_elements_text");
    }

    struct scope scope = scope_in_clause(from->scope, "functions in FROM");
    struct expression_list arguments = {0};
    TRY(bind_expressions(planner, &scope, call->func_call->args, call->func_call->n_args,
                         &arguments));
    struct call_site site = {name, false, arguments.items, arguments.count, location};
    const struct function *form = resolve_call(planner, tables, &site);
    struct schema added = {PLANNER_NEW(planner, struct column, 2), node->ordinality ? 2 : 1};
    TRY(form && added.columns && arguments.items);
    added.columns[0] = (struct column){.name = "value", .type = type_of(form->result)};
    added.columns[1] = (struct column){.name = "ordinality", .type = type_of(TYPE_BIGINT)};

    struct plan *input = from->plan ? from->plan : build_one_row(planner);
    TRY(input = calls_make(planner, from->calls, input, arguments));
    from->scope->column_count =
        input->schema.count; /* with the calls' columns, which have no names */
    from->plan = build_joined_unnest(planner, input, arguments.items[0], added);
    TRY(plan_check_depth(planner, from->plan, location));
    struct scope_item item = {name, added, .is_scalar = !node->ordinality};
    return add_item(from, item, node->alias, location);
}

struct plan *bind_from_apart(struct from *from, const PgQuery__Node *node)
{
    struct planner *planner = from->planner;
    struct scope scope = {0};
    struct from apart = {planner, &scope, &(struct calls){0}, NULL, from->scope};
    size_t first = from->plan->schema.count;
    bool ok = bind_from_item(&apart, node);
    for (size_t i = 0; ok && i < scope.item_count; i++) {
        struct scope_item item = scope.items[i];
        for (size_t c = 0; ok && item.values && c < item.schema.count; c++)
            ok = (item.values[c] = expression_shift(planner, item.values[c], 0, first)) != NULL;
        from->scope->column_count = first + item.first_column;
        ok = ok && scope_add(planner, from->scope, item, node_location(node));
    }
    if (!ok)
        return NULL;
    from->scope->column_count = first + apart.plan->schema.count;
    return apart.plan;
}

/* A function can read the items before it, so a join that has one goes on top of those. That gives
 * the same rows as long as no row is padded on the left. */
static bool goes_on_top(const PgQuery__Node *node)
{
    bool has_function = false;
    for (; node->node_case == PG_QUERY__NODE__NODE_JOIN_EXPR; node = node->join_expr->larg) {
        PgQuery__JoinType type = node->join_expr->jointype;
        TRY(type == PG_QUERY__JOIN_TYPE__JOIN_INNER || type == PG_QUERY__JOIN_TYPE__JOIN_LEFT);
        has_function |= node->join_expr->rarg->node_case == PG_QUERY__NODE__NODE_RANGE_FUNCTION;
    }
    return has_function || node->node_case == PG_QUERY__NODE__NODE_RANGE_FUNCTION;
}

bool bind_from_item(struct from *from, const PgQuery__Node *node)
{
    switch (node->node_case) {
    case PG_QUERY__NODE__NODE_RANGE_VAR:
        return bind_relation(from, node->range_var);
    case PG_QUERY__NODE__NODE_RANGE_SUBSELECT:
        return bind_subselect(from, node->range_subselect, node_location(node));
    case PG_QUERY__NODE__NODE_RANGE_FUNCTION:
        return bind_elements(from, node->range_function, node_location(node));
    case PG_QUERY__NODE__NODE_JOIN_EXPR:
        return !from->plan || goes_on_top(node)
                   ? bind_join(from, node->join_expr)
                   : add_plan(from, bind_from_apart(from, node), node_location(node));
    case PG_QUERY__NODE__NODE_RANGE_TABLE_SAMPLE:
        return PLANNER_REFUSE(from->planner, node_location(node), "TABLESAMPLE");
    default:
        return PLANNER_REFUSE(from->planner, node_location(node), "XMLTABLE");
    }
}

struct plan *bind_from(struct planner *planner, PgQuery__Node *const *items, size_t count,
                       struct scope *scope, struct calls *calls)
{
    struct from from = {planner, scope, calls, NULL, NULL};
    for (size_t i = 0; i < count; i++) {
        if (!bind_from_item(&from, items[i]))
            return NULL;
    }
    return from.plan ? from.plan : build_one_row(planner);
}
