/* A call that has not ended, and the slot in which it makes its attempts. */
#pragma once

#include "operator/call/errand.h"

#include <stdlib.h>

/* One allocation, which the slices point into. */
struct pending_call {
    struct pending_call *next;
    const struct callee *callee;
    struct call_id id;
    struct address address;
    struct slice request;
    bool may_have_run;
};

static inline size_t pending_call_bytes(const struct pending_call *call)
{
    return sizeof *call + call->address.key.size + call->request.size + 1;
}

/* First in, first out. A zeroed queue is empty. */
struct call_queue {
    struct pending_call *first, *last;
};

static inline void call_queue_push(struct call_queue *queue, struct pending_call *call)
{
    call->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = call;
    queue->last = call;
}

static inline struct pending_call *call_queue_pop(struct call_queue *queue)
{
    struct pending_call *call = queue->first;
    if (call)
        queue->first = call->next;
    return call;
}

static inline void call_queue_free(struct call_queue *queue)
{
    while (queue->first)
        free(call_queue_pop(queue));
}

enum slot_phase {
    SLOT_FREE,
    SLOT_QUEUED, /* for its note to be durable, or for its turn */
    SLOT_PAUSED,
    SLOT_UNDER_WAY, /* the errand belongs to whoever runs it */
};

/* Troubles with equal causes share a message. */
struct cause {
    enum attempt_outcome outcome; /* ATTEMPT_DONE if nothing has failed */
    uint32_t status;
};

struct slot {
    struct errand errand; /* first, so that a queue of errands is one of slots */
    enum slot_phase phase;
    struct pending_call *call;
    uint64_t note; /* the number of the one that says it has started */
    uint32_t sends, vain_inquiries;
    int64_t sent_ms, due_ms, failing_since_ms;
    struct cause cause;   /* of the last failure */
    uint32_t send_status; /* of the last send that failed */
    struct buffer send_reason, inquiry_reason;
};
