/* What is known of a finished join: what it reads, and which of its columns are a key. */
#include "sql/join.h"

bool join_mark_read(struct planner *planner, const struct plan *join, size_t side, bool *read)
{
    size_t width = join->inputs[0]->schema.count;
    size_t first = side ? width : 0;
    bool is_shown = !side || join_shows_right(join->join.kind);
    bool *is_tested = PLANNER_NEW(planner, bool, width + join->inputs[1]->schema.count);
    TRY(is_tested);
    if (join->join.condition)
        expression_mark_columns(join->join.condition, is_tested);
    for (size_t c = 0; c < join->inputs[side]->schema.count; c++)
        read[c] = is_tested[first + c] || (is_shown && join->read[first + c]);
    for (size_t k = 0; k < join->join.key_count; k++)
        read[join->join.keys[k].columns[side]] = true;
    return true;
}

bool expression_is_never_null(const struct expression *expression, const struct plan *input)
{
    while (expression_is_relabel(expression))
        expression = expression->arguments[0];
    if (expression->kind == EXPRESSION_CONSTANT)
        return !expression->constant.is_null;
    return expression->kind == EXPRESSION_COLUMN &&
           plan_never_gives_null(input, expression->column);
}

static bool relation_refuses_null(const struct relation *relation, size_t column)
{
    /* A server can drop a NOT NULL at any time. */
    if (relation->is_captured)
        return relation_has_in_key(relation, column);
    return (relation->kind == RELATION_SOURCE || relation->kind == RELATION_TABLE) &&
           relation->schema.columns[column].not_null;
}

bool plan_never_gives_null(const struct plan *plan, size_t column)
{
    switch (plan->kind) {
    case PLAN_SCAN:
        return relation_refuses_null(plan->relation, column);
    case PLAN_FILTER:
        return plan_never_gives_null(plan->inputs[0], column);
    case PLAN_PROJECT:
        return expression_is_never_null(plan->projections[column], plan->inputs[0]);
    case PLAN_AGGREGATE: {
        const struct expression *output = plan->aggregate.outputs[column];
        return output->kind == EXPRESSION_COLUMN && output->column < plan->aggregate.key_count &&
               plan_never_gives_null(plan->inputs[0], output->column);
    }
    case PLAN_JOIN: {
        size_t width = plan->inputs[0]->schema.count;
        size_t side = column >= width;
        return (side && plan->join.kind == JOIN_MARK) ||
               (!join_pads(plan->join.kind, !side) &&
                plan_never_gives_null(plan->inputs[side], column - side * width));
    }
    default:
        return false;
    }
}

bool plan_is_one_row(const struct plan *plan)
{
    if (plan->kind == PLAN_PROJECT)
        return plan_is_one_row(plan->inputs[0]);
    return plan->kind == PLAN_ONE_ROW ||
           (plan->kind == PLAN_AGGREGATE && !plan->aggregate.key_count && !plan->aggregate.having);
}

static bool has_product(const struct plan *plan)
{
    if (plan->kind == PLAN_FILTER || plan->kind == PLAN_PROJECT || plan->kind == PLAN_CALL)
        return has_product(plan->inputs[0]);
    return plan->kind == PLAN_JOIN && ((plan->join.kind == JOIN_INNER && !plan->join.key_count &&
                                        !plan_is_one_row(plan->inputs[1])) ||
                                       has_product(plan->inputs[0]));
}

bool check_called_keys(struct planner *planner, const struct plan *plan)
{
    if (plan->kind != PLAN_FILTER || plan->inputs[0]->kind != PLAN_CALL || !has_product(plan))
        return true;
    size_t count;
    struct expression *const *parts = expression_conjuncts(&plan->predicate, &count);
    for (size_t i = 0; i < count; i++) {
        struct expression *const *sides = condition_equates(parts[i]);
        if (!sides || !sides[0]->varies || !sides[1]->varies)
            continue;
        planner_refuse(planner, parts[i]->location, "a durable call as the only key of a join");
        return FAIL_HINT(planner->error,
                         "make the call in a subquery in FROM, and join on its result");
    }
    return true;
}

static bool has_whole_key(const struct plan *plan)
{
    TRY(plan->key);
    for (size_t k = 0; k < plan->key_count; k++)
        TRY(plan->key[k] != NO_COLUMN);
    return true;
}

/* Whether rows that are equal in the column `copy` are equal in the other one too. */
static bool determines(const struct plan *plan, size_t copy, size_t column)
{
    if (copy == column || (plan->kind != PLAN_PROJECT && plan->kind != PLAN_AGGREGATE))
        return copy == column;
    const struct expression *made = plan_outputs(plan)[copy];
    const struct expression *original = plan_outputs(plan)[column];
    return made->kind == EXPRESSION_COLUMN && original->kind == EXPRESSION_COLUMN &&
           made->column == original->column;
}

/* Whether no row of the other input can match two of this one. */
static bool matches_once(const struct plan *join, size_t side)
{
    const struct plan *input = join->inputs[side];
    TRY(has_whole_key(input));
    for (size_t part = 0; part < input->key_count; part++) {
        bool is_fixed = false;
        for (size_t k = 0; k < join->join.key_count; k++)
            is_fixed |= determines(input, join->join.keys[k].columns[side], input->key[part]);
        TRY(is_fixed);
    }
    return true;
}

static bool has_null_free_part(const struct plan *plan)
{
    bool found = false;
    for (size_t k = 0; k < plan->key_count; k++)
        found |= plan_never_gives_null(plan, plan->key[k]);
    return found;
}

/* Whether the keys of these inputs together tell the join's rows apart. */
static bool is_keyed_by(const struct plan *join, enum sides sides)
{
    enum join_kind kind = join->join.kind;
    TRY((!(sides & SIDES_LEFT) || has_whole_key(join->inputs[0])) &&
        (!(sides & SIDES_RIGHT) || has_whole_key(join->inputs[1])));
    if (!join_shows_right(kind))
        return sides == SIDES_LEFT;
    /* A full join could pad a row of each side to the same NULLs. */
    if (sides == SIDES_BOTH)
        return kind != JOIN_FULL || has_null_free_part(join->inputs[0]) ||
               has_null_free_part(join->inputs[1]);
    size_t other = sides == SIDES_LEFT;
    return !join_pads(kind, other) && matches_once(join, other);
}

/* A column that is read and has the value of this one in every row; else this one. */
static size_t read_twin(const struct plan *join, size_t column)
{
    size_t width = join->inputs[0]->schema.count;
    if (!join->read || join->read[column] || join->join.kind != JOIN_INNER)
        return column;
    for (size_t k = 0; k < join->join.key_count; k++) {
        const size_t pair[] = {join->join.keys[k].columns[0],
                               width + join->join.keys[k].columns[1]};
        for (size_t side = 0; side < 2; side++) {
            if (pair[side] == column && join->read[pair[!side]])
                return pair[!side];
        }
    }
    return column;
}

/* Gives the number of parts. */
static size_t list_key(const struct plan *join, enum sides sides, size_t *key)
{
    size_t count = 0;
    for (size_t side = 0; side < 2; side++) {
        const struct plan *input = join->inputs[side];
        size_t first = side ? join->inputs[0]->schema.count : 0;
        for (size_t k = 0; sides & (side ? SIDES_RIGHT : SIDES_LEFT) && k < input->key_count; k++) {
            size_t column = read_twin(join, first + input->key[k]);
            size_t at = 0;
            while (at < count && key[at] != column)
                at++;
            key[at] = column;
            count += at == count;
        }
    }
    return count;
}

/* Of several keys, it takes the first that is read, since only that can reach the output. */
bool join_derive_key(struct planner *planner, struct plan *join)
{
    join->key = NULL;
    join->key_count = 0;
    for (enum sides sides = SIDES_LEFT; sides <= SIDES_BOTH; sides++) {
        if (!is_keyed_by(join, sides))
            continue;
        size_t *key =
            PLANNER_NEW(planner, size_t, join->inputs[0]->key_count + join->inputs[1]->key_count);
        TRY(key);
        size_t count = list_key(join, sides, key);
        bool is_read = true;
        for (size_t k = 0; join->read && k < count; k++)
            is_read &= join->read[key[k]];
        if (is_read || !join->key) {
            join->key = key;
            join->key_count = count;
        }
        if (is_read)
            break;
    }
    return true;
}
