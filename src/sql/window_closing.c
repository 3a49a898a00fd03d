/* A view's `emit` and `retention`, which make its windows close. */
#include "sql/event_time.h"
#include "sql/window.h"
#include "value/calendar.h"
#include "value/option.h"
#include "value/time_unit.h"

struct closing {
    struct planner *planner;
    const struct relation *view;
    const struct option *cause; /* that asks for closing; or NULL */
    bool emits_on_close;
    int64_t retention_ms;
    size_t window_count;
    bool has_untimed_window;
};

static bool read_options(struct closing *closing)
{
    struct error *error = closing->planner->error;
    const struct option *emit = option_find(closing->view->options, "emit");
    const struct option *retention = option_find(closing->view->options, "retention");
    closing->retention_ms = NO_RETENTION;
    TRY(!emit ||
        option_read_choice(*emit, "on_update", "on_close", &closing->emits_on_close, error));
    closing->cause = closing->emits_on_close ? emit : retention;
    return !retention || option_read_duration(*retention, 0, &closing->retention_ms, error);
}

/* Roughly, to find the finest of several keys. */
static int128 length_of(struct window_key key)
{
    int128 least = key.is_date ? MICROS_PER_DAY : 0;
    if (!key.bin || key.bin->arguments[0]->kind != EXPRESSION_CONSTANT)
        return least;
    const struct expression *first = key.bin->arguments[0];
    if (first->type.id == TYPE_INTERVAL)
        return MAX(least,
                   timestamp_at(first->constant.interval.days, first->constant.interval.micros));
    enum time_unit unit = time_unit_find(first->constant.bytes);
    if (unit == UNIT_NONE || unit > UNIT_MILLENNIUM)
        return least;
    return unit <= UNIT_WEEK ? MAX(least, time_unit_micros(unit))
                             : timestamp_at(INT64_C(30) * time_unit_months(unit), 0);
}

/* The key that is a window of event time, or NO_COLUMN. */
static size_t find_timed_key(struct closing *closing, const struct plan *plan)
{
    const struct window_plan *window = &plan->aggregate.window;
    const struct plan *input = plan->inputs[0];
    size_t found = NO_COLUMN;
    for (size_t k = 0; k < plan->aggregate.key_count; k++) {
        struct window_key key = window_key_of(input->projections[k]);
        if (window->kind != WINDOW_NONE && k != window->key)
            continue;
        if (!expression_traces_event_time(key.time, input->inputs[0], NULL))
            closing->has_untimed_window |= key.bin != NULL;
        else if (found == NO_COLUMN ||
                 length_of(key) < length_of(window_key_of(input->projections[found])))
            found = k;
    }
    return found;
}

/* A late row is shown with all its columns if it comes straight from a relation. Further on, that
 * would make joins and calls keep more. */
static bool add_record(struct planner *planner, struct plan *plan)
{
    struct plan *input = plan->inputs[0];
    const struct plan *beneath = input->inputs[0];
    const struct plan *origin = beneath;
    while (origin->kind == PLAN_FILTER)
        origin = origin->inputs[0];
    struct outputs row = {0};
    bool *is_read = PLANNER_NEW(planner, bool, beneath->schema.count);
    TRY(is_read);
    for (size_t c = 0; c < input->schema.count; c++) {
        expression_mark_columns(input->projections[c], is_read);
        TRY(outputs_add(planner, &row, input->schema.columns[c].name, input->projections[c]));
        row.schema.columns[c] = input->schema.columns[c];
    }
    for (size_t c = 0; c < beneath->schema.count && row.schema.count < PLAN_MAX_COLUMNS; c++) {
        const struct column *column = &beneath->schema.columns[c];
        bool is_given = origin->kind == PLAN_SCAN &&
                        !(origin->relation->is_generated && origin->relation->is_generated[c]);
        TRY(!(is_read[c] || is_given) ||
            outputs_add(planner, &row, column->name,
                        expression_column(planner, c, column->type, 0)));
    }
    plan->aggregate.window.record_count = row.schema.count - input->schema.count;
    input->schema = row.schema;
    input->projections = row.expressions;
    return true;
}

/* A wrong unit, stride or zone would otherwise show only with the first row. */
static bool try_ruler(struct planner *planner, const struct plan *plan)
{
    struct window_ruler ruler;
    int64_t start;
    window_ruler_init(&ruler, plan->inputs[0], &plan->aggregate.window);
    bool ok = window_ruler_start(&ruler, 0, &start, planner->error);
    if (!ok)
        planner_fail_here(planner, ruler.key.bin->location);
    window_ruler_free(&ruler);
    return ok;
}

/* From the sources on, because a window that is emitted on close has an event time of its own. */
static bool close_windows(struct closing *closing, struct plan *plan)
{
    for (size_t i = 0; i < plan->input_count; i++)
        TRY(close_windows(closing, plan->inputs[i]));
    size_t key = plan->kind == PLAN_AGGREGATE ? find_timed_key(closing, plan) : NO_COLUMN;
    if (key == NO_COLUMN)
        return true;
    struct window_plan *window = &plan->aggregate.window;
    window->kind = window->kind == WINDOW_NONE ? WINDOW_TUMBLING : window->kind;
    window->key = key;
    window->closes = window->emits_on_close = true;
    closing->window_count++;
    return try_ruler(closing->planner, plan) && add_record(closing->planner, plan);
}

/* The windows beneath those stay as they are, or their deletes would reach windows that are open.
 */
static void set_outer_windows(const struct closing *closing, struct plan *plan)
{
    if (plan->kind == PLAN_AGGREGATE && plan->aggregate.window.closes) {
        plan->aggregate.window.emits_on_close = closing->emits_on_close;
        plan->aggregate.window.retention_ms = closing->retention_ms;
        return;
    }
    for (size_t i = 0; i < plan->input_count; i++)
        set_outer_windows(closing, plan->inputs[i]);
}

static bool fail_option(const struct closing *closing, const char *fault, const char *hint)
{
    error_set(closing->planner->error, ERROR_INVALID, "%s: \"%s\" has %s = '%s', but %s",
              closing->cause->place, closing->view->name, closing->cause->name,
              closing->cause->value, fault);
    return FAIL_HINT(closing->planner->error, "%s", hint);
}

static bool fail_without_window(const struct closing *closing)
{
    if (closing->has_untimed_window)
        return fail_option(
            closing, "its window is not over event time",
            "use the column that each of its sources names in event_time, or the "
            "start of a tumbling or sliding window of a view with emit = 'on_close'");
    return fail_option(closing, "it does not group by a window",
                       "group by date_trunc, date_bin, hop or session of a source's event_time "
                       "column, with constants for their other arguments");
}

bool window_apply_options(struct planner *planner, struct relation *view)
{
    struct closing closing = {.planner = planner, .view = view};
    TRY(read_options(&closing));
    if (!closing.cause)
        return true;
    TRY(close_windows(&closing, view->plan) &&
        (closing.window_count || fail_without_window(&closing)));
    set_outer_windows(&closing, view->plan);
    return true;
}

bool window_check_view(struct planner *planner, const struct relation *view)
{
    struct closing closing = {.planner = planner, .view = view};
    TRY(read_options(&closing));
    if (closing.emits_on_close && view->plan->changing)
        return fail_option(&closing, "what it computes after its windows can still change",
                           "keep the GROUP BY on the window in this view, and do the rest in a "
                           "view that reads it");
    if (closing.emits_on_close && closing.retention_ms != NO_RETENTION &&
        view->plan->kind != PLAN_AGGREGATE)
        return fail_option(&closing, "with retention its last step must be the GROUP BY",
                           "make the call, join or union in a view or INSERT that reads this one");
    return true;
}

bool window_traces_event_time(const struct plan *aggregate, size_t column, bool *sources)
{
    const struct window_plan *window = &aggregate->aggregate.window;
    const struct plan *input = aggregate->inputs[0];
    const struct expression *output = aggregate->aggregate.outputs[column];
    return window->emits_on_close && window->kind != WINDOW_SESSION &&
           output->kind == EXPRESSION_COLUMN && output->column == window->key &&
           expression_traces_event_time(window_key_of(input->projections[window->key]).time,
                                        input->inputs[0], sources);
}
