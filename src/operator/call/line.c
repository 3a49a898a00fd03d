#include "operator/call/line.h"

#include "base/clock.h"
#include "base/failpoint.h"
#include "base/hash.h"
#include "operator/call/crew.h"
#include "operator/call/http.h"
#include "operator/call/trouble.h"

#include <stdlib.h>

#define FIRST_PAUSE_MS INT64_C(100)
#define LONGEST_PAUSE_MS INT64_C(30000)
#define LONGEST_RETRY_AFTER_MS (INT64_C(60) * 60 * 1000)
#define KEPT_REPLY_BYTES (16 * KIB)

struct line {
    const struct callee *callee;
    struct line_commons *commons;
    struct crew *crew;
    struct http_client *client;

    struct call_queue waiting;
    struct errand_queue free, noted, due, refused;
    int64_t next_due_ms;                  /* of the paused slots */
    double next_send_ms;                  /* by the rate limit and Retry-After */
    int64_t held_since_ms, held_until_ms; /* by Retry-After */

    struct trouble trouble;

    size_t slot_count; /* that have ever been used */
    struct slot slots[];
};

struct line *line_create(const struct callee *callee, struct line_commons *commons,
                         struct error *error)
{
    struct line *line = calloc(1, sizeof *line + callee->concurrency * sizeof *line->slots);
    if (!line)
        return FAIL_MEMORY_NULL(error);
    line->callee = callee;
    line->commons = commons;
    line->next_due_ms = INT64_MAX;
    return line;
}

void line_destroy(struct line *line)
{
    if (!line)
        return;
    crew_destroy(line->crew);
    http_client_destroy(line->client);
    for (size_t i = 0; i < line->slot_count; i++) {
        assert(line->slots[i].phase == SLOT_FREE);
        buffer_free(&line->slots[i].errand.attempt.reply);
    }
    call_queue_free(&line->waiting);
    free(line);
}

void line_add(struct line *line, struct pending_call *call)
{
    call_queue_push(&line->waiting, call);
}

/* Slots */

static struct slot *slot_of(struct errand *errand)
{
    return (struct slot *)errand;
}

static void write_note(struct line *line, const struct slot *slot, enum call_state state)
{
    struct call_note note = {
        .address = slot->call->address,
        .call = {.id = slot->call->id,
                 .state = state,
                 .run = line->commons->run,
                 .function = slice_of(line->callee->name),
                 .request = slot->call->request},
    };
    if (call_has_ended(state)) {
        note.call.status = slot->errand.attempt.status;
        note.call.reply = buffer_slice(&slot->errand.attempt.reply);
        note.fingerprint = call_fingerprint(&note.call);
    }
    note_batch_add(&line->commons->notes, &note);
    line->commons->note_count++;
}

static void vacate(struct line *line, struct slot *slot)
{
    line->commons->freed_bytes += pending_call_bytes(slot->call);
    line->commons->in_slots--;
    free(slot->call);
    buffer_free(&slot->send_reason);
    buffer_free(&slot->inquiry_reason);
    if (slot->errand.attempt.reply.capacity > KEPT_REPLY_BYTES)
        buffer_free(&slot->errand.attempt.reply);
    *slot = (struct slot){.errand.attempt.reply = slot->errand.attempt.reply};
    errand_push(&line->free, &slot->errand);
}

void line_fill(struct line *line, size_t room_bytes)
{
    while (line->waiting.first && line->commons->notes.bytes.size <= room_bytes &&
           (line->free.first || line->slot_count < line->callee->concurrency)) {
        struct slot *slot =
            line->free.first ? slot_of(errand_pop(&line->free)) : &line->slots[line->slot_count++];
        slot->call = call_queue_pop(&line->waiting);
        slot->phase = SLOT_QUEUED;
        write_note(line, slot, CALL_STARTED);
        slot->note = line->commons->note_count;
        line->commons->in_slots++;
        errand_push(&line->noted, &slot->errand);
    }
}

void line_wind_down(struct line *line)
{
    line->noted = line->due = (struct errand_queue){0};
    for (struct slot *slot = line->slots; slot < line->slots + line->slot_count; slot++) {
        if (slot->phase == SLOT_FREE || slot->phase == SLOT_UNDER_WAY)
            continue;
        if (!slot->call->may_have_run)
            write_note(line, slot, CALL_PLANNED);
        vacate(line, slot);
    }
}

/* Sending */

static bool hand_over(struct line *line, struct errand *errand, struct error *error)
{
    struct line_commons *commons = line->commons;
    if (line->callee->code.run)
        return (line->crew || (line->crew = crew_create(line->callee, commons->bell, error))) &&
               crew_send(line->crew, errand, error);
    TRY(commons->connections.is_open ||
        connections_open(&commons->connections, commons->most_connections, error));
    return (line->client ||
            (line->client = http_client_create(line->callee, &commons->connections, error))) &&
           http_send(line->client, errand, error);
}

static void start_attempt(struct line *line, struct slot *slot, int64_t now_ms)
{
    struct errand *errand = &slot->errand;
    buffer_clear(&errand->attempt.reply);
    *errand = (struct errand){
        .attempt = {
            .key = call_uuid(slot->call->id, UUID_FOR_IDEMPOTENCY),
            .is_inquiry = slot->call->may_have_run && callee_has_reconciler(line->callee),
            .request = slot->call->request,
            .outcome = ATTEMPT_UNKNOWN,
            .reply = errand->attempt.reply,
        }};
    slot->sends += !errand->attempt.is_inquiry;
    slot->phase = SLOT_UNDER_WAY;
    slot->sent_ms = now_ms;
    line->commons->under_way++;
    struct error error;
    if (!hand_over(line, errand, &error)) {
        buffer_put_string(errand_fail_unsent(errand), error.message);
        errand_push(&line->refused, errand);
    }
}

static void end_pauses(struct line *line, int64_t now_ms)
{
    line->next_due_ms = INT64_MAX;
    for (struct slot *slot = line->slots; slot < line->slots + line->slot_count; slot++) {
        if (slot->phase == SLOT_PAUSED && slot->due_ms <= now_ms) {
            slot->phase = SLOT_QUEUED;
            errand_push(&line->due, &slot->errand);
        } else if (slot->phase == SLOT_PAUSED) {
            line->next_due_ms = MIN(line->next_due_ms, slot->due_ms);
        }
    }
}

/* Only the lateness that comes from the timer's granularity is made up for. */
static void keep_pace(struct line *line, int64_t now_ms)
{
    if (!line->callee->rate_per_second)
        return;
    if (line->next_send_ms < (double)(now_ms - 1))
        line->next_send_ms = (double)now_ms;
    line->next_send_ms += 1000 / line->callee->rate_per_second;
}

int64_t line_send(struct line *line, uint64_t durable_notes)
{
    int64_t now_ms = clock_steady_ms();
    if (line->next_due_ms <= now_ms)
        end_pauses(line, now_ms);
    while (line->noted.first && slot_of(line->noted.first)->note <= durable_notes)
        errand_push(&line->due, errand_pop(&line->noted));
    while (line->due.first && (int64_t)line->next_send_ms <= now_ms) {
        start_attempt(line, slot_of(errand_pop(&line->due)), now_ms);
        keep_pace(line, now_ms);
    }
    return line->due.first ? MIN(line->next_due_ms, (int64_t)line->next_send_ms)
                           : line->next_due_ms;
}

/* Outcomes */

static void end_call(struct line *line, struct slot *slot, enum call_state state)
{
    write_note(line, slot, state);
    vacate(line, slot);
}

static void pause_call(struct line *line, struct slot *slot, int64_t now_ms)
{
    const struct attempt *attempt = &slot->errand.attempt;
    uint32_t failures = slot->sends + slot->vain_inquiries;
    int64_t longest_ms = MIN(FIRST_PAUSE_MS << MIN(MAX(failures, 1) - 1, 16), LONGEST_PAUSE_MS);
    uint64_t chance = hash_seeded(slice_of(attempt->key.text), line->commons->run + failures);
    int64_t pause_ms = longest_ms - (int64_t)(chance % (uint64_t)(longest_ms / 2));
    /* The clock's reading is up to a millisecond old. */
    slot->due_ms = now_ms + 1 + MAX(pause_ms, attempt->retry_after_ms);
    slot->phase = SLOT_PAUSED;
    line->next_due_ms = MIN(line->next_due_ms, slot->due_ms);
}

static void give_up(struct line *line, struct slot *slot)
{
    struct attempt *attempt = &slot->errand.attempt;
    struct buffer *reason = errand_fail(&slot->errand, ATTEMPT_FAILED);
    if (attempt->is_inquiry && slot->call->may_have_run) {
        buffer_printf(reason,
                      "the outcome is unknown, and the reconciler did not tell in %u %s: %.*s",
                      slot->vain_inquiries, slot->vain_inquiries == 1 ? "attempt" : "attempts",
                      SLICE_ARGS(buffer_slice(&slot->inquiry_reason)));
    } else {
        attempt->status = slot->send_status;
        buffer_put_slice(reason, buffer_slice(&slot->send_reason));
        if (slot->sends > 1)
            buffer_printf(reason, ", in the last of %u attempts", slot->sends);
    }
    end_call(line, slot, slot->call->may_have_run ? CALL_LOST : CALL_FAILED);
}

static void hold_line(struct line *line, int64_t now_ms, int64_t until_ms)
{
    if (line->held_until_ms <= now_ms)
        line->held_since_ms = now_ms;
    line->held_until_ms = MAX(line->held_until_ms, until_ms);
    line->next_send_ms = MAX(line->next_send_ms, (double)until_ms);
}

static void remember_failure(struct line *line, struct slot *slot, int64_t now_ms)
{
    struct attempt *attempt = &slot->errand.attempt;
    struct buffer *reason = attempt->is_inquiry ? &slot->inquiry_reason : &slot->send_reason;
    buffer_clear(reason);
    if (attempt->is_inquiry && attempt->outcome == ATTEMPT_NOT_RUN)
        return;
    buffer_put_slice(reason, buffer_slice(&attempt->reply));
    if (attempt->reply.capacity > KEPT_REPLY_BYTES)
        buffer_free(&attempt->reply);
    if (slot->cause.outcome == ATTEMPT_DONE)
        slot->failing_since_ms = now_ms;
    slot->cause = (struct cause){attempt->outcome, attempt->status};
    slot->send_status = attempt->is_inquiry ? slot->send_status : attempt->status;
    slot->vain_inquiries += attempt->is_inquiry;
    attempt->retry_after_ms = MIN(attempt->retry_after_ms, LONGEST_RETRY_AFTER_MS);
    if (attempt->retry_after_ms > 0 && (attempt->status == 429 || attempt->status == 503))
        hold_line(line, now_ms, now_ms + 1 + attempt->retry_after_ms);
}

static void follow_failure(struct line *line, struct slot *slot)
{
    const struct attempt *attempt = &slot->errand.attempt;
    struct pending_call *call = slot->call;
    int64_t now_ms = clock_steady_ms();
    remember_failure(line, slot, now_ms);
    /* Only a reconciler speaks for the attempts before. */
    call->may_have_run =
        attempt->outcome == ATTEMPT_UNKNOWN || (call->may_have_run && !attempt->is_inquiry);
    bool asks_next = call->may_have_run && callee_has_reconciler(line->callee);
    bool is_spent = (asks_next ? slot->vain_inquiries : slot->sends) >= line->callee->max_attempts;
    /* An attempt that the stop itself may have broken off is no ground to fail the call. */
    if (line->commons->is_winding_down) {
        slot->phase = SLOT_QUEUED;
    } else if (is_spent) {
        give_up(line, slot);
    } else if (attempt->is_inquiry && !asks_next) {
        slot->phase = SLOT_QUEUED;
        errand_push(&line->due, &slot->errand);
    } else {
        pause_call(line, slot, now_ms);
    }
}

static void follow_outcome(struct line *line, struct slot *slot)
{
    struct errand *errand = &slot->errand;
    const struct attempt *attempt = &errand->attempt;
    struct error error;
    line->commons->under_way--;
    if ((attempt->outcome == ATTEMPT_DONE || attempt->outcome == ATTEMPT_FAILED) &&
        !failpoint("call_answered", &error))
        buffer_put_string(errand_fail(errand, ATTEMPT_UNKNOWN), error.message);
    if (attempt->outcome == ATTEMPT_DONE)
        end_call(line, slot, CALL_DONE);
    else if (attempt->outcome != ATTEMPT_FAILED)
        follow_failure(line, slot);
    else if (errand->is_lost || (slot->call->may_have_run && !attempt->is_inquiry))
        end_call(line, slot, CALL_LOST);
    else
        end_call(line, slot, CALL_FAILED);
}

bool line_collect(struct line *line)
{
    struct errand_queue queues[] = {
        line->refused,
        line->crew ? crew_collect(line->crew) : (struct errand_queue){0},
        line->client ? http_collect(line->client) : (struct errand_queue){0},
    };
    line->refused = (struct errand_queue){0};
    bool has_any = false;
    for (size_t i = 0; i < COUNT_OF(queues); i++)
        for (; queues[i].first; has_any = true)
            follow_outcome(line, slot_of(errand_pop(&queues[i])));
    return has_any;
}

void line_abandon(struct line *line, const char *reason)
{
    if (line->client)
        http_abandon(line->client, reason);
}

const struct error *line_trouble(struct line *line)
{
    int64_t now_ms = clock_steady_ms();
    int64_t held_ms =
        line->due.first && now_ms < line->held_until_ms ? now_ms - line->held_since_ms : 0;
    return trouble_review(&line->trouble, line->callee, line->slots, line->slot_count, held_ms,
                          now_ms);
}
