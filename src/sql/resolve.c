/* Chooses among the forms of a function or operator, by the steps that PostgreSQL's manual gives
 * under "Type Conversion". */
#include "sql/typing.h"

#define MAX_FORMS 96

const struct function *const scalar_function_tables[] = {
    arithmetic_functions,
    math_functions,
    text_functions,
    quoting_functions,
    encoding_functions,
    pattern_functions,
    jsonb_functions,
    time_functions,
    formatting_functions,
    bitmap_functions,
    NULL,
};

/* The forms that a call may still mean. */
struct choice {
    const struct function *forms[MAX_FORMS];
    size_t count;
    enum type_id types[CALL_MAX_ARGUMENTS];
    size_t argument_count;
};

static size_t parameter_count(const struct function *form)
{
    size_t count = 0;
    while (form->parameters[count] != TYPE_UNKNOWN)
        count++;
    return count;
}

static enum type_id parameter_type(const struct function *form, size_t argument)
{
    size_t last = parameter_count(form) - 1;
    if (argument >= last && form->flags & FUNCTION_TAKES_PATH)
        return TYPE_PATH;
    return form->parameters[MIN(argument, last)];
}

static bool accepts(const struct function *form, const enum type_id *types, size_t count)
{
    size_t parameters = parameter_count(form);
    if (form->flags & FUNCTION_VARIADIC ? count < parameters : count != parameters)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!type_converts_implicitly(types[i], parameter_type(form, i)))
            return false;
    }
    return true;
}

bool function_name_exists(const struct function *const *tables, const char *name)
{
    for (; *tables; tables++) {
        for (const struct function *form = *tables; form->name; form++) {
            if (strcmp(form->name, name) == 0)
                return true;
        }
    }
    return false;
}

static void gather(struct choice *choice, const struct function *const *tables, const char *name)
{
    for (; *tables; tables++) {
        for (const struct function *form = *tables; form->name; form++) {
            if (strcmp(form->name, name) != 0 ||
                !accepts(form, choice->types, choice->argument_count))
                continue;
            assert(choice->count < MAX_FORMS);
            choice->forms[choice->count++] = form;
        }
    }
}

typedef size_t score_function(const struct choice *choice, const struct function *form);

static void keep_best(struct choice *choice, score_function *score)
{
    size_t scores[MAX_FORMS] = {0};
    size_t best = 0;
    for (size_t f = 0; f < choice->count; f++) {
        scores[f] = score(choice, choice->forms[f]);
        best = MAX(best, scores[f]);
    }
    size_t kept = 0;
    for (size_t f = 0; f < choice->count; f++) {
        if (scores[f] == best)
            choice->forms[kept++] = choice->forms[f];
    }
    choice->count = kept;
}

/* Next to an operator, a literal is first taken to have the other side's type. */
static size_t matches_other_side(const struct choice *choice, const struct function *form)
{
    enum type_id left = choice->types[0];
    enum type_id right = choice->types[1];
    return parameter_type(form, 0) == (left == TYPE_UNKNOWN ? right : left) &&
           parameter_type(form, 1) == (right == TYPE_UNKNOWN ? left : right);
}

static size_t exact_matches(const struct choice *choice, const struct function *form)
{
    size_t matches = 0;
    for (size_t i = 0; i < choice->argument_count; i++)
        matches += parameter_type(form, i) == choice->types[i];
    return matches;
}

static size_t preferred_matches(const struct choice *choice, const struct function *form)
{
    size_t matches = 0;
    for (size_t i = 0; i < choice->argument_count; i++) {
        enum type_id given = choice->types[i];
        enum type_id taken = parameter_type(form, i);
        matches += taken == given ||
                   (type_is_preferred(taken) && type_category_of(taken) == type_category_of(given));
    }
    return matches;
}

/* A literal is a string if any form takes one there, or else what all the forms agree on. */
static bool literal_category(const struct choice *choice, size_t argument,
                             enum type_category *category)
{
    *category = type_category_of(parameter_type(choice->forms[0], argument));
    bool agreed = true;
    for (size_t f = 0; f < choice->count; f++) {
        enum type_category next = type_category_of(parameter_type(choice->forms[f], argument));
        agreed &= next == *category;
        if (next == CATEGORY_STRING) {
            *category = next;
            return true;
        }
    }
    return agreed;
}

static size_t suits_literals(const struct choice *choice, const struct function *form)
{
    for (size_t i = 0; i < choice->argument_count; i++) {
        if (choice->types[i] != TYPE_UNKNOWN)
            continue;
        enum type_category category;
        enum type_id taken = parameter_type(form, i);
        if (!literal_category(choice, i, &category) || type_category_of(taken) != category)
            return false;
        for (size_t f = 0; f < choice->count && !type_is_preferred(taken); f++) {
            enum type_id rival = parameter_type(choice->forms[f], i);
            if (type_is_preferred(rival) && type_category_of(rival) == category)
                return false;
        }
    }
    return true;
}

/* As a last resort, the literals have the one type that all the other arguments have. */
static size_t accepts_known_type(const struct choice *choice, const struct function *form)
{
    enum type_id known = TYPE_UNKNOWN;
    for (size_t i = 0; i < choice->argument_count; i++) {
        if (known == TYPE_UNKNOWN)
            known = choice->types[i];
        else if (choice->types[i] != TYPE_UNKNOWN && choice->types[i] != known)
            return false;
    }
    for (size_t i = 0; i < choice->argument_count; i++) {
        if (!type_converts_implicitly(known, parameter_type(form, i)))
            return false;
    }
    return true;
}

static void put_signature(const struct call_site *site, struct buffer *out)
{
    if (!site->is_operator)
        buffer_printf(out, "%s(", site->name);
    for (size_t i = 0; i < site->argument_count; i++) {
        if (site->is_operator && i + 1 == site->argument_count)
            buffer_printf(out, i ? " %s " : "%s ", site->name);
        else if (i > 0)
            buffer_put_string(out, ", ");
        buffer_put_string(out, type_shown(site->arguments[i]->type.id));
    }
    if (!site->is_operator)
        buffer_put_byte(out, ')');
}

static void *fail_to_choose(struct planner *planner, const struct call_site *site, bool ambiguous)
{
    struct buffer signature = {0};
    put_signature(site, &signature);
    const char *problem = ambiguous ? "is not unique" : "does not exist";
    struct slice shown = buffer_slice(&signature);
    if (site->is_operator)
        planner_fail(planner, site->location, "operator %s: %.*s", problem, SLICE_ARGS(shown));
    else
        planner_fail(planner, site->location, "function %.*s %s", SLICE_ARGS(shown), problem);
    buffer_free(&signature);
    return planner_hint(planner, "cast the arguments to the types that docs/functions.md and "
                                 "docs/time.md list for it");
}

static struct expression *pass_argument(struct planner *planner, struct expression *argument,
                                        enum type_id parameter)
{
    if (argument->type.id == TYPE_PATH)
        return expression_constant(planner, argument->constant, type_of(TYPE_TEXT),
                                   argument->location);
    if (parameter == TYPE_ANY || parameter == TYPE_PATH)
        return coerce_unknown(planner, argument);
    return coerce_implicitly(planner, argument, parameter);
}

const struct function *resolve_call(struct planner *planner, const struct function *const *tables,
                                    const struct call_site *site)
{
    assert(site->argument_count <= CALL_MAX_ARGUMENTS);
    struct choice choice = {.argument_count = site->argument_count};
    for (size_t i = 0; i < site->argument_count; i++)
        choice.types[i] = site->arguments[i]->type.id;
    gather(&choice, tables, site->name);
    if (site->is_operator && site->argument_count == 2)
        keep_best(&choice, matches_other_side);
    keep_best(&choice, exact_matches);
    keep_best(&choice, preferred_matches);
    keep_best(&choice, suits_literals);
    keep_best(&choice, accepts_known_type);
    if (choice.count != 1)
        return fail_to_choose(planner, site, choice.count > 1);

    const struct function *form = choice.forms[0];
    for (size_t i = 0; i < site->argument_count; i++) {
        site->arguments[i] = pass_argument(planner, site->arguments[i], parameter_type(form, i));
        if (!site->arguments[i])
            return NULL;
    }
    return form;
}
