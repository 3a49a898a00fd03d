/* What readers see of a group. No key changes twice in a step, which the stages after it rely on.
 */
#include "operator/window/parts.h"

#include "value/calendar.h"

static bool read_row(struct visit *visit, uint32_t space, struct slice key, struct stored_row *row)
{
    struct state_key stored = state_key_of(space, key);
    struct slice value;
    return shard_get(visit->shard, &stored, &value, visit->error) &&
           stored_row_read(value, row, visit->error);
}

static bool store_row(struct visit *visit, struct slice key, const struct stored_row *row)
{
    struct state_key shown = state_key_of(visit->window->stage.config.space, key);
    struct buffer *value = &visit->lane->value;
    buffer_clear(value);
    stored_row_begin(row, value);
    return buffer_check(value, visit->error) &&
           shard_put(visit->shard, &shown,
                     row->image.data || row->fault.data ? buffer_slice(value) : NO_VALUE,
                     visit->error);
}

/* For a row that can still be retracted. */
static bool replace_row(struct visit *visit, struct emitter *emitter, struct slice key,
                        const struct stored_row *after)
{
    const struct stage_config *config = &visit->window->stage.config;
    struct stored_row before;
    TRY(read_row(visit, config->space, key, &before));
    bool has_same_fault = same_value(before.fault, after->fault);
    if (has_same_fault && same_value(before.image, after->image))
        return true;
    if (!has_same_fault)
        stage_replace_fault(&visit->window->stage, visit->lane, before.fault, after->fault);
    visit->own->emitted_bytes += before.image.size;
    return emitter_add(emitter, &(struct change){key, before.image, after->image, false},
                       visit->error) &&
           store_row(visit, key, after);
}

bool show_update(struct visit *visit, struct emitter *emitter, struct slice key)
{
    struct stored_row group;
    return read_row(visit, visit->window->groups->config.space, key, &group) &&
           replace_row(visit, emitter, key, &group);
}

/* Later windows get later orders, all above those of a source's rows. */
static uint64_t order_of(int64_t time)
{
    return (UINT64_C(1) << 63) + (uint64_t)(time / 2 - DATE_FIRST * MICROS_PER_DAY);
}

static bool emit_once(struct visit *visit, struct emitter *emitter, int64_t time, struct slice key,
                      bool *is_kept)
{
    struct table *table = visit->window->stage.config.table;
    struct stored_row group;
    TRY(read_row(visit, visit->window->groups->config.space, key, &group));
    if (group.fault.data)
        lane_refuse_fault(visit->lane, visit->window->config.relation, "a closed window",
                          group.fault);
    struct change change = {.key = key, .after = group.image};
    visit->own->emitted_bytes += group.image.size;
    *is_kept = table && group.image.data;
    if (*is_kept)
        table_log(table, visit->lane->index, &change);
    return emitter_send(emitter, &change, order_of(time), visit->error) &&
           (!*is_kept || store_row(visit, key, &group));
}

bool show_closed(struct visit *visit, struct emitter *emitter, struct listed window)
{
    const struct window_plan *plan = visit->window->plan;
    bool is_kept = true;
    TRY(!plan->emits_on_close || emit_once(visit, emitter, window.time, window.rest, &is_kept));
    if (!is_kept || plan->retention_ms == NO_RETENTION)
        return true;
    visit->place->first_retained = MIN(visit->place->first_retained, window.time);
    return list_add(visit, (struct list){.kind = LIST_RETAINED}, window.item, 1);
}

/* The readers of a window that was emitted on close take no retractions. */
bool show_expired(struct visit *visit, struct emitter *emitter, struct slice key)
{
    const struct stage_config *config = &visit->window->stage.config;
    struct stored_row before;
    if (!visit->window->plan->emits_on_close)
        return replace_row(visit, emitter, key, &(struct stored_row){0});
    TRY(read_row(visit, config->space, key, &before));
    table_log(config->table, visit->lane->index,
              &(struct change){.key = key, .before = before.image});
    return store_row(visit, key, &(struct stored_row){0});
}
