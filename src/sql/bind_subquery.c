/* EXISTS, IN, ANY, ALL and scalar subqueries. */
#include "sql/bind_correlation.h"
#include "sql/bind_rank.h"
#include "sql/subquery.h"

struct binding {
    struct planner *planner;
    const PgQuery__SubLink *node;
    struct correlation correlation;
    struct plan *plan;
    size_t first; /* where the plan's columns start in the subquery's row */

    /* Over the subquery's row: its outputs as written. */
    struct expression_list values;
    /* If it has one row at most for a row outside: whether it has one. */
    struct expression *is_present;
};

static bool only_row(struct call *call, const struct value *arguments, struct value *result)
{
    if (!arguments[0].is_null && arguments[0].integer > 1)
        return FAIL(call->error, ERROR_DATA,
                    "more than one row returned by a subquery used as an expression");
    *result = arguments[1];
    return true;
}

/* Takes a count of rows, and the value in one of them. */
static const struct function only_row_function = {
    "only_row", only_row, TYPE_ANY, {TYPE_BIGINT, TYPE_ANY}, FUNCTION_TAKES_NULLS};

static bool is_kind(const struct binding *binding, PgQuery__SubLinkType kind)
{
    return binding->node->sub_link_type == kind;
}

static bool is_positive_number(const PgQuery__Node *node)
{
    return node && node->node_case == PG_QUERY__NODE__NODE_A_CONST &&
           node->a_const->val_case == PG_QUERY__A__CONST__VAL_IVAL && node->a_const->ival->ival > 0;
}

static bool check_correlation(const struct binding *binding, const PgQuery__SelectStmt *select)
{
    const struct correlation *correlation = &binding->correlation;
    bool is_cut = select->limit_count || select->limit_offset;
    bool is_scalar = is_kind(binding, PG_QUERY__SUB_LINK_TYPE__EXPR_SUBLINK);
    const struct unsupported cases[] = {
        {has_distinct_on(select), "DISTINCT ON in a correlated subquery", NULL},
        {correlation->inequality && (correlation->is_grouped || is_scalar || is_cut),
         "correlating a scalar, grouped or limited subquery by anything but equality", NULL},
        {correlation->groups_all &&
             (is_cut || select->n_distinct_clause || binding->plan->kind != PLAN_AGGREGATE),
         "DISTINCT, LIMIT, a subquery or a durable call on a correlated subquery's aggregates",
         NULL},
    };
    return !correlation->conditions.count ||
           planner_refuse_any(binding->planner, binding->node->location, cases, COUNT_OF(cases)) ||
           FAIL_HINT(binding->planner->error, "write it as a join with a subquery in FROM");
}

/* Binds the SELECT without the clauses that make no difference here. */
static bool bind_rows(struct binding *binding)
{
    struct planner *planner = binding->planner;
    PgQuery__SelectStmt select = *binding->node->subselect->select_stmt;
    PgQuery__Node node = *binding->node->subselect;
    PgQuery__AConst null = {.base = {&pg_query__a__const__descriptor}, .isnull = true};
    PgQuery__Node value = {node.base, PG_QUERY__NODE__NODE_A_CONST, .a_const = &null};
    PgQuery__ResTarget target = PG_QUERY__RES_TARGET__INIT;
    PgQuery__Node output = {node.base, PG_QUERY__NODE__NODE_RES_TARGET, .res_target = &target};
    PgQuery__Node *outputs = &output;
    node.select_stmt = &select;
    target.val = &value;
    target.location = null.location = binding->node->location;
    if (is_kind(binding, PG_QUERY__SUB_LINK_TYPE__EXISTS_SUBLINK)) {
        if (!select.limit_offset && is_positive_number(select.limit_count)) {
            select.limit_count = NULL;
            select.limit_option = PG_QUERY__LIMIT_OPTION__LIMIT_OPTION_DEFAULT;
        }
        if (!select.n_target_list && !select.larg && !select.n_values_lists) {
            select.target_list = &outputs;
            select.n_target_list = 1;
        }
    }
    binding->correlation.select = &select;
    planner->correlation = &binding->correlation;
    binding->plan = bind_select(planner, &node, binding->node->location, NULL);
    planner->correlation = binding->correlation.before;
    binding->correlation.select = NULL;
    return binding->plan && check_correlation(binding, &select);
}

static struct expression *read_output(const struct binding *binding, size_t column)
{
    return expression_column(binding->planner, binding->first + column,
                             binding->plan->schema.columns[column].type, binding->node->location);
}

static struct expression *or_else(struct planner *planner, struct expression *value,
                                  struct value otherwise)
{
    if (!value)
        return NULL;
    struct expression shape = {EXPRESSION_COALESCE, value->type, .location = value->location};
    struct expression *parts[] = {
        value, expression_constant(planner, otherwise, value->type, value->location)};
    return expression_make(planner, shape, parts, COUNT_OF(parts));
}

/* A row outside that has no group gets the aggregates of no rows. So the plan gives the bare
 * aggregates, and the outputs and HAVING are computed from those after the join. */
static bool open_aggregate(struct binding *binding)
{
    struct planner *planner = binding->planner;
    struct plan *plan = binding->plan;
    struct aggregate_plan *aggregate = &plan->aggregate;
    struct outputs row = {0};
    struct expression_list group = {0};
    for (size_t c = 0; c < plan->schema.count; c++)
        TRY(outputs_add(planner, &row, plan->schema.columns[c].name, aggregate->outputs[c]));
    for (size_t c = 0; c < aggregate->key_count + aggregate->call_count; c++) {
        const struct aggregate_call *call =
            c < aggregate->key_count ? NULL : &aggregate->calls[c - aggregate->key_count];
        struct type type = call ? call->result : plan->inputs[0]->schema.columns[c].type;
        struct expression *value = expression_column(planner, binding->first + row.schema.count,
                                                     type, binding->node->location);
        if (call && (call->function == AGGREGATE_COUNT || call->function == AGGREGATE_COUNT_ROWS))
            value = or_else(planner, value, (struct value){.integer = 0});
        TRY(expression_list_add(planner, &group, value) &&
            outputs_add(planner, &row, call ? aggregate_name(call->function) : "?column?",
                        call || !type_is_loose(type)
                            ? expression_column(planner, c, type, 0)
                            : expression_constant(planner, VALUE_NULL, type, 0)));
    }
    for (size_t c = 0; c < binding->values.count; c++)
        TRY(binding->values.items[c] =
                expression_substitute(planner, aggregate->outputs[c], group.items));
    binding->is_present = aggregate->having
                              ? expression_substitute(planner, aggregate->having, group.items)
                              : expression_boolean(planner, true, binding->node->location);
    aggregate->having = NULL;
    aggregate->outputs = row.expressions;
    plan->schema = row.schema;
    return binding->is_present != NULL;
}

/* Groups the rows of a scalar subquery by what is exposed, to count them. */
static bool count_rows(struct binding *binding)
{
    struct planner *planner = binding->planner;
    int location = binding->node->location;
    struct scope_item item = {.name = "", .schema = binding->plan->schema};
    struct scope scope = {&item, 1, .column_count = item.schema.count};
    struct outputs row = {0};
    struct expression_list keys = {0};
    TRY(outputs_add_columns(planner, &row, item.schema));
    for (size_t c = 1; c < item.schema.count; c++)
        TRY(expression_list_add(planner, &keys, row.expressions[c]));
    struct expression any = {EXPRESSION_AGGREGATE, item.schema.columns[0].type, location,
                             .aggregate.function = AGGREGATE_ANY_VALUE};
    struct expression count = {EXPRESSION_AGGREGATE, type_of(TYPE_BIGINT), location,
                               .aggregate.function = AGGREGATE_COUNT_ROWS};
    TRY((row.expressions[0] = expression_make(planner, any, row.expressions, 1)) &&
        outputs_add(planner, &row, "count", expression_make(planner, count, NULL, 0)) &&
        (binding->plan =
             bind_grouping(planner, &scope, &(struct calls){0}, binding->plan, keys, row, NULL)));
    struct expression *parts[] = {read_output(binding, item.schema.count), read_output(binding, 0)};
    struct expression shape = {EXPRESSION_CALL, any.type, location, .function = &only_row_function};
    binding->values.items[0] = expression_make(planner, shape, parts, COUNT_OF(parts));
    return binding->values.items[0] != NULL;
}

static bool bind_scalar(struct binding *binding, struct subquery *subquery)
{
    struct planner *planner = binding->planner;
    if (binding->values.count != 1) {
        planner_fail(planner, binding->node->location, "subquery must return only one column");
        return FAIL_HINT(planner->error, "write one subquery for each value, or join with it");
    }
    TRY(binding->is_present || plan_is_one_row(binding->plan) || count_rows(binding));
    subquery->is_certain = !binding->correlation.conditions.count;
    subquery->value = binding->is_present
                          ? expression_when(planner, binding->is_present, binding->values.items[0])
                          : binding->values.items[0];
    return subquery->value != NULL;
}

/* What stands left of IN, ANY or ALL becomes the first arguments. */
static bool bind_operands(struct binding *binding, struct expression_list *operands)
{
    PgQuery__Node *const *left = &binding->node->testexpr;
    size_t count = *left != NULL;
    if (*left && (*left)->node_case == PG_QUERY__NODE__NODE_ROW_EXPR) {
        count = (*left)->row_expr->n_args;
        left = (*left)->row_expr->args;
    }
    TRY(bind_expressions(binding->planner, binding->correlation.outside, left, count, operands));
    for (size_t i = 0; i < count; i++) {
        struct expression **operand = &operands->items[i];
        if (!(*operand)->varies) /* a literal still has to get its type */
            continue;
        TRY(expression_list_add(binding->planner, &binding->correlation.arguments, *operand) &&
            (*operand =
                 expression_column(binding->planner, binding->correlation.arguments.count - 1,
                                   (*operand)->type, (*operand)->location)));
    }
    return true;
}

/* x op ALL is NOT (x opposite ANY), so for ALL this gives the opposite. */
static struct expression *bind_test(const struct binding *binding, struct expression_list operands)
{
    static const char *const opposites[] = {NULL, ">=", "<>", ">", "<=", "=", "<"};
    struct planner *planner = binding->planner;
    const PgQuery__SubLink *node = binding->node;
    const char *symbol =
        node->n_oper_name ? node_builtin_name(node->oper_name, node->n_oper_name) : "=";
    if (!symbol || !comparison_of_operator(symbol))
        return planner_refuse(planner, node->location, "ANY or ALL with anything but a comparison");
    if (is_kind(binding, PG_QUERY__SUB_LINK_TYPE__ALL_SUBLINK))
        symbol = opposites[comparison_of_operator(symbol)];
    if (operands.count != binding->values.count) {
        planner_fail(planner, node->location, "subquery has too %s columns",
                     operands.count < binding->values.count ? "many" : "few");
        return planner_hint(planner, "select one column for each value that it is compared with");
    }
    if (operands.count > 1 && strcmp(symbol, "=") != 0)
        return planner_refuse(planner, node->location,
                              "comparing a row with a subquery by anything but IN or NOT IN");
    for (size_t i = 0; i < operands.count; i++) {
        if (!(operands.items[i] = bind_comparison(planner, symbol, operands.items[i],
                                                  binding->values.items[i], node->location)))
            return NULL;
    }
    return expression_junction(planner, EXPRESSION_AND, operands.items, operands.count);
}

static bool bind_predicate(const struct binding *binding, struct expression_list operands,
                           struct subquery *subquery)
{
    struct planner *planner = binding->planner;
    TRY(!binding->node->testexpr || (subquery->test = bind_test(binding, operands)));
    if (!binding->is_present)
        return true;
    struct expression *parts[] = {
        or_else(planner, binding->is_present, (struct value){.integer = false}), subquery->test};
    subquery->value = expression_junction(planner, EXPRESSION_AND, parts, parts[1] ? 2 : 1);
    subquery->test = NULL;
    return subquery->value != NULL;
}

static bool check_place(const struct binding *binding)
{
    static const char *const closed[] = {"LIMIT", "OFFSET", "column generation expressions"};
    struct planner *planner = binding->planner;
    const char *clause = binding->correlation.outside->clause;
    for (size_t i = 0; clause && i < COUNT_OF(closed); i++) {
        if (strcmp(clause, closed[i]) == 0)
            return PLANNER_FAIL(planner, binding->node->location,
                                "a subquery in %s is not supported", clause);
    }
    return !is_kind(binding, PG_QUERY__SUB_LINK_TYPE__ARRAY_SUBLINK) ||
           PLANNER_REFUSE(planner, binding->node->location, "an ARRAY");
}

static bool bind_parts(struct binding *binding, struct subquery *subquery)
{
    struct planner *planner = binding->planner;
    struct correlation *correlation = &binding->correlation;
    struct expression_list operands = {0};
    TRY(check_place(binding) && bind_operands(binding, &operands) && bind_rows(binding));
    binding->first = correlation->arguments.count;
    for (size_t c = 0; c + correlation->exposed.count < binding->plan->schema.count; c++)
        TRY(expression_list_add(planner, &binding->values, read_output(binding, c)));
    TRY(!correlation->groups_all || open_aggregate(binding));
    TRY(is_kind(binding, PG_QUERY__SUB_LINK_TYPE__EXPR_SUBLINK)
            ? bind_scalar(binding, subquery)
            : bind_predicate(binding, operands, subquery));
    subquery->written = binding->node;
    subquery->plan = binding->plan;
    return expression_list_add(planner, &correlation->conditions,
                               expression_boolean(planner, true, binding->node->location)) &&
           conditions_join(planner, correlation->conditions, &subquery->correlation);
}

struct expression *bind_subquery(struct planner *planner, const struct scope *scope,
                                 const PgQuery__SubLink *node)
{
    struct binding binding = {planner, node,
                              .correlation = {.before = planner->correlation, .outside = scope}};
    struct subquery *subquery = PLANNER_NEW(planner, struct subquery, 1);
    if (!subquery || !bind_parts(&binding, subquery))
        return NULL;
    struct expression shape = {EXPRESSION_SUBQUERY,
                               subquery->value ? subquery->value->type : type_of(TYPE_BOOLEAN),
                               node->location, .subquery = subquery};
    struct expression_list arguments = binding.correlation.arguments;
    struct expression *result = expression_make(planner, shape, arguments.items, arguments.count);
    return is_kind(&binding, PG_QUERY__SUB_LINK_TYPE__ALL_SUBLINK)
               ? expression_test(planner, EXPRESSION_NOT, result)
               : result;
}
