/* The expressions are walked once for each call. A walk reads the results that are there, and
 * lists the calls that are still missing, each with the conditions under which it is reached.
 *
 * A call that is reached in several ways is one node if all those conditions can be known before
 * it. If not, a later node makes it for just the rows that the earlier ones left out. */
#include "sql/calls.h"

#include "sql/subquery.h"

enum guard_test {
    GUARD_TRUE,
    GUARD_NOT_TRUE,
    GUARD_NOT_FALSE,
    GUARD_NULL
};

/* What must hold for a part of an expression to be computed. NULL is no condition. */
struct guard {
    const struct guard *outer; /* is tested first */
    enum guard_test test;
    const struct expression *written;
    struct expression *value; /* the same, reading results */
    size_t length;
    bool waits; /* for a call, here or further out */
};

struct guard_list {
    const struct guard **items;
    size_t count;
};

struct made_call {
    const struct expression *written;
    struct guard_list guards; /* it has been made for the rows that pass any of them */
    struct expression *result;
};

/* A place where a call is missing. */
struct site {
    const struct expression *written;
    const struct expression *call; /* the same, with arguments that read results */
    const struct guard *guard;
    bool waits;
};

struct walk {
    struct planner *planner;
    struct calls *calls;
    struct site *sites; /* in the order of evaluation, so the first never waits */
    size_t site_count;
};

static bool implies(const struct guard *guard, const struct guard *other)
{
    for (; guard && other && guard != other; guard = guard->outer) {
        if (guard->test == other->test && expression_equal(guard->written, other->written))
            other = other->outer;
    }
    return !other || guard == other;
}

/* Whether each row that passes the guard passes one in the list. */
static bool covers(struct planner *planner, struct guard_list list, const struct guard *guard,
                   bool *is_covered)
{
    *is_covered = false;
    for (size_t i = 0; i < list.count && !*is_covered; i++) {
        if (guard && list.items[i])
            TRY(planner_spend(planner, guard->length, guard->written->location));
        *is_covered = implies(guard, list.items[i]);
    }
    return true;
}

static bool add_guard(struct planner *planner, struct guard_list *list, const struct guard *guard)
{
    if (!guard)
        *list = (struct guard_list){0};
    TRY(PLANNER_EXTEND(planner, list->items, list->count, const struct guard *));
    list->items[list->count++] = guard;
    return true;
}

static struct made_call *find_made(const struct calls *calls, const struct expression *written)
{
    for (size_t i = 0; i < calls->count; i++) {
        if (expression_equal(calls->made[i].written, written))
            return &calls->made[i];
    }
    return NULL;
}

bool calls_include(const struct calls *calls, const struct expression *call)
{
    const struct made_call *made = find_made(calls, call);
    return made && !made->guards.items[0];
}

static bool narrow(struct planner *planner, const struct guard **guard, enum guard_test test,
                   const struct expression *written, struct expression *value)
{
    const struct guard *outer = *guard;
    struct guard *inner = PLANNER_NEW(planner, struct guard, 1);
    TRY(inner && planner_spend(planner, 1, written->location));
    *inner = (struct guard){outer, test, written, value, 1, value->has_call};
    if (outer) {
        inner->length += outer->length;
        inner->waits |= outer->waits;
    }
    *guard = inner;
    return true;
}

/* With `is_condition`, it only matters whether the expression is true. */
static struct expression *visit(struct walk *walk, struct expression *expression,
                                const struct guard *guard, bool is_condition);

static bool visit_case(struct walk *walk, const struct expression *choice,
                       const struct guard *guard, struct expression **values)
{
    struct expression *const *parts = choice->arguments;
    size_t otherwise = choice->argument_count - 1;
    for (size_t i = 0; i < otherwise; i += 2) {
        const struct guard *chosen = guard;
        TRY((values[i] = visit(walk, parts[i], guard, true)) &&
            narrow(walk->planner, &chosen, GUARD_TRUE, parts[i], values[i]) &&
            (values[i + 1] = visit(walk, parts[i + 1], chosen, false)) &&
            narrow(walk->planner, &guard, GUARD_NOT_TRUE, parts[i], values[i]));
    }
    return (values[otherwise] = visit(walk, parts[otherwise], guard, false)) != NULL;
}

static bool visit_arguments(struct walk *walk, const struct expression *expression,
                            const struct guard *guard, bool is_condition,
                            struct expression **values)
{
    enum expression_kind kind = expression->kind;
    if (kind == EXPRESSION_CASE)
        return visit_case(walk, expression, guard, values);
    bool is_junction = kind == EXPRESSION_AND || kind == EXPRESSION_OR;
    enum guard_test goes_on = kind == EXPRESSION_COALESCE ? GUARD_NULL
                              : kind == EXPRESSION_OR     ? GUARD_NOT_TRUE
                              : is_condition              ? GUARD_TRUE
                                                          : GUARD_NOT_FALSE;
    for (size_t i = 0; i < expression->argument_count; i++) {
        struct expression *argument = expression->arguments[i];
        TRY(values[i] = visit(walk, argument, guard, is_junction && is_condition));
        if (is_junction || kind == EXPRESSION_COALESCE)
            TRY(narrow(walk->planner, &guard, goes_on, argument, values[i]));
    }
    return true;
}

static bool add_site(struct walk *walk, struct site site)
{
    site.waits = site.guard && site.guard->waits;
    for (size_t i = 0; i < site.call->argument_count; i++)
        site.waits |= site.call->arguments[i]->has_call;
    TRY(PLANNER_EXTEND(walk->planner, walk->sites, walk->site_count, struct site));
    walk->sites[walk->site_count++] = site;
    return true;
}

static struct expression *visit(struct walk *walk, struct expression *expression,
                                const struct guard *guard, bool is_condition)
{
    struct planner *planner = walk->planner;
    if (!expression->has_call)
        return expression;
    bool is_call = expression->kind == EXPRESSION_REMOTE;
    const struct made_call *made = is_call ? find_made(walk->calls, expression) : NULL;
    bool is_covered = false;
    if (made && !covers(planner, made->guards, guard, &is_covered))
        return NULL;
    if (is_covered)
        return expression_reuse(planner, made->result);

    size_t count = expression->argument_count;
    struct expression **values = PLANNER_NEW(planner, struct expression *, count);
    if (!values || !planner_spend(planner, count, expression->location) ||
        !visit_arguments(walk, expression, guard, is_condition, values))
        return NULL;
    struct expression *value = expression_make(planner, *expression, values, count);
    if (value && is_call && !add_site(walk, (struct site){expression, value, .guard = guard}))
        return NULL;
    return value;
}

/* Lists the guards under which a call can be made now, and says whether no other will follow. */
static bool gather_guards(const struct walk *walk, const struct expression *written,
                          struct guard_list *guards, bool *is_complete)
{
    *guards = (struct guard_list){0};
    *is_complete = true;
    for (int waiting = 0; waiting <= 1; waiting++) {
        for (size_t i = 0; i < walk->site_count; i++) {
            const struct site *site = &walk->sites[i];
            bool is_covered;
            if (site->waits != waiting || !expression_equal(site->written, written))
                continue;
            TRY(covers(walk->planner, *guards, site->guard, &is_covered));
            if (!is_covered && waiting)
                *is_complete = false;
            else if (!is_covered)
                TRY(add_guard(walk->planner, guards, site->guard));
        }
    }
    return true;
}

/* The first call that needs only one node, or else simply the first. */
static const struct site *choose_site(const struct walk *walk, struct guard_list *guards)
{
    bool is_complete;
    for (size_t i = 0; i < MIN(walk->site_count, PLAN_MAX_DEPTH); i++) {
        const struct site *site = &walk->sites[i];
        if (site->waits)
            continue;
        if (!gather_guards(walk, site->written, guards, &is_complete))
            return NULL;
        if (is_complete)
            return site;
    }
    return gather_guards(walk, walk->sites->written, guards, &is_complete) ? walk->sites : NULL;
}

static struct expression *coalesce(struct planner *planner, struct expression *first,
                                   struct expression *second)
{
    struct expression shape = {EXPRESSION_COALESCE, first->type, .location = first->location};
    return expression_make(planner, shape, (struct expression *[]){first, second}, 2);
}

static struct expression *test_of(struct planner *planner, const struct guard *guard)
{
    struct expression *value = expression_reuse(planner, guard->value);
    if (!value || guard->test == GUARD_TRUE)
        return value;
    if (guard->test == GUARD_NULL)
        return expression_test(planner, EXPRESSION_IS_NULL, value);
    bool passes_true = guard->test == GUARD_NOT_FALSE;
    value = coalesce(planner, value, expression_boolean(planner, passes_true, value->location));
    return passes_true ? value : expression_test(planner, EXPRESSION_NOT, value);
}

/* This is for a WHEN, where an AND stops at the first part that is not true. */
static struct expression *condition_of(struct planner *planner, const struct guard *guard)
{
    if (!guard)
        return expression_boolean(planner, true, 0);
    size_t count = guard->length;
    struct expression **tests = PLANNER_NEW(planner, struct expression *, count);
    if (!tests)
        return NULL;
    for (; guard; guard = guard->outer) {
        if (!(tests[guard->length - 1] = test_of(planner, guard)))
            return NULL;
    }
    return expression_junction(planner, EXPRESSION_AND, tests, count);
}

/* True for the rows that pass one of `wanted` and none of `done`. */
static struct expression *is_needed(struct planner *planner, struct guard_list done,
                                    struct guard_list wanted, int location)
{
    if (done.count == 0 && wanted.count == 1)
        return condition_of(planner, wanted.items[0]);
    struct expression_list parts = {0};
    for (size_t i = 0; i < done.count + wanted.count; i++) {
        bool is_wanted = i >= done.count;
        const struct guard *guard = is_wanted ? wanted.items[i - done.count] : done.items[i];
        if (!expression_list_add(planner, &parts, condition_of(planner, guard)) ||
            !expression_list_add(planner, &parts, expression_boolean(planner, is_wanted, location)))
            return NULL;
    }
    if (!expression_list_add(planner, &parts, expression_boolean(planner, false, location)))
        return NULL;
    struct expression shape = {EXPRESSION_CASE, type_of(TYPE_BOOLEAN), .location = location};
    return expression_make(planner, shape, parts.items, parts.count);
}

static bool make_next_call(const struct walk *walk, struct plan **plan)
{
    struct planner *planner = walk->planner;
    struct calls *calls = walk->calls;
    struct guard_list guards;
    const struct site *site = choose_site(walk, &guards);
    TRY(site);
    struct made_call *made = find_made(calls, site->written);
    if (!made) {
        TRY(PLANNER_EXTEND(planner, calls->made, calls->count, struct made_call));
        made = &calls->made[calls->count++];
        *made = (struct made_call){.written = site->written};
    }
    const struct expression *call = site->call;
    struct expression *needed = is_needed(planner, made->guards, guards, call->location);
    struct expression *request = expression_when(planner, needed, call_request(planner, call));
    *plan = build_call(planner, *plan, call->remote, expression_fold(planner, request));
    TRY(plan_check_depth(planner, *plan, call->location));

    struct expression *result =
        expression_column(planner, (*plan)->schema.count - 1, call->type, call->location);
    TRY(made->result = made->result ? coalesce(planner, made->result, result) : result);
    for (size_t i = 0; i < guards.count; i++)
        TRY(add_guard(planner, &made->guards, guards.items[i]));
    return true;
}

static bool make_calls(struct planner *planner, struct calls *calls, struct plan **plan,
                       struct expression_list expressions, bool are_conditions)
{
    struct expression **values = PLANNER_NEW(planner, struct expression *, expressions.count);
    TRY(*plan && values);
    for (;;) {
        struct walk walk = {.planner = planner, .calls = calls};
        for (size_t i = 0; i < expressions.count; i++)
            TRY(values[i] = visit(&walk, expressions.items[i], NULL, are_conditions));
        if (!walk.site_count)
            break;
        TRY(make_next_call(&walk, plan));
    }
    for (size_t i = 0; i < expressions.count; i++)
        expressions.items[i] = values[i];
    return true;
}

struct plan *calls_make(struct planner *planner, struct calls *calls, struct plan *input,
                        struct expression_list expressions)
{
    for (size_t i = 0; i < expressions.count; i++) {
        struct expression **expression = &expressions.items[i];
        if ((*expression)->has_call && !(*expression = expression_fold(planner, *expression)))
            return NULL;
    }
    input = subqueries_join(planner, input, expressions);
    return make_calls(planner, calls, &input, expressions, false) ? input : NULL;
}

/* A condition that needs no result sinks beneath the calls that were made before it. */
struct plan *calls_filter(struct planner *planner, struct calls *calls, struct plan *input,
                          struct expression *predicate)
{
    if (!predicate || !predicate->has_call)
        return build_filter(planner, input, predicate);
    if (!(predicate = expression_fold(planner, predicate)))
        return NULL;
    size_t count;
    struct expression *const *written = expression_conjuncts(&predicate, &count);
    struct expression **parts = PLANNER_NEW(planner, struct expression *, count);
    if (!parts)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        parts[i] = written[i];
        input = subqueries_filter(planner, input, &parts[i]);
    }
    for (size_t i = 0; i < count; i++) {
        struct expression *part = parts[i];
        if (!part)
            continue;
        if (!make_calls(planner, calls, &input, (struct expression_list){&part, 1}, true))
            return NULL;
        input = build_filter(planner, input, part);
    }
    return input;
}

struct plan *calls_project(struct planner *planner, struct calls *calls, struct plan *input,
                           struct outputs outputs)
{
    struct expression_list own = {0};
    for (size_t i = 0; i < outputs.schema.count; i++) {
        if (!expression_list_add(planner, &own, outputs.expressions[i]))
            return NULL;
    }
    return build_project(planner, calls_make(planner, calls, input, own),
                         (struct outputs){outputs.schema, own.items});
}
