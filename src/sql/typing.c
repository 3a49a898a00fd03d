#include "sql/typing.h"

enum type_category type_category_of(enum type_id id)
{
    if (id == TYPE_UNKNOWN || id == TYPE_ANY)
        return CATEGORY_NONE;
    if (id == TYPE_PATH)
        return CATEGORY_ARRAY;
    if (type_is_integer(id) || id == TYPE_REAL || id == TYPE_DOUBLE || id == TYPE_NUMERIC)
        return CATEGORY_NUMBER;
    if (type_is_string(id))
        return CATEGORY_STRING;
    if (id == TYPE_DATE || id == TYPE_TIMESTAMP || id == TYPE_TIMESTAMPTZ)
        return CATEGORY_MOMENT;
    if (id == TYPE_INTERVAL)
        return CATEGORY_INTERVAL;
    return id == TYPE_BOOLEAN ? CATEGORY_BOOLEAN : CATEGORY_OTHER;
}

bool type_is_preferred(enum type_id id)
{
    return id == TYPE_BOOLEAN || id == TYPE_DOUBLE || id == TYPE_TEXT || id == TYPE_TIMESTAMPTZ ||
           id == TYPE_INTERVAL;
}

bool type_converts_implicitly(enum type_id from, enum type_id to)
{
    if (from == to || from == TYPE_UNKNOWN)
        return true;
    if (from == TYPE_PATH || to == TYPE_PATH)
        return false;
    return to == TYPE_ANY || value_cast_context(from, to) == CAST_IMPLICIT;
}

const char *type_shown(enum type_id id)
{
    return id == TYPE_PATH ? "text[]" : type_name(id);
}

static struct expression *read_literal(struct planner *planner, const struct expression *literal,
                                       struct type to)
{
    assert(literal->kind == EXPRESSION_CONSTANT);
    struct value value = VALUE_NULL;
    if (!literal->constant.is_null) {
        value = (struct value){0};
        planner->error->hint[0] = '\0';
        if (!value_parse(to, literal->constant.bytes, planner->arena, &value, planner->error))
            return planner_fail_here(planner, literal->location);
    }
    return expression_constant(planner, value, to, literal->location);
}

/* See bind_number. */
static bool is_outsize_number(const struct expression *expression)
{
    return expression->kind == EXPRESSION_CAST && expression->arguments[0]->type.id == TYPE_UNKNOWN;
}

static struct expression *make_cast(struct planner *planner, struct expression *expression,
                                    struct type to, enum cast_purpose purpose)
{
    if (expression && type_is_float(to.id) && is_outsize_number(expression))
        expression = expression->arguments[0];
    /* An interval's fields say how to read it, as in INTERVAL '90' MINUTE. */
    if (expression && expression->type.id == TYPE_UNKNOWN)
        expression =
            read_literal(planner, expression, to.id == TYPE_INTERVAL ? to : type_of(to.id));
    if (!expression)
        return NULL;
    struct type from = expression->type;
    bool modified = to.limit || to.has_scale;
    if (from.id == to.id && (!modified || type_equal(from, to)))
        return expression;
    if (to.id == TYPE_NUMERIC && type_is_integer(from.id))
        to.has_scale = true;
    if (from.id != TYPE_DATE && purpose == CAST_TO_COMPARE)
        purpose = CAST_TO_CONVERT;
    struct expression shape = {EXPRESSION_CAST, to, expression->location, .purpose = purpose};
    return expression_make(planner, shape, &expression, 1);
}

static bool converts(enum type_id from, enum type_id to, enum cast_context context)
{
    return from == to || from == TYPE_UNKNOWN || value_cast_context(from, to) >= context;
}

struct expression *coerce(struct planner *planner, struct expression *expression, struct type to,
                          enum cast_context context)
{
    if (!expression)
        return NULL;
    if (!converts(expression->type.id, to.id, context)) {
        planner_fail(planner, expression->location, "cannot cast type %s to %s",
                     type_name(expression->type.id), type_name(to.id));
        return planner_hint(planner, converts(expression->type.id, to.id, CAST_EXPLICIT)
                                         ? "write the cast out, as in value::type"
                                         : "cast it to text first, if its text has the right form");
    }
    bool stores = context == CAST_ASSIGNMENT && to.id == TYPE_VARCHAR;
    return make_cast(planner, expression, to, stores ? CAST_TO_STORE : CAST_TO_CONVERT);
}

struct expression *coerce_implicitly(struct planner *planner, struct expression *expression,
                                     enum type_id to)
{
    return coerce(planner, expression, type_of(to), CAST_IMPLICIT);
}

struct expression *coerce_unknown(struct planner *planner, struct expression *expression)
{
    bool unknown = expression && expression->type.id == TYPE_UNKNOWN;
    return unknown ? read_literal(planner, expression, type_of(TYPE_TEXT)) : expression;
}

struct expression *coerce_argument(struct planner *planner, struct expression *expression,
                                   enum type_id to, const char *construct)
{
    if (expression && !converts(expression->type.id, to, CAST_ASSIGNMENT)) {
        planner_fail(planner, expression->location, "argument of %s must be type %s, not type %s",
                     construct, type_name(to), type_name(expression->type.id));
        return planner_hint(planner, "compare it with something, or cast it");
    }
    return coerce(planner, expression, type_of(to), CAST_ASSIGNMENT);
}

enum type_id common_type(struct expression *const *expressions, size_t count,
                         const struct expression **misfit)
{
    enum type_id common = TYPE_UNKNOWN;
    for (size_t i = 0; i < count; i++) {
        enum type_id next = expressions[i]->type.id;
        if (next == TYPE_UNKNOWN)
            continue;
        if (common == TYPE_UNKNOWN ||
            (!type_is_preferred(common) && type_converts_implicitly(common, next) &&
             !type_converts_implicitly(next, common))) {
            common = next;
        } else if (!type_converts_implicitly(next, common)) {
            *misfit = expressions[i];
            return TYPE_UNKNOWN;
        }
    }
    return common == TYPE_UNKNOWN ? TYPE_TEXT : common;
}

static struct type shared_modifiers(struct type a, struct type b)
{
    bool same_scale = a.has_scale && b.has_scale && a.scale == b.scale;
    return (struct type){
        .id = a.id,
        .limit = type_equal(a, b) ? a.limit : 0,
        .scale = same_scale ? a.scale : 0,
        .has_scale = same_scale,
    };
}

bool coerce_to_common(struct planner *planner, struct expression **expressions, size_t count,
                      const char *construct, struct type *common)
{
    const struct expression *misfit = NULL;
    enum type_id id = common_type(expressions, count, &misfit);
    if (misfit) {
        size_t before = 0;
        while (expressions[before] != misfit)
            before++;
        planner_fail(planner, misfit->location, "%s types %s and %s cannot be matched", construct,
                     type_name(common_type(expressions, before, &misfit)),
                     type_name(expressions[before]->type.id));
        return FAIL_HINT(planner->error, "cast them to one type");
    }

    *common = type_of(id);
    bool first = true;
    for (size_t i = 0; i < count; i++) {
        TRY(expressions[i] = coerce_implicitly(planner, expressions[i], id));
        if (expression_is_null(expressions[i]))
            continue;
        *common = first ? expressions[i]->type : shared_modifiers(*common, expressions[i]->type);
        first = false;
    }
    return true;
}

unsigned comparison_of_operator(const char *symbol)
{
    static const char *const symbols[] = {NULL, "<", "=", "<=", ">", "<>", ">="};
    for (unsigned comparison = 1; comparison < COUNT_OF(symbols); comparison++) {
        if (strcmp(symbol, symbols[comparison]) == 0)
            return comparison;
    }
    return 0;
}

enum type_id comparison_type(enum type_id left, enum type_id right)
{
    if (left == TYPE_UNKNOWN)
        left = right == TYPE_UNKNOWN ? TYPE_TEXT : right;
    if (right == TYPE_UNKNOWN)
        right = left;
    if (type_is_string(left) && type_is_string(right))
        return TYPE_TEXT;
    if (left == right)
        return left;
    if ((left == TYPE_REAL || right == TYPE_REAL) &&
        type_category_of(left) == type_category_of(right))
        return TYPE_DOUBLE;
    if (type_converts_implicitly(left, right))
        return right;
    return type_converts_implicitly(right, left) ? left : TYPE_UNKNOWN;
}

bool coerce_to_compare(struct planner *planner, const char *symbol, struct expression *sides[2],
                       int location)
{
    TRY(sides[0] && sides[1]);
    enum type_id type = comparison_type(sides[0]->type.id, sides[1]->type.id);
    if (type == TYPE_UNKNOWN) {
        planner_fail(planner, location, "operator does not exist: %s %s %s",
                     type_name(sides[0]->type.id), symbol, type_name(sides[1]->type.id));
        return FAIL_HINT(planner->error, "cast one side to the other's type");
    }
    for (size_t i = 0; i < 2; i++)
        TRY(sides[i] = make_cast(planner, sides[i], type_of(type), CAST_TO_COMPARE));
    return true;
}

static bool is_one_of(const char *name, const char *const *names)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names != NULL;
}

#define IS_ONE_OF(name, ...) is_one_of(name, (const char *const[]){__VA_ARGS__, NULL})

/* The scale of every result of a call on numerics, or -1. */
static int64_t certain_scale(const char *name, struct expression *const *arguments, size_t count)
{
    if (count == 0 || count > 2 || arguments[0]->type.id != TYPE_NUMERIC)
        return -1;
    const struct expression *last = arguments[count - 1];
    if (IS_ONE_OF(name, "round", "trunc", "ceil", "ceiling", "floor", "sign")) {
        if (count == 1)
            return 0;
        return last->kind == EXPRESSION_CONSTANT ? MAX(last->constant.integer, 0) : -1;
    }
    if (!arguments[0]->type.has_scale || !last->type.has_scale)
        return -1;
    if (strcmp(name, "*") == 0)
        return arguments[0]->type.scale + last->type.scale;
    if (IS_ONE_OF(name, "+", "-", "%", "mod", "abs", "@"))
        return MAX(arguments[0]->type.scale, last->type.scale);
    return -1;
}

struct type call_result_type(const struct function *function, struct expression *const *arguments,
                             size_t count)
{
    struct type type = type_of(function->result);
    int64_t scale = type.id == TYPE_NUMERIC ? certain_scale(function->name, arguments, count) : -1;
    if (scale >= 0 && scale <= NUMERIC_MAX_DIGITS) {
        type.has_scale = true;
        type.scale = (int16_t)scale;
    }
    return type;
}
