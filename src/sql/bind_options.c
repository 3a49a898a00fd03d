/* WITH lists, the OPTIONS of a column, and SET. */
#include "sql/bind.h"

#include <strings.h>

static const char *integer_text(struct planner *planner, int32_t number)
{
    return planner_allocated(planner, arena_printf(planner->arena, "%d", number));
}

static const char *option_value(struct planner *planner, const PgQuery__Node *node, int location,
                                bool may_be_secret)
{
    if (!node)
        return "true";
    if (node->node_case == PG_QUERY__NODE__NODE_STRING)
        return planner_expand(planner, node->string->sval, location, may_be_secret);
    if (node->node_case == PG_QUERY__NODE__NODE_INTEGER)
        return integer_text(planner, node->integer->ival);
    if (node->node_case == PG_QUERY__NODE__NODE_FLOAT)
        return planner_copy(planner, node->float_->fval);
    /* The grammar takes a bare word for the name of a type. */
    if (node->node_case == PG_QUERY__NODE__NODE_TYPE_NAME && node->type_name->n_names == 1 &&
        !node->type_name->n_typmods && !node->type_name->n_array_bounds)
        return planner_copy(planner, node_string(node->type_name->names[0]));
    planner_fail(planner, location, "this is not a valid value for an option");
    return planner_hint(planner, "put it in 'single quotes'");
}

/* A name that is there already gets the new value. */
static bool put_option(struct planner *planner, struct option_list *list, const char *name,
                       const char *value, int location)
{
    struct option option = {planner_copy(planner, name), value, planner_place(planner, location)};
    TRY(option.name && option.value && option.place);
    struct option *slot = option_find(*list, name);
    if (!slot) {
        TRY(PLANNER_EXTEND(planner, list->options, list->count, struct option));
        slot = &list->options[list->count++];
    }
    *slot = option;
    return true;
}

/* Any setting of librdkafka's may be a credential. */
static bool is_secret(const char *name)
{
    return strncasecmp(name, "kafka.", strlen("kafka.")) == 0;
}

/* These shape a view's plan, which must come out the same when it is planned again. */
static bool is_planned(const char *name)
{
    return strcmp(name, "emit") == 0 || strcmp(name, "retention") == 0;
}

bool bind_options(struct planner *planner, PgQuery__Node *const *nodes, size_t count,
                  bool may_be_secret, struct option_list *list)
{
    for (size_t i = 0; i < count; i++) {
        const PgQuery__DefElem *node = nodes[i]->def_elem;
        const char *name = node->defname;
        if (node->defnamespace[0])
            TRY(name = planner_allocated(
                    planner, arena_printf(planner->arena, "%s.%s", node->defnamespace, name)));
        if (option_find(*list, name)) {
            planner_fail(planner, node->location, "option \"%s\" specified more than once", name);
            return FAIL_HINT(planner->error, "remove one of them");
        }
        TRY(put_option(
            planner, list, name,
            option_value(planner, node->arg, node->location, may_be_secret && !is_planned(name)),
            node->location));
        if (may_be_secret && node->arg && is_secret(name))
            TRY(redact_option_later(planner, node->location));
    }
    return true;
}

static const char *setting_value(struct planner *planner, const PgQuery__AConst *node)
{
    if (node->val_case == PG_QUERY__A__CONST__VAL_IVAL)
        return integer_text(planner, node->ival->ival);
    if (node->val_case == PG_QUERY__A__CONST__VAL_FVAL)
        return planner_copy(planner, node->fval->fval);
    if (node->val_case == PG_QUERY__A__CONST__VAL_SVAL)
        return planner_expand(planner, node->sval->sval, node->location, true);
    return planner_refuse(planner, node->location, "this kind of value in SET");
}

bool bind_set(struct planner *planner, const PgQuery__VariableSetStmt *node, int location,
              struct option_list *settings)
{
    if (node->kind != PG_QUERY__VARIABLE_SET_KIND__VAR_SET_VALUE || node->is_local ||
        node->n_args != 1 || node->args[0]->node_case != PG_QUERY__NODE__NODE_A_CONST) {
        planner_refuse(planner, location, "this form of SET or RESET");
        return FAIL_HINT(planner->error, "write SET name = 'value'");
    }
    TRY(put_option(planner, settings, node->name, setting_value(planner, node->args[0]->a_const),
                   location));
    return !is_secret(node->name) || redact_later(planner, node_location(node->args[0]));
}
