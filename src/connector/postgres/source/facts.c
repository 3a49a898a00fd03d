#include "connector/postgres/source/facts.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* pg_partition_tree would lock the partitions. Attaching one again changes its `attachment`. */
#define WITH_TREE                                                                                  \
    "WITH RECURSIVE tree(oid, attachment) AS (SELECT $1::oid, 0::bigint UNION ALL"                 \
    " SELECT inhrelid, attachment + i.xmin::text::bigint FROM tree"                                \
    " JOIN pg_class p ON p.oid = tree.oid AND p.relkind = 'p'"                                     \
    " JOIN pg_inherits i ON inhparent = p.oid),"                                                   \
    " keys AS (SELECT i.indrelid, (i.indkey::int2[])[0:i.indnkeyatts - 1] AS columns"              \
    " FROM tree JOIN pg_class c USING (oid) JOIN pg_index i ON i.indrelid = c.oid"                 \
    " WHERE i.indimmediate AND i.indisvalid"                                                       \
    " AND CASE c.relreplident WHEN 'i' THEN i.indisreplident ELSE i.indisprimary END"              \
    " AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> ''"      \
    "  AND attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1]))) "

/* A later partition is published with its root, and has a replica identity only if that has a
 * primary key. Without one, the application could not update it, so the partitions are published
 * one by one. */
static const char TABLE_SQL[] = WITH_TREE
    ", members AS (SELECT m.oid, m.relkind, r.oid AS entry FROM tree JOIN pg_class m USING (oid)"
    "  LEFT JOIN pg_publication_rel r ON r.prrelid = m.oid"
    "  AND r.prpubid = (SELECT oid FROM pg_publication WHERE pubname = $2))"
    " SELECT format('%I.%I', n.nspname, c.relname), (SELECT sum(entry::bigint) FROM members),"
    " CASE WHEN EXISTS (SELECT FROM members WHERE oid = $1 AND entry IS NOT NULL) THEN NULL"
    "  WHEN c.relreplident <> 'i' AND EXISTS (SELECT FROM keys WHERE indrelid = $1)"
    "  AND NOT EXISTS (SELECT FROM members WHERE entry IS NOT NULL) THEN 'ONLY ' || c.oid::regclass"
    "  ELSE (SELECT string_agg('ONLY ' || oid::regclass, ', ') FROM members"
    "  WHERE relkind <> 'p' AND entry IS NULL) END,"
    " CASE WHEN NOT has_schema_privilege(n.oid, 'USAGE')"
    "  THEN format('GRANT USAGE ON SCHEMA %I TO %I;', n.nspname, current_user) END,"
    " CASE WHEN NOT pg_has_role(c.relowner, 'USAGE') THEN"
    "  CASE WHEN (SELECT rolsuper FROM pg_roles WHERE oid = c.relowner)"
    "  THEN format('ALTER TABLE %I.%I OWNER TO %I;', n.nspname, c.relname, current_user)"
    "  ELSE format('GRANT %s TO %I;', c.relowner::regrole, current_user) END END,"
    " CASE WHEN NOT has_table_privilege(c.oid, 'SELECT')"
    "  THEN format('GRANT SELECT ON %I.%I TO %I;', n.nspname, c.relname, current_user) END,"
    " CASE WHEN row_security_active(c.oid)"
    "  THEN format('ALTER ROLE %I BYPASSRLS;', current_user) END"
    " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = $1";

static const char *const TABLE_DEFECTS[] = {
    "is in a schema that this role may not use",
    "can be published only by its owner",
    "may not be read by this role",
    "has row security, which would hide rows from this role",
};

/* A row that is older than a column has the column's missing value, which only leaves keep. */
static const char COLUMNS_SQL[] =
    WITH_TREE "SELECT a.attname, format_type(a.atttypid, a.atttypmod), a.attnotnull,"
              " (SELECT array_to_string(m.attmissingval, '') FROM tree JOIN pg_attribute m"
              "  ON m.attrelid = tree.oid AND m.attname = a.attname AND m.atthasmissing LIMIT 1),"
              " a.attnum, a.atttypid, a.atttypmod,"
              " (SELECT array_position(columns, a.attnum) FROM keys WHERE indrelid = $1), a.xmin"
              " FROM pg_attribute a WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped"
              " AND a.attgenerated = '' ORDER BY a.attnum";

/* Once a table is published, its updates and deletes fail unless it has a replica identity. */
static const char LEAVES_SQL[] = WITH_TREE
    ", key_names AS (SELECT indrelid, array_agg(attname ORDER BY attname) AS names FROM keys"
    "  JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (columns) GROUP BY indrelid)"
    " SELECT c.oid, c.relfilenode, greatest(c.reltuples, 0)::bigint,"
    " format('%I.%I', n.nspname, c.relname), attachment, c.relkind <> 'r', c.relpersistence <> 'p',"
    " c.relreplident = 'n' AND own.names = root.names,"
    " c.relreplident <> 'f' AND (own.names = root.names) IS NOT TRUE,"
    " c.relreplident = 'f' AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid"
    "  AND attgenerated = 'v' AND NOT attisdropped)"
    " FROM tree JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace"
    " LEFT JOIN key_names own ON own.indrelid = c.oid"
    " LEFT JOIN key_names root ON root.indrelid = $1"
    " WHERE c.relkind <> 'p' ORDER BY c.oid";

static const struct {
    const char *defect, *verb, *change;
} LEAF_DEFECTS[] = {
    {"is a foreign table, whose changes cannot be followed", "DROP FOREIGN", ""},
    {"is unlogged, so its changes cannot be followed", "ALTER", " SET LOGGED"},
    {"has no replica identity", "ALTER", " REPLICA IDENTITY DEFAULT"},
    {"has no key that can name a changed row", "ALTER", " REPLICA IDENTITY FULL"},
    {"has a virtual column, so publishing it needs a primary key as its replica identity", "ALTER",
     " REPLICA IDENTITY DEFAULT"},
};

struct number_text number_text_of(uint64_t number)
{
    struct number_text text;
    (void)snprintf(text.text, sizeof text.text, "%" PRIu64, number);
    return text;
}

static int64_t number_at(const PGresult *result, size_t row, int column)
{
    return strtoll(PQgetvalue(result, (int)row, column), NULL, 10);
}

static const char *text_at(const PGresult *result, size_t row, int column, struct arena *arena)
{
    return arena_copy(arena, slice_of(PQgetvalue(result, (int)row, column)));
}

static bool add_defect(struct table_facts *facts, const char *name, const char *defect,
                       const char *fix)
{
    struct arena *arena = &facts->table.memory;
    bool is_first = !facts->defect;
    TRY(fix);
    facts->defect = arena_printf(arena, "%s%s%s %s", is_first ? "" : facts->defect,
                                 is_first ? "" : "; ", name, defect);
    facts->fix = is_first ? fix : arena_printf(arena, "%s %s", facts->fix, fix);
    return facts->defect && facts->fix;
}

static bool read_table(const PGresult *result, struct table_facts *facts)
{
    struct server_table *table = &facts->table;
    if (!PQntuples(result)) {
        table->oid = 0;
        return true;
    }
    table->shape.table = text_at(result, 0, 0, &table->memory);
    table->shape.is_copy = true;
    table->listing = (uint64_t)number_at(result, 0, 1);
    facts->unlisted = text_at(result, 0, 2, &table->memory);
    TRY(table->shape.table && facts->unlisted);
    for (int i = 0; i < (int)COUNT_OF(TABLE_DEFECTS); i++)
        TRY(PQgetisnull(result, 0, 3 + i) || add_defect(facts, table->shape.table, TABLE_DEFECTS[i],
                                                        text_at(result, 0, 3 + i, &table->memory)));
    return true;
}

static bool read_columns(const PGresult *result, struct table_facts *facts)
{
    struct server_table *table = &facts->table;
    struct row_shape *shape = &table->shape;
    size_t count = (size_t)PQntuples(result);
    TRY((shape->columns = ARENA_NEW(&table->memory, struct shape_column, count)) &&
        (shape->key = ARENA_NEW(&table->memory, size_t, count)) &&
        (table->identities = ARENA_NEW(&table->memory, struct column_identity, count)));
    table->loaded_columns = shape->column_count = count;
    for (size_t c = 0; c < count; c++) {
        const char *name = text_at(result, c, 0, &table->memory);
        const char *type = text_at(result, c, 1, &table->memory);
        const char *fill = text_at(result, c, 3, &table->memory);
        TRY(name && type && fill);
        shape->columns[c] = (struct shape_column){
            name, type, postgres_is_true(result, (int)c, 2),
            (struct cell){PQgetisnull(result, (int)c, 3) ? CELL_NULL : CELL_TEXT, slice_of(fill)}};
        table->identities[c] = (struct column_identity){
            (int32_t)number_at(result, c, 4), (uint32_t)number_at(result, c, 5),
            (int32_t)number_at(result, c, 6),
            PQgetisnull(result, (int)c, 3) ? (uint32_t)number_at(result, c, 8) : 0};
        size_t place = (size_t)number_at(result, c, 7);
        if (place && place <= count) {
            shape->key[place - 1] = c;
            shape->key_count++;
        }
    }
    return true;
}

static bool read_leaves(const PGresult *result, struct table_facts *facts)
{
    struct server_table *table = &facts->table;
    table->leaf_count = (size_t)PQntuples(result);
    TRY(table->leaves = ARENA_NEW(&table->memory, struct leaf, table->leaf_count));
    for (size_t i = 0; i < table->leaf_count; i++) {
        const char *name = PQgetvalue(result, (int)i, 3);
        table->leaves[i] =
            (struct leaf){(uint32_t)number_at(result, i, 0), (uint32_t)number_at(result, i, 1),
                          (uint64_t)number_at(result, i, 4), true};
        facts->estimated_rows += (uint64_t)number_at(result, i, 2);
        size_t found = 0;
        while (found < COUNT_OF(LEAF_DEFECTS) && !postgres_is_true(result, (int)i, 5 + (int)found))
            found++;
        TRY(found == COUNT_OF(LEAF_DEFECTS) ||
            add_defect(facts, name, LEAF_DEFECTS[found].defect,
                       arena_printf(&table->memory, "%s TABLE %s%s;", LEAF_DEFECTS[found].verb,
                                    name, LEAF_DEFECTS[found].change)));
    }
    return true;
}

/* These take far longer to plan than to run. */
static bool prepare_questions(struct postgres *postgres, struct error *error)
{
    if (postgres->has_prepared_facts)
        return true;
    struct buffer sql = {0};
    buffer_printf(&sql,
                  "PREPARE pawl_table(oid, text) AS %s; PREPARE pawl_columns(oid) AS %s;"
                  " PREPARE pawl_leaves(oid) AS %s",
                  TABLE_SQL, COLUMNS_SQL, LEAVES_SQL);
    postgres->has_prepared_facts = postgres_run(postgres, buffer_string(&sql), NULL, error);
    buffer_free(&sql);
    return postgres->has_prepared_facts;
}

static bool ask(struct postgres *postgres, const char *name, int count,
                const char *const *parameters, bool (*read)(const PGresult *, struct table_facts *),
                struct table_facts *facts, struct error *error)
{
    TRY(PQsendQueryPrepared(postgres->raw, name, count, parameters, NULL, NULL, 0) ||
        postgres_fail(postgres, error));
    PGresult *result = postgres_finish(postgres, error);
    TRY(result);
    bool ok = read(result, facts) || FAIL_MEMORY(error);
    PQclear(result);
    return ok;
}

bool facts_fetch(struct postgres *postgres, uint32_t oid, const char *publication,
                 struct table_facts *facts, struct error *error)
{
    struct number_text id = number_text_of(oid);
    *facts = (struct table_facts){.table.oid = oid};
    /* Types are named with their schemas, and the three answers agree. The planner takes the tree
     * for large, and would read whole catalogs. */
    return postgres_run(
               postgres,
               "BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL search_path = pg_catalog;"
               " SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_seqscan = off;"
               " SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off",
               NULL, error) &&
           prepare_questions(postgres, error) &&
           ask(postgres, "pawl_table", 2, PARAMETERS(id.text, publication), read_table, facts,
               error) &&
           ask(postgres, "pawl_columns", 1, PARAMETERS(id.text), read_columns, facts, error) &&
           ask(postgres, "pawl_leaves", 1, PARAMETERS(id.text), read_leaves, facts, error) &&
           postgres_run(postgres, "COMMIT", NULL, error);
}

void facts_free(struct table_facts *facts)
{
    arena_free(&facts->table.memory);
}

struct leaf *server_table_leaf(const struct server_table *table, uint32_t oid)
{
    for (size_t i = 0; i < table->leaf_count; i++) {
        if (table->leaves[i].oid == oid)
            return &table->leaves[i];
    }
    return NULL;
}

void server_table_write(const struct server_table *table, struct buffer *out)
{
    buffer_put_varint(out, table->oid);
    if (!table->oid)
        return;
    struct buffer shape = {0};
    row_shape_write(&table->shape, &shape);
    buffer_put_varint(out, table->listing);
    buffer_put_sized(out, buffer_slice(&shape));
    out->failed |= shape.failed;
    buffer_free(&shape);
    for (size_t c = 0; c < table->shape.column_count; c++) {
        buffer_put_signed(out, table->identities[c].number);
        buffer_put_varint(out, table->identities[c].type);
        buffer_put_signed(out, table->identities[c].modifier);
        buffer_put_varint(out, table->identities[c].altered_by);
    }
    buffer_put_varint(out, table->loaded_columns);
    buffer_put_varint(out, table->leaf_count);
    for (size_t i = 0; i < table->leaf_count; i++) {
        buffer_put_varint(out, table->leaves[i].oid);
        buffer_put_varint(out, table->leaves[i].file);
        buffer_put_varint(out, table->leaves[i].attachment);
        buffer_put_varint(out, table->leaves[i].has_rows);
    }
}

bool server_table_read(struct reader *reader, struct server_table *table, struct error *error)
{
    arena_free(&table->memory);
    *table = (struct server_table){.oid = (uint32_t)reader_varint(reader)};
    if (!table->oid)
        return true;
    table->listing = reader_varint(reader);
    TRY(row_shape_read(reader_sized(reader), &table->memory, &table->shape, error));
    size_t count = table->shape.column_count;
    if (!(table->identities = ARENA_NEW(&table->memory, struct column_identity, count)))
        return FAIL_MEMORY(error);
    for (size_t c = 0; c < count; c++) {
        table->identities[c].number = (int32_t)reader_signed(reader);
        table->identities[c].type = (uint32_t)reader_varint(reader);
        table->identities[c].modifier = (int32_t)reader_signed(reader);
        table->identities[c].altered_by = (uint32_t)reader_varint(reader);
    }
    table->loaded_columns = reader_varint(reader);
    count = reader_count(reader);
    if (!(table->leaves = ARENA_NEW(&table->memory, struct leaf, count)))
        return FAIL_MEMORY(error);
    for (; table->leaf_count < count; table->leaf_count++) {
        struct leaf *leaf = &table->leaves[table->leaf_count];
        leaf->oid = (uint32_t)reader_varint(reader);
        leaf->file = (uint32_t)reader_varint(reader);
        leaf->attachment = reader_varint(reader);
        leaf->has_rows = reader_varint(reader);
    }
    return true;
}
