#include "connector/postgres/sink/staging.h"

#include "base/hash.h"
#include "connector/postgres/sink/foreign_keys.h"
#include "connector/postgres/sink/statement.h"

#include <inttypes.h>

const char *staging_name(const struct table_copy *copy)
{
    uint64_t hash = hash_seeded(slice_of(copy->name.full), copy->session->config->owner.pipeline);
    return session_format(copy->session, "pawl.staging_%016" PRIx64, hash);
}

/* The table's columns, each after this prefix. */
static const char *columns_of(struct session *session, const struct destination *table,
                              const char *prefix)
{
    struct buffer list = {0};
    for (size_t c = 0; c < table->column_count; c++)
        buffer_printf(&list, "%s%s%s", c ? ", " : "", prefix, table->columns[c].name);
    return session_take(session, &list);
}

bool staging_create(const struct table_copy *copy, struct error *error)
{
    struct session *session = copy->session;
    struct destination table;
    TRY(destination_describe(session, copy->shape, &table, error));
    const char *sql =
        session_format(session, "CREATE TABLE %s AS SELECT %s FROM %s WITH NO DATA",
                       staging_name(copy), columns_of(session, &table, ""), table.full);
    return session_run(session, sql, NULL, error) || destination_explain(session, &table, error);
}

bool staging_add_key(const struct table_copy *copy, struct error *error)
{
    struct session *session = copy->session;
    return !copy->shape->key_count ||
           session_run(session,
                       session_format(session, "ALTER TABLE %s ADD PRIMARY KEY %s",
                                      staging_name(copy),
                                      destination_key_list(session, copy->shape)),
                       NULL, error);
}

/* A staging table has just the shape's columns and key. */
static bool describe_target(struct session *session, const char *target, const char *staging,
                            struct destination *table, struct error *error)
{
    struct text_rows rows;
    TRY(session_rows(session,
                     "SELECT attname, attnum = ANY (indkey), format_type(atttypid, atttypmod)"
                     " FROM pg_attribute LEFT JOIN pg_index ON indrelid = attrelid AND indisprimary"
                     " WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped",
                     PARAMETERS(staging), &rows, error));
    struct row_shape shape = {.table = target,
                              .is_copy = true,
                              .columns =
                                  ARENA_NEW(&session->scratch, struct shape_column, rows.count),
                              .column_count = rows.count,
                              .key = ARENA_NEW(&session->scratch, size_t, rows.count)};
    if (!shape.columns || !shape.key)
        return FAIL_MEMORY(error);
    for (size_t c = 0; c < rows.count; c++) {
        shape.columns[c] = (struct shape_column){.name = rows.at[c][0], .type = rows.at[c][2]};
        if (*rows.at[c][1] == 't')
            shape.key[shape.key_count++] = c;
    }
    return destination_describe(session, &shape, table, error);
}

static const char *images_agree(struct session *session, const struct destination *table)
{
    return session_format(session, "ROW(%s)::text COLLATE \"C\" = ROW(%s)::text",
                          columns_of(session, table, "t."), columns_of(session, table, "s."));
}

/* The condition under which the row `t` stays, to become the staged row `s`. */
static const char *stays(struct session *session, const struct destination *table,
                         bool is_replacing)
{
    if (!table->key_count)
        return "false";
    struct buffer condition = {0};
    for (size_t k = 0; k < table->key_count; k++) {
        const struct destination_column *column = &table->columns[table->key[k]];
        buffer_printf(&condition, "%st.%s %s s.%s", k ? " AND " : "", column->operand,
                      column->equals, column->operand);
    }
    for (size_t c = 0; c < table->column_count; c++) {
        const char *name = table->columns[c].name;
        if (table->columns[c].is_fixed)
            buffer_printf(&condition, " AND t.%s = s.%s", name, name);
    }
    /* IS TRUE keeps the images, which are dear, out of the join's hash. */
    if (is_replacing)
        buffer_printf(&condition, " AND (%s) IS TRUE", images_agree(session, table));
    return session_take(session, &condition);
}

static const char *update_of(struct session *session, const struct destination *table,
                             const char *staging, const char *condition, size_t id)
{
    struct buffer assignments = {0};
    for (size_t c = 0; c < table->column_count; c++) {
        const char *name = table->columns[c].name;
        if (!table->columns[c].is_fixed)
            buffer_printf(&assignments, "%s%s = s.%s", assignments.size ? ", " : "", name, name);
    }
    const char *list = session_take(session, &assignments);
    if (!*list)
        return NULL;
    return session_format(session,
                          "UPDATE %s t SET %s FROM %s s WHERE %s AND NOT %s"
                          " AND (SELECT count(*) FROM gone%zu) >= 0 RETURNING 1",
                          table->scope, list, staging, condition, images_agree(session, table), id);
}

/* Rows that are right already are left alone. */
static void put_merge(struct session *session, const struct destination *table, const char *staging,
                      struct statement *statement)
{
    size_t id = statement_part(statement);
    bool is_replacing = !table->key_count || (table->has_other_unique && !table->is_referenced &&
                                              !table->other_column_count);
    const char *condition = stays(session, table, is_replacing);
    const char *update = is_replacing ? NULL : update_of(session, table, staging, condition, id);
    const char *touched = session_format(
        session, "(SELECT count(*) FROM gone%zu) + (SELECT count(*) FROM changed%zu)", id, id);
    buffer_printf(&statement->sql,
                  "gone%zu AS (DELETE FROM %s t WHERE NOT EXISTS (SELECT FROM %s s WHERE %s)"
                  " RETURNING 1), changed%zu AS (%s),",
                  id, table->scope, staging, condition, id, update ? update : "SELECT WHERE false");
    buffer_printf(&statement->sql,
                  "added%zu AS (INSERT INTO %s %s OVERRIDING SYSTEM VALUE SELECT %s FROM %s s"
                  " WHERE NOT EXISTS (SELECT FROM %s t WHERE %s) AND %s >= 0),",
                  id, table->into, table->column_list, columns_of(session, table, "s."), staging,
                  table->scope, condition, touched);
    statement_end_part(statement, table, touched, "0");
}

static bool merge_alone(struct session *session, const struct destination *table,
                        const char *staging, struct error *error)
{
    struct statement statement = {0};
    put_merge(session, table, staging, &statement);
    bool ok = statement_run(session, &statement, error);
    statement_free(&statement);
    return ok;
}

/* Tables that foreign keys link must change in one statement. */
static bool merge_all(struct session *session, const struct text_rows *staged,
                      struct statement *linked, struct error *error)
{
    for (size_t i = 0; i < staged->count; i++) {
        const char *target = staged->at[i][0], *staging = staged->at[i][1];
        struct destination *table = ARENA_NEW(&session->scratch, struct destination, 1);
        TRY((table || FAIL_MEMORY(error)) &&
            describe_target(session, target, staging, table, error));
        if (table->is_linked)
            put_merge(session, table, staging, linked);
        else
            TRY(merge_alone(session, table, staging, error));
    }
    return statement_run(session, linked, error) ||
           (error->kind == ERROR_DATA && session_failed_with(session, "23") &&
            session_hint_at_replica(session, error));
}

/* Old rows can be in the way of new ones only where there are any. */
static bool clear_the_way(struct session *session, const char *target, struct error *error)
{
    bool has_rows, has_set_aside = false;
    TRY(session_finds(session, session_format(session, "SELECT FROM %s LIMIT 1", target), NULL,
                      &has_rows, error));
    return !has_rows || foreign_keys_set_aside(session, target, &has_set_aside, error);
}

/* The lock lets readers in, and keeps writers out until the rows have moved. */
static bool require_empty(struct session *session, const char *target, const char *staging,
                          struct error *error)
{
    struct destination table;
    TRY(describe_target(session, target, staging, &table, error));
    const char *sql = session_format(session, "LOCK %s IN SHARE ROW EXCLUSIVE MODE", table.scope);
    TRY(session_run(session, sql, NULL, error) || destination_explain(session, &table, error));
    bool has_rows;
    TRY(destination_has_rows(session, &table, &has_rows, error));
    return !has_rows || destination_refuse_rows(session, &table, error);
}

/* Gives the statements that drop each NOT VALID constraint of a table and add it again. A foreign
 * key does not fire for a replica, and takes a privilege to add. */
static const char UNVALIDATED[] =
    "SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),"
    "  format('ALTER TABLE %1$s ADD CONSTRAINT %2$I %3$s;"
    "    COMMENT ON CONSTRAINT %2$I ON %1$s IS %4$L;', conrelid::regclass, conname,"
    "    pg_get_constraintdef(oid), obj_description(oid, 'pg_constraint')) "
    "FROM pg_constraint WHERE conrelid = $1::regclass AND NOT convalidated AND coninhcount = 0"
    "  AND CASE contype WHEN 'f' THEN NOT $2 AND has_table_privilege(confrelid, 'REFERENCES')"
    "      ELSE true END";

static bool find_unvalidated(struct session *session, const char *target, struct text_rows *rows,
                             struct error *error)
{
    return session_rows(session, UNVALIDATED,
                        PARAMETERS(target, session->may_be_replica ? "t" : "f"), rows, error);
}

bool staging_is_needed(struct session *session, const struct destination *table, bool *is_needed,
                       struct error *error)
{
    struct text_rows unvalidated;
    TRY(find_unvalidated(session, table->full, &unvalidated, error));
    *is_needed = unvalidated.count || table->has_other_unique || table->has_foreign_keys;
    return true;
}

/* The source may have rows that are older than such a constraint and break it. Extends `restoring`
 * with the statements that bring back what the role could drop. */
static bool set_unvalidated_aside(struct session *session, const char *target,
                                  const char **restoring, struct error *error)
{
    struct text_rows constraints;
    TRY(find_unvalidated(session, target, &constraints, error));
    for (size_t i = 0; i < constraints.count; i++) {
        bool is_dropped;
        TRY(session_attempt(session, constraints.at[i][0], &is_dropped, error));
        if (is_dropped)
            *restoring = session_format(session, "%s%s", *restoring, constraints.at[i][1]);
    }
    return true;
}

bool staging_move_into_place(struct session *session, const struct text_rows *staged,
                             struct error *error)
{
    for (size_t i = 0; i < staged->count; i++)
        TRY(*staged->at[i][2] == 't' ||
            require_empty(session, staged->at[i][0], staged->at[i][1], error));
    for (size_t i = 0; !session->may_be_replica && i < staged->count; i++)
        TRY(clear_the_way(session, staged->at[i][0], error));
    const char *restoring = "";
    for (size_t i = 0; i < staged->count; i++)
        TRY(set_unvalidated_aside(session, staged->at[i][0], &restoring, error));
    /* A table that looks empty to the planner would be read again for each row that it gets. */
    struct statement linked = {0};
    bool ok =
        session_run(session, "SET LOCAL enable_nestloop = off", NULL, error) &&
        merge_all(session, staged, &linked, error) &&
        session_run(session, "RESET enable_nestloop; SET CONSTRAINTS ALL IMMEDIATE", NULL, error) &&
        (!*restoring || session_run(session, restoring, NULL, error));
    statement_free(&linked);
    for (size_t i = 0; ok && i < staged->count; i++)
        ok = session_run(session, session_format(session, "DROP TABLE %s", staged->at[i][1]), NULL,
                         error);
    return ok;
}
