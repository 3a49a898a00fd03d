#include "engine/fill.h"

#include "base/clock.h"
#include "base/failpoint.h"
#include "engine/fill_inputs.h"
#include "engine/fill_progress.h"
#include "operator/graph_fill.h"

#define STEP_MAX_ROWS ((size_t)65536)
/* A step cannot be held back halfway, so it should add only a part of what a mailroom holds. */
#define STEP_MAX_CALLED_ROWS ((size_t)8192)

struct fill {
    bool *is_unfilled; /* by relation */
    bool is_pending, awaits_columns, has_rebuilds;
    size_t step_rows;

    /* The relation that is being given, or NULL, and one of the two ways. */
    const struct relation *input;
    struct fill_scan *scan;
    struct fill_replay *replay;
};

static const struct pipeline_plan *plan_of(const struct engine *engine)
{
    return engine->config.definition->plan;
}

static void log_unfilled(const struct engine *engine, const char *news)
{
    for (size_t i = 0; i < engine->record.relation_count; i++) {
        if (engine->fill->is_unfilled[i])
            engine_log(engine, false, "", "\"%s\" %s", engine->record.relations[i].name, news);
    }
}

bool fill_open(struct engine *engine, struct error *error)
{
    struct fill fill = {.is_unfilled =
                            ARENA_NEW(&engine->arena, bool, engine->record.relation_count),
                        .step_rows = STEP_MAX_ROWS};
    if (!fill.is_unfilled)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < engine->record.relation_count; i++) {
        const struct fill_record *record = &engine->record.relations[i].fill;
        const struct relation *relation = plan_of(engine)->relations[i];
        fill.is_pending |= fill.is_unfilled[i] = record->is_unfilled;
        fill.awaits_columns |= record->lacks_columns;
        fill.has_rebuilds |= record->is_rebuilding;
        if (record->is_unfilled &&
            (relation->kind == RELATION_HANDLER || plan_has_call(relation->plan)))
            fill.step_rows = STEP_MAX_CALLED_ROWS;
    }
    if (!fill.is_pending && !fill.awaits_columns && !fill.has_rebuilds)
        return true;
    if (!(engine->fill = ARENA_NEW(&engine->arena, struct fill, 1)))
        return FAIL_MEMORY(error);
    *engine->fill = fill;
    if (fill_is_under_way(engine))
        graph_run_unfilled(engine->graph, fill.is_unfilled, NULL);
    else
        graph_run_filled(engine->graph, fill.is_unfilled);
    log_unfilled(engine, fill_is_under_way(engine) ? "goes on being filled" : "will be filled");
    return true;
}

static void close_input(struct fill *fill)
{
    fill_scan_close(fill->scan);
    fill_replay_close(fill->replay);
    fill->input = NULL;
    fill->scan = NULL;
    fill->replay = NULL;
}

void fill_close(struct engine *engine)
{
    if (engine->fill)
        close_input(engine->fill);
}

bool fill_is_pending(const struct engine *engine)
{
    return engine->fill && engine->fill->is_pending;
}

/* Beginning */

/* The captures' positions in the record must be up to date. */
static bool has_loaded(const struct relation_record *source, bool *is_loaded, struct error *error)
{
    struct capture_status status;
    TRY(postgres_position_describe(buffer_slice(&source->position), &status, error));
    *is_loaded = status.is_loaded && !source->mirror.is_loading && !source->mirror.needs_sweep;
    return true;
}

static bool watch_loads(struct engine *engine, struct error *error)
{
    captures_save(engine);
    engine->fill->awaits_columns = false;
    for (size_t i = 0; i < engine->record.relation_count; i++) {
        struct relation_record *mirror = &engine->record.relations[i];
        bool is_loaded = false;
        TRY(!mirror->fill.lacks_columns || has_loaded(mirror, &is_loaded, error));
        engine->has_changes |= is_loaded;
        mirror->fill.lacks_columns &= !is_loaded;
        engine->fill->awaits_columns |= mirror->fill.lacks_columns;
    }
    return true;
}

/* Whether it is a source that is read again for all its readers. Then the replay alone decides
 * which of its records are bad. */
static bool is_judged_anew(const struct engine *engine, size_t source)
{
    const struct pipeline_plan *plan = plan_of(engine);
    bool is_so = !relation_is_stored(plan->relations[source]) &&
                 fill_has_input(plan, &engine->record, source);
    for (size_t i = source + 1; is_so && i < plan->relation_count; i++)
        is_so = engine->fill->is_unfilled[i] || !plan_scans(plan->relations[i]->plan, source);
    return is_so;
}

bool fill_forget_rejects(struct engine *engine, struct error *error)
{
    if (!fill_is_pending(engine) || fill_is_under_way(engine))
        return true;
    for (size_t i = 0; i < engine->record.relation_count; i++) {
        if (!is_judged_anew(engine, i))
            continue;
        TRY(rejects_remove(engine, &engine->record.relations[i], error));
        engine->record.relations[i].rejected = 0;
    }
    return true;
}

/* The step gives the unfilled relations the rows that they have before any input. */
static bool begin(struct engine *engine, struct error *error)
{
    expiry_abandon(engine);
    engine->expiry_due_ms = 0;
    for (size_t i = 0; i < engine->record.relation_count; i++) {
        struct relation_record *relation = &engine->record.relations[i];
        relation->fill.watermark_us = relation->watermark_us;
        relation->fill.known_rejects = relation->rejected;
    }
    engine->record.fill_phase = FILL_FEEDING;
    engine->has_changes = true;
    graph_rewind_time(engine->graph, engine->fill->is_unfilled);
    graph_run_unfilled(engine->graph, engine->fill->is_unfilled, NULL);
    return step_finish(engine, error) && failpoint("fill_begun", error);
}

bool fill_poll(struct engine *engine, struct error *error)
{
    const struct fill *fill = engine->fill;
    if (!fill || fill_is_under_way(engine))
        return true;
    TRY(!fill->awaits_columns || watch_loads(engine, error));
    return !fill->is_pending || fill->awaits_columns || engine->record.is_inside_transaction ||
           begin(engine, error);
}

/* Feeding */

/* Stored relations come first. NULL if all have been given. */
static const struct relation *next_input(const struct engine *engine)
{
    const struct relation *source = NULL;
    for (size_t i = 0; i < engine->record.relation_count; i++) {
        const struct relation *relation = plan_of(engine)->relations[i];
        if (engine->record.relations[relation->index].fill.is_given ||
            !fill_has_input(plan_of(engine), &engine->record, relation->index))
            continue;
        if (relation_is_stored(relation))
            return relation;
        source = source ? source : relation;
    }
    return source;
}

static bool open_input(struct engine *engine, const struct relation *input, struct error *error)
{
    struct fill *fill = engine->fill;
    struct relation_record *record = &engine->record.relations[input->index];
    fill->input = input;
    graph_run_unfilled(engine->graph, fill->is_unfilled, input);
    if (relation_is_stored(input))
        return (fill->scan = fill_scan_open(engine, input, error)) != NULL;
    struct feed *feed = engine->feeds;
    while (feed->relation != input)
        feed++;
    record->fill.is_given = !record->position.size;
    return record->fill.is_given || (fill->replay = fill_replay_open(engine, feed, error));
}

static void end_feeding(struct engine *engine)
{
    for (size_t i = 0; i < engine->record.relation_count; i++) {
        struct relation_record *relation = &engine->record.relations[i];
        if (plan_of(engine)->relations[i]->kind == RELATION_SOURCE)
            relation->watermark_us = MAX(relation->watermark_us, relation->fill.watermark_us);
        if (is_judged_anew(engine, i))
            relation->records = relation->fill.given_rows;
    }
    engine->record.fill_phase = FILL_SETTLING;
    graph_run_unfilled(engine->graph, engine->fill->is_unfilled, NULL);
}

static enum step_outcome give(struct engine *engine, bool *has_worked, struct error *error)
{
    struct fill *fill = engine->fill;
    enum step_outcome outcome = STEP_DONE;
    if (fill->replay)
        outcome = fill_replay_step(engine, fill->replay, has_worked, error);
    else if (fill->scan && !fill_scan_step(engine, fill->scan, fill->step_rows, error))
        outcome = STEP_BROKEN;
    if (outcome != STEP_DONE)
        return outcome;
    if (engine->record.relations[fill->input->index].fill.is_given)
        close_input(fill);
    return !*has_worked || failpoint("fill_stepped", error) ? STEP_DONE : STEP_BROKEN;
}

static enum step_outcome feed(struct engine *engine, bool *has_worked, struct error *error)
{
    const struct relation *input = engine->fill->input ? engine->fill->input : next_input(engine);
    if (!input) {
        end_feeding(engine);
        return step_finish(engine, error) && failpoint("fill_fed", error) ? STEP_DONE : STEP_BROKEN;
    }
    if (calls_hold_any(engine)) {
        *has_worked = false;
        return STEP_DONE;
    }
    if (!engine->fill->input && !open_input(engine, input, error))
        return STEP_BROKEN;
    return give(engine, has_worked, error);
}

/* Ending */

static bool has_letters(const struct engine *engine)
{
    const struct mailroom *mailroom;
    for (size_t i = 0; (mailroom = graph_mailroom(engine->graph, i)); i++) {
        if (!mailroom->stage->is_paused && mailroom->letters)
            return true;
    }
    return false;
}

static bool end(struct engine *engine, struct error *error)
{
    struct fill *fill = engine->fill;
    log_unfilled(engine, "is filled");
    for (size_t i = 0; i < engine->record.relation_count; i++) {
        struct relation_record *relation = &engine->record.relations[i];
        buffer_free(&relation->fill.cursor);
        relation->fill = (struct fill_record){.is_rebuilding = relation->fill.is_rebuilding};
        relation->shown_end = UINT64_MAX;
        TRY(!fill->is_unfilled[i] || !engine->tables[i] ||
            table_show_up_to(engine->tables[i], UINT64_MAX, error));
        fill->is_unfilled[i] = false;
    }
    /* The time that the fill took is no time for which a source was idle. */
    for (struct feed *feed = engine->feeds; feed < engine->feeds + engine->feed_count; feed++) {
        feed->last_data_us = step_now_us(engine);
        feed->watermark_then_us = feed->record->watermark_us;
    }
    engine->record.fill_phase = FILL_WAITING;
    fill->is_pending = false;
    graph_run_filled(engine->graph, fill->is_unfilled);
    (void)checkpoint_request(engine);
    return fill_note_idleness(engine, error) && step_finish(engine, error) &&
           failpoint("fill_ended", error);
}

/* What a stage has left over from earlier rows goes before more of them. */
enum step_outcome fill_step(struct engine *engine, bool *has_worked, struct error *error)
{
    enum step_outcome outcome = STEP_DONE;
    store_set_time(engine->store, clock_steady_ms());
    *has_worked = true;
    if (graph_due_us(engine->graph) == INT64_MIN)
        outcome = step_finish(engine, error) ? STEP_DONE : STEP_BROKEN;
    else if (engine->record.fill_phase == FILL_FEEDING)
        outcome = feed(engine, has_worked, error);
    else if (has_letters(engine))
        *has_worked = false;
    else if (!end(engine, error))
        outcome = STEP_BROKEN;
    engine->has_changes |= *has_worked;
    if (*has_worked)
        engine->progressed_ms = clock_steady_ms();
    return outcome;
}

struct source_wait fill_wait(struct engine *engine)
{
    struct fill_replay *replay = engine->fill->replay;
    if (replay && !calls_hold_any(engine))
        return fill_replay_wait(replay);
    return (struct source_wait){.descriptor = -1,
                                .deadline_ms = clock_steady_ms() + OUTSIDE_POLL_MS};
}

bool fill_awaits_user(struct engine *engine)
{
    return engine->calls.parked_keys && !calls_are_busy(engine) &&
           (engine->record.fill_phase == FILL_SETTLING || calls_hold_any(engine));
}

bool fill_count_replayed(struct engine *engine, const struct source_outcome *outcome,
                         struct error *error)
{
    return fill_replay_count(engine, engine->fill->replay, outcome, error);
}

void fill_save(struct engine *engine)
{
    if (engine->fill && engine->fill->replay)
        fill_replay_save(engine->fill->replay);
}

/* Rebuilds */

void fill_end_rebuilds(struct engine *engine)
{
    if (!engine->fill || !engine->fill->has_rebuilds)
        return;
    for (size_t i = 0; i < engine->record.relation_count; i++)
        engine->record.relations[i].fill.is_rebuilding = false;
    engine->fill->has_rebuilds = false;
    (void)checkpoint_request(engine);
}

static bool has_caught_up(const struct relation_record *source, bool *is_so, struct error *error)
{
    if (relation_record_is_captured(source))
        return has_loaded(source, is_so, error);
    struct arena arena = {0};
    struct split_list list;
    bool ok = source_list_splits(source->connector, buffer_slice(&source->position), &arena, &list,
                                 error);
    *is_so = source->position.size > 0;
    for (size_t i = 0; ok && i < list.count; i++)
        *is_so &= !list.splits[i].lag;
    arena_free(&arena);
    return ok;
}

/* Under `once` a rebuild lasts as long as the input does. */
bool fill_note_idleness(struct engine *engine, struct error *error)
{
    const struct fill *fill = engine->fill;
    if (!fill || !fill->has_rebuilds || fill->is_pending || engine->config.once)
        return true;
    step_save_positions(engine);
    bool is_over = true;
    for (size_t i = 0; is_over && i < engine->record.relation_count; i++) {
        const struct relation_record *relation = &engine->record.relations[i];
        if (relation->fill.is_rebuilding && plan_of(engine)->relations[i]->kind == RELATION_SOURCE)
            TRY(has_caught_up(relation, &is_over, error));
    }
    if (is_over)
        fill_end_rebuilds(engine);
    return true;
}
