#include "api/pipeline.h"

#include "api/outcome.h"
#include "server/control.h"

#include <stdlib.h>

pawl_error *pawl_pipeline_open(const char *file, const char *state_directory,
                               pawl_pipeline **pipeline)
{
    struct error error;
    pawl_pipeline *opened = calloc(1, sizeof *opened);
    if (opened)
        monitor_init(&opened->monitor);
    bool ok = opened ? definition_load(&opened->definition, file, state_directory, &error) &&
                           bell_open(&opened->bell, &error)
                     : FAIL_MEMORY(&error);
    if (!ok)
        pawl_pipeline_close(opened);
    *pipeline = ok ? opened : NULL;
    return api_outcome(ok, &error);
}

void pawl_pipeline_close(pawl_pipeline *pipeline)
{
    if (!pipeline)
        return;
    if (pipeline->thread.started)
        pawl_pipeline_stop(pipeline);
    thread_join(&pipeline->thread);
    monitor_destroy(&pipeline->monitor);
    definition_free(&pipeline->definition);
    bell_close(&pipeline->bell);
    free(pipeline);
}

static bool require_idle(pawl_pipeline *pipeline, struct error *error)
{
    monitor_enter(&pipeline->monitor);
    bool is_idle = !pipeline->is_running && !pipeline->thread.started;
    monitor_leave(&pipeline->monitor);
    return is_idle || FAIL(error, ERROR_INVALID, "the pipeline is running; stop it and wait first");
}

pawl_error *pawl_pipeline_set(pawl_pipeline *pipeline, const char *name, const char *value)
{
    struct error error;
    struct settings settings = pipeline->definition.settings;
    bool ok = require_idle(pipeline, &error) &&
              settings_set(&settings, (struct option){name, value, "--set"}, &error);
    if (ok)
        pipeline->definition.settings = settings;
    return api_outcome(ok, &error);
}

pawl_error *pawl_pipeline_rebuild(pawl_pipeline *pipeline, const char *name)
{
    struct error error;
    struct definition *definition = &pipeline->definition;
    return api_outcome(require_idle(pipeline, &error) &&
                           names_add(&definition->rebuilt, name, &definition->arena, &error),
                       &error);
}

pawl_error *pawl_pipeline_remove(pawl_pipeline *pipeline, const char *name)
{
    struct error error;
    struct definition *definition = &pipeline->definition;
    return api_outcome(require_idle(pipeline, &error) &&
                           names_add(&definition->removed, name, &definition->arena, &error),
                       &error);
}

void pawl_pipeline_on_log(pawl_pipeline *pipeline, pawl_log_function *log, void *context)
{
    pipeline->log = log;
    pipeline->log_context = context;
}

pawl_error *pawl_pipeline_check(pawl_pipeline *pipeline, char **plan)
{
    struct error error;
    struct buffer text = {0};
    plan_explain(pipeline->definition.plan, &text);
    return api_text_outcome(engine_check(&pipeline->definition, &error), &text, plan, &error);
}

static void pass_log_on(void *context, bool is_warning, const char *message, const char *hint)
{
    const pawl_pipeline *pipeline = context;
    if (pipeline->log)
        pipeline->log(pipeline->log_context, is_warning ? PAWL_LOG_WARNING : PAWL_LOG_INFO, message,
                      hint);
}

struct engine *pipeline_enter(pawl_pipeline *pipeline, uint64_t *run, struct error *error)
{
    monitor_enter(&pipeline->monitor);
    struct engine *engine = !*run || *run == pipeline->runs ? pipeline->engine : NULL;
    if (engine) {
        *run = pipeline->runs;
        pipeline->callers++;
    }
    monitor_leave(&pipeline->monitor);
    if (!engine) {
        error_set(error, ERROR_BUSY,
                  *run ? "the pipeline has stopped" : "the pipeline is not running");
        error_set_hint(error, "call pawl_pipeline_start, and open this handle again");
    }
    return engine;
}

void pipeline_leave(pawl_pipeline *pipeline, struct engine *engine)
{
    if (!engine)
        return;
    monitor_enter(&pipeline->monitor);
    if (--pipeline->callers == 0)
        monitor_notify(&pipeline->monitor);
    monitor_leave(&pipeline->monitor);
}

static bool begin_run(pawl_pipeline *pipeline, bool once, struct error *error)
{
    struct engine_config config = {
        .definition = &pipeline->definition,
        .once = once,
        .bell = &pipeline->bell,
        .stopping = &pipeline->stopping,
        .log = pass_log_on,
        .log_context = pipeline,
    };
    struct engine *engine = require_idle(pipeline, error) ? engine_open(&config, error) : NULL;
    TRY(engine);
    /* The edit is committed, and a later run must not make it again. */
    pipeline->definition.rebuilt = (struct name_list){0};
    pipeline->definition.removed = (struct name_list){0};
    if (!(pipeline->control = control_start(engine_observer(engine), error))) {
        engine_close(engine);
        return false;
    }
    monitor_enter(&pipeline->monitor);
    pipeline->is_running = true;
    pipeline->engine = engine;
    pipeline->runs++;
    monitor_leave(&pipeline->monitor);
    return true;
}

static bool finish_run(pawl_pipeline *pipeline, struct error *error)
{
    struct engine *engine = pipeline->engine;
    bool ok = engine_run(engine, error);
    control_stop(pipeline->control);
    monitor_enter(&pipeline->monitor);
    pipeline->engine = NULL;
    while (pipeline->callers)
        monitor_wait(&pipeline->monitor);
    engine_close(engine);
    pipeline->stopping = false;
    pipeline->is_running = false;
    monitor_leave(&pipeline->monitor);
    return ok;
}

static pawl_error *run(pawl_pipeline *pipeline, bool once)
{
    struct error error;
    return api_outcome(begin_run(pipeline, once, &error) && finish_run(pipeline, &error), &error);
}

static void *run_in_background(void *argument)
{
    pawl_pipeline *pipeline = argument;
    if (finish_run(pipeline, &pipeline->outcome))
        pipeline->outcome.kind = ERROR_NONE;
    return NULL;
}

pawl_error *pawl_pipeline_start(pawl_pipeline *pipeline)
{
    struct error error;
    if (!begin_run(pipeline, false, &error))
        return api_outcome(false, &error);
    bool ok =
        thread_start(&pipeline->thread, THREAD_STACK_BYTES, run_in_background, pipeline, &error);
    if (!ok) {
        pipeline->stopping = true;
        run_in_background(pipeline);
    }
    return api_outcome(ok, &error);
}

pawl_error *pawl_pipeline_wait(pawl_pipeline *pipeline)
{
    if (!pipeline->thread.started)
        return NULL;
    thread_join(&pipeline->thread);
    pipeline->stopping = false;
    return api_outcome(pipeline->outcome.kind == ERROR_NONE, &pipeline->outcome);
}

pawl_error *pawl_pipeline_run(pawl_pipeline *pipeline)
{
    return run(pipeline, false);
}

pawl_error *pawl_pipeline_run_once(pawl_pipeline *pipeline)
{
    return run(pipeline, true);
}

void pawl_pipeline_stop(pawl_pipeline *pipeline)
{
    pipeline->stopping = true;
    bell_ring(&pipeline->bell);
}

pawl_error *pawl_starter_pipeline(const char *location, char **sql)
{
    struct error error;
    struct buffer text = {0};
    return api_text_outcome(source_starter_pipeline(location, &text, &error), &text, sql, &error);
}
