#include "sql/bind.h"

static struct expression *bind_literal(struct planner *planner, const char *text, enum type_id type,
                                       int location)
{
    if (!text)
        return NULL;
    return expression_constant(planner, (struct value){.bytes = slice_of(text)}, type_of(type),
                               location);
}

/* The grammar leaves as text what has a fraction, an exponent, or too many digits for an int. */
static struct expression *bind_number(struct planner *planner, const char *text, int location)
{
    struct value value = {0};
    if (!value_parse(type_of(TYPE_NUMERIC), slice_of(text), planner->arena, &value,
                     planner->error)) {
        /* It may still become a float, as 1e300 can. If not, this cast fails when it is folded. */
        struct expression *digits = bind_literal(planner, text, TYPE_UNKNOWN, location);
        struct expression shape = {EXPRESSION_CAST, type_of(TYPE_NUMERIC), .location = location};
        return expression_make(planner, shape, &digits, 1);
    }
    int128 whole = value.coefficient;
    if (strpbrk(text, ".eE") || whole != (int64_t)whole)
        return expression_constant(planner, value, type_of(TYPE_NUMERIC), location);
    return expression_constant(planner, (struct value){.integer = (int64_t)whole},
                               type_of(whole == (int32_t)whole ? TYPE_INTEGER : TYPE_BIGINT),
                               location);
}

static struct expression *bind_constant(struct planner *planner, const PgQuery__AConst *node)
{
    if (node->isnull)
        return expression_constant(planner, VALUE_NULL, type_of(TYPE_UNKNOWN), node->location);
    switch (node->val_case) {
    case PG_QUERY__A__CONST__VAL_IVAL:
        return expression_constant(planner, (struct value){.integer = node->ival->ival},
                                   type_of(TYPE_INTEGER), node->location);
    case PG_QUERY__A__CONST__VAL_FVAL:
        return bind_number(planner, node->fval->fval, node->location);
    case PG_QUERY__A__CONST__VAL_BOOLVAL:
        return expression_boolean(planner, node->boolval->boolval, node->location);
    case PG_QUERY__A__CONST__VAL_SVAL:
        return bind_literal(planner,
                            planner_expand(planner, node->sval->sval, node->location, false),
                            TYPE_UNKNOWN, node->location);
    default:
        return planner_refuse(planner, node->location, "a bit string");
    }
}

static bool is_string_literal(const struct expression *expression)
{
    return expression->type.id == TYPE_UNKNOWN && !expression->constant.is_null;
}

static struct expression *bind_cast(struct planner *planner, const struct scope *scope,
                                    const PgQuery__TypeCast *node)
{
    struct type type;
    if (!bind_type(planner, node->type_name, &type))
        return NULL;
    return coerce(planner, bind_expression(planner, scope, node->arg), type, CAST_EXPLICIT);
}

static struct expression *bind_logic(struct planner *planner, const struct scope *scope,
                                     const PgQuery__BoolExpr *node)
{
    if (node->boolop == PG_QUERY__BOOL_EXPR_TYPE__NOT_EXPR)
        return expression_test(planner, EXPRESSION_NOT,
                               bind_condition(planner, scope, node->args[0], "NOT"));
    bool is_and = node->boolop == PG_QUERY__BOOL_EXPR_TYPE__AND_EXPR;
    struct expression_list parts = {0};
    for (size_t i = 0; i < node->n_args; i++) {
        struct expression *part =
            bind_condition(planner, scope, node->args[i], is_and ? "AND" : "OR");
        if (!expression_list_add(planner, &parts, part))
            return NULL;
    }
    return expression_junction(planner, is_and ? EXPRESSION_AND : EXPRESSION_OR, parts.items,
                               parts.count);
}

static struct expression *bind_null_test(struct planner *planner, const struct scope *scope,
                                         const PgQuery__NullTest *node)
{
    bool is_null = node->nulltesttype == PG_QUERY__NULL_TEST_TYPE__IS_NULL;
    return expression_test(planner, is_null ? EXPRESSION_IS_NULL : EXPRESSION_IS_NOT_NULL,
                           coerce_unknown(planner, bind_expression(planner, scope, node->arg)));
}

/* x IS TRUE is COALESCE(x, false), and so on. */
static struct expression *bind_boolean_test(struct planner *planner, const struct scope *scope,
                                            const PgQuery__BooleanTest *node)
{
    PgQuery__BoolTestType test = node->booltesttype;
    struct expression *value = bind_condition(planner, scope, node->arg, "IS");
    if (test == PG_QUERY__BOOL_TEST_TYPE__IS_UNKNOWN)
        return expression_test(planner, EXPRESSION_IS_NULL, value);
    if (test == PG_QUERY__BOOL_TEST_TYPE__IS_NOT_UNKNOWN)
        return expression_test(planner, EXPRESSION_IS_NOT_NULL, value);

    bool true_for_false =
        test == PG_QUERY__BOOL_TEST_TYPE__IS_FALSE || test == PG_QUERY__BOOL_TEST_TYPE__IS_NOT_TRUE;
    bool true_for_null = test == PG_QUERY__BOOL_TEST_TYPE__IS_NOT_TRUE ||
                         test == PG_QUERY__BOOL_TEST_TYPE__IS_NOT_FALSE;
    if (true_for_false)
        value = expression_test(planner, EXPRESSION_NOT, value);
    if (!value)
        return NULL;
    struct expression *parts[] = {value,
                                  expression_boolean(planner, true_for_null, node->location)};
    struct expression shape = {EXPRESSION_COALESCE, value->type, .location = node->location};
    return expression_make(planner, shape, parts, COUNT_OF(parts));
}

static struct expression *bind_when(struct planner *planner, const struct scope *scope,
                                    struct expression *subject, const PgQuery__CaseWhen *when)
{
    if (!subject)
        return bind_condition(planner, scope, when->expr, "CASE/WHEN");
    struct expression *other = bind_expression(planner, scope, when->expr);
    return other ? bind_comparison(planner, "=", expression_reuse(planner, subject), other,
                                   when->location)
                 : NULL;
}

static struct expression *bind_case(struct planner *planner, const struct scope *scope,
                                    const PgQuery__CaseExpr *node)
{
    size_t count = node->n_args;
    struct expression **parts = PLANNER_NEW(planner, struct expression *, 2 * count + 1);
    /* ELSE comes first here, because it has the first say in the common type. */
    struct expression **results = PLANNER_NEW(planner, struct expression *, 1 + count);
    struct expression *subject = NULL;
    if (!parts || !results)
        return NULL;
    if (node->arg &&
        !(subject = coerce_unknown(planner, bind_expression(planner, scope, node->arg))))
        return NULL;
    for (size_t i = 0; i < count; i++) {
        const PgQuery__CaseWhen *when = node->args[i]->case_when;
        if (!(parts[2 * i] = bind_when(planner, scope, subject, when)) ||
            !(results[1 + i] = bind_expression(planner, scope, when->result)))
            return NULL;
    }
    results[0] = node->defresult ? bind_expression(planner, scope, node->defresult)
                                 : expression_constant(planner, VALUE_NULL, type_of(TYPE_UNKNOWN),
                                                       node->location);
    struct expression shape = {EXPRESSION_CASE, .location = node->location};
    if (!results[0] || !coerce_to_common(planner, results, 1 + count, "CASE", &shape.type))
        return NULL;
    for (size_t i = 0; i < count; i++)
        parts[2 * i + 1] = results[1 + i];
    parts[2 * count] = results[0];
    return expression_make(planner, shape, parts, 2 * count + 1);
}

/* COALESCE, GREATEST or LEAST. */
static struct expression *bind_pick(struct planner *planner, const struct scope *scope,
                                    enum expression_kind kind, PgQuery__Node *const *nodes,
                                    size_t count, int location)
{
    const char *name = kind == EXPRESSION_COALESCE   ? "COALESCE"
                       : kind == EXPRESSION_GREATEST ? "GREATEST"
                                                     : "LEAST";
    struct expression shape = {kind, .location = location};
    struct expression_list parts = {0};
    if (!bind_expressions(planner, scope, nodes, count, &parts) ||
        !coerce_to_common(planner, parts.items, parts.count, name, &shape.type))
        return NULL;
    return expression_make(planner, shape, parts.items, parts.count);
}

static struct expression *bind_collate(struct planner *planner, const struct scope *scope,
                                       const PgQuery__CollateClause *node)
{
    const char *name = node_builtin_name(node->collname, node->n_collname);
    if (!name || (strcmp(name, "C") != 0 && strcmp(name, "POSIX") != 0))
        return planner_refuse(planner, node->location, "COLLATE with anything but \"C\"");
    struct expression *text = bind_expression(planner, scope, node->arg);
    if (text && text->type.id != TYPE_UNKNOWN && !type_is_string(text->type.id))
        return planner_fail(planner, node->location, "collations are not supported by type %s",
                            type_name(text->type.id));
    return text;
}

static void *refuse_expression(struct planner *planner, const PgQuery__Node *node)
{
    static const struct {
        PgQuery__Node__NodeCase kind;
        const char *what;
    } names[] = {
        {PG_QUERY__NODE__NODE_A_ARRAY_EXPR, "an ARRAY"},
        {PG_QUERY__NODE__NODE_A_INDIRECTION, "a subscript or field selection"},
        {PG_QUERY__NODE__NODE_ROW_EXPR, "a ROW of values"},
        {PG_QUERY__NODE__NODE_PARAM_REF, "a parameter"},
        {PG_QUERY__NODE__NODE_NAMED_ARG_EXPR, "a named argument"},
        {PG_QUERY__NODE__NODE_GROUPING_FUNC, "GROUPING"},
        {PG_QUERY__NODE__NODE_SET_TO_DEFAULT, "DEFAULT"},
        {PG_QUERY__NODE__NODE_XML_EXPR, "XML"},
        {PG_QUERY__NODE__NODE_XML_SERIALIZE, "XML"},
    };
    const char *what = "this kind of expression";
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (names[i].kind == node->node_case)
            what = names[i].what;
    }
    return planner_refuse(planner, node_location(node), what);
}

struct expression *bind_expression(struct planner *planner, const struct scope *scope,
                                   const PgQuery__Node *node)
{
    switch (node->node_case) {
    case PG_QUERY__NODE__NODE_COLUMN_REF:
        return scope_bind_column(planner, scope, node->column_ref);
    case PG_QUERY__NODE__NODE_A_CONST:
        return bind_constant(planner, node->a_const);
    case PG_QUERY__NODE__NODE_TYPE_CAST:
        return bind_cast(planner, scope, node->type_cast);
    case PG_QUERY__NODE__NODE_A_EXPR:
        return bind_operator(planner, scope, node->a_expr);
    case PG_QUERY__NODE__NODE_FUNC_CALL:
        return bind_call(planner, scope, node->func_call);
    case PG_QUERY__NODE__NODE_SQLVALUE_FUNCTION:
        return bind_value_function(planner, node->sqlvalue_function);
    case PG_QUERY__NODE__NODE_BOOL_EXPR:
        return bind_logic(planner, scope, node->bool_expr);
    case PG_QUERY__NODE__NODE_NULL_TEST:
        return bind_null_test(planner, scope, node->null_test);
    case PG_QUERY__NODE__NODE_BOOLEAN_TEST:
        return bind_boolean_test(planner, scope, node->boolean_test);
    case PG_QUERY__NODE__NODE_CASE_EXPR:
        return bind_case(planner, scope, node->case_expr);
    case PG_QUERY__NODE__NODE_COALESCE_EXPR:
        return bind_pick(planner, scope, EXPRESSION_COALESCE, node->coalesce_expr->args,
                         node->coalesce_expr->n_args, node->coalesce_expr->location);
    case PG_QUERY__NODE__NODE_MIN_MAX_EXPR: {
        const PgQuery__MinMaxExpr *pick = node->min_max_expr;
        bool greatest = pick->op == PG_QUERY__MIN_MAX_OP__IS_GREATEST;
        return bind_pick(planner, scope, greatest ? EXPRESSION_GREATEST : EXPRESSION_LEAST,
                         pick->args, pick->n_args, pick->location);
    }
    case PG_QUERY__NODE__NODE_SUB_LINK:
        return bind_subquery(planner, scope, node->sub_link);
    case PG_QUERY__NODE__NODE_COLLATE_CLAUSE:
        return bind_collate(planner, scope, node->collate_clause);
    default:
        return refuse_expression(planner, node);
    }
}

bool bind_expressions(struct planner *planner, const struct scope *scope,
                      PgQuery__Node *const *nodes, size_t count, struct expression_list *list)
{
    for (size_t i = 0; i < count; i++)
        TRY(expression_list_add(planner, list, bind_expression(planner, scope, nodes[i])));
    return true;
}

struct expression *bind_condition(struct planner *planner, const struct scope *scope,
                                  const PgQuery__Node *node, const char *construct)
{
    return coerce_argument(planner, bind_expression(planner, scope, node), TYPE_BOOLEAN, construct);
}

static bool put_path_element(struct planner *planner, const struct scope *scope,
                             const PgQuery__Node *node, struct buffer *path)
{
    const struct expression *element = bind_expression(planner, scope, node);
    TRY(element);
    if (!is_string_literal(element))
        return PLANNER_REFUSE(planner, element->location, "an ARRAY of anything but strings");
    struct slice text = element->constant.bytes;
    buffer_put_string(path, path->size > strlen("{") ? ",\"" : "\"");
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '"' || text.data[i] == '\\')
            buffer_put_byte(path, '\\');
        buffer_put_byte(path, text.data[i]);
    }
    buffer_put_byte(path, '"');
    return true;
}

/* ARRAY['a', 'b'] becomes {"a","b"}. */
static struct expression *bind_path(struct planner *planner, const struct scope *scope,
                                    const PgQuery__AArrayExpr *array)
{
    struct buffer path = {0};
    bool ok = true;
    buffer_put_byte(&path, '{');
    for (size_t i = 0; ok && i < array->n_elements; i++)
        ok = put_path_element(planner, scope, array->elements[i], &path);
    buffer_put_byte(&path, '}');
    const char *text = NULL;
    if (ok && buffer_check(&path, planner->error))
        text = planner_allocated(planner, arena_copy(planner->arena, buffer_slice(&path)));
    buffer_free(&path);
    return bind_literal(planner, text, TYPE_PATH, array->location);
}

static bool is_cast_to_text_array(const PgQuery__Node *node)
{
    if (node->node_case != PG_QUERY__NODE__NODE_TYPE_CAST)
        return false;
    const PgQuery__TypeName *type = node->type_cast->type_name;
    const char *name = node_builtin_name(type->names, type->n_names);
    return name && strcmp(name, "text") == 0 && type->n_array_bounds == 1 && !type->n_typmods;
}

struct expression *bind_argument(struct planner *planner, const struct scope *scope,
                                 const PgQuery__Node *node)
{
    const PgQuery__Node *bare = is_cast_to_text_array(node) ? node->type_cast->arg : node;
    if (bare->node_case == PG_QUERY__NODE__NODE_A_ARRAY_EXPR)
        return bind_path(planner, scope, bare->a_array_expr);
    if (bare == node || bare->node_case != PG_QUERY__NODE__NODE_A_CONST ||
        bare->a_const->val_case != PG_QUERY__A__CONST__VAL_SVAL)
        return bind_expression(planner, scope, node);
    int location = bare->a_const->location;
    return bind_literal(planner,
                        planner_expand(planner, bare->a_const->sval->sval, location, false),
                        TYPE_PATH, location);
}
