#include "connector/postgres/sink/schema.h"

#include "connector/postgres/sink/destination.h"
#include "connector/postgres/sink/prerequisites.h"

bool schema_explain(struct session *session, const struct table_name *name, struct error *error)
{
    if (error->kind != ERROR_DATA)
        return false;
    if (session_failed_with(session, "42501") && !*name->oid)
        error_set_hint(error, "run there: GRANT USAGE, CREATE ON SCHEMA %s TO %s",
                       session_name(session, name->schema), session->role);
    else if (session_failed_with(session, "42501"))
        error_set_hint(error, "add the column yourself, or run there: ALTER TABLE %s OWNER TO %s",
                       name->full, session->role);
    else if (session_failed_with(session, "42704") || session_failed_with(session, "3F000"))
        error_set_hint(error,
                       "create the type, or the extension that has it, in the target and "
                       "in the same schema; for a table's row type, create that table, with the "
                       "source's columns; delivery then goes on by itself");
    return FAIL_AT(error, "cannot %s %s", *name->oid ? "add a column to" : "create", name->full);
}

/* The definition may have been read a little before or after the shape, which has the last word. */
struct new_column {
    const char *name, *quoted;
    const char *declaration;                 /* its name, type and collation */
    const struct shape_column *copied;       /* NULL if it is generated */
    const struct definition_part *generated; /* or NULL */
    bool not_null;
};

struct column_list {
    struct new_column *columns;
    size_t count;
};

static const char *column_phrase(const struct table_copy *copy, const char *what,
                                 const struct new_column *column)
{
    return session_format(copy->session, "%s %s of %s", what, column->quoted, copy->name.full);
}

static bool add_collation(const struct table_copy *copy, const char *collation,
                          struct new_column *column, struct error *error)
{
    struct session *session = copy->session;
    bool exists;
    TRY(session_finds(session, "SELECT WHERE to_regcollation($1) IS NOT NULL",
                      PARAMETERS(collation), &exists, error));
    if (exists) {
        column->declaration =
            session_format(session, "%s COLLATE %s", column->declaration, collation);
        return true;
    }
    error_set(error, ERROR_DATA, "%s is left out: %s has no collation %s",
              column_phrase(copy, "the collation of the column", column), session->postgres.name,
              collation);
    error_set_hint(error, "the column sorts by the target's default; ALTER TABLE can change that");
    session_warn(session, error);
    return true;
}

static bool list_column(const struct table_copy *copy, const char *name, const char *type,
                        const char *collation, struct column_list *list, struct error *error)
{
    const struct table_definition *definition = &copy->definition;
    size_t place = row_shape_find(copy->shape, name);
    struct new_column column = {.name = name,
                                .quoted = session_name(copy->session, name),
                                .copied = place == SIZE_MAX ? NULL : &copy->shape->columns[place],
                                .not_null = table_definition_find(definition, PART_NOT_NULL, name)};
    if (!column.copied &&
        !(column.generated = table_definition_find(definition, PART_GENERATED, name)))
        return true;
    column.declaration = session_format(copy->session, "%s %s", column.quoted, type);
    TRY(!*collation || add_collation(copy, collation, &column, error));
    list->columns[list->count++] = column;
    return true;
}

static bool list_columns(const struct table_copy *copy, struct column_list *list,
                         struct error *error)
{
    const struct table_definition *definition = &copy->definition;
    size_t room = definition->count + copy->shape->column_count;
    *list = (struct column_list){ARENA_NEW(&copy->session->scratch, struct new_column, room), 0};
    if (!list->columns)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < definition->count; i++) {
        const struct definition_part *part = &definition->parts[i];
        TRY(part->kind != PART_COLUMN ||
            list_column(copy, part->name, part->sql, part->detail, list, error));
    }
    for (size_t c = 0; c < copy->shape->column_count; c++) {
        const struct shape_column *column = &copy->shape->columns[c];
        TRY(table_definition_find(definition, PART_COLUMN, column->name) ||
            list_column(copy, column->name, column->type, "", list, error));
    }
    return true;
}

static const char *whole_declaration(struct session *session, const struct new_column *column)
{
    const char *not_null = column->not_null ? " NOT NULL" : "";
    if (!column->generated)
        return session_format(session, "%s%s", column->declaration, not_null);
    bool has_virtual = PQserverVersion(session->postgres.raw) >= 180000;
    return session_format(session, "%s%s GENERATED ALWAYS AS (%s) %s", column->declaration,
                          not_null, column->generated->sql,
                          has_virtual ? column->generated->detail : "STORED");
}

static const char *creation(const struct table_copy *copy, const struct column_list *list,
                            bool with_generated, bool with_partitions)
{
    struct buffer sql = {0};
    buffer_printf(&sql, "CREATE TABLE %s (", copy->name.full);
    for (size_t c = 0, written = 0; c < list->count; c++) {
        if (with_generated || !list->columns[c].generated)
            buffer_printf(&sql, "%s%s", written++ ? ", " : "",
                          whole_declaration(copy->session, &list->columns[c]));
    }
    buffer_printf(&sql, ") %s", with_partitions ? copy->definition.parts[0].sql : "");
    for (size_t i = 0; with_partitions && i < copy->definition.count; i++) {
        const struct definition_part *part = &copy->definition.parts[i];
        if (part->kind == PART_PARTITION)
            buffer_printf(&sql, "; CREATE TABLE %s PARTITION OF %s %s", part->name, part->detail,
                          part->sql);
    }
    return session_take(copy->session, &sql);
}

static bool try_creation(const struct table_copy *copy, const struct column_list *list,
                         bool with_partitions, bool *has_generated, bool *is_done,
                         struct error *error)
{
    TRY(session_attempt(copy->session, creation(copy, list, true, with_partitions), is_done,
                        error));
    *has_generated = *is_done;
    return *is_done || session_attempt(copy->session, creation(copy, list, false, with_partitions),
                                       is_done, error);
}

static bool create_table(const struct table_copy *copy, const struct column_list *list,
                         bool *has_generated, struct error *error)
{
    bool is_partitioned = *copy->definition.parts[0].sql && !table_copy_is_renamed(copy);
    bool is_done = false;
    for (size_t i = 0; is_partitioned && i < copy->definition.count; i++) {
        const struct definition_part *part = &copy->definition.parts[i];
        TRY(part->kind != PART_PARTITION ||
            prerequisites_create_schema(copy->session, part->schema, error));
    }
    struct error refusal;
    if (is_partitioned) {
        TRY(try_creation(copy, list, true, has_generated, &is_done, error));
        if (is_done)
            return true;
        refusal = *error;
    }
    TRY(try_creation(copy, list, false, has_generated, &is_done, error));
    TRY(is_done || schema_explain(copy->session, &copy->name, error));
    if (is_partitioned) {
        error_set_place(&refusal, "the partitions of %s are left out", copy->name.full);
        error_set_hint(&refusal, "all its rows go into one plain table");
        session_warn(copy->session, &refusal);
    }
    return true;
}

static bool alter_column(const struct table_copy *copy, const struct new_column *column,
                         const char *what, const char *action, struct error *error)
{
    const char *sql = session_format(copy->session, "ALTER TABLE %s ALTER COLUMN %s %s",
                                     copy->name.full, column->quoted, action);
    return session_run_or_warn(copy->session, column_phrase(copy, what, column), sql, error);
}

static bool add_identity(const struct table_copy *copy, const struct new_column *column,
                         const struct definition_part *identity, struct error *error)
{
    struct session *session = copy->session;
    bool is_named = false;
    TRY(table_copy_is_renamed(copy) ||
        session_finds(session, "SELECT WHERE to_regclass($1) IS NULL", PARAMETERS(identity->detail),
                      &is_named, error));
    const char *action =
        session_format(session, "ADD %s%s%s)", identity->sql, is_named ? " SEQUENCE NAME " : "",
                       is_named ? identity->detail : "");
    return alter_column(copy, column, "the identity of the column", action, error);
}

/* Gives a new column its default, its identity and its sequence. */
static bool finish_column(const struct table_copy *copy, const struct new_column *column,
                          struct error *error)
{
    struct session *session = copy->session;
    for (size_t i = 0; i < copy->definition.count; i++) {
        const struct definition_part *part = &copy->definition.parts[i];
        if (strcmp(part->kind == PART_SEQUENCE ? part->detail : part->name, column->name) != 0)
            continue;
        TRY(part->kind != PART_DEFAULT ||
            alter_column(copy, column, "the default of the column",
                         session_format(session, "SET DEFAULT %s", part->sql), error));
        TRY(part->kind != PART_IDENTITY || add_identity(copy, column, part, error));
        bool is_owned;
        if (part->kind == PART_SEQUENCE && !table_copy_is_renamed(copy))
            TRY(session_attempt(session,
                                session_format(session, "ALTER SEQUENCE %s OWNED BY %s.%s",
                                               part->name, copy->name.full, column->quoted),
                                &is_owned, error));
    }
    return true;
}

static bool add_generated(const struct table_copy *copy, const struct new_column *column,
                          struct error *error)
{
    const char *sql = session_format(copy->session, "ALTER TABLE %s ADD COLUMN %s", copy->name.full,
                                     whole_declaration(copy->session, column));
    return session_run_or_warn(copy->session, column_phrase(copy, "the generated column", column),
                               sql, error);
}

bool schema_create_copy(const struct table_copy *copy, struct error *error)
{
    struct column_list list;
    bool has_generated;
    TRY(prerequisites_create_schema(copy->session, copy->name.schema, error) &&
        prerequisites_create(copy->session, &copy->definition, error) &&
        list_columns(copy, &list, error) && create_table(copy, &list, &has_generated, error));
    for (size_t c = 0; c < list.count; c++) {
        const struct new_column *column = &list.columns[c];
        TRY(column->generated ? has_generated || add_generated(copy, column, error)
                              : finish_column(copy, column, error));
    }
    return true;
}

static const char *fill_of(struct session *session, const struct shape_column *column)
{
    return column->fill.kind == CELL_TEXT ? session_literal(session, column->fill.text) : "NULL";
}

/* A default that is there for a moment fills the old rows without a rewrite. Without a value, they
 * get the default of the column's domain. */
static bool try_column(struct session *session, const char *table, const struct new_column *column,
                       const char *value, bool *is_done, struct error *error)
{
    const char *sql = session_format(
        session, "ALTER TABLE %s ADD COLUMN %s%s%s; ALTER TABLE %s ALTER %s DROP DEFAULT", table,
        column->declaration, value ? " DEFAULT " : "", value ? value : "", table, column->quoted);
    return session_attempt(session, sql, is_done, error);
}

/* A domain may refuse NULL. Rows that are about to be replaced can do with any value. */
static bool add_with_any_value(const struct table_copy *copy, const char *table,
                               const struct new_column *column, struct error *error)
{
    const struct definition_part *own =
        table_definition_find(&copy->definition, PART_DEFAULT, column->name);
    bool is_done;
    TRY(try_column(copy->session, table, column, own ? own->sql : NULL, &is_done, error));
    if (is_done)
        return true;
    error_set_hint(error,
                   "the old rows need a value; run there: ALTER TABLE %s ADD COLUMN %s DEFAULT ...",
                   table, column->declaration);
    return schema_explain(copy->session, &copy->name, error);
}

static bool add_column(const struct table_copy *copy, const char *table, bool is_staging,
                       const struct new_column *column, struct error *error)
{
    struct session *session = copy->session;
    bool is_done;
    TRY(try_column(session, table, column, fill_of(session, column->copied), &is_done, error));
    if (!is_done && copy->replaces_rows && session_failed_with(session, "23"))
        TRY(add_with_any_value(copy, table, column, error));
    else if (!is_done)
        return schema_explain(session, &copy->name, error);
    if (is_staging)
        return true;
    return (!column->not_null ||
            alter_column(copy, column, "NOT NULL on the column", "SET NOT NULL", error)) &&
           finish_column(copy, column, error);
}

static bool has_name(const struct text_rows *names, const char *name)
{
    bool found = false;
    for (size_t i = 0; !found && i < names->count; i++)
        found = strcmp(names->at[i][0], name) == 0;
    return found;
}

bool schema_add_columns(const struct table_copy *copy, const char *table, bool is_staging,
                        struct error *error)
{
    struct text_rows names;
    TRY(session_rows(copy->session,
                     "SELECT attname FROM pg_attribute WHERE attrelid = $1::regclass",
                     PARAMETERS(table), &names, error));
    bool lacks_any = false;
    for (size_t c = 0; c < copy->shape->column_count; c++)
        lacks_any |= !has_name(&names, copy->shape->columns[c].name);
    if (!lacks_any)
        return true;
    struct column_list list;
    TRY(prerequisites_create(copy->session, &copy->definition, error) &&
        list_columns(copy, &list, error));
    /* A generated column that stands before all new ones was left out earlier. */
    bool is_among_new = false;
    for (size_t c = 0; c < list.count; c++) {
        const struct new_column *column = &list.columns[c];
        if (has_name(&names, column->name))
            continue;
        is_among_new |= !column->generated;
        TRY(column->generated ? is_staging || !is_among_new || add_generated(copy, column, error)
                              : add_column(copy, table, is_staging, column, error));
    }
    return true;
}

/* Rows that have the value already, as from the same default, are not written. */
static bool fill_column(const struct table_copy *copy, const char *scope,
                        const struct shape_column *column, struct error *error)
{
    struct session *session = copy->session;
    const char *name = session_name(session, column->name), *fill = fill_of(session, column);
    const char *sql = session_format(
        session, "UPDATE %s SET %s = %s WHERE %s::text COLLATE \"C\" IS DISTINCT FROM %s", scope,
        name, fill, name, fill);
    return session_run(session, sql, NULL, error) ||
           destination_explain(session, &(struct destination){.full = copy->name.full}, error);
}

bool schema_fill_early_columns(const struct table_copy *copy, size_t first, struct error *error)
{
    struct text_rows names;
    TRY(session_rows(copy->session,
                     "SELECT attname, CASE relkind WHEN 'p' THEN '' ELSE 'ONLY ' END || $2"
                     " FROM pg_attribute JOIN pg_class ON oid = attrelid"
                     " WHERE attrelid = $1::oid AND attgenerated = ''",
                     PARAMETERS(copy->name.oid, copy->name.full), &names, error));
    for (size_t c = first; c < copy->shape->column_count; c++) {
        const struct shape_column *column = &copy->shape->columns[c];
        TRY(!has_name(&names, column->name) || fill_column(copy, names.at[0][1], column, error));
    }
    return true;
}
