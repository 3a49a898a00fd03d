/* CREATE FUNCTION. No error here shows the URL or the value of a setting. */
#include "sql/bind.h"

#include "value/text.h"

#include <strings.h>

#define HEADER_PREFIX "header."
#define FORM_HINT "write CREATE FUNCTION name(parameter type) RETURNS type LANGUAGE http AS 'URL'"

struct definition {
    struct planner *planner;
    const PgQuery__CreateFunctionStmt *node;
    int location;
    struct remote_function *function;
};

static bool bind_name(const struct definition *definition)
{
    struct planner *planner = definition->planner;
    if (definition->node->n_funcname > 1)
        return PLANNER_REFUSE(planner, definition->location, "a function name with a schema");
    const char *name = node_string(definition->node->funcname[0]);
    bool is_builtin = function_is_builtin(name);
    if (is_builtin || find_remote_function(planner, name)) {
        planner_fail(planner, definition->location, "function %s %s", name,
                     is_builtin ? "is built in" : "already exists");
        return FAIL_HINT(planner->error, "give this one another name");
    }
    return (definition->function->name = planner_copy(planner, name)) != NULL;
}

static bool bind_parameter(const struct definition *definition,
                           const PgQuery__FunctionParameter *node)
{
#define HAS_MODE(name) (node->mode == PG_QUERY__FUNCTION_PARAMETER_MODE__FUNC_PARAM_##name)
    const struct unsupported clauses[] = {
        {HAS_MODE(OUT), "an OUT parameter", NULL},
        {HAS_MODE(INOUT), "an INOUT parameter", NULL},
        {HAS_MODE(VARIADIC), "a VARIADIC parameter", NULL},
        {HAS_MODE(TABLE), "RETURNS TABLE", NULL},
        {node->defexpr != NULL, "a DEFAULT for a parameter", node->defexpr},
    };
#undef HAS_MODE
    struct planner *planner = definition->planner;
    struct schema *parameters = &definition->function->parameters;
    int location = node->arg_type->location;
    struct type type;
    TRY(planner_refuse_any(planner, location, clauses, COUNT_OF(clauses)) &&
        bind_type(planner, node->arg_type, &type));
    if (!node->name[0] && (definition->node->n_parameters > 1 || type.id != TYPE_JSONB)) {
        planner_refuse(planner, location, "a parameter without a name");
        return FAIL_HINT(planner->error, "name it, since the request has the arguments by name; "
                                         "only a single jsonb can be the whole request");
    }
    if (schema_find_column(*parameters, node->name) != NO_COLUMN) {
        planner_fail(planner, location, "parameter name \"%s\" used more than once", node->name);
        return FAIL_HINT(planner->error, "rename one of them");
    }
    /* As in PostgreSQL, a parameter's modifiers count for nothing. */
    struct column parameter = {.name = planner_copy(planner, node->name), .type = type_of(type.id)};
    parameters->columns[parameters->count++] = parameter;
    return parameter.name != NULL;
}

static bool bind_signature(const struct definition *definition)
{
    struct planner *planner = definition->planner;
    const PgQuery__CreateFunctionStmt *node = definition->node;
    struct remote_function *function = definition->function;
    TRY(function->parameters.columns = PLANNER_NEW(planner, struct column, node->n_parameters));
    for (size_t i = 0; i < node->n_parameters; i++)
        TRY(bind_parameter(definition, node->parameters[i]->function_parameter));
    const PgQuery__TypeName *result = node->return_type;
    if (!result) {
        planner_fail(planner, definition->location, "function %s has no RETURNS", function->name);
        return FAIL_HINT(planner->error, FORM_HINT);
    }
    const char *name = node_builtin_name(result->names, result->n_names);
    if (result->setof || (name && strcmp(name, "void") == 0)) {
        planner_refuse(planner, result->location, result->setof ? "RETURNS SETOF" : "RETURNS void");
        return FAIL_HINT(planner->error, result->setof
                                             ? "return a jsonb array, and use jsonb_array_elements"
                                             : "return text, which takes any reply");
    }
    return bind_type(planner, result, &function->result);
}

static const PgQuery__DefElem *find_clause(const struct definition *definition, const char *name)
{
    for (size_t i = 0; i < definition->node->n_options; i++) {
        const PgQuery__DefElem *clause = definition->node->options[i]->def_elem;
        if (strcmp(clause->defname, name) == 0)
            return clause;
    }
    return NULL;
}

static bool check_language(const struct definition *definition)
{
    struct planner *planner = definition->planner;
    const PgQuery__DefElem *clause = find_clause(definition, "language");
    const char *name = clause ? node_string(clause->arg) : "";
    if (strcasecmp(name, "http") == 0)
        return true;
    /* Anything but a word may be a URL in the wrong place. */
    bool is_word = !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")];
    if (clause)
        planner_fail(planner, clause->location, "%s%s is not supported",
                     is_word ? "LANGUAGE " : "this LANGUAGE", is_word ? name : "");
    else
        planner_fail(planner, definition->location, "function %s has no LANGUAGE",
                     definition->function->name);
    return FAIL_HINT(planner->error, FORM_HINT);
}

static bool bind_url(const struct definition *definition, const PgQuery__DefElem *clause)
{
    struct planner *planner = definition->planner;
    const PgQuery__List *strings = clause->arg->list;
    if (strings->n_items != 1) {
        planner_refuse(planner, clause->location, "AS with two strings");
        return FAIL_HINT(planner->error, FORM_HINT);
    }
    int location = sql_text_skip_blanks(&planner->text, clause->location + (int)strlen("AS"));
    struct option *url = &definition->function->url;
    url->name = "url";
    return (url->value = planner_expand(planner, node_string(strings->items[0]), location, true)) &&
           (url->place = planner_place(planner, location)) && redact_later(planner, location);
}

static bool bind_setting(const struct definition *definition, const PgQuery__DefElem *clause)
{
    struct planner *planner = definition->planner;
    struct option_list *settings = &definition->function->settings;
    PgQuery__VariableSetStmt node = *clause->arg->variable_set_stmt;
    bool is_header = strncasecmp(node.name, HEADER_PREFIX, strlen(HEADER_PREFIX)) == 0;
    TRY(node.name = planner_copy(planner, node.name));
    for (char *at = node.name; is_header && *at; at++)
        *at = (char)ascii_lower(*at);
    if (option_find(*settings, node.name)) {
        planner_fail(planner, clause->location, "setting \"%s\" specified more than once",
                     node.name);
        return FAIL_HINT(planner->error, "remove one of them");
    }
    TRY(bind_set(planner, &node, clause->location, settings));
    bool is_secret = is_header || strcasecmp(node.name, "reconcile_url") == 0;
    return !is_secret || redact_later(planner, node_location(node.args[0]));
}

static bool bind_clause(const struct definition *definition, const PgQuery__DefElem *clause)
{
    struct planner *planner = definition->planner;
    const char *name = clause->defname;
    if (strcmp(name, "set") == 0)
        return bind_setting(definition, clause);
    if (find_clause(definition, name) != clause) {
        planner_fail(planner, clause->location, "conflicting or redundant options");
        return FAIL_HINT(planner->error, "remove this clause, or the earlier one of its kind");
    }
    if (strcmp(name, "as") == 0)
        return bind_url(definition, clause);
    if (strcmp(name, "strict") == 0)
        definition->function->is_strict = clause->arg->boolean->boolval;
    if (strcmp(name, "strict") == 0 || strcmp(name, "language") == 0 ||
        strcmp(name, "volatility") == 0)
        return true;
    char *what = planner_allocated(planner, arena_printf(planner->arena, "%s on a function", name));
    TRY(what);
    for (size_t i = 0; name[i]; i++)
        what[i] = (char)ascii_upper(name[i]);
    return PLANNER_REFUSE(planner, clause->location, what);
}

bool bind_create_function(struct planner *planner, const PgQuery__CreateFunctionStmt *node,
                          int location, struct pipeline_plan *pipeline)
{
    const struct unsupported clauses[] = {
        {node->is_procedure, "CREATE PROCEDURE", NULL},
        {node->sql_body != NULL, "a function with a body in SQL", NULL},
        {node->n_parameters > CALL_MAX_ARGUMENTS, "a function of more than 100 parameters", NULL},
    };
    if (!planner_refuse_any(planner, location, clauses, COUNT_OF(clauses)))
        return FAIL_HINT(planner->error, FORM_HINT);
    struct remote_function *function = PLANNER_NEW(planner, struct remote_function, 1);
    struct definition definition = {planner, node, location, function};
    TRY(function && (function->place = planner_place(planner, location)) &&
        bind_name(&definition) && check_language(&definition) && bind_signature(&definition));
    for (size_t i = 0; i < node->n_options; i++)
        TRY(bind_clause(&definition, node->options[i]->def_elem));
    if (!function->url.value) {
        planner_fail(planner, location, "function %s has no URL", function->name);
        return FAIL_HINT(planner->error, FORM_HINT);
    }
    TRY(PLANNER_EXTEND(planner, pipeline->functions, pipeline->function_count,
                       struct remote_function *));
    pipeline->functions[pipeline->function_count++] = function;
    return true;
}
