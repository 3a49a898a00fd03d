/* A relation without state can only be filled by reading its sources from the beginning, and a
 * source is read once for all its readers. So whatever is connected to a new relation starts anew.
 */
#include "engine/edit.h"

#include "base/clock.h"
#include "operator/graph.h"

struct judge {
    const struct definition *definition;
    const struct record *stored;
    const struct pipeline_plan *stored_plan;
    bool *is_rebuilt; /* by relation: named, or computed from one that is */
    bool *is_new;
    struct error *error;
};

static bool has_state(const struct relation *relation)
{
    return relation->kind != RELATION_VIEW;
}

/* NULL unless it had state. */
static const struct relation *stored_relation(const struct judge *judge, const char *name)
{
    const struct relation *found =
        judge->stored_plan ? relation_named(judge->stored_plan, name) : NULL;
    return found && has_state(found) ? found : NULL;
}

static bool reads_any(const struct plan *plan, const bool *marked)
{
    bool found = plan->kind == PLAN_SCAN && marked[plan->relation->index];
    for (size_t i = 0; !found && i < plan->input_count; i++)
        found = reads_any(plan->inputs[i], marked);
    return found;
}

static bool is_fed_by_any(const struct relation *relation, const bool *marked)
{
    return relation->sink.copied ? marked[relation->sink.copied->index]
                                 : relation->plan && reads_any(relation->plan, marked);
}

/* Returns whether it marked any that were not marked before. */
static bool mark_inputs(const struct plan *plan, bool *marked)
{
    bool grew = plan->kind == PLAN_SCAN && !marked[plan->relation->index];
    if (grew)
        marked[plan->relation->index] = true;
    for (size_t i = 0; i < plan->input_count; i++)
        grew |= mark_inputs(plan->inputs[i], marked);
    return grew;
}

static bool check_named(const struct judge *judge)
{
    const struct definition *definition = judge->definition;
    for (size_t i = 0; i < definition->rebuilt.count; i++) {
        const char *name = definition->rebuilt.names[i];
        const struct relation *relation = relation_named(definition->plan, name);
        if (!relation || !has_state(relation) || relation->kind == RELATION_REJECTS) {
            error_set(
                judge->error, ERROR_INVALID, "cannot rebuild \"%s\": %s has no %s by that name",
                excerpt_of(slice_of(name)).text, definition->file, "table or materialized view");
            return FAIL_HINT(judge->error, "`pawl check` lists them");
        }
        judge->is_rebuilt[relation->index] = true;
    }
    for (size_t i = 0; i < definition->removed.count; i++) {
        const char *name = definition->removed.names[i];
        const struct relation *relation = relation_named(definition->plan, name);
        if (relation && has_state(relation)) {
            error_set(judge->error, ERROR_INVALID, "%s: cannot remove \"%s\", which is still here",
                      relation->place, name);
            return FAIL_HINT(judge->error, "delete its statement, or use --rebuild %s", name);
        }
        bool is_known = judge->stored_plan && relation_named(judge->stored_plan, name);
        if (!is_known && !names_contain(judge->stored->removed, name)) {
            error_set(judge->error, ERROR_INVALID, "cannot remove \"%s\": %s has no such state",
                      excerpt_of(slice_of(name)).text, definition->directory);
            return FAIL_HINT(judge->error, "`pawl status` lists what is there");
        }
    }
    return true;
}

static bool check_missing(const struct judge *judge)
{
    for (size_t i = 0; i < judge->stored->relation_count; i++) {
        const char *name = judge->stored->relations[i].name;
        const struct relation *relation = relation_named(judge->definition->plan, name);
        if (!stored_relation(judge, name) || (relation && has_state(relation)) ||
            names_contain(judge->definition->removed, name))
            continue;
        error_set(judge->error, ERROR_INVALID, "%s no longer has \"%s\", whose state is in %s",
                  judge->definition->file, name, judge->definition->directory);
        return FAIL_HINT(judge->error,
                         "put it back, throw its state away with --remove %s, or give this "
                         "pipeline another --state",
                         name);
    }
    return true;
}

static const char *connector_of(const struct definition *definition,
                                const struct relation *relation)
{
    const struct source_type *type = definition->source_types[relation->index];
    return type ? type->name : connector_option(relation, "connector", "");
}

static bool has_changed(const struct judge *judge, const struct relation *relation,
                        const struct relation *stored)
{
    return strcmp(relation->meaning, stored->meaning) != 0 ||
           strcmp(connector_of(judge->definition, relation),
                  judge->stored->relations[stored->index].connector) != 0;
}

static bool check_changed(const struct judge *judge)
{
    const struct pipeline_plan *plan = judge->definition->plan;
    for (size_t i = 0; i < plan->relation_count; i++) {
        const struct relation *relation = plan->relations[i];
        const struct relation *stored = stored_relation(judge, relation->name);
        if (!has_state(relation))
            continue;
        judge->is_rebuilt[i] |= is_fed_by_any(relation, judge->is_rebuilt);
        judge->is_new[i] = !stored || judge->is_rebuilt[i];
        if (judge->is_new[i] || !has_changed(judge, relation, stored))
            continue;
        error_set(judge->error, ERROR_INVALID,
                  "%s: \"%s\" has changed, so its stored state would mean something else",
                  relation->place, relation->name);
        return FAIL_HINT(judge->error, "undo the edit, or compute it again with --rebuild %s",
                         relation->name);
    }
    return true;
}

static void spread_newness(const struct judge *judge)
{
    const struct pipeline_plan *plan = judge->definition->plan;
    for (bool grew = true; grew;) {
        grew = false;
        for (size_t i = 0; i < plan->relation_count; i++) {
            const struct plan *view = plan->relations[i]->plan;
            const struct relation *copied = plan->relations[i]->sink.copied;
            judge->is_new[i] |= is_fed_by_any(plan->relations[i], judge->is_new);
            grew |= view && judge->is_new[i] && mark_inputs(view, judge->is_new);
            if (copied && judge->is_new[i] && !judge->is_new[copied->index])
                grew = judge->is_new[copied->index] = true;
        }
    }
}

/* Reading a source again that the user did not name must lose nothing. */
static bool check_history(const struct judge *judge, const struct relation *source)
{
    const struct relation *stored = stored_relation(judge, source->name);
    if (!stored || !judge->is_new[source->index] || judge->is_rebuilt[source->index])
        return true;
    struct source_config config = definition_source_config(judge->definition, source, true);
    struct slice position = buffer_slice(&judge->stored->relations[stored->index].position);
    if (!position.size || judge->definition->source_types[source->index]->check_history(
                              &config, position, judge->error))
        return true;
    judge->error->kind = ERROR_INVALID;
    error_set_place(judge->error, "this edit needs all of \"%s\" again", source->name);
    return FAIL_HINT(judge->error,
                     "bring that input back, or use --rebuild %s to compute all its views from "
                     "the input that is left",
                     source->name);
}

/* A sink that starts anew sends all its rows again, which only the user may decide. */
static bool check_resending(const struct judge *judge, const struct relation *sink)
{
    const struct relation *stored = stored_relation(judge, sink->name);
    const struct outbox_record *outbox =
        stored ? record_outbox(judge->stored, judge->stored->relations[stored->index].outbox)
               : NULL;
    if (!outbox || !outbox->staged.id.number || !judge->is_new[sink->index] ||
        judge->is_rebuilt[sink->index])
        return true;
    error_set(judge->error, ERROR_INVALID,
              "%s: this edit reads the sources of \"%s\" again, which would resend its rows",
              sink->place, sink->name);
    return FAIL_HINT(judge->error,
                     "agree to that with --rebuild %s, or give the new part a source of its own",
                     sink->name);
}

/* Sinks that share an outbox must go on sharing their target. */
static bool check_address(const struct judge *judge, const struct edit *edit, size_t sink)
{
    const struct pipeline_plan *plan = judge->definition->plan;
    for (size_t i = 0; edit->kept[sink] && edit->kept[sink]->outbox && i < sink; i++) {
        if (!edit->kept[i] || edit->kept[i]->outbox != edit->kept[sink]->outbox)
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

static bool judge_all(const struct judge *judge, struct edit *edit)
{
    const struct pipeline_plan *plan = judge->definition->plan;
    TRY(check_named(judge) && check_missing(judge) && check_changed(judge));
    spread_newness(judge);
    for (size_t i = 0; i < plan->relation_count; i++) {
        const struct relation *relation = plan->relations[i];
        TRY((!judge->definition->source_types[i] || check_history(judge, relation)) &&
            check_resending(judge, relation));
        edit->is_rebuilt[i] = judge->is_rebuilt[i] && stored_relation(judge, relation->name);
        if (has_state(relation) && !judge->is_new[i])
            edit->kept[i] =
                &judge->stored->relations[stored_relation(judge, relation->name)->index];
        TRY(check_address(judge, edit, i));
    }
    return true;
}

bool edit_judge(struct edit *edit, const struct definition *definition, const struct record *stored,
                struct error *error)
{
    size_t count = definition->plan->relation_count;
    *edit = (struct edit){0};
    edit->kept = ARENA_NEW(&edit->arena, struct relation_record *, count);
    edit->is_rebuilt = ARENA_NEW(&edit->arena, bool, count);
    struct judge judge = {
        .definition = definition,
        .stored = stored,
        .is_rebuilt = ARENA_NEW(&edit->arena, bool, count),
        .is_new = ARENA_NEW(&edit->arena, bool, count),
        .error = error,
    };
    if (!edit->kept || !edit->is_rebuilt || !judge.is_rebuilt || !judge.is_new)
        return FAIL_MEMORY(error);
    struct pipeline_plan *stored_plan = NULL;
    TRY(!stored->relation_count || (stored_plan = record_plan(stored, error)));
    judge.stored_plan = stored_plan;
    bool ok = judge_all(&judge, edit);
    pipeline_plan_destroy(stored_plan);
    return ok;
}

void edit_free(struct edit *edit)
{
    arena_free(&edit->arena);
}

/* A new sink joins the outbox of any other with its address. */
static bool assign_outbox(const struct definition *definition, const struct record *stored,
                          struct record *record, size_t sink, struct error *error)
{
    uint64_t *id = &record->relations[sink].outbox;
    for (size_t i = 0; !*id && i < record->relation_count; i++) {
        if (record->relations[i].outbox && definition_shares_target(definition, i, sink))
            *id = record->relations[i].outbox;
    }
    TRY(*id || clock_random(id, error));
    const struct outbox_record *before = record_outbox(stored, *id);
    if (!record_outbox(record, *id))
        record->outboxes[record->outbox_count++] =
            before ? *before : (struct outbox_record){.id = *id};
    return true;
}

static bool assign_outboxes(const struct definition *definition, const struct record *stored,
                            struct record *record, struct error *error)
{
    if (!(record->outboxes =
              ARENA_NEW(&record->arena, struct outbox_record, record->relation_count)))
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < record->relation_count; i++)
        TRY(!definition->sink_types[i] || assign_outbox(definition, stored, record, i, error));
    return true;
}

bool edit_apply(const struct edit *edit, const struct definition *definition, struct record *stored,
                struct record *record, struct error *error)
{
    const struct pipeline_plan *plan = definition->plan;
    *record = (struct record){
        .id = stored->id,
        .pipeline_id = stored->pipeline_id,
        .is_inside_transaction = stored->is_inside_transaction,
        .time_us = stored->time_us,
        .run = stored->run,
        .spaces_used = stored->spaces_used,
        .memory_bytes = definition->settings.memory_bytes,
        .file = definition->file,
        .path = definition->path,
        .sql = slice_of(plan->storable_sql),
        .variables = plan->variables,
    };
    TRY(record->pipeline_id || clock_random(&record->pipeline_id, error));
    struct name_list removed = definition->removed.count ? definition->removed : stored->removed;
    for (size_t i = 0; i < removed.count; i++)
        TRY(names_add(&record->removed, removed.names[i], &record->arena, error));
    if (!(record->relations =
              ARENA_NEW(&record->arena, struct relation_record, plan->relation_count)))
        return FAIL_MEMORY(error);
    record->relation_count = plan->relation_count;

    for (size_t i = 0; i < plan->relation_count; i++) {
        struct relation_record *relation = &record->relations[i];
        if (edit->kept[i]) {
            *relation = *edit->kept[i];
            *edit->kept[i] = (struct relation_record){0};
        } else if (has_state(plan->relations[i])) {
            relation->spaces.first = FIRST_SPACE + record->spaces_used;
            relation->spaces.count = graph_space_count(plan->relations[i]);
            relation->watermark_us = NO_WATERMARK;
            relation->held.space = relation->spaces.first + HELD_SPACE;
            record->spaces_used += relation->spaces.count;
            relation->shown_end = record->is_inside_transaction ? 0 : UINT64_MAX;
            TRY(clock_random(&relation->identity, error));
            relation->may_replace = edit->is_rebuilt[i];
        }
        relation->name = plan->relations[i]->name;
        relation->connector = connector_of(definition, plan->relations[i]);
    }
    return assign_outboxes(definition, stored, record, error);
}
