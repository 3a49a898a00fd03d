#include "sql/build.h"

#include "sql/join.h"
#include "sql/rank.h"
#include "sql/typing.h"
#include "sql/window.h"

bool outputs_add(struct planner *planner, struct outputs *outputs, const char *name,
                 struct expression *expression)
{
    TRY(name && expression);
    size_t count = outputs->schema.count;
    if (count == PLAN_MAX_COLUMNS)
        return PLANNER_REFUSE(planner, expression->location, "a row of more than 1600 columns");
    TRY(PLANNER_EXTEND(planner, outputs->schema.columns, count, struct column) &&
        PLANNER_EXTEND(planner, outputs->expressions, count, struct expression *));
    outputs->schema.columns[count] = (struct column){.name = name, .type = expression->type};
    outputs->expressions[count] = expression;
    outputs->schema.count++;
    return true;
}

bool outputs_add_columns(struct planner *planner, struct outputs *outputs, struct schema schema)
{
    for (size_t c = 0; c < schema.count; c++) {
        TRY(outputs_add(planner, outputs, schema.columns[c].name,
                        expression_column(planner, c, schema.columns[c].type, 0)));
    }
    return true;
}

static bool add_input(struct planner *planner, struct plan *plan, struct plan *input)
{
    TRY(input && PLANNER_EXTEND(planner, plan->inputs, plan->input_count, struct plan *));
    plan->inputs[plan->input_count++] = input;
    return true;
}

/* `input` may be NULL here, for a node that has none. */
static struct plan *make_node(struct planner *planner, struct plan shape, struct plan *input)
{
    struct plan *plan = PLANNER_NEW(planner, struct plan, 1);
    if (!plan)
        return NULL;
    *plan = shape;
    return !input || add_input(planner, plan, input) ? plan : NULL;
}

struct plan *build_scan(struct planner *planner, const struct relation *relation)
{
    return make_node(planner, (struct plan){PLAN_SCAN, relation->schema, .relation = relation},
                     NULL);
}

struct plan *build_one_row(struct planner *planner)
{
    return make_node(planner, (struct plan){.kind = PLAN_ONE_ROW}, NULL);
}

/* `first` may be NULL, for no condition. */
static struct expression *both(struct planner *planner, struct expression *first,
                               struct expression *second)
{
    struct expression *parts[] = {first, second};
    return first ? expression_junction(planner, EXPRESSION_AND, parts, COUNT_OF(parts)) : second;
}

static struct plan *make_filter(struct planner *planner, struct plan *input,
                                struct expression *predicate)
{
    if (!predicate)
        return NULL;
    return make_node(planner, (struct plan){PLAN_FILTER, input->schema, .predicate = predicate},
                     input);
}

static struct plan *push_filter(struct planner *planner, struct plan *input,
                                struct expression *predicate);

static bool filter_input(struct planner *planner, struct plan *plan, size_t input,
                         struct expression *predicate)
{
    return (plan->inputs[input] = push_filter(planner, plan->inputs[input], predicate)) != NULL;
}

/* Moves beneath a node the conditions that read only its first `width` columns, which its input has
 * too. Leaves the others in *predicate, or NULL. */
static bool push_conditions(struct planner *planner, struct plan *plan, size_t width,
                            struct expression **predicate)
{
    struct expression_list moved = {0};
    struct expression_list kept = {0};
    size_t count;
    struct expression *const *parts = expression_conjuncts(predicate, &count);
    for (size_t i = 0; i < count; i++) {
        bool moves = expression_column_extent(parts[i]) <= width;
        TRY(!moves || expression_list_add(planner, &moved, parts[i]));
        /* A constant stays too, because an aggregate without keys makes a row out of none. */
        TRY((moves && parts[i]->varies) || expression_list_add(planner, &kept, parts[i]));
    }
    TRY(conditions_join(planner, kept, predicate));
    return !moved.count ||
           filter_input(planner, plan, 0,
                        expression_junction(planner, EXPRESSION_AND, moved.items, moved.count));
}

/* A condition on the keys alone drops rows before they are grouped. */
static bool add_having(struct planner *planner, struct plan *plan, struct expression *condition)
{
    struct aggregate_plan *aggregate = &plan->aggregate;
    TRY(condition && push_conditions(planner, plan, window_plain_keys(aggregate), &condition));
    return !condition || (aggregate->having = both(planner, aggregate->having, condition));
}

static struct plan *filter_projection(struct planner *planner, struct plan *projection,
                                      struct expression *predicate)
{
    predicate = expression_substitute(planner, predicate, projection->projections);
    if (!filter_input(planner, projection, 0, predicate))
        return NULL;
    if (projection->inputs[0]->kind != PLAN_PROJECT)
        return projection;
    /* The filter has put the calls beneath in another order. */
    return build_project(planner, projection->inputs[0],
                         (struct outputs){projection->schema, projection->projections});
}

static struct plan *filter_call(struct planner *planner, struct plan *call,
                                struct expression *predicate)
{
    if (!push_conditions(planner, call, call->inputs[0]->schema.count, &predicate))
        return NULL;
    if (!predicate)
        return call;
    size_t count;
    struct expression *const *parts = expression_conjuncts(&predicate, &count);
    for (size_t i = 0; i < count; i++) {
        bool is_done = false;
        if (parts[i]->varies && !filter_between_calls(planner, &call, parts[i], &is_done))
            return NULL;
        if (!is_done)
            continue;
        for (size_t other = 0; other < count; other++)
            call = other == i ? call : push_filter(planner, call, parts[other]);
        return call;
    }
    return make_filter(planner, call, predicate);
}

static struct plan *push_filter(struct planner *planner, struct plan *input,
                                struct expression *predicate)
{
    if (!input || !predicate)
        return NULL;
    switch (input->kind) {
    case PLAN_FILTER:
        return push_filter(planner, input->inputs[0], both(planner, input->predicate, predicate));
    case PLAN_PROJECT:
        return filter_projection(planner, input, predicate);
    case PLAN_JOIN:
        if (!join_take_filter(planner, input, &predicate))
            return NULL;
        return predicate ? make_filter(planner, input, predicate) : input;
    case PLAN_CALL:
        return filter_call(planner, input, predicate);
    case PLAN_UNNEST:
        if (!push_conditions(planner, input, input->inputs[0]->schema.count, &predicate))
            return NULL;
        return predicate ? make_filter(planner, input, predicate) : input;
    case PLAN_RANK:
        if (!rank_take_conditions(planner, input, &predicate))
            return NULL;
        return predicate ? make_filter(planner, input, predicate) : input;
    case PLAN_UNION:
        for (size_t i = 0; i < input->input_count; i++) {
            if (!filter_input(planner, input, i, expression_reuse(planner, predicate)))
                return NULL;
        }
        return input;
    case PLAN_AGGREGATE:
        predicate = expression_substitute(planner, predicate, input->aggregate.outputs);
        return add_having(planner, input, predicate) ? input : NULL;
    default:
        return make_filter(planner, input, predicate);
    }
}

struct plan *build_filter(struct planner *planner, struct plan *input, struct expression *predicate)
{
    if (!input || !(predicate = expression_fold(planner, predicate)))
        return NULL;
    bool always = predicate->kind == EXPRESSION_CONSTANT && !predicate->constant.is_null &&
                  predicate->constant.integer;
    return always ? input : push_filter(planner, input, predicate);
}

struct plan *build_project(struct planner *planner, struct plan *input, struct outputs outputs)
{
    struct expression **expressions =
        PLANNER_NEW(planner, struct expression *, outputs.schema.count);
    if (!input || !expressions)
        return NULL;
    bool merges = input->kind == PLAN_PROJECT || input->kind == PLAN_AGGREGATE;
    for (size_t i = 0; i < outputs.schema.count; i++) {
        expressions[i] = expression_fold(planner, outputs.expressions[i]);
        if (merges)
            expressions[i] = expression_substitute(planner, expressions[i], plan_outputs(input));
        if (!expressions[i])
            return NULL;
    }
    if (!merges)
        return make_node(planner,
                         (struct plan){PLAN_PROJECT, outputs.schema, .projections = expressions},
                         input);
    input->schema = outputs.schema;
    *(input->kind == PLAN_PROJECT ? &input->projections : &input->aggregate.outputs) = expressions;
    return input;
}

static bool join_schemas(struct planner *planner, struct schema first, struct schema second,
                         struct schema *joined)
{
    joined->count = first.count + second.count;
    TRY(joined->columns = PLANNER_NEW(planner, struct column, joined->count));
    for (size_t c = 0; c < joined->count; c++)
        joined->columns[c] = c < first.count ? first.columns[c] : second.columns[c - first.count];
    return true;
}

struct plan *build_unnest(struct planner *planner, struct plan *input, struct expression *array,
                          struct schema added)
{
    struct plan shape = {.kind = PLAN_UNNEST};
    if (!input || !(shape.array = expression_fold(planner, array)) ||
        !join_schemas(planner, input->schema, added, &shape.schema))
        return NULL;
    if (shape.schema.count > PLAN_MAX_COLUMNS)
        return planner_refuse(planner, array->location, "a row of more than 1600 columns");
    return make_node(planner, shape, input);
}

static size_t count_calls(const struct plan *plan)
{
    size_t count = plan->kind == PLAN_CALL;
    for (size_t i = 0; i < plan->input_count; i++)
        count += count_calls(plan->inputs[i]);
    return count;
}

bool plan_has_call(const struct plan *plan)
{
    return plan && count_calls(plan) > 0;
}

/* Adds the columns that a projection leaves out, since the key of its rows may be among them. */
static bool show_all_columns(struct planner *planner, struct plan *projection)
{
    struct schema beneath = projection->inputs[0]->schema;
    struct outputs row = {0};
    bool *is_shown = PLANNER_NEW(planner, bool, beneath.count);
    TRY(is_shown);
    for (size_t c = 0; c < projection->schema.count; c++) {
        struct expression *output = projection->projections[c];
        if (output->kind == EXPRESSION_COLUMN)
            is_shown[output->column] = true;
        TRY(outputs_add(planner, &row, projection->schema.columns[c].name, output));
        row.schema.columns[c] = projection->schema.columns[c];
    }
    for (size_t c = 0; c < beneath.count; c++) {
        const struct column *column = &beneath.columns[c];
        TRY(is_shown[c] || outputs_add(planner, &row, column->name,
                                       expression_column(planner, c, column->type, 0)));
    }
    projection->schema = row.schema;
    projection->projections = row.expressions;
    return true;
}

struct plan *build_call(struct planner *planner, struct plan *input,
                        const struct remote_function *function, struct expression *request)
{
    struct outputs row = {0};
    if (!input || !request || (input->kind == PLAN_PROJECT && !show_all_columns(planner, input)) ||
        !outputs_add_columns(planner, &row, input->schema) ||
        !outputs_add(planner, &row, "?column?", request))
        return NULL;
    struct plan projection = {PLAN_PROJECT, row.schema, .projections = row.expressions};
    input = input->kind == PLAN_PROJECT ? build_project(planner, input, row)
                                        : make_node(planner, projection, input);
    if (!input)
        return NULL;
    char *name = arena_printf(planner->arena, "%s_%zu", function->name, count_calls(input) + 1);
    struct column result = {.name = planner_allocated(planner, name), .type = function->result};
    struct plan shape = {PLAN_CALL, .call = {function, row.schema.count - 1}};
    if (!name || !join_schemas(planner, row.schema, (struct schema){&result, 1}, &shape.schema))
        return NULL;
    if (shape.schema.count > PLAN_MAX_COLUMNS)
        return planner_refuse(planner, request->location, "a row of more than 1600 columns");
    return make_node(planner, shape, input);
}

struct plan *build_aggregate(struct planner *planner, struct plan *input,
                             struct aggregate_plan aggregate, struct schema schema)
{
    if (input && input->kind != PLAN_PROJECT) {
        struct outputs row = {0};
        if (!outputs_add_columns(planner, &row, input->schema))
            return NULL;
        struct plan shape = {PLAN_PROJECT, row.schema, .projections = row.expressions};
        input = make_node(planner, shape, input);
    }
    if (!input || !window_find(planner, input, &aggregate))
        return NULL;
    struct expression *having = aggregate.having;
    aggregate.having = NULL;
    struct plan *plan =
        make_node(planner, (struct plan){PLAN_AGGREGATE, schema, .aggregate = aggregate}, input);
    return plan && (!having || add_having(planner, plan, having)) ? plan : NULL;
}

/* Stands for a side's column while the common type is chosen. A literal stands for itself. */
static struct expression *sample_column(struct planner *planner, const struct plan *side,
                                        size_t column, int location)
{
    struct type type = side->schema.columns[column].type;
    if (type.id == TYPE_UNKNOWN)
        return plan_outputs(side)[column];
    return expression_column(planner, column, type, location);
}

static bool retype_column(struct planner *planner, struct plan *side, size_t column,
                          struct type type)
{
    if (type_equal(side->schema.columns[column].type, type))
        return true;
    side->schema.columns[column].type = type;
    if (side->kind != PLAN_UNION) {
        struct expression **output = &plan_outputs(side)[column];
        return (*output = coerce_implicitly(planner, *output, type.id)) != NULL;
    }
    for (size_t i = 0; i < side->input_count; i++)
        TRY(retype_column(planner, side->inputs[i], column, type));
    return true;
}

struct plan *build_union(struct planner *planner, struct plan *left, struct plan *right,
                         const char *construct, int location)
{
    if (!left || !right)
        return NULL;
    if (left->schema.count != right->schema.count) {
        planner_fail(planner, location, "each %s query must have the same number of columns",
                     construct);
        return planner_hint(planner, "fill the shorter one with NULL");
    }
    for (size_t c = 0; c < left->schema.count; c++) {
        struct expression *samples[] = {sample_column(planner, left, c, location),
                                        sample_column(planner, right, c, location)};
        struct type type;
        if (!samples[0] || !samples[1] ||
            !coerce_to_common(planner, samples, COUNT_OF(samples), construct, &type) ||
            !retype_column(planner, left, c, type) || !retype_column(planner, right, c, type))
            return NULL;
    }
    if (left->kind != PLAN_UNION) {
        struct plan shape = {.kind = PLAN_UNION};
        if (!join_schemas(planner, left->schema, (struct schema){0}, &shape.schema) ||
            !(left = make_node(planner, shape, left)))
            return NULL;
    }
    return add_input(planner, left, right) ? left : NULL;
}

/* Gives a copied node its own array, since the arrays in a plan are changed in place. */
static bool copy_expressions(struct planner *planner, struct expression ***expressions,
                             size_t count, int location)
{
    struct expression **copies = PLANNER_NEW(planner, struct expression *, count);
    TRY(copies);
    for (size_t i = 0; i < count; i++) {
        copies[i] = (*expressions)[i];
        TRY(planner_spend(planner, copies[i]->size, location));
    }
    *expressions = copies;
    return true;
}

static bool copy_contents(struct planner *planner, struct plan *copy, int location)
{
    size_t count = copy->schema.count;
    TRY(planner_spend(planner, 1 + count, location) &&
        join_schemas(planner, copy->schema, (struct schema){0}, &copy->schema));
    switch (copy->kind) {
    case PLAN_FILTER:
        return planner_spend(planner, copy->predicate->size, location);
    case PLAN_UNNEST:
        return planner_spend(planner, copy->array->size, location);
    case PLAN_JOIN:
        return !copy->join.condition ||
               planner_spend(planner, copy->join.condition->size, location);
    case PLAN_PROJECT:
        return copy_expressions(planner, &copy->projections, count, location);
    case PLAN_AGGREGATE:
        return copy_expressions(planner, &copy->aggregate.outputs, count, location) &&
               (!copy->aggregate.having ||
                planner_spend(planner, copy->aggregate.having->size, location));
    default:
        return true;
    }
}

struct plan *build_copy(struct planner *planner, const struct plan *plan, int location)
{
    struct plan *copy = make_node(planner, *plan, NULL);
    if (!copy || !copy_contents(planner, copy, location))
        return NULL;
    copy->inputs = NULL;
    copy->input_count = 0;
    for (size_t i = 0; i < plan->input_count; i++) {
        if (!add_input(planner, copy, build_copy(planner, plan->inputs[i], location)))
            return NULL;
    }
    return copy;
}

static bool fits_in(const struct plan *plan, size_t levels)
{
    for (size_t i = 0; levels && i < plan->input_count; i++)
        TRY(fits_in(plan->inputs[i], levels - 1));
    return levels > 0;
}

bool plan_check_depth(struct planner *planner, const struct plan *plan, int location)
{
    TRY(plan);
    if (fits_in(plan, PLAN_MAX_DEPTH))
        return true;
    planner_fail(planner, location, "the query is nested too deeply");
    return FAIL_HINT(planner->error, "make one of the views beneath it a materialized view");
}
