#include "connector/postgres/sink/result_table.h"

#include "connector/postgres/sink/prerequisites.h"
#include "connector/postgres/sink/schema.h"

static bool mark_key(struct session *session, const struct row_shape *shape, const char *table,
                     struct error *error)
{
    bool is_nullable = false;
    for (size_t k = 0; k < shape->key_count; k++)
        is_nullable |= !shape->columns[shape->key[k]].not_null;
    if (!is_nullable)
        return true;
    struct text_rows keys;
    TRY(session_rows(session,
                     "SELECT quote_ident(conname) FROM pg_constraint"
                     " WHERE conrelid = $1::regclass AND contype = 'p'",
                     PARAMETERS(table), &keys, error));
    return session_run(
        session,
        session_format(session, "COMMENT ON CONSTRAINT %s ON %s IS '" PROVISIONAL_KEY_MARK "'",
                       keys.at[0][0], table),
        NULL, error);
}

bool result_table_create(struct session *session, const struct row_shape *shape,
                         struct error *error)
{
    struct table_name name;
    TRY(table_name_resolve(session, shape->table, &name, error));
    if (*name.oid) {
        struct destination checked;
        return destination_describe(session, shape, &checked, error);
    }
    struct buffer list = {0};
    for (size_t c = 0; c < shape->column_count; c++)
        buffer_printf(&list, "%s%s %s%s", c ? ", " : "",
                      session_name(session, shape->columns[c].name), shape->columns[c].type,
                      shape->columns[c].not_null ? " NOT NULL" : "");
    if (shape->key_count)
        buffer_printf(&list, ", PRIMARY KEY %s", destination_key_list(session, shape));
    const char *sql =
        session_format(session, "CREATE TABLE %s (%s)", name.full, session_take(session, &list));
    TRY(prerequisites_create_schema(session, name.schema, error));
    TRY(session_run(session, sql, NULL, error) || schema_explain(session, &name, error));
    return mark_key(session, shape, name.full, error);
}

static bool has_null_key(const struct row_shape *shape, const struct cell *cells)
{
    bool found = false;
    for (size_t k = 0; k < shape->key_count; k++)
        found |= cells[shape->key[k]].kind == CELL_NULL;
    return found;
}

bool result_table_find_null_key(struct session *session, const struct row_shape *shape,
                                const struct event *event, bool *is_found, struct error *error)
{
    *is_found = false;
    bool is_lines = event->kind == EVENT_LINES;
    if (!event->body.size || (is_lines && !memmem(event->body.data, event->body.size, "\\N", 2)))
        return true;
    arena_reset(&session->scratch);
    struct cell *cells = ARENA_NEW(&session->scratch, struct cell, shape->column_count);
    if (!cells)
        return FAIL_MEMORY(error);
    struct reader lines = reader_of(event->body);
    do {
        TRY(is_lines ? cells_of_line(&lines, cells, shape->column_count, &session->scratch, error)
                     : cells_of_row(event->body, cells, shape->column_count, error));
        *is_found = has_null_key(shape, cells);
    } while (is_lines && !*is_found && reader_left(&lines));
    return true;
}

/* PostgreSQL 14 cannot treat NULLs as equal, but the sink never writes a key twice anyway. */
bool result_table_allow_null_keys(struct session *session, const struct row_shape *shape,
                                  struct destination *table, struct error *error)
{
    struct buffer sql = {0};
    buffer_printf(&sql, "ALTER TABLE %s DROP CONSTRAINT %s, ADD UNIQUE %s %s", table->full,
                  table->provisional_key,
                  PQserverVersion(session->postgres.raw) < 150000 ? "" : "NULLS NOT DISTINCT",
                  destination_key_list(session, shape));
    for (size_t k = 0; k < shape->key_count; k++) {
        if (!shape->columns[shape->key[k]].not_null)
            buffer_printf(&sql, "; ALTER TABLE %s ALTER %s DROP NOT NULL", table->full,
                          table->columns[shape->key[k]].name);
    }
    table->provisional_key = "";
    if (session_run(session, session_take(session, &sql), NULL, error))
        return true;
    if (error->kind == ERROR_DATA)
        error_set_hint(error, "replace its PRIMARY KEY by a UNIQUE constraint yourself, and drop "
                              "NOT NULL from those columns");
    return FAIL_AT(error, "cannot let %s take a NULL in its key", table->full);
}
