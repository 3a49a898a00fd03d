/* The record that an accepted edit starts from. */
#include "base/clock.h"
#include "connector/postgres/postgres_source.h"
#include "engine/edit.h"
#include "operator/graph.h"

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

/* For a fill that had begun, and now starts over or has nothing left to fill. */
static void forget_fill(struct relation_record *relation, enum fill_phase phase)
{
    struct fill_record *fill = &relation->fill;
    if (phase == FILL_FEEDING)
        relation->watermark_us = fill->watermark_us;
    buffer_free(&fill->cursor);
    fill->is_given = false;
    fill->given_rows = 0;
}

/* A copy that has its rows must not get a load that is for others. So it takes over its source's
 * position, and from then on follows the table by itself. */
static bool set_copies_apart(const struct edit *edit, const struct pipeline_plan *plan,
                             struct error *error)
{
    for (size_t i = 0; i < plan->relation_count; i++) {
        const struct relation *copied = plan->relations[i]->sink.copied;
        struct relation_record *copy = edit_kept(edit, i);
        if (!copied || !copy || copy->position.size || !edit->verdicts[copied->index].is_reloaded)
            continue;
        buffer_put_slice(&copy->position,
                         buffer_slice(&edit->verdicts[copied->index].stored->position));
        TRY(buffer_check(&copy->position, error));
    }
    return true;
}

static bool create(const struct verdict *verdict, const struct relation *planned,
                   struct record *record, struct error *error)
{
    struct relation_record *relation = &record->relations[planned->index];
    relation->spaces.first = FIRST_SPACE + record->spaces_used;
    relation->spaces.count = graph_space_count(planned);
    relation->watermark_us = NO_WATERMARK;
    relation->held.space = relation->spaces.first + HELD_SPACE;
    record->spaces_used += relation->spaces.count;
    relation->shown_end = record->is_inside_transaction || verdict->is_unfilled ? 0 : UINT64_MAX;
    relation->may_replace = verdict->is_rebuilt && verdict->stored;
    relation->fill.is_unfilled = verdict->is_unfilled;
    if (verdict->keeps_position)
        buffer_put_slice(&relation->position, buffer_slice(&verdict->stored->position));
    return buffer_check(&relation->position, error) && clock_random(&relation->identity, error);
}

bool edit_apply(const struct edit *edit, const struct definition *definition, struct record *stored,
                struct record *record, struct error *error)
{
    const struct pipeline_plan *plan = definition->plan;
    *record = (struct record){
        .id = stored->id,
        .pipeline_id = stored->pipeline_id,
        .is_inside_transaction = stored->is_inside_transaction,
        .has_origin = stored->has_origin,
        .time_us = stored->time_us,
        .run = stored->run,
        .spaces_used = stored->spaces_used,
        .memory_bytes = definition->settings.memory_bytes,
        .calls = stored->calls,
        .fill_phase = edit->resumes_fill ? stored->fill_phase : FILL_WAITING,
        .file = definition->file,
        .path = definition->path,
        .cluster = definition->settings.cluster,
        .cluster_name = definition->settings.cluster_name,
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
    TRY(set_copies_apart(edit, plan, error));

    for (size_t i = 0; i < plan->relation_count; i++) {
        const struct relation *planned = plan->relations[i];
        const struct verdict *verdict = &edit->verdicts[i];
        struct relation_record *relation = &record->relations[i];
        if (edit_kept(edit, i)) {
            *relation = *verdict->stored;
            *verdict->stored = (struct relation_record){0};
            if (!edit->resumes_fill)
                forget_fill(relation, stored->fill_phase);
        } else if (relation_has_state(planned)) {
            TRY(create(verdict, planned, record, error));
            relation->fill.is_rebuilding = names_contain(definition->rebuilt, planned->name);
        }
        TRY(!verdict->is_reloaded || postgres_position_reload(&relation->position, error));
        relation->fill.lacks_columns |= verdict->gains_columns;
        relation->name = planned->name;
        relation->connector = edit_connector_of(definition, planned);
    }
    return record_has_cluster(record) || assign_outboxes(definition, stored, record, error);
}
