#include "connector/postgres/table_definition.h"

#include "base/versions.h"

/* Every query takes the table's oid, and gives a part in each row: kind, schema, name, detail, SQL.
 */

/* The types of the columns and all that those are made of. The deepest must be made first. */
#define WITH_TYPES                                                                                 \
    "WITH RECURSIVE used (type, depth) AS ("                                                       \
    "  SELECT atttypid, 0 FROM pg_attribute WHERE attrelid = $1::oid AND attnum > 0"               \
    "  UNION SELECT piece.type, depth + 1 FROM used JOIN pg_type t ON t.oid = used.type, LATERAL(" \
    "    SELECT t.typelem UNION ALL SELECT t.typbasetype"                                          \
    "    UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0"   \
    "    UNION ALL SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid"                         \
    "    UNION ALL SELECT rngtypid FROM pg_range WHERE rngmultitypid = t.oid) piece (type)"        \
    "  WHERE piece.type <> 0),"                                                                    \
    "types AS (SELECT t.*, nspname, depth, t.oid::regtype::text AS name"                           \
    "  FROM (SELECT type, max(depth) AS depth FROM used GROUP BY type) u"                          \
    "  JOIN pg_type t ON t.oid = u.type JOIN pg_namespace n ON n.oid = typnamespace"               \
    "  WHERE nspname NOT IN ('pg_catalog', 'information_schema'))"

/* For a row of pg_sequence. */
#define SEQUENCE_OPTIONS                                                                           \
    "format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %s', seqincrement, seqmin,"    \
    "  seqmax, seqstart, seqcache, CASE WHEN seqcycle THEN 'CYCLE' END)"

/* A default partition catches the rows of partitions that the source gets later. A table that is
 * partitioned by hash cannot have one, so it is copied as a plain table unless it has no gaps. */
static const char TABLE_QUERY[] =
    "SELECT 'T', nspname, relname, format('%I.%s', current_database(), c.oid::regclass),"
    "  CASE WHEN NOT EXISTS (SELECT FROM pg_partition_tree(c.oid) tree"
    "    JOIN pg_partitioned_table ON partrelid = tree.relid AND partstrat = 'h'"
    "    WHERE (SELECT coalesce(sum(1 / substring(pg_get_expr(relpartbound, p.oid)"
    "                                             FROM 'modulus (\\d+)')::numeric), 0)"
    "           FROM pg_inherits JOIN pg_class p ON p.oid = inhrelid"
    "           WHERE inhparent = partrelid) < 0.999999)"
    "  THEN 'PARTITION BY ' || pg_get_partkeydef(c.oid) END "
    "FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = $1::oid";

static const char PARTITIONS_QUERY[] =
    "SELECT 'P', nspname, part.name, part.parent, part.bound FROM pg_partition_tree($1::oid) tree"
    "  JOIN pg_class c ON c.oid = relid JOIN pg_namespace n ON n.oid = relnamespace, LATERAL ("
    "    SELECT 0, relid::text, parentrelid::text, concat(pg_get_expr(relpartbound, relid),"
    "      ' PARTITION BY ' || pg_get_partkeydef(relid)) WHERE level > 0"
    "    UNION ALL SELECT 1, format('%I.%I', nspname, left(relname, 50) || '_others'),"
    "      relid::text, 'DEFAULT' FROM pg_partitioned_table"
    "    WHERE partrelid = relid AND partstrat <> 'h' AND partdefid = 0"
    "  ) part (step, name, parent, bound) ORDER BY level + step, step, part.name";

static const char EXTENSIONS_QUERY[] = WITH_TYPES
    ", own (class, object) AS ("
    "  SELECT tableoid, oid FROM pg_attrdef WHERE adrelid = $1::oid"
    "  UNION ALL SELECT tableoid, oid FROM pg_constraint WHERE conrelid = $1::oid"
    "  UNION ALL SELECT 'pg_class'::regclass, indexrelid FROM pg_index WHERE indrelid = $1::oid),"
    "needed (class, object) AS (SELECT 'pg_type'::regclass::oid, oid FROM types UNION"
    "  SELECT refclassid, refobjid FROM own JOIN pg_depend ON classid = class AND objid = object)"
    "SELECT DISTINCT 'E', nspname, extname, '',"
    "  format('CREATE EXTENSION IF NOT EXISTS %I SCHEMA %I CASCADE', extname, nspname) "
    "FROM needed JOIN pg_depend ON classid = class AND objid = object AND deptype = 'e'"
    "  JOIN pg_extension e ON e.oid = refobjid JOIN pg_namespace n ON n.oid = extnamespace";

/* The column that holds an ICU locale has changed its name from release to release. */
static const char COLLATIONS_QUERY[] = WITH_TYPES
    "SELECT 'L', nspname, c.oid::regcollation, '', format("
    "  'CREATE COLLATION %s (provider = %s, deterministic = %s, %s%s)', c.oid::regcollation,"
    "  CASE collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,"
    "  collisdeterministic::text,"
    "  coalesce('locale = ' || quote_literal(coalesce(j ->> 'colllocale', j ->> 'colliculocale')),"
    "           format('lc_collate = %L, lc_ctype = %L', collcollate, collctype)),"
    "  ', rules = ' || quote_literal(j ->> 'collicurules')) "
    "FROM pg_collation c JOIN pg_namespace n ON n.oid = collnamespace, to_jsonb(c) j "
    "WHERE nspname <> 'pg_catalog' AND c.oid IN (SELECT typcollation FROM types UNION ALL"
    "  SELECT attcollation FROM pg_attribute"
    "  WHERE attrelid = ANY (ARRAY(SELECT typrelid FROM types) || $1::oid))";

/* Arrays and multiranges come with the type that they hold. */
static const char TYPES_QUERY[] = WITH_TYPES
    "SELECT part.kind, nspname, name, '', part.sql FROM types t, LATERAL ("
    "  SELECT 'Y', CASE"
    "  WHEN EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_type'::regclass AND objid = t.oid"
    "               AND deptype = 'e') THEN ''"
    "  WHEN typtype = 'e' THEN format('CREATE TYPE %s AS ENUM (%s)', name,"
    "    (SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder)"
    "     FROM pg_enum WHERE enumtypid = t.oid))"
    "  WHEN typtype = 'd' THEN concat('CREATE DOMAIN ', name, ' AS ',"
    "    format_type(typbasetype, typtypmod),"
    "    (SELECT ' COLLATE ' || t.typcollation::regcollation FROM pg_type base"
    "     WHERE base.oid = t.typbasetype AND base.typcollation <> t.typcollation),"
    "    CASE WHEN typnotnull THEN ' NOT NULL' END)"
    "  WHEN typtype = 'r' THEN (SELECT format("
    "    'CREATE TYPE %s AS RANGE (subtype = %s, multirange_type_name = %s%s%s)', name,"
    "    format_type(rngsubtype, -1), rngmultitypid::regtype,"
    "    ', collation = ' || nullif(rngcollation, 0)::regcollation,"
    "    (SELECT ', subtype_diff = ' || quote_ident(proname) FROM pg_proc"
    "     WHERE oid = rngsubdiff AND pronamespace = 'pg_catalog'::regnamespace))"
    "    FROM pg_range WHERE rngtypid = t.oid)"
    "  WHEN (SELECT relkind FROM pg_class WHERE oid = typrelid) = 'c' THEN"
    "    format('CREATE TYPE %s AS (%s)', name, (SELECT string_agg(concat(quote_ident(attname),"
    "      ' ', format_type(atttypid, atttypmod), ' COLLATE ' ||"
    "      nullif(attcollation, field.typcollation)::regcollation), ', ' ORDER BY attnum)"
    "    FROM pg_attribute JOIN pg_type field ON field.oid = atttypid WHERE attrelid = t.typrelid))"
    "  END"
    "  UNION ALL SELECT 'R', format('ALTER DOMAIN %s SET DEFAULT %s', name,"
    "    pg_get_expr(typdefaultbin, 0)) WHERE typdefaultbin IS NOT NULL"
    "  UNION ALL SELECT 'R', format('ALTER DOMAIN %s ADD CONSTRAINT %I %s', name, conname,"
    "    pg_get_constraintdef(oid)) FROM pg_constraint"
    "  WHERE contypid = t.oid AND contype = 'c' AND convalidated) part (kind, sql) "
    "WHERE typtype <> 'm' AND NOT (typtype = 'b' AND typcategory = 'A') "
    "ORDER BY depth DESC, t.oid, part.kind DESC";

static const char SEQUENCES_QUERY[] =
    "WITH used (sequence, owner) AS ("
    "  SELECT objid, attname FROM pg_depend"
    "    JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid"
    "  WHERE classid = 'pg_class'::regclass AND refclassid = classid AND refobjid = $1::oid"
    "    AND deptype = 'a'"
    "  UNION ALL SELECT refobjid, NULL FROM pg_attrdef d"
    "    JOIN pg_depend ON classid = d.tableoid AND objid = d.oid"
    "  WHERE adrelid = $1::oid AND refclassid = 'pg_class'::regclass)"
    "SELECT 'S', nspname, seqrelid::regclass, owner, format('CREATE SEQUENCE %s AS %s %s',"
    "  seqrelid::regclass, seqtypid::regtype, " SEQUENCE_OPTIONS ") "
    "FROM (SELECT sequence, max(owner::text) AS owner FROM used GROUP BY sequence) u"
    "  JOIN pg_sequence ON seqrelid = sequence JOIN pg_class c ON c.oid = seqrelid"
    "  JOIN pg_namespace n ON n.oid = relnamespace ORDER BY seqrelid";

static const char COLUMNS_QUERY[] =
    "SELECT part.kind, '', attname, part.detail, part.sql FROM pg_attribute"
    "  JOIN pg_type t ON t.oid = atttypid"
    "  LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum, LATERAL ("
    "  SELECT 'C', nullif(attcollation, typcollation)::regcollation::text,"
    "    format_type(atttypid, atttypmod)"
    "  UNION ALL SELECT 'N', '', '' WHERE attnotnull AND NOT EXISTS (SELECT FROM pg_constraint"
    "    WHERE conrelid = attrelid AND contype = 'n' AND conkey[1] = attnum AND NOT convalidated)"
    "  UNION ALL SELECT CASE attgenerated WHEN '' THEN 'D' ELSE 'G' END,"
    "    CASE attgenerated WHEN 's' THEN 'STORED' WHEN 'v' THEN 'VIRTUAL' END,"
    "    pg_get_expr(adbin, adrelid) WHERE adbin IS NOT NULL"
    "  UNION ALL SELECT 'A', seqrelid::regclass::text, format('GENERATED %s AS IDENTITY (%s',"
    "    CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, " SEQUENCE_OPTIONS ")"
    "  FROM pg_depend JOIN pg_sequence ON seqrelid = objid"
    "  WHERE classid = 'pg_class'::regclass AND refclassid = classid AND refobjid = attrelid"
    "    AND refobjsubid = attnum AND deptype = 'i') part (kind, detail, sql) "
    "WHERE attrelid = $1::oid AND attnum > 0 ORDER BY attnum";

static const char INDEXES_QUERY[] =
    "SELECT CASE WHEN k.oid IS NOT NULL THEN 'K' WHEN indisunique THEN 'U' ELSE 'I' END, '',"
    "  relname, CASE WHEN indisunique AND indimmediate AND indpred IS NULL AND indexprs IS NULL"
    "    THEN (SELECT chr(1) || string_agg(attname || chr(1), '') FROM pg_attribute WHERE"
    "          attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])) END,"
    "  coalesce(pg_get_constraintdef(k.oid),"
    "    substr(whole, strpos(whole, head || ' USING ') + length(head) + 1)) "
    "FROM pg_index JOIN pg_class c ON c.oid = indexrelid LEFT JOIN pg_constraint k"
    "  ON conrelid = indrelid AND conindid = indexrelid AND contype IN ('p', 'u', 'x'),"
    "  pg_get_indexdef(indexrelid) whole, concat(' ', indrelid::regclass) head "
    "WHERE indrelid = $1::oid AND indisvalid ORDER BY indisprimary DESC, relname";

/* A foreign key to a partitioned table has a child for each partition. */
static const char CONSTRAINTS_QUERY[] =
    "SELECT 'K', '', conname, '', pg_get_constraintdef(oid) FROM pg_constraint "
    "WHERE conrelid = $1::oid AND contype = 'c' "
    "UNION ALL SELECT 'F', '', conname, format('%I.%s', current_database(), confrelid::regclass),"
    "  replace(replace(pg_get_constraintdef(k.oid), '%', '%%'),"
    "    replace(format(') REFERENCES %s(', confrelid::regclass), '%', '%%'), ') REFERENCES %s(') "
    "FROM pg_constraint k WHERE conrelid = $1::oid AND contype = 'f' AND NOT EXISTS ("
    "  SELECT FROM pg_constraint p WHERE p.oid = k.conparentid AND p.conrelid = k.conrelid) "
    "ORDER BY 3";

static bool fetch_parts(struct postgres *postgres, const char *query, const char *oid,
                        struct buffer *out, struct error *error)
{
    PGresult *result = postgres_query(postgres, query, PARAMETERS(oid), error);
    TRY(result);
    int count = PQntuples(result);
    for (int row = 0; row < count; row++) {
        buffer_put_byte(out, *PQgetvalue(result, row, 0));
        for (int field = 1; field < PQnfields(result); field++)
            buffer_put_sized(out, slice_of(PQgetvalue(result, row, field)));
    }
    PQclear(result);
    if (count || query != TABLE_QUERY)
        return buffer_check(out, error);
    error_set(error, ERROR_DATA, "%s: the table with oid %s has been dropped", postgres->name, oid);
    return FAIL_HINT(error, "take it out of the pipeline, or create it again and reload it");
}

bool table_definition_fetch(struct postgres *postgres, const char *oid, struct buffer *out,
                            struct error *error)
{
    static const char *const queries[] = {TABLE_QUERY,      EXTENSIONS_QUERY, COLLATIONS_QUERY,
                                          TYPES_QUERY,      SEQUENCES_QUERY,  COLUMNS_QUERY,
                                          PARTITIONS_QUERY, INDEXES_QUERY,    CONSTRAINTS_QUERY};
    /* Names must mean the same under any search path, and to a release with other keywords. */
    bool ok = postgres_run(postgres,
                           "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
                           "SET LOCAL search_path = ''; SET LOCAL quote_all_identifiers = on",
                           NULL, error);
    buffer_put_varint(out, VERSION_OF_TABLE_DEFINITION);
    for (size_t i = 0; ok && i < COUNT_OF(queries); i++)
        ok = fetch_parts(postgres, queries[i], oid, out, error);
    struct error later;
    return postgres_run(postgres, "ROLLBACK", NULL, ok ? error : &later) && ok;
}

bool table_definition_read(struct slice bytes, struct arena *arena,
                           struct table_definition *definition, struct error *error)
{
    struct reader reader = reader_of(bytes);
    *definition = (struct table_definition){0};
    TRY(version_check(reader_varint(&reader), VERSION_OF_TABLE_DEFINITION, ERROR_DAMAGED, error,
                      "the stored definition of a table"));
    while (reader_left(&reader)) {
        definition->parts =
            arena_extend(arena, definition->parts, definition->count, sizeof *definition->parts);
        if (!definition->parts)
            return FAIL_MEMORY(error);
        struct definition_part *part = &definition->parts[definition->count++];
        part->kind = (enum part_kind)reader_byte(&reader);
        part->schema = reader_string(&reader, arena);
        part->name = reader_string(&reader, arena);
        part->detail = reader_string(&reader, arena);
        part->sql = reader_string(&reader, arena);
    }
    if (!reader.failed && definition->count && definition->parts[0].kind == PART_TABLE)
        return true;
    error_set(error, ERROR_DAMAGED, "the stored definition of a table cannot be read");
    return FAIL_HINT(error, "run `pawl verify`");
}

const struct definition_part *table_definition_find(const struct table_definition *definition,
                                                    enum part_kind kind, const char *name)
{
    for (size_t i = 0; i < definition->count; i++) {
        if (definition->parts[i].kind == kind && strcmp(definition->parts[i].name, name) == 0)
            return &definition->parts[i];
    }
    return NULL;
}
