/* The stage's letters are numbered in the order of their rows, in one mailbox for each slot. All
 * their calls go out side by side. A letter leaves when its call has ended and, if order matters,
 * all before it have left. */
#include "operator/call/call_stage.h"

#include "operator/call/call_output.h"
#include "operator/call/replies.h"

#include <stdlib.h>

/* Past either, a step leaves the letters after the current group for the next. */
#define STEP_MAX_LETTERS ((size_t)16384)
#define STEP_MAX_BYTES (8 * MIB)

/* A letter's number starts with its slot. */
#define SLOT_SHIFT 56

/* Numbers of letters. Those below `checked` need no more, and those below `complete` are whole
 * groups of such. */
struct queue {
    uint64_t head, complete, checked, tail;
};

struct call_stage {
    struct stage stage;
    const struct plan *plan;
    struct mailroom *mailroom;
    const struct callee *callee;
    struct clocks clocks;
    struct stage *relay;
    int64_t relayed_us, held_us;
    bool is_watched;
    struct row_changes *lanes;

    struct queue queues[MAX_SLOTS];
    struct buffer woken; /* the numbers of letters to look at */

    struct mail_slot slot;
    struct letter letter;
};

/* Resuming letters in one step. */
struct resuming {
    struct call_stage *self;
    struct call_output output;
    uint64_t order;
    size_t letters, bytes;
};

static bool keeps_order(const struct call_stage *self)
{
    return self->stage.needs_order || self->stage.shows_order || self->is_watched;
}

static void select_slot(struct call_stage *self, struct store *store, uint64_t number)
{
    const struct mailroom *mailroom = self->mailroom;
    size_t shard = shard_in_slot(number >> SLOT_SHIFT, mailroom->board->slot_count,
                                 mailroom->space + mailroom->number);
    mail_slot_select(&self->slot, self->mailroom, store_shard(store, shard), slice_of(""), number);
}

static bool get_letter(struct call_stage *self, struct store *store, uint64_t number,
                       struct error *error)
{
    select_slot(self, store, number);
    return mailroom_get(self->mailroom, &self->slot, &self->letter, error);
}

static bool wake(struct mailroom *mailroom, size_t shard, struct slice box, uint64_t number,
                 struct error *error)
{
    (void)shard, (void)box;
    struct call_stage *self = (struct call_stage *)mailroom->stage;
    buffer_put_u64(&self->woken, number);
    mailroom->has_work = true;
    return buffer_check(&self->woken, error);
}

static bool restore(struct mailroom *mailroom, size_t shard, struct slice box, uint64_t number,
                    struct error *error)
{
    struct queue *queue = &((struct call_stage *)mailroom->stage)->queues[number >> SLOT_SHIFT];
    if (queue->head == queue->tail)
        queue->head = queue->complete = queue->checked = number;
    queue->tail = number + 1;
    return wake(mailroom, shard, box, number, error);
}

/* Taking rows in */

static bool accept(struct stage *stage, struct lane *lane, const struct delivery *delivery,
                   struct error *error)
{
    struct call_stage *self = (struct call_stage *)stage;
    struct row_changes *changes = &self->lanes[lane->index];
    TRY(row_changes_add(changes, self->plan, lane, delivery, error));
    stage->inboxes[lane->index].other_bytes = changes->arena.used_bytes + changes->list.size;
    return true;
}

static bool take_spare(struct call_stage *self, struct store *store, struct arena *arena,
                       struct call_record *call, struct error *error)
{
    struct switchboard *board = self->mailroom->board;
    struct slice reply;
    struct value value;
    TRY(spares_take(board, store, self->mailroom->relation->name, call, arena, &reply, error));
    if (!reply.data)
        return true;
    /* A lack of memory must not pass for a misfit, since the call would then be made again. */
    if (board->spares->must_fit &&
        !reply_convert(reply, self->plan->call.function->result, arena, &value, error))
        return error->kind != ERROR_MEMORY;
    call->state = CALL_DONE;
    call->reply = reply;
    return true;
}

static bool plan_call(struct call_stage *self, struct store *store, struct lane *lane,
                      struct slice request, struct error *error)
{
    struct call_record call = {
        .id.input = self->letter.id,
        .run = self->mailroom->board->run,
        .function = slice_of(self->callee->name),
        .request = request,
    };
    TRY(take_spare(self, store, &lane->brief, &call, error));
    if (request.size > REQUEST_MAX_BYTES) {
        call.state = CALL_FAILED;
        call.reply = slice_of("the request is longer than 16 MiB");
    }
    TRY(call_has_ended(call.state) ||
        mailroom_submit(self->mailroom, &self->slot, self->callee, &call, error));
    return letter_set_call(&self->letter, &call, error);
}

static bool is_ready(const struct call_stage *self)
{
    const struct call_record *call = letter_call_at(&self->letter, 0);
    return !call || call->state == CALL_DONE ||
           (call_has_ended(call->state) && self->callee->skips_failures);
}

static bool post(struct call_stage *self, struct store *store, struct lane *lane,
                 const struct row_change *change, struct error *error)
{
    struct letter *letter = &self->letter;
    arena_reset(&lane->brief);
    buffer_clear(&lane->image);
    row_change_write(change, &lane->image);
    letter_reset(letter, 0, clocks_watermark(&self->clocks, &change->order));
    letter->input = buffer_slice(&lane->image);
    mailroom_identify(self->mailroom, letter);
    uint64_t number = self->queues[change->slot].tail++;
    select_slot(self, store, number);
    TRY(buffer_check(&lane->image, error) &&
        (!row_change_needs_call(change) ||
         plan_call(self, store, lane, change->come.request, error)));
    bool awaits_note = letter_call_at(letter, 0) && !letter_result_count(letter);
    return mailroom_put(self->mailroom, &self->slot, letter, error) &&
           (awaits_note || wake(self->mailroom, 0, NO_VALUE, number, error));
}

static bool post_all(struct call_stage *self, struct store *store, struct lane *lane,
                     struct error *error)
{
    TRY(row_changes_gather(self->lanes, self->stage.config.lane_count, self->plan, error));
    const struct buffer *list = &self->lanes->list;
    for (size_t i = 0; i < BUFFER_COUNT(list, struct row_change); i++)
        TRY(post(self, store, lane, &BUFFER_ITEMS(list, struct row_change)[i], error));
    return true;
}

/* Letting them go */

static bool has_room(const struct resuming *resuming)
{
    return resuming->letters < STEP_MAX_LETTERS && resuming->bytes < STEP_MAX_BYTES;
}

static bool fetch(struct resuming *resuming, uint64_t number, struct error *error)
{
    TRY(get_letter(resuming->self, resuming->output.store, number, error));
    resuming->letters++;
    resuming->bytes += resuming->self->letter.stored_bytes;
    return true;
}

static bool deliver(struct resuming *resuming, struct error *error)
{
    struct call_stage *self = resuming->self;
    const struct call_record *call = letter_call_at(&self->letter, 0);
    struct row_change change;
    TRY(row_change_read(self->letter.input, &change, error) &&
        call_output_enter_slot_of(&resuming->output, self->slot.shard->number, error) &&
        call_output_add(&resuming->output, &change, call, resuming->order, error));
    if (self->is_watched && change.ends_group)
        TRY(watermark_relay_row(self->relay, self->letter.watermark_us, error));
    if (call)
        self->mailroom->has_used_result = true;
    resuming->order += change.ends_group;
    return mailroom_remove(self->mailroom, &self->slot, &self->letter, error);
}

/* For a call that has failed, or that an earlier run has left unfinished. */
static bool attend_to_call(struct call_stage *self, struct call_record *call, struct error *error)
{
    struct mailroom *mailroom = self->mailroom;
    bool is_possible = call->request.size <= REQUEST_MAX_BYTES;
    if (call_has_ended(call->state) &&
        !(is_possible && mailroom_renew(mailroom, self->callee, call))) {
        struct error reason;
        call_describe_failure(mailroom->relation, call, &reason);
        mailroom_halt(mailroom, reason.message);
        return true;
    }
    return call->run == mailroom->board->run ||
           (mailroom_submit(mailroom, &self->slot, self->callee, call, error) &&
            mailroom_put(mailroom, &self->slot, &self->letter, error));
}

static bool look_at_woken(struct resuming *resuming, bool is_ordered, struct error *error)
{
    struct call_stage *self = resuming->self;
    struct reader woken = reader_of(buffer_slice(&self->woken));
    while (reader_left(&woken) && has_room(resuming)) {
        TRY(fetch(resuming, reader_u64(&woken), error));
        if (!is_ready(self))
            TRY(attend_to_call(self, letter_call_at(&self->letter, 0), error));
        else if (!is_ordered && self->letter.is_stored)
            TRY(deliver(resuming, error));
    }
    self->woken.size = reader_left(&woken);
    if (self->woken.size)
        memmove(self->woken.data, woken.next, self->woken.size);
    return true;
}

/* Stops at the end of a group, or at a letter that must wait. */
static bool find_complete(struct resuming *resuming, struct queue *queue, struct error *error)
{
    struct call_stage *self = resuming->self;
    while (queue->head == queue->complete && queue->checked < queue->tail && has_room(resuming)) {
        struct row_change change = {.ends_group = true};
        TRY(fetch(resuming, queue->checked, error));
        if (!is_ready(self))
            break;
        TRY(!self->letter.is_stored || row_change_read(self->letter.input, &change, error));
        queue->checked++;
        queue->complete = change.ends_group ? queue->checked : queue->complete;
    }
    return true;
}

static bool deliver_in_order(struct resuming *resuming, struct queue *queue, struct error *error)
{
    struct call_stage *self = resuming->self;
    for (;;) {
        TRY(find_complete(resuming, queue, error));
        if (queue->head == queue->complete)
            return true;
        for (; queue->head < queue->complete; queue->head++)
            TRY(get_letter(self, resuming->output.store, queue->head, error) &&
                (!self->letter.is_stored || deliver(resuming, error)));
    }
}

static bool resume(struct call_stage *self, struct store *store, struct lane *lane,
                   struct error *error)
{
    struct resuming resuming = {
        self, .output = {self->mailroom, self->plan, self->callee, store, .lane = lane}};
    bool is_ordered = keeps_order(self);
    arena_reset(&lane->work);
    TRY(look_at_woken(&resuming, is_ordered, error));
    for (size_t slot = 0; is_ordered && slot < lane->slot_count; slot++)
        TRY(deliver_in_order(&resuming, &self->queues[slot], error));
    self->mailroom->has_work = !has_room(&resuming);
    return call_output_flush(&resuming.output, error);
}

static bool relay_watermark(struct call_stage *self, struct store *store, struct error *error)
{
    self->held_us = INT64_MAX;
    for (size_t slot = 0; slot < self->mailroom->board->slot_count; slot++) {
        if (self->queues[slot].head == self->queues[slot].tail)
            continue;
        TRY(get_letter(self, store, self->queues[slot].head, error));
        self->held_us =
            MIN(self->held_us, self->letter.is_stored ? self->letter.watermark_us : NO_WATERMARK);
    }
    watermark_relay_until(self->relay, self->held_us < INT64_MAX
                                           ? self->held_us
                                           : clocks_watermark(&self->clocks, NULL));
    return true;
}

static int64_t hold_us(const struct stage *stage)
{
    return ((const struct call_stage *)stage)->held_us;
}

static bool finish(struct stage *stage, struct store *store, struct pool *pool, struct lane *lanes,
                   struct error *error)
{
    (void)pool;
    struct call_stage *self = (struct call_stage *)stage;
    return post_all(self, store, lanes, error) &&
           (!self->mailroom->is_resuming || resume(self, store, lanes, error)) &&
           (!self->is_watched || relay_watermark(self, store, error));
}

/* An idle source's watermark moves between steps. */
static int64_t due_us(const struct stage *stage)
{
    const struct call_stage *self = (const struct call_stage *)stage;
    bool is_behind = self->is_watched && self->held_us == INT64_MAX &&
                     clocks_watermark(&self->clocks, NULL) > self->relayed_us;
    return is_behind ? INT64_MIN : INT64_MAX;
}

static void forget(struct stage *stage, size_t lane)
{
    struct call_stage *self = (struct call_stage *)stage;
    row_changes_clear(&self->lanes[lane]);
    if (self->relay)
        self->relay->type->forget(self->relay, 0);
}

struct stage *call_stage_relay(struct stage *stage)
{
    return ((struct call_stage *)stage)->relay;
}

void call_stage_watch(struct stage *stage)
{
    struct call_stage *self = (struct call_stage *)stage;
    self->is_watched = self->relay != NULL;
}

static void destroy(struct stage *stage)
{
    struct call_stage *self = (struct call_stage *)stage;
    for (size_t lane = 0; self->lanes && lane < stage->config.lane_count; lane++)
        row_changes_free(&self->lanes[lane]);
    free(self->lanes);
    stage_destroy(self->relay);
    buffer_free(&self->woken);
    buffer_free(&self->letter.calls);
    mail_slot_free(&self->slot);
}

struct stage *call_stage_create(const struct plan *plan, struct mailroom *mailroom,
                                struct clocks clocks, const struct stage_config *config,
                                struct error *error)
{
    static const struct mailroom_type mailroom_type = {restore, wake};
    static const struct stage_type type = {.accept = accept,
                                           .finish = finish,
                                           .forget = forget,
                                           .due_us = due_us,
                                           .hold_us = hold_us,
                                           .destroy = destroy,
                                           .passes_order_on = true};
    struct call_stage *self = stage_create(&type, sizeof *self, config, error);
    if (!self)
        return NULL;
    self->stage.needs_order = plan->changing;
    self->plan = plan;
    self->mailroom = mailroom;
    self->callee = callee_named(mailroom->board->callees, slice_of(plan->call.function->name));
    self->clocks = clocks;
    if (mailroom->board->is_in_cluster)
        self->clocks.shared_us = &self->stage.time.received_us;
    self->relayed_us = self->held_us = NO_WATERMARK;
    for (uint64_t slot = 0; slot < MAX_SLOTS; slot++) {
        uint64_t first = slot << SLOT_SHIFT;
        self->queues[slot] = (struct queue){first, first, first, first};
    }
    mailroom->type = &mailroom_type;
    mailroom->stage = &self->stage;
    mailroom->plan = plan;
    size_t lane_bytes = config->lane_count * sizeof *self->lanes;
    if ((self->lanes = aligned_alloc(_Alignof(struct row_changes), lane_bytes)))
        memset(self->lanes, 0, lane_bytes);
    if ((self->lanes || FAIL_MEMORY(error)) &&
        (!clocks.watermark_count ||
         (self->relay = watermark_create_relay(&self->relayed_us, error))))
        return &self->stage;
    stage_destroy(&self->stage);
    return NULL;
}
