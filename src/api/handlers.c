#include "api/handlers.h"

#include "api/context.h"
#include "api/outcome.h"
#include "api/pipeline.h"
#include "base/library.h"

#include <stdlib.h>

static void unbind(struct handlers *handlers)
{
    for (size_t i = 0; i < BUFFER_COUNT(&handlers->bindings, struct binding *); i++)
        binding_destroy(BUFFER_ITEMS(&handlers->bindings, struct binding *)[i]);
    buffer_free(&handlers->bindings);
    free(handlers->codes);
    handlers->codes = NULL;
}

void handlers_free(struct handlers *handlers)
{
    unbind(handlers);
    for (size_t i = 0; i < BUFFER_COUNT(&handlers->libraries, struct library *); i++)
        library_close(BUFFER_ITEMS(&handlers->libraries, struct library *)[i]);
    buffer_free(&handlers->libraries);
    buffer_free(&handlers->registrations);
    arena_free(&handlers->arena);
}

/* A NULL name matches any. */
static struct registration *find(const struct handlers *handlers, const char *name,
                                 const char *library)
{
    for (size_t i = 0; i < BUFFER_COUNT(&handlers->registrations, struct registration); i++) {
        struct registration *found =
            &BUFFER_ITEMS(&handlers->registrations, struct registration)[i];
        if ((!name || strcmp(found->name, name) == 0) &&
            strcmp(found->library ? found->library : "", library ? library : "") == 0)
            return found;
    }
    return NULL;
}

static bool add(struct handlers *handlers, struct registration registration, struct error *error)
{
    if (!registration.on_row || find(handlers, registration.name, registration.library))
        return FAIL(error, ERROR_INVALID, "the handler \"%s\" %s",
                    excerpt_of(slice_of(registration.name)).text,
                    registration.on_row ? "is registered already" : "has no function for rows");
    if (!(registration.name = arena_copy(&handlers->arena, slice_of(registration.name))))
        return FAIL_MEMORY(error);
    buffer_append(&handlers->registrations, &registration, sizeof registration);
    return buffer_check(&handlers->registrations, error);
}

pawl_error *pawl_pipeline_add_handler(pawl_pipeline *pipeline, const char *name,
                                      pawl_row_function *on_row, pawl_timer_function *on_timer,
                                      void *data)
{
    struct error error;
    struct registration registration = {
        name, pipeline->handlers.loading, on_row, on_timer, data, NULL, NULL};
    return api_outcome(pipeline_require_idle(pipeline, &error) &&
                           add(&pipeline->handlers, registration, &error),
                       &error);
}

static bool wrap(struct handlers *handlers, const char *name, pawl_batch_function *enter,
                 pawl_batch_function *leave, struct error *error)
{
    struct registration *found = find(handlers, name, handlers->loading);
    if (!found || !enter || !leave)
        return FAIL(error, ERROR_INVALID, "the handler \"%s\" %s", excerpt_of(slice_of(name)).text,
                    found ? "needs both `enter` and `leave`" : "has not been added");
    found->enter = enter;
    found->leave = leave;
    return true;
}

pawl_error *pawl_pipeline_wrap_handler(pawl_pipeline *pipeline, const char *name,
                                       pawl_batch_function *enter, pawl_batch_function *leave)
{
    struct error error;
    return api_outcome(pipeline_require_idle(pipeline, &error) &&
                           wrap(&pipeline->handlers, name, enter, leave, &error),
                       &error);
}

static bool load(pawl_pipeline *pipeline, const char *path, struct error *error)
{
    struct handlers *handlers = &pipeline->handlers;
    library_function *function;
    if (!buffer_reserve(&handlers->libraries, sizeof(struct library *)))
        return FAIL_MEMORY(error);
    struct library *library = library_open(path, "pawl_register_handlers", &function, error);
    if (!library)
        return FAIL_HINT(error,
                         "build it with cc -shared -fPIC, and define pawl_register_handlers");
    buffer_put_pointer(&handlers->libraries, library);

    size_t registered = handlers->registrations.size;
    handlers->loading = path;
    pawl_error *refusal = ((pawl_error * (*)(pawl_pipeline *)) function)(pipeline);
    handlers->loading = NULL;
    bool ok = !refusal || FAIL(error, ERROR_INVALID, "%s: %s", path, pawl_error_message(refusal));
    pawl_error_free(refusal);
    /* With a handler left, the library would pass for loaded at the next try. */
    if (!ok)
        handlers->registrations.size = registered;
    return ok;
}

/* The program's own handler comes before a library's, so that tests need no library. */
static bool resolve(pawl_pipeline *pipeline, const struct relation *table, bool is_required,
                    const struct registration **found, struct error *error)
{
    struct handlers *handlers = &pipeline->handlers;
    const struct option *library = option_find(table->options, "library");
    const char *name = table->handler.name;
    *found = find(handlers, name, NULL);
    if (!*found && library) {
        const char *path =
            path_resolve(&handlers->arena, pipeline->definition.folder, library->value, error);
        TRY(path && (find(handlers, NULL, path) || load(pipeline, path, error) ||
                     FAIL_AT(error, "%s", library->place)));
        *found = find(handlers, name, path);
    }
    if (*found || (!is_required && !library))
        return true;
    error_set(error, ERROR_INVALID, "%s: there is no handler \"%s\"", table->place,
              excerpt_of(slice_of(name)).text);
    return FAIL_HINT(error, library ? "add it in the library's pawl_register_handlers"
                                    : "name its library = '...', or register it in the program "
                                      "that runs this pipeline");
}

bool handlers_prepare(pawl_pipeline *pipeline, bool for_run, struct error *error)
{
    struct handlers *handlers = &pipeline->handlers;
    const struct pipeline_plan *plan = pipeline->definition.plan;
    unbind(handlers);
    if (!(handlers->codes = calloc(plan->relation_count, sizeof *handlers->codes)) ||
        !buffer_reserve(&handlers->bindings, plan->relation_count * sizeof(struct binding *)))
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < plan->relation_count; i++) {
        const struct registration *found = NULL;
        if (plan->relations[i]->kind == RELATION_HANDLER)
            TRY(resolve(pipeline, plan->relations[i], for_run, &found, error));
        if (!found || !for_run)
            continue;
        struct binding *binding =
            binding_create(found, plan->relations[i], pipeline->definition.settings.workers, error);
        TRY(binding);
        buffer_put_pointer(&handlers->bindings, binding);
        handlers->codes[i] = binding_code(binding);
    }
    return true;
}
