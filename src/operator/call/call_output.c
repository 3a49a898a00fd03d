/* A row's result is its packed value, or empty if the row was skipped. Where rows can change, it is
 * kept under the mailroom's number (4 bytes), the row's sized key or else image, and its request.
 */
#include "operator/call/call_output.h"

#include "operator/call/replies.h"
#include "value/jsonb.h"
#include "value/pack.h"
#include "value/text.h"

#define BATCH_MAX_BYTES MIB

bool reply_convert(struct slice reply, struct type type, struct arena *arena, struct value *value,
                   struct error *error)
{
    struct value text = {.bytes = reply};
    struct slice json;
    *value = VALUE_NULL;
    if (!reply.size)
        return true;
    if (text_valid_size(reply) < reply.size)
        return FAIL(error, ERROR_DATA, "it is not text in UTF-8");
    if (type.id == TYPE_JSONB)
        return value_parse(type, reply, arena, value, error);
    if (jsonb_parse(reply, arena, &json, error))
        TRY(jsonb_to_text(json, arena, &text, error));
    else if (error->kind != ERROR_DATA || (type.id != TYPE_TEXT && type.id != TYPE_VARCHAR))
        return false;
    return text.is_null || value_parse(type, text.bytes, arena, value, error);
}

void call_describe_failure(const struct relation *relation, const struct call_record *call,
                           struct error *reason)
{
    error_set(reason, ERROR_DATA, "\"%s\": the call %.*s(%s) failed: %.*s", relation->name,
              SLICE_ARGS(call->function), excerpt_of(call->request).text, SLICE_ARGS(call->reply));
}

static bool explain_misfit(const struct call_output *output, const struct call_record *call,
                           struct error *error)
{
    if (error->kind != ERROR_DATA)
        return false;
    error_set_place(error, "\"%s\": the call %.*s(%s) replied %s, which does not fit its type",
                    output->mailroom->relation->name, SLICE_ARGS(call->function),
                    excerpt_of(call->request).text, excerpt_of(call->reply).text);
    return FAIL_HINT(
        error,
        "the reply is recorded: correct the function's RETURNS, or set its on_error = "
        "'skip' to keep such rows in pawl_rejects; if the service was at fault, ask it "
        "again with --rebuild %s",
        output->mailroom->relation->name);
}

static bool reject(struct call_output *output, const struct call_record *call,
                   const struct error *reason)
{
    lane_add_refusal(output->lane, &(struct refusal){output->mailroom->relation, call->function,
                                                     slice_of(reason->message), call->request,
                                                     .is_agreed = true});
    return true;
}

/* Leaves the result in the lane's `value`. */
static bool take_reply(struct call_output *output, const struct call_record *call,
                       struct error *error)
{
    struct type type = output->plan->call.function->result;
    struct value value = VALUE_NULL;
    buffer_clear(&output->lane->value);
    if (call && call->state != CALL_DONE) {
        call_describe_failure(output->mailroom->relation, call, error);
        return reject(output, call, error);
    }
    if (call && !reply_convert(call->reply, type, &output->lane->work, &value, error)) {
        explain_misfit(output, call, error);
        return error->kind == ERROR_DATA && output->callee->skips_failures &&
               reject(output, call, error);
    }
    value_pack(type.id, &value, &output->lane->value);
    return buffer_check(&output->lane->value, error);
}

static bool stack_of(struct call_output *output, const struct call_row *row,
                     struct reply_stack *stack, struct error *error)
{
    struct buffer *name = &output->lane->state;
    buffer_clear(name);
    buffer_append(name, &output->mailroom->number, sizeof output->mailroom->number);
    buffer_put_sized(name, row->key.size ? row->key : row->image);
    buffer_put_slice(name, row->request);
    *stack = (struct reply_stack){output->store,      output->mailroom->reply_space,
                                  buffer_slice(name), &output->lane->work,
                                  output->lane->slot, output->lane->slot_count};
    return buffer_check(name, error);
}

static bool emit(struct call_output *output, struct call_row row, struct slice result,
                 int8_t weight, uint64_t order, struct error *error)
{
    struct arena *arena = &output->lane->work;
    size_t width = output->plan->schema.count;
    if (!result.size)
        return true;
    if (!output->columns) {
        output->columns = batch_columns(arena, width, BATCH_ROWS);
        output->weights = arena_alloc(arena, BATCH_ROWS);
        output->orders = arena_alloc(arena, BATCH_ROWS * sizeof order);
    }
    row.image.data = arena_copy(arena, row.image);
    result.data = arena_copy(arena, result);
    if (!output->columns || !output->weights || !output->orders || !row.image.data || !result.data)
        return FAIL_MEMORY(error);
    struct reader packed = reader_of(result);
    call_row_unpack(&row, output->plan, output->columns, output->count);
    value_unpack(output->plan->call.function->result.id, &packed,
                 &output->columns[width - 1][output->count]);
    output->weights[output->count] = weight;
    output->orders[output->count++] = order;
    return true;
}

static bool retract(struct call_output *output, const struct call_row *row, uint64_t order,
                    struct slice *result, struct error *error)
{
    struct reply_stack stack;
    if (row->request.data) {
        TRY(stack_of(output, row, &stack, error) && reply_stack_pop(stack, result, error) &&
            (result->data || fail_undecodable(error)));
    } else {
        TRY(take_reply(output, NULL, error));
        *result = buffer_slice(&output->lane->value);
    }
    return emit(output, *row, *result, -1, order, error);
}

static bool insert(struct call_output *output, const struct call_row *row, uint64_t order,
                   struct slice result, struct error *error)
{
    struct reply_stack stack;
    if (output->plan->changing && row->request.data)
        TRY(stack_of(output, row, &stack, error) && reply_stack_push(stack, result, error));
    return emit(output, *row, result, 1, order, error);
}

bool call_output_enter_slot_of(struct call_output *output, size_t shard, struct error *error)
{
    struct lane *lane = output->lane;
    TRY(shard % lane->slot_count == lane->slot || call_output_flush(output, error));
    lane_enter_slot_of(lane, shard);
    return true;
}

bool call_output_add(struct call_output *output, const struct row_change *change,
                     const struct call_record *call, uint64_t order, struct error *error)
{
    size_t columns_bytes = output->plan->schema.count * BATCH_ROWS * sizeof(struct value);
    if (output->count + 2 > BATCH_ROWS ||
        output->lane->work.used_bytes > 2 * columns_bytes + BATCH_MAX_BYTES)
        TRY(call_output_flush(output, error));
    struct slice result = NO_VALUE;
    TRY(!change->gone.image.data || retract(output, &change->gone, order, &result, error));
    if (!change->come.image.data)
        return true;
    if (call || !change->come.request.data) {
        TRY(take_reply(output, call, error));
        result = buffer_slice(&output->lane->value);
    }
    return insert(output, &change->come, order, result, error);
}

bool call_output_flush(struct call_output *output, struct error *error)
{
    struct batch batch = {output->columns, output->plan->changing ? output->weights : NULL,
                          selection_first(output->count)};
    TRY(!output->count || flow_push(output->mailroom->stage->config.output, output->lane, &batch,
                                    output->orders, error));
    output->columns = NULL;
    output->count = 0;
    arena_reset(&output->lane->work);
    return true;
}
