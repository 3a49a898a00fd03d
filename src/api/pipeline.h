/* A pipeline handle, and how the handles that depend on it reach its engine. */
#pragma once

#include "api/functions.h"
#include "api/handlers.h"
#include "base/thread.h"
#include "engine/engine.h"
#include "pawl.h"

struct pawl_pipeline {
    struct definition definition;
    struct bell bell;
    atomic_bool stopping;
    pawl_log_function *log;
    void *log_context;

    struct handlers handlers;
    struct functions functions;
    bool is_test; /* then it has its own clock, and removes its state when it is closed */
    _Atomic int64_t test_clock_us;

    struct web *web; /* NULL unless it listens */
    struct control *control;
    bool is_stepped;
    struct thread thread; /* of a run that was started */
    struct error outcome; /* of that run */

    struct monitor monitor; /* guards the rest */
    bool is_running;        /* from the start of a run until it has let go of the state */
    struct engine *engine;  /* NULL unless calls can reach it */
    uint64_t runs;
    size_t callers;
};

/* One without a definition yet. */
MUST_CHECK pawl_pipeline *pipeline_create(struct error *error);
MUST_CHECK bool pipeline_require_idle(pawl_pipeline *pipeline, struct error *error);

/* pawl_pipeline_step; with `awaits_calls`, only once every call so far has had its effect. */
MUST_CHECK pawl_error *pipeline_step(pawl_pipeline *pipeline, bool awaits_calls, bool *has_worked);

/* Gives the engine, which then stays until pipeline_leave. If *run is 0, it is set to the current
 * run's number; otherwise it must still be that. */
MUST_CHECK struct engine *pipeline_enter(pawl_pipeline *pipeline, uint64_t *run,
                                         struct error *error);
/* Does nothing for NULL. */
void pipeline_leave(pawl_pipeline *pipeline, struct engine *engine);
