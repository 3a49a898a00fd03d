/* At a start, the checkpoint's letters go back to their mailrooms, and take in the journal after
 * it. Only then may a stage resume, or it could repeat a call whose result is further on. */
#include "engine/internal.h"
#include "operator/call/journal.h"
#include "operator/call/replies.h"

struct recovery {
    struct engine *engine;
    const struct record *stored; /* its relations have spaces only if those are being dropped */
    const struct edit *edit;
    struct snapshot snapshot;
    struct buffer notes;

    /* Calls that may have taken effect and have no result, in a relation that starts anew unasked.
     */
    int64_t unsettled_calls;
    const struct relation *corrected;
};

/* NULL unless the space's letters are being dropped. */
static const struct relation_record *dropped_with(const struct recovery *recovery, uint32_t space)
{
    for (size_t i = 0; i < recovery->stored->relation_count; i++) {
        const struct relation_record *relation = &recovery->stored->relations[i];
        if (relation->spaces.count && relation->spaces.first + MAIL_SPACE == space)
            return relation;
    }
    return NULL;
}

/* `unsettled` is how the call moves that count. */
static bool salvage(struct recovery *recovery, const struct relation_record *dropped,
                    const struct call_record *call, struct fingerprint fingerprint, int unsettled,
                    struct error *error)
{
    struct engine *engine = recovery->engine;
    const struct relation *heir = relation_named(engine->config.definition->plan, dropped->name);
    if (!heir || !plan_has_call(heir->plan))
        return true;
    bool is_corrected = recovery->edit->verdicts[heir->index].is_corrected;
    recovery->unsettled_calls += is_corrected ? unsettled : 0;
    recovery->corrected = is_corrected ? heir : recovery->corrected;
    if (call->state != CALL_DONE)
        return true;
    TRY(spares_add(&engine->calls.board, engine->store, heir->name, fingerprint, call->reply,
                   error));
    engine->record.calls.spares.must_fit = !is_corrected;
    return true;
}

static bool restore_letter(struct recovery *recovery, struct address address,
                           const struct letter *letter, struct error *error)
{
    struct engine *engine = recovery->engine;
    const struct relation_record *dropped = dropped_with(recovery, address.space);
    const struct call_record *call;
    for (size_t i = 0; dropped && (call = letter_call_at(letter, i)); i++)
        TRY(salvage(recovery, dropped, call, call_fingerprint(call),
                    call->state == CALL_STARTED || call->state == CALL_LOST, error));
    if (dropped)
        return true;
    struct mailroom *mailroom = calls_mailroom_at(engine, address);
    engine->record.calls.replayed += letter->stored_results;
    return mailroom ? mailroom_restore(mailroom, address, letter, error) : fail_undecodable(error);
}

static bool restore_relation(struct recovery *recovery, const struct relation_record *relation,
                             struct error *error)
{
    struct letter *letter = &recovery->engine->calls.letter;
    uint32_t space = relation->spaces.first + MAIL_SPACE;
    uint64_t count = 0;
    /* A member's slots have changed since anything was counted. */
    bool is_counted = !recovery->engine->cluster;
    if (!relation->spaces.count || (is_counted && !relation->mail.letters))
        return true;
    struct scan scan;
    scan_open(&scan, &recovery->snapshot, (struct key_range){.space = space});
    bool ok = scan_next(&scan, error);
    for (; ok && !scan.at_end; count++)
        ok = letter_read(scan.value, letter, error) &&
             restore_letter(recovery, (struct address){space, (uint32_t)scan.shard, scan.key},
                            letter, error) &&
             scan_next(&scan, error);
    scan_close(&scan);
    return ok &&
           (!is_counted || count == relation->mail.letters ||
            FAIL_DAMAGED(error, recovery->engine->directory,
                         "\"%s\" does not have the waiting inputs that the checkpoint counted",
                         relation->name));
}

static bool collect_note(void *context, const struct call_note *note, struct error *error)
{
    struct recovery *recovery = context;
    struct engine *engine = recovery->engine;
    const struct relation_record *dropped = dropped_with(recovery, note->address.space);
    enum call_state state = note->call.state;
    engine->has_changes = true;
    if (dropped)
        return salvage(recovery, dropped, &note->call, note->fingerprint,
                       state == CALL_STARTED ? 1 : -(state != CALL_LOST), error);
    engine->record.calls.replayed += call_has_ended(state);
    call_note_write(note, &recovery->notes);
    return buffer_check(&recovery->notes, error);
}

static bool read_journal(struct recovery *recovery, struct error *error)
{
    struct engine *engine = recovery->engine;
    uint64_t *position = &engine->record.calls.journal_position;
    if (!engine->cluster)
        return journal_read(engine->calls.folder.text, *position, collect_note, recovery, position,
                            error);
    struct reader notes = reader_of(cluster_recovered_notes(engine));
    for (struct call_note note; call_note_read(&notes, &note);)
        TRY(collect_note(recovery, &note, error));
    return !notes.failed || fail_undecodable(error);
}

static bool check_settled(const struct recovery *recovery, struct error *error)
{
    if (!recovery->unsettled_calls)
        return true;
    error_set(
        error, ERROR_INVALID,
        "%s: \"%s\" has changed, and has calls whose outcome is unknown, which it would repeat",
        recovery->corrected->place, recovery->corrected->name);
    return FAIL_HINT(error, "undo the edit, or agree to that with --rebuild %s",
                     recovery->corrected->name);
}

bool calls_recover(struct engine *engine, const struct record *stored, const struct edit *edit,
                   struct error *error)
{
    struct recovery recovery = {engine, stored, .edit = edit};
    struct calls_record *record = &engine->record.calls;
    record->replayed = 0;
    TRY(directory_check_journal(engine->directory, &engine->record, error));
    bool ok = store_snapshot(engine->store, NULL, NULL, 0, &recovery.snapshot, error);
    for (size_t i = 0; ok && i < engine->record.relation_count; i++)
        ok = restore_relation(&recovery, &engine->record.relations[i], error);
    for (size_t i = 0; ok && i < stored->relation_count; i++)
        ok = restore_relation(&recovery, &stored->relations[i], error);
    snapshot_close(&recovery.snapshot);
    engine->calls.checkpointed_position = record->journal_position;
    ok = ok && read_journal(&recovery, error) && check_settled(&recovery, error) &&
         calls_take_notes(engine, buffer_slice(&recovery.notes), error);
    buffer_free(&recovery.notes);
    return ok;
}
