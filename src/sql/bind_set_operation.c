/* UNION, INTERSECT and EXCEPT. The last two take the union of their sides, with one more column
 * that is true for the left's rows. */
#include "sql/bind_rank.h"

static struct plan *mark_side(struct planner *planner, struct plan *side, bool is_left,
                              int location)
{
    struct outputs row = {0};
    if (!side || !outputs_add_columns(planner, &row, side->schema) ||
        !outputs_add(planner, &row, "is_left", expression_boolean(planner, is_left, location)))
        return NULL;
    return build_project(planner, side, row);
}

static struct expression *over_sides(struct planner *planner, enum aggregate_function function,
                                     struct expression *is_left)
{
    struct expression shape = {EXPRESSION_AGGREGATE, is_left->type, is_left->location,
                               .aggregate.function = function};
    return expression_make(planner, shape, &is_left, 1);
}

static struct plan *compare_sets(struct planner *planner, struct plan *both, struct outputs row,
                                 struct expression *is_left, bool intersects)
{
    struct expression *having = over_sides(planner, AGGREGATE_BOOL_AND, is_left);
    if (intersects) {
        struct expression *sides[] = {over_sides(planner, AGGREGATE_BOOL_OR, is_left),
                                      expression_test(planner, EXPRESSION_NOT, having)};
        having = expression_junction(planner, EXPRESSION_AND, sides, COUNT_OF(sides));
    }
    struct scope_item item = {.name = "", .schema = both->schema};
    struct scope scope = {.items = &item, .item_count = 1, .column_count = item.schema.count};
    return having ? bind_grouping(planner, &scope, &(struct calls){0}, both, outputs_list(&row),
                                  row, having)
                  : NULL;
}

static struct plan *compare_bags(struct planner *planner, struct plan *both, struct outputs row,
                                 struct expression *is_left, bool intersects)
{
    struct rank_plan rank = rank_of_all_rows(is_left->location);
    rank.matching = intersects ? RANK_MATCHED : RANK_UNMATCHED;
    rank.order = &(struct sort_key){.column = is_left->column};
    rank.order_count = 1;
    if (!(rank.partition = PLANNER_NEW(planner, size_t, row.schema.count)))
        return NULL;
    for (; rank.partition_count < row.schema.count; rank.partition_count++)
        rank.partition[rank.partition_count] = rank.partition_count;
    struct plan *plan = build_rank(planner, both, rank);
    return build_project(planner, intersects ? plan : build_filter(planner, plan, is_left), row);
}

struct plan *bind_set_operation(struct planner *planner, const PgQuery__SelectStmt *node,
                                struct plan *left, struct plan *right, int location)
{
    if (node->op == PG_QUERY__SET_OPERATION__SETOP_UNION) {
        struct plan *plan = build_union(planner, left, right, "UNION", location);
        return node->all ? plan : bind_distinct(planner, plan);
    }
    bool intersects = node->op == PG_QUERY__SET_OPERATION__SETOP_INTERSECT;
    left = mark_side(planner, left, true, location);
    right = left ? mark_side(planner, right, false, location) : NULL;
    struct plan *both =
        build_union(planner, left, right, intersects ? "INTERSECT" : "EXCEPT", location);
    if (!plan_check_depth(planner, both, location))
        return NULL;
    struct schema shown = {both->schema.columns, both->schema.count - 1};
    struct expression *is_left =
        expression_column(planner, shown.count, type_of(TYPE_BOOLEAN), location);
    struct outputs row = {0};
    if (!is_left || !outputs_add_columns(planner, &row, shown))
        return NULL;
    return (node->all ? compare_bags : compare_sets)(planner, both, row, is_left, intersects);
}
