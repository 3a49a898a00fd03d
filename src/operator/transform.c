#include "operator/transform.h"

#include "value/jsonb.h"

#include <stdlib.h>

struct transform {
    enum plan_kind kind;
    struct schema schema;
    bool checks_not_null;
    const struct relation *keyed_source; /* or NULL; its retractions need have only the key */
    struct evaluator *evaluator;
    struct batch pending; /* the output, or for unnest the input rows that are left */

    /* For a projection: the expressions that there are, and the column of each. */
    struct expression **expressions;
    size_t *targets;
    size_t expression_count;

    /* For unnest. */
    size_t input_width;
    struct value *arrays;
    struct jsonb_elements elements; /* of the first pending row, if `ordinal` is not 0 */
    int64_t ordinal;
};

static struct transform *create(enum plan_kind kind, struct schema schema,
                                struct expression *const *expressions, size_t count,
                                struct error *error)
{
    struct transform *transform = calloc(1, sizeof *transform);
    if (!transform)
        return FAIL_MEMORY_NULL(error);
    transform->kind = kind;
    transform->schema = schema;
    transform->expressions = calloc(count + 1, sizeof(struct expression *));
    transform->targets = calloc(count + 1, sizeof(size_t));
    bool ok = (transform->expressions && transform->targets) || FAIL_MEMORY(error);
    for (size_t i = 0; ok && i < count; i++) {
        transform->expressions[transform->expression_count] = expressions[i];
        transform->targets[transform->expression_count] = i;
        transform->expression_count += expressions[i] != NULL;
    }
    if (ok && (transform->evaluator =
                   evaluator_create(transform->expressions, transform->expression_count, error)))
        return transform;
    transform_destroy(transform);
    return NULL;
}

struct transform *transform_create(const struct plan *plan, struct error *error)
{
    if (plan->kind == PLAN_PROJECT)
        return create(plan->kind, plan->schema, plan->projections, plan->schema.count, error);
    struct transform *transform =
        create(plan->kind, plan->schema,
               plan->kind == PLAN_FILTER ? &plan->predicate : &plan->array, 1, error);
    if (transform)
        transform->input_width = plan->inputs[0]->schema.count;
    return transform;
}

struct transform *transform_create_generator(const struct relation *source, struct error *error)
{
    struct transform *transform =
        create(PLAN_PROJECT, source->schema, source->generated, source->schema.count, error);
    if (transform) {
        transform->checks_not_null = true;
        transform->keyed_source = source->key ? source : NULL;
    }
    return transform;
}

struct transform *transform_create_guard(struct schema schema, struct error *error)
{
    struct transform *transform = calloc(1, sizeof *transform);
    if (!transform)
        return FAIL_MEMORY_NULL(error);
    *transform =
        (struct transform){.kind = PLAN_PROJECT, .schema = schema, .checks_not_null = true};
    return transform;
}

void transform_destroy(struct transform *transform)
{
    if (!transform)
        return;
    if (transform->evaluator)
        evaluator_destroy(transform->evaluator);
    free(transform->expressions);
    free(transform->targets);
    free(transform);
}

static bool has_failed(const struct faults *faults, size_t row)
{
    return faults->count && faults->messages[row];
}

static bool drop_failed(struct selection *selected, const struct faults *faults,
                        struct arena *arena, struct error *error)
{
    if (!faults->count)
        return true;
    uint16_t *rows = arena_alloc(arena, selected->count * sizeof *rows);
    if (!rows)
        return FAIL_MEMORY(error);
    size_t count = 0;
    for (size_t i = 0; i < selected->count; i++) {
        if (!has_failed(faults, selected->rows[i]))
            rows[count++] = selected->rows[i];
    }
    *selected = (struct selection){rows, count};
    return true;
}

static bool check_not_null(const struct transform *transform, size_t c, struct arena *arena,
                           struct faults *faults, struct error *error)
{
    const struct column *column = &transform->schema.columns[c];
    const struct batch *batch = &transform->pending;
    const struct relation *source = transform->keyed_source;
    for (size_t i = 0; column->not_null && i < batch->selected.count; i++) {
        size_t row = batch->selected.rows[i];
        if (has_failed(faults, row) || !batch->columns[c][row].is_null ||
            (source && batch_weight(batch, row) < 0 && !relation_has_in_key(source, c)))
            continue;
        const char *message = arena_printf(
            arena, "null value in column \"%s\" violates not-null constraint", column->name);
        TRY(message ? faults_add(faults, row, message, arena, error) : FAIL_MEMORY(error));
    }
    return true;
}

static bool project(struct transform *transform, const struct batch *input, struct arena *arena,
                    struct faults *faults, struct error *error)
{
    struct value **results = ARENA_NEW(arena, struct value *, transform->expression_count);
    struct value **columns = ARENA_NEW(arena, struct value *, transform->schema.count);
    if (!results || !columns)
        return FAIL_MEMORY(error);
    TRY(evaluator_project(transform->evaluator, input, arena, results, faults, error));
    for (size_t i = 0; i < transform->expression_count; i++)
        columns[transform->targets[i]] = results[i];
    transform->pending.columns = columns;
    return true;
}

static bool find_arrays(struct transform *transform, const struct batch *input, struct arena *arena,
                        struct faults *faults, struct error *error)
{
    TRY(evaluator_project(transform->evaluator, input, arena, &transform->arrays, faults, error));
    for (size_t i = 0; i < input->selected.count; i++) {
        size_t row = input->selected.rows[i];
        struct error reason;
        if (!has_failed(faults, row) && !transform->arrays[row].is_null &&
            !jsonb_elements_start(&transform->elements, transform->arrays[row].bytes, &reason))
            TRY(faults_add(faults, row, reason.message, arena, error));
    }
    transform->ordinal = 0;
    return true;
}

bool transform_start(struct transform *transform, const struct batch *input, struct arena *arena,
                     struct faults *faults, struct error *error)
{
    transform->pending = *input;
    if (transform->kind == PLAN_FILTER)
        return evaluator_filter(transform->evaluator, input, arena, &transform->pending.selected,
                                faults, error);
    if (transform->kind == PLAN_UNNEST)
        TRY(find_arrays(transform, input, arena, faults, error));
    else if (transform->evaluator)
        TRY(project(transform, input, arena, faults, error));
    for (size_t c = 0; transform->checks_not_null && c < transform->schema.count; c++)
        TRY(check_not_null(transform, c, arena, faults, error));
    return drop_failed(&transform->pending.selected, faults, arena, error);
}

/* Gives NULL data once the pending rows are used up. The element belongs to the first of them. */
static bool next_element(struct transform *transform, struct slice *element, struct error *error)
{
    for (struct selection *left = &transform->pending.selected; left->count;
         left->rows++, left->count--, transform->ordinal = 0) {
        const struct value *array = &transform->arrays[left->rows[0]];
        if (array->is_null)
            continue;
        if (transform->ordinal++ == 0)
            TRY(jsonb_elements_start(&transform->elements, array->bytes, error));
        if (jsonb_elements_next(&transform->elements, element))
            return true;
    }
    *element = (struct slice){0};
    return true;
}

static bool unnest(struct transform *transform, struct arena *arena, struct transformed *output,
                   struct error *error)
{
    const struct batch *input = &transform->pending;
    size_t width = transform->input_width;
    struct value **columns = batch_columns(arena, transform->schema.count, BATCH_ROWS);
    uint16_t *origins = arena_alloc(arena, BATCH_ROWS * sizeof *origins);
    int8_t *weights = arena_alloc(arena, BATCH_ROWS);
    if (!columns || !origins || !weights)
        return FAIL_MEMORY(error);
    size_t count = 0;
    for (struct slice element; count < BATCH_ROWS; count++) {
        TRY(next_element(transform, &element, error));
        if (!element.data)
            break;
        size_t row = origins[count] = input->selected.rows[0];
        weights[count] = (int8_t)batch_weight(input, row);
        for (size_t column = 0; column < width; column++)
            columns[column][count] =
                input->columns[column] ? input->columns[column][row] : VALUE_NULL;
        columns[width][count] = (struct value){.bytes = element};
        if (transform->schema.columns[width].type.id != TYPE_JSONB)
            TRY(jsonb_to_text(element, arena, &columns[width][count], error));
        if (transform->schema.count > width + 1)
            columns[width + 1][count] = (struct value){.integer = transform->ordinal};
    }
    *output = (struct transformed){{columns, weights, selection_first(count)}, origins};
    return true;
}

bool transform_next(struct transform *transform, struct arena *arena, struct transformed *output,
                    struct error *error)
{
    if (transform->kind == PLAN_UNNEST && transform->pending.selected.count)
        return unnest(transform, arena, output, error);
    *output = (struct transformed){.batch = transform->pending};
    transform->pending.selected.count = 0;
    return true;
}
