/* An attempt on its way to whoever runs it, and back. */
#pragma once

#include "operator/call/callee.h"

struct errand {
    struct attempt attempt; /* unless it is done, it comes back with a reason of one line */
    bool is_lost;           /* it failed for good, but not in a way that rules out an effect */
    struct errand *next;
};

/* First in, first out. A zeroed queue is empty. */
struct errand_queue {
    struct errand *first, *last;
};

static inline void errand_push(struct errand_queue *queue, struct errand *errand)
{
    errand->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = errand;
    queue->last = errand;
}

static inline struct errand *errand_pop(struct errand_queue *queue)
{
    struct errand *errand = queue->first;
    if (errand)
        queue->first = errand->next;
    return errand;
}

/* Sets the outcome, and gives the emptied buffer for its reason. */
static inline struct buffer *errand_fail(struct errand *errand, enum attempt_outcome outcome)
{
    errand->attempt.outcome = outcome;
    buffer_clear(&errand->attempt.reply);
    return &errand->attempt.reply;
}

/* For an attempt that never left. A question that was not asked leaves the outcome unknown. */
static inline struct buffer *errand_fail_unsent(struct errand *errand)
{
    return errand_fail(errand, errand->attempt.is_inquiry ? ATTEMPT_UNKNOWN : ATTEMPT_NOT_RUN);
}

static inline void errand_refuse_reply(struct errand *errand)
{
    errand->is_lost = true;
    buffer_printf(errand_fail(errand, ATTEMPT_FAILED), "the reply is larger than %zu MiB",
                  REPLY_MAX_BYTES / MIB);
}
