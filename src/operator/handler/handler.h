/* The stage that runs a user's code on each key's rows and timers, in order. */
#pragma once

#include "operator/clocks.h"
#include "operator/handler/key_state.h"
#include "operator/handler/mailboxes.h"
#include "operator/handler/replay.h"

/* One run of the user's code. Times are microseconds since 1970. */
struct invocation {
    struct key_state *state;
    struct replay *replay;
    struct value **input; /* a column of one for each; for a timer, only the key's are set */
    bool is_retraction;
    const struct timer *timer; /* NULL for a row */
    int64_t now_us, watermark_us;
    bool has_event_time;

    uint64_t order;
    struct buffer *emitted;
};

/* The values are columns of one, with the types of the handler's table. */
MUST_CHECK bool invocation_emit(struct invocation *invocation, struct schema schema,
                                struct value *const *values, struct error *error);

/* An ERROR_DATA is the code's own failure, and takes back just that run. It also fails, without an
 * error, once the replay has a verdict. Each lane is used by one thread at a time. */
struct handler_code {
    bool (*call)(void *context, size_t lane, struct invocation *invocation, struct error *error);
    void *context;
    /* If set, one thread makes all calls of a step, and then calls this. */
    void (*end_batch)(void *context);
};

struct handler_config {
    const struct relation *relation;
    struct handler_code code;
    int64_t ttl_ms; /* -1 for none */
    struct clocks clocks;
    struct mailroom *mailroom; /* the stage sets its `type` and `stage` */
};

/* The stage's layout is that of its input, and its space the first of HANDLER_SPACES. */
MUST_CHECK struct stage *handler_create(const struct handler_config *handler_config,
                                        const struct stage_config *config, struct error *error);
/* For the stages after it. Kept up to date from now on. */
const struct time_hold *handler_watch(struct stage *stage);

/* These two are for the engine, between steps. NULL if no key is parked. */
const struct difference *handler_oldest_difference(const struct stage *stage);

struct decision {
    struct input_id input; /* its run is 0 for all parked keys */
    bool skips;            /* else it retries */
};

/* A checkpoint must hold the decision before the stage resumes. */
MUST_CHECK bool handler_unpark(struct stage *stage, struct store *store, struct decision decision,
                               struct error *error);
