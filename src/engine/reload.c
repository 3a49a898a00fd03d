/* A request is the table's identity (8 bytes) and whether it is forced (1).
 *
 * Before it acts, the engine must know whether the slot and the targets are still in step with it.
 * If not, a forced request takes along every table that it needs to bring them back. */
#include "engine/reload.h"

#include "base/suggestion.h"
#include "base/versions.h"
#include "engine/internal.h"

#include <stdlib.h>

/* Asking */

static bool ends_with_table(const char *name, const char *table)
{
    const char *dot = strchr(name, '.');
    return dot && strcmp(dot + 1, table) == 0;
}

static void suggest_source(const struct pipeline_plan *plan, const char *name, struct error *error)
{
    struct suggestion suggestion = {.wanted = name};
    for (size_t i = 0; i < plan->relation_count; i++) {
        if (!plan->relations[i]->is_captured)
            continue;
        const char *dot = strchr(plan->relations[i]->name, '.');
        suggestion_consider(&suggestion, plan->relations[i]->name);
        if (dot)
            suggestion_consider(&suggestion, dot + 1);
    }
    suggestion_offer(&suggestion, error);
}

static const struct relation *find_source(const struct pipeline_plan *plan, const char *name,
                                          struct error *error)
{
    const struct relation *found = relation_named(plan, name);
    if (found && found->is_captured)
        return found;
    size_t count = 0;
    for (size_t i = 0; i < plan->relation_count; i++) {
        const struct relation *relation = plan->relations[i];
        const char *table = connector_option(relation, "table", "");
        if (relation->is_captured && (ends_with_table(relation->name, name) ||
                                      strcmp(table, name) == 0 || ends_with_table(table, name))) {
            found = relation;
            count++;
        }
    }
    if (count == 1)
        return found;
    error_set(error, ERROR_INVALID,
              count ? "several tables are named \"%s\"" : "there is no PostgreSQL source \"%s\"",
              excerpt_of(slice_of(name)).text);
    error_set_hint(error, "`pawl status` lists the sources by their full names");
    suggest_source(plan, name, error);
    return NULL;
}

static bool check_nothing_sent(const struct pipeline_plan *plan, const struct record *record,
                               const struct relation *source, struct error *error)
{
    for (size_t i = 0; i < plan->relation_count; i++) {
        const struct outbox_record *outbox = record_outbox(record, record->relations[i].outbox);
        bool is_fed = false;
        TRY(!outbox || !outbox->staged.id.number ||
            plan_feeds(plan, source, plan->relations[i], &is_fed, error));
        if (!is_fed)
            continue;
        error_set(
            error, ERROR_DATA,
            "loading \"%s\" again may resend rows that \"%s\" already holds, and delete those "
            "that the source does not have",
            source->name, plan->relations[i]->name);
        return FAIL_HINT(error, "if that is what you want, add --force");
    }
    return true;
}

static bool write_request(const char *directory, uint64_t identity, bool is_forced,
                          struct error *error)
{
    struct buffer request = {0};
    buffer_put_u64(&request, identity);
    buffer_put_byte(&request, is_forced);
    bool ok = buffer_check(&request, error) &&
              request_write(directory, &reload_requests, buffer_slice(&request), error);
    buffer_free(&request);
    return ok;
}

bool reload_request(const char *directory, const char *table, bool is_forced, struct buffer *report,
                    struct error *error)
{
    struct observer *observer = stopped_observer_open(directory, LOOK_AT_RECORD, error);
    TRY(observer);
    struct observation seen;
    const struct relation *source = NULL;
    bool ok = observer->look(observer, (struct look){.kind = LOOK_AT_RECORD}, &seen, error) &&
              (source = find_source(observer->plan, table, error)) &&
              (is_forced || check_nothing_sent(observer->plan, &seen.committed, source, error)) &&
              write_request(directory, seen.committed.relations[source->index].identity, is_forced,
                            error);
    if (ok)
        buffer_printf(report,
                      "\"%s\" will be loaded again: now if the pipeline is running, else on its "
                      "next run\n",
                      excerpt_of(slice_of(source->name)).text);
    observation_free(&seen);
    stopped_observer_close(observer);
    return ok && buffer_check(report, error);
}

/* Acting */

/* What a request comes to. Each array is by relation. */
struct reloading {
    struct engine *engine;
    bool *is_reloaded, *is_emptied_first;
    bool *upstream; /* scratch */
    bool must_wait;
};

static void mark_upstream(const struct engine *engine, const struct outbox *outbox, bool *upstream)
{
    const struct pipeline_plan *plan = engine->config.definition->plan;
    memset(upstream, false, plan->relation_count * sizeof *upstream);
    for (size_t i = 0; i < engine->sink_count; i++) {
        if (engine->sinks[i].outbox == outbox)
            plan_mark_upstream(plan, engine->sinks[i].relation, upstream);
    }
}

/* If loading tables again gives all rows of the marked sinks anew, one of those tables. Else NULL.
 */
static const struct relation *refilling_source(const struct pipeline_plan *plan,
                                               const bool *upstream)
{
    const struct relation *found = NULL;
    for (size_t i = plan->relation_count; i-- > 0;) {
        const struct relation *relation = plan->relations[i];
        if (!upstream[i] || relation->kind == RELATION_SINK ||
            relation->kind == RELATION_MATERIALIZED_VIEW)
            continue;
        if (!relation->is_captured)
            return NULL;
        found = relation;
    }
    return found;
}

void reload_explain(const struct engine *engine, const struct outbox *outbox, struct error *problem)
{
    const struct pipeline_plan *plan = engine->config.definition->plan;
    mark_upstream(engine, outbox, engine->marks);
    const struct relation *source = refilling_source(plan, engine->marks);
    if (source)
        error_set_hint(problem,
                       "point Pawl at the target that belongs to this state directory, or "
                       "replace the target's rows with `pawl reload %s --force`, which loads every "
                       "table of this target again",
                       source->name);
    else
        error_set_hint(problem,
                       "point Pawl at the target that belongs to this state directory, or "
                       "send all rows again: run with --rebuild %s%s",
                       outbox->config.target.relation->name,
                       outbox->sink_count > 1 ? ", and the same for each other sink there" : "");
}

static bool mark_capture(struct reloading *reloading, const struct capture *capture, bool is_forced)
{
    bool is_touched = false;
    for (size_t t = 0; t < capture->table_count; t++)
        is_touched |= reloading->is_reloaded[capture->tables[t].relation->index];
    reloading->must_wait |= is_touched && !capture->health.is_checked;
    for (size_t t = 0; is_touched && capture->health.is_lost && t < capture->table_count; t++)
        reloading->is_reloaded[capture->tables[t].relation->index] = true;
    return is_forced || !is_touched || !capture->health.is_lost;
}

/* Returns whether the outbox must start afresh. */
static bool mark_outbox(struct reloading *reloading, const struct outbox *outbox, size_t source)
{
    const struct pipeline_plan *plan = reloading->engine->config.definition->plan;
    mark_upstream(reloading->engine, outbox, reloading->upstream);
    if (!reloading->upstream[source])
        return false;
    reloading->must_wait |= outbox->verdict == COURIER_UNSURE;
    if (outbox->verdict != COURIER_REFUSED || !refilling_source(plan, reloading->upstream))
        return false;
    for (size_t i = 0; i < plan->relation_count; i++)
        reloading->is_reloaded[i] |= reloading->upstream[i] && plan->relations[i]->is_captured;
    for (size_t i = 0; i < reloading->engine->sink_count; i++) {
        const struct sink *sink = &reloading->engine->sinks[i];
        if (sink->outbox == outbox && !sink->relation->sink.copied)
            plan_mark_upstream(plan, sink->relation, reloading->is_emptied_first);
    }
    return true;
}

static bool restart_capture(const struct reloading *reloading, struct capture *capture,
                            struct error *error)
{
    struct engine *engine = reloading->engine;
    bool is_touched = false;
    for (size_t t = 0; t < capture->table_count; t++) {
        const struct followed_table *table = &capture->tables[t];
        if (!reloading->is_reloaded[table->relation->index])
            continue;
        is_touched = true;
        engine_log(engine, false, "", "loading \"%s\" again", table->relation->name);
        table->record->mirror.is_emptied_first |=
            reloading->is_emptied_first[table->relation->index];
        TRY(postgres_position_reload(&table->record->position, error));
    }
    if (!is_touched)
        return true;
    capture_stop(capture);
    memset(capture->problems, 0, sizeof capture->problems);
    return capture_start(engine, capture, error);
}

/* The user has agreed for the table that was named. Of those that it takes along, only the ones
 * that Pawl has filled may be replaced. */
static void note_agreement(const struct reloading *reloading, size_t source)
{
    const struct engine *engine = reloading->engine;
    for (struct sink *sink = engine->sinks; sink < engine->sinks + engine->sink_count; sink++) {
        const struct relation *copied = sink->relation->sink.copied;
        uint64_t load_batch = sink->record->load_batch;
        bool is_filled = load_batch && load_batch <= sink->outbox->record->delivered.id.number;
        if (copied && reloading->is_reloaded[copied->index])
            sink->record->may_replace |= copied->index == source || is_filled;
    }
}

static bool act(struct reloading *reloading, size_t source, bool is_forced, struct error *error)
{
    struct engine *engine = reloading->engine;
    bool is_allowed = true;
    reloading->is_reloaded[source] = true;
    for (size_t i = 0; is_forced && i < engine->outbox_count; i++)
        mark_outbox(reloading, &engine->outboxes[i], source);
    for (size_t i = 0; i < engine->capture_count; i++)
        is_allowed &= mark_capture(reloading, &engine->captures[i], is_forced);
    if (reloading->must_wait)
        return true;
    if (!is_allowed) {
        engine_log(engine, true, "add --force", "not loading \"%s\" again, since changes were lost",
                   engine->record.relations[source].name);
        return true;
    }
    if (is_forced)
        note_agreement(reloading, source);
    for (size_t i = 0; is_forced && i < engine->outbox_count; i++)
        TRY(!mark_outbox(reloading, &engine->outboxes[i], source) ||
            outbox_reset(engine, &engine->outboxes[i], error));
    captures_save(engine);
    for (size_t i = 0; i < engine->capture_count; i++)
        TRY(restart_capture(reloading, &engine->captures[i], error));
    return captures_find_boundary(engine, error) && step_finish(engine, error);
}

static bool take_request(struct engine *engine, struct reader *request, bool *must_wait,
                         struct error *error)
{
    size_t count = engine->record.relation_count;
    bool *marks = calloc(3 * count + 1, sizeof *marks);
    bool ok = marks || FAIL_MEMORY(error);
    uint64_t identity = reader_u64(request);
    bool is_forced = reader_byte(request);
    for (size_t i = 0; ok && i < count; i++) {
        if (engine->record.relations[i].identity != identity)
            continue;
        struct reloading reloading = {engine, marks, marks + count, marks + 2 * count, false};
        ok = act(&reloading, i, is_forced, error);
        *must_wait = reloading.must_wait;
    }
    free(marks);
    return ok;
}

const struct request_type reload_requests = {
    "reloads", {"PAWL-RLD", VERSION_OF_RELOAD_REQUEST}, take_request};
