#include "operator/call/trouble.h"

#define TROUBLE_AFTER_MS 2000

/* Causes that are no failure. */
static const struct cause overdue = {ATTEMPT_DONE, 1}, held = {ATTEMPT_DONE, 2};

static bool is_same(struct cause a, struct cause b)
{
    return a.outcome == b.outcome && a.status == b.status;
}

static bool find_cause(const struct callee *callee, const struct slot *slot, int64_t now_ms,
                       struct cause *cause)
{
    bool is_overdue = callee->code.run && slot->phase == SLOT_UNDER_WAY &&
                      now_ms - slot->sent_ms > callee->timeout_ms;
    *cause = is_overdue ? overdue : slot->cause;
    return is_overdue ||
           (cause->outcome != ATTEMPT_DONE && now_ms - slot->failing_since_ms >= TROUBLE_AFTER_MS);
}

static void describe(struct trouble *trouble, const struct callee *callee, const struct slot *slot)
{
    struct error *error = &trouble->error;
    if (is_same(trouble->cause, overdue)) {
        error_set(error, ERROR_IO, "the function \"%s\" is running past its timeout", callee->name);
        error_set_hint(error,
                       "it cannot be interrupted; see what it waits for, or raise its timeout");
        return;
    }
    bool is_inquiry = slot->inquiry_reason.size > 0;
    struct slice reason = buffer_slice(is_inquiry ? &slot->inquiry_reason : &slot->send_reason);
    error_set(error, ERROR_IO, "%s \"%s\" keeps failing: %.*s",
              is_inquiry ? "the reconciler of" : "the function", callee->name, SLICE_ARGS(reason));
    error_set_hint(error, "check the service; Pawl tries each call up to max_attempts (%u) times",
                   callee->max_attempts);
}

const struct error *trouble_review(struct trouble *trouble, const struct callee *callee,
                                   const struct slot *slots, size_t count, int64_t held_ms,
                                   int64_t now_ms)
{
    const struct slot *troubled = NULL;
    struct cause cause;
    for (const struct slot *slot = slots; slot < slots + count; slot++) {
        if (!find_cause(callee, slot, now_ms, &cause))
            continue;
        if (is_same(cause, trouble->cause))
            return &trouble->error;
        troubled = slot;
    }
    if (troubled && find_cause(callee, troubled, now_ms, &trouble->cause)) {
        describe(trouble, callee, troubled);
    } else if (held_ms >= TROUBLE_AFTER_MS) {
        trouble->cause = held;
        error_set(&trouble->error, ERROR_IO,
                  "the function \"%s\" is paused, as its service asked with Retry-After",
                  callee->name);
        error_set_hint(&trouble->error, "wait, or give the function a lower rate_limit");
    } else {
        trouble->cause = (struct cause){0};
        return NULL;
    }
    return &trouble->error;
}
