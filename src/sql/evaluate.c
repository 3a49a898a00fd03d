/* Each node of an expression is computed for all its rows before the next. A node that may skip an
 * argument, such as CASE or AND, narrows the selection, so a guarded error never happens. A row
 * that fails goes on as NULL. */
#include "sql/evaluate.h"

#include "sql/kernels.h"
#include "value/datetime.h"

#include <stdlib.h>

/* One thread's twin of an expression node. */
struct step {
    const struct expression *expression;
    struct step *arguments;
    size_t argument_count;
    kernel_function *kernel;
    struct call call;
    /* For a call or a cast: its arguments for the batch, and for one row. */
    struct vector *vectors;
    struct value *values;
    enum type_id *types;
    struct zone_cache zones; /* for a cast from text to a time */
};

/* Room for a partial result. Taken and given back like a stack, so a few stay in the cache. */
struct scratch {
    struct scratch *above;
    struct value values[BATCH_ROWS];
    uint16_t rows[BATCH_ROWS], other_rows[BATCH_ROWS];
};

struct evaluator {
    struct step *steps;
    size_t count;
    struct scratch *bottom, *top; /* `top` is the last one taken, or NULL */

    /* Of the batch that is being evaluated. */
    struct value **columns;
    struct arena *arena;
    struct faults *faults;
    struct error *error;
};

bool faults_add(struct faults *faults, size_t row, const char *message, struct arena *arena,
                struct error *error)
{
    assert(row < BATCH_ROWS);
    if (!faults->messages && !(faults->messages = ARENA_NEW(arena, const char *, BATCH_ROWS)))
        return FAIL_MEMORY(error);
    if (faults->messages[row])
        return true;
    if (!(faults->messages[row] = arena_copy(arena, slice_of(message))))
        return FAIL_MEMORY(error);
    faults->count++;
    return true;
}

static void destroy_steps(struct step *steps, size_t count)
{
    for (size_t i = 0; steps && i < count; i++) {
        struct step *step = &steps[i];
        if (step->call.cache && step->call.free_cache)
            step->call.free_cache(step->call.cache);
        destroy_steps(step->arguments, step->argument_count);
        free(step->vectors);
        free(step->values);
        free(step->types);
        zone_cache_free(&step->zones);
    }
    free(steps);
}

static bool prepare_call(struct step *step)
{
    const struct expression *expression = step->expression;
    size_t room = MAX(step->argument_count, 1);
    step->vectors = calloc(room, sizeof *step->vectors);
    step->values = calloc(room, sizeof *step->values);
    step->types = calloc(room, sizeof *step->types);
    if (!step->vectors || !step->values || !step->types)
        return false;
    for (size_t i = 0; i < step->argument_count; i++)
        step->types[i] = expression->arguments[i]->type.id;
    step->kernel = kernel_for(expression);
    step->call = (struct call){
        .function = expression->kind == EXPRESSION_CALL ? expression->function : NULL,
        .argument_count = step->argument_count,
        .argument_types = step->types,
    };
    return true;
}

/* On failure, what was made is left in *steps to be destroyed. */
static bool create_steps(struct expression *const *expressions, size_t count, struct step **steps)
{
    if (count && !(*steps = calloc(count, sizeof **steps)))
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct expression *expression = expressions[i];
        while (expression_is_relabel(expression))
            expression = expression->arguments[0];
        struct step *step = &(*steps)[i];
        step->expression = expression;
        step->argument_count = expression->kind == EXPRESSION_IN ? 1 : expression->argument_count;
        TRY(create_steps(expression->arguments, step->argument_count, &step->arguments));
        if (expression->kind == EXPRESSION_CALL || expression->kind == EXPRESSION_CAST)
            TRY(prepare_call(step));
    }
    return true;
}

struct evaluator *evaluator_create(struct expression *const *expressions, size_t count,
                                   struct error *error)
{
    struct evaluator *evaluator = calloc(1, sizeof *evaluator);
    if (evaluator) {
        evaluator->count = count;
        if (create_steps(expressions, count, &evaluator->steps))
            return evaluator;
    }
    evaluator_destroy(evaluator);
    error_set(error, ERROR_MEMORY, "out of memory");
    return NULL;
}

void evaluator_destroy(struct evaluator *evaluator)
{
    if (!evaluator)
        return;
    destroy_steps(evaluator->steps, evaluator->count);
    while (evaluator->bottom) {
        struct scratch *above = evaluator->bottom->above;
        free(evaluator->bottom);
        evaluator->bottom = above;
    }
    free(evaluator);
}

/* It is the caller's until the `compute` or `select_true` that it runs under returns. */
static struct scratch *take_scratch(struct evaluator *evaluator)
{
    struct scratch **next = evaluator->top ? &evaluator->top->above : &evaluator->bottom;
    if (!*next) {
        if (!(*next = malloc(sizeof **next))) {
            error_set(evaluator->error, ERROR_MEMORY, "out of memory");
            return NULL;
        }
        (*next)->above = NULL;
    }
    return evaluator->top = *next;
}

static bool is_leaf(const struct step *step)
{
    return step->expression->kind == EXPRESSION_COLUMN ||
           step->expression->kind == EXPRESSION_CONSTANT;
}

static struct vector leaf_vector(const struct evaluator *evaluator, const struct step *step)
{
    if (step->expression->kind == EXPRESSION_COLUMN)
        return vector_of_column(evaluator->columns[step->expression->column]);
    return (struct vector){&step->expression->constant, 0};
}

/* Sets results[row] for these rows, and for no others. */
static bool compute(struct evaluator *evaluator, struct step *step, struct selection rows,
                    struct value *results);

/* Writes the rows for which a condition is true to `passed`, which may be the array of `rows`. */
static bool select_true(struct evaluator *evaluator, struct step *step, struct selection rows,
                        uint16_t *passed, size_t *count);

/* Gives a column or a constant where it is. Anything else is computed in `room`, or in new scratch
 * if that is NULL. */
static bool operand(struct evaluator *evaluator, struct step *step, struct selection rows,
                    struct value *room, struct vector *vector)
{
    if (is_leaf(step)) {
        *vector = leaf_vector(evaluator, step);
        return true;
    }
    if (!room) {
        struct scratch *scratch = take_scratch(evaluator);
        TRY(scratch);
        room = scratch->values;
    }
    *vector = vector_of_column(room);
    return compute(evaluator, step, rows, room);
}

/* Only the first argument may use `room`. */
static bool operands(struct evaluator *evaluator, struct step *step, struct selection rows,
                     struct value *room, struct vector *vectors)
{
    for (size_t i = 0; i < step->argument_count; i++)
        TRY(operand(evaluator, &step->arguments[i], rows, i == 0 ? room : NULL, &vectors[i]));
    return true;
}

static struct value boolean(bool truth)
{
    return (struct value){.integer = truth};
}

static bool cast_value(struct step *step, struct value *result)
{
    const struct expression *cast = step->expression;
    struct arena *arena = step->call.arena;
    struct error *error = step->call.error;
    if (cast->purpose == CAST_TO_STORE && cast->type.id == TYPE_VARCHAR) {
        struct value text = {0};
        return value_cast(step->types[0], type_of(TYPE_TEXT), step->values, arena, &text, error) &&
               value_parse(cast->type, text.bytes, arena, result, error);
    }
    if (type_is_text(step->types[0]) && type_is_datetime(cast->type.id))
        return datetime_parse_cached(cast->type, step->values->bytes, &step->zones, result, error);
    if (value_cast(step->types[0], cast->type, step->values, arena, result, error))
        return true;
    if (cast->purpose != CAST_TO_COMPARE || step->types[0] != TYPE_DATE)
        return false;
    *result = (struct value){.integer = INT64_MAX - 1};
    return true;
}

static bool call_for_row(struct evaluator *evaluator, struct step *step, size_t row,
                         struct value *results)
{
    const struct function *function = step->call.function;
    bool has_null = false;
    for (size_t i = 0; i < step->argument_count; i++) {
        step->values[i] = *vector_at(step->vectors[i], row);
        has_null |= step->values[i].is_null;
    }
    if (has_null && !(function && function->flags & FUNCTION_TAKES_NULLS)) {
        results[row] = VALUE_NULL;
        return true;
    }
    memset(&results[row], 0, sizeof results[row]);
    if (LIKELY(function ? function->run(&step->call, step->values, &results[row])
                        : cast_value(step, &results[row])))
        return true;
    results[row] = VALUE_NULL;
    struct error *error = evaluator->error;
    return error->kind == ERROR_DATA &&
           faults_add(evaluator->faults, row, error->message, evaluator->arena, error);
}

static bool compute_call(struct evaluator *evaluator, struct step *step, struct selection rows,
                         struct value *results)
{
    TRY(operands(evaluator, step, rows, results, step->vectors));
    step->call.arena = evaluator->arena;
    step->call.error = evaluator->error;
    for (size_t done = 0; done < rows.count; done++) {
        if (step->kernel) {
            struct selection rest = {rows.rows + done, rows.count - done};
            if ((done += step->kernel(step->vectors, rest, results)) == rows.count)
                break;
        }
        TRY(call_for_row(evaluator, step, rows.rows[done], results));
    }
    return true;
}

/* A comparison, or IS DISTINCT FROM. */
static bool compute_comparison(struct evaluator *evaluator, struct step *step,
                               struct selection rows, struct value *results)
{
    const struct expression *expression = step->expression;
    bool distinct = expression->kind == EXPRESSION_DISTINCT;
    unsigned comparison = distinct ? COMPARISON_LESS | COMPARISON_GREATER : expression->comparison;
    struct vector sides[2] = {0};
    TRY(operand(evaluator, &step->arguments[0], rows, results, &sides[0]));
    TRY(operand(evaluator, &step->arguments[1], rows, NULL, &sides[1]));
    struct scratch *scratch = take_scratch(evaluator);
    TRY(scratch);
    size_t passed = kernel_select_compared(expression->arguments[0]->type.id, comparison, sides[0],
                                           sides[1], rows, scratch->rows);
    for (size_t i = 0; i < rows.count; i++) {
        size_t row = rows.rows[i];
        bool left = vector_at(sides[0], row)->is_null;
        bool right = vector_at(sides[1], row)->is_null;
        results[row] = distinct ? boolean(left != right) : (struct value){.is_null = left || right};
    }
    for (size_t i = 0; i < passed; i++)
        results[scratch->rows[i]].integer = true;
    return true;
}

static bool compute_in(struct evaluator *evaluator, struct step *step, struct selection rows,
                       struct value *results)
{
    const struct expression *in = step->expression;
    bool lists_null = expression_is_null(in->arguments[in->argument_count - 1]);
    struct vector values;
    TRY(operand(evaluator, step->arguments, rows, results, &values));
    struct scratch *scratch = take_scratch(evaluator);
    TRY(scratch);
    size_t found = kernel_select_listed(in, values, rows, scratch->rows);
    for (size_t i = 0; i < rows.count; i++) {
        size_t row = rows.rows[i];
        results[row] = (struct value){.is_null = lists_null || vector_at(values, row)->is_null};
    }
    for (size_t i = 0; i < found; i++)
        results[scratch->rows[i]] = boolean(true);
    return true;
}

/* NOT, IS NULL or IS NOT NULL. */
static bool compute_test(struct evaluator *evaluator, struct step *step, struct selection rows,
                         struct value *results)
{
    enum expression_kind kind = step->expression->kind;
    struct vector values;
    TRY(operand(evaluator, step->arguments, rows, results, &values));
    for (size_t i = 0; i < rows.count; i++) {
        const struct value *value = vector_at(values, rows.rows[i]);
        if (kind == EXPRESSION_NOT)
            results[rows.rows[i]] = value->is_null ? VALUE_NULL : boolean(!value->integer);
        else
            results[rows.rows[i]] = boolean(value->is_null == (kind == EXPRESSION_IS_NULL));
    }
    return true;
}

static bool compute_junction(struct evaluator *evaluator, struct step *step, struct selection open,
                             struct value *results)
{
    bool decisive = step->expression->kind == EXPRESSION_OR;
    struct scratch *scratch = take_scratch(evaluator);
    TRY(scratch);
    for (size_t i = 0; i < open.count; i++)
        results[open.rows[i]] = boolean(!decisive);
    for (size_t a = 0; a < step->argument_count && open.count; a++) {
        struct vector values;
        TRY(operand(evaluator, &step->arguments[a], open, scratch->values, &values));
        size_t still_open = 0;
        for (size_t i = 0; i < open.count; i++) {
            uint16_t row = open.rows[i];
            const struct value *value = vector_at(values, row);
            bool decided = !value->is_null && value->integer == decisive;
            if (decided || value->is_null)
                results[row] = *value;
            scratch->rows[still_open] = row;
            still_open += !decided;
        }
        open = (struct selection){scratch->rows, still_open};
    }
    return true;
}

/* The rows of `all` that are not in `part`, written to `room`, which may be the array of `all`. */
static struct selection subtract(struct selection all, struct selection part, uint16_t *room)
{
    size_t count = 0;
    size_t matched = 0;
    for (size_t i = 0; i < all.count; i++) {
        uint16_t row = all.rows[i];
        bool in_part = matched < part.count && part.rows[matched] == row;
        room[count] = row;
        count += !in_part;
        matched += in_part;
    }
    return (struct selection){room, count};
}

static bool compute_case(struct evaluator *evaluator, struct step *step, struct selection open,
                         struct value *results)
{
    struct scratch *scratch = take_scratch(evaluator);
    TRY(scratch);
    size_t otherwise = step->argument_count - 1;
    for (size_t a = 0; a < otherwise && open.count; a += 2) {
        struct selection chosen = {scratch->other_rows, 0};
        TRY(select_true(evaluator, &step->arguments[a], open, scratch->other_rows, &chosen.count));
        TRY(compute(evaluator, &step->arguments[a + 1], chosen, results));
        open = subtract(open, chosen, scratch->rows);
    }
    return compute(evaluator, &step->arguments[otherwise], open, results);
}

static bool compute_coalesce(struct evaluator *evaluator, struct step *step, struct selection open,
                             struct value *results)
{
    struct scratch *scratch = take_scratch(evaluator);
    TRY(scratch);
    for (size_t a = 0; a < step->argument_count && open.count; a++) {
        TRY(compute(evaluator, &step->arguments[a], open, results));
        open.count = kernel_select_null(true, vector_of_column(results), open, scratch->rows);
        open.rows = scratch->rows;
    }
    return true;
}

/* GREATEST or LEAST. Among equal values, the first stays. */
static bool compute_extreme(struct evaluator *evaluator, struct step *step, struct selection rows,
                            struct value *results)
{
    enum type_id type = step->expression->type.id;
    int direction = step->expression->kind == EXPRESSION_GREATEST ? 1 : -1;
    TRY(compute(evaluator, step->arguments, rows, results));
    struct scratch *scratch = take_scratch(evaluator);
    TRY(scratch);
    for (size_t a = 1; a < step->argument_count; a++) {
        struct vector values;
        TRY(operand(evaluator, &step->arguments[a], rows, scratch->values, &values));
        for (size_t i = 0; i < rows.count; i++) {
            const struct value *value = vector_at(values, rows.rows[i]);
            struct value *best = &results[rows.rows[i]];
            if (best->is_null ||
                (!value->is_null && direction * (int64_t)value_compare(type, value, best) > 0))
                *best = *value;
        }
    }
    return true;
}

static bool compute_leaf(struct evaluator *evaluator, struct step *step, struct selection rows,
                         struct value *results)
{
    struct vector values = leaf_vector(evaluator, step);
    for (size_t i = 0; i < rows.count; i++)
        results[rows.rows[i]] = *vector_at(values, rows.rows[i]);
    return true;
}

static bool compute(struct evaluator *evaluator, struct step *step, struct selection rows,
                    struct value *results)
{
    static bool (*const by_kind[])(struct evaluator *, struct step *, struct selection,
                                   struct value *) = {
        [EXPRESSION_COLUMN] = compute_leaf,
        [EXPRESSION_CONSTANT] = compute_leaf,
        [EXPRESSION_CALL] = compute_call,
        [EXPRESSION_CAST] = compute_call,
        [EXPRESSION_COMPARE] = compute_comparison,
        [EXPRESSION_DISTINCT] = compute_comparison,
        [EXPRESSION_IN] = compute_in,
        [EXPRESSION_IS_NULL] = compute_test,
        [EXPRESSION_IS_NOT_NULL] = compute_test,
        [EXPRESSION_NOT] = compute_test,
        [EXPRESSION_AND] = compute_junction,
        [EXPRESSION_OR] = compute_junction,
        [EXPRESSION_CASE] = compute_case,
        [EXPRESSION_COALESCE] = compute_coalesce,
        [EXPRESSION_GREATEST] = compute_extreme,
        [EXPRESSION_LEAST] = compute_extreme,
    };
    assert(step->expression->kind < COUNT_OF(by_kind));
    struct scratch *top = evaluator->top;
    bool ok = !rows.count || by_kind[step->expression->kind](evaluator, step, rows, results);
    evaluator->top = top;
    return ok;
}

/* The common conditions select rows without making a column of booleans. */
static bool select_by_kind(struct evaluator *evaluator, struct step *step, struct selection rows,
                           uint16_t *passed, size_t *count)
{
    const struct expression *expression = step->expression;
    struct vector values[2] = {0};
    switch (expression->kind) {
    case EXPRESSION_AND:
        for (size_t a = 0; a < step->argument_count; a++) {
            TRY(select_true(evaluator, &step->arguments[a], rows, passed, count));
            rows = (struct selection){passed, *count};
        }
        return true;
    case EXPRESSION_COMPARE:
        TRY(operands(evaluator, step, rows, NULL, values));
        *count = kernel_select_compared(expression->arguments[0]->type.id, expression->comparison,
                                        values[0], values[1], rows, passed);
        return true;
    case EXPRESSION_IN:
        TRY(operands(evaluator, step, rows, NULL, values));
        *count = kernel_select_listed(expression, values[0], rows, passed);
        return true;
    case EXPRESSION_IS_NULL:
    case EXPRESSION_IS_NOT_NULL:
        TRY(operands(evaluator, step, rows, NULL, values));
        *count = kernel_select_null(expression->kind == EXPRESSION_IS_NULL, *values, rows, passed);
        return true;
    default:
        TRY(operand(evaluator, step, rows, NULL, values));
        *count = kernel_select_true(values[0], rows, passed);
        return true;
    }
}

static bool select_true(struct evaluator *evaluator, struct step *step, struct selection rows,
                        uint16_t *passed, size_t *count)
{
    struct scratch *top = evaluator->top;
    *count = 0;
    bool ok = !rows.count || select_by_kind(evaluator, step, rows, passed, count);
    evaluator->top = top;
    return ok;
}

static void begin_batch(struct evaluator *evaluator, const struct batch *input, struct arena *arena,
                        struct faults *faults, struct error *error)
{
    evaluator->columns = input->columns;
    evaluator->arena = arena;
    evaluator->faults = faults;
    evaluator->error = error;
}

bool evaluator_project(struct evaluator *evaluator, const struct batch *input, struct arena *arena,
                       struct value **results, struct faults *faults, struct error *error)
{
    begin_batch(evaluator, input, arena, faults, error);
    size_t column_bytes = selection_extent(input->selected) * sizeof(struct value);
    for (size_t i = 0; i < evaluator->count; i++) {
        struct step *step = &evaluator->steps[i];
        if (step->expression->kind == EXPRESSION_COLUMN) {
            results[i] = input->columns[step->expression->column];
            continue;
        }
        if (!(results[i] = arena_alloc(arena, column_bytes)))
            return FAIL_MEMORY(error);
        TRY(compute(evaluator, step, input->selected, results[i]));
    }
    return true;
}

static bool has_fault(const struct faults *faults, size_t row)
{
    return faults->count && faults->messages[row];
}

/* Keeps the rows that the condition is true for or fails on. The failures go to `failures`. */
static bool narrow(struct evaluator *evaluator, struct step *condition, struct selection *rows,
                   uint16_t *room, struct faults *failures)
{
    uint16_t passed[BATCH_ROWS];
    size_t passed_count;
    struct faults own = {0};
    evaluator->faults = &own;
    bool ok = select_true(evaluator, condition, *rows, passed, &passed_count);
    evaluator->faults = NULL;
    TRY(ok);

    size_t count = 0;
    if (LIKELY(own.count == 0)) {
        count = passed_count;
        memcpy(room, passed, count * sizeof *room);
    }
    for (size_t i = 0, matched = 0; own.count && i < rows->count; i++) {
        uint16_t row = rows->rows[i];
        bool is_true = matched < passed_count && passed[matched] == row;
        matched += is_true;
        if (has_fault(&own, row))
            TRY(faults_add(failures, row, own.messages[row], evaluator->arena, evaluator->error));
        if (is_true || has_fault(&own, row))
            room[count++] = row;
    }
    *rows = (struct selection){room, count};
    return true;
}

/* PostgreSQL tests the conditions of a top-level AND in an order of its own choosing. To succeed
 * whenever it does, a row fails only if none of the other conditions rules it out. */
bool evaluator_filter(struct evaluator *evaluator, const struct batch *input, struct arena *arena,
                      struct selection *passed, struct faults *faults, struct error *error)
{
    assert(evaluator->count == 1);
    begin_batch(evaluator, input, arena, NULL, error);
    struct step *root = evaluator->steps;
    bool is_and = root->expression->kind == EXPRESSION_AND;
    struct step *conditions = is_and ? root->arguments : root;
    struct selection rows = input->selected;
    struct faults failures = {0};
    uint16_t *room = arena_alloc(arena, rows.count * sizeof *room);
    if (!room)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < (is_and ? root->argument_count : 1); i++)
        TRY(narrow(evaluator, &conditions[i], &rows, room, &failures));

    *passed = rows;
    if (LIKELY(failures.count == 0))
        return true;
    passed->count = 0;
    for (size_t i = 0; i < rows.count; i++) {
        uint16_t row = rows.rows[i];
        if (has_fault(&failures, row))
            TRY(faults_add(faults, row, failures.messages[row], arena, error));
        else
            room[passed->count++] = row;
    }
    return true;
}
