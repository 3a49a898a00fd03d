/* Type names. The grammar has already turned SQL's spellings into those of PostgreSQL's catalog. */
#include "sql/typing.h"

#include "value/interval.h"

#define MAX_VARCHAR_LENGTH 10485760
#define MAX_SECOND_DIGITS 6

static const char *const catalog_names[TYPE_COUNT] = {
    [TYPE_BOOLEAN] = "bool",        [TYPE_SMALLINT] = "int2",
    [TYPE_INTEGER] = "int4",        [TYPE_BIGINT] = "int8",
    [TYPE_REAL] = "float4",         [TYPE_DOUBLE] = "float8",
    [TYPE_NUMERIC] = "numeric",     [TYPE_TEXT] = "text",
    [TYPE_VARCHAR] = "varchar",     [TYPE_BYTEA] = "bytea",
    [TYPE_UUID] = "uuid",           [TYPE_DATE] = "date",
    [TYPE_TIMESTAMP] = "timestamp", [TYPE_TIMESTAMPTZ] = "timestamptz",
    [TYPE_INTERVAL] = "interval",   [TYPE_JSONB] = "jsonb",
};

enum type_id type_by_catalog_name(const char *name)
{
    for (enum type_id id = TYPE_BOOLEAN; id < TYPE_COUNT; id++) {
        if (strcmp(catalog_names[id], name) == 0)
            return id;
    }
    return TYPE_UNKNOWN;
}

static bool refuse_type(struct planner *planner, const char *name, int location)
{
    static const struct {
        const char *name, *instead;
    } others[] = {
        {"json", "jsonb"},         {"bpchar", "text or varchar"},  {"string", "text"},
        {"serial", "integer"},     {"bigserial", "bigint"},        {"money", "numeric"},
        {"time", "interval"},      {"double", "double precision"}, {"long", "bigint"},
        {"datetime", "timestamp"}, {"number", "numeric"},
    };
    planner_fail(planner, location, "type \"%s\" is not supported",
                 strcmp(name, "bpchar") == 0 ? "character" : name);
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        if (strcmp(others[i].name, name) == 0)
            return FAIL_HINT(planner->error, "use %s", others[i].instead);
    }
    struct suggestion suggestion = {.wanted = name};
    for (enum type_id id = TYPE_BOOLEAN; id < TYPE_COUNT; id++)
        suggestion_consider(&suggestion, type_name(id));
    planner_suggest(planner, &suggestion, "docs/sql.md lists the types");
    return false;
}

/* Negative if it is anything but a number. */
static int modifier_at(const PgQuery__TypeName *name, size_t index)
{
    const PgQuery__Node *node = name->typmods[index];
    bool is_integer = node->node_case == PG_QUERY__NODE__NODE_A_CONST &&
                      node->a_const->val_case == PG_QUERY__A__CONST__VAL_IVAL;
    return is_integer ? node->a_const->ival->ival : -1;
}

static bool bind_numeric(struct planner *planner, const PgQuery__TypeName *name, struct type *type)
{
    int precision = modifier_at(name, 0);
    int scale = name->n_typmods > 1 ? modifier_at(name, 1) : 0;
    if (name->n_typmods > 2 || precision < 1 || precision > NUMERIC_MAX_DIGITS || scale < 0 ||
        scale > precision) {
        planner_fail(planner, name->location,
                     "numeric with this precision and scale is not supported");
        return FAIL_HINT(planner->error,
                         "a numeric has 1 to 38 digits, and a scale from 0 to that");
    }
    *type = (struct type){TYPE_NUMERIC, precision, (int16_t)scale, true};
    return true;
}

static bool bind_modifiers(struct planner *planner, const PgQuery__TypeName *name,
                           struct type *type)
{
    size_t count = name->n_typmods;
    int last = modifier_at(name, count - 1);
    if (type->id == TYPE_NUMERIC)
        return bind_numeric(planner, name, type);
    if (type->id == TYPE_INTERVAL && interval_fields_name(modifier_at(name, 0))) {
        type->limit = modifier_at(name, 0);
        if (count == 1)
            return true;
    }
    if (type->id == TYPE_VARCHAR && count == 1 && last >= 1 && last <= MAX_VARCHAR_LENGTH) {
        type->limit = last;
        return true;
    }
    bool has_seconds =
        type->id == TYPE_TIMESTAMP || type->id == TYPE_TIMESTAMPTZ || type->id == TYPE_INTERVAL;
    if (has_seconds && count == 1U + (type->id == TYPE_INTERVAL) && last >= 0) {
        type->has_scale = true;
        type->scale = (int16_t)MIN(last, MAX_SECOND_DIGITS);
        return true;
    }
    planner_fail(planner, name->location, "invalid modifier for type %s", type_name(type->id));
    if (type->id == TYPE_VARCHAR)
        return FAIL_HINT(planner->error, "give a length from 1 to %d, or none", MAX_VARCHAR_LENGTH);
    return FAIL_HINT(planner->error, "docs/sql.md lists the types and their modifiers");
}

bool bind_type(struct planner *planner, const PgQuery__TypeName *name, struct type *type)
{
    const char *base = node_builtin_name(name->names, name->n_names);
    const struct unsupported clauses[] = {
        {name->n_array_bounds > 0, "an array type", NULL},
        {name->setof, "SETOF", NULL},
        {name->pct_type, "%TYPE", NULL},
    };
    TRY(planner_refuse_any(planner, name->location, clauses, COUNT_OF(clauses)));
    if (!base)
        return PLANNER_REFUSE(planner, name->location, "a type name with a schema");
    *type = type_of(type_by_catalog_name(base));
    if (type->id == TYPE_UNKNOWN)
        return refuse_type(planner, base, name->location);
    return name->n_typmods == 0 || bind_modifiers(planner, name, type);
}
