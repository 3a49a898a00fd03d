#include "engine/query.h"

#include "engine/cluster/whole.h"
#include "engine/fill_progress.h"
#include "engine/sorter.h"
#include "operator/graph.h"
#include "value/key.h"

#include <stdlib.h>

struct query {
    struct query_plan *plan;
    struct arena arena;
    struct buffer key;
    struct buffer ranges; /* one for each scan */
    struct observation seen;
    struct whole whole;
    struct path scratch;
    struct cursor_context context;
    struct cursor *cursor;
    struct sorter *sorter;

    struct batch batch; /* what is left of it, if there is no sorter */
    struct buffer row;
    uint64_t taken; /* rows, those that OFFSET skips included */
};

static const struct relation *first_scanned(const struct plan *plan)
{
    while (plan->input_count)
        plan = plan->inputs[0];
    return plan->kind == PLAN_SCAN ? plan->relation : NULL;
}

/* The plan's filter still judges the row, so a value that no key can have may find any row. */
static bool encode_lookup(struct query *query, struct error *error)
{
    const struct relation *relation = first_scanned(query->plan->plan);
    struct layout layout;
    if (!query->plan->lookup || !relation)
        return true;
    TRY(layout_of_relation(relation, &query->arena, &layout, error));
    if (layout.shape != TABLE_KEYED || layout.key_count != relation->key_count)
        return true;
    for (size_t part = 0; part < layout.key_count; part++) {
        struct type type = layout.key[part].type;
        struct value value = query->plan->lookup[part];
        struct error misfit;
        if (type.id == TYPE_NUMERIC && !value.is_null &&
            !value_cast(type.id, type, &query->plan->lookup[part], &query->arena, &value, &misfit))
            value = VALUE_NULL;
        key_append(type, &value, &query->key);
    }
    query->context.key = buffer_slice(&query->key);
    return buffer_check(&query->key, error);
}

static void list_ranges(struct query *query, const struct plan *plan)
{
    if (plan->kind == PLAN_SCAN) {
        uint32_t space = query->context.observer->spaces[plan->relation->index].first + ROWS_SPACE;
        struct key_range range = {space, query->context.key};
        buffer_append(&query->ranges, &range, sizeof range);
    }
    for (size_t i = 0; i < plan->input_count; i++)
        list_ranges(query, plan->inputs[i]);
}

/* A view that holds an error lacks a row, and so does all that is computed from it. Only a lookup
 * can tell that its own row is not the one. */
static bool check_held_errors(struct query *query, struct error *error)
{
    const struct pipeline_plan *pipeline = query->context.observer->plan;
    const struct relation *looked_up =
        query->context.key.data ? first_scanned(query->plan->plan) : NULL;
    bool *is_read = ARENA_NEW(&query->arena, bool, pipeline->relation_count);
    if (!is_read)
        return FAIL_MEMORY(error);
    plan_mark_scanned(query->plan->plan, is_read);
    for (size_t i = pipeline->relation_count; i-- > 0;) {
        const struct relation *relation = pipeline->relations[i];
        const struct held_errors *held = &query->seen.current.relations[i].held;
        if (!is_read[i])
            continue;
        bool is_looked_up = looked_up && looked_up->index == i;
        if (held->count != (is_looked_up ? held->with_key : 0)) {
            held_describe(held, relation->name, error);
            return false;
        }
        if (relation->plan)
            plan_mark_scanned(relation->plan, is_read);
    }
    return true;
}

static bool check_whole(const struct query *query, struct error *error)
{
    if (!query->seen.current.is_inside_transaction)
        return true;
    error_set(error, ERROR_DATA,
              "the tables hold only a part of a large source transaction, or of a join's matches");
    return FAIL_HINT(error, "let the pipeline run until it has got through the rest");
}

static bool check_filled(struct query *query, struct error *error)
{
    const struct record *record = &query->seen.current;
    bool *is_read = ARENA_NEW(&query->arena, bool, record->relation_count);
    if (!is_read)
        return FAIL_MEMORY(error);
    plan_mark_scanned(query->plan->plan, is_read);
    for (size_t i = 0; i < record->relation_count; i++)
        TRY(!is_read[i] || fill_check_full(&record->relations[i], error));
    return true;
}

static uint64_t rows_wanted(const struct query_plan *plan)
{
    return plan->limit > UINT64_MAX - plan->offset ? UINT64_MAX : plan->offset + plan->limit;
}

static bool sort_all(struct query *query, struct error *error)
{
    TRY(query->sorter =
            sorter_create(query->plan, rows_wanted(query->plan),
                          query->context.observer->budget.query, query->scratch.text, error));
    for (struct batch batch;;) {
        TRY(cursor_next(query->cursor, &batch, error));
        if (!batch.selected.count)
            return sorter_finish(query->sorter, error);
        TRY(sorter_add(query->sorter, &batch, error));
    }
}

static bool start(struct query *query, struct observer *observer, const char *sql,
                  struct error *error)
{
    TRY((query->plan = plan_query(observer->plan, sql, error)) && encode_lookup(query, error));
    list_ranges(query, query->plan->plan);
    struct look look = {LOOK_AT_ROWS, BUFFER_ITEMS(&query->ranges, struct key_range),
                        BUFFER_COUNT(&query->ranges, struct key_range)};
    return buffer_check(&query->ranges, error) &&
           observer->look(observer, look, &query->seen, error) && check_whole(query, error) &&
           check_filled(query, error) && path_temporary(&query->scratch, error) &&
           (!record_has_cluster(&query->seen.current) ||
            whole_gather(&query->whole, &query->context, look, &query->seen, error)) &&
           check_held_errors(query, error) &&
           (query->cursor = cursor_open(query->plan->plan, &query->context, error)) &&
           (!query->plan->order_count || !query->plan->limit || sort_all(query, error));
}

struct query *query_open(struct observer *observer, const char *sql,
                         bool (*is_cancelled)(void *context), void *context, struct error *error)
{
    struct query *query = calloc(1, sizeof *query);
    if (!query)
        return FAIL_MEMORY_NULL(error);
    query->context = (struct cursor_context){
        .observer = observer,
        .snapshot = &query->seen.snapshot,
        .scratch = query->scratch.text,
        .is_cancelled = is_cancelled,
        .cancel_context = context,
    };
    if (start(query, observer, sql, error))
        return query;
    query_close(query);
    return NULL;
}

void query_close(struct query *query)
{
    if (!query)
        return;
    sorter_destroy(query->sorter);
    cursor_close(query->cursor);
    whole_close(&query->whole);
    /* Files that cannot be removed are the system's to clean up, and harm no result. */
    struct error ignored;
    (void)!(*query->scratch.text && path_remove(query->scratch.text, &ignored));
    observation_free(&query->seen);
    query_plan_destroy(query->plan);
    buffer_free(&query->key);
    buffer_free(&query->ranges);
    buffer_free(&query->row);
    arena_free(&query->arena);
    free(query);
}

struct schema query_schema(const struct query *query)
{
    return (struct schema){query->plan->plan->schema.columns, query->plan->shown_count};
}

static bool take_row(struct query *query, struct slice *row, struct error *error)
{
    if (query->sorter)
        return sorter_next(query->sorter, row, error);
    struct selection *left = &query->batch.selected;
    TRY(left->count || cursor_next(query->cursor, &query->batch, error));
    *row = NO_VALUE;
    if (!left->count)
        return true;
    buffer_clear(&query->row);
    query_pack_row(query->plan, &query->batch, *left->rows++, &query->row);
    left->count--;
    *row = buffer_slice(&query->row);
    return buffer_check(&query->row, error);
}

bool query_next(struct query *query, struct slice *row, struct error *error)
{
    do {
        *row = NO_VALUE;
        if (query->plan->limit && query->taken < rows_wanted(query->plan))
            TRY(take_row(query, row, error));
    } while (row->data && query->taken++ < query->plan->offset);
    return true;
}
