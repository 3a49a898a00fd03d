/* Joins in plans. While a plan is being built, a join has no keys: its whole condition stays in one
 * piece, and filters sink into it. plan_finish then orders the inner joins and picks out the keys.
 */
#pragma once

#include "sql/build.h"

/* Whether the right input's columns are in the output. */
static inline bool join_shows_right(enum join_kind kind)
{
    return kind <= JOIN_FULL;
}

/* Whether that input's rows come out with NULLs for the other's when they have no match. */
static inline bool join_pads(enum join_kind kind, size_t side)
{
    return kind == JOIN_FULL || kind == (side ? JOIN_RIGHT : JOIN_LEFT);
}

/* Which parts of a row an expression reads: those before a column, and those from it on. */
enum sides {
    SIDES_NONE,
    SIDES_LEFT,
    SIDES_RIGHT,
    SIDES_BOTH
};
enum sides expression_sides(const struct expression *expression, size_t left_count);

/* The same expression with its columns from `from` on moved to start at `to`. */
MUST_CHECK struct expression *
expression_shift(struct planner *planner, struct expression *expression, size_t from, size_t to);

/* Adds the conditions that an AND joins. Those that all branches of an OR share count too. */
MUST_CHECK bool conditions_add(struct planner *planner, struct expression_list *list,
                               struct expression *condition);
/* The AND of the list, or NULL if that is empty. */
MUST_CHECK bool conditions_join(struct planner *planner, struct expression_list list,
                                struct expression **condition);
/* Whether it cannot be true when the columns of that side are all NULL. */
bool condition_rejects_nulls(const struct expression *condition, size_t left_count,
                             enum sides side);
/* What an OR implies about one side alone, and cannot fail; or NULL. */
MUST_CHECK bool condition_implied(struct planner *planner, struct expression *condition,
                                  size_t left_count, enum sides side, struct expression **implied);
/* False if it is sure to give a value for any row. */
bool expression_may_fail(const struct expression *expression);
/* The two sides of = or of IS NOT DISTINCT FROM, else NULL. */
struct expression *const *condition_equates(const struct expression *condition);

/* A join with nothing pushed down. It may have no condition. */
MUST_CHECK struct plan *join_node(struct planner *planner, struct join_plan join, struct plan *left,
                                  struct plan *right, int location);
/* The condition is over the left's columns and then the right's. */
MUST_CHECK struct plan *build_join(struct planner *planner, enum join_kind kind, struct plan *left,
                                   struct plan *right, struct expression *condition);
/* As build_unnest. Of a product, it takes only the input that the array comes from, so that the
 * elements can be a key for joining the other. */
MUST_CHECK struct plan *build_joined_unnest(struct planner *planner, struct plan *input,
                                            struct expression *array, struct schema added);
/* Moves what it can of a folded filter into a join. Leaves the rest in *predicate, or NULL. */
MUST_CHECK bool join_take_filter(struct planner *planner, struct plan *join,
                                 struct expression **predicate);

/* Orders the joins beneath a plan, and gives them their keys. */
MUST_CHECK bool arrange_joins(struct planner *planner, struct plan *plan);

/* Refuses a filter that joins on a call's result, if that takes a call for every pair of rows. */
MUST_CHECK bool check_called_keys(struct planner *planner, const struct plan *plan);
/* False if that is not certain. */
bool plan_is_one_row(const struct plan *plan);

/* Sets what a join reads of one input. */
MUST_CHECK bool join_mark_read(struct planner *planner, const struct plan *join, size_t side,
                               bool *read);
/* Sets `key`, once the inputs have theirs. */
MUST_CHECK bool join_derive_key(struct planner *planner, struct plan *join);
/* False if that is not certain. */
bool plan_never_gives_null(const struct plan *plan, size_t column);
bool expression_is_never_null(const struct expression *expression, const struct plan *input);
