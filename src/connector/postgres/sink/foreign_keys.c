/* A key from the source names its parent by origin, and has a %s for it in its definition. One that
 * was set aside has the full name of its parent in the target, and its definition is complete. */
#include "connector/postgres/sink/foreign_keys.h"

static const char REMEMBER[] =
    "INSERT INTO pawl.foreign_keys VALUES ($1, $2, $3, $4, $5) ON CONFLICT (pipeline, target, name)"
    " DO UPDATE SET parent = excluded.parent, definition = excluded.definition";

static const char LINKS[] =
    "WITH ends AS MATERIALIZED (SELECT target, to_regclass(target) AS id FROM pawl.copies"
    "  WHERE pipeline = $1 AND (stage = 'live' OR target = $2))"
    "SELECT child.target, conname, parent.target, pg_get_constraintdef(k.oid) FROM pg_constraint k"
    "  JOIN ends child ON child.id = conrelid JOIN ends parent ON parent.id = confrelid "
    "WHERE contype = 'f' AND conparentid = 0 AND $2 IN (child.target, parent.target)";

/* If a parent is copied twice, the copy in the child's schema is meant. */
static const char READY[] =
    "DELETE FROM pawl.foreign_keys k USING ("
    "  SELECT DISTINCT ON (w.target, w.name) w.target, w.name, parent.stage,"
    "    CASE w.parent WHEN parent.target THEN definition"
    "    ELSE format(definition, parent.target) END AS whole"
    "  FROM pawl.foreign_keys w JOIN pawl.copies child USING (pipeline, target)"
    "    JOIN pawl.copies parent"
    "    ON parent.pipeline = w.pipeline AND w.parent IN (parent.origin, parent.target)"
    "  WHERE w.pipeline = $1 AND child.stage = 'live' ORDER BY w.target, w.name,"
    "    parent.target = w.target DESC,"
    "    (parse_ident(parent.target))[1] = (parse_ident(w.target))[1] DESC) ready "
    "WHERE k.pipeline = $1 AND (k.target, k.name, 'live') = (ready.target, ready.name, stage) "
    "RETURNING k.target, k.name, whole, EXISTS (SELECT FROM pg_constraint"
    "  WHERE conrelid = to_regclass(k.target) AND conname = k.name)";

bool foreign_keys_plan(struct session *session, const char *table,
                       const struct table_definition *definition, struct error *error)
{
    for (size_t i = 0; i < definition->count; i++) {
        const struct definition_part *part = &definition->parts[i];
        TRY(part->kind != PART_FOREIGN_KEY ||
            session_run(session, REMEMBER,
                        PARAMETERS(session->pipeline, table, part->name, part->detail, part->sql),
                        error));
    }
    return true;
}

bool foreign_keys_set_aside(struct session *session, const char *table, bool *has_set_aside,
                            struct error *error)
{
    struct text_rows links;
    TRY(session_rows(session, LINKS, PARAMETERS(session->pipeline, table), &links, error));
    for (size_t i = 0; i < links.count; i++) {
        const char **link = links.at[i];
        /* It must be possible to add it again. */
        bool is_dropped;
        TRY(session_finds(session, "SELECT WHERE has_table_privilege($1, 'REFERENCES')",
                          PARAMETERS(link[2]), &is_dropped, error));
        const char *sql = session_format(session, "ALTER TABLE %s DROP CONSTRAINT %s", link[0],
                                         session_name(session, link[1]));
        TRY(!is_dropped || session_attempt(session, sql, &is_dropped, error));
        TRY(!is_dropped ||
            session_run(session, REMEMBER,
                        PARAMETERS(session->pipeline, link[0], link[1], link[2], link[3]), error));
        *has_set_aside |= is_dropped;
    }
    return true;
}

/* A table that has left the pipeline stands still, so its keys can stop holding. */
static bool add_unchecked(struct session *session, const char *table, const char *name,
                          const char *sql, struct error *error)
{
    struct error violation = *error;
    error_set_place(&violation, "the foreign key %s of %s is now NOT VALID", name, table);
    bool ok = session_run(session, session_format(session, "%s NOT VALID", sql), NULL, error);
    error_set_hint(ok ? &violation : error,
                   "if %s is no longer copied, run there: ALTER TABLE %s DROP CONSTRAINT %s", table,
                   table, name);
    if (ok)
        session_warn(session, &violation);
    return ok;
}

static bool restore_key(struct session *session, const char *table, const char *name,
                        const char *sql, struct error *error)
{
    bool is_done;
    TRY(session_attempt(session, sql, &is_done, error));
    if (is_done)
        return true;
    return session_failed_with(session, "23503") ? add_unchecked(session, table, name, sql, error)
                                                 : session_hint_at_replica(session, error);
}

static bool add_key(struct session *session, const char *const *key, bool is_strict,
                    struct error *error)
{
    const char *name = session_name(session, key[1]);
    const char *sql =
        session_format(session, "ALTER TABLE %s ADD CONSTRAINT %s %s", key[0], name, key[2]);
    if (is_strict)
        return restore_key(session, key[0], name, sql, error);
    return session_run_or_warn(
        session, session_format(session, "the foreign key %s of %s", name, key[0]), sql, error);
}

bool foreign_keys_add(struct session *session, bool is_strict, struct error *error)
{
    struct text_rows keys;
    TRY(session_rows(session, READY, PARAMETERS(session->pipeline), &keys, error));
    for (size_t i = 0; i < keys.count; i++)
        TRY(*keys.at[i][3] == 't' || add_key(session, keys.at[i], is_strict, error));
    return true;
}

bool foreign_keys_abandon(struct session *session, struct error *error)
{
    struct text_rows keys;
    TRY(session_rows(session,
                     "DELETE FROM pawl.foreign_keys k WHERE pipeline = $1"
                     " RETURNING target, name, definition || ' NOT VALID', parent IN"
                     " (SELECT target FROM pawl.copies c WHERE c.pipeline = k.pipeline)",
                     PARAMETERS(session->pipeline), &keys, error));
    for (size_t i = 0; i < keys.count; i++)
        TRY(*keys.at[i][3] == 'f' || add_key(session, keys.at[i], false, error));
    return true;
}
