#include "base/clock.h"
#include "engine/internal.h"
#include "engine/unpark.h"
#include "operator/call/journal.h"

#include <stdio.h>
#include <stdlib.h>

#define STAGE_MAX_LETTERS 50000
/* With this much of the journal to replay, a checkpoint comes early. */
#define JOURNAL_MAX_BYTES (16 * MIB)
/* How long the attempts that are under way get when the run ends. */
#define WIND_DOWN_MS 10000

bool calls_prepare(struct engine *engine, struct error *error)
{
    struct calls *calls = &engine->calls;
    calls->folder = directory_journal_folder(engine->directory);
    calls->board.is_in_cluster = engine->cluster;
    calls->board.slot_count = engine->cluster ? cluster_slots(engine)->total : 1;
    calls->board.callees = engine->config.callees;
    calls->board.run = engine->run_id;
    calls->board.request_budget = engine->budget.calls;
    calls->board.spares = &engine->record.calls.spares;
    calls->board.spare_space = engine->record.relations[0].spaces.first + REPLY_SPACE;
    if (!(calls->is_held_back = calloc(engine->record.relation_count, sizeof(bool))))
        return FAIL_MEMORY(error);
    calls->board.is_held_back = calls->is_held_back;
    monitor_init(&calls->board.monitor);
    return true;
}

bool calls_start(struct engine *engine, struct error *error)
{
    struct calls *calls = &engine->calls;
    if (engine->carried.dispatcher) {
        calls->board.dispatcher = engine->carried.dispatcher;
        calls->board.inputs = engine->carried.inputs;
        engine->record.calls.journal_position = calls->checkpointed_position =
            engine->carried.journal_position;
        engine->carried.dispatcher = NULL;
        return true;
    }
    struct dispatcher_config config = {
        .callees = calls->board.callees,
        .folder = calls->folder.text,
        .journal_end = engine->record.calls.journal_position,
        .medium = engine->cluster ? cluster_journal(engine) : (struct journal_medium){0},
        .run = engine->run_id,
        .untaken_max_bytes = engine->budget.calls / 2,
        .bell = engine->config.bell,
    };
    return !config.callees.count || (calls->board.dispatcher = dispatcher_start(&config, error));
}

void calls_wind_down(struct engine *engine)
{
    struct calls *calls = &engine->calls;
    if (!calls->board.dispatcher || calls->is_winding_down)
        return;
    calls->is_winding_down = true;
    if (engine->cluster)
        cluster_resume_journal(engine);
    dispatcher_wind_down(calls->board.dispatcher, clock_steady_ms() + WIND_DOWN_MS);
    dispatcher_describe(calls->board.dispatcher, &calls->health);
    if (calls->health.in_flight)
        engine_log(engine, false, "", "waiting for the calls that are under way");
}

void calls_carry(struct engine *engine)
{
    struct switchboard *board = &engine->calls.board;
    engine->carried = (struct carried_calls){board->dispatcher, board->inputs,
                                             engine->record.calls.journal_position};
    board->dispatcher = NULL;
}

void calls_close(struct engine *engine)
{
    struct calls *calls = &engine->calls;
    dispatcher_stop(calls->board.dispatcher);
    buffer_free(&calls->letter.calls);
    mail_slot_free(&calls->slot);
    if (calls->is_held_back)
        monitor_destroy(&calls->board.monitor);
    free(calls->is_held_back);
    memset(calls, 0, sizeof *calls);
}

struct mailroom *calls_mailroom_at(const struct engine *engine, struct address address)
{
    struct mailroom *mailroom;
    for (size_t i = 0; (mailroom = graph_mailroom(engine->graph, i)); i++) {
        if (mailroom_has_address(mailroom, address))
            break;
    }
    return mailroom;
}

bool calls_take_notes(struct engine *engine, struct slice notes, struct error *error)
{
    struct calls *calls = &engine->calls;
    struct reader reader = reader_of(notes);
    for (struct call_note note; call_note_read(&reader, &note);) {
        struct mailroom *mailroom = calls_mailroom_at(engine, note.address);
        TRY(mailroom
                ? mailroom_take_notes(mailroom, engine->store, note, &reader, &calls->slot,
                                      &calls->letter, error)
                : FAIL_DAMAGED(error, calls->folder.text, "it has a call of another pipeline"));
    }
    return !reader.failed || fail_undecodable(error);
}

static bool take_new_notes(struct engine *engine, struct error *error)
{
    struct buffer notes = {0};
    dispatcher_take(engine->calls.board.dispatcher, &notes, &engine->record.calls.journal_position);
    bool ok = buffer_check(&notes, error) && calls_take_notes(engine, buffer_slice(&notes), error);
    buffer_free(&notes);
    return ok;
}

static bool can_resume(const struct mailroom *mailroom)
{
    return mailroom->has_work && !mailroom->stage->is_paused &&
           (mailroom->plan || mailroom_can_plan(mailroom));
}

static bool stages_have_work(const struct engine *engine)
{
    const struct mailroom *mailroom;
    for (size_t i = 0; (mailroom = graph_mailroom(engine->graph, i)); i++) {
        if (can_resume(mailroom))
            return true;
    }
    return false;
}

bool calls_have_work(const struct engine *engine)
{
    const struct calls *calls = &engine->calls;
    return !calls->unparks.taken_capture && (calls->health.has_notes || stages_have_work(engine));
}

bool calls_step(struct engine *engine, struct error *error)
{
    store_set_time(engine->store, clock_steady_ms());
    TRY(!engine->calls.health.has_notes || take_new_notes(engine, error));
    engine->has_changes = true;
    struct mailroom *mailroom;
    for (size_t i = 0; (mailroom = graph_mailroom(engine->graph, i)); i++) {
        if (!can_resume(mailroom))
            continue;
        mailroom->is_resuming = true;
        TRY(step_finish(engine, error));
        mailroom->is_resuming = false;
        engine->progressed_ms = clock_steady_ms();
    }
    return true;
}

bool calls_are_busy(struct engine *engine)
{
    struct calls *calls = &engine->calls;
    if (calls->board.dispatcher)
        dispatcher_describe(calls->board.dispatcher, &calls->health);
    calls->board.request_bytes = calls->health.request_bytes;
    return calls->health.unfinished || calls->health.has_notes || calls->unparks.is_pending ||
           stages_have_work(engine);
}

uint64_t calls_letter_count(const struct engine *engine)
{
    uint64_t count = 0;
    const struct mailroom *mailroom;
    for (size_t i = 0; (mailroom = graph_mailroom(engine->graph, i)); i++)
        count += mailroom->letters;
    return count;
}

static void hold_back(struct engine *engine)
{
    struct calls *calls = &engine->calls;
    calls->board.request_bytes = calls->health.request_bytes;
    memset(calls->is_held_back, false, engine->record.relation_count * sizeof(bool));
    struct mailroom *mailroom;
    for (size_t i = 0; (mailroom = graph_mailroom(engine->graph, i)); i++) {
        if (!mailroom->stage->is_paused &&
            (mailroom->letters >= STAGE_MAX_LETTERS || !mailroom_can_plan(mailroom)))
            plan_mark_upstream(engine->config.definition->plan, mailroom->relation,
                               calls->is_held_back);
    }
    for (size_t i = 0; (mailroom = graph_mailroom(engine->graph, i)); i++)
        mailroom->is_held_back = calls->is_held_back[mailroom->relation->index];
}

bool calls_hold_any(const struct engine *engine)
{
    return memchr(engine->calls.is_held_back, true, engine->record.relation_count);
}

bool calls_hold_capture(const struct engine *engine, const struct capture *capture)
{
    bool is_held = false;
    for (size_t t = 0; t < capture->table_count; t++)
        is_held |= engine->calls.is_held_back[capture->tables[t].relation->index];
    return is_held;
}

static void save_parked(const struct mailroom *mailroom, struct mail_record *mail)
{
    const struct difference *oldest =
        mailroom->parked_keys ? handler_oldest_difference(mailroom->stage) : NULL;
    mail->parked_keys = mailroom->parked_keys;
    mail->parked_input = oldest ? oldest->input : (struct input_id){0};
    mail->parked_since_us = oldest ? oldest->since_us : 0;
    snprintf(mail->difference, sizeof mail->difference, "%s", oldest ? oldest->message : "");
}

void calls_save(struct engine *engine)
{
    struct record *record = &engine->record;
    const struct mailroom *mailroom;
    record->calls.results = 0;
    for (size_t i = 0; (mailroom = graph_mailroom(engine->graph, i)); i++) {
        struct mail_record *mail = &record->relations[mailroom->relation->index].mail;
        mail->letters = (mailroom->number ? mail->letters : 0) + mailroom->letters;
        mail->has_used_result |= mailroom->has_used_result;
        record->calls.results += mailroom->results;
        if (!mailroom->plan)
            save_parked(mailroom, mail);
    }
}

static void report_parked(struct engine *engine)
{
    struct calls *calls = &engine->calls;
    const struct mailroom *first = NULL;
    const struct mailroom *mailroom;
    uint64_t count = 0;
    for (size_t i = 0; (mailroom = graph_mailroom(engine->graph, i)); i++) {
        first = count ? first : mailroom;
        count += mailroom->parked_keys;
    }
    struct error now = calls->parked.error;
    if (count == calls->parked_keys && !count)
        return;
    if (count != calls->parked_keys) {
        calls_save(engine);
        now.kind = ERROR_NONE;
        if (count)
            parked_describe(&engine->record.relations[first->relation->index], &now);
        calls->parked_keys = count;
        calls->unparks.due_ms = 0;
    }
    engine_report(engine, &calls->parked, &now);
}

bool calls_poll(struct engine *engine, struct error *error)
{
    struct calls *calls = &engine->calls;
    if (!graph_mailroom(engine->graph, 0))
        return true;
    if (calls->board.dispatcher)
        dispatcher_describe(calls->board.dispatcher, &calls->health);
    engine_report(engine, &calls->trouble, &calls->health.trouble);
    if (calls->health.journal.kind != ERROR_NONE)
        problem_raise(&calls->journal_problem, &calls->health.journal);
    else
        calls->journal_problem.error.kind = ERROR_NONE;
    hold_back(engine);
    report_parked(engine);
    requests_retire(engine, &calls->unparks);
    return requests_poll(engine, &unpark_requests, &calls->unparks, error);
}

bool calls_need_checkpoint(const struct engine *engine)
{
    const struct calls *calls = &engine->calls;
    return calls->board.has_new_letters ||
           engine->record.calls.journal_position - calls->checkpointed_position >=
               JOURNAL_MAX_BYTES;
}

void calls_mark(struct engine *engine)
{
    struct calls *calls = &engine->calls;
    calls->board.has_new_letters = false;
    calls->captured_inputs = calls->board.inputs;
    calls->captured_removals = calls->board.removed_letters;
    calls->captured_drops = calls->board.dropped_results;
    calls->checkpointed_position = engine->record.calls.journal_position;
}

void calls_release(struct engine *engine)
{
    struct calls *calls = &engine->calls;
    calls->committed_drops = calls->captured_drops;
    if (calls->board.dispatcher)
        dispatcher_release(calls->board.dispatcher, calls->captured_inputs);
}

bool calls_prune(const struct engine *engine, struct error *error)
{
    const struct calls *calls = &engine->calls;
    struct dispatcher *dispatcher = calls->board.dispatcher;
    uint64_t position = calls->checkpointed_position;
    return !position || engine->cluster ||
           ((!dispatcher || dispatcher_retire_journal(dispatcher, position, error)) &&
            journal_prune(calls->folder.text, position, error));
}

void calls_describe(const struct engine *engine, struct health *health)
{
    const struct calls *calls = &engine->calls;
    health->calls_in_flight = calls->health.in_flight;
    health->results_outside = calls->board.dropped_results - calls->committed_drops;
}

static enum step_outcome find_quiet(struct engine *engine, void *context, struct error *error)
{
    (void)engine, (void)context, (void)error;
    return STEP_DONE;
}

bool engine_await_calls(struct engine *engine, struct error *error)
{
    struct visit visit = {.run = find_quiet, .needs_quiet = true, .error = error};
    return lobby_visit(engine, &visit, INT64_MAX);
}
