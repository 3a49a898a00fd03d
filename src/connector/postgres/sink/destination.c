#include "connector/postgres/sink/destination.h"

#include <errno.h>

enum {
    COLUMN_NAME,
    COLUMN_IS_GENERATED,
    COLUMN_IS_FIXED,
    COLUMN_TYPE,
    COLUMN_FULL_TYPE,
    COLUMN_EQUALS,
    COLUMN_IS_COMPARABLE,
    COLUMN_DECLARED_TYPE,
    COLUMN_IS_ENUM
};

/* An extension's operator may be off the search path. */
static const char COLUMNS[] =
    "WITH RECURSIVE layers (attnum, type, modifier) AS ("
    "  SELECT attnum, atttypid, atttypmod FROM pg_attribute"
    "  WHERE attrelid = $1::regclass AND attnum > 0"
    "  UNION ALL SELECT attnum, typbasetype, typtypmod FROM layers JOIN pg_type ON oid = type"
    "  WHERE typtype = 'd')"
    "SELECT attname, attgenerated <> '', attidentity = 'a', format_type(type, -1),"
    "  format_type(type, modifier),"
    "  coalesce((SELECT format('OPERATOR(%s.=)', oprnamespace::regnamespace) FROM pg_operator"
    "    WHERE (oprname, oprleft, oprright, oprnamespace) = ('=', type, type, typnamespace)), '='),"
    "  type = 'varchar'::regtype OR typtype = 'e' OR EXISTS (SELECT FROM pg_opclass"
    "    WHERE opcintype = type AND opcdefault"
    "      AND opcmethod = (SELECT oid FROM pg_am WHERE amname = 'btree')),"
    "  format_type(atttypid, atttypmod), typtype = 'e' "
    "FROM layers JOIN pg_type ON oid = type AND typtype <> 'd'"
    "  JOIN pg_attribute a ON attrelid = $1::regclass AND a.attnum = layers.attnum";

enum {
    FACT_IS_PARTITIONED,
    FACT_HAS_KEY_INDEX,
    FACT_HAS_OTHER_UNIQUE,
    FACT_IS_REFERENCED,
    FACT_REFERS,
    FACT_HAS_TRIGGERS,
    FACT_LEAVES,
    FACT_FOLLOWERS,
    FACT_PROVISIONAL_KEY
};

static const char FACTS[] =
    "WITH tree AS (SELECT $1::regclass::oid AS id UNION SELECT relid FROM pg_partition_tree($1)),"
    "uniques AS (SELECT indrelid = $1 AND indisunique AND indimmediate AND indisvalid"
    "    AND indpred IS NULL AND indexprs IS NULL AND names @> $2 AND names <@ $2 AS is_key"
    "  FROM pg_index JOIN pg_class ON oid = indexrelid, LATERAL (SELECT array_agg(attname::text)"
    "    FROM pg_attribute WHERE attrelid = indrelid"
    "      AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])) columns (names)"
    "  WHERE indrelid IN (TABLE tree) AND (indisunique OR indisexclusion)"
    "    AND (indrelid = $1 OR NOT relispartition)),"
    "incoming AS (SELECT conrelid, confupdtype IN ('c', 'n', 'd') OR confdeltype IN ('c', 'n', 'd')"
    "  AS acts FROM pg_constraint WHERE contype = 'f' AND confrelid IN (TABLE tree))"
    "SELECT (SELECT relkind = 'p' FROM pg_class WHERE oid = $1),"
    "  EXISTS (SELECT FROM uniques WHERE is_key), EXISTS (SELECT FROM uniques WHERE NOT is_key),"
    "  EXISTS (TABLE incoming),"
    "  EXISTS (SELECT FROM pg_constraint WHERE contype = 'f' AND conrelid IN (TABLE tree)),"
    "  EXISTS (SELECT FROM pg_trigger WHERE tgrelid IN (TABLE tree) AND NOT tgisinternal"
    "    AND tgenabled::text IN ('A', $3)),"
    "  (SELECT string_agg(',' || id, '') FROM tree),"
    "  (SELECT string_agg(',' || conrelid, '') FROM incoming WHERE acts AND EXISTS ("
    "    SELECT FROM pawl.copies WHERE pipeline = $4 AND stage = 'live' AND to_regclass(target)"
    "      = coalesce(pg_partition_root(conrelid), conrelid))),"
    "  (SELECT quote_ident(conname) FROM pg_constraint WHERE conrelid = $1 AND contype = 'p'"
    "    AND obj_description(oid, 'pg_constraint') = '" PROVISIONAL_KEY_MARK "')";

static const char *keep(struct session *session, struct arena *arena, const char *text)
{
    const char *copy = arena_copy(arena, slice_of(text));
    session->is_out_of_memory |= !copy;
    return copy ? copy : "";
}

/* The key's names as an array constant, in which quotes are escaped and not doubled. */
static const char *key_array(struct session *session, const struct destination *destination)
{
    struct buffer array = {0};
    for (size_t k = 0; k < destination->key_count; k++) {
        buffer_put_string(&array, k ? ",\"" : "\"");
        for (const char *next = destination->columns[destination->key[k]].name + 1; next[1];
             next++) {
            buffer_put_string(&array, *next == '"' || *next == '\\' ? "\\" : "");
            next += *next == '"';
            buffer_put_byte(&array, *next);
        }
        buffer_put_byte(&array, '"');
    }
    return session_format(session, "{%s}", session_take(session, &array));
}

bool destination_refresh(struct session *session, struct destination *destination,
                         struct arena *arena, struct error *error)
{
    bool is_replica = destination->is_copy && session->may_be_replica;
    struct text_rows rows;
    TRY(session_rows(session, FACTS,
                     PARAMETERS(destination->into, key_array(session, destination),
                                is_replica ? "R" : "O", session->pipeline),
                     &rows, error));
    const char **facts = rows.at[0];
    const char *only = *facts[FACT_IS_PARTITIONED] == 't' ? "" : "ONLY ";
    destination->scope =
        keep(session, arena, session_format(session, "%s%s", only, destination->into));
    destination->has_key_index = *facts[FACT_HAS_KEY_INDEX] == 't';
    destination->has_other_unique = *facts[FACT_HAS_OTHER_UNIQUE] == 't';
    destination->has_foreign_keys = *facts[FACT_IS_REFERENCED] == 't' || *facts[FACT_REFERS] == 't';
    destination->is_linked = !is_replica && destination->has_foreign_keys;
    destination->is_referenced = !is_replica && *facts[FACT_IS_REFERENCED] == 't';
    destination->has_triggers = *facts[FACT_HAS_TRIGGERS] == 't';
    destination->provisional_key = keep(session, arena, facts[FACT_PROVISIONAL_KEY]);
    destination->leaves = keep(session, arena, facts[FACT_LEAVES]);
    destination->followers = is_replica ? "" : keep(session, arena, facts[FACT_FOLLOWERS]);
    return !session->is_out_of_memory || FAIL_MEMORY(error);
}

static const char **find_column(const struct text_rows *rows, const char *name)
{
    for (size_t r = 0; r < rows->count; r++) {
        if (strcmp(rows->at[r][COLUMN_NAME], name) == 0)
            return rows->at[r];
    }
    return NULL;
}

static bool refuse_column(struct session *session, const char *table,
                          const struct shape_column *column, bool is_missing, struct error *error)
{
    const char *name = session_name(session, column->name);
    if (is_missing) {
        error_set(error, ERROR_DATA, "%s: the table %s has no column %s", session->postgres.name,
                  table, name);
        return FAIL_HINT(error, "run there: ALTER TABLE %s ADD COLUMN %s %s", table, name,
                         column->type);
    }
    error_set(error, ERROR_DATA, "%s: the column %s of %s is generated, so it takes no values",
              session->postgres.name, name, table);
    return FAIL_HINT(error, "run there: ALTER TABLE %s ALTER COLUMN %s DROP EXPRESSION", table,
                     name);
}

static bool match_columns(struct session *session, const struct row_shape *shape,
                          const struct text_rows *rows, struct arena *arena,
                          struct destination *destination, struct error *error)
{
    for (size_t c = 0; c < shape->column_count; c++) {
        const char **row = find_column(rows, shape->columns[c].name);
        if (!row || *row[COLUMN_IS_GENERATED] == 't')
            return refuse_column(session, destination->full, &shape->columns[c], !row, error);
        const char *name = session_name(session, row[COLUMN_NAME]);
        destination->columns[c] = (struct destination_column){
            .name = keep(session, arena, name),
            .type = keep(session, arena, row[COLUMN_TYPE]),
            .full_type = keep(session, arena, row[COLUMN_FULL_TYPE]),
            .declared_type = keep(session, arena, row[COLUMN_DECLARED_TYPE]),
            .operand =
                keep(session, arena, session_format(session, "%s::%s", name, row[COLUMN_TYPE])),
            .equals = keep(session, arena, row[COLUMN_EQUALS]),
            .is_comparable = *row[COLUMN_IS_COMPARABLE] == 't',
            .is_enum = *row[COLUMN_IS_ENUM] == 't',
            .is_fixed = *row[COLUMN_IS_FIXED] == 't'};
    }
    if (!(destination->other_columns = ARENA_NEW(arena, const char *, rows->count)))
        return FAIL_MEMORY(error);
    for (size_t r = 0; r < rows->count; r++) {
        const char *name = rows->at[r][COLUMN_NAME];
        if (*rows->at[r][COLUMN_IS_GENERATED] == 'f' && row_shape_find(shape, name) == SIZE_MAX)
            destination->other_columns[destination->other_column_count++] =
                keep(session, arena, session_name(session, name));
    }
    return !session->is_out_of_memory || FAIL_MEMORY(error);
}

static bool describe(struct session *session, const struct row_shape *shape, const char *full,
                     const char *into, struct arena *arena, struct destination *destination,
                     struct error *error)
{
    if (shape->key_count > KEY_COLUMNS_MAX) {
        error_set(error, ERROR_DATA, "the key of %s has more than %d columns", full,
                  KEY_COLUMNS_MAX);
        return FAIL_HINT(error, "give the sink a shorter PRIMARY KEY");
    }
    *destination = (struct destination){
        .written = keep(session, arena, shape->table),
        .full = keep(session, arena, full),
        .into = keep(session, arena, into),
        .columns = ARENA_NEW(arena, struct destination_column, shape->column_count),
        .column_count = shape->column_count,
        .key_count = shape->key_count,
        .is_copy = shape->is_copy};
    if (!destination->columns)
        return FAIL_MEMORY(error);
    for (size_t k = 0; k < shape->key_count; k++)
        destination->key[k] = shape->key[k];
    struct text_rows rows;
    TRY(session_rows(session, COLUMNS, PARAMETERS(into), &rows, error) ||
        destination_explain(session, destination, error));
    TRY(match_columns(session, shape, &rows, arena, destination, error));
    struct buffer list = {0};
    for (size_t c = 0; c < shape->column_count; c++)
        buffer_printf(&list, "%s%s%s", c ? ", " : "(", destination->columns[c].name,
                      c + 1 < shape->column_count ? "" : ")");
    destination->column_list = keep(session, arena, session_take(session, &list));
    return destination_refresh(session, destination, arena, error);
}

static bool resolve(struct session *session, const struct row_shape *shape, struct table_name *name,
                    struct error *error)
{
    TRY(table_name_resolve(session, shape->table, name, error));
    if (*name->oid)
        return true;
    error_set(error, shape->is_copy ? ERROR_DAMAGED : ERROR_DATA, "%s: the table %s is gone",
              session->postgres.name, name->full);
    return FAIL_HINT(error, shape->is_copy ? "run `pawl reload TABLE --force` to copy it again"
                                           : "create it again; delivered rows are not sent twice");
}

bool destination_describe(struct session *session, const struct row_shape *shape,
                          struct destination *destination, struct error *error)
{
    struct table_name name;
    return resolve(session, shape, &name, error) &&
           describe(session, shape, name.full, name.full, &session->scratch, destination, error);
}

bool destination_find(struct session *session, const struct row_shape *shape, struct arena *arena,
                      struct destination *destination, struct error *error)
{
    struct table_name name;
    struct text_rows copies = {0};
    TRY(resolve(session, shape, &name, error));
    TRY(!shape->is_copy ||
        session_rows(session,
                     "SELECT coalesce(staging, target), stage = 'loading' FROM pawl.copies"
                     " WHERE pipeline = $1 AND target = $2",
                     PARAMETERS(session->pipeline, name.full), &copies, error));
    TRY(describe(session, shape, name.full, copies.count ? copies.at[0][0] : name.full, arena,
                 destination, error));
    destination->is_loading = copies.count && *copies.at[0][1] == 't';
    return true;
}

bool destination_has_rows(struct session *session, const struct destination *destination,
                          bool *has_rows, struct error *error)
{
    const char *sql = session_format(session, "SELECT FROM %s LIMIT 1", destination->scope);
    return session_finds(session, sql, NULL, has_rows, error) ||
           destination_explain(session, destination, error);
}

bool destination_refuse_rows(const struct session *session, const struct destination *destination,
                             struct error *error)
{
    error_set(error, ERROR_DAMAGED, "%s: the table %s already has rows", session->postgres.name,
              destination->full);
    error->system_code = ENOTEMPTY;
    return FAIL_HINT(error, "run `pawl reload TABLE --force` to replace them with the source's");
}

bool destination_explain(const struct session *session, const struct destination *destination,
                         struct error *error)
{
    if (error->kind != ERROR_DATA)
        return false;
    const char *table = destination->full;
    if (strstr(error->message, "row-level security"))
        error_set_hint(error, "connect as the table's owner, or run: ALTER ROLE %s BYPASSRLS",
                       session->role);
    else if (session_failed_with(session, "42501"))
        error_set_hint(error,
                       "see that the role may use the schema, and run: GRANT SELECT, INSERT, "
                       "UPDATE, DELETE ON %s TO %s",
                       table, session->role);
    else if (session_failed_with(session, "22P02") && strstr(error->message, " enum "))
        error_set_hint(error, "add the label in the target too, with ALTER TYPE ... ADD VALUE; "
                              "delivery then goes on by itself");
    else if (session_failed_with(session, "22") || session_failed_with(session, "23"))
        error_set_hint(error, "change the table in the target so that it takes the row; delivery "
                              "then goes on by itself");
    return FAIL_AT(error, "cannot write to %s", table);
}

const char *destination_key_list(struct session *session, const struct row_shape *shape)
{
    struct buffer list = {0};
    for (size_t k = 0; k < shape->key_count; k++) {
        buffer_put_string(&list, k ? ", " : "");
        postgres_put_name(shape->columns[shape->key[k]].name, &list);
    }
    return session_format(session, "(%s)", session_take(session, &list));
}
