#include "connector/postgres/sink/prerequisites.h"

struct prerequisite {
    enum part_kind kind;
    const char *noun;
    const char *finder; /* a query that gives a row if it exists */
};

static const struct prerequisite PREREQUISITES[] = {
    {PART_EXTENSION, "extension", "SELECT FROM pg_extension WHERE extname = $1"},
    {PART_COLLATION, "collation", "SELECT WHERE to_regcollation($1) IS NOT NULL"},
    {PART_TYPE, "type", "SELECT WHERE to_regtype($1) IS NOT NULL"},
    {PART_SEQUENCE, "sequence", "SELECT WHERE to_regclass($1) IS NOT NULL"},
};

/* IF NOT EXISTS would ask for the privilege even if the schema is there. */
bool prerequisites_create_schema(struct session *session, const char *schema, struct error *error)
{
    bool exists;
    TRY(session_finds(session, "SELECT FROM pg_namespace WHERE nspname = $1", PARAMETERS(schema),
                      &exists, error));
    const char *name = session_name(session, schema);
    if (exists ||
        session_run(session, session_format(session, "CREATE SCHEMA %s", name), NULL, error))
        return true;
    if (error->kind == ERROR_DATA && session_failed_with(session, "42501"))
        error_set_hint(error, "create the schema %s, or run: GRANT CREATE ON DATABASE %s TO %s",
                       name, session->database, session->role);
    return false;
}

static bool create_if_missing(struct session *session, const struct prerequisite *prerequisite,
                              const struct definition_part *part, bool *is_new, struct error *error)
{
    bool exists;
    TRY(session_finds(session, prerequisite->finder, PARAMETERS(part->name), &exists, error));
    *is_new = !exists && *part->sql;
    const char *what = session_format(session, "the %s %s", prerequisite->noun, part->name);
    return !*is_new || (prerequisites_create_schema(session, part->schema, error) &&
                        session_run_or_warn(session, what, part->sql, error));
}

bool prerequisites_create(struct session *session, const struct table_definition *definition,
                          struct error *error)
{
    bool is_new = false;
    for (size_t i = 0; i < definition->count; i++) {
        const struct definition_part *part = &definition->parts[i];
        for (size_t p = 0; p < COUNT_OF(PREREQUISITES); p++)
            TRY(PREREQUISITES[p].kind != part->kind ||
                create_if_missing(session, &PREREQUISITES[p], part, &is_new, error));
        if (part->kind == PART_DOMAIN_RULE && is_new)
            TRY(session_run_or_warn(session,
                                    session_format(session, "a rule of the domain %s", part->name),
                                    part->sql, error));
    }
    return true;
}
