#include "sql/rank.h"

#include "sql/join.h"

const char *rank_name(enum rank_function function)
{
    static const char *const names[] = {"row_number", "rank", "dense_rank"};
    assert(function < COUNT_OF(names));
    return names[function];
}

struct rank_plan rank_of_all_rows(int location)
{
    return (struct rank_plan){
        .first = {1, 1, 1}, .last = {NO_BOUND, NO_BOUND, NO_BOUND}, .location = location};
}

static bool has_column(const size_t *columns, size_t count, size_t column)
{
    for (size_t i = 0; i < count; i++) {
        if (columns[i] == column)
            return true;
    }
    return false;
}

struct plan *build_rank(struct planner *planner, struct plan *input, struct rank_plan rank)
{
    if (!input)
        return NULL;
    size_t width = input->schema.count;
    if (width + RANK_FUNCTIONS > PLAN_MAX_COLUMNS)
        return planner_refuse(planner, rank.location, "a row of more than 1600 columns");
    struct plan *plan = PLANNER_NEW(planner, struct plan, 1);
    struct column *columns = PLANNER_NEW(planner, struct column, width + RANK_FUNCTIONS);
    struct sort_key *order = PLANNER_NEW(planner, struct sort_key, rank.order_count);
    if (!plan || !columns || !order)
        return NULL;
    for (size_t c = 0; c < width; c++)
        columns[c] = input->schema.columns[c];
    for (enum rank_function function = 0; function < RANK_FUNCTIONS; function++)
        columns[width + function] =
            (struct column){rank_name(function), type_of(TYPE_BIGINT), false};
    *plan = (struct plan){PLAN_RANK, {columns, width + RANK_FUNCTIONS}, .rank = rank};
    plan->rank.order = order;
    plan->rank.order_count = 0;
    for (size_t k = 0; k < rank.order_count; k++) {
        if (!has_column(rank.partition, rank.partition_count, rank.order[k].column))
            order[plan->rank.order_count++] = rank.order[k];
    }
    if (!PLANNER_EXTEND(planner, plan->inputs, 0, struct plan *))
        return NULL;
    plan->inputs[plan->input_count++] = input;
    return plan;
}

/* Conditions */

/* The numbers that can pass a condition. If it is exact, they all do. */
struct range {
    uint64_t first, last;
    bool is_exact;
};

static const struct range ANY_NUMBER = {1, NO_BOUND, false};

static uint64_t count_of_constant(const struct expression *constant)
{
    return constant->constant.is_null ? 0 : (uint64_t)MAX(constant->constant.integer, 0);
}

static struct range range_of_comparison(unsigned comparison, uint64_t number)
{
    bool has_equal = comparison & COMPARISON_EQUAL;
    if ((comparison & COMPARISON_LESS) && (comparison & COMPARISON_GREATER))
        return ANY_NUMBER;
    return (struct range){
        .first = comparison & COMPARISON_LESS ? 1 : MAX(number + !has_equal, 1),
        .last = comparison & COMPARISON_GREATER ? NO_BOUND : number - (number && !has_equal),
        .is_exact = true,
    };
}

static struct range range_of(const struct expression *condition, size_t column)
{
    struct expression *const *parts = condition->arguments;
    bool is_or = condition->kind == EXPRESSION_OR;
    if (is_or || condition->kind == EXPRESSION_AND) {
        struct range range = {1, is_or ? 0 : NO_BOUND, false};
        for (size_t i = 0; i < condition->argument_count; i++) {
            uint64_t last = range_of(parts[i], column).last;
            range.last = is_or ? MAX(range.last, last) : MIN(range.last, last);
        }
        return range;
    }
    if ((condition->kind != EXPRESSION_COMPARE && condition->kind != EXPRESSION_IN) ||
        parts[0]->kind != EXPRESSION_COLUMN || parts[0]->column != column ||
        parts[1]->kind != EXPRESSION_CONSTANT)
        return ANY_NUMBER;
    if (condition->kind == EXPRESSION_COMPARE)
        return expression_is_null(parts[1])
                   ? (struct range){1, 0, true}
                   : range_of_comparison(condition->comparison, count_of_constant(parts[1]));
    struct range range = {1, 0, false};
    for (size_t i = 1; i < condition->argument_count; i++)
        range.last = MAX(range.last, count_of_constant(parts[i]));
    return range;
}

/* Returns whether the bounds now say all that the condition does. */
static bool tighten_bounds(struct plan *plan, const struct expression *condition)
{
    struct rank_plan *rank = &plan->rank;
    bool is_exact = false;
    for (enum rank_function function = 0; function < RANK_FUNCTIONS; function++) {
        struct range range = range_of(condition, plan->inputs[0]->schema.count + function);
        rank->first[function] = MAX(rank->first[function], range.first);
        rank->last[function] = MIN(rank->last[function], range.last);
        is_exact |= range.is_exact;
    }
    return is_exact;
}

/* A condition could tell apart the spellings of a loose value, which share a partition. */
static bool is_same_in_partition(const struct rank_plan *rank, const struct expression *expression)
{
    if (expression->kind == EXPRESSION_COLUMN)
        return !type_is_loose(expression->type) &&
               has_column(rank->partition, rank->partition_count, expression->column);
    for (size_t i = 0; i < expression->argument_count; i++)
        TRY(is_same_in_partition(rank, expression->arguments[i]));
    return true;
}

bool rank_take_conditions(struct planner *planner, struct plan *plan, struct expression **predicate)
{
    struct expression_list moved = {0};
    struct expression_list kept = {0};
    size_t count;
    struct expression *const *parts = expression_conjuncts(predicate, &count);
    for (size_t i = 0; i < count; i++) {
        if (is_same_in_partition(&plan->rank, parts[i]))
            TRY(expression_list_add(planner, &moved, parts[i]));
        else if (!tighten_bounds(plan, parts[i]))
            TRY(expression_list_add(planner, &kept, parts[i]));
    }
    TRY(conditions_join(planner, kept, predicate));
    return !moved.count ||
           (plan->inputs[0] = build_filter(
                planner, plan->inputs[0],
                expression_junction(planner, EXPRESSION_AND, moved.items, moved.count)));
}

/* Finishing */

static bool become_projection(struct planner *planner, struct plan *plan)
{
    struct outputs row = {0};
    TRY(outputs_add_columns(planner, &row, plan->schema));
    /* The numbers are not read, so pruning makes them NULL. */
    plan->kind = PLAN_PROJECT;
    plan->projections = row.expressions;
    return true;
}

bool rank_settle(struct planner *planner, struct plan *plan)
{
    const struct rank_plan *rank = &plan->rank;
    const char *needed = NULL;
    if (planner->is_query || rank->matching != RANK_ALL_ROWS)
        return true;
    for (enum rank_function function = 0; function < RANK_FUNCTIONS; function++) {
        if (rank->last[function] != NO_BOUND)
            return true;
        if (rank->first[function] > 1 || plan->read[plan->inputs[0]->schema.count + function])
            needed = rank_name(function);
    }
    if (!needed)
        return become_projection(planner, plan);
    planner_fail(planner, rank->location,
                 "%s without a bound is not supported in a view: one change could renumber every "
                 "row",
                 needed);
    return FAIL_HINT(planner->error,
                     "give each window a subquery and keep its first rows, as in SELECT * FROM "
                     "(SELECT *, %s() OVER (...) AS n FROM t) AS ranked WHERE n <= 10; `pawl "
                     "query` needs no bound",
                     needed);
}

void rank_mark_columns(const struct plan *plan, bool *read)
{
    for (size_t k = 0; k < plan->rank.partition_count; k++)
        read[plan->rank.partition[k]] = true;
    for (size_t k = 0; k < plan->rank.order_count; k++)
        read[plan->rank.order[k].column] = true;
}

static bool are_read(const struct plan *plan, const size_t *columns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        TRY(columns[i] != NO_COLUMN && (!plan->read || plan->read[columns[i]]));
    return true;
}

/* A key's retraction must come before its next row, which holds only within a partition. */
static bool keeps_input_key(const struct plan *plan)
{
    const struct plan *input = plan->inputs[0];
    TRY(input->key && are_read(plan, input->key, input->key_count));
    for (size_t k = 0; k < plan->rank.partition_count; k++)
        TRY(has_column(input->key, input->key_count, plan->rank.partition[k]));
    return true;
}

/* Of the keys that its rows have, takes one that is read. Before pruning it is asked for the calls
 * above it, which must not be made again because a row has got another number. */
bool rank_derive_key(struct planner *planner, struct plan *plan)
{
    const struct rank_plan *rank = &plan->rank;
    if (plan->key && are_read(plan, plan->key, plan->key_count))
        return true;
    size_t *place = PLANNER_NEW(planner, size_t, rank->partition_count + 1);
    TRY(place);
    size_t count = 0;
    for (; count < rank->partition_count; count++)
        place[count] = rank->partition[count];
    bool has_one_row = rank->last[RANK_ROW_NUMBER] <= rank->first[RANK_ROW_NUMBER];
    if (!has_one_row)
        place[count++] = plan->inputs[0]->schema.count + RANK_ROW_NUMBER;

    plan->key = NULL;
    plan->key_count = 0;
    if ((has_one_row || plan->read) && are_read(plan, place, count)) {
        plan->key = place;
        plan->key_count = count;
    } else if (keeps_input_key(plan)) {
        plan->key = plan->inputs[0]->key;
        plan->key_count = plan->inputs[0]->key_count;
    }
    return true;
}
