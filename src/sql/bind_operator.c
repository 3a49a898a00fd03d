/* Operators, and the constructs that are made of comparisons. */
#include "sql/bind.h"

struct expression *bind_comparison(struct planner *planner, const char *symbol,
                                   struct expression *left, struct expression *right, int location)
{
    struct expression *sides[] = {left, right};
    if (!coerce_to_compare(planner, symbol, sides, location))
        return NULL;
    struct expression shape = {EXPRESSION_COMPARE, type_of(TYPE_BOOLEAN), location,
                               .comparison = comparison_of_operator(symbol)};
    return expression_make(planner, shape, sides, COUNT_OF(sides));
}

static bool bind_sides(struct planner *planner, const struct scope *scope,
                       const PgQuery__AExpr *node, struct expression *sides[2])
{
    return (sides[0] = bind_expression(planner, scope, node->lexpr)) &&
           (sides[1] = bind_expression(planner, scope, node->rexpr));
}

static struct expression *bind_symbol(struct planner *planner, const struct scope *scope,
                                      const PgQuery__AExpr *node, const char *symbol)
{
    struct expression *sides[2];
    if (node->lexpr && comparison_of_operator(symbol)) {
        if (!bind_sides(planner, scope, node, sides))
            return NULL;
        return bind_comparison(planner, symbol, sides[0], sides[1], node->location);
    }
    struct call_site site = {symbol, true, sides, 0, node->location};
    if (node->lexpr && !(sides[site.argument_count++] = bind_argument(planner, scope, node->lexpr)))
        return NULL;
    if (!(sides[site.argument_count++] = bind_argument(planner, scope, node->rexpr)))
        return NULL;
    return bind_scalar_call(planner, &site);
}

static struct expression *bind_is_distinct(struct planner *planner, const struct scope *scope,
                                           const PgQuery__AExpr *node)
{
    struct expression *sides[2];
    if (!bind_sides(planner, scope, node, sides) ||
        !coerce_to_compare(planner, "=", sides, node->location))
        return NULL;
    struct expression shape = {EXPRESSION_DISTINCT, type_of(TYPE_BOOLEAN),
                               .location = node->location};
    struct expression *distinct = expression_make(planner, shape, sides, COUNT_OF(sides));
    bool negated = node->kind == PG_QUERY__A__EXPR__KIND__AEXPR_NOT_DISTINCT;
    return negated ? expression_test(planner, EXPRESSION_NOT, distinct) : distinct;
}

/* NULLIF has the type at which PostgreSQL's = takes its left side. Between integers, between
 * floats and between moments it has operators for mixed types, which leave that side as it is. */
static enum type_id nullif_type(enum type_id left, enum type_id right)
{
    bool as_it_is = left == TYPE_REAL || (type_is_integer(left) && type_is_integer(right)) ||
                    type_category_of(left) == CATEGORY_MOMENT;
    return as_it_is ? left : comparison_type(left, right);
}

static struct expression *bind_nullif(struct planner *planner, const struct scope *scope,
                                      const PgQuery__AExpr *node)
{
    struct expression *sides[2];
    struct expression *parts[3];
    if (!bind_sides(planner, scope, node, sides) ||
        !(parts[0] = bind_comparison(planner, "=", sides[0], sides[1], node->location)) ||
        !(parts[2] = coerce_implicitly(planner, expression_reuse(planner, sides[0]),
                                       nullif_type(sides[0]->type.id, sides[1]->type.id))))
        return NULL;
    parts[1] = expression_constant(planner, VALUE_NULL, parts[2]->type, node->location);
    struct expression shape = {EXPRESSION_CASE, parts[2]->type, .location = node->location};
    return expression_make(planner, shape, parts, COUNT_OF(parts));
}

/* `list` is the value and then items without columns, which are first given their common type. */
static struct expression *make_in(struct planner *planner, struct expression_list list,
                                  enum type_id common, int location)
{
    struct expression *value = list.items[0];
    for (size_t i = 1; i < list.count; i++) {
        struct expression *sides[] = {value, coerce_implicitly(planner, list.items[i], common)};
        if (!coerce_to_compare(planner, "=", sides, location))
            return NULL;
        value = sides[0];
        list.items[i] = sides[1];
    }
    list.items[0] = expression_reuse(planner, value);
    struct expression shape = {EXPRESSION_IN, type_of(TYPE_BOOLEAN), .location = location};
    return expression_make(planner, shape, list.items, list.count);
}

/* Two or more constant items are looked up together. The others are compared one by one. */
static bool bind_alternatives(struct planner *planner, struct expression *value,
                              struct expression_list items, int location,
                              struct expression_list *tests)
{
    struct expression_list list = {0};
    TRY(expression_list_add(planner, &list, value));
    for (size_t i = 0; i < items.count; i++) {
        if (!items.items[i]->varies)
            TRY(expression_list_add(planner, &list, items.items[i]));
    }
    const struct expression *misfit = NULL;
    enum type_id common = common_type(list.items, list.count, &misfit);
    bool together = list.count > 2 && !misfit;
    if (together)
        TRY(expression_list_add(planner, tests, make_in(planner, list, common, location)));
    for (size_t i = 0; i < items.count; i++) {
        if (together && !items.items[i]->varies)
            continue;
        TRY(expression_list_add(planner, tests,
                                bind_comparison(planner, "=", expression_reuse(planner, value),
                                                items.items[i], location)));
    }
    return true;
}

/* The value on the left, and the list on the right. */
static struct expression *bind_value_and_list(struct planner *planner, const struct scope *scope,
                                              const PgQuery__AExpr *node,
                                              struct expression_list *items)
{
    const PgQuery__List *list = node->rexpr->list;
    struct expression *value = bind_expression(planner, scope, node->lexpr);
    return value && bind_expressions(planner, scope, list->items, list->n_items, items) ? value
                                                                                        : NULL;
}

static struct expression *bind_in(struct planner *planner, const struct scope *scope,
                                  const PgQuery__AExpr *node, bool negated)
{
    struct expression_list items = {0};
    struct expression_list tests = {0};
    struct expression *value = bind_value_and_list(planner, scope, node, &items);
    if (!value || !bind_alternatives(planner, value, items, node->location, &tests))
        return NULL;
    struct expression *any = expression_junction(planner, EXPRESSION_OR, tests.items, tests.count);
    return negated ? expression_test(planner, EXPRESSION_NOT, any) : any;
}

static struct expression *make_between(struct planner *planner, struct expression *value,
                                       struct expression *low, struct expression *high,
                                       int location)
{
    struct expression *bounds[2] = {
        bind_comparison(planner, ">=", expression_reuse(planner, value),
                        expression_reuse(planner, low), location),
    };
    if (!bounds[0])
        return NULL;
    bounds[1] = bind_comparison(planner, "<=", value, expression_reuse(planner, high), location);
    return expression_junction(planner, EXPRESSION_AND, bounds, COUNT_OF(bounds));
}

static struct expression *bind_between(struct planner *planner, const struct scope *scope,
                                       const PgQuery__AExpr *node)
{
    bool negated = node->kind == PG_QUERY__A__EXPR__KIND__AEXPR_NOT_BETWEEN ||
                   node->kind == PG_QUERY__A__EXPR__KIND__AEXPR_NOT_BETWEEN_SYM;
    bool symmetric = node->kind == PG_QUERY__A__EXPR__KIND__AEXPR_BETWEEN_SYM ||
                     node->kind == PG_QUERY__A__EXPR__KIND__AEXPR_NOT_BETWEEN_SYM;
    struct expression_list ends = {0};
    struct expression *value = bind_value_and_list(planner, scope, node, &ends);
    if (!value)
        return NULL;
    assert(ends.count == 2);
    struct expression *ways[2];
    for (size_t i = 0; i <= symmetric; i++) {
        ways[i] = make_between(planner, expression_reuse(planner, value), ends.items[i],
                               ends.items[1 - i], node->location);
        if (!ways[i])
            return NULL;
    }
    struct expression *inside = expression_junction(planner, EXPRESSION_OR, ways, 1 + symmetric);
    return negated ? expression_test(planner, EXPRESSION_NOT, inside) : inside;
}

struct expression *bind_operator(struct planner *planner, const struct scope *scope,
                                 const PgQuery__AExpr *node)
{
    const char *symbol = node_builtin_name(node->name, node->n_name);
    if (!symbol)
        return planner_refuse(planner, node->location, "an operator with a schema");
    switch (node->kind) {
    case PG_QUERY__A__EXPR__KIND__AEXPR_OP:
    case PG_QUERY__A__EXPR__KIND__AEXPR_LIKE:
    case PG_QUERY__A__EXPR__KIND__AEXPR_ILIKE:
    case PG_QUERY__A__EXPR__KIND__AEXPR_SIMILAR:
        return bind_symbol(planner, scope, node, symbol);
    case PG_QUERY__A__EXPR__KIND__AEXPR_DISTINCT:
    case PG_QUERY__A__EXPR__KIND__AEXPR_NOT_DISTINCT:
        return bind_is_distinct(planner, scope, node);
    case PG_QUERY__A__EXPR__KIND__AEXPR_NULLIF:
        return bind_nullif(planner, scope, node);
    case PG_QUERY__A__EXPR__KIND__AEXPR_IN:
        return bind_in(planner, scope, node, strcmp(symbol, "<>") == 0);
    case PG_QUERY__A__EXPR__KIND__AEXPR_BETWEEN:
    case PG_QUERY__A__EXPR__KIND__AEXPR_NOT_BETWEEN:
    case PG_QUERY__A__EXPR__KIND__AEXPR_BETWEEN_SYM:
    case PG_QUERY__A__EXPR__KIND__AEXPR_NOT_BETWEEN_SYM:
        return bind_between(planner, scope, node);
    default:
        planner_refuse(planner, node->location, "ANY or ALL over an array");
        return planner_hint(planner, "use IN, or join the tests with OR or AND");
    }
}
