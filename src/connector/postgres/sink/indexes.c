#include "connector/postgres/sink/indexes.h"

#include "connector/postgres/sink/destination.h"

static bool is_on_key(const struct table_copy *copy, const struct definition_part *part)
{
    size_t separators = 0;
    for (const char *next = part->detail; *next; next++)
        separators += *next == '\1';
    bool is_same = copy->shape->key_count && separators == copy->shape->key_count + 1;
    for (size_t k = 0; is_same && k < copy->shape->key_count; k++) {
        const char *name = copy->shape->columns[copy->shape->key[k]].name;
        is_same = strstr(part->detail, session_format(copy->session, "\1%s\1", name));
    }
    return is_same;
}

static const struct definition_part *key_part(const struct table_copy *copy)
{
    for (size_t i = 0; i < copy->definition.count; i++) {
        const struct definition_part *part = &copy->definition.parts[i];
        if ((part->kind == PART_CONSTRAINT || part->kind == PART_UNIQUE_INDEX) &&
            is_on_key(copy, part))
            return part;
    }
    return NULL;
}

/* The server picks a name if the source's is taken, or belongs to a table of another name. */
static bool add_part(const struct table_copy *copy, const struct definition_part *part,
                     struct error *error)
{
    struct session *session = copy->session;
    const char *name = session_name(session, part->name);
    const char *full =
        session_format(session, "%s.%s", session_name(session, copy->name.schema), name);
    bool is_named = false;
    TRY(table_copy_is_renamed(copy) ||
        session_finds(session, "SELECT WHERE to_regclass($1) IS NULL", PARAMETERS(full), &is_named,
                      error));
    bool is_constraint = part->kind == PART_CONSTRAINT;
    const char *sql =
        is_constraint
            ? session_format(session, "ALTER TABLE %s ADD %s%s %s", copy->name.full,
                             is_named ? "CONSTRAINT " : "", is_named ? name : "", part->sql)
            : session_format(session, "CREATE %sINDEX %s ON %s %s",
                             part->kind == PART_UNIQUE_INDEX ? "UNIQUE " : "", is_named ? name : "",
                             copy->name.full, part->sql);
    const char *what = session_format(
        session, "the %s %s of %s", is_constraint ? "constraint" : "index", name, copy->name.full);
    return session_run_or_warn(session, what, sql, error);
}

bool indexes_add_key(const struct table_copy *copy, struct error *error)
{
    struct session *session = copy->session;
    struct destination table;
    TRY(destination_describe(session, copy->shape, &table, error));
    if (!table.key_count || table.has_key_index)
        return true;
    const struct definition_part *part = key_part(copy);
    if (part)
        return add_part(copy, part, error);
    return session_run_or_warn(session, session_format(session, "the key of %s", table.full),
                               session_format(session, "CREATE UNIQUE INDEX ON %s %s", table.full,
                                              destination_key_list(session, copy->shape)),
                               error);
}

bool indexes_add_others(const struct table_copy *copy, struct error *error)
{
    const struct definition_part *key = key_part(copy);
    for (size_t i = 0; i < copy->definition.count; i++) {
        const struct definition_part *part = &copy->definition.parts[i];
        bool is_wanted = part->kind == PART_CONSTRAINT || part->kind == PART_UNIQUE_INDEX ||
                         part->kind == PART_INDEX;
        TRY(!is_wanted || part == key || add_part(copy, part, error));
    }
    return true;
}
