/* What a call goes to: an HTTP endpoint, or a function of the program's. */
#pragma once

#include "operator/call/call.h"
#include "sql/plan.h"

enum attempt_outcome {
    ATTEMPT_DONE,
    ATTEMPT_FAILED,  /* for good */
    ATTEMPT_NOT_RUN, /* it took no effect, and may be tried again */
    ATTEMPT_UNKNOWN,
};

/* One try at a call, or one question to its reconciler. Whoever runs it sets the second half. */
struct attempt {
    struct uuid_text key; /* for idempotency */
    bool is_inquiry;
    struct slice request; /* has a zero byte after it */

    enum attempt_outcome outcome;
    uint32_t status;
    struct buffer reply; /* or, unless it is done, why not */
    int64_t retry_after_ms;
};

/* `run` is called on many threads at once, and may block. */
struct callee_code {
    void (*run)(void *context, struct attempt *attempt);
    void *context;
    bool has_reconciler;
};

struct callee {
    const char *name;
    const struct remote_function *declared; /* NULL unless the pipeline creates it */
    struct callee_code code;                /* if `run` is set, that serves in place of HTTP */

    int64_t timeout_ms;
    uint32_t max_attempts, concurrency;
    double rate_per_second;              /* 0 for no limit */
    bool skips_failures;                 /* on_error = 'skip' */
    const char *reconcile_url, *ca_file; /* or NULL */
};

/* One with the default settings. */
struct callee callee_default(const char *name);
/* The callee points into the option. An error names the option's place, and never shows a header's
 * value or a URL. */
MUST_CHECK bool callee_set(struct callee *callee, struct option option, struct error *error);
/* Checks the URL and applies all settings. Relative paths start at the folder. */
MUST_CHECK bool callee_declare(struct callee *callee, const struct remote_function *function,
                               const char *folder, struct arena *arena, struct error *error);

static inline bool callee_has_reconciler(const struct callee *callee)
{
    return callee->code.run ? callee->code.has_reconciler : callee->reconcile_url != NULL;
}

struct callee_list {
    struct callee *all;
    size_t count;
};

/* NULL if there is none. */
struct callee *callee_named(struct callee_list callees, struct slice name);
