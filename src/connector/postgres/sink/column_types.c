/* Types are compared by their spelling, since the target need not have the source's. */
#include "connector/postgres/sink/column_types.h"

#include <stdlib.h>

/* The digits after the second that a time has if its type names none. */
#define FULL_TIME_PRECISION 6

struct spelling {
    const char *name;     /* without quotes, schema and modifier */
    const char *modifier; /* what stands in the parentheses, or "" */
    bool is_array;
};

static struct spelling spelling_of(struct session *session, const char *type)
{
    struct buffer name = {0}, modifier = {0};
    bool is_quoted = false, is_in_modifier = false, is_array = false;
    for (const char *next = type; *next; next++) {
        if (*next == '"')
            is_quoted = !is_quoted;
        else if (is_quoted || !strchr("().[]", *next))
            buffer_put_byte(is_in_modifier ? &modifier : &name, *next);
        else if (*next == '.')
            name.size = 0;
        else if (*next == '(' || *next == ')')
            is_in_modifier = *next == '(';
        else
            is_array = true;
    }
    return (struct spelling){session_take(session, &name), session_take(session, &modifier),
                             is_array};
}

static bool is_named(struct spelling type, const char *name)
{
    return strcmp(type.name, name) == 0;
}

static bool is_same(struct spelling a, struct spelling b)
{
    return is_named(a, b.name) && strcmp(a.modifier, b.modifier) == 0 && a.is_array == b.is_array;
}

static bool is_integer(struct spelling type)
{
    return is_named(type, "smallint") || is_named(type, "integer") || is_named(type, "bigint");
}

static bool has_fixed_scale(struct spelling type)
{
    return is_integer(type) || (is_named(type, "numeric") && *type.modifier);
}

static long scale_of(struct spelling type)
{
    const char *comma = strchr(type.modifier, ',');
    return comma ? strtol(comma + 1, NULL, 10) : 0;
}

static long time_precision_of(struct spelling type)
{
    return *type.modifier ? strtol(type.modifier, NULL, 10) : FULL_TIME_PRECISION;
}

/* For two spellings of one type. */
static bool modifier_keeps(struct spelling target, struct spelling source)
{
    if (slice_starts_with(slice_of(target.name), slice_of("time")) || is_named(target, "interval"))
        return time_precision_of(target) >= time_precision_of(source);
    return !*target.modifier || is_same(target, source) || is_named(target, "character") ||
           is_named(target, "bit varying");
}

/* A value that is too large or too long is an error, so only what rounds or converts matters. */
static bool keeps(struct spelling target, struct spelling source)
{
    if (is_named(target, "text") || is_named(target, "character varying"))
        return !target.is_array || source.is_array;
    if (target.is_array != source.is_array)
        return false;
    if (has_fixed_scale(target))
        return has_fixed_scale(source) && scale_of(target) >= scale_of(source);
    if (is_named(target, source.name))
        return modifier_keeps(target, source);
    if (is_named(target, "double precision"))
        return is_named(source, "real") || (is_integer(source) && !is_named(source, "bigint"));
    return (is_named(target, "numeric") && is_integer(source)) ||
           (is_named(target, "json") && is_named(source, "jsonb"));
}

/* What the source's domain is made of. NULL for any other type. */
static const char *domain_base(const struct table_copy *copy, const char *type)
{
    const struct definition_part *part = table_definition_find(&copy->definition, PART_TYPE, type);
    const char *start = session_format(copy->session, "CREATE DOMAIN %s AS ", type);
    if (!part || !slice_starts_with(slice_of(part->sql), slice_of(start)))
        return NULL;
    const char *base = part->sql + strlen(start);
    const char *end = strstr(base, " COLLATE ");
    end = end ? end : strstr(base, " NOT NULL");
    return end ? session_format(copy->session, "%.*s", (int)(end - base), base) : base;
}

/* The source's type under any domain. Only the definition spells a domain as its parts do. */
static const char *source_type(const struct table_copy *copy, const struct shape_column *column)
{
    const struct definition_part *part =
        table_definition_find(&copy->definition, PART_COLUMN, column->name);
    const char *type = column->type;
    const char *base = part ? domain_base(copy, part->sql) : NULL;
    for (size_t depth = 0; base && depth < copy->definition.count; depth++) {
        type = base;
        base = domain_base(copy, type);
    }
    return type;
}

/* An extension's domain is known only by its name, and an enum refuses what it does not have. */
static bool is_harmless(struct session *session, const struct destination_column *column,
                        const char *type)
{
    struct spelling source = spelling_of(session, type);
    return column->is_enum || keeps(spelling_of(session, column->full_type), source) ||
           is_same(spelling_of(session, column->declared_type), source);
}

/* The hint mends as many columns as it has room for. */
bool column_types_check(const struct table_copy *copy, const struct destination *table,
                        size_t first, struct error *error)
{
    struct session *session = copy->session;
    const char *hint = NULL;
    for (size_t c = first; c < table->column_count; c++) {
        const struct destination_column *column = &table->columns[c];
        const char *type = source_type(copy, &copy->shape->columns[c]);
        if (is_harmless(session, column, type))
            continue;
        if (!hint)
            error_set(error, ERROR_DATA,
                      "%s: the column %s of %s is %s, which could change the source's %s values",
                      session->postgres.name, column->name, table->full, column->full_type, type);
        const char *start = hint
                                ? session_format(session, "%s,", hint)
                                : session_format(session, "run there: ALTER TABLE %s", table->full);
        const char *longer = session_format(session, "%s ALTER COLUMN %s TYPE %s USING %s::%s",
                                            start, column->name, type, column->name, type);
        if (!hint || strlen(longer) < sizeof error->hint)
            hint = longer;
    }
    TRY(!session->is_out_of_memory || FAIL_MEMORY(error));
    return !hint || FAIL_HINT(error, "%s", hint);
}
