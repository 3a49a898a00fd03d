/* A handler's keys that wait for calls. A letter's input is empty for the passing of time, and
 * otherwise whether the row is a retraction (1 byte) and its image.
 *
 * Once a checkpoint holds a letter, all that the code will see for it is fixed: the key's state,
 * the letters before it, and their recorded results. */
#include "base/clock.h"
#include "operator/handler/shift.h"

#include <stdlib.h>

/* Past either, a step leaves the rest of a shard's letters for the next. */
#define RESUMING_MAX_LETTERS 2048
#define RESUMING_MAX_BYTES (64 * KIB)

static struct mailboxes *boxes_of(const struct shift *shift)
{
    return &shift->handler->mailboxes[shift->shard->number];
}

static struct mail_slot *slot_at(struct shift *shift, uint64_t number)
{
    mail_slot_select(&shift->own->slot, shift->handler->config.mailroom, shift->shard,
                     shift->mailbox->key, number);
    return &shift->own->slot;
}

static bool park(struct shift *shift, struct error *error)
{
    const struct replay *replay = &shift->own->replay;
    const struct handler *handler = shift->handler;
    struct key_state *state = &shift->own->state;
    struct call_id call = letter_call_at(&replay->letter, replay->differs_at)->id;
    struct buffer message = {0};
    TRY(layout_read_key(handler->stage.config.layout, state->key, &state->arena,
                        shift->invocation.input, 0, error));
    layout_describe_key(handler->stage.config.layout, shift->invocation.input, &message);
    struct excerpt key = excerpt_of(buffer_slice(&message));
    message.size = 0;
    buffer_printf(&message, "%s: %s", key.text, replay->reason.message);
    struct difference *difference =
        buffer_string(&message) ? malloc(sizeof *difference + message.size + 1) : NULL;
    if (difference) {
        *difference = (struct difference){call.input, call.turn, call.index, clock_wall_us()};
        memcpy(difference->message, message.data, message.size + 1);
        shift->mailbox->difference = difference;
        handler->config.mailroom->parked_keys++;
    }
    buffer_free(&message);
    return difference || FAIL_MEMORY(error);
}

/* Calls that were only planned in this turn did not go out, and the letter must not have them. */
static void forget_unsent(struct letter *letter)
{
    for (size_t i = BUFFER_COUNT(&letter->calls, struct call_record); i-- > 0;) {
        if (!letter_call_at(letter, i)->run)
            letter_remove_calls(letter, i, i + 1);
    }
}

/* Stores the first letter of the key's mailbox, whose turn could not end. */
static bool wait_at_head(struct shift *shift, struct error *error)
{
    struct replay *replay = &shift->own->replay;
    struct mail_slot *slot = slot_at(shift, shift->mailbox->head);
    int64_t timer_us = key_state_first_timer(&shift->own->state, TIMER_EVENT).time_us;
    shift->mailbox->hold_us = MIN(replay->letter.watermark_us, timer_us - (timer_us > INT64_MIN));
    if (replay->verdict == REPLAY_WAITS)
        TRY(replay_submit(replay, slot, error));
    else if (replay->verdict == REPLAY_DIFFERS)
        TRY(park(shift, error));
    else
        mailroom_halt(replay->mailroom, replay->reason.message);
    forget_unsent(&replay->letter);
    return mailroom_put(replay->mailroom, slot, &replay->letter, error);
}

bool shift_take(struct shift *shift, const struct handler_input *input, int64_t watermark_us,
                struct error *error)
{
    struct replay *replay = &shift->own->replay;
    bool runs_now = !shift->mailbox && (!input->image.data || mailroom_can_plan(replay->mailroom));
    letter_reset(&replay->letter, shift->lane->now_us, watermark_us);
    TRY(!runs_now || shift_handle(shift, input, error));
    if (LIKELY(runs_now ? replay->verdict == REPLAY_GOES_ON : !input->image.data))
        return true;
    if (!shift->mailbox) {
        TRY(shift->mailbox = mailboxes_add(boxes_of(shift), shift->own->state.key, 0, error));
        if (!runs_now)
            mailboxes_wake(boxes_of(shift), shift->mailbox);
    }
    struct buffer *bytes = &shift->own->input;
    buffer_clear(bytes);
    if (input->image.data) {
        buffer_put_byte(bytes, input->is_retraction);
        buffer_put_slice(bytes, input->image);
    }
    TRY(buffer_check(bytes, error));
    replay->letter.input = buffer_slice(bytes);
    uint64_t number = shift->mailbox->tail++;
    return runs_now
               ? wait_at_head(shift, error)
               : mailroom_put(replay->mailroom, slot_at(shift, number), &replay->letter, error);
}

struct effort {
    size_t letters, bytes;
};

static bool is_spent(const struct shift *shift, const struct effort *effort)
{
    return effort->letters >= RESUMING_MAX_LETTERS || effort->bytes >= RESUMING_MAX_BYTES ||
           !mailroom_can_plan(shift->own->replay.mailroom);
}

static bool handle_head(struct shift *shift, struct effort *effort, struct error *error)
{
    struct replay *replay = &shift->own->replay;
    struct mail_slot *slot = slot_at(shift, shift->mailbox->head);
    TRY(replay_load(replay, slot, error));
    struct reader bytes = reader_of(replay->letter.input);
    struct handler_input input = {.order = ORDER_OF_TIMERS, .most_cleared = UINT64_MAX};
    if (reader_left(&bytes)) {
        input.is_retraction = reader_byte(&bytes);
        input.image = reader_slice(&bytes, reader_left(&bytes));
    }
    effort->letters++;
    effort->bytes += replay->letter.stored_bytes;
    shift->last_order = ORDER_OF_TIMERS;
    TRY(shift_handle(shift, &input, error));
    if (replay->verdict != REPLAY_GOES_ON)
        return wait_at_head(shift, error);
    shift->mailbox->head++;
    return mailroom_remove(replay->mailroom, slot, &replay->letter, error);
}

static bool resume_key(struct shift *shift, struct mailbox *box, struct effort *effort,
                       struct error *error)
{
    const struct replay *replay = &shift->own->replay;
    struct slice bytes = {arena_copy(&shift->lane->work, box->key), box->key.size};
    if (!bytes.data)
        return FAIL_MEMORY(error);
    struct state_key key = state_key_of(shift->own->state.first_space + KEYS_SPACE, bytes);
    TRY(shift_load_key(shift, &key, error));
    do
        TRY(shift_tidy_key(shift, &key, error) && handle_head(shift, effort, error));
    while (replay->verdict == REPLAY_GOES_ON && box->head < box->tail && !is_spent(shift, effort));
    if (box->head == box->tail) {
        mailboxes_remove(boxes_of(shift), box);
        shift->mailbox = NULL;
    } else if (replay->verdict == REPLAY_GOES_ON) {
        mailboxes_wake(boxes_of(shift), box);
    }
    return shift_save_key(shift, &key, error);
}

bool shift_resume(struct shift *shift, struct error *error)
{
    struct effort effort = {0};
    for (struct mailbox *box;
         !is_spent(shift, &effort) && (box = mailboxes_take_woken(boxes_of(shift)));)
        TRY(box->difference || resume_key(shift, box, &effort, error));
    return true;
}

static void lower_hold(void *hold_us, struct mailbox *box)
{
    *(int64_t *)hold_us = MIN(*(int64_t *)hold_us, box->hold_us);
}

int64_t handler_find_hold_us(const struct handler *handler)
{
    int64_t hold_us = INT64_MAX;
    for (size_t shard = 0; handler->config.mailroom->letters && shard < SHARD_COUNT; shard++)
        mailboxes_visit(&handler->mailboxes[shard], lower_hold, &hold_us);
    return hold_us;
}

static bool restore(struct mailroom *mailroom, size_t shard, struct slice key, uint64_t number,
                    struct error *error)
{
    struct handler *handler = (struct handler *)mailroom->stage;
    struct mailboxes *boxes = &handler->mailboxes[shard];
    struct mailbox *box = mailboxes_find(boxes, key);
    TRY(box || (box = mailboxes_add(boxes, key, number, error)));
    mailboxes_wake(boxes, box);
    handler->held_us = INT64_MIN;
    return box->tail++ == number || fail_undecodable(error);
}

static bool wake(struct mailroom *mailroom, size_t shard, struct slice key, uint64_t number,
                 struct error *error)
{
    (void)number;
    struct mailboxes *boxes = &((struct handler *)mailroom->stage)->mailboxes[shard];
    struct mailbox *box = mailboxes_find(boxes, key);
    if (box)
        mailboxes_wake(boxes, box);
    return box || fail_undecodable(error);
}

const struct mailroom_type handler_mailroom_type = {restore, wake};

/* Parked keys */

static void keep_oldest(void *context, struct mailbox *box)
{
    const struct difference **oldest = context;
    if (box->difference && (!*oldest || box->difference->since_us < (*oldest)->since_us))
        *oldest = box->difference;
}

const struct difference *handler_oldest_difference(const struct stage *stage)
{
    const struct difference *oldest = NULL;
    for (size_t shard = 0; shard < SHARD_COUNT; shard++)
        mailboxes_visit(&((const struct handler *)stage)->mailboxes[shard], keep_oldest, &oldest);
    return oldest;
}

struct unparking {
    struct shift shift;
    struct decision decision;
    bool ok;
    struct error *error;
};

static bool unpark(struct shift *shift, bool skips, struct error *error)
{
    struct mailbox *box = shift->mailbox;
    struct replay *replay = &shift->own->replay;
    struct letter *letter = &replay->letter;
    struct mail_slot *slot = slot_at(shift, box->head);
    TRY(replay_load(replay, slot, error));
    letter_remove_calls(
        letter, letter_place_of(letter, box->difference->turn, box->difference->index), SIZE_MAX);
    letter->generation++;
    letter->is_skipped = skips;
    free(box->difference);
    box->difference = NULL;
    replay->mailroom->parked_keys--;
    replay->mailroom->has_work = true;
    mailboxes_wake(boxes_of(shift), box);
    return mailroom_put(replay->mailroom, slot, letter, error);
}

static void unpark_if_named(void *context, struct mailbox *box)
{
    struct unparking *unparking = context;
    struct input_id named = unparking->decision.input;
    const struct difference *difference = box->difference;
    unparking->shift.mailbox = box;
    if (unparking->ok && difference &&
        (!named.run ||
         (named.run == difference->input.run && named.number == difference->input.number)))
        unparking->ok = unpark(&unparking->shift, unparking->decision.skips, unparking->error);
}

bool handler_unpark(struct stage *stage, struct store *store, struct decision decision,
                    struct error *error)
{
    struct handler *handler = (struct handler *)stage;
    struct unparking unparking = {{handler, .own = handler->lanes}, decision, true, error};
    for (size_t shard = 0; shard < SHARD_COUNT; shard++) {
        unparking.shift.shard = store_shard(store, shard);
        mailboxes_visit(&handler->mailboxes[shard], unpark_if_named, &unparking);
    }
    return unparking.ok;
}
