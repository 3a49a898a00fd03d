#include "api/pipeline.h"

#include "api/outcome.h"
#include "engine/growth.h"
#include "server/control.h"
#include "server/web/web.h"

#include <stdlib.h>

pawl_pipeline *pipeline_create(struct error *error)
{
    pawl_pipeline *pipeline = calloc(1, sizeof *pipeline);
    if (!pipeline)
        return FAIL_MEMORY_NULL(error);
    monitor_init(&pipeline->monitor);
    if (bell_open(&pipeline->bell, error))
        return pipeline;
    pawl_pipeline_close(pipeline);
    return NULL;
}

pawl_error *pawl_pipeline_open(const char *file, const char *state_directory,
                               pawl_pipeline **pipeline)
{
    struct error error;
    pawl_pipeline *opened = pipeline_create(&error);
    bool ok = opened && definition_load(&opened->definition, file, state_directory, &error);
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
    web_close(pipeline->web);
    monitor_destroy(&pipeline->monitor);
    /* Files that cannot be removed are the system's to clean up. */
    struct error ignored;
    (void)!(pipeline->is_test && path_remove(pipeline->definition.directory, &ignored));
    functions_free(&pipeline->functions);
    handlers_free(&pipeline->handlers);
    definition_free(&pipeline->definition);
    bell_close(&pipeline->bell);
    free(pipeline);
}

bool pipeline_require_idle(pawl_pipeline *pipeline, struct error *error)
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
    struct arena *arena = &pipeline->definition.arena;
    struct option option = {.place = "--set"};
    bool ok = pipeline_require_idle(pipeline, &error) &&
              (((option.name = arena_copy(arena, slice_of(name))) &&
                (option.value = arena_copy(arena, slice_of(value)))) ||
               FAIL_MEMORY(&error)) &&
              settings_set(&settings, option, &error);
    if (ok)
        pipeline->definition.settings = settings;
    return api_outcome(ok, &error);
}

pawl_error *pawl_pipeline_rebuild(pawl_pipeline *pipeline, const char *name)
{
    struct error error;
    return api_outcome(pipeline_require_idle(pipeline, &error) &&
                           definition_rebuild(&pipeline->definition, name, &error),
                       &error);
}

pawl_error *pawl_pipeline_remove(pawl_pipeline *pipeline, const char *name)
{
    struct error error;
    struct definition *definition = &pipeline->definition;
    return api_outcome(pipeline_require_idle(pipeline, &error) &&
                           names_add(&definition->removed, name, &definition->arena, &error),
                       &error);
}

static pawl_error *agree(pawl_pipeline *pipeline, bool *agreement)
{
    struct error error;
    bool ok = pipeline_require_idle(pipeline, &error);
    if (ok)
        *agreement = true;
    return api_outcome(ok, &error);
}

pawl_error *pawl_pipeline_repeat_calls(pawl_pipeline *pipeline)
{
    return agree(pipeline, &pipeline->definition.may_repeat_calls);
}

pawl_error *pawl_pipeline_skip_lost_files(pawl_pipeline *pipeline)
{
    return agree(pipeline, &pipeline->definition.may_skip_lost_files);
}

void pawl_pipeline_on_log(pawl_pipeline *pipeline, pawl_log_function *log, void *context)
{
    pipeline->log = log;
    pipeline->log_context = context;
}

pawl_error *pawl_pipeline_listen(pawl_pipeline *pipeline, const char *address, const char *token,
                                 const char **url)
{
    struct error error;
    bool ok = pipeline_require_idle(pipeline, &error) &&
              (!pipeline->web || FAIL(&error, ERROR_INVALID, "the pipeline listens on %s already",
                                      web_url(pipeline->web))) &&
              (pipeline->web = web_open(address, token, pipeline->definition.file, &error));
    if (url)
        *url = ok ? web_url(pipeline->web) : NULL;
    return api_outcome(ok, &error);
}

pawl_error *pawl_pipeline_check(pawl_pipeline *pipeline, char **plan)
{
    struct error error;
    struct buffer text = {0};
    struct buffer edit = {0};
    bool ok = pipeline_require_idle(pipeline, &error) &&
              handlers_prepare(pipeline, false, &error) &&
              engine_check(&pipeline->definition, &edit, &error) && buffer_check(&edit, &error);
    plan_explain(pipeline->definition.plan, &text);
    growth_describe(&pipeline->definition, &text);
    if (edit.size)
        buffer_printf(&text, "\n%.*s", SLICE_ARGS(buffer_slice(&edit)));
    buffer_free(&edit);
    return api_text_outcome(ok, &text, plan, &error);
}

pawl_error *pawl_pipeline_describe_edit(pawl_pipeline *pipeline, char **edit)
{
    struct error error;
    struct buffer text = {0};
    bool ok = pipeline_require_idle(pipeline, &error) &&
              (engine_check(&pipeline->definition, &text, &error) || text.size);
    return api_text_outcome(ok, &text, edit, &error);
}

static void pass_log_on(void *context, bool is_warning, const char *message, const char *hint)
{
    const pawl_pipeline *pipeline = context;
    if (pipeline->log)
        pipeline->log(pipeline->log_context, is_warning ? PAWL_LOG_WARNING : PAWL_LOG_INFO, message,
                      hint);
}

static void pass_obstacle_on(void *pipeline, const struct error *obstacle)
{
    web_note_start(((pawl_pipeline *)pipeline)->web, obstacle);
}

static bool start_control(void *context, struct engine *engine, struct error *error)
{
    pawl_pipeline *pipeline = context;
    return (pipeline->control = control_start(engine_observer(engine), error));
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

enum run_kind {
    RUN_FOLLOWING,
    RUN_ONCE,
    RUN_STEPPED
};

static struct engine *open_engine(pawl_pipeline *pipeline, enum run_kind kind, struct error *error)
{
    struct callee_list callees;
    if (!handlers_prepare(pipeline, true, error) ||
        !functions_prepare(&pipeline->functions, pipeline->definition.callees, &callees, error))
        return NULL;
    pipeline->is_stepped = kind == RUN_STEPPED;
    struct engine_config config = {
        .definition = &pipeline->definition,
        .handlers = pipeline->handlers.codes,
        .callees = callees,
        .clock_us = pipeline->is_test ? &pipeline->test_clock_us : NULL,
        .once = kind == RUN_ONCE,
        .is_stepped = pipeline->is_stepped,
        .bell = &pipeline->bell,
        .stopping = &pipeline->stopping,
        .log = pass_log_on,
        .note_obstacle = pass_obstacle_on,
        .serve = start_control,
        .context = pipeline,
    };
    struct engine *engine = engine_open(&config, error);
    if (engine) {
        /* The edit is committed, and a later run must not make it again. */
        pipeline->definition.rebuilt = (struct name_list){0};
        pipeline->definition.removed = (struct name_list){0};
    }
    return engine;
}

static bool begin_run(pawl_pipeline *pipeline, enum run_kind kind, struct error *error)
{
    TRY(pipeline_require_idle(pipeline, error));
    web_note_start(pipeline->web, NULL);
    pipeline->control = NULL;
    struct engine *engine = open_engine(pipeline, kind, error);
    if (!engine || !web_follow(pipeline->web, engine_observer(engine), error)) {
        engine_turn_away(engine);
        control_stop(pipeline->control);
        web_note_end(pipeline->web, error);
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
    web_note_end(pipeline->web, ok ? NULL : error);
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

static pawl_error *run(pawl_pipeline *pipeline, enum run_kind kind)
{
    struct error error;
    return api_outcome(begin_run(pipeline, kind, &error) && finish_run(pipeline, &error), &error);
}

static void *run_in_background(void *argument)
{
    pawl_pipeline *pipeline = argument;
    if (finish_run(pipeline, &pipeline->outcome))
        pipeline->outcome.kind = ERROR_NONE;
    return NULL;
}

static pawl_error *start(pawl_pipeline *pipeline, enum run_kind kind)
{
    struct error error;
    if (!begin_run(pipeline, kind, &error))
        return api_outcome(false, &error);
    bool ok =
        thread_start(&pipeline->thread, THREAD_STACK_BYTES, run_in_background, pipeline, &error);
    if (!ok) {
        pipeline->stopping = true;
        run_in_background(pipeline);
    }
    return api_outcome(ok, &error);
}

pawl_error *pawl_pipeline_start(pawl_pipeline *pipeline)
{
    return start(pipeline, RUN_FOLLOWING);
}

pawl_error *pipeline_step(pawl_pipeline *pipeline, bool awaits_calls, bool *has_worked)
{
    *has_worked = false;
    pawl_error *failure = pipeline->thread.started ? NULL : start(pipeline, RUN_STEPPED);
    if (failure)
        return failure;
    struct error error;
    uint64_t current = 0;
    struct engine *engine = pipeline_enter(pipeline, &current, &error);
    bool ok = engine && (!awaits_calls || engine_await_calls(engine, &error)) &&
              engine_step(engine, has_worked, &error);
    pipeline_leave(pipeline, engine);
    /* Every failure of a step ends the run, whose outcome then says why. */
    failure = ok ? NULL : pawl_pipeline_wait(pipeline);
    return failure ? failure : api_outcome(ok, &error);
}

pawl_error *pawl_pipeline_step(pawl_pipeline *pipeline, bool *has_worked)
{
    return pipeline_step(pipeline, false, has_worked);
}

const char *pawl_pipeline_state_directory(const pawl_pipeline *pipeline)
{
    return pipeline->definition.directory;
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
    return run(pipeline, RUN_FOLLOWING);
}

pawl_error *pawl_pipeline_run_once(pawl_pipeline *pipeline)
{
    return run(pipeline, RUN_ONCE);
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
