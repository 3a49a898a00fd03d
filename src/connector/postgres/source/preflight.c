#include "connector/postgres/source/preflight.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const char SERVER_SQL[] =
    "SELECT (SELECT system_identifier FROM pg_control_system()), d.oid,"
    " CASE WHEN pg_is_in_recovery() THEN 'SELECT pg_promote();' END,"
    " CASE WHEN current_setting('wal_level') <> 'logical'"
    "  THEN 'ALTER SYSTEM SET wal_level = logical; (then restart the server)' END,"
    " CASE WHEN NOT (r.rolsuper OR r.rolreplication) THEN"
    "  CASE WHEN to_regrole('rds_replication') IS NULL"
    "  THEN format('ALTER ROLE %I REPLICATION;', r.rolname)"
    "  WHEN NOT pg_has_role(to_regrole('rds_replication'), 'USAGE')"
    "  THEN format('GRANT rds_replication TO %I;', r.rolname) END END,"
    " CASE WHEN NOT has_database_privilege(d.oid, 'CREATE')"
    "  THEN format('GRANT CREATE ON DATABASE %I TO %I;', d.datname, r.rolname) END,"
    " (SELECT CASE WHEN count(*) >= current_setting('max_replication_slots')::int"
    "  AND bool_or(starts_with(slot_name, $1) AND datoid = d.oid) IS NOT TRUE"
    "  THEN format('ALTER SYSTEM SET max_replication_slots = %s; (then restart the server)',"
    "  count(*) + 4) END FROM pg_replication_slots)"
    " FROM pg_database d, pg_roles r WHERE d.datname = current_database() AND r.rolname = "
    "current_user";

static const char *const SERVER_DEFECTS[] = {
    "it is a standby, so use its primary", "wal_level is not logical",
    "this role may not use replication",   "this role may not create a publication",
    "all replication slots are taken",
};

struct slot_prefix slot_prefix_of(struct owner owner)
{
    struct slot_prefix prefix;
    (void)snprintf(prefix.text, sizeof prefix.text, "pawl_%016" PRIx64 "_", owner.pipeline);
    return prefix;
}

static void add_finding(struct findings *findings, const char *defect, const char *fix)
{
    enum {
        RESERVED_BYTES = 280 /* for the words around them */
    };
    struct error *error = &findings->error;
    size_t said = strlen(error->message);
    size_t hinted = strlen(error->hint);
    if (findings->count++ && (said + strlen(defect) + RESERVED_BYTES > sizeof error->message ||
                              hinted + strlen(fix) + RESERVED_BYTES / 8 > sizeof error->hint)) {
        findings->untold++;
        return;
    }
    (void)snprintf(error->message + said, sizeof error->message - said, "%s%s", said ? "; " : "",
                   defect);
    if (!strstr(error->hint, fix))
        (void)snprintf(error->hint + hinted, sizeof error->hint - hinted, " %s", fix);
}

bool preflight_judge(const struct postgres *postgres, const struct findings *findings,
                     struct error *error)
{
    if (!findings->count)
        return true;
    error_set(error, ERROR_DATA, "%s is not ready: %s%s%s%s", postgres->name,
              findings->error.message, findings->untold ? "; and " : "",
              findings->untold ? number_text_of(findings->untold).text : "",
              findings->untold ? " more" : "");
    return FAIL_HINT(error, "run there:%s", findings->error.hint);
}

bool preflight_server(struct postgres *postgres, struct owner owner, struct server *server,
                      struct findings *findings, struct error *error)
{
    struct slot_prefix prefix = slot_prefix_of(owner);
    PGresult *result = postgres_query(postgres, SERVER_SQL,
                                      PARAMETERS(owner.pipeline ? prefix.text : "pawl_"), error);
    TRY(result);
    server->system_id = (uint64_t)strtoll(PQgetvalue(result, 0, 0), NULL, 10);
    (void)snprintf(server->slot, sizeof server->slot, "%s%s", prefix.text,
                   PQgetvalue(result, 0, 1));
    for (int i = 0; i < (int)COUNT_OF(SERVER_DEFECTS); i++) {
        if (!PQgetisnull(result, 0, 2 + i))
            add_finding(findings, SERVER_DEFECTS[i], PQgetvalue(result, 0, 2 + i));
    }
    PQclear(result);
    return true;
}

bool preflight_table(struct postgres *postgres, const struct relation *relation,
                     const char *publication, struct table_facts *facts, struct findings *findings,
                     struct error *error)
{
    uint32_t oid;
    TRY(source_find_table(postgres, relation, &oid, error) &&
        facts_fetch(postgres, oid, publication, facts, error));
    if (facts->defect)
        add_finding(findings, facts->defect, facts->fix);
    return facts->defect || columns_choose(relation, facts, error);
}

bool postgres_source_preflight(const struct postgres_source_config *config, struct error *error)
{
    struct postgres postgres = {0};
    struct postgres_config connecting = {.url =
                                             connector_option(config->tables->relation, "url", "")};
    struct findings findings = {0};
    struct server server;
    bool ok = postgres_connect(&postgres, &connecting, error) &&
              preflight_server(&postgres, config->owner, &server, &findings, error);
    for (size_t i = 0; ok && i < config->table_count; i++) {
        struct table_facts facts = {0};
        ok = preflight_table(&postgres, config->tables[i].relation, "", &facts, &findings, error);
        facts_free(&facts);
    }
    ok = ok && preflight_judge(&postgres, &findings, error);
    postgres_close(&postgres);
    return ok;
}

bool postgres_source_identify(const struct relation *relation, struct owner owner,
                              struct capture_status *status, struct error *error)
{
    struct postgres postgres = {0};
    struct postgres_config config = {connector_option(relation, "url", ""), .owner = owner};
    struct findings findings = {0};
    struct server server = {0};
    bool ok = postgres_connect(&postgres, &config, error) &&
              preflight_server(&postgres, owner, &server, &findings, error);
    postgres_close(&postgres);
    status->system_id = server.system_id;
    memcpy(status->slot, server.slot, sizeof status->slot);
    return ok;
}
