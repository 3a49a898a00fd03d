#include "api/functions.h"

#include "api/outcome.h"
#include "api/pipeline.h"

struct added_function {
    const char *name;
    pawl_attempt_function *function, *reconciler;
    void *data;
    struct option_list settings;
};

struct pawl_attempt {
    struct attempt *attempt;
    void *data;
};

void functions_free(struct functions *functions)
{
    buffer_free(&functions->added);
    buffer_free(&functions->callees);
    arena_free(&functions->arena);
}

static struct added_function *added_at(const struct functions *functions, size_t index)
{
    return index < BUFFER_COUNT(&functions->added, struct added_function *)
               ? BUFFER_ITEMS(&functions->added, struct added_function *)[index]
               : NULL;
}

static struct added_function *find(const struct functions *functions, const char *name)
{
    size_t index = 0;
    while (added_at(functions, index) && strcmp(added_at(functions, index)->name, name) != 0)
        index++;
    return added_at(functions, index);
}

static bool add(struct functions *functions, struct added_function added, struct error *error)
{
    if (!added.function || find(functions, added.name))
        return FAIL(error, ERROR_INVALID, "the function \"%s\" %s",
                    excerpt_of(slice_of(added.name)).text,
                    added.function ? "has been added already" : "is a null pointer");
    struct added_function *kept = ARENA_NEW(&functions->arena, struct added_function, 1);
    if (!kept || !(added.name = arena_copy(&functions->arena, slice_of(added.name))))
        return FAIL_MEMORY(error);
    *kept = added;
    buffer_put_pointer(&functions->added, kept);
    return buffer_check(&functions->added, error);
}

pawl_error *pawl_pipeline_add_function(pawl_pipeline *pipeline, const char *name,
                                       pawl_attempt_function *function,
                                       pawl_attempt_function *reconciler, void *data)
{
    struct error error;
    struct added_function added = {name, function, reconciler, data, {0}};
    return api_outcome(pipeline_require_idle(pipeline, &error) &&
                           add(&pipeline->functions, added, &error),
                       &error);
}

static bool set(struct functions *functions, const char *name, struct option setting,
                struct error *error)
{
    struct added_function *added = find(functions, name);
    if (!added)
        return FAIL(error, ERROR_INVALID, "no function \"%s\" has been added",
                    excerpt_of(slice_of(name)).text);
    struct callee trial = callee_default(added->name);
    setting.place = added->name;
    TRY(callee_set(&trial, setting, error));
    struct option_list *list = &added->settings;
    struct option *options =
        arena_extend(&functions->arena, list->options, list->count, sizeof setting);
    if (!options || !(setting.name = arena_copy(&functions->arena, slice_of(setting.name))) ||
        !(setting.value = arena_copy(&functions->arena, slice_of(setting.value))))
        return FAIL_MEMORY(error);
    list->options = options;
    list->options[list->count++] = setting;
    return true;
}

pawl_error *pawl_pipeline_set_function(pawl_pipeline *pipeline, const char *name,
                                       const char *setting, const char *value)
{
    struct error error;
    return api_outcome(
        pipeline_require_idle(pipeline, &error) &&
            set(&pipeline->functions, name, (struct option){setting, value, NULL}, &error),
        &error);
}

static void run(void *context, struct attempt *attempt)
{
    const struct added_function *added = context;
    pawl_attempt handle = {attempt, added->data};
    pawl_outcome outcome = (attempt->is_inquiry ? added->reconciler : added->function)(&handle);
    attempt->outcome = outcome == PAWL_DONE      ? ATTEMPT_DONE
                       : outcome == PAWL_FAILED  ? ATTEMPT_FAILED
                       : outcome == PAWL_NOT_RUN ? ATTEMPT_NOT_RUN
                                                 : ATTEMPT_UNKNOWN;
}

bool functions_prepare(struct functions *functions, struct callee_list declared,
                       struct callee_list *all, struct error *error)
{
    size_t most = declared.count + BUFFER_COUNT(&functions->added, struct added_function *);
    *all = (struct callee_list){
        (void *)buffer_reserve(&functions->callees, most * sizeof(struct callee)), declared.count};
    if (!all->all)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < declared.count; i++)
        all->all[i] = declared.all[i];
    struct added_function *added;
    for (size_t i = 0; (added = added_at(functions, i)); i++) {
        struct callee *callee = callee_named(*all, slice_of(added->name));
        if (!callee)
            *(callee = &all->all[all->count++]) = callee_default(added->name);
        callee->code = (struct callee_code){run, added, added->reconciler != NULL};
        callee->reconcile_url = NULL;
        for (size_t s = 0; s < added->settings.count; s++)
            TRY(callee_set(callee, added->settings.options[s], error));
    }
    return true;
}

void *pawl_attempt_data(pawl_attempt *attempt)
{
    return attempt->data;
}

const void *pawl_attempt_request(pawl_attempt *attempt, size_t *size)
{
    if (size)
        *size = attempt->attempt->request.size;
    return attempt->attempt->request.data;
}

const char *pawl_attempt_key(pawl_attempt *attempt)
{
    return attempt->attempt->key.text;
}

void pawl_attempt_reply(pawl_attempt *attempt, const void *reply, size_t size)
{
    buffer_clear(&attempt->attempt->reply);
    /* One byte too many is enough to have it refused. */
    if (reply)
        buffer_append(&attempt->attempt->reply, reply, MIN(size, REPLY_MAX_BYTES + 1));
}
