/* What can be told about a folded condition without running it. */
#include "sql/join.h"

enum sides expression_sides(const struct expression *expression, size_t left_count)
{
    if (expression->kind == EXPRESSION_COLUMN)
        return expression->column < left_count ? SIDES_LEFT : SIDES_RIGHT;
    unsigned sides = SIDES_NONE;
    for (size_t i = 0; i < expression->argument_count; i++)
        sides |= expression_sides(expression->arguments[i], left_count);
    return (enum sides)sides;
}

struct expression *expression_shift(struct planner *planner, struct expression *expression,
                                    size_t from, size_t to)
{
    if (!expression || !expression->varies || from == to)
        return expression;
    struct expression shape = *expression;
    if (shape.kind == EXPRESSION_COLUMN && shape.column >= from)
        shape.column = shape.column - from + to;
    struct expression_list arguments = {0};
    for (size_t i = 0; i < shape.argument_count; i++) {
        if (!expression_list_add(planner, &arguments,
                                 expression_shift(planner, shape.arguments[i], from, to)))
            return NULL;
    }
    return expression_make(planner, shape, arguments.items, arguments.count);
}

bool conditions_join(struct planner *planner, struct expression_list list,
                     struct expression **condition)
{
    *condition = NULL;
    return !list.count ||
           (*condition = expression_junction(planner, EXPRESSION_AND, list.items, list.count));
}

struct expression *const *condition_equates(const struct expression *condition)
{
    if (condition->kind == EXPRESSION_NOT && condition->arguments[0]->kind == EXPRESSION_DISTINCT)
        return condition->arguments[0]->arguments;
    bool is_equality =
        condition->kind == EXPRESSION_COMPARE && condition->comparison == COMPARISON_EQUAL;
    return is_equality ? condition->arguments : NULL;
}

static bool is_among(const struct expression *condition, struct expression *const *parts,
                     size_t count)
{
    struct expression *const *sides = condition_equates(condition);
    for (size_t i = 0; i < count; i++) {
        struct expression *const *others = condition_equates(parts[i]);
        if (expression_equal(parts[i], condition) ||
            (sides && others && parts[i]->kind == condition->kind &&
             expression_equal(sides[0], others[1]) && expression_equal(sides[1], others[0])))
            return true;
    }
    return false;
}

static bool find_shared(struct planner *planner, const struct expression *choice,
                        struct expression_list *shared)
{
    size_t first_count;
    struct expression *const *first = expression_conjuncts(&choice->arguments[0], &first_count);
    for (size_t i = 0; i < first_count; i++) {
        bool is_shared = true;
        for (size_t b = 1; is_shared && b < choice->argument_count; b++) {
            size_t count;
            struct expression *const *parts = expression_conjuncts(&choice->arguments[b], &count);
            is_shared = is_among(first[i], parts, count);
        }
        TRY(!is_shared || expression_list_add(planner, shared, first[i]));
    }
    return true;
}

/* (a AND b) OR (a AND c) is a AND (b OR c), and a OR (a AND c) is a. */
static bool add_factored(struct planner *planner, struct expression_list *list,
                         struct expression *choice)
{
    struct expression_list shared = {0};
    struct expression_list branches = {0};
    TRY(find_shared(planner, choice, &shared));
    if (!shared.count)
        return expression_list_add(planner, list, choice);
    for (size_t i = 0; i < shared.count; i++)
        TRY(conditions_add(planner, list, shared.items[i]));
    for (size_t b = 0; b < choice->argument_count; b++) {
        struct expression_list own = {0};
        struct expression *branch;
        size_t count;
        struct expression *const *parts = expression_conjuncts(&choice->arguments[b], &count);
        for (size_t i = 0; i < count; i++)
            TRY(is_among(parts[i], shared.items, shared.count) ||
                expression_list_add(planner, &own, parts[i]));
        if (!own.count)
            return true;
        TRY(conditions_join(planner, own, &branch) &&
            expression_list_add(planner, &branches, branch));
    }
    return expression_list_add(
        planner, list, expression_junction(planner, EXPRESSION_OR, branches.items, branches.count));
}

bool conditions_add(struct planner *planner, struct expression_list *list,
                    struct expression *condition)
{
    TRY(condition);
    if (condition->kind == EXPRESSION_OR)
        return add_factored(planner, list, condition);
    if (condition->kind != EXPRESSION_AND)
        return expression_list_add(planner, list, condition);
    for (size_t i = 0; i < condition->argument_count; i++)
        TRY(conditions_add(planner, list, condition->arguments[i]));
    return true;
}

/* Whether it is NULL when the columns of that side are. */
static bool follows_nulls(const struct expression *expression, size_t left_count, enum sides side)
{
    size_t count = expression->argument_count;
    switch (expression->kind) {
    case EXPRESSION_COLUMN:
        return expression_sides(expression, left_count) == side;
    case EXPRESSION_CALL:
        count = expression->function->flags & FUNCTION_TAKES_NULLS ? 0 : count;
        break;
    case EXPRESSION_CAST:
    case EXPRESSION_COMPARE:
    case EXPRESSION_IN:
    case EXPRESSION_NOT:
        break;
    default:
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        if (follows_nulls(expression->arguments[i], left_count, side))
            return true;
    }
    return false;
}

bool condition_rejects_nulls(const struct expression *condition, size_t left_count, enum sides side)
{
    if (condition->kind == EXPRESSION_IS_NOT_NULL)
        return follows_nulls(condition->arguments[0], left_count, side);
    if (condition->kind != EXPRESSION_AND && condition->kind != EXPRESSION_OR)
        return follows_nulls(condition, left_count, side);
    size_t count = 0;
    for (size_t i = 0; i < condition->argument_count; i++)
        count += condition_rejects_nulls(condition->arguments[i], left_count, side);
    return condition->kind == EXPRESSION_AND ? count > 0 : count == condition->argument_count;
}

bool expression_may_fail(const struct expression *expression)
{
    bool found = expression->kind == EXPRESSION_CALL ||
                 (expression->kind == EXPRESSION_CAST && !expression_is_relabel(expression));
    for (size_t i = 0; !found && i < expression->argument_count; i++)
        found = expression_may_fail(expression->arguments[i]);
    return found;
}

bool condition_implied(struct planner *planner, struct expression *condition, size_t left_count,
                       enum sides side, struct expression **implied)
{
    struct expression_list branches = {0};
    *implied = NULL;
    if (condition->kind != EXPRESSION_OR)
        return true;
    for (size_t b = 0; b < condition->argument_count; b++) {
        struct expression_list own = {0};
        struct expression *branch;
        size_t count;
        struct expression *const *parts = expression_conjuncts(&condition->arguments[b], &count);
        for (size_t i = 0; i < count; i++) {
            if (expression_sides(parts[i], left_count) == side && !expression_may_fail(parts[i]))
                TRY(expression_list_add(planner, &own, expression_reuse(planner, parts[i])));
        }
        if (!own.count)
            return true;
        TRY(conditions_join(planner, own, &branch) &&
            expression_list_add(planner, &branches, branch));
    }
    *implied = expression_junction(planner, EXPRESSION_OR, branches.items, branches.count);
    return *implied != NULL;
}
