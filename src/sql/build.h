/* Makes plan nodes, and simplifies as it goes. An input is used up: it may be changed, or become
 * the result.
 *
 * As in PostgreSQL, a view or subquery does not stand between a filter and the rows: a filter moves
 * down as far as it can, so it guards the expressions that were written beneath it.
 *
 * No expression that is given here holds a durable call: see calls.h. */
#pragma once

#include "sql/expression.h"
#include "sql/planner.h"

/* Named expressions. Zeroed, there are none. */
struct outputs {
    struct schema schema;
    struct expression **expressions;
};

MUST_CHECK bool outputs_add(struct planner *planner, struct outputs *outputs, const char *name,
                            struct expression *expression);
/* Adds each column of a row as it is. */
MUST_CHECK bool outputs_add_columns(struct planner *planner, struct outputs *outputs,
                                    struct schema schema);

static inline struct expression_list outputs_list(const struct outputs *outputs)
{
    return (struct expression_list){outputs->expressions, outputs->schema.count};
}

MUST_CHECK struct plan *build_scan(struct planner *planner, const struct relation *relation);
MUST_CHECK struct plan *build_one_row(struct planner *planner);
MUST_CHECK struct plan *build_filter(struct planner *planner, struct plan *input,
                                     struct expression *predicate);
/* The result is a projection or an aggregate. */
MUST_CHECK struct plan *build_project(struct planner *planner, struct plan *input,
                                      struct outputs outputs);
/* `added` is the element, and maybe its number. */
MUST_CHECK struct plan *build_unnest(struct planner *planner, struct plan *input,
                                     struct expression *array, struct schema added);
/* Adds columns, of which the last is the result. The request is folded already. */
MUST_CHECK struct plan *build_call(struct planner *planner, struct plan *input,
                                   const struct remote_function *function,
                                   struct expression *request);
/* Filters a call's rows, unless the condition needs all the calls that lead up to that one. */
MUST_CHECK bool filter_between_calls(struct planner *planner, struct plan **plan,
                                     struct expression *condition, bool *is_done);
/* Its expressions are folded already. */
MUST_CHECK struct plan *build_aggregate(struct planner *planner, struct plan *input,
                                        struct aggregate_plan aggregate, struct schema schema);
/* Each side is a projection, an aggregate or a union. Their columns are given common types. */
MUST_CHECK struct plan *build_union(struct planner *planner, struct plan *left, struct plan *right,
                                    const char *construct, int location);
MUST_CHECK struct plan *build_copy(struct planner *planner, const struct plan *plan, int location);

/* A projection's or an aggregate's expression for each of its columns. */
static inline struct expression **plan_outputs(const struct plan *plan)
{
    assert(plan->kind == PLAN_PROJECT || plan->kind == PLAN_AGGREGATE);
    return plan->kind == PLAN_PROJECT ? plan->projections : plan->aggregate.outputs;
}

MUST_CHECK bool plan_check_depth(struct planner *planner, const struct plan *plan, int location);

/* Drops the work that nothing reads, and sets `read`, `changing` and `key` throughout. */
MUST_CHECK bool plan_finish(struct planner *planner, struct plan *plan);

/* Sets `lookup`, if the finished plan allows one. */
MUST_CHECK bool plan_find_lookup(struct planner *planner, struct query_plan *query);

/* By their enums, and ended by NULL. */
extern const char *const merge_engine_names[], *const delete_rule_names[],
                                                   *const column_aggregate_names[];

const char *aggregate_name(enum aggregate_function function);

/* Appends "name(parameter type, ...)". */
void describe_signature(const struct remote_function *function, struct buffer *out);
/* Appends the relation's `meaning`. */
void describe_meaning(const struct relation *relation, struct buffer *out);
