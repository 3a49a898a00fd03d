#include "sql/subquery.h"

#include "sql/bind.h"

struct joiner {
    struct planner *planner;
    struct plan *plan;
    struct expression_list done, results; /* the subqueries so far, and what stands for each */
};

/* One subquery that is being joined. */
struct use {
    struct joiner *joiner;
    struct planner *planner;
    const struct expression *node; /* its arguments hold no subqueries */
    const struct subquery *subquery;
};

/* The subquery's row, over the joiner's plan and then the subquery's. */
static bool row_beside(const struct use *use, struct expression_list *row)
{
    struct schema schema = use->subquery->plan->schema;
    size_t width = use->joiner->plan->schema.count;
    for (size_t i = 0; i < use->node->argument_count; i++)
        TRY(expression_list_add(use->planner, row, use->node->arguments[i]));
    for (size_t c = 0; c < schema.count; c++)
        TRY(expression_list_add(use->planner, row,
                                expression_column(use->planner, width + c, schema.columns[c].type,
                                                  use->node->location)));
    return true;
}

static struct expression *junction(struct planner *planner, enum expression_kind kind,
                                   struct expression *first, struct expression *second)
{
    return expression_junction(planner, kind, (struct expression *[]){first, second}, 2);
}

/* The condition is over the subquery's row. */
static bool join_rows(const struct use *use, enum join_kind kind, struct expression *condition)
{
    struct planner *planner = use->planner;
    struct joiner *joiner = use->joiner;
    struct expression_list row = {0};
    TRY(condition && row_beside(use, &row));
    struct plan *rows = build_copy(planner, use->subquery->plan, use->node->location);
    joiner->plan = build_join(planner, kind, joiner->plan, rows,
                              expression_substitute(planner, condition, row.items));
    return joiner->plan != NULL;
}

static struct expression *read_mark(const struct use *use)
{
    return expression_column(use->planner, use->joiner->plan->schema.count - 1,
                             type_of(TYPE_BOOLEAN), use->node->location);
}

static bool join_matches(const struct use *use, enum join_kind kind)
{
    const struct subquery *subquery = use->subquery;
    return join_rows(use, kind,
                     subquery->test ? junction(use->planner, EXPRESSION_AND, subquery->correlation,
                                               subquery->test)
                                    : subquery->correlation);
}

/* For each side of the test, whether one of its values is NULL; or NULL if none can be. */
static bool find_null_tests(const struct use *use, struct expression *tests[2])
{
    struct planner *planner = use->planner;
    struct expression_list row = {0};
    size_t count;
    struct expression *const *parts = expression_conjuncts(&use->subquery->test, &count);
    TRY(row_beside(use, &row));
    for (size_t side = 0; side < 2; side++) {
        const struct plan *plan = side ? use->subquery->plan : use->joiner->plan;
        size_t first = side ? use->joiner->plan->schema.count : 0;
        tests[side] = NULL;
        for (size_t i = 0; i < count; i++) {
            struct expression *value = parts[i]->arguments[side];
            struct expression *own = expression_shift(
                planner, expression_substitute(planner, value, row.items), first, 0);
            TRY(own);
            if (expression_is_never_null(own, plan))
                continue;
            struct expression *test = expression_test(planner, EXPRESSION_IS_NULL, value);
            TRY(tests[side] =
                    tests[side] ? junction(planner, EXPRESSION_OR, tests[side], test) : test);
        }
    }
    return true;
}

/* Stands for the subquery's rows in a condition that reads only a few of their columns, and `flag`:
 * the distinct rows of those. The flag comes last, and the other columns are NULL. */
static struct plan *summarize(const struct use *use, const struct expression *condition,
                              struct expression *flag)
{
    struct planner *planner = use->planner;
    const struct plan *plan = use->subquery->plan;
    size_t first = use->node->argument_count;
    bool *read = PLANNER_NEW(planner, bool, first + plan->schema.count + 1);
    struct outputs row = {0};
    if (!read || !condition)
        return NULL;
    expression_mark_columns(condition, read);
    for (size_t c = 0; c < plan->schema.count; c++) {
        const struct column *column = &plan->schema.columns[c];
        if (!outputs_add(planner, &row, column->name,
                         read[first + c]
                             ? expression_column(planner, c, column->type, 0)
                             : expression_constant(planner, VALUE_NULL, column->type, 0)))
            return NULL;
    }
    if (!outputs_add(planner, &row, "flag", expression_shift(planner, flag, first, 0)))
        return NULL;
    return bind_distinct(
        planner, build_project(planner, build_copy(planner, plan, use->node->location), row));
}

/* Joins with a summary, and adds the mark to a list if the join makes one. */
static bool join_summary(const struct use *use, enum join_kind kind, struct expression *condition,
                         struct expression *flag, struct expression_list *marks)
{
    struct subquery summary = {.plan = summarize(use, condition, flag)};
    struct use other = *use;
    other.subquery = &summary;
    return summary.plan && join_rows(&other, kind, condition) &&
           (kind != JOIN_MARK || expression_list_add(use->planner, marks, read_mark(use)));
}

/* Finds the rows for which the test is NULL for some row of the subquery. Trying every pair would
 * be quadratic, and only the pairs with a NULL in them matter. */
static bool join_unknowns(const struct use *use, enum join_kind kind, struct expression_list *marks)
{
    struct planner *planner = use->planner;
    const struct subquery *subquery = use->subquery;
    int location = use->node->location;
    struct expression *nulls[2];
    if (!subquery->test)
        return true;
    TRY(find_null_tests(use, nulls));
    if (!nulls[0] && !nulls[1])
        return true;
    if (plan_has_call(subquery->plan)) {
        planner_refuse(planner, location,
                       "a durable call in a subquery of NOT IN, ALL, or IN as a value");
        return FAIL_HINT(planner->error, "use EXISTS, or make the call in a materialized view");
    }
    struct expression *always = expression_boolean(planner, true, location);
    struct expression *flag =
        expression_column(planner, use->node->argument_count + subquery->plan->schema.count,
                          type_of(TYPE_BOOLEAN), location);
    struct expression *own = subquery->correlation;
    /* With one value, all that counts is whether there are rows with a NULL and without. */
    if (subquery->test->kind != EXPRESSION_AND) {
        struct expression *any = nulls[0] ? junction(planner, EXPRESSION_OR, nulls[0], flag) : flag;
        return join_summary(use, kind, junction(planner, EXPRESSION_AND, own, any),
                            nulls[1] ? nulls[1] : expression_boolean(planner, false, location),
                            marks);
    }
    own = junction(planner, EXPRESSION_AND, own,
                   expression_test(planner, EXPRESSION_IS_NULL, subquery->test));
    TRY(!nulls[1] ||
        join_summary(use, kind, junction(planner, EXPRESSION_AND, own, flag), nulls[1], marks));
    if (!nulls[0])
        return true;
    /* As a key, this lets only the rows with a NULL meet the subquery's. */
    struct expression *has_null = expression_when(planner, nulls[0], always);
    struct expression *key = bind_comparison(planner, "=", has_null, flag, location);
    return join_summary(use, kind, junction(planner, EXPRESSION_AND, own, key), always, marks);
}

static struct expression *join_marks(const struct use *use, bool is_condition)
{
    struct planner *planner = use->planner;
    struct expression_list marks = {0};
    struct expression *found = join_matches(use, JOIN_MARK) ? read_mark(use) : NULL;
    if (!found || (!is_condition && !join_unknowns(use, JOIN_MARK, &marks)))
        return NULL;
    if (!marks.count)
        return found;
    struct expression *unknown =
        junction(planner, EXPRESSION_AND,
                 expression_junction(planner, EXPRESSION_OR, marks.items, marks.count),
                 expression_constant(planner, VALUE_NULL, found->type, found->location));
    return junction(planner, EXPRESSION_OR, found, unknown);
}

static struct expression *join_value(const struct use *use)
{
    const struct subquery *subquery = use->subquery;
    struct expression_list row = {0};
    if (!row_beside(use, &row) ||
        !join_rows(use, subquery->is_certain ? JOIN_INNER : JOIN_LEFT, subquery->correlation))
        return NULL;
    return expression_substitute(use->planner, subquery->value, row.items);
}

/* A test that has let evaluation get to a part of an expression, inside those before it. */
struct guard {
    const struct guard *outer;
    enum expression_kind kind; /* of the node that makes it; NOT for a WHEN that was passed over */
    struct expression *value;
};

static bool add_guard(struct planner *planner, const struct guard **guard,
                      enum expression_kind kind, struct expression *value)
{
    struct guard *inner = PLANNER_NEW(planner, struct guard, 1);
    TRY(inner);
    *inner = (struct guard){*guard, kind, value};
    *guard = inner;
    return true;
}

/* A join computes its keys for every row, so one that can fail is NULL where it is not reached. */
static struct expression *guarded(struct planner *planner, const struct guard *guard,
                                  struct expression *value)
{
    for (; value && guard; guard = guard->outer) {
        struct expression *test = expression_reuse(planner, guard->value);
        struct expression *null =
            expression_constant(planner, VALUE_NULL, value->type, value->location);
        if (guard->value->has_call)
            continue;
        if (guard->kind == EXPRESSION_AND)
            test = expression_test(planner, EXPRESSION_NOT, test);
        if (guard->kind == EXPRESSION_COALESCE)
            test = expression_test(planner, EXPRESSION_IS_NOT_NULL, test);
        bool is_chosen = guard->kind == EXPRESSION_CASE;
        struct expression *parts[] = {test, is_chosen ? value : null, is_chosen ? null : value};
        struct expression shape = {EXPRESSION_CASE, value->type, .location = value->location};
        value = expression_make(planner, shape, parts, COUNT_OF(parts));
    }
    return value;
}

static struct expression *visit(struct joiner *joiner, struct expression *expression,
                                const struct guard *guard, bool is_condition);

static struct expression *visit_arguments(struct joiner *joiner,
                                          const struct expression *expression,
                                          const struct guard *guard, bool is_condition)
{
    struct planner *planner = joiner->planner;
    enum expression_kind kind = expression->kind;
    bool is_junction = kind == EXPRESSION_AND || kind == EXPRESSION_OR;
    struct expression_list parts = {0};
    struct expression *before = NULL;
    bool ok = true;
    for (size_t i = 0; ok && i < expression->argument_count; i++) {
        bool is_when = kind == EXPRESSION_CASE && i % 2 == 0 && i + 1 < expression->argument_count;
        bool is_then = kind == EXPRESSION_CASE && i % 2 == 1;
        const struct guard *own = guard;
        struct expression *part = NULL;
        if (!is_then || add_guard(planner, &own, EXPRESSION_CASE, before))
            part = visit(joiner, expression->arguments[i], own,
                         is_when || (is_junction && is_condition));
        if (part && kind == EXPRESSION_SUBQUERY && expression_may_fail(part))
            part = guarded(planner, guard, part);
        ok = expression_list_add(planner, &parts, part) &&
             (!is_then || add_guard(planner, &guard, EXPRESSION_NOT, before)) &&
             (!(is_junction || kind == EXPRESSION_COALESCE) ||
              add_guard(planner, &guard, kind, part));
        before = part;
    }
    return ok ? expression_make(planner, *expression, parts.items, parts.count) : NULL;
}

static bool start_use(struct joiner *joiner, const struct expression *node,
                      const struct guard *guard, struct use *use)
{
    struct planner *planner = joiner->planner;
    struct subquery *subquery = node->subquery;
    *use = (struct use){joiner, planner, visit_arguments(joiner, node, guard, false), subquery};
    TRY(use->node);
    bool calls_outside = false;
    for (size_t i = 0; i < node->argument_count; i++)
        calls_outside |= use->node->arguments[i]->has_call;
    const struct unsupported cases[] = {
        {calls_outside, "comparing a durable call with a subquery", NULL},
        {subquery->is_used && plan_has_call(subquery->plan),
         "a durable call in a subquery that is needed twice", NULL},
    };
    subquery->is_used = true;
    return planner_refuse_any(planner, node->location, cases, COUNT_OF(cases)) ||
           FAIL_HINT(planner->error, "make the call in a materialized view");
}

/* With `is_condition`, it only matters whether the expression is true. */
static struct expression *visit(struct joiner *joiner, struct expression *expression,
                                const struct guard *guard, bool is_condition)
{
    struct planner *planner = joiner->planner;
    if (!expression->has_subquery)
        return expression;
    if (expression->kind != EXPRESSION_SUBQUERY)
        return visit_arguments(joiner, expression, guard, is_condition);
    size_t earlier = expression_list_find(joiner->done, expression);
    if (earlier < joiner->results.count)
        return expression_reuse(planner, joiner->results.items[earlier]);
    struct use use;
    if (!start_use(joiner, expression, guard, &use))
        return NULL;
    struct expression *result =
        use.subquery->value ? join_value(&use) : join_marks(&use, is_condition);
    bool is_exact =
        (!is_condition || !use.subquery->test) && !(guard && expression_may_fail(expression));
    if (is_exact && !(expression_list_add(planner, &joiner->results, result) &&
                      expression_list_add(planner, &joiner->done, expression)))
        return NULL;
    return result;
}

struct plan *subqueries_join(struct planner *planner, struct plan *input,
                             struct expression_list expressions)
{
    struct joiner joiner = {.planner = planner, .plan = input};
    for (size_t i = 0; input && i < expressions.count; i++) {
        if (!(expressions.items[i] = visit(&joiner, expressions.items[i], NULL, false)))
            return NULL;
    }
    return joiner.plan;
}

struct plan *subqueries_filter(struct planner *planner, struct plan *input,
                               struct expression **condition)
{
    struct joiner joiner = {.planner = planner, .plan = input};
    if (!input)
        return NULL;
    bool is_negated = (*condition)->kind == EXPRESSION_NOT;
    const struct expression *node = is_negated ? (*condition)->arguments[0] : *condition;
    if (node->kind != EXPRESSION_SUBQUERY || node->subquery->value)
        return (*condition = visit(&joiner, *condition, NULL, true)) ? joiner.plan : NULL;
    struct use use;
    *condition = NULL;
    bool ok = start_use(&joiner, node, NULL, &use) &&
              join_matches(&use, is_negated ? JOIN_ANTI : JOIN_SEMI) &&
              (!is_negated || join_unknowns(&use, JOIN_ANTI, NULL));
    return ok ? joiner.plan : NULL;
}
