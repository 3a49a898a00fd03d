#include "sql/expression.h"

#include "sql/parse_equal.h"
#include "sql/planner.h"
#include "sql/subquery.h"

struct expression *expression_make(struct planner *planner, struct expression shape,
                                   struct expression *const *arguments, size_t count)
{
    shape.size = 1;
    shape.depth = 1;
    shape.has_aggregate = shape.kind == EXPRESSION_AGGREGATE;
    shape.has_subquery = shape.kind == EXPRESSION_SUBQUERY;
    shape.has_call = shape.kind == EXPRESSION_REMOTE || shape.has_subquery;
    shape.has_rank = shape.kind == EXPRESSION_RANK;
    shape.varies =
        shape.has_aggregate || shape.has_call || shape.has_rank || shape.kind == EXPRESSION_COLUMN;
    for (size_t i = 0; i < count; i++) {
        if (!arguments[i])
            return NULL;
        shape.size += arguments[i]->size;
        shape.depth = MAX(shape.depth, arguments[i]->depth + 1);
        shape.has_aggregate |= arguments[i]->has_aggregate;
        shape.has_call |= arguments[i]->has_call;
        shape.has_rank |= arguments[i]->has_rank;
        shape.has_subquery |= arguments[i]->has_subquery;
        shape.varies |= arguments[i]->varies;
    }
    if (shape.depth > EXPRESSION_MAX_DEPTH) {
        planner_fail(planner, shape.location, "the expression is nested too deeply");
        return planner_hint(planner, "compute a part of it in a materialized view");
    }

    struct expression *expression = PLANNER_NEW(planner, struct expression, 1);
    shape.arguments = PLANNER_NEW(planner, struct expression *, count);
    if (!expression || !shape.arguments || !planner_spend(planner, 1, shape.location))
        return NULL;
    for (shape.argument_count = 0; shape.argument_count < count; shape.argument_count++)
        shape.arguments[shape.argument_count] = arguments[shape.argument_count];
    *expression = shape;
    return expression;
}

struct expression *expression_column(struct planner *planner, size_t column, struct type type,
                                     int location)
{
    struct expression shape = {EXPRESSION_COLUMN, type, location, .column = column};
    return expression_make(planner, shape, NULL, 0);
}

struct expression *expression_constant(struct planner *planner, struct value value,
                                       struct type type, int location)
{
    if (type.id == TYPE_NUMERIC && !value.is_null) {
        type.has_scale = true;
        type.scale = value.scale;
    }
    struct expression shape = {EXPRESSION_CONSTANT, type, location, .constant = value};
    return expression_make(planner, shape, NULL, 0);
}

struct expression *expression_boolean(struct planner *planner, bool value, int location)
{
    return expression_constant(planner, (struct value){.integer = value}, type_of(TYPE_BOOLEAN),
                               location);
}

struct expression *expression_test(struct planner *planner, enum expression_kind kind,
                                   struct expression *argument)
{
    if (!argument)
        return NULL;
    struct expression shape = {kind, type_of(TYPE_BOOLEAN), .location = argument->location};
    return expression_make(planner, shape, &argument, 1);
}

struct expression *expression_junction(struct planner *planner, enum expression_kind kind,
                                       struct expression *const *conditions, size_t count)
{
    assert(count > 0);
    if (count == 1)
        return conditions[0];
    struct expression_list flat = {0};
    for (size_t i = 0; i < count; i++) {
        if (!conditions[i])
            return NULL;
        bool nested = conditions[i]->kind == kind;
        struct expression *const *parts = nested ? conditions[i]->arguments : &conditions[i];
        for (size_t p = 0; p < (nested ? conditions[i]->argument_count : 1); p++) {
            if (!expression_list_add(planner, &flat, parts[p]))
                return NULL;
        }
    }
    struct expression shape = {kind, type_of(TYPE_BOOLEAN), .location = conditions[0]->location};
    return expression_make(planner, shape, flat.items, flat.count);
}

struct expression *expression_when(struct planner *planner, struct expression *condition,
                                   struct expression *result)
{
    if (!condition || !result)
        return NULL;
    struct expression shape = {EXPRESSION_CASE, result->type, .location = result->location};
    struct expression *otherwise =
        expression_constant(planner, VALUE_NULL, result->type, result->location);
    return expression_make(planner, shape, (struct expression *[]){condition, result, otherwise},
                           3);
}

struct expression *expression_reuse(struct planner *planner, struct expression *expression)
{
    bool affordable = expression && planner_spend(planner, expression->size, expression->location);
    return affordable ? expression : NULL;
}

struct expression *expression_substitute(struct planner *planner, struct expression *expression,
                                         struct expression *const *replacements)
{
    if (!expression || !expression->varies)
        return expression;
    if (expression->kind == EXPRESSION_COLUMN)
        return expression_reuse(planner, replacements[expression->column]);
    struct expression **arguments =
        PLANNER_NEW(planner, struct expression *, expression->argument_count);
    if (!arguments)
        return NULL;
    for (size_t i = 0; i < expression->argument_count; i++) {
        arguments[i] = expression_substitute(planner, expression->arguments[i], replacements);
        if (!arguments[i])
            return NULL;
    }
    return expression_make(planner, *expression, arguments, expression->argument_count);
}

/* Equal and spelled alike, unlike 1.0 and 1.00. */
static bool same_constant(enum type_id type, const struct value *a, const struct value *b)
{
    if (a->is_null || b->is_null)
        return a->is_null == b->is_null;
    if (type_has_bytes(type) || type == TYPE_PATH)
        return slice_equal(a->bytes, b->bytes);
    switch (type) {
    case TYPE_NUMERIC:
        return a->coefficient == b->coefficient && a->scale == b->scale;
    case TYPE_INTERVAL:
    case TYPE_UUID:
        return memcmp(a->uuid, b->uuid, sizeof a->uuid) == 0;
    default:
        return a->integer == b->integer;
    }
}

static bool same_rank(const struct expression *a, const struct expression *b)
{
    bool same = a->rank.function == b->rank.function && a->rank.order_count == b->rank.order_count;
    for (size_t i = 0; same && i < a->rank.order_count; i++)
        same = a->rank.order[i].descending == b->rank.order[i].descending &&
               a->rank.order[i].nulls_first == b->rank.order[i].nulls_first;
    return same;
}

static bool same_node(const struct expression *a, const struct expression *b)
{
    if (a->kind != b->kind || a->size != b->size || a->argument_count != b->argument_count ||
        !type_equal(a->type, b->type))
        return false;
    switch (a->kind) {
    case EXPRESSION_COLUMN:
        return a->column == b->column;
    case EXPRESSION_CONSTANT:
        return same_constant(a->type.id, &a->constant, &b->constant);
    case EXPRESSION_CALL:
        return a->function == b->function;
    case EXPRESSION_REMOTE:
        return a->remote == b->remote;
    case EXPRESSION_SUBQUERY:
        return parse_equal(&a->subquery->written->base, &b->subquery->written->base);
    case EXPRESSION_CAST:
        return a->purpose == b->purpose;
    case EXPRESSION_COMPARE:
        return a->comparison == b->comparison;
    case EXPRESSION_RANK:
        return same_rank(a, b);
    case EXPRESSION_AGGREGATE:
        return a->aggregate.function == b->aggregate.function &&
               a->aggregate.distinct == b->aggregate.distinct;
    default:
        return true;
    }
}

bool expression_equal(const struct expression *a, const struct expression *b)
{
    if (a == b)
        return true;
    if (!same_node(a, b))
        return false;
    for (size_t i = 0; i < a->argument_count; i++) {
        if (!expression_equal(a->arguments[i], b->arguments[i]))
            return false;
    }
    return true;
}

void expression_mark_columns(const struct expression *expression, bool *read)
{
    if (expression->kind == EXPRESSION_COLUMN)
        read[expression->column] = true;
    for (size_t i = 0; i < expression->argument_count; i++)
        expression_mark_columns(expression->arguments[i], read);
}

size_t expression_column_extent(const struct expression *expression)
{
    size_t extent = expression->kind == EXPRESSION_COLUMN ? expression->column + 1 : 0;
    for (size_t i = 0; i < expression->argument_count; i++) {
        size_t inner = expression_column_extent(expression->arguments[i]);
        extent = MAX(extent, inner);
    }
    return extent;
}

bool expression_is_relabel(const struct expression *expression)
{
    if (expression->kind != EXPRESSION_CAST)
        return false;
    enum type_id from = expression->arguments[0]->type.id;
    struct type to = expression->type;
    return (type_is_integer(from) && type_is_integer(to.id) && from <= to.id) ||
           (type_is_string(from) && type_is_string(to.id) && to.limit == 0) ||
           (from == TYPE_REAL && to.id == TYPE_DOUBLE);
}

bool expression_list_add(struct planner *planner, struct expression_list *list,
                         struct expression *expression)
{
    TRY(expression && PLANNER_EXTEND(planner, list->items, list->count, struct expression *));
    list->items[list->count++] = expression;
    return true;
}

size_t expression_list_find(struct expression_list list, const struct expression *expression)
{
    for (size_t i = 0; i < list.count; i++) {
        if (expression_equal(list.items[i], expression))
            return i;
    }
    return NO_COLUMN;
}
