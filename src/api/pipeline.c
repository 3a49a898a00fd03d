#include "api/outcome.h"
#include "engine/engine.h"
#include "server/control.h"

#include <stdlib.h>

struct pawl_pipeline {
    struct definition definition;
    struct bell bell;
    atomic_bool stopping;
    pawl_log_function *log;
    void *log_context;
};

pawl_error *pawl_pipeline_open(const char *file, const char *state_directory,
                               pawl_pipeline **pipeline)
{
    struct error error;
    pawl_pipeline *opened = calloc(1, sizeof *opened);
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
    definition_free(&pipeline->definition);
    bell_close(&pipeline->bell);
    free(pipeline);
}

pawl_error *pawl_pipeline_set(pawl_pipeline *pipeline, const char *name, const char *value)
{
    struct error error;
    struct settings settings = pipeline->definition.settings;
    bool ok = settings_set(&settings, (struct option){name, value, "--set"}, &error);
    if (ok)
        pipeline->definition.settings = settings;
    return api_outcome(ok, &error);
}

pawl_error *pawl_pipeline_rebuild(pawl_pipeline *pipeline, const char *name)
{
    struct error error;
    struct definition *definition = &pipeline->definition;
    return api_outcome(names_add(&definition->rebuilt, name, &definition->arena, &error), &error);
}

pawl_error *pawl_pipeline_remove(pawl_pipeline *pipeline, const char *name)
{
    struct error error;
    struct definition *definition = &pipeline->definition;
    return api_outcome(names_add(&definition->removed, name, &definition->arena, &error), &error);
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

static pawl_error *run(pawl_pipeline *pipeline, bool once)
{
    struct error error;
    struct engine_config config = {
        .definition = &pipeline->definition,
        .once = once,
        .bell = &pipeline->bell,
        .stopping = &pipeline->stopping,
        .log = pass_log_on,
        .log_context = pipeline,
    };
    struct engine *engine = engine_open(&config, &error);
    if (engine) {
        /* The edit is committed, and a later run must not make it again. */
        pipeline->definition.rebuilt = (struct name_list){0};
        pipeline->definition.removed = (struct name_list){0};
    }
    struct control *control = engine ? control_start(engine_observer(engine), &error) : NULL;
    bool ok = control && engine_run(engine, &error);
    control_stop(control);
    engine_close(engine);
    pipeline->stopping = false;
    return api_outcome(ok, &error);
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
