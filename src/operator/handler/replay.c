#include "operator/handler/replay.h"

#include "operator/call/call_output.h"

/* How much of two long requests is shown before the first byte that differs. */
#define CONTEXT_BYTES ((size_t)60)

struct made_call {
    const struct callee *callee;
    bool is_caught;
};

static struct made_call *made_at(const struct replay *replay, size_t number)
{
    return number < BUFFER_COUNT(&replay->made, struct made_call)
               ? &BUFFER_ITEMS(&replay->made, struct made_call)[number]
               : NULL;
}

static struct call_record *record_of(const struct replay *replay, size_t number)
{
    return letter_find_call(&replay->letter, replay->letter.turn, (uint32_t)number);
}

void replay_free(struct replay *replay)
{
    buffer_free(&replay->letter.calls);
    buffer_free(&replay->made);
}

bool replay_load(struct replay *replay, struct mail_slot *slot, struct error *error)
{
    struct letter *letter = &replay->letter;
    TRY(mailroom_get(replay->mailroom, slot, letter, error) &&
        (letter->is_stored || fail_undecodable(error)));
    size_t kept = 0;
    const struct call_record *call;
    for (size_t i = 0; (call = letter_call_at(letter, i)); i++) {
        if (call->state != CALL_PLANNED || call->run == replay->mailroom->board->run)
            *letter_call_at(letter, kept++) = *call;
    }
    letter_remove_calls(letter, kept, SIZE_MAX);
    return true;
}

static size_t shared_start(struct slice a, struct slice b)
{
    size_t same = 0;
    while (same < MIN(a.size, b.size) && a.data[same] == b.data[same])
        same++;
    size_t start = same > 2 * CONTEXT_BYTES ? same - CONTEXT_BYTES : 0;
    while (start && (a.data[start] & 0xc0) == 0x80)
        start--;
    return start;
}

/* `made` is NULL if the code has returned without the call. */
static bool differ(struct replay *replay, const struct call_record *recorded,
                   const struct call_record *made)
{
    size_t start = made ? shared_start(recorded->request, made->request) : 0;
    const char *cut = start ? "..." : "";
    struct excerpt before =
        excerpt_of((struct slice){recorded->request.data + start, recorded->request.size - start});
    if (made)
        error_set(&replay->reason, ERROR_DATA, "call %u was %s(%s%s), and is now %s(%s%s)",
                  recorded->id.index + 1, recorded->function.data, cut, before.text,
                  made->function.data, cut,
                  excerpt_of((struct slice){made->request.data + start, made->request.size - start})
                      .text);
    else
        error_set(&replay->reason, ERROR_DATA, "call %u was %s(%s), and is no longer made",
                  recorded->id.index + 1, recorded->function.data, before.text);
    replay->differs_at = (size_t)(recorded - letter_call_at(&replay->letter, 0));
    replay->verdict = REPLAY_DIFFERS;
    return false;
}

bool replay_start(struct replay *replay, struct slice function, struct slice request,
                  struct arena *arena, size_t *number, struct error *error)
{
    struct letter *letter = &replay->letter;
    struct made_call made = {callee_named(replay->mailroom->board->callees, function), false};
    *number = BUFFER_COUNT(&replay->made, struct made_call);
    if (!made.callee)
        return FAIL(error, ERROR_DATA, "there is no function \"%s\"", excerpt_of(function).text);
    if (request.size > REQUEST_MAX_BYTES || *number == MAX_CALLS_IN_A_TURN)
        return FAIL(error, ERROR_DATA, "one input can make %d calls, with requests of 16 MiB",
                    MAX_CALLS_IN_A_TURN);
    buffer_append(&replay->made, &made, sizeof made);
    TRY(buffer_check(&replay->made, error));

    mailroom_identify(replay->mailroom, letter);
    struct call_record call = {
        .id = {letter->id, letter->turn, (uint32_t)*number, letter->generation},
        .function = slice_of(made.callee->name),
        .request = request,
    };
    const struct call_record *recorded = record_of(replay, *number);
    if (recorded)
        return (slice_equal(recorded->function, function) &&
                slice_equal(recorded->request, request)) ||
               differ(replay, recorded, &call);
    return ((call.request.data = arena_copy(arena, request)) || FAIL_MEMORY(error)) &&
           letter_set_call(letter, &call, error);
}

static bool await(struct replay *replay, size_t number)
{
    const struct made_call *made = made_at(replay, number);
    struct call_record *call = record_of(replay, number);
    if (call->state == CALL_DONE || (call_has_ended(call->state) && made->is_caught))
        return true;
    replay->verdict = REPLAY_WAITS;
    if (call_has_ended(call->state) && !mailroom_renew(replay->mailroom, made->callee, call)) {
        call_describe_failure(replay->mailroom->relation, call, &replay->reason);
        replay->verdict = made->callee->skips_failures ? REPLAY_REJECTS : REPLAY_HALTS;
    }
    return false;
}

bool replay_await(struct replay *replay, size_t number, bool catches_failure,
                  const struct call_record **call, struct error *error)
{
    if (!made_at(replay, number))
        return FAIL(error, ERROR_DATA, "no call with the number %zu has been started", number);
    made_at(replay, number)->is_caught |= catches_failure;
    *call = record_of(replay, number);
    return await(replay, number);
}

bool replay_rethrow(struct replay *replay, size_t number, struct error *error)
{
    const struct call_record *call;
    if (made_at(replay, number))
        made_at(replay, number)->is_caught = false;
    return replay_await(replay, number, false, &call, error);
}

struct uuid_text replay_uuid(struct replay *replay)
{
    struct letter *letter = &replay->letter;
    mailroom_identify(replay->mailroom, letter);
    return call_uuid((struct call_id){letter->id, letter->turn, replay->uuid_count++, 0},
                     UUID_FOR_HANDLER);
}

static void check_all_made(struct replay *replay, bool is_last_turn)
{
    const struct letter *letter = &replay->letter;
    size_t count = BUFFER_COUNT(&replay->made, struct made_call);
    const struct call_record *unmade =
        letter_call_at(letter, letter_place_of(letter, letter->turn, (uint32_t)count));
    if (unmade && (is_last_turn || unmade->id.turn == letter->turn))
        differ(replay, unmade, NULL);
}

void replay_conclude(struct replay *replay, bool is_last_turn)
{
    check_all_made(replay, is_last_turn);
    for (size_t number = 0; replay->verdict == REPLAY_GOES_ON && made_at(replay, number); number++)
        await(replay, number);
}

void replay_conclude_failure(struct replay *replay, bool is_last_turn, const struct error *failure)
{
    check_all_made(replay, is_last_turn);
    if (replay->verdict == REPLAY_DIFFERS)
        error_set_place(&replay->reason, "%s", excerpt_of(slice_of(failure->message)).text);
}

bool replay_submit(struct replay *replay, const struct mail_slot *slot, struct error *error)
{
    for (size_t number = 0; made_at(replay, number); number++) {
        struct call_record *call = record_of(replay, number);
        if (!call_has_ended(call->state) && call->run != replay->mailroom->board->run)
            TRY(mailroom_submit(replay->mailroom, slot, made_at(replay, number)->callee, call,
                                error));
    }
    return true;
}

void replay_next_turn(struct replay *replay)
{
    struct letter *letter = &replay->letter;
    size_t used = letter_place_of(letter, ++letter->turn, 0);
    letter->is_skipped = false;
    if (!used)
        return;
    letter_remove_calls(letter, 0, used);
    replay->mailroom->has_used_result = true;
}
