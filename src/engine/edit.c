/* Only what is added, named, or computed from one of those starts anew. If it reads a relation that
 * keeps its state, it is unfilled; see fill.h. */
#include "engine/edit.h"

#include "base/report.h"
#include "engine/edit_compare.h"
#include "engine/fill_progress.h"
#include "sql/suggest.h"
#include "table/layout.h"

struct judge {
    const struct definition *definition;
    const struct pipeline_plan *plan;
    const struct record *stored;
    const struct pipeline_plan *stored_plan;
    struct edit *edit;
    struct verdict *verdicts;
    bool corrects_type;
    bool restarts_fill; /* one had begun, and its relations have missed rows that a new one needs */
    struct error *error;
    struct error first_refusal;
};

/* NULL unless it had state. */
static const struct relation *stored_relation(const struct judge *judge, const char *name)
{
    const struct relation *found =
        judge->stored_plan ? relation_named(judge->stored_plan, name) : NULL;
    return found && relation_has_state(found) ? found : NULL;
}

static bool reads(const struct relation *reader, size_t input)
{
    return reader->sink.copied ? reader->sink.copied->index == input
                               : plan_scans(reader->plan, input);
}

/* Takes the judge's error as one more refusal. The verdict may be NULL. */
static void refuse(struct judge *judge, struct verdict *verdict)
{
    if (!judge->edit->refusals.size)
        judge->first_refusal = *judge->error;
    REPORT_LINE(&judge->edit->refusals, "  refuse   %s", judge->error->message);
    REPORT_LINE(&judge->edit->refusals, "           %s", judge->error->hint);
    if (verdict)
        verdict->is_refused = true;
}

static bool check_named(const struct judge *judge)
{
    const struct definition *definition = judge->definition;
    for (size_t i = 0; i < definition->rebuilt.count; i++) {
        const char *name = definition->rebuilt.names[i];
        const struct relation *relation = relation_named(definition->plan, name);
        if (!relation || !relation_has_state(relation) || relation->kind == RELATION_REJECTS) {
            error_set(
                judge->error, ERROR_INVALID, "cannot rebuild \"%s\": %s has no %s by that name",
                excerpt_of(slice_of(name)).text, definition->file, "table or materialized view");
            error_set_hint(judge->error, "`pawl check` lists them");
            return suggest_relation(definition->plan, name, judge->error);
        }
    }
    for (size_t i = 0; i < definition->removed.count; i++) {
        const char *name = definition->removed.names[i];
        const struct relation *relation = relation_named(definition->plan, name);
        if (relation && relation_has_state(relation)) {
            error_set(judge->error, ERROR_INVALID, "%s: cannot remove \"%s\", which is still here",
                      relation->place, name);
            return FAIL_HINT(judge->error, "delete its statement, or use --rebuild %s", name);
        }
        bool is_known = judge->stored_plan && relation_named(judge->stored_plan, name);
        if (!is_known && !names_contain(judge->stored->removed, name)) {
            error_set(judge->error, ERROR_INVALID, "cannot remove \"%s\": %s has no such state",
                      excerpt_of(slice_of(name)).text, definition->directory);
            error_set_hint(judge->error, "`pawl status` lists what is there");
            return judge->stored_plan && suggest_relation(judge->stored_plan, name, judge->error);
        }
    }
    return true;
}

static void check_missing(struct judge *judge)
{
    for (size_t i = 0; i < judge->stored->relation_count; i++) {
        const char *name = judge->stored->relations[i].name;
        const struct relation *relation = relation_named(judge->plan, name);
        if (!stored_relation(judge, name) || (relation && relation_has_state(relation)) ||
            names_contain(judge->definition->removed, name))
            continue;
        error_set(judge->error, ERROR_INVALID, "%s no longer has \"%s\", whose state is in %s",
                  judge->definition->file, name, judge->definition->directory);
        error_set_hint(judge->error,
                       "put it back, throw its state away with --remove %s, or give this "
                       "pipeline another --state",
                       name);
        refuse(judge, NULL);
    }
}

const char *edit_connector_of(const struct definition *definition, const struct relation *relation)
{
    const struct source_type *type = definition->source_types[relation->index];
    return type ? type->name : connector_option(relation, "connector", "");
}

/* What starts anew */

/* Then all of its replies become spares, so computing it again repeats none of them. */
static bool is_stuck_on_first_call(const struct judge *judge, const struct relation *relation)
{
    const struct mail_record *mail = &judge->verdicts[relation->index].stored->mail;
    return judge->corrects_type && relation->kind != RELATION_HANDLER && mail->letters &&
           !mail->has_used_result;
}

/* Each flag is set if one of the relation's inputs has it. `is_unfilled` is set by a kept one too.
 */
static struct verdict inherit(const struct judge *judge, const struct relation *relation)
{
    struct verdict all = {0};
    for (size_t i = 0; i < relation->index; i++) {
        const struct verdict *input = &judge->verdicts[i];
        if (!reads(relation, i))
            continue;
        bool has_history = !input->is_new || input->keeps_position;
        all.is_new |= !has_history;
        all.is_rebuilt |= input->is_rebuilt;
        all.is_corrected |= input->is_corrected;
        all.is_unfilled |= relation->plan && (has_history || input->is_unfilled);
    }
    return all;
}

/* For a relation whose meaning has changed, and that nobody has asked to rebuild. One that is
 * refused is then judged as if they had. */
static void take_change(const struct judge *judge, const struct relation *relation,
                        const struct relation *before, bool follows_correction)
{
    struct verdict *verdict = &judge->verdicts[relation->index];
    if (mirror_gains_columns(before, relation))
        verdict->is_reloaded = verdict->gains_columns = true;
    else if (mirror_comes_or_goes(before, relation))
        *verdict = (struct verdict){verdict->stored, .is_new = true, .keeps_position = true,
                                    .is_reloaded = relation->is_mirrored,
                                    .gains_columns = relation->is_mirrored};
    else if (follows_correction || is_stuck_on_first_call(judge, relation))
        verdict->is_new = verdict->is_corrected = true;
    else
        verdict->is_new = verdict->is_rebuilt = verdict->is_refused = true;
}

static void classify(const struct judge *judge, const struct relation *relation)
{
    const struct relation *before = stored_relation(judge, relation->name);
    struct relation_record *stored = before ? &judge->stored->relations[before->index] : NULL;
    struct verdict inputs = inherit(judge, relation);
    bool has_changed =
        stored && (strcmp(relation->meaning, before->meaning) != 0 ||
                   strcmp(edit_connector_of(judge->definition, relation), stored->connector) != 0);
    bool starts_over =
        !stored || inputs.is_new || (judge->restarts_fill && stored->fill.is_unfilled);
    bool resumes = !starts_over && !has_changed && stored->fill.is_rebuilding;
    bool is_rebuilt = inputs.is_rebuilt ||
                      (names_contain(judge->definition->rebuilt, relation->name) && !resumes);
    struct verdict *verdict = &judge->verdicts[relation->index];
    *verdict = (struct verdict){stored, .is_new = starts_over || is_rebuilt, is_rebuilt};
    if (has_changed && !is_rebuilt)
        take_change(judge, relation, before, inputs.is_corrected);
    verdict->is_unfilled = verdict->is_new ? inputs.is_unfilled : stored->fill.is_unfilled;
}

/* A plain copy gets its rows only from a load. */
static void load_for_copy(const struct judge *judge, const struct relation *sink)
{
    struct verdict *source = &judge->verdicts[sink->sink.copied->index];
    if (judge->verdicts[sink->index].is_new && (!source->is_new || source->keeps_position))
        source->is_reloaded = true;
}

/* Returns whether any relation is new. */
static bool classify_all(const struct judge *judge)
{
    bool has_new = false;
    for (size_t i = 0; i < judge->plan->relation_count; i++) {
        const struct relation *relation = judge->plan->relations[i];
        if (relation_has_state(relation))
            classify(judge, relation);
        if (relation->sink.copied)
            load_for_copy(judge, relation);
        has_new |= judge->verdicts[i].is_new || judge->verdicts[i].is_reloaded;
    }
    return has_new;
}

/* What is refused */

static bool check_meaning(const struct judge *judge, const struct relation *relation)
{
    const struct verdict *verdict = &judge->verdicts[relation->index];
    if (!verdict->is_refused)
        return true;
    error_set(judge->error, ERROR_INVALID,
              "%s: \"%s\" has changed, so its stored state would mean something else",
              relation->place, relation->name);
    return FAIL_HINT(
        judge->error, "undo the edit, or compute it again with --rebuild %s%s%s", relation->name,
        verdict->stored->mail.has_used_result ? ", which repeats its calls" : "",
        relation->is_mirrored && relation->key ? "; new columns need no rebuild if they come last"
                                               : "");
}

static bool is_needed(const struct judge *judge, size_t input)
{
    bool found = false;
    for (size_t i = input + 1; i < judge->plan->relation_count; i++)
        found |= judge->verdicts[i].is_unfilled && reads(judge->plan->relations[i], input);
    return found;
}

/* A replay that has begun may do without what it has read. It fails if it misses anything else. */
static bool check_history(const struct judge *judge, const struct relation *source)
{
    const struct relation_record *kept = edit_kept(judge->edit, source->index);
    if (!kept || !kept->position.size || relation_is_stored(source) ||
        !is_needed(judge, source->index) ||
        (judge->edit->resumes_fill && (kept->fill.is_given || kept->fill.cursor.size)))
        return true;
    struct source_config config = definition_source_config(judge->definition, source, true);
    if (judge->definition->source_types[source->index]->check_history(
            &config, buffer_slice(&kept->position), judge->error))
        return true;
    judge->error->kind = ERROR_INVALID;
    error_set_place(judge->error, "this edit needs all of \"%s\" again", source->name);
    return FAIL_HINT(judge->error,
                     "bring that input back, read a materialized view instead, or use --rebuild %s "
                     "to compute all its views from the input that is left",
                     source->name);
}

/* The readers of such a view keep the windows that it drops. */
static bool check_retained(const struct judge *judge, const struct relation *view)
{
    const struct relation_record *kept = edit_kept(judge->edit, view->index);
    const struct plan *plan = view->plan;
    if (!kept || kept->fill.is_unfilled || !kept->progress.log_end || !plan ||
        plan->kind != PLAN_AGGREGATE || !plan->aggregate.window.emits_on_close ||
        plan->aggregate.window.retention_ms == NO_RETENTION || !is_needed(judge, view->index))
        return true;
    error_set(judge->error, ERROR_INVALID,
              "this edit needs all of \"%s\" again: its retention drops old windows", view->name);
    return FAIL_HINT(
        judge->error,
        "read its source instead, or compute it and its readers again with --rebuild %s",
        view->name);
}

/* Only the user may decide that a relation which starts anew sends or calls again. */
static bool check_repeating(const struct judge *judge, const struct relation *relation)
{
    const struct verdict *verdict = &judge->verdicts[relation->index];
    const struct relation_record *stored = verdict->stored;
    if (!stored || !verdict->is_new || verdict->is_rebuilt)
        return true;
    const struct outbox_record *outbox = record_outbox(judge->stored, stored->outbox);
    bool is_restarted = judge->restarts_fill && stored->fill.is_unfilled;
    bool resends = outbox && (outbox->staged.id.number || is_restarted);
    bool recalls = (stored->mail.letters || stored->mail.has_used_result) &&
                   !(verdict->is_corrected && is_stuck_on_first_call(judge, relation));
    if (!resends && !recalls)
        return true;
    error_set(judge->error, ERROR_INVALID, "%s: this edit %s \"%s\" again, which would %s",
              relation->place, is_restarted ? "begins the fill of" : "computes", relation->name,
              resends ? "resend its rows" : "repeat its calls");
    return FAIL_HINT(judge->error, "agree to that with --rebuild %s, or %s", relation->name,
                     is_restarted ? "let the fill end before this edit" : "undo the edit");
}

/* Sinks that share an outbox must go on sharing their target. */
static bool check_address(const struct judge *judge, size_t sink)
{
    const struct pipeline_plan *plan = judge->plan;
    const struct relation_record *kept = edit_kept(judge->edit, sink);
    for (size_t i = 0; kept && kept->outbox && i < sink; i++) {
        if (!edit_kept(judge->edit, i) || edit_kept(judge->edit, i)->outbox != kept->outbox)
            continue;
        if (definition_shares_target(judge->definition, i, sink))
            break;
        error_set(
            judge->error, ERROR_INVALID, "%s: \"%s\" and \"%s\" had one address, and now have two",
            plan->relations[sink]->place, plan->relations[i]->name, plan->relations[sink]->name);
        return FAIL_HINT(judge->error, "write both the same, or move one with --rebuild");
    }
    return true;
}

static bool judge_all(struct judge *judge)
{
    TRY(check_named(judge));
    check_missing(judge);
    bool had_begun = judge->stored->fill_phase != FILL_WAITING;
    judge->restarts_fill = classify_all(judge) && had_begun;
    if (judge->restarts_fill)
        classify_all(judge);
    size_t count = judge->plan->relation_count;
    for (size_t i = 0; had_begun && !judge->restarts_fill && i < count; i++)
        judge->edit->resumes_fill |= judge->verdicts[i].is_unfilled;
    for (size_t i = 0; i < count; i++) {
        if (!check_meaning(judge, judge->plan->relations[i]))
            refuse(judge, NULL);
    }
    for (size_t i = 0; i < count; i++) {
        const struct relation *relation = judge->plan->relations[i];
        if (!check_repeating(judge, relation) || !check_address(judge, i))
            refuse(judge, &judge->verdicts[i]);
        if ((judge->definition->source_types[i] ? check_history : check_retained)(judge, relation))
            continue;
        refuse(judge, NULL);
        for (size_t r = i + 1; r < count; r++)
            judge->verdicts[r].is_refused |=
                judge->verdicts[r].is_unfilled && reads(judge->plan->relations[r], i);
    }
    TRY(buffer_check(&judge->edit->refusals, judge->error));
    if (judge->edit->refusals.size)
        *judge->error = judge->first_refusal;
    return !judge->edit->refusals.size;
}

bool edit_judge(struct edit *edit, const struct definition *definition, const struct record *stored,
                struct error *error)
{
    *edit = (struct edit){0};
    if (!(edit->verdicts =
              ARENA_NEW(&edit->arena, struct verdict, definition->plan->relation_count)))
        return FAIL_MEMORY(error);
    struct pipeline_plan *stored_plan = NULL;
    TRY(!stored->relation_count || (stored_plan = record_plan(stored, error)));
    struct judge judge = {
        .definition = definition,
        .plan = definition->plan,
        .stored = stored,
        .stored_plan = stored_plan,
        .edit = edit,
        .verdicts = edit->verdicts,
        .corrects_type = stored_plan && plan_corrects_type(stored_plan, definition->plan),
        .error = error,
    };
    bool ok = judge_all(&judge);
    pipeline_plan_destroy(stored_plan);
    return ok;
}

void edit_free(struct edit *edit)
{
    buffer_free(&edit->refusals);
    arena_free(&edit->arena);
}
