/* Results are whole except inside a source transaction, and while a join has a backlog. Meanwhile
 * no change is shown or delivered, and queries wait. */
#include "base/clock.h"
#include "base/failpoint.h"
#include "engine/fill.h"
#include "operator/graph_joins.h"

void boundary_remember(struct engine *engine)
{
    struct record *record = &engine->record;
    for (size_t i = 0; !record->is_inside_transaction && i < record->relation_count; i++)
        engine->whole_ends[i] = record->relations[i].progress.log_end;
}

/* A cluster shows whatever its members have committed, and a fill hides its own results. */
static bool hides_backlog(const struct engine *engine)
{
    return !engine->cluster && !fill_is_under_way(engine) && graph_has_backlog(engine->graph);
}

bool boundary_note(struct engine *engine, struct error *error)
{
    struct record *record = &engine->record;
    bool is_inside = engine->is_inside_source_transaction || hides_backlog(engine);
    for (size_t i = 0; is_inside != record->is_inside_transaction && i < record->relation_count;
         i++) {
        struct relation_record *relation = &record->relations[i];
        if (relation->fill.is_unfilled)
            continue;
        relation->shown_end = is_inside ? engine->whole_ends[i] : UINT64_MAX;
        TRY(!engine->tables[i] || table_show_up_to(engine->tables[i], relation->shown_end, error));
    }
    record->is_inside_transaction = is_inside;
    return true;
}

bool boundary_is_near(const struct engine *engine)
{
    if (engine_is_ending_transaction(engine))
        return true;
    return hides_backlog(engine) && !engine_persist_error(engine) && !calls_hold_any(engine) &&
           (outboxes_have_room(engine) || !engine_outside_problem(engine, false));
}

bool boundary_work_on_backlog(struct engine *engine, struct error *error)
{
    engine->progressed_ms = clock_steady_ms();
    engine->has_changes = true;
    store_set_time(engine->store, engine->progressed_ms);
    graph_resume_backlog(engine->graph);
    return step_finish(engine, error) && failpoint("backlog_step", error);
}
