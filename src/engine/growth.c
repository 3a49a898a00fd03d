#include "engine/growth.h"

#include "sql/join_time.h"
#include "table/layout.h"

struct tally {
    const struct definition *definition;
    const struct relation *relation;
    struct buffer *out;
    size_t lines;
    bool has_late_rows;
};

static void add_line(struct tally *tally, const char *growth)
{
    buffer_put_string(tally->out, tally->lines++ ? "  " : "\nstate that grows without bound\n  ");
    plan_show_name(tally->relation->name, tally->out);
    buffer_printf(tally->out, ": %s\n", growth);
}

static bool drops_windows(const struct plan *plan)
{
    return plan->kind == PLAN_AGGREGATE && plan->aggregate.window.closes &&
           plan->aggregate.window.retention_ms != NO_RETENTION;
}

static bool limits_rows(const struct plan *plan)
{
    return plan->kind == PLAN_RANK && !plan->rank.partition_count &&
           plan->rank.last[RANK_ROW_NUMBER] != NO_BOUND;
}

/* Whether the plan's result has a bounded number of rows, whatever the input. It looks no further
 * than the relations that it scans, and at the top of theirs. */
static bool has_few_rows(const struct plan *plan, bool follows_scans)
{
    if (plan->kind == PLAN_SCAN)
        return follows_scans && plan->relation->kind == RELATION_MATERIALIZED_VIEW &&
               has_few_rows(plan->relation->plan, false);
    if (limits_rows(plan) || (plan->kind == PLAN_AGGREGATE && !plan->aggregate.key_count))
        return true;
    bool has_few = true;
    for (size_t i = 0; has_few && i < plan->input_count; i++)
        has_few = has_few_rows(plan->inputs[i], follows_scans);
    return has_few;
}

static bool reads_few_rows(const struct plan *plan)
{
    bool has_few = true;
    for (size_t i = 0; has_few && i < plan->input_count; i++)
        has_few = has_few_rows(plan->inputs[i], true);
    return has_few;
}

static bool keeps_values(const struct plan *plan)
{
    bool found = false;
    for (size_t i = 0; i < plan->aggregate.call_count; i++) {
        const struct aggregate_call *call = &plan->aggregate.calls[i];
        bool is_extreme = call->function == AGGREGATE_MIN || call->function == AGGREGATE_MAX;
        found |= is_extreme ? plan->inputs[0]->changing
                            : call->distinct || call->function == AGGREGATE_STRING_AGG;
    }
    return found;
}

static const char *growth_of_aggregate(const struct plan *plan, bool is_stored)
{
    const struct window_plan *window = &plan->aggregate.window;
    if (drops_windows(plan) || (window->closes && window->emits_on_close && !is_stored))
        return NULL;
    if (window->closes)
        return "a row for each closed window; retention drops them";
    if (window->kind != WINDOW_NONE)
        return "every window; emit = 'on_close' and retention end them";
    if (plan->aggregate.key_count)
        return keeps_values(plan) ? "each group, with the values that it aggregates" : "each group";
    return keeps_values(plan) ? "the values that it aggregates" : NULL;
}

static const char *growth_of_rank(const struct plan *plan)
{
    if (plan->inputs[0]->changing || plan->rank.matching != RANK_ALL_ROWS)
        return "every row that it ranks";
    if (plan->rank.partition_count)
        return "the leading rows of each partition";
    return limits_rows(plan) ? NULL : "the leading rows, and all that tie with them";
}

static const char *growth_of_join(const struct plan *plan)
{
    struct join_bound bound;
    if (join_find_bound(plan, &bound))
        return NULL;
    return plan->inputs[0]->changing || plan->inputs[1]->changing
               ? "the rows of both sides of a join"
               : "the rows of both sides of a join; a bound on their event times frees them";
}

static const char *growth_of_step(const struct tally *tally, const struct plan *plan)
{
    const struct relation *relation = tally->relation;
    if (reads_few_rows(plan))
        return NULL;
    switch (plan->kind) {
    case PLAN_AGGREGATE:
        return growth_of_aggregate(plan, plan == relation->plan &&
                                             relation->kind == RELATION_MATERIALIZED_VIEW);
    case PLAN_RANK:
        return growth_of_rank(plan);
    case PLAN_JOIN:
        return growth_of_join(plan);
    case PLAN_CALL:
        return plan->changing ? "the result of a call for each row" : NULL;
    default:
        return NULL;
    }
}

static bool rejects_late_rows(const struct plan *plan)
{
    struct join_bound bound;
    return plan->kind == PLAN_AGGREGATE ? plan->aggregate.window.closes
                                        : plan->kind == PLAN_JOIN && join_find_bound(plan, &bound);
}

static void tally_plan(struct tally *tally, const struct plan *plan)
{
    for (size_t i = 0; i < plan->input_count; i++)
        tally_plan(tally, plan->inputs[i]);
    tally->has_late_rows |= rejects_late_rows(plan);
    const char *growth = growth_of_step(tally, plan);
    if (growth)
        add_line(tally, growth);
}

/* An aggregate at the top of a view keeps the view's rows with its groups. */
static const char *growth_of_rows(const struct tally *tally)
{
    const struct relation *relation = tally->relation;
    const struct relation_options *options = &tally->definition->options[relation->index];
    if (!relation_is_stored(relation) || options->table.partition_retention_ms >= 0)
        return NULL;
    if (relation->kind == RELATION_HANDLER)
        return "every row that its handler emits";
    if (relation->kind == RELATION_MATERIALIZED_VIEW && relation->plan)
        return relation->plan->kind == PLAN_AGGREGATE || has_few_rows(relation->plan, true)
                   ? NULL
                   : "every row of its result";
    if (relation->is_captured)
        return "every row of its table";
    return relation->key ? "a row for each key" : "every row";
}

void growth_describe(const struct definition *definition, struct buffer *out)
{
    struct tally tally = {.definition = definition, .out = out};
    for (size_t i = 1; i < definition->plan->relation_count; i++) {
        const struct relation *relation = tally.relation = definition->plan->relations[i];
        if (relation->plan && relation->kind != RELATION_VIEW)
            tally_plan(&tally, relation->plan);
        if (relation->kind == RELATION_HANDLER && definition->options[i].state_ttl_ms < 0)
            add_line(&tally, "its handler's state for each key; state_ttl expires it");
        if (growth_of_rows(&tally))
            add_line(&tally, growth_of_rows(&tally));
    }
    tally.relation = definition->plan->relations[0];
    if (definition->settings.skips_bad_records)
        add_line(&tally, "every record that is skipped");
    if (tally.has_late_rows)
        add_line(&tally, "every late row; a longer max_delay makes them fewer");
    if (!tally.lines)
        buffer_put_string(out, "\nno state grows without bound\n");
}
