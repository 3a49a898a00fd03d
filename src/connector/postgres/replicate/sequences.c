/* The WAL's changes say nothing of sequences, so a cut-over reads and sets them. */
#include "connector/postgres/replicate/replica.h"

enum sequence_field {
    SEQUENCE_NAME,
    SEQUENCE_SCHEMA,
    SEQUENCE_TABLE, /* with the column, empty unless a copied table owns it */
    SEQUENCE_COLUMN,
    SEQUENCE_OPTIONS,
    SEQUENCE_IS_USED, /* by a copied table */
    SEQUENCE_IS_READABLE,
    SEQUENCE_READER,
};

/* $1 is the copied tables, and $2 whether sequences that belong to no table are wanted too. */
static const char SEQUENCES[] =
    "SELECT * FROM ("
    "SELECT format('%I.%I', n.nspname, s.relname), quote_ident(n.nspname),"
    "  CASE WHEN t.oid = ANY ($1::oid[]) THEN format('%I.%I', tn.nspname, t.relname) END,"
    "  a.attname,"
    "  format('AS %s INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %s CYCLE',"
    "    seqtypid::regtype, seqincrement, seqmin, seqmax, seqstart, seqcache,"
    "    CASE WHEN NOT seqcycle THEN 'NO' END),"
    "  coalesce(t.oid = ANY ($1::oid[]), false) OR s.oid IN ("
    "    SELECT refobjid FROM pg_depend u JOIN pg_attrdef f ON f.oid = u.objid"
    "    WHERE u.classid = f.tableoid AND u.refclassid = 'pg_class'::regclass"
    "      AND f.adrelid = ANY ($1::oid[])) AS is_used,"
    "  has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(s.oid, 'SELECT'),"
    "  quote_ident(current_user),"
    "  t.oid IS NULL AND n.nspname !~ '^pg_' AND n.nspname <> 'pawl' AND NOT EXISTS ("
    "    SELECT FROM pg_depend WHERE classid = s.tableoid AND objid = s.oid AND deptype = 'e')"
    "    AS stands_free "
    "FROM pg_sequence JOIN pg_class s ON s.oid = seqrelid"
    "  JOIN pg_namespace n ON n.oid = s.relnamespace"
    "  LEFT JOIN pg_depend d ON d.classid = s.tableoid AND d.objid = s.oid"
    "    AND d.refclassid = s.tableoid AND d.deptype IN ('a', 'i')"
    "  LEFT JOIN pg_class t ON t.oid = d.refobjid"
    "  LEFT JOIN pg_namespace tn ON tn.oid = t.relnamespace"
    "  LEFT JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum = d.refobjsubid"
    ") sequences WHERE is_used OR ($2 AND stands_free) ORDER BY 1";

/* A column's own sequence may have another name in the target. */
static const char FIND_IN_TARGET[] =
    "SELECT coalesce(CASE WHEN $2 <> '' THEN pg_get_serial_sequence($2, $3) END,"
    "  (SELECT seqrelid::regclass::text FROM pg_sequence WHERE seqrelid = to_regclass($1)))";

struct cut_over {
    struct replica *replica;
    struct postgres source, target;
    PGresult *sequences;
    int row;
    size_t set_count;
    struct arena arena; /* for one sequence */
};

static const char *field(const struct cut_over *cut_over, enum sequence_field which)
{
    return PQgetvalue(cut_over->sequences, cut_over->row, (int)which);
}

/* Even with IF NOT EXISTS, creating a schema takes a privilege that may not be needed. */
static bool create_sequence(struct cut_over *cut_over, struct error *error)
{
    struct postgres *target = &cut_over->target;
    struct arena *arena = &cut_over->arena;
    const char *schema = field(cut_over, SEQUENCE_SCHEMA);
    const char *found =
        postgres_value(target, "SELECT to_regnamespace($1)", PARAMETERS(schema), arena, error);
    TRY(found && (*found || postgres_run(target, arena_printf(arena, "CREATE SCHEMA %s", schema),
                                         NULL, error)));
    return postgres_run(target,
                        arena_printf(arena, "CREATE SEQUENCE %s %s", field(cut_over, SEQUENCE_NAME),
                                     field(cut_over, SEQUENCE_OPTIONS)),
                        NULL, error);
}

static bool copy_value(struct cut_over *cut_over, const char *target_name, struct error *error)
{
    const char *sql = arena_printf(&cut_over->arena, "SELECT last_value, is_called FROM %s",
                                   field(cut_over, SEQUENCE_NAME));
    PGresult *state = postgres_query(&cut_over->source, sql, NULL, error);
    bool ok = state &&
              postgres_run(
                  &cut_over->target, "SELECT setval($1::regclass, $2::bigint, $3::boolean)",
                  PARAMETERS(target_name, PQgetvalue(state, 0, 0), PQgetvalue(state, 0, 1)), error);
    if (state && !ok && strcmp(cut_over->target.sqlstate, "22003") == 0)
        error_set_hint(error,
                       "give it the source's bounds; on the target, run: ALTER SEQUENCE %s %s",
                       target_name, field(cut_over, SEQUENCE_OPTIONS));
    PQclear(state);
    cut_over->set_count += ok;
    return ok;
}

/* One that no copied table uses may well be another team's. */
static bool report_unreadable(const struct cut_over *cut_over, struct error *error)
{
    const char *name = field(cut_over, SEQUENCE_NAME);
    error_set(error, ERROR_DATA, "%s: the sequence %s cannot be read, so it is not set",
              cut_over->source.name, name);
    error_set_hint(error, "on the source, run: GRANT SELECT ON SEQUENCE %s TO %s;", name,
                   field(cut_over, SEQUENCE_READER));
    if (*field(cut_over, SEQUENCE_IS_USED) == 't')
        return false;
    replica_note(cut_over->replica, true, error->hint, "%s", error->message);
    return true;
}

static bool set_sequence(struct cut_over *cut_over, struct error *error)
{
    if (*field(cut_over, SEQUENCE_IS_READABLE) != 't')
        return report_unreadable(cut_over, error);
    const char *name = field(cut_over, SEQUENCE_NAME);
    const char *found = postgres_value(
        &cut_over->target, FIND_IN_TARGET,
        PARAMETERS(name, field(cut_over, SEQUENCE_TABLE), field(cut_over, SEQUENCE_COLUMN)),
        &cut_over->arena, error);
    if (found && (*found || create_sequence(cut_over, error)) &&
        copy_value(cut_over, *found ? found : name, error))
        return true;
    return FAIL_AT(error, "cannot set the sequence %s", name);
}

static bool set_all(struct cut_over *cut_over, struct error *error)
{
    struct replica *replica = cut_over->replica;
    const char *oids = replica_oids(replica);
    TRY(oids || FAIL_MEMORY(error));
    TRY(replica_connect(replica->source_url, &cut_over->source, error) &&
        replica_connect(replica->target, &cut_over->target, error));
    TRY(cut_over->sequences =
            postgres_query(&cut_over->source, SEQUENCES,
                           PARAMETERS(oids, replica->wanted.count ? "f" : "t"), error));
    for (; cut_over->row < PQntuples(cut_over->sequences); cut_over->row++) {
        arena_reset(&cut_over->arena);
        TRY(set_sequence(cut_over, error));
    }
    if (cut_over->set_count)
        replica_note(replica, false, "", "set %zu sequence%s to the source's", cut_over->set_count,
                     cut_over->set_count == 1 ? "" : "s");
    return true;
}

bool replica_set_sequences(struct replica *replica, struct error *error)
{
    struct cut_over cut_over = {.replica = replica};
    bool ok = replica->is_sqlite || set_all(&cut_over, error);
    PQclear(cut_over.sequences);
    postgres_close(&cut_over.source);
    postgres_close(&cut_over.target);
    arena_free(&cut_over.arena);
    return ok;
}
