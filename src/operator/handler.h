/* The stage that runs a user's code on each key's rows and timers, in order. */
#pragma once

#include "operator/key_state.h"
#include "operator/stage.h"

/* One call of the user's code. Times are microseconds since 1970. */
struct invocation {
    struct key_state *state;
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

/* An ERROR_DATA is the code's own failure, and takes back just that call. Each lane is used by one
 * thread at a time. */
struct handler_code {
    bool (*call)(void *context, size_t lane, struct invocation *invocation, struct error *error);
    void *context;
};

struct handler_config {
    const struct relation *relation;
    struct handler_code code;
    int64_t ttl_ms;            /* -1 for none */
    struct stage **watermarks; /* of the sources that feed it */
    size_t watermark_count;
    struct stage **handlers; /* that feed it */
    size_t handler_count;
};

/* The stage's layout is that of its input, and its space the first of HANDLER_SPACES. */
MUST_CHECK struct stage *handler_create(const struct handler_config *handler_config,
                                        const struct stage_config *config, struct error *error);
