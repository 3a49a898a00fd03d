#include "engine/cursor.h"

#include "engine/join_cursor.h"
#include "engine/rank_cursor.h"
#include "operator/graph.h"
#include "operator/window/window.h"
#include "table/table_scan.h"

#include <stdlib.h>

#define GROUPS_SPACE FIRST_SPACE

struct cursor {
    const struct plan *plan;
    struct cursor_context *context;
    struct arena arena;
    struct cursor *input; /* opened when it is first needed */
    size_t inputs_opened;

    struct rank_cursor *ranks;
    struct join_cursor *join;
    struct transform *transform;
    struct arena input_arena, output_arena;

    /* A table; or an aggregate's groups, once they are all in a store of their own. */
    struct layout layout;
    struct table_scan scan;
    bool is_scanning;
    struct store *store;
    struct snapshot groups;
};

static void start_scan(struct cursor *cursor, const struct snapshot *snapshot,
                       struct key_range range)
{
    table_scan_open(&cursor->scan, &cursor->layout, snapshot, range);
    cursor->is_scanning = true;
}

static bool prepare(struct cursor *cursor, struct error *error)
{
    const struct plan *plan = cursor->plan;
    const struct cursor_context *context = cursor->context;
    if (plan->kind == PLAN_SCAN) {
        uint32_t space = context->observer->spaces[plan->relation->index].first + ROWS_SPACE;
        TRY(layout_of_relation(plan->relation, &cursor->arena, &cursor->layout, error));
        start_scan(cursor, context->snapshot, (struct key_range){space, context->key});
    } else if (plan->kind == PLAN_JOIN) {
        TRY(cursor->join = join_cursor_open(plan, cursor->context, error));
    } else if (plan->kind == PLAN_FILTER || plan->kind == PLAN_PROJECT ||
               plan->kind == PLAN_UNNEST) {
        TRY(cursor->transform = transform_create(plan, error));
    }
    return true;
}

struct cursor *cursor_open(const struct plan *plan, struct cursor_context *context,
                           struct error *error)
{
    struct cursor *cursor = calloc(1, sizeof *cursor);
    if (!cursor)
        return FAIL_MEMORY_NULL(error);
    cursor->plan = plan;
    cursor->context = context;
    if (prepare(cursor, error))
        return cursor;
    cursor_close(cursor);
    return NULL;
}

void cursor_close(struct cursor *cursor)
{
    if (!cursor)
        return;
    cursor_close(cursor->input);
    rank_cursor_close(cursor->ranks);
    join_cursor_close(cursor->join);
    transform_destroy(cursor->transform);
    if (cursor->is_scanning)
        table_scan_close(&cursor->scan);
    snapshot_close(&cursor->groups);
    store_close(cursor->store);
    arena_free(&cursor->input_arena);
    arena_free(&cursor->output_arena);
    arena_free(&cursor->arena);
    free(cursor);
}

/* The rows of each input in turn. */
static bool next_input(struct cursor *cursor, struct batch *batch, struct error *error)
{
    for (*batch = (struct batch){0}; !batch->selected.count;) {
        if (!cursor->input && cursor->inputs_opened == cursor->plan->input_count)
            break;
        if (!cursor->input)
            TRY(cursor->input = cursor_open(cursor->plan->inputs[cursor->inputs_opened++],
                                            cursor->context, error));
        TRY(cursor_next(cursor->input, batch, error));
        if (!batch->selected.count) {
            cursor_close(cursor->input);
            cursor->input = NULL;
        }
    }
    return true;
}

bool cursor_fail_on_fault(const struct faults *faults, struct selection selected,
                          struct error *error)
{
    for (size_t i = 0; faults->count && i < selected.count; i++) {
        if (faults->messages[selected.rows[i]])
            return FAIL(error, ERROR_DATA, "%s", faults->messages[selected.rows[i]]);
    }
    return true;
}

static bool next_transformed(struct cursor *cursor, struct batch *batch, struct error *error)
{
    for (;;) {
        struct transformed output;
        arena_reset(&cursor->output_arena);
        TRY(transform_next(cursor->transform, &cursor->output_arena, &output, error));
        *batch = output.batch;
        if (batch->selected.count)
            return true;
        TRY(next_input(cursor, batch, error));
        if (!batch->selected.count)
            return true;
        struct faults faults = {0};
        arena_reset(&cursor->input_arena);
        TRY(transform_start(cursor->transform, batch, &cursor->input_arena, &faults, error) &&
            cursor_fail_on_fault(&faults, batch->selected, error));
    }
}

struct store *cursor_open_scratch(struct cursor_context *context, struct error *error)
{
    struct path folder = path_of("%s/%zu", context->scratch, context->scratch_stores++);
    size_t bytes = context->observer->budget.query;
    return store_open(&(struct store_config){folder.text, 0, bytes / 8, bytes / 4}, error);
}

/* Each shard takes a page, however little is in it. */
static size_t scratch_bytes(const struct cursor_context *context)
{
    return context->observer->budget.query + SHARD_COUNT * PAGE_BYTES;
}

bool cursor_relieve_scratch(const struct cursor_context *context, struct store *store,
                            struct error *error)
{
    uint64_t run;
    if (store_usage(store).bytes < scratch_bytes(context))
        return true;
    TRY(folder_ensure(context->scratch, error) && store_capture(store, NULL, &run, error) &&
        store_apply_run(store, error));
    store_persisted(store);
    return store_tidy(store, NULL, 0, error);
}

bool cursor_check_cancelled(const struct cursor_context *context, struct error *error)
{
    return !context->is_cancelled || !context->is_cancelled(context->cancel_context) ||
           FAIL(error, ERROR_BUSY, "the query was cancelled");
}

static bool fill_groups(struct cursor *cursor, struct stage *stage, struct lane *lane,
                        struct error *error)
{
    TRY(window_is_needed(cursor->plan) || aggregate_prime(stage, error));
    for (bool at_end = false; !at_end;) {
        struct batch batch;
        TRY(next_input(cursor, &batch, error));
        at_end = !batch.selected.count;
        TRY(at_end || stage->type->accept(stage, lane, &(struct delivery){.batch = batch}, error));
        if (at_end || stage_inbox_bytes(stage, 0) > scratch_bytes(cursor->context) / 4)
            TRY(stage_run(stage, cursor->store, NULL, lane, error) &&
                cursor_relieve_scratch(cursor->context, cursor->store, error));
    }
    return true;
}

static bool compute_groups(struct cursor *cursor, struct error *error)
{
    TRY(layout_of_plan(cursor->plan, &cursor->arena, &cursor->layout, error) &&
        (cursor->store = cursor_open_scratch(cursor->context, error)));

    struct stage_config config = {
        .layout = &cursor->layout, .space = GROUPS_SPACE, .lane_count = 1};
    struct lane *lane = lanes_create(1, error);
    struct window_config sessions = {.first_extra_space = GROUPS_SPACE + 1};
    struct stage *stage = !lane ? NULL
                          : window_is_needed(cursor->plan)
                              ? window_create(cursor->plan, &config, &sessions, error)
                              : aggregate_create(cursor->plan, &config, GROUPS_SPACE + 1, error);
    bool ok = stage && fill_groups(cursor, stage, lane, error);
    stage_destroy(stage);
    lanes_destroy(lane, 1);

    struct key_range all = {.space = GROUPS_SPACE};
    TRY(ok && store_snapshot(cursor->store, NULL, &all, 1, &cursor->groups, error));
    start_scan(cursor, &cursor->groups, all);
    return true;
}

bool cursor_next(struct cursor *cursor, struct batch *batch, struct error *error)
{
    const struct cursor_context *context = cursor->context;
    switch (cursor->plan->kind) {
    case PLAN_ONE_ROW:
        *batch = (struct batch){.selected = selection_first(cursor->inputs_opened++ == 0)};
        return true;
    case PLAN_UNION:
        return next_input(cursor, batch, error);
    case PLAN_AGGREGATE:
        TRY(cursor->is_scanning || compute_groups(cursor, error));
        return table_scan_next(&cursor->scan, batch, error);
    case PLAN_RANK:
        TRY(cursor->ranks ||
            (cursor->ranks = rank_cursor_open(cursor->plan, cursor->context, error)));
        return rank_cursor_next(cursor->ranks, batch, error);
    case PLAN_SCAN:
        return cursor_check_cancelled(context, error) &&
               table_scan_next(&cursor->scan, batch, error);
    case PLAN_JOIN:
        return join_cursor_next(cursor->join, batch, error);
    case PLAN_CALL: /* the planner has refused it */
        return FAIL(error, ERROR_INVALID, "a query cannot make a durable call");
    default:
        return next_transformed(cursor, batch, error);
    }
}
