/* Time windows: the part of an aggregate's key that is one, and when the watermark passes it. */
#pragma once

#include "sql/build.h"

/* Notes a key of the aggregate that is hop() or session(). Its input is a projection. */
MUST_CHECK bool window_find(struct planner *planner, const struct plan *input,
                            struct aggregate_plan *aggregate);
/* How many of its first keys have the same value in the input as in the groups. */
size_t window_plain_keys(const struct aggregate_plan *aggregate);
/* Refuses hop() and session() anywhere else in a plan, or in an expression, which may be NULL. */
MUST_CHECK bool window_check_plan(struct planner *planner, const struct plan *plan);
MUST_CHECK bool window_check_expression(struct planner *planner,
                                        const struct expression *expression);

/* Applies a view's `emit` and `retention` before its plan is finished, and checks them after. */
MUST_CHECK bool window_apply_options(struct planner *planner, struct relation *view);
MUST_CHECK bool window_check_view(struct planner *planner, const struct relation *view);

/* As plan_traces_event_time: the start of a window that is emitted on close counts as one. */
bool window_traces_event_time(const struct plan *aggregate, size_t column, bool *sources);

/* A key that never falls while a time rises. */
struct window_key {
    const struct expression *time;
    const struct expression *bin; /* a call on the time and constants; or NULL */
    size_t time_argument;
    bool is_date;
};

/* Any other expression is its own `time`. */
struct window_key window_key_of(const struct expression *key);

/* Tells which windows a watermark has passed. For one thread at a time. */
struct window_ruler {
    struct window_key key;
    int64_t reach_us; /* from a time's first sliding window to its last */
    struct call call;
    struct value arguments[3];
    enum type_id types[3];
};

/* The input is the aggregate's. */
void window_ruler_init(struct window_ruler *ruler, const struct plan *input,
                       const struct window_plan *window);
void window_ruler_free(struct window_ruler *ruler);
/* The start of the first window that the timestamp is in. Those that start earlier have ended. */
MUST_CHECK bool window_ruler_start(struct window_ruler *ruler, int64_t timestamp, int64_t *start,
                                   struct error *error);
