/* A group's stored state is its count of rows, then each call's accumulator but count(*)'s. */
#include "operator/aggregate.h"

#include "operator/exchange.h"
#include "operator/members.h"
#include "operator/window/sliding.h"
#include "value/key.h"

#include <stdlib.h>

/* A group in memory is its count of rows, followed by each call's slot. */
struct group {
    int64_t rows;
};

struct slotted_call {
    struct accumulator accumulator;
    size_t argument;
    size_t offset;
    /* Then a partial group has a member_list in the slot, and only a whole one an accumulator. */
    bool keeps_members;
    uint32_t space;
};

struct evaluators {
    struct evaluator *having, *outputs;
};

struct aggregate {
    struct stage stage;
    const struct aggregate_plan *plan;
    const struct column *input;
    size_t input_count;
    bool can_retract;
    size_t group_size;
    struct slotted_call *calls;
    struct evaluators *evaluators; /* by lane */
};

static void *slot_of(struct group *group, const struct slotted_call *call)
{
    return (char *)group + call->offset;
}

static bool has_slot(const struct slotted_call *call)
{
    return call->accumulator.function != AGGREGATE_COUNT_ROWS;
}

/* Taking rows in */

static inline struct group *partial_group(const struct aggregate *aggregate, struct inbox *inbox,
                                          struct slice key, uint64_t hash)
{
    struct item **slot = key_map_slot(&inbox->map, key, (uint32_t)hash);
    if (!*slot) {
        if (!(*slot = inbox_add(inbox, key, hash, aggregate->group_size)))
            return NULL;
        inbox->map.count++;
    }
    return item_payload(*slot);
}

/* Rows are added so many at a time, so that their groups stay in the CPU's nearest cache. */
#define PART_ROWS ((size_t)128)

/* The keys of a batch's selected rows. */
struct batch_keys {
    size_t count;
    const char *bytes;
    size_t starts[BATCH_ROWS + 1];
    uint64_t hashes[BATCH_ROWS];
};

static struct slice key_at(const struct batch_keys *keys, size_t i)
{
    return (struct slice){keys->bytes + keys->starts[i], keys->starts[i + 1] - keys->starts[i]};
}

/* In separate passes, so that the misses in the CPU's cache overlap. */
static bool make_keys(const struct aggregate *aggregate, struct lane *lane,
                      const struct batch *batch, struct batch_keys *keys)
{
    struct key_map *map = &aggregate->stage.inboxes[lane->index].map;
    keys->count = batch->selected.count;
    buffer_clear(&lane->keys);
    key_append_rows(aggregate->input, aggregate->plan->key_count, batch, &lane->keys, keys->starts);
    if (lane->keys.failed || !key_map_reserve(map, keys->count))
        return false;
    keys->bytes = buffer_slice(&lane->keys).data;
    for (size_t i = 0; i < keys->count; i++) {
        keys->hashes[i] = hash_bytes(key_at(keys, i));
        __builtin_prefetch(key_map_home(map, (uint32_t)keys->hashes[i]));
    }
    return true;
}

static bool find_groups(const struct aggregate *aggregate, struct inbox *inbox,
                        const struct batch_keys *keys, size_t first, const struct batch *part,
                        char **groups)
{
    TRY(key_map_reserve(&inbox->map, part->selected.count));
    for (size_t i = 0; i < part->selected.count; i++) {
        uint64_t later = keys->hashes[MIN(first + i + 16, keys->count - 1)];
        const char *ahead = (char *)*key_map_home(&inbox->map, (uint32_t)later);
        for (size_t line = 0; ahead && line < 3; line++)
            __builtin_prefetch(ahead + 64 * line);
        struct group *group =
            partial_group(aggregate, inbox, key_at(keys, first + i), keys->hashes[first + i]);
        if (!group)
            return false;
        group->rows += batch_weight(part, part->selected.rows[i]);
        groups[i] = (char *)group;
    }
    return true;
}

static bool add_arguments(const struct slotted_call *call, struct inbox *inbox, struct lane *lane,
                          const struct batch *batch, char *const *groups)
{
    const struct accumulator *accumulator = &call->accumulator;
    const struct value *values = batch->columns[call->argument];
    if (!call->keeps_members)
        return accumulator->type->add_all(
            accumulator, (struct additions){batch, values, groups, call->offset}, &inbox->arena);
    for (size_t i = 0; i < batch->selected.count; i++) {
        size_t row = batch->selected.rows[i];
        TRY(values[row].is_null ||
            members_note((void *)(groups[i] + call->offset), accumulator->argument, &values[row],
                         batch_weight(batch, row), inbox, &lane->member));
    }
    return true;
}

static bool add_rows(struct aggregate *aggregate, struct lane *lane, const struct batch *batch,
                     struct error *error)
{
    struct inbox *inbox = &aggregate->stage.inboxes[lane->index];
    struct batch_keys keys;
    bool ok = make_keys(aggregate, lane, batch, &keys);
    for (size_t first = 0; ok && first < keys.count; first += PART_ROWS) {
        struct batch part = *batch;
        part.selected.rows += first;
        part.selected.count = MIN(PART_ROWS, keys.count - first);
        char *groups[PART_ROWS];
        ok = find_groups(aggregate, inbox, &keys, first, &part, groups);
        for (size_t c = 0; ok && c < aggregate->plan->call_count; c++) {
            const struct slotted_call *call = &aggregate->calls[c];
            ok = !has_slot(call) || add_arguments(call, inbox, lane, &part, groups);
        }
    }
    return ok || FAIL_MEMORY(error);
}

static bool accept(struct stage *stage, struct lane *lane, const struct delivery *delivery,
                   struct error *error)
{
    struct aggregate *aggregate = (struct aggregate *)stage;
    const struct window_plan *window = &aggregate->plan->window;
    TRY(add_rows(aggregate, lane, &delivery->batch, error));
    if (window->kind != WINDOW_SLIDING)
        return true;
    struct sliding sliding;
    struct arena arena = {0};
    bool ok =
        sliding_start(&sliding, window, &delivery->batch, aggregate->input_count, &arena, error);
    while (ok && sliding_next(&sliding))
        ok = add_rows(aggregate, lane, &sliding.batch, error);
    arena_free(&arena);
    return ok;
}

bool aggregate_keeps_members(const struct stage *stage)
{
    const struct aggregate *aggregate = (const struct aggregate *)stage;
    bool found = false;
    for (size_t c = 0; c < aggregate->plan->call_count; c++)
        found |= aggregate->calls[c].keeps_members;
    return found;
}

static bool load_state(const struct aggregate *aggregate, struct slice state, struct group *group,
                       struct arena *arena, struct error *error)
{
    struct reader reader = reader_of(state);
    group->rows = reader_signed(&reader);
    for (size_t c = 0; c < aggregate->plan->call_count; c++) {
        const struct slotted_call *call = &aggregate->calls[c];
        if (has_slot(call) &&
            !call->accumulator.type->load(&call->accumulator, slot_of(group, call), &reader, arena))
            return FAIL_MEMORY(error);
    }
    return reader_finished(&reader) || fail_undecodable(error);
}

bool aggregate_add_state(struct stage *stage, struct lane *lane, struct slice key,
                         struct slice state, struct error *error)
{
    const struct aggregate *aggregate = (struct aggregate *)stage;
    struct inbox *inbox = &stage->inboxes[lane->index];
    struct group *added = arena_zeroed(&inbox->arena, 1, aggregate->group_size);
    struct group *group = key_map_reserve(&inbox->map, 1)
                              ? partial_group(aggregate, inbox, key, hash_bytes(key))
                              : NULL;
    if (!added || !group || !(state.data = arena_copy(&inbox->arena, state)))
        return FAIL_MEMORY(error);
    TRY(load_state(aggregate, state, added, &inbox->arena, error));
    group->rows += added->rows;
    for (size_t c = 0; c < aggregate->plan->call_count; c++) {
        const struct slotted_call *call = &aggregate->calls[c];
        if (has_slot(call) &&
            !call->accumulator.type->merge(&call->accumulator, slot_of(group, call),
                                           slot_of(added, call), &inbox->arena))
            return FAIL_MEMORY(error);
    }
    return true;
}

bool aggregate_prime(struct stage *stage, struct error *error)
{
    const struct aggregate *aggregate = (struct aggregate *)stage;
    struct slice key = slice_of("");
    return aggregate->plan->key_count > 0 ||
           (key_map_reserve(&stage->inboxes->map, 1) &&
            partial_group(aggregate, stage->inboxes, key, hash_bytes(key))) ||
           FAIL_MEMORY(error);
}

static void write_partial(const struct stage *stage, struct item *item, struct buffer *out)
{
    const struct aggregate *aggregate = (const struct aggregate *)stage;
    struct group *group = item_payload(item);
    buffer_put_signed(out, group->rows);
    for (size_t c = 0; c < aggregate->plan->call_count; c++) {
        const struct slotted_call *call = &aggregate->calls[c];
        if (call->keeps_members)
            members_write(slot_of(group, call), out);
        else if (has_slot(call))
            call->accumulator.type->save(&call->accumulator, slot_of(group, call), out);
    }
}

static bool read_partial(struct stage *stage, struct slice key, uint64_t order,
                         struct reader *reader, struct error *error)
{
    (void)order;
    const struct aggregate *aggregate = (struct aggregate *)stage;
    struct arena *arena = &stage->inboxes->arena;
    struct item *item = inbox_add(stage->inboxes, key, hash_bytes(key), aggregate->group_size);
    if (!item)
        return FAIL_MEMORY(error);
    struct group *group = item_payload(item);
    bool ok = true;
    group->rows = reader_signed(reader);
    for (size_t c = 0; ok && c < aggregate->plan->call_count; c++) {
        const struct slotted_call *call = &aggregate->calls[c];
        if (call->keeps_members)
            ok = members_read(slot_of(group, call), reader, arena);
        else if (has_slot(call))
            ok = call->accumulator.type->load(&call->accumulator, slot_of(group, call), reader,
                                              arena);
    }
    return ok || FAIL_MEMORY(error);
}

/* Running on a chunk */

struct pass {
    const struct aggregate *aggregate;
    struct lane *lane;
    const struct chunk *chunk;
    struct stored_row before[STAGE_CHUNK_KEYS];
    struct group *groups[STAGE_CHUNK_KEYS];
    struct value **results; /* the keys, then the calls' results */
    struct value **outputs;
    bool is_shown[STAGE_CHUNK_KEYS];
    struct faults faults;
};

static bool load_group(struct pass *pass, size_t i, struct error *error)
{
    const struct aggregate *aggregate = pass->aggregate;
    struct slice value;
    TRY(shard_get(pass->chunk->shard, &pass->chunk->keys[i], &value, error) &&
        stored_row_read(value, &pass->before[i], error));
    return !value.data ||
           load_state(aggregate, pass->before[i].state, pass->groups[i], &pass->lane->work, error);
}

static struct members members_of(const struct pass *pass, size_t i, const struct slotted_call *call)
{
    return (struct members){&call->accumulator, pass->aggregate->can_retract, pass->chunk->shard,
                            call->space,        pass->chunk->keys[i].bytes,   pass->lane};
}

static bool merge_partial(struct pass *pass, size_t i, struct group *partial, struct error *error)
{
    const struct aggregate *aggregate = pass->aggregate;
    struct group *group = pass->groups[i];
    group->rows += partial->rows;
    for (size_t c = 0; c < aggregate->plan->call_count; c++) {
        const struct slotted_call *call = &aggregate->calls[c];
        const struct accumulator *accumulator = &call->accumulator;
        if (call->keeps_members) {
            struct members members = members_of(pass, i, call);
            TRY(members_apply(&members, slot_of(partial, call), slot_of(group, call), error));
        } else if (has_slot(call) &&
                   !accumulator->type->merge(accumulator, slot_of(group, call),
                                             slot_of(partial, call), &pass->lane->work)) {
            return FAIL_MEMORY(error);
        }
    }
    return true;
}

static bool finish_call(const struct pass *pass, size_t i, const struct slotted_call *call,
                        struct value *result, struct error *error)
{
    const struct accumulator *accumulator = &call->accumulator;
    if (accumulator->function != AGGREGATE_STRING_AGG)
        return accumulator->type->finish(accumulator, slot_of(pass->groups[i], call), result,
                                         error);
    struct members members = members_of(pass, i, call);
    return members_join(&members, result, error);
}

static bool finish_group(struct pass *pass, size_t i, struct error *error)
{
    const struct aggregate *aggregate = pass->aggregate;
    struct arena *arena = &pass->lane->work;
    struct reader key = reader_of(pass->chunk->keys[i].bytes);
    for (size_t part = 0; part < aggregate->plan->key_count; part++)
        key_read(aggregate->input[part].type, &key, arena, &pass->results[part][i]);
    if (key.failed)
        return FAIL_MEMORY(error);
    for (size_t c = 0; c < aggregate->plan->call_count; c++) {
        const struct slotted_call *call = &aggregate->calls[c];
        struct value *result = &pass->results[aggregate->plan->key_count + c][i];
        if (!has_slot(call))
            *result = (struct value){.integer = pass->groups[i]->rows};
        else if (!finish_call(pass, i, call, result, error))
            return error->kind == ERROR_DATA &&
                   faults_add(&pass->faults, i, error->message, arena, error);
    }
    return true;
}

static bool exists(const struct pass *pass, size_t i)
{
    assert(pass->groups[i]->rows >= 0);
    return pass->groups[i]->rows > 0 || pass->aggregate->plan->key_count == 0;
}

static const char *fault_of(const struct pass *pass, size_t i)
{
    return pass->faults.count ? pass->faults.messages[i] : NULL;
}

static bool compute_rows(struct pass *pass, struct error *error)
{
    const struct evaluators *evaluators = &pass->aggregate->evaluators[pass->lane->index];
    struct arena *arena = &pass->lane->work;
    uint16_t rows[STAGE_CHUNK_KEYS];
    struct batch batch = {.columns = pass->results, .selected.rows = rows};
    for (size_t i = 0; i < pass->chunk->count; i++) {
        TRY(!exists(pass, i) || finish_group(pass, i, error));
        if (exists(pass, i) && !fault_of(pass, i))
            rows[batch.selected.count++] = (uint16_t)i;
    }
    if (evaluators->having && batch.selected.count) {
        struct selection passed;
        TRY(evaluator_filter(evaluators->having, &batch, arena, &passed, &pass->faults, error));
        batch.selected = passed;
    }
    TRY(!batch.selected.count ||
        evaluator_project(evaluators->outputs, &batch, arena, pass->outputs, &pass->faults, error));
    for (size_t i = 0; i < batch.selected.count; i++)
        pass->is_shown[batch.selected.rows[i]] = !fault_of(pass, batch.selected.rows[i]);
    return true;
}

/* An error says which group it is in, as far as the key can show that. */
static void describe_fault(const struct pass *pass, size_t i, struct buffer *out)
{
    const struct aggregate *aggregate = pass->aggregate;
    struct buffer key = {0};
    for (size_t part = 0; part < aggregate->plan->key_count; part++) {
        struct type type = aggregate->input[part].type;
        buffer_put_string(&key, part ? ", " : "");
        if (pass->results[part][i].is_null)
            buffer_put_string(&key, type_is_loose(type) ? "..." : "NULL");
        else
            value_format(type.id, &pass->results[part][i], &key);
    }
    buffer_put_string(out, fault_of(pass, i));
    if (aggregate->plan->key_count)
        buffer_printf(out, ", in the group (%s)", excerpt_of(buffer_slice(&key)).text);
    out->failed |= key.failed;
    buffer_free(&key);
}

static bool store_group(struct pass *pass, size_t i, struct emitter *emitter, struct error *error)
{
    const struct aggregate *aggregate = pass->aggregate;
    const struct state_key *key = &pass->chunk->keys[i];
    struct buffer *image = &pass->lane->image;
    struct buffer *value = &pass->lane->value;
    struct stored_row after = {0};
    buffer_clear(image);
    if (pass->is_shown[i]) {
        layout_write_image(aggregate->stage.config.layout, pass->outputs, i, image);
        after.image = buffer_slice(image);
    } else if (fault_of(pass, i)) {
        describe_fault(pass, i, image);
        after.fault = buffer_slice(image);
    }
    buffer_clear(value);
    stored_row_begin(&after, value);
    buffer_put_signed(value, pass->groups[i]->rows);
    for (size_t c = 0; c < aggregate->plan->call_count; c++) {
        const struct slotted_call *call = &aggregate->calls[c];
        if (has_slot(call))
            call->accumulator.type->save(&call->accumulator, slot_of(pass->groups[i], call), value);
    }
    if (!same_value(pass->before[i].fault, after.fault))
        stage_replace_fault(&aggregate->stage, pass->lane, pass->before[i].fault, after.fault);
    struct change change = {key->bytes, pass->before[i].image, after.image, false};
    return buffer_check(image, error) && buffer_check(value, error) &&
           emitter_add(emitter, &change, error) &&
           shard_put(pass->chunk->shard, key, exists(pass, i) ? buffer_slice(value) : NO_VALUE,
                     error);
}

static bool run(struct stage *stage, struct lane *lane, const struct chunk *chunk,
                struct error *error)
{
    const struct aggregate *aggregate = (struct aggregate *)stage;
    struct pass *pass = arena_alloc(&lane->work, sizeof *pass);
    char *groups = arena_zeroed(&lane->work, chunk->count, aggregate->group_size);
    size_t result_count = aggregate->plan->key_count + aggregate->plan->call_count;
    struct value **results = batch_columns(&lane->work, result_count, chunk->count);
    struct value **outputs =
        ARENA_NEW(&lane->work, struct value *, stage->config.layout->schema.count);
    if (!pass || !groups || !results || !outputs)
        return FAIL_MEMORY(error);
    pass->aggregate = aggregate;
    pass->lane = lane;
    pass->chunk = chunk;
    pass->results = results;
    pass->outputs = outputs;
    pass->faults = (struct faults){0};

    for (size_t i = 0; i < chunk->count; i++) {
        pass->groups[i] = (void *)(groups + i * aggregate->group_size);
        pass->is_shown[i] = false;
        TRY(load_group(pass, i, error));
        for (struct item *partial = chunk->items[i]; partial; partial = partial->next)
            TRY(merge_partial(pass, i, item_payload(partial), error));
    }
    TRY(compute_rows(pass, error));
    struct emitter emitter = {.stage = stage, .lane = lane};
    for (size_t i = 0; i < chunk->count; i++)
        TRY(store_group(pass, i, &emitter, error));
    return emitter_flush(&emitter, error);
}

/* Setting up */

static void destroy(struct stage *stage)
{
    struct aggregate *aggregate = (struct aggregate *)stage;
    for (size_t lane = 0; aggregate->evaluators && lane < stage->config.lane_count; lane++) {
        evaluator_destroy(aggregate->evaluators[lane].having);
        evaluator_destroy(aggregate->evaluators[lane].outputs);
    }
    free(aggregate->evaluators);
    free(aggregate->calls);
}

static void lay_out_calls(struct aggregate *aggregate, uint32_t first_space)
{
    aggregate->group_size = sizeof(struct group);
    for (size_t c = 0; c < aggregate->plan->call_count; c++) {
        const struct aggregate_call *planned = &aggregate->plan->calls[c];
        struct type argument = planned->argument == NO_COLUMN
                                   ? type_of(TYPE_UNKNOWN)
                                   : aggregate->input[planned->argument].type;
        struct accumulator accumulator = accumulator_of(planned, argument);
        struct slotted_call *call = &aggregate->calls[c];
        *call = (struct slotted_call){
            .accumulator = accumulator,
            .argument = planned->argument,
            .offset = aggregate->group_size,
            .keeps_members = accumulator.type == &choosing_accumulator
                                 ? aggregate->can_retract
                                 : planned->distinct || planned->function == AGGREGATE_STRING_AGG,
            .space = first_space + (uint32_t)c,
        };
        aggregate->group_size += has_slot(call) ? accumulator.type->state_size : 0;
    }
}

struct stage *aggregate_create(const struct plan *plan, const struct stage_config *config,
                               uint32_t first_extra_space, struct error *error)
{
    static const struct item_codec codec = {.write = write_partial, .read = read_partial};
    static const struct stage_type type = {
        .accept = accept, .run = run, .destroy = destroy, .codec = &codec};
    struct aggregate *aggregate = stage_create(&type, sizeof *aggregate, config, error);
    if (!aggregate)
        return NULL;
    aggregate->plan = &plan->aggregate;
    aggregate->input = plan->inputs[0]->schema.columns;
    aggregate->input_count = plan->inputs[0]->schema.count;
    aggregate->can_retract = plan->inputs[0]->changing;
    aggregate->calls = calloc(plan->aggregate.call_count + 1, sizeof *aggregate->calls);
    aggregate->evaluators = calloc(config->lane_count, sizeof *aggregate->evaluators);
    bool ok = (aggregate->calls && aggregate->evaluators) || FAIL_MEMORY(error);
    for (size_t lane = 0; ok && lane < config->lane_count; lane++) {
        struct evaluators *evaluators = &aggregate->evaluators[lane];
        evaluators->outputs = evaluator_create(plan->aggregate.outputs, plan->schema.count, error);
        ok = evaluators->outputs &&
             (!plan->aggregate.having ||
              (evaluators->having = evaluator_create(&plan->aggregate.having, 1, error)));
    }
    if (!ok) {
        stage_destroy(&aggregate->stage);
        return NULL;
    }
    lay_out_calls(aggregate, first_extra_space);
    return &aggregate->stage;
}
