/* Calls of the functions that a pipeline creates, and the requests that they send. */
#include "sql/bind.h"

const struct remote_function *find_remote_function(const struct planner *planner, const char *name)
{
    for (size_t i = 0; i < planner->pipeline->function_count; i++) {
        if (strcmp(planner->pipeline->functions[i]->name, name) == 0)
            return planner->pipeline->functions[i];
    }
    return NULL;
}

bool refuse_call_in_query(struct planner *planner, const struct remote_function *function,
                          int location)
{
    planner_fail(planner, location, "a query cannot call the function %s", function->name);
    return FAIL_HINT(planner->error, "call it in a materialized view, which records the results, "
                                     "and query that");
}

static bool hint_signature(struct planner *planner, const struct remote_function *function)
{
    struct buffer signature = {0};
    describe_signature(function, &signature);
    if (!signature.failed)
        error_set_hint(planner->error, "the function is %.*s",
                       SLICE_ARGS(buffer_slice(&signature)));
    buffer_free(&signature);
    return false;
}

/* Puts each argument in its parameter's place. */
static bool place_arguments(struct planner *planner, const struct remote_function *function,
                            const PgQuery__FuncCall *node, const PgQuery__Node **placed)
{
    size_t count = function->parameters.count;
    if (node->n_args != count)
        return PLANNER_FAIL(planner, node->location, "function %s takes %zu argument%s, not %zu",
                            function->name, count, count == 1 ? "" : "s", node->n_args);
    bool has_named = false;
    for (size_t i = 0; i < count; i++) {
        const PgQuery__Node *argument = node->args[i];
        int location = node_location(argument);
        if (argument->node_case != PG_QUERY__NODE__NODE_NAMED_ARG_EXPR) {
            if (has_named)
                return PLANNER_FAIL(planner, location,
                                    "positional argument cannot follow named argument");
            placed[i] = argument;
            continue;
        }
        has_named = true;
        const char *name = argument->named_arg_expr->name;
        size_t parameter = schema_find_column(function->parameters, name);
        if (parameter == NO_COLUMN) {
            planner_fail(planner, location, "function %s has no parameter \"%s\"", function->name,
                         name);
            return suggest_column(function->parameters, name, planner->error);
        }
        if (placed[parameter])
            return PLANNER_FAIL(planner, location, "argument \"%s\" specified more than once",
                                name);
        placed[parameter] = argument->named_arg_expr->arg;
    }
    return true;
}

static bool bind_arguments(struct planner *planner, const struct scope *scope,
                           const struct remote_function *function, const PgQuery__FuncCall *node,
                           struct expression **arguments)
{
    const PgQuery__Node **placed = PLANNER_NEW(planner, const PgQuery__Node *, node->n_args);
    TRY(placed);
    if (!place_arguments(planner, function, node, placed))
        return hint_signature(planner, function);
    for (size_t i = 0; i < node->n_args; i++) {
        enum type_id wanted = function->parameters.columns[i].type.id;
        struct expression *argument = bind_expression(planner, scope, placed[i]);
        TRY(argument);
        if (!type_converts_implicitly(argument->type.id, wanted)) {
            planner_fail(planner, argument->location,
                         "argument %zu of function %s must be cast: it is of type %s, not %s",
                         i + 1, function->name, type_name(argument->type.id), type_name(wanted));
            return hint_signature(planner, function);
        }
        TRY(arguments[i] = coerce_implicitly(planner, argument, wanted));
    }
    return true;
}

struct expression *bind_remote_call(struct planner *planner, const struct scope *scope,
                                    const struct remote_function *function,
                                    const PgQuery__FuncCall *node)
{
    if (planner->is_query && !refuse_call_in_query(planner, function, node->location))
        return NULL;
    struct expression **arguments = PLANNER_NEW(planner, struct expression *, node->n_args);
    if (!arguments || !bind_arguments(planner, scope, function, node, arguments))
        return NULL;
    struct expression shape = {EXPRESSION_REMOTE, function->result, node->location,
                               .remote = function};
    return expression_make(planner, shape, arguments, node->n_args);
}

static struct expression *literal(struct planner *planner, const char *text, enum type_id type,
                                  int location)
{
    struct value value = {.bytes = slice_of(text)};
    return coerce_implicitly(
        planner, expression_constant(planner, value, type_of(TYPE_UNKNOWN), location), type);
}

static struct expression *object_of_arguments(struct planner *planner,
                                              const struct expression *call)
{
    if (call->argument_count == 0)
        return literal(planner, "{}", TYPE_JSONB, call->location);
    struct expression_list parts = {0};
    for (size_t i = 0; i < call->argument_count; i++) {
        const char *name = call->remote->parameters.columns[i].name;
        if (!expression_list_add(planner, &parts,
                                 literal(planner, name, TYPE_TEXT, call->location)) ||
            !expression_list_add(planner, &parts, call->arguments[i]))
            return NULL;
    }
    /* The first pair picks the form, since all of them may be more than SQL lets a call have. */
    struct call_site site = {"jsonb_build_object", false, parts.items, 2, call->location};
    struct expression *first = bind_scalar_call(planner, &site);
    return first ? expression_make(planner, *first, parts.items, parts.count) : NULL;
}

struct expression *call_request(struct planner *planner, const struct expression *call)
{
    const struct remote_function *function = call->remote;
    if (call->argument_count == 1 && !function->parameters.columns[0].name[0]) {
        if (function->is_strict)
            return call->arguments[0];
        struct expression *parts[] = {call->arguments[0],
                                      literal(planner, "null", TYPE_JSONB, call->location)};
        struct expression shape = {EXPRESSION_COALESCE, type_of(TYPE_JSONB),
                                   .location = call->location};
        return expression_make(planner, shape, parts, COUNT_OF(parts));
    }
    struct expression *object = object_of_arguments(planner, call);
    if (!object || !function->is_strict || call->argument_count == 0)
        return object;
    struct expression_list tests = {0};
    for (size_t i = 0; i < call->argument_count; i++) {
        struct expression *argument = expression_reuse(planner, call->arguments[i]);
        if (!expression_list_add(planner, &tests,
                                 expression_test(planner, EXPRESSION_IS_NOT_NULL, argument)))
            return NULL;
    }
    return expression_when(
        planner, expression_junction(planner, EXPRESSION_AND, tests.items, tests.count), object);
}
