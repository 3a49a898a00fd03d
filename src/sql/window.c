/* The keys that are windows. hop() and session() are bound like any function, and what they compute
 * for a row is only where the aggregate starts from. */
#include "sql/window.h"

#include "value/calendar.h"

/* A batch is taken in this many times over, and must still fit in memory. */
#define MAX_OVERLAP 1440
#define MAX_LENGTH_US (36525 * MICROS_PER_DAY)

static bool is_call_of(const struct expression *expression, const char *name)
{
    return expression->kind == EXPRESSION_CALL && strcmp(expression->function->name, name) == 0;
}

static bool is_window_call(const struct expression *expression)
{
    return is_call_of(expression, "hop") || is_call_of(expression, "session");
}

static bool read_length(struct planner *planner, const struct expression *call, size_t argument,
                        const char *what, int64_t *length_us)
{
    const struct expression *given = call->arguments[argument];
    if (given->kind == EXPRESSION_CONSTANT && !given->constant.is_null) {
        struct interval interval = given->constant.interval;
        int128 micros = timestamp_at(interval.days, interval.micros);
        *length_us = (int64_t)micros;
        if (!interval.months && micros > 0 && micros <= MAX_LENGTH_US)
            return true;
    }
    planner_fail(
        planner, call->location,
        "the %s of %s must be a constant interval above zero and up to 36525 days, without "
        "months or years",
        what, call->function->name);
    return FAIL_HINT(planner->error, "write it as '5 minutes' or '30 days'");
}

static bool read_hop(struct planner *planner, const struct expression *call,
                     struct window_plan *window)
{
    int64_t size_us;
    TRY(read_length(planner, call, 1, "slide", &window->slide_us) &&
        read_length(planner, call, 2, "size", &size_us));
    if (size_us % window->slide_us || size_us / window->slide_us > MAX_OVERLAP) {
        planner_fail(planner, call->location,
                     "the size of hop must be a multiple of its slide, and at most %d times that",
                     MAX_OVERLAP);
        return FAIL_HINT(
            planner->error,
            "the order is hop(time, slide, size), as in hop(ts, '1 minute', '1 hour')");
    }
    window->kind = WINDOW_SLIDING;
    window->overlap = (size_t)(size_us / window->slide_us);
    return true;
}

bool window_find(struct planner *planner, const struct plan *input,
                 struct aggregate_plan *aggregate)
{
    struct window_plan *window = &aggregate->window;
    *window = (struct window_plan){.overlap = 1, .retention_ms = NO_RETENTION};
    for (size_t k = 0; k < aggregate->key_count; k++) {
        const struct expression *key = input->projections[k];
        if (!is_window_call(key))
            continue;
        if (window->kind != WINDOW_NONE)
            return PLANNER_REFUSE(planner, key->location, "a second hop or session in a GROUP BY");
        window->key = k;
        window->kind = WINDOW_SESSION;
        TRY(is_call_of(key, "hop") ? read_hop(planner, key, window)
                                   : read_length(planner, key, 1, "gap", &window->gap_us));
    }
    return true;
}

static bool has_window_call(const struct aggregate_plan *aggregate)
{
    return aggregate->window.kind == WINDOW_SLIDING || aggregate->window.kind == WINDOW_SESSION;
}

size_t window_plain_keys(const struct aggregate_plan *aggregate)
{
    return has_window_call(aggregate) ? aggregate->window.key : aggregate->key_count;
}

static bool check_all(struct planner *planner, struct expression *const *expressions, size_t count)
{
    for (size_t i = 0; i < count; i++)
        TRY(window_check_expression(planner, expressions[i]));
    return true;
}

bool window_check_expression(struct planner *planner, const struct expression *expression)
{
    if (!expression || !is_window_call(expression))
        return !expression || check_all(planner, expression->arguments, expression->argument_count);
    planner_fail(planner, expression->location, "%s is only supported as a whole item of GROUP BY",
                 expression->function->name);
    return FAIL_HINT(planner->error, "group by it; then the SELECT list and HAVING can use it, "
                                     "outside aggregates, as the window's start");
}

static bool check_windowed_input(struct planner *planner, const struct plan *plan)
{
    const struct aggregate_plan *aggregate = &plan->aggregate;
    const struct plan *input = plan->inputs[0];
    for (size_t c = 0; c < input->schema.count; c++) {
        const struct expression *column = input->projections[c];
        TRY(c == aggregate->window.key ? window_check_expression(planner, column->arguments[0])
                                       : window_check_expression(planner, column));
    }
    for (size_t c = 0; c < aggregate->call_count; c++) {
        TRY(aggregate->calls[c].argument != aggregate->window.key ||
            window_check_expression(planner, input->projections[aggregate->window.key]));
    }
    return window_check_plan(planner, input->inputs[0]);
}

bool window_check_plan(struct planner *planner, const struct plan *plan)
{
    if (plan->kind == PLAN_PROJECT || plan->kind == PLAN_AGGREGATE)
        TRY(check_all(planner, plan_outputs(plan), plan->schema.count));
    TRY(window_check_expression(planner, plan->kind == PLAN_FILTER      ? plan->predicate
                                         : plan->kind == PLAN_UNNEST    ? plan->array
                                         : plan->kind == PLAN_JOIN      ? plan->join.condition
                                         : plan->kind == PLAN_AGGREGATE ? plan->aggregate.having
                                                                        : NULL));
    if (plan->kind == PLAN_AGGREGATE && has_window_call(&plan->aggregate))
        return check_windowed_input(planner, plan);
    for (size_t i = 0; i < plan->input_count; i++)
        TRY(window_check_plan(planner, plan->inputs[i]));
    return true;
}

static bool is_timestamp(struct type type)
{
    return type.id == TYPE_TIMESTAMP || type.id == TYPE_TIMESTAMPTZ;
}

struct window_key window_key_of(const struct expression *key)
{
    struct window_key found = {.is_date = key->type.id == TYPE_DATE};
    while (key->kind == EXPRESSION_CAST && is_timestamp(key->arguments[0]->type) &&
           ((is_timestamp(key->type) && !key->type.has_scale) || key->type.id == TYPE_DATE))
        key = key->arguments[0];
    found.time = key;
    if (!is_window_call(key) && !is_call_of(key, "date_trunc") && !is_call_of(key, "date_bin"))
        return found;
    found.time_argument = !is_window_call(key);
    for (size_t i = 0; i < key->argument_count; i++) {
        const struct expression *argument = key->arguments[i];
        if (i != found.time_argument &&
            (argument->kind != EXPRESSION_CONSTANT || argument->constant.is_null))
            return found;
    }
    found.bin = key;
    found.time = key->arguments[found.time_argument];
    return found;
}

void window_ruler_init(struct window_ruler *ruler, const struct plan *input,
                       const struct window_plan *window)
{
    *ruler = (struct window_ruler){window_key_of(input->projections[window->key]),
                                   .reach_us = (int64_t)(window->overlap - 1) * window->slide_us};
    const struct expression *bin = ruler->key.bin;
    if (!bin)
        return;
    assert(bin->argument_count <= COUNT_OF(ruler->arguments));
    ruler->call = (struct call){.function = bin->function, .argument_count = bin->argument_count};
    for (size_t i = 0; i < bin->argument_count; i++) {
        ruler->types[i] = bin->arguments[i]->type.id;
        if (i != ruler->key.time_argument)
            ruler->arguments[i] = bin->arguments[i]->constant;
    }
}

void window_ruler_free(struct window_ruler *ruler)
{
    if (ruler->call.free_cache)
        ruler->call.free_cache(ruler->call.cache);
}

bool window_ruler_start(struct window_ruler *ruler, int64_t timestamp, int64_t *start,
                        struct error *error)
{
    struct value result = {.integer = timestamp};
    ruler->arguments[ruler->key.time_argument] = result;
    ruler->call.argument_types = ruler->types;
    ruler->call.error = error;
    TRY(!ruler->key.bin || ruler->call.function->run(&ruler->call, ruler->arguments, &result));
    *start = result.integer - ruler->reach_us;
    *start -= ruler->key.is_date ? floor_remainder(*start, MICROS_PER_DAY) : 0;
    return true;
}
