#include "engine/producer.h"

#include "base/failpoint.h"
#include "engine/internal.h"
#include "engine/token.h"
#include "sql/suggest.h"
#include "table/undo.h"

#define PENDING_MAX_BYTES MIB

/* One call, as it runs on the engine's thread. */
struct errand {
    struct producer *producer;
    const struct token *token; /* that was given, or NULL */
    bool may_pile_up;

    struct table_progress progress; /* a copy that the call leaves for its caller */
    struct changelog_place place;
    uint64_t capture; /* the first that covers the call */
    struct buffer *bytes;
    bool found;
};

static struct relation_record *record_of(struct engine *engine, const struct producer *producer)
{
    return &engine->record.relations[producer->table->index];
}

static bool send(struct engine *engine, visit_function *run, struct errand *errand, bool needs_room,
                 struct error *error)
{
    struct visit visit = {.run = run, .context = errand, .needs_room = needs_room, .error = error};
    return lobby_visit(engine, &visit, INT64_MAX);
}

static bool check_fence(struct engine *engine, const struct producer *producer, struct error *error)
{
    if (record_of(engine, producer)->producer.generation == producer->generation)
        return true;
    error_set(error, ERROR_BUSY, "this producer of \"%s\" has been fenced by a newer one",
              producer->table->name);
    return FAIL_HINT(error, "close it; a table has one producer at a time");
}

static enum step_outcome outcome_of(bool ok)
{
    return ok ? STEP_DONE : STEP_HALTED;
}

/* Opening */

static bool move_baseline(struct engine *engine, struct errand *errand, struct error *error)
{
    struct relation_record *record = record_of(engine, errand->producer);
    const struct table *table = engine->tables[errand->producer->table->index];
    bool drops_partitions = table->options.partition_retention_ms >= 0;
    TRY(token_check(errand->token, record, errand->producer->id, drops_partitions, error) &&
        progress_copy(&errand->token->progress, &record->producer.baseline, error));
    record->producer.is_registered = false;
    errand->capture = checkpoint_request(engine);
    return true;
}

/* Register-if-absent: a baseline that is there stays, whoever left it. */
static bool register_baseline(struct engine *engine, struct errand *errand, struct error *error)
{
    struct relation_record *record = record_of(engine, errand->producer);
    TRY(*record->producer.id ||
        progress_copy(&record->progress, &record->producer.baseline, error));
    record->producer.is_registered |= strcmp(record->producer.id, errand->producer->id) != 0;
    memcpy(record->producer.id, errand->producer->id, strlen(errand->producer->id) + 1);
    errand->capture = checkpoint_request(engine);
    return true;
}

static enum step_outcome take_over(struct engine *engine, void *context, struct error *error)
{
    struct errand *errand = context;
    struct relation_record *record = record_of(engine, errand->producer);
    if (!(errand->token ? move_baseline : register_baseline)(engine, errand, error))
        return STEP_HALTED;
    errand->producer->generation = ++record->producer.generation;
    errand->place = table_place(engine->tables[errand->producer->table->index]);
    return outcome_of(progress_copy(&record->producer.baseline, &errand->progress, error));
}

static bool keep_request(struct producer *producer, struct merge_request request,
                         struct error *error)
{
    struct arena *arena = &producer->pending_arena;
    struct slice listed = {(const char *)request.listed, producer->table->schema.count};
    bool ok = (request.key.data = arena_copy(arena, request.key)) &&
              (!request.image.data || (request.image.data = arena_copy(arena, request.image))) &&
              (!request.listed || (request.listed = (const bool *)arena_copy(arena, listed))) &&
              buffer_reserve(&producer->pending, sizeof request);
    producer->pending.failed = false;
    if (ok)
        buffer_append(&producer->pending, &request, sizeof request);
    return ok || FAIL_MEMORY(error);
}

static bool flush(struct producer *producer, struct engine *engine, bool may_pile_up,
                  struct error *error);

static bool publish_undo(struct producer *producer, struct engine *engine, struct error *error)
{
    return !producer->pending.size ||
           (flush(producer, engine, true, error) && producer_publish(engine, error) &&
            failpoint("producer_undo_published", error));
}

/* The store has these rows too, so undo goes through a stage, and past its merge engine. */
static bool undo_to_baseline(struct producer *producer, struct engine *engine,
                             const struct errand *errand, struct error *error)
{
    struct undo undo;
    undo_open(&undo, errand->place, &errand->progress, 2 * engine->budget.query);
    bool ok = true;
    while (ok && (ok = undo_next(&undo, error)) && !undo.at_end) {
        struct merge_request request = {REQUEST_RESTORE, undo.change.key, undo.change.after, NULL};
        ok = keep_request(producer, request, error) &&
             (!producer_is_full(producer) || publish_undo(producer, engine, error));
    }
    undo_close(&undo);
    return ok && publish_undo(producer, engine, error);
}

static bool find_table(struct producer *producer, const struct pipeline_plan *plan,
                       const char *name, struct error *error)
{
    const struct relation *table = producer->table = relation_named(plan, name);
    if (table && table->kind == RELATION_TABLE && table->key && !table->plan)
        return layout_of_relation(table, &producer->arena, &producer->layout, error);
    error_set(error, ERROR_INVALID,
              table ? "\"%s\" cannot have a producer" : "there is no table \"%s\"",
              excerpt_of(slice_of(name)).text);
    error_set_hint(error, "a producer writes a stored table with a key that no INSERT fills");
    return suggest_relation(plan, name, error);
}

bool producer_open(struct producer *producer, struct engine *engine, const char *table,
                   const char *id, struct slice token, struct error *error)
{
    *producer = (struct producer){0};
    if (!*id || strlen(id) > PRODUCER_ID_MAX_BYTES)
        return FAIL(error, ERROR_INVALID, "a producer's id has 1 to %zu bytes",
                    PRODUCER_ID_MAX_BYTES);
    TRY(find_table(producer, engine->config.definition->plan, table, error));
    if (!(producer->id = arena_copy(&producer->arena, slice_of(id))))
        return FAIL_MEMORY(error);

    /* The baseline is durable before anything is written or undone. */
    struct token given = {0};
    struct errand errand = {.producer = producer, .token = token.data ? &given : NULL};
    bool ok = (!token.data || token_decode(token, &given, error)) &&
              send(engine, take_over, &errand, false, error) &&
              lobby_await_commit(&engine->lobby, errand.capture, error) &&
              undo_to_baseline(producer, engine, &errand, error);
    progress_free(&given.progress);
    progress_free(&errand.progress);
    return ok;
}

void producer_close(struct producer *producer)
{
    buffer_free(&producer->pending);
    buffer_free(&producer->key);
    buffer_free(&producer->image);
    arena_free(&producer->pending_arena);
    arena_free(&producer->arena);
}

/* Writing and reading */

static bool encode_key(struct producer *producer, struct value *const *values, struct error *error)
{
    for (size_t part = 0; part < producer->table->key_count; part++) {
        size_t column = producer->table->key[part];
        if (values[column]->is_null)
            return FAIL(error, ERROR_DATA, "the key column \"%s\" has no value",
                        producer->table->schema.columns[column].name);
    }
    buffer_clear(&producer->key);
    layout_write_key(&producer->layout, values, 0, &producer->key);
    return buffer_check(&producer->key, error);
}

bool producer_add(struct producer *producer, enum request_kind kind, struct value *const *values,
                  const bool *listed, struct error *error)
{
    struct schema schema = producer->table->schema;
    TRY(encode_key(producer, values, error));
    struct merge_request request = {.kind = kind, .key = buffer_slice(&producer->key)};
    if (kind == REQUEST_DELETE)
        return keep_request(producer, request, error);
    for (size_t c = 0; c < schema.count; c++) {
        if (schema.columns[c].not_null && values[c]->is_null)
            return FAIL(error, ERROR_DATA,
                        "null value in column \"%s\" violates not-null constraint",
                        schema.columns[c].name);
    }
    buffer_clear(&producer->image);
    layout_write_image(&producer->layout, values, 0, &producer->image);
    request.image = buffer_slice(&producer->image);
    request.listed = listed;
    return buffer_check(&producer->image, error) && keep_request(producer, request, error);
}

bool producer_is_full(const struct producer *producer)
{
    return producer->pending_arena.used_bytes + producer->pending.size >= PENDING_MAX_BYTES;
}

/* Retention cannot cut above the baseline, and only the producer can move that. */
static bool check_pile(struct engine *engine, const struct producer *producer, struct error *error)
{
    const struct relation_record *record = record_of(engine, producer);
    if (record->progress.log_end - record->producer.baseline.log_end <
        table_log_limit(engine->tables[producer->table->index]))
        return true;
    error_set(error, ERROR_BUSY, "\"%s\" has more unconfirmed changes than its changelog_retention",
              producer->table->name);
    return FAIL_HINT(error, "take a token and confirm it; the rows so far are kept for that");
}

static enum step_outcome merge_pending(struct engine *engine, void *context, struct error *error)
{
    struct errand *errand = context;
    struct producer *producer = errand->producer;
    if (!check_fence(engine, producer, error) ||
        !(errand->may_pile_up || check_pile(engine, producer, error)))
        return STEP_HALTED;
    const struct merge_request *requests = BUFFER_ITEMS(&producer->pending, struct merge_request);
    bool ok = true;
    for (size_t i = 0; ok && i < BUFFER_COUNT(&producer->pending, struct merge_request); i++) {
        ok = merge_submit(graph_table_stage(engine->graph, producer->table), &requests[i], error);
        engine->record.undone_keys += requests[i].kind == REQUEST_RESTORE;
    }
    struct error refused = {0};
    engine->has_changes = true;
    if (!ok || !step_finish_refusing(engine, &refused, error))
        return STEP_BROKEN;
    producer->pending.size = 0;
    arena_reset(&producer->pending_arena);
    *error = refused;
    return outcome_of(refused.kind == ERROR_NONE);
}

static bool flush(struct producer *producer, struct engine *engine, bool may_pile_up,
                  struct error *error)
{
    struct errand errand = {.producer = producer, .may_pile_up = may_pile_up};
    return !producer->pending.size || send(engine, merge_pending, &errand, true, error);
}

bool producer_flush(struct producer *producer, struct engine *engine, struct error *error)
{
    return flush(producer, engine, false, error);
}

bool producer_publish(struct engine *engine, struct error *error)
{
    return publisher_wait(engine->publisher, publisher_ticket(engine->publisher), INT64_MAX, error);
}

static enum step_outcome copy_row(struct engine *engine, void *context, struct error *error)
{
    struct errand *errand = context;
    struct producer *producer = errand->producer;
    struct slice bytes = buffer_slice(&producer->key);
    struct state_key key =
        state_key_of(record_of(engine, producer)->spaces.first + ROWS_SPACE, bytes);
    struct slice value;
    struct stored_row stored;
    if (!check_fence(engine, producer, error) ||
        !shard_get(store_shard(engine->store, shard_of(hash_bytes(bytes))), &key, &value, error) ||
        !stored_row_read(value, &stored, error))
        return STEP_HALTED;
    errand->found = stored.image.data != NULL;
    buffer_clear(&producer->image);
    buffer_put_slice(&producer->image, stored.image);
    return outcome_of(buffer_check(&producer->image, error));
}

bool producer_get(struct producer *producer, struct engine *engine, struct value *const *values,
                  struct arena *arena, bool *found, struct error *error)
{
    struct errand errand = {.producer = producer};
    TRY(producer_flush(producer, engine, error) && encode_key(producer, values, error) &&
        send(engine, copy_row, &errand, false, error));
    struct slice key = {arena_copy(arena, buffer_slice(&producer->key)), producer->key.size};
    struct slice image = {arena_copy(arena, buffer_slice(&producer->image)), producer->image.size};
    *found = errand.found;
    return ((key.data && image.data) || FAIL_MEMORY(error)) &&
           (!*found || layout_read_row(&producer->layout, key, image, arena, values, 0, error));
}

/* Tokens */

static enum step_outcome describe_table(struct engine *engine, void *context, struct error *error)
{
    struct errand *errand = context;
    if (!check_fence(engine, errand->producer, error))
        return STEP_HALTED;
    errand->capture = checkpoint_request(engine);
    return outcome_of(token_encode(record_of(engine, errand->producer), errand->bytes, error));
}

bool producer_take_token(struct producer *producer, struct engine *engine, struct buffer *token,
                         struct error *error)
{
    struct errand errand = {.producer = producer, .bytes = token};
    return flush(producer, engine, true, error) &&
           send(engine, describe_table, &errand, false, error) &&
           lobby_await_commit(&engine->lobby, errand.capture, error);
}

static enum step_outcome confirm(struct engine *engine, void *context, struct error *error)
{
    struct errand *errand = context;
    return outcome_of(check_fence(engine, errand->producer, error) &&
                      move_baseline(engine, errand, error));
}

bool producer_confirm(struct producer *producer, struct engine *engine, struct slice token,
                      struct error *error)
{
    struct token given = {0};
    struct errand errand = {.producer = producer, .token = &given};
    bool ok = token_decode(token, &given, error) && send(engine, confirm, &errand, false, error) &&
              lobby_await_commit(&engine->lobby, errand.capture, error);
    progress_free(&given.progress);
    return ok;
}
