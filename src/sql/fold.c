#include "sql/evaluate.h"
#include "sql/expression.h"
#include "sql/planner.h"

#include <stdlib.h>

static bool is_constant(const struct expression *expression)
{
    return expression->kind == EXPRESSION_CONSTANT;
}

static bool is_boolean(const struct expression *expression, bool value)
{
    return is_constant(expression) && !expression->constant.is_null &&
           expression->constant.integer == value;
}

static struct expression *null_like(struct planner *planner, const struct expression *expression)
{
    return expression_constant(planner, VALUE_NULL, expression->type, expression->location);
}

static struct expression *compute(struct planner *planner, struct expression *expression)
{
    struct evaluator *evaluator = evaluator_create(&expression, 1, planner->error);
    if (!evaluator)
        return NULL;
    struct batch one_row = {.selected = selection_first(1)};
    struct value *result;
    struct faults faults = {0};
    bool ran =
        evaluator_project(evaluator, &one_row, planner->arena, &result, &faults, planner->error);
    evaluator_destroy(evaluator);
    if (!ran)
        return NULL;
    if (faults.count) {
        planner_fail(planner, expression->location, "%s", faults.messages[0]);
        return planner_hint(planner, "this part is constant, so it would fail for every row");
    }
    return expression_constant(planner, *result, expression->type, expression->location);
}

/* Rebuilds a node over folded arguments, and computes it if they are all constants. */
static struct expression *rebuild(struct planner *planner, const struct expression *expression,
                                  struct expression_list arguments)
{
    struct expression *made =
        expression_make(planner, *expression, arguments.items, arguments.count);
    return !made || made->varies ? made : compute(planner, made);
}

static struct expression *fold_junction(struct planner *planner, const struct expression *junction)
{
    bool decisive = junction->kind == EXPRESSION_OR;
    struct expression_list kept = {0};
    for (size_t i = 0; i < junction->argument_count; i++) {
        struct expression *part = expression_fold(planner, junction->arguments[i]);
        if (!part || is_boolean(part, decisive))
            return part;
        if (!is_boolean(part, !decisive) && !expression_list_add(planner, &kept, part))
            return NULL;
    }
    if (kept.count == 0)
        return expression_boolean(planner, !decisive, junction->location);
    struct expression *made = expression_junction(planner, junction->kind, kept.items, kept.count);
    /* The only constants that are kept are NULLs. */
    return !made || made->varies ? made : kept.items[0];
}

static struct expression *fold_case(struct planner *planner, const struct expression *choice)
{
    struct expression_list kept = {0};
    struct expression *otherwise = choice->arguments[choice->argument_count - 1];
    for (size_t i = 0; i + 1 < choice->argument_count; i += 2) {
        struct expression *condition = expression_fold(planner, choice->arguments[i]);
        if (!condition)
            return NULL;
        if (is_boolean(condition, true)) {
            otherwise = choice->arguments[i + 1];
            break;
        }
        if (!is_constant(condition) &&
            !(expression_list_add(planner, &kept, condition) &&
              expression_list_add(planner, &kept,
                                  expression_fold(planner, choice->arguments[i + 1]))))
            return NULL;
    }
    if (!expression_list_add(planner, &kept, expression_fold(planner, otherwise)))
        return NULL;
    return kept.count == 1 ? kept.items[0] : rebuild(planner, choice, kept);
}

static struct expression *fold_coalesce(struct planner *planner, const struct expression *coalesce)
{
    struct expression_list kept = {0};
    for (size_t i = 0; i < coalesce->argument_count; i++) {
        struct expression *part = expression_fold(planner, coalesce->arguments[i]);
        if (part && expression_is_null(part))
            continue;
        if (!part || !expression_list_add(planner, &kept, part))
            return NULL;
        if (is_constant(part))
            break;
    }
    if (kept.count == 0)
        return null_like(planner, coalesce);
    return kept.count == 1 ? kept.items[0] : rebuild(planner, coalesce, kept);
}

static int compare_constants(const void *left, const void *right)
{
    const struct expression *a = *(struct expression *const *)left;
    const struct expression *b = *(struct expression *const *)right;
    if (a->constant.is_null || b->constant.is_null)
        return COMPARE(a->constant.is_null, b->constant.is_null);
    return value_compare(a->type.id, &a->constant, &b->constant);
}

static void sort_in_list(struct expression_list *arguments)
{
    struct expression **list = arguments->items + 1;
    size_t count = arguments->count - 1;
    qsort(list, count, sizeof(struct expression *), compare_constants);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++) {
        if (compare_constants(&list[kept - 1], &list[i]) != 0)
            list[kept++] = list[i];
    }
    arguments->count = 1 + kept;
}

static bool is_strict(const struct expression *expression)
{
    return expression->kind == EXPRESSION_COMPARE ||
           (expression->kind == EXPRESSION_CALL &&
            !(expression->function->flags & FUNCTION_TAKES_NULLS));
}

/* The evaluator and key lookups look for a constant on the right. */
static void put_constant_right(struct expression *comparison, struct expression **sides)
{
    if (!is_constant(sides[0]) || is_constant(sides[1]))
        return;
    struct expression *constant = sides[0];
    sides[0] = sides[1];
    sides[1] = constant;
    unsigned was = comparison->comparison;
    comparison->comparison = (was & COMPARISON_EQUAL) |
                             (was & COMPARISON_LESS ? COMPARISON_GREATER : 0) |
                             (was & COMPARISON_GREATER ? COMPARISON_LESS : 0);
}

/* For a node that always needs all its arguments. */
static struct expression *fold_eager(struct planner *planner, struct expression node)
{
    struct expression_list arguments = {
        PLANNER_NEW(planner, struct expression *, node.argument_count), node.argument_count};
    if (!arguments.items)
        return NULL;
    bool has_null = false;
    bool has_call = false;
    for (size_t i = 0; i < arguments.count; i++) {
        if (!(arguments.items[i] = expression_fold(planner, node.arguments[i])))
            return NULL;
        has_null |= expression_is_null(arguments.items[i]);
        has_call |= arguments.items[i]->has_call;
    }
    if (has_null && !has_call && is_strict(&node))
        return null_like(planner, &node);
    if (node.kind == EXPRESSION_IN)
        sort_in_list(&arguments);
    if (node.kind == EXPRESSION_COMPARE && arguments.count == 2)
        put_constant_right(&node, arguments.items);
    return rebuild(planner, &node, arguments);
}

/* The NOT of a folded condition, moved inwards, where it often costs nothing. That also turns the
 * items of a NOT IN into conditions that a filter can test one by one. */
static struct expression *negate(struct planner *planner, struct expression *condition)
{
    if (!condition || expression_is_null(condition))
        return condition;
    struct expression opposite = *condition;
    struct expression_list parts = {0};
    switch (condition->kind) {
    case EXPRESSION_CONSTANT:
        return expression_boolean(planner, !condition->constant.integer, condition->location);
    case EXPRESSION_NOT:
        return condition->arguments[0];
    case EXPRESSION_IS_NULL:
        return expression_test(planner, EXPRESSION_IS_NOT_NULL, condition->arguments[0]);
    case EXPRESSION_IS_NOT_NULL:
        return expression_test(planner, EXPRESSION_IS_NULL, condition->arguments[0]);
    case EXPRESSION_COMPARE:
        opposite.comparison ^= COMPARISON_LESS | COMPARISON_EQUAL | COMPARISON_GREATER;
        return expression_make(planner, opposite, condition->arguments, condition->argument_count);
    case EXPRESSION_AND:
    case EXPRESSION_OR:
        for (size_t i = 0; i < condition->argument_count; i++) {
            if (!expression_list_add(planner, &parts, negate(planner, condition->arguments[i])))
                return NULL;
        }
        opposite.kind = condition->kind == EXPRESSION_AND ? EXPRESSION_OR : EXPRESSION_AND;
        return expression_make(planner, opposite, parts.items, parts.count);
    default:
        return expression_test(planner, EXPRESSION_NOT, condition);
    }
}

struct expression *expression_fold(struct planner *planner, struct expression *expression)
{
    if (!expression)
        return NULL;
    switch (expression->kind) {
    case EXPRESSION_COLUMN:
    case EXPRESSION_CONSTANT:
        return expression;
    case EXPRESSION_AND:
    case EXPRESSION_OR:
        return fold_junction(planner, expression);
    case EXPRESSION_NOT:
        return negate(planner, expression_fold(planner, expression->arguments[0]));
    case EXPRESSION_CASE:
        return fold_case(planner, expression);
    case EXPRESSION_COALESCE:
        return fold_coalesce(planner, expression);
    default:
        return fold_eager(planner, *expression);
    }
}
