/* One step: the lanes read a stretch of one source each, side by side, and then the stages run. */
#include "base/clock.h"
#include "base/failpoint.h"
#include "connector/kafka/kafka_source.h"
#include "engine/fill.h"
#include "engine/internal.h"

#include <stdlib.h>

#define LANE_MIN_BYTES (64 * KIB)
#define LANE_MAX_BYTES (64 * MIB)
/* Longer steps combine more rows and more lookups, but keep queries and checkpoints waiting. */
#define STEP_TARGET_MS 400
/* A step cannot be held back halfway, so it should add only a part of what a mailroom holds. */
#define STEP_TARGET_LETTERS 10000.0
#define IDLE_WATERMARK_TICK_MS 50
/* How much of an idle watermark's progress a restart can lose. */
#define IDLE_WATERMARK_SAVE_US INT64_C(5000000)

struct reading {
    struct engine *engine;
    struct feed *feed;
};

static int compare_faults(const void *left, const void *right)
{
    const struct flow_fault *a = left;
    const struct flow_fault *b = right;
    return a->row != b->row ? COMPARE(a->row, b->row) : strcmp(a->message, b->message);
}

static bool reject_row(struct source *source, struct lane *lane, const struct flow_fault *fault,
                       struct error *error)
{
    const struct relation *relation = fault->node->relation;
    const char *reason =
        relation->kind == RELATION_SOURCE
            ? fault->message
            : arena_printf(&lane->passing, "%s, in the %s \"%s\"", fault->message,
                           relation->kind == RELATION_TABLE ? "table" : "view", relation->name);
    return reason ? source->type->reject(source, lane->index, fault->row, reason, error)
                  : FAIL_MEMORY(error);
}

/* A record that any view cannot compute is bad for all of them, so none sees it. The two rows
 * of an update go together. */
static bool reject_faults(const struct reading *reading, struct lane *lane, struct batch *batch,
                          uint16_t *rows, struct error *error)
{
    struct flow_fault *fault = BUFFER_ITEMS(&lane->faults, struct flow_fault);
    const struct flow_fault *end = fault + BUFFER_COUNT(&lane->faults, struct flow_fault);
    for (struct flow_fault *each = fault; each < end; each++)
        each->row -= each->row && batch_weight(batch, each->row - 1) == WEIGHT_REPLACED;
    qsort(fault, (size_t)(end - fault), sizeof *fault, compare_faults);
    size_t kept = 0;
    for (size_t i = 0; i < batch->selected.count; i++) {
        uint16_t row = batch->selected.rows[i];
        if (fault == end || fault->row != row) {
            rows[kept++] = row;
            continue;
        }
        TRY(reject_row(reading->feed->source, lane, fault, error));
        if (!reading->engine->settings->skips_bad_records && !reading->feed->is_replay)
            break;
        while (fault < end && fault->row == row)
            fault++;
        i += batch_weight(batch, row) == WEIGHT_REPLACED;
    }
    batch->selected = (struct selection){rows, kept};
    return true;
}

static bool read_lane(void *context, size_t worker, size_t index, struct error *error)
{
    (void)worker;
    const struct reading *reading = context;
    struct graph *graph = reading->engine->graph;
    struct source *source = reading->feed->source;
    const struct outlet *entrance = graph_entrance(graph, reading->feed->relation);
    struct lane *lane = graph_lane(graph, index);
    lane->input_order = (uint64_t)index << LANE_ORDER_BITS;
    if (reading->engine->cluster)
        lane_enter_slot_of(lane, kafka_source_step_partition(source));
    do {
        struct batch batch;
        uint16_t good_rows[BATCH_ROWS];
        TRY(source->type->read(source, index, &batch, error));
        if (!batch.selected.count)
            break;
        TRY(flow_trace(entrance, lane, &batch, error));
        if (lane->faults.size)
            TRY(reject_faults(reading, lane, &batch, good_rows, error) &&
                flow_trace(entrance, lane, &batch, error));
        assert(!lane->faults.size);
        TRY(flow_deliver(lane, error));
        lane->input_order += BATCH_ROWS;
    } while (graph_lane_bytes(graph, index) < reading->engine->budget.lane);
    return true;
}

/* Aims the next step at the target time, and at lanes that do not fill up and get cut short. */
static void size_next_step(const struct engine *engine, struct feed *feed, uint64_t bytes_per_lane,
                           size_t fullest_lane, uint64_t letters, int64_t elapsed_ms)
{
    int64_t target_ms = MIN(STEP_TARGET_MS, engine->settings->checkpoint_interval_ms);
    double by_time = (double)target_ms / (double)(elapsed_ms + 1);
    double by_memory = 0.7 * (double)engine->budget.lane / (double)(fullest_lane + 1);
    double by_letters = STEP_TARGET_LETTERS / (double)(letters + 1);
    double factor = MIN(MIN(by_time, by_memory), MIN(by_letters, 4));
    size_t bytes = (size_t)((double)bytes_per_lane * factor);
    bool was_full = bytes_per_lane >= feed->lane_bytes / 2;
    if (was_full || factor < 1)
        feed->lane_bytes = MAX(MIN(bytes, LANE_MAX_BYTES), LANE_MIN_BYTES);
}

static bool take_refusals(struct engine *engine, struct lane *lane, struct error *refused,
                          struct error *error)
{
    TRY(buffer_check(&lane->refusals, error));
    struct reader refusals = reader_of(buffer_slice(&lane->refusals));
    for (struct refusal refusal; refusal_read(&refusals, &refusal);) {
        struct reject reject = {refusal.position.data, refusal.reason.data, refusal.record};
        if (!refused || refusal.is_agreed)
            TRY(rejects_add(engine, &engine->record.relations[refusal.table->index], &reject, 1,
                            error));
        else if (refused->kind == ERROR_NONE)
            error_set(refused, ERROR_DATA, "%s", reject.reason);
    }
    buffer_free(&lane->refusals);
    return true;
}

/* Without `refused`, the rows that tables refuse go to pawl_rejects. */
static bool settle(struct engine *engine, struct error *refused, struct error *error)
{
    boundary_remember(engine);
    TRY(graph_settle(engine->graph, engine->store, engine->pool, step_now_us(engine), error) &&
        boundary_note(engine, error));
    for (size_t lane = 0; lane < engine->settings->workers; lane++)
        TRY(take_refusals(engine, graph_lane(engine->graph, lane), refused, error));
    return table_flush(engine->tables[0], error) && outboxes_collect(engine, error);
}

bool step_finish(struct engine *engine, struct error *error)
{
    struct error refused;
    refused.kind = ERROR_NONE;
    TRY(settle(engine, engine->settings->skips_bad_records ? NULL : &refused, error));
    if (refused.kind != ERROR_NONE) {
        *error = refused;
        return FAIL_HINT(error,
                         "fix the input or the pipeline and run again, or set on_bad_record = "
                         "'skip' to keep such rows in pawl_rejects");
    }
    publisher_release(engine->publisher);
    return failpoint("step_released", error);
}

bool step_finish_refusing(struct engine *engine, struct error *refused, struct error *error)
{
    TRY(settle(engine, refused, error));
    publisher_release(engine->publisher);
    return true;
}

/* Where a step reads one split of many, the slowest of them holds the watermark back. */
static void follow_split(const struct engine *engine, const struct feed *feed)
{
    struct source *source = feed->source;
    struct stage *watermark = graph_watermark(engine->graph, feed->relation);
    if (watermark && source->type->step_watermarks)
        source->type->note_watermark(
            source, watermark_follow_split(watermark, source->type->step_watermarks(source)));
}

static bool count_records(struct engine *engine, struct feed *feed,
                          const struct source_outcome *outcome, struct error *error)
{
    if (feed->is_replay)
        return fill_count_replayed(engine, outcome, error);
    feed->record->records += outcome->records;
    return rejects_add(engine, feed->record, outcome->rejects, outcome->reject_count, error);
}

static bool take_step(struct engine *engine, struct feed *feed, size_t lanes,
                      struct source_outcome *outcome, struct error *error)
{
    int64_t started_ms = clock_steady_ms();
    store_set_time(engine->store, started_ms);
    struct reading reading = {engine, feed};
    size_t cached_before = store_usage(engine->store).bytes;
    uint64_t letters_before = calls_letter_count(engine);
    TRY(pool_run(engine->pool, lanes, read_lane, &reading, error) &&
        feed->source->type->end_step(feed->source, outcome, error));
    size_t fullest_lane = 0;
    for (size_t lane = 0; lane < lanes; lane++) {
        fullest_lane = MAX(fullest_lane, graph_lane_bytes(engine->graph, lane));
        if (lane >= outcome->lanes_kept)
            graph_discard(engine->graph, lane);
    }
    follow_split(engine, feed);
    TRY(count_records(engine, feed, outcome, error) && step_finish(engine, error));
    /* The keys that a step loads stay until it ends, so they count like its rows. */
    size_t cached = MAX(store_usage(engine->store).bytes, cached_before) - cached_before;
    size_t settled = MAX(graph_settled_bytes(engine->graph), cached);
    fullest_lane = MAX(fullest_lane, settled / engine->settings->workers);
    if (outcome->lanes_kept)
        size_next_step(engine, feed, outcome->bytes / outcome->lanes_kept, fullest_lane,
                       calls_letter_count(engine) - letters_before, clock_steady_ms() - started_ms);
    return true;
}

int64_t step_now_us(const struct engine *engine)
{
    if (engine->input_ended_us)
        return engine->input_ended_us;
    return engine->config.clock_us ? *engine->config.clock_us : clock_wall_us();
}

static int64_t idle_after_ms(const struct engine *engine, const struct feed *feed)
{
    bool can_move =
        feed->watermark_then_us != NO_WATERMARK && !engine->config.once && !feed->is_replay;
    return can_move
               ? engine->config.definition->options[feed->relation->index].event_time.idle_after_ms
               : -1;
}

/* Once a source has been idle for long enough, its watermark moves on by the time that has passed.
 */
static void follow_idleness(struct engine *engine, struct feed *feed, bool had_data)
{
    int64_t *watermark_us = &feed->record->watermark_us;
    int64_t idle_us = step_now_us(engine) - feed->last_data_us;
    int64_t after_ms = idle_after_ms(engine, feed);
    if (had_data) {
        feed->last_data_us += idle_us;
        feed->watermark_then_us = *watermark_us;
    } else if (after_ms >= 0 && idle_us / 1000 >= after_ms) {
        int64_t moved_us = (int64_t)MIN((int128)feed->watermark_then_us + idle_us, INT64_MAX);
        engine->has_changes |=
            moved_us / IDLE_WATERMARK_SAVE_US > *watermark_us / IDLE_WATERMARK_SAVE_US;
        *watermark_us = MAX(*watermark_us, moved_us);
    }
}

bool step_fire_timers(struct engine *engine, bool *has_worked, struct error *error)
{
    *has_worked = graph_due_us(engine->graph) <= step_now_us(engine);
    if (!*has_worked)
        return true;
    store_set_time(engine->store, clock_steady_ms());
    TRY(step_finish(engine, error));
    engine->has_changes |= store_usage(engine->store).dirty_bytes > 0;
    return true;
}

int64_t step_timers_due_ms(const struct engine *engine)
{
    int128 wait_ms = ((int128)graph_due_us(engine->graph) - step_now_us(engine)) / 1000 + 1;
    for (size_t i = 0; i < engine->feed_count; i++) {
        if (idle_after_ms(engine, &engine->feeds[i]) >= 0)
            wait_ms = MIN(wait_ms, IDLE_WATERMARK_TICK_MS);
    }
    return clock_steady_ms() + (int64_t)MAX(wait_ms, 0);
}

enum step_outcome step_run(struct engine *engine, struct feed *feed, struct error *error)
{
    struct source *source = feed->source;
    struct source_outcome outcome = {0};
    size_t lanes = 0;
    if (!source->type->begin_step(source, feed->lane_bytes, &feed->supply, &lanes, error))
        return STEP_HALTED;
    if (feed->supply == SOURCE_READY && !take_step(engine, feed, lanes, &outcome, error))
        return STEP_BROKEN;
    follow_idleness(engine, feed, outcome.records || outcome.reject_count);
    engine->has_changes |= outcome.records || outcome.reject_count ||
                           source->type->revision(source) != feed->saved_revision;
    if (!outcome.stopped_by)
        return STEP_DONE;
    *error = *outcome.stopped_by;
    return STEP_HALTED;
}

void step_save_positions(struct engine *engine)
{
    captures_save(engine);
    calls_save(engine);
    fill_save(engine);
    for (struct feed *feed = engine->feeds; feed < engine->feeds + engine->feed_count; feed++) {
        uint64_t revision = feed->source->type->revision(feed->source);
        if (revision == feed->saved_revision && !feed->record->position.failed)
            continue;
        buffer_clear(&feed->record->position);
        feed->source->type->save(feed->source, &feed->record->position);
        feed->saved_revision = revision;
    }
}
