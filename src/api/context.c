#include "api/context.h"

#include "api/row.h"
#include "operator/handler/collections.h"

#include <stdlib.h>

struct pawl_context {
    _Alignas(64) const struct binding *binding;
    struct invocation *invocation;
    pawl_row *input, *key, *output;
    struct value **key_columns;
    /* After the first failure, or the replay's verdict, every function does nothing, and the input
     * is taken back. */
    bool has_failed;
    struct error failure;
};

struct binding {
    struct registration registration;
    const struct relation *table;
    size_t lane_count;
    bool is_entered; /* a wrapped handler is, from the first call of a batch to its end */
    pawl_context contexts[];
};

static bool furnish(pawl_context *context, const struct relation *table, struct error *error)
{
    struct schema input = table->plan->schema;
    struct schema key = {calloc(table->handler.key_count, sizeof(struct column)),
                         table->handler.key_count};
    context->key_columns = calloc(key.count, sizeof(struct value *));
    bool ok = (key.columns && context->key_columns) || FAIL_MEMORY(error);
    for (size_t part = 0; ok && part < key.count; part++)
        key.columns[part] = input.columns[table->handler.key[part]];
    ok = ok && (context->input = row_create(input, false, error)) &&
         (context->key = row_create(key, false, error)) &&
         (context->output = row_create(table->schema, true, error));
    free(key.columns);
    return ok;
}

struct binding *binding_create(const struct registration *registration,
                               const struct relation *table, size_t lane_count, struct error *error)
{
    size_t size = sizeof(struct binding) + lane_count * sizeof(pawl_context);
    struct binding *binding = aligned_alloc(_Alignof(struct binding), size);
    if (!binding)
        return FAIL_MEMORY_NULL(error);
    memset(binding, 0, size);
    binding->registration = *registration;
    binding->table = table;
    binding->lane_count = lane_count;
    for (size_t lane = 0; lane < lane_count; lane++) {
        binding->contexts[lane].binding = binding;
        if (!furnish(&binding->contexts[lane], table, error)) {
            binding_destroy(binding);
            return NULL;
        }
    }
    return binding;
}

void binding_destroy(struct binding *binding)
{
    for (size_t lane = 0; lane < binding->lane_count; lane++) {
        pawl_row_free(binding->contexts[lane].input);
        pawl_row_free(binding->contexts[lane].key);
        pawl_row_free(binding->contexts[lane].output);
        free(binding->contexts[lane].key_columns);
    }
    free(binding);
}

/* Runs an operation that fills the context's failure, unless one has failed before. */
#define ATTEMPT(context, operation) ((context)->has_failed = (context)->has_failed || !(operation))

static void take_misuse(pawl_context *context, pawl_row *row)
{
    if (LIKELY(row->failure.kind == ERROR_NONE))
        return;
    if (!context->has_failed)
        context->failure = row->failure;
    context->has_failed = true;
    row->failure.kind = ERROR_NONE;
}

static void take_misuses(pawl_context *context)
{
    take_misuse(context, context->input);
    take_misuse(context, context->key);
    take_misuse(context, context->output);
}

static bool call_handler(void *code, size_t lane, struct invocation *invocation,
                         struct error *error)
{
    struct binding *binding = code;
    pawl_context *context = &binding->contexts[lane];
    const struct registration *handler = &binding->registration;
    if (handler->enter && !binding->is_entered) {
        binding->is_entered = true;
        handler->enter(handler->data);
    }
    context->invocation = invocation;
    context->has_failed = false;
    context->input->columns = invocation->input;
    if (invocation->timer && handler->on_timer)
        handler->on_timer(context, invocation->timer->name.data, invocation->timer->time_us);
    else if (invocation->timer)
        pawl_fail(context, "the handler has no function for timers");
    else
        handler->on_row(context, context->input);

    take_misuses(context);
    pawl_row_clear(context->output);
    if (LIKELY(!context->has_failed))
        return true;
    if (pawl_is_waiting(context))
        return false;
    *error = context->failure;
    error->kind = error->kind == ERROR_INVALID ? ERROR_DATA : error->kind;
    return false;
}

static void end_batch(void *code)
{
    struct binding *binding = code;
    if (binding->is_entered)
        binding->registration.leave(binding->registration.data);
    binding->is_entered = false;
}

struct handler_code binding_code(struct binding *binding)
{
    return (struct handler_code){call_handler, binding,
                                 binding->registration.enter ? end_batch : NULL};
}

void pawl_fail(pawl_context *context, const char *message)
{
    ATTEMPT(context, FAIL(&context->failure, ERROR_DATA, "%s", excerpt_of(slice_of(message)).text));
}

bool pawl_has_failed(pawl_context *context)
{
    return context->has_failed;
}

void *pawl_handler_data(pawl_context *context)
{
    return context->binding->registration.data;
}

pawl_row *pawl_key(pawl_context *context)
{
    const struct handler_plan *plan = &context->binding->table->handler;
    for (size_t part = 0; part < plan->key_count; part++)
        context->key_columns[part] = context->invocation->input[plan->key[part]];
    context->key->columns = context->key_columns;
    return context->key;
}

bool pawl_is_retraction(pawl_context *context)
{
    return context->invocation->is_retraction;
}

int64_t pawl_now(pawl_context *context)
{
    return context->invocation->now_us;
}

int64_t pawl_watermark(pawl_context *context)
{
    return context->invocation->watermark_us;
}

pawl_row *pawl_output(pawl_context *context)
{
    return context->output;
}

void pawl_emit(pawl_context *context)
{
    take_misuse(context, context->output);
    ATTEMPT(context, invocation_emit(context->invocation, context->binding->table->schema,
                                     context->output->columns, &context->failure));
    pawl_row_clear(context->output);
}

/* State */

static struct key_state *state_of(const pawl_context *context)
{
    return context->invocation->state;
}

static struct slice bytes_of(const void *bytes, size_t size)
{
    return (struct slice){bytes ? bytes : "", bytes ? size : 0};
}

static const void *hand_out(const pawl_context *context, struct slice bytes, size_t *size)
{
    bytes = context->has_failed ? NO_VALUE : bytes;
    if (size)
        *size = bytes.size;
    return bytes.data;
}

/* A copy is aligned, and ends in a zero byte. */
static const void *hand_out_copy(pawl_context *context, struct slice bytes, size_t *size)
{
    ATTEMPT(context, !bytes.data || (bytes.data = arena_copy(&state_of(context)->arena, bytes)) ||
                         FAIL_MEMORY(&context->failure));
    return hand_out(context, bytes, size);
}

static void set_field(pawl_context *context, enum field_kind kind, const char *name,
                      struct slice payload)
{
    ATTEMPT(context,
            key_state_set(state_of(context), kind, slice_of(name), payload, &context->failure));
}

const void *pawl_value_get(pawl_context *context, const char *name, size_t *size)
{
    return hand_out_copy(context, key_state_get(state_of(context), FIELD_VALUE, slice_of(name)),
                         size);
}

void pawl_value_set(pawl_context *context, const char *name, const void *value, size_t size)
{
    set_field(context, FIELD_VALUE, name, bytes_of(value, size));
}

void pawl_value_remove(pawl_context *context, const char *name)
{
    set_field(context, FIELD_VALUE, name, NO_VALUE);
}

int64_t pawl_value_get_int(pawl_context *context, const char *name)
{
    struct slice value = key_state_get(state_of(context), FIELD_VALUE, slice_of(name));
    if (value.size == sizeof(int64_t))
        return (int64_t)load_u64(value.data);
    ATTEMPT(context,
            !value.data || FAIL(&context->failure, ERROR_DATA, "the value \"%s\" is no integer",
                                excerpt_of(slice_of(name)).text));
    return 0;
}

void pawl_value_set_int(pawl_context *context, const char *name, int64_t value)
{
    pawl_value_set(context, name, &value, sizeof value);
}

static struct collection map_of(const pawl_context *context, const char *name)
{
    return (struct collection){state_of(context), FIELD_MAP, slice_of(name)};
}

static struct collection list_of(const pawl_context *context, const char *name)
{
    return (struct collection){state_of(context), FIELD_LIST, slice_of(name)};
}

uint64_t pawl_map_size(pawl_context *context, const char *map)
{
    return context->has_failed ? 0 : collection_size(map_of(context, map));
}

const void *pawl_map_get(pawl_context *context, const char *map, const void *key, size_t key_size,
                         size_t *size)
{
    struct slice value = NO_VALUE;
    ATTEMPT(context,
            map_get(map_of(context, map), bytes_of(key, key_size), &value, &context->failure));
    return hand_out(context, value, size);
}

void pawl_map_put(pawl_context *context, const char *map, const void *key, size_t key_size,
                  const void *value, size_t size)
{
    ATTEMPT(context, map_put(map_of(context, map), bytes_of(key, key_size), bytes_of(value, size),
                             &context->failure));
}

void pawl_map_remove(pawl_context *context, const char *map, const void *key, size_t key_size)
{
    ATTEMPT(context,
            map_put(map_of(context, map), bytes_of(key, key_size), NO_VALUE, &context->failure));
}

const void *pawl_map_next(pawl_context *context, const char *map, const void *after,
                          size_t after_size, size_t *key_size)
{
    struct slice key = NO_VALUE;
    ATTEMPT(context, map_next(map_of(context, map), after ? bytes_of(after, after_size) : NO_VALUE,
                              &key, &context->failure));
    return hand_out(context, key, key_size);
}

void pawl_map_clear(pawl_context *context, const char *map)
{
    ATTEMPT(context, collection_clear(map_of(context, map), &context->failure));
}

uint64_t pawl_list_size(pawl_context *context, const char *list)
{
    return context->has_failed ? 0 : collection_size(list_of(context, list));
}

const void *pawl_list_get(pawl_context *context, const char *list, uint64_t index, size_t *size)
{
    struct slice value = NO_VALUE;
    ATTEMPT(context, list_get(list_of(context, list), index, &value, &context->failure));
    return hand_out(context, value, size);
}

void pawl_list_append(pawl_context *context, const char *list, const void *value, size_t size)
{
    ATTEMPT(context, list_append(list_of(context, list), bytes_of(value, size), &context->failure));
}

void pawl_list_remove_first(pawl_context *context, const char *list)
{
    ATTEMPT(context, list_remove_first(list_of(context, list), &context->failure));
}

void pawl_list_clear(pawl_context *context, const char *list)
{
    ATTEMPT(context, collection_clear(list_of(context, list), &context->failure));
}

void pawl_delete_key(pawl_context *context)
{
    ATTEMPT(context, key_state_clear(state_of(context), UINT64_MAX, &context->failure));
}

/* Timers */

void pawl_timer_set(pawl_context *context, const char *name, pawl_time_kind kind, int64_t time_us)
{
    if (kind != PAWL_CLOCK_TIME &&
        (kind != PAWL_EVENT_TIME || !context->invocation->has_event_time))
        pawl_fail(context, "a timer on event time needs a source with event_time = '...'");
    struct timer timer = {time_us, kind == PAWL_EVENT_TIME ? TIMER_EVENT : TIMER_CLOCK,
                          slice_of(name)};
    ATTEMPT(context, key_state_set_timer(state_of(context), timer, &context->failure));
}

void pawl_timer_cancel(pawl_context *context, const char *name)
{
    set_field(context, FIELD_TIMER, name, NO_VALUE);
}

/* Calls */

pawl_call_number pawl_call_start(pawl_context *context, const char *function, const void *request,
                                 size_t size)
{
    size_t number = SIZE_MAX;
    /* A request that was made from a misread column must not go out. */
    take_misuses(context);
    ATTEMPT(context,
            replay_start(context->invocation->replay, slice_of(function), bytes_of(request, size),
                         &state_of(context)->arena, &number, &context->failure));
    return number;
}

/* NULL unless it has ended. */
static const struct call_record *await_call(pawl_context *context, pawl_call_number number,
                                            bool catches_failure)
{
    const struct call_record *call = NULL;
    ATTEMPT(context, replay_await(context->invocation->replay, number, catches_failure, &call,
                                  &context->failure));
    return context->has_failed ? NULL : call;
}

const void *pawl_call_reply(pawl_context *context, pawl_call_number call, size_t *size)
{
    const struct call_record *ended = await_call(context, call, false);
    return hand_out_copy(context, ended && ended->state == CALL_DONE ? ended->reply : NO_VALUE,
                         size);
}

const char *pawl_call_failure(pawl_context *context, pawl_call_number call, int *status)
{
    const struct call_record *ended = await_call(context, call, true);
    if (status)
        *status = ended ? (int)ended->status : 0;
    return hand_out_copy(context, ended && ended->state != CALL_DONE ? ended->reply : NO_VALUE,
                         NULL);
}

void pawl_call_rethrow(pawl_context *context, pawl_call_number call)
{
    ATTEMPT(context, replay_rethrow(context->invocation->replay, call, &context->failure));
}

const void *pawl_call(pawl_context *context, const char *function, const void *request, size_t size,
                      size_t *reply_size)
{
    return pawl_call_reply(context, pawl_call_start(context, function, request, size), reply_size);
}

bool pawl_is_waiting(pawl_context *context)
{
    return context->invocation->replay->verdict != REPLAY_GOES_ON;
}

const char *pawl_uuid(pawl_context *context)
{
    struct uuid_text uuid = replay_uuid(context->invocation->replay);
    const char *copy = arena_copy(&state_of(context)->arena, slice_of(uuid.text));
    ATTEMPT(context, copy || FAIL_MEMORY(&context->failure));
    return copy ? copy : "";
}
