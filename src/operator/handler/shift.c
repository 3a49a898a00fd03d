/* Runs a handler's code for one key. Before a row, the key's timers fire that were due by then.
 * What a key sees is therefore the same however the input is cut into steps, and however long it
 * waits. */
#include "operator/handler/shift.h"

#include "format/output.h"
#include "operator/handler/collections.h"
#include "operator/handler/timer_order.h"
#include "value/pack.h"

/* Timers that keep setting due ones wait for the next step after this many. */
#define MAX_FIRINGS_IN_A_ROW 100000
#define EMITTED_MAX_BYTES (256 * KIB)
#define KEY_GARBAGE_MAX_BYTES MIB

bool invocation_emit(struct invocation *invocation, struct schema schema,
                     struct value *const *values, struct error *error)
{
    for (size_t c = 0; c < schema.count; c++) {
        if (schema.columns[c].not_null && values[c]->is_null)
            return FAIL(error, ERROR_DATA,
                        "null value in column \"%s\" violates not-null constraint",
                        schema.columns[c].name);
    }
    buffer_put_u64(invocation->emitted, invocation->order);
    for (size_t c = 0; c < schema.count; c++)
        value_pack(schema.columns[c].type.id, values[c], invocation->emitted);
    return buffer_check(invocation->emitted, error);
}

bool shift_send_emitted(struct shift *shift, struct error *error)
{
    struct schema schema = shift->handler->config.relation->schema;
    struct reader rows = reader_of(buffer_slice(&shift->own->emitted));
    uint64_t orders[BATCH_ROWS];
    bool ok = true;
    while (ok && reader_left(&rows)) {
        arena_reset(&shift->own->arena);
        struct value **columns = batch_columns(&shift->own->arena, schema.count, BATCH_ROWS);
        size_t count = 0;
        for (; columns && count < BATCH_ROWS && reader_left(&rows); count++) {
            orders[count] = reader_u64(&rows);
            for (size_t c = 0; c < schema.count; c++)
                value_unpack(schema.columns[c].type.id, &rows, &columns[c][count]);
        }
        struct batch batch = {.columns = columns, .selected = selection_first(count)};
        ok = columns ? flow_push(shift->handler->stage.config.output, shift->lane, &batch, orders,
                                 error)
                     : FAIL_MEMORY(error);
    }
    buffer_clear(&shift->own->emitted);
    return ok;
}

/* Unless the user has agreed, it is left to the engine whether the run stops. */
static bool refuse(struct shift *shift, const char *why, bool is_agreed, struct error *error)
{
    const struct invocation *invocation = &shift->invocation;
    const struct layout *layout = shift->handler->stage.config.layout;
    const struct relation *relation = shift->handler->config.relation;
    struct buffer position = {0};
    struct buffer record = {0};
    layout_describe_key(layout, invocation->input, &position);
    if (invocation->timer)
        buffer_printf(&record, "timer \"%s\"", excerpt_of(invocation->timer->name).text);
    else
        output_json_object(layout->schema, invocation->input, 0, &record);
    struct error reason;
    error_set(&reason, ERROR_DATA, "handler \"%s\", %s: %s, at %s", relation->handler.name,
              excerpt_of(buffer_slice(&position)).text, why,
              excerpt_of(buffer_slice(&record)).text);
    lane_add_refusal(shift->lane,
                     &(struct refusal){relation, buffer_slice(&position), slice_of(reason.message),
                                       buffer_slice(&record), is_agreed});
    bool ok = buffer_check(&position, error) && buffer_check(&record, error);
    buffer_free(&position);
    buffer_free(&record);
    return ok;
}

/* A turn's state changes, timers and output apply together or not at all. */
static bool run_code(struct shift *shift, struct error *error)
{
    const struct handler_code *code = &shift->handler->config.code;
    struct replay *replay = &shift->own->replay;
    size_t emitted_before = shift->own->emitted.size;
    key_state_begin(&shift->own->state);
    bool ok = code->call(code->context, shift->lane->index, &shift->invocation, error);
    if (ok && replay->letter.calls.size)
        replay_conclude(replay, !shift->invocation.timer);
    else if (!ok && replay->verdict == REPLAY_GOES_ON && error->kind == ERROR_DATA)
        replay_conclude_failure(replay, !shift->invocation.timer, error);
    ok = ok && replay->verdict == REPLAY_GOES_ON;
    TRY(key_state_end(&shift->own->state, ok, error));
    if (ok)
        return shift->own->emitted.size < EMITTED_MAX_BYTES || shift_send_emitted(shift, error);
    shift->own->emitted.size = emitted_before;
    if (replay->verdict == REPLAY_GOES_ON)
        return error->kind == ERROR_DATA && refuse(shift, error->message, false, error);
    if (replay->verdict != REPLAY_REJECTS)
        return true;
    replay->verdict = REPLAY_GOES_ON;
    return refuse(shift, replay->reason.message, true, error);
}

static bool take_turn(struct shift *shift, struct error *error)
{
    struct replay *replay = &shift->own->replay;
    replay_begin(replay);
    TRY(replay->letter.is_skipped ? refuse(shift, "skipped with `pawl unpark`", true, error)
                                  : run_code(shift, error));
    if (replay->verdict == REPLAY_GOES_ON)
        replay_next_turn(replay);
    return true;
}

static int64_t expiry_us(const struct shift *shift)
{
    const struct key_state *state = &shift->own->state;
    int64_t ttl_ms = shift->handler->config.ttl_ms;
    if (ttl_ms < 0 || !state->fields.size)
        return NO_TIMER;
    return (int64_t)MIN(state->last_input_us + (int128)ttl_ms * 1000, NO_TIMER);
}

/* An event timer's output follows the row that made it due, so that a handler after this one gets
 * it before its own later timers fire. */
static uint64_t order_of_timer(const struct shift *shift, struct timer timer, uint64_t limit)
{
    const struct handler_config *config = &shift->handler->config;
    uint64_t order = timer.kind == TIMER_EVENT ? shift->last_order : limit;
    for (size_t i = 0; timer.kind == TIMER_EVENT && i < config->clocks.watermark_count; i++) {
        uint64_t reached = watermark_reached_by(config->clocks.watermarks[i], timer.time_us);
        order = MAX(order, reached);
    }
    return MIN(order, limit);
}

/* The timer is used up even if its turn fails, but not if that must wait. */
static bool fire(struct shift *shift, struct timer timer, uint64_t order, struct error *error)
{
    struct key_state *state = &shift->own->state;
    struct invocation *invocation = &shift->invocation;
    TRY(key_state_set(state, FIELD_TIMER, timer.name, NO_VALUE, error) &&
        layout_read_key(shift->handler->stage.config.layout, state->key, &state->arena,
                        invocation->input, 0, error));
    invocation->order = shift->last_order = order_of_timer(shift, timer, order);
    invocation->timer = &timer;
    invocation->is_retraction = false;
    bool ok = take_turn(shift, error);
    invocation->timer = NULL;
    return ok && (shift->own->replay.verdict == REPLAY_GOES_ON ||
                  key_state_set_timer(state, timer, error));
}

static bool fire_timers(struct shift *shift, const struct handler_input *input, struct error *error)
{
    struct key_state *state = &shift->own->state;
    const struct replay *replay = &shift->own->replay;
    int64_t now_us = replay->letter.now_us;
    while (replay->verdict == REPLAY_GOES_ON && replay->letter.turn < MAX_FIRINGS_IN_A_ROW) {
        struct timer timer = key_state_first_timer(state, TIMER_EVENT);
        if (timer.time_us > replay->letter.watermark_us)
            timer = key_state_first_timer(state, TIMER_CLOCK);
        int64_t expires_us = expiry_us(shift);
        if (timer.kind == TIMER_CLOCK && timer.time_us > MIN(now_us, expires_us))
            return expires_us > now_us || key_state_clear(state, input->most_cleared, error);
        TRY(fire(shift, timer, input->order, error));
    }
    return true;
}

bool shift_handle(struct shift *shift, const struct handler_input *input, struct error *error)
{
    struct key_state *state = &shift->own->state;
    struct replay *replay = &shift->own->replay;
    struct invocation *invocation = &shift->invocation;
    invocation->now_us = replay->letter.now_us;
    invocation->watermark_us = replay->letter.watermark_us;
    replay->verdict = REPLAY_GOES_ON;
    TRY(fire_timers(shift, input, error));
    if (replay->verdict != REPLAY_GOES_ON)
        return true;
    if (!input->image.data) {
        replay_begin(replay);
        replay_conclude(replay, true);
        return true;
    }
    TRY(layout_read_row(shift->handler->stage.config.layout, state->key, input->image,
                        &state->arena, invocation->input, 0, error));
    invocation->is_retraction = input->is_retraction;
    invocation->order = shift->last_order = input->order;
    state->last_input_us = invocation->now_us;
    return take_turn(shift, error);
}

bool shift_load_key(struct shift *shift, const struct state_key *key, struct error *error)
{
    shift->last_order = 0;
    shift->mailbox = mailboxes_find(&shift->handler->mailboxes[shift->shard->number], key->bytes);
    return key_state_load(&shift->own->state, shift->shard, key, error);
}

/* A key that waits is not listed, since its timers fire between its letters. */
bool shift_save_key(struct shift *shift, const struct state_key *key, struct error *error)
{
    struct key_state *state = &shift->own->state;
    for (enum timer_kind kind = 0; kind < TIMER_KINDS; kind++) {
        int64_t due_us = shift->mailbox ? NO_TIMER : key_state_first_timer(state, kind).time_us;
        int64_t *shard_due_us = &shift->handler->due_us[shift->shard->number][kind];
        if (kind == TIMER_CLOCK && !shift->mailbox)
            due_us = MIN(due_us, expiry_us(shift));
        TRY(timer_order_list(state, kind, due_us, error));
        if (due_us < *shard_due_us)
            *shard_due_us = due_us;
    }
    return key_state_save(state, key, error);
}

bool shift_tidy_key(struct shift *shift, const struct state_key *key, struct error *error)
{
    struct key_state *state = &shift->own->state;
    return state->arena.used_bytes <= KEY_GARBAGE_MAX_BYTES ||
           (shift_save_key(shift, key, error) && key_state_load(state, shift->shard, key, error));
}

bool shift_start(struct shift *shift, struct stage *stage, struct lane *lane, struct shard *shard,
                 struct error *error)
{
    struct handler *handler = (struct handler *)stage;
    lane_enter_slot_of(lane, shard->number);
    *shift = (struct shift){handler, lane, &handler->lanes[lane->index], shard, {0}, 0, NULL};
    shift->invocation = (struct invocation){
        .state = &shift->own->state,
        .replay = &shift->own->replay,
        .input = batch_columns(&lane->work, stage->config.layout->schema.count, 1),
        .has_event_time = handler->config.clocks.watermark_count > 0,
        .emitted = &shift->own->emitted,
    };
    return shift->invocation.input || FAIL_MEMORY(error);
}
