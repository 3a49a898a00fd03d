/* Calls of scalar functions, and of those that read the clock. */
#include "sql/bind_rank.h"

#include <stdio.h>

struct expression *bind_scalar_call(struct planner *planner, const struct call_site *site)
{
    const struct function *function = resolve_call(planner, scalar_function_tables, site);
    if (!function)
        return NULL;
    struct type type = call_result_type(function, site->arguments, site->argument_count);
    struct expression shape = {EXPRESSION_CALL, type, site->location, .function = function};
    return expression_make(planner, shape, site->arguments, site->argument_count);
}

static void *refuse_changing(struct planner *planner, const char *name, const char *brackets,
                             int location)
{
    if (planner->is_query) {
        planner_fail(planner, location, "%s%s is not supported", name, brackets);
        return planner_hint(planner, "to shuffle rows, order them by the md5 of a column");
    }
    planner_fail(planner, location,
                 "%s%s cannot be used in a view or a generated column: it is not deterministic, so "
                 "a row that is replayed after a crash or retracted would give a different result",
                 name, brackets);
    return planner_hint(planner, "use a column of the input; `pawl query` may use now()");
}

/* The query's one reading of the clock, as a date or either timestamp. */
static struct expression *read_clock(struct planner *planner, struct type type, int location)
{
    struct expression *now = expression_constant(planner, (struct value){.integer = planner->now},
                                                 type_of(TYPE_TIMESTAMPTZ), location);
    return coerce(planner, now, type, CAST_EXPLICIT);
}

struct value_function {
    const char *name;
    enum type_id type; /* TYPE_UNKNOWN if it is not supported */
};

static struct value_function value_function_of(const PgQuery__SQLValueFunction *node)
{
#define AT(op) [PG_QUERY__SQLVALUE_FUNCTION_OP__SVFOP_##op]
    static const struct value_function functions[] = {
        AT(CURRENT_DATE) = {"current_date", TYPE_DATE},
        AT(CURRENT_TIMESTAMP) = {"current_timestamp", TYPE_TIMESTAMPTZ},
        AT(CURRENT_TIMESTAMP_N) = {"current_timestamp", TYPE_TIMESTAMPTZ},
        AT(LOCALTIMESTAMP) = {"localtimestamp", TYPE_TIMESTAMP},
        AT(LOCALTIMESTAMP_N) = {"localtimestamp", TYPE_TIMESTAMP},
        AT(CURRENT_TIME) = {.name = "current_time"},
        AT(CURRENT_TIME_N) = {.name = "current_time"},
        AT(LOCALTIME) = {.name = "localtime"},
        AT(LOCALTIME_N) = {.name = "localtime"},
        AT(CURRENT_ROLE) = {.name = "current_role"},
        AT(CURRENT_USER) = {.name = "current_user"},
        AT(USER) = {.name = "user"},
        AT(SESSION_USER) = {.name = "session_user"},
        AT(CURRENT_CATALOG) = {.name = "current_catalog"},
        AT(CURRENT_SCHEMA) = {.name = "current_schema"},
    };
#undef AT
    assert(node->op < COUNT_OF(functions));
    return functions[node->op];
}

const char *value_function_name(const PgQuery__SQLValueFunction *node)
{
    return value_function_of(node).name;
}

struct expression *bind_value_function(struct planner *planner,
                                       const PgQuery__SQLValueFunction *node)
{
    struct value_function function = value_function_of(node);
    if (function.type == TYPE_UNKNOWN) {
        planner_refuse(planner, node->location, function.name);
        error_set_hint(planner->error, "if a column has this name, write it in quotes: \"%s\"",
                       function.name);
        return NULL;
    }
    if (!planner->is_query)
        return refuse_changing(planner, function.name, "", node->location);
    struct type type = type_of(function.type);
    type.has_scale = node->typmod >= 0 && node->typmod < 6;
    type.scale = type.has_scale ? (int16_t)node->typmod : 0;
    return read_clock(planner, type, node->location);
}

/* `count` if it is not there. */
static size_t index_of(const char *name, const char *const *names, size_t count)
{
    size_t index = 0;
    while (index < count && strcmp(names[index], name) != 0)
        index++;
    return index;
}

#define IS_LISTED(name, names) (index_of(name, names, COUNT_OF(names)) < COUNT_OF(names))

static const char *const clocks[] = {"now", "transaction_timestamp", "statement_timestamp",
                                     "clock_timestamp"};
static const char *const volatiles[] = {"random", "gen_random_uuid", "uuid_generate_v4",
                                        "timeofday", "nextval"};
static const char *const unnests[] = {"jsonb_array_elements", "jsonb_array_elements_text"};
/* The grammar takes these for itself, unless they are in quotes. */
static const char *const constructs[] = {"coalesce", "nullif", "greatest", "least"};

bool function_is_builtin(const char *name)
{
    return function_name_exists(scalar_function_tables, name) ||
           function_name_exists(aggregate_function_tables, name) ||
           type_by_catalog_name(name) != TYPE_UNKNOWN || IS_LISTED(name, clocks) ||
           IS_LISTED(name, volatiles) || IS_LISTED(name, unnests) || IS_LISTED(name, constructs);
}

static void consider_functions(struct suggestion *suggestion, const struct function *const *tables)
{
    for (; *tables; tables++) {
        for (const struct function *function = *tables; function->name; function++)
            suggestion_consider(suggestion, function->name);
    }
}

static void *fail_unknown_function(struct planner *planner, const char *name, int location)
{
    if (IS_LISTED(name, unnests)) {
        planner_fail(planner, location, "%s is not supported outside FROM", name);
        error_set_hint(planner->error, "write FROM table, %s(column) AS element", name);
        return NULL;
    }
    struct suggestion suggestion = {.wanted = name};
    consider_functions(&suggestion, aggregate_function_tables);
    consider_functions(&suggestion, scalar_function_tables);
    for (size_t i = 0; i < COUNT_OF(constructs); i++)
        suggestion_consider(&suggestion, constructs[i]);
    for (size_t i = 0; i < planner->pipeline->function_count; i++)
        suggestion_consider(&suggestion, planner->pipeline->functions[i]->name);
    planner_fail(planner, location, "function %s does not exist or is not supported", name);
    return planner_suggest(planner, &suggestion,
                           "docs/functions.md and docs/time.md list the functions; one of your own "
                           "must be created before it is used");
}

const char *bind_call_name(struct planner *planner, const PgQuery__FuncCall *node,
                           bool is_aggregate)
{
    const char *name = node_builtin_name(node->funcname, node->n_funcname);
    if (!name)
        return planner_refuse(planner, node->location, "a function name with a schema");
    const char *aggregate_only = node->agg_star       ? "*"
                                 : node->agg_distinct ? "DISTINCT"
                                 : node->agg_filter   ? "FILTER"
                                                      : NULL;
    const struct unsupported clauses[] = {
        {node->over != NULL, "as a window function (OVER)", NULL},
        {node->agg_within_group, "with WITHIN GROUP", NULL},
        {node->n_agg_order > 0 && strcmp(name, "string_agg") != 0, "with ORDER BY", NULL},
        {node->func_variadic, "with VARIADIC", NULL},
        {node->n_args > CALL_MAX_ARGUMENTS, "with more than 100 arguments", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(clauses); i++) {
        if (clauses[i].present) {
            char what[128];
            snprintf(what, sizeof what, "%s %s", name, clauses[i].what);
            return planner_refuse(planner, node->location, what);
        }
    }
    if (aggregate_only && !is_aggregate) {
        planner_fail(planner, node->location,
                     "%s specified, but %s is not a supported aggregate function", aggregate_only,
                     name);
        struct suggestion suggestion = {.wanted = name};
        consider_functions(&suggestion, aggregate_function_tables);
        return planner_suggest(planner, &suggestion, "docs/sql.md lists the aggregates");
    }
    return name;
}

/* The one built-in function that takes arguments by name. A part that is left out is 0. */
static struct expression *bind_make_interval(struct planner *planner, const struct scope *scope,
                                             const PgQuery__FuncCall *node)
{
    static const char *const names[] = {"years", "months", "weeks", "days",
                                        "hours", "mins",   "secs"};
    struct expression *parts[COUNT_OF(names)] = {0};
    size_t next = 0; /* the part that an argument without a name would be */
    for (size_t i = 0; i < node->n_args; i++) {
        const PgQuery__Node *argument = node->args[i];
        size_t part = next++;
        if (argument->node_case == PG_QUERY__NODE__NODE_NAMED_ARG_EXPR) {
            part = index_of(argument->named_arg_expr->name, names, COUNT_OF(names));
            argument = argument->named_arg_expr->arg;
            next = COUNT_OF(names);
        }
        if (part >= COUNT_OF(names) || parts[part]) {
            planner_fail(planner, node_location(node->args[i]),
                         "make_interval does not take this argument");
            return planner_hint(planner, "it takes years, months, weeks, days, hours, mins and "
                                         "secs, each once, and those with names last");
        }
        if (!(parts[part] = bind_expression(planner, scope, argument)))
            return NULL;
    }
    for (size_t part = 0; part < COUNT_OF(parts); part++) {
        if (!parts[part] &&
            !(parts[part] = expression_constant(planner, (struct value){0}, type_of(TYPE_INTEGER),
                                                node->location)))
            return NULL;
    }
    struct call_site site = {"make_interval", false, parts, COUNT_OF(parts), node->location};
    return bind_scalar_call(planner, &site);
}

static struct expression *bind_function(struct planner *planner, const struct scope *scope,
                                        const PgQuery__FuncCall *node, const char *name)
{
    enum type_id cast = node->n_args == 1 ? type_by_catalog_name(name) : TYPE_UNKNOWN;
    if (cast != TYPE_UNKNOWN) /* as in date(ts) */
        return coerce(planner, bind_expression(planner, scope, node->args[0]), type_of(cast),
                      CAST_EXPLICIT);
    if (strcmp(name, "make_interval") == 0)
        return bind_make_interval(planner, scope, node);
    if (!function_name_exists(scalar_function_tables, name))
        return fail_unknown_function(planner, name, node->location);

    struct expression_list arguments = {0};
    /* age(x) is age(today, x). */
    if (strcmp(name, "age") == 0 && node->n_args == 1) {
        if (!planner->is_query)
            return refuse_changing(planner, name, "() with one argument", node->location);
        if (!expression_list_add(planner, &arguments,
                                 read_clock(planner, type_of(TYPE_DATE), node->location)))
            return NULL;
    }
    for (size_t i = 0; i < node->n_args; i++) {
        if (!expression_list_add(planner, &arguments, bind_argument(planner, scope, node->args[i])))
            return NULL;
    }
    struct call_site site = {name, false, arguments.items, arguments.count, node->location};
    return bind_scalar_call(planner, &site);
}

struct expression *bind_call(struct planner *planner, const struct scope *scope,
                             const PgQuery__FuncCall *node)
{
    const char *last = node_string(node->funcname[node->n_funcname - 1]);
    enum rank_function rank = rank_function_named(last);
    if (rank != RANK_FUNCTIONS && node_builtin_name(node->funcname, node->n_funcname) &&
        (node->over || !find_remote_function(planner, last)))
        return bind_rank_call(planner, scope, node, rank);
    bool is_aggregate = function_name_exists(aggregate_function_tables, last);
    const char *name = bind_call_name(planner, node, is_aggregate);
    if (!name)
        return NULL;
    if (is_aggregate)
        return bind_aggregate(planner, scope, node, name);
    const struct remote_function *remote = find_remote_function(planner, name);
    if (remote)
        return bind_remote_call(planner, scope, remote, node);
    bool is_clock = node->n_args == 0 && IS_LISTED(name, clocks);
    if (is_clock && planner->is_query)
        return read_clock(planner, type_of(TYPE_TIMESTAMPTZ), node->location);
    if (is_clock || IS_LISTED(name, volatiles))
        return refuse_changing(planner, name, "()", node->location);
    return bind_function(planner, scope, node, name);
}
