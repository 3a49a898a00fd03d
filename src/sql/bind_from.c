/* FROM. Its items are bound from left to right, each on top of the plan for those before it. */
#include "sql/bind.h"

struct from {
    struct planner *planner;
    struct scope *scope;
    struct plan *plan; /* NULL before the first item */
};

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

static bool refuse_join(struct from *from, const char *what, int location)
{
    planner_refuse(from->planner, location, what);
    return FAIL_HINT(from->planner->error, "FROM takes one table, view or subquery, and after it "
                                           "only jsonb_array_elements");
}

/* A view reads rows as they arrive, and a query reads those that are stored. */
static bool check_scans(struct planner *planner, const struct plan *plan, int location)
{
    for (size_t i = 0; i < plan->input_count; i++)
        TRY(check_scans(planner, plan->inputs[i], location));
    const struct relation *relation = plan->kind == PLAN_SCAN ? plan->relation : NULL;
    if (relation && relation->kind == RELATION_REJECTS && !planner->is_query) {
        planner_refuse(planner, location, "pawl_rejects in a view");
        return FAIL_HINT(planner->error, "read it with `pawl query`");
    }
    if (relation && relation->kind == RELATION_SOURCE && !relation->key && !relation->is_mirrored &&
        planner->is_query) {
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
    struct suggestion suggestion = {.wanted = name};
    for (size_t i = 0; i < planner->pipeline->relation_count; i++)
        suggestion_consider(&suggestion, planner->pipeline->relations[i]->name);
    planner_fail(planner, location, "relation \"%s\" does not exist", name);
    planner_suggest(planner, &suggestion,
                    planner->is_query ? "`pawl status` lists the tables and views"
                                      : "create it earlier in the file");
    return false;
}

static bool bind_relation(struct from *from, const PgQuery__RangeVar *node)
{
    struct planner *planner = from->planner;
    if (from->plan)
        return refuse_join(from, "a join", node->location);
    const char *name = planner_relation_name(planner, node);
    TRY(name);
    const struct relation *relation = planner_find_relation(planner, name);
    if (!relation)
        return fail_unknown_relation(planner, name, node->location);
    TRY(bind_use(planner, relation, node->location));
    from->plan = relation->definition ? build_copy(planner, relation->definition, node->location)
                                      : build_scan(planner, relation);
    TRY(from->plan && check_scans(planner, from->plan, node->location));
    struct scope_item item = {
        name, relation->schema,
        .source = relation->kind == RELATION_SOURCE || relation->kind == RELATION_TABLE ? relation
                                                                                        : NULL};
    return add_item(from, item, node->alias, node->location);
}

static bool bind_subquery(struct from *from, const PgQuery__RangeSubselect *node, int location)
{
    if (from->plan)
        return refuse_join(from, node->lateral ? "a LATERAL subquery" : "a join", location);
    TRY(from->plan = bind_select(from->planner, node->subquery, location, NULL));
    struct scope_item item = {.name = "", .schema = from->plan->schema};
    return add_item(from, item, node->alias, location);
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
    from->plan = build_unnest(planner, input, arguments.items[0], added);
    TRY(plan_check_depth(planner, from->plan, location));
    struct scope_item item = {name, added, .is_scalar = !node->ordinality};
    return add_item(from, item, node->alias, location);
}

static bool bind_item(struct from *from, const PgQuery__Node *node);

static bool bind_join(struct from *from, const PgQuery__JoinExpr *node)
{
    TRY(bind_item(from, node->larg));
    int location = node_location(node->rarg);
    if (node->jointype != PG_QUERY__JOIN_TYPE__JOIN_INNER) {
        return refuse_join(from,
                           node->jointype == PG_QUERY__JOIN_TYPE__JOIN_LEFT    ? "LEFT JOIN"
                           : node->jointype == PG_QUERY__JOIN_TYPE__JOIN_RIGHT ? "RIGHT JOIN"
                                                                               : "FULL JOIN",
                           location);
    }
    if (node->rarg->node_case == PG_QUERY__NODE__NODE_RANGE_VAR)
        return refuse_join(from, "JOIN between tables", location);
    const struct unsupported clauses[] = {
        {node->is_natural, "NATURAL JOIN", NULL},
        {node->n_using_clause > 0, "JOIN with USING", NULL},
        {node->alias != NULL, "an alias for a JOIN", NULL},
    };
    TRY(planner_refuse_any(from->planner, location, clauses, COUNT_OF(clauses)) &&
        bind_item(from, node->rarg));
    if (!node->quals)
        return true;
    struct scope scope = scope_in_clause(from->scope, "JOIN conditions");
    struct expression *condition = bind_condition(from->planner, &scope, node->quals, "JOIN/ON");
    return (from->plan = build_filter(from->planner, from->plan, condition)) != NULL;
}

static bool bind_item(struct from *from, const PgQuery__Node *node)
{
    switch (node->node_case) {
    case PG_QUERY__NODE__NODE_RANGE_VAR:
        return bind_relation(from, node->range_var);
    case PG_QUERY__NODE__NODE_RANGE_SUBSELECT:
        return bind_subquery(from, node->range_subselect, node_location(node));
    case PG_QUERY__NODE__NODE_RANGE_FUNCTION:
        return bind_elements(from, node->range_function, node_location(node));
    case PG_QUERY__NODE__NODE_JOIN_EXPR:
        return bind_join(from, node->join_expr);
    case PG_QUERY__NODE__NODE_RANGE_TABLE_SAMPLE:
        return PLANNER_REFUSE(from->planner, node_location(node), "TABLESAMPLE");
    default:
        return PLANNER_REFUSE(from->planner, node_location(node), "XMLTABLE");
    }
}

struct plan *bind_from(struct planner *planner, PgQuery__Node *const *items, size_t count,
                       struct scope *scope)
{
    struct from from = {planner, scope, NULL};
    for (size_t i = 0; i < count; i++) {
        if (!bind_item(&from, items[i]))
            return NULL;
    }
    return from.plan ? from.plan : build_one_row(planner);
}
