#include "connector/postgres/replicate/replica.h"

/* $1 is the copied tables, and $2 whether the target is SQLite. Gives each kind of thing, how many
 * there are, and the first few names. What an extension brought is not the user's to recreate. */
static const char OMISSIONS[] =
    "WITH spaces AS (SELECT oid FROM pg_namespace"
    "  WHERE nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'pawl')),"
    "members AS (SELECT classid, objid FROM pg_depend WHERE deptype = 'e'),"
    "relations AS (SELECT oid, relkind, oid::regclass::text AS name FROM pg_class"
    "  WHERE relnamespace IN (TABLE spaces) AND (tableoid, oid) NOT IN (TABLE members)),"
    "copied AS (SELECT oid, relacl, relowner, oid::regclass::text AS name FROM pg_class"
    "  WHERE oid = ANY ($1::oid[])),"
    "partitions AS (SELECT relid FROM copied, pg_partition_tree(copied.oid)"
    "  WHERE level > 0 AND relid NOT IN (SELECT oid FROM copied)),"
    "things (rank, kind, name) AS ("
    "  SELECT 1, 'views', name FROM relations WHERE relkind = 'v'"
    "  UNION ALL SELECT 2, 'materialized views', name FROM relations WHERE relkind = 'm'"
    "  UNION ALL SELECT 3, 'foreign tables', name FROM relations WHERE relkind = 'f'"
    "  UNION ALL SELECT 4, 'functions', oid::regproc::text FROM pg_proc p"
    "    WHERE pronamespace IN (TABLE spaces) AND NOT EXISTS (SELECT FROM pg_depend"
    "      WHERE classid = p.tableoid AND objid = p.oid AND deptype IN ('e', 'i'))"
    "  UNION ALL SELECT 5, 'triggers', format('%I on %s', tgname, name)"
    "    FROM pg_trigger JOIN copied ON copied.oid = tgrelid WHERE NOT tgisinternal"
    "  UNION ALL SELECT 6, 'rules', format('%I on %s', rulename, name)"
    "    FROM pg_rewrite JOIN copied ON copied.oid = ev_class"
    "  UNION ALL SELECT 7, 'policies', format('%I on %s', polname, name)"
    "    FROM pg_policy JOIN copied ON copied.oid = polrelid"
    "  UNION ALL SELECT 8, 'grants', 'on ' || name FROM copied"
    "    WHERE EXISTS (SELECT FROM aclexplode(relacl) WHERE grantee <> relowner)"
    "      OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = copied.oid AND attacl <> '{}')"
    "  UNION ALL SELECT 9, 'comments', 'on ' || name FROM copied WHERE EXISTS ("
    "    SELECT FROM pg_description WHERE classoid = 'pg_class'::regclass AND objoid = copied.oid)"
    "  UNION ALL SELECT 10, 'large objects', oid::text FROM pg_largeobject_metadata"
    "  UNION ALL SELECT 11, 'indexes', indexrelid::regclass::text"
    "    FROM pg_index JOIN copied ON copied.oid = indrelid WHERE $2 AND NOT indisprimary"
    "  UNION ALL SELECT 12, 'constraints', format('%I on %s', conname, name)"
    "    FROM pg_constraint JOIN copied ON copied.oid = conrelid"
    "    WHERE $2 AND contype IN ('c', 'f', 'u', 'x')"
    "  UNION ALL SELECT CASE attgenerated WHEN '' THEN 14 ELSE 13 END,"
    "      CASE attgenerated WHEN '' THEN 'defaults' ELSE 'generated columns' END,"
    "      format('%s.%I', name, attname)"
    "    FROM pg_attribute JOIN copied ON copied.oid = attrelid"
    "    WHERE $2 AND atthasdef AND NOT attisdropped"
    "  UNION ALL SELECT 15, 'sequences', name FROM relations WHERE $2 AND relkind = 'S'"
    "  UNION ALL SELECT 16, 'inheritance', format('%s from %s', name, inhparent::regclass)"
    "    FROM pg_inherits JOIN copied ON copied.oid = inhrelid JOIN pg_class p ON p.oid = inhparent"
    "    WHERE p.relkind <> 'p'"
    "  UNION ALL SELECT 17, 'indexes of partitions', indexrelid::regclass::text"
    "    FROM pg_index i JOIN pg_class c ON c.oid = indexrelid"
    "    WHERE indrelid IN (TABLE partitions) AND NOT relispartition AND NOT EXISTS ("
    "      SELECT FROM pg_constraint WHERE (conrelid, conindid) = (indrelid, indexrelid)"
    "        AND contype <> 'f')"
    "  UNION ALL SELECT 18, 'constraints of partitions',"
    "      format('%I on %s', conname, conrelid::regclass) FROM pg_constraint"
    "    WHERE conrelid IN (TABLE partitions) AND contype IN ('c', 'f', 'p', 'u', 'x')"
    "      AND conparentid = 0 AND coninhcount = 0"
    "  UNION ALL SELECT 19, 'foreign keys to partitions', format('%I on %s', conname, name)"
    "    FROM pg_constraint JOIN copied ON copied.oid = conrelid"
    "    WHERE NOT $2 AND confrelid IN (TABLE partitions) AND conparentid = 0),"
    "numbered AS (SELECT *, row_number() OVER (PARTITION BY rank ORDER BY name) FROM things)"
    "SELECT kind, string_agg(name, ', ' ORDER BY name) FILTER (WHERE row_number <= 5),"
    "  nullif(count(*) FILTER (WHERE row_number > 5), 0) "
    "FROM numbered GROUP BY rank, kind ORDER BY rank";

bool replica_report_omissions(struct replica *replica, struct postgres *source, struct error *error)
{
    const char *oids = replica_oids(replica);
    if (!oids)
        return FAIL_MEMORY(error);
    PGresult *result =
        postgres_query(source, OMISSIONS, PARAMETERS(oids, replica->is_sqlite ? "t" : "f"), error);
    TRY(result);
    for (int row = 0; row < PQntuples(result); row++) {
        bool has_more = !PQgetisnull(result, row, 2);
        replica_note(replica, false, "", "not copied: %s (%s%s%s%s)", PQgetvalue(result, row, 0),
                     PQgetvalue(result, row, 1), has_more ? " and " : "",
                     PQgetvalue(result, row, 2), has_more ? " more" : "");
    }
    PQclear(result);
    return true;
}
