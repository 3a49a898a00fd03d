/* Removes what a source has made on its server. */
#include "base/clock.h"
#include "base/report.h"
#include "connector/postgres/source/preflight.h"

static bool drop_listed(struct postgres *postgres, const PGresult *listed, bool for_real,
                        struct buffer *report, struct error *error)
{
    for (int i = 0; i < PQntuples(listed); i++) {
        REPORT_LINE(report, "the %s on %s", PQgetvalue(listed, i, 0), postgres->name);
        bool ok = !for_real || postgres_run(postgres, PQgetvalue(listed, i, 1), NULL, error);
        /* The session of a run that has just ended can hold the slot for a moment. */
        for (int64_t deadline_ms = clock_steady_ms() + WAIT_PATIENCE_MS;
             !ok && strcmp(postgres->sqlstate, "55006") == 0 && clock_steady_ms() < deadline_ms;) {
            clock_sleep_ms(SLOT_POLL_MS);
            ok = postgres_run(postgres, PQgetvalue(listed, i, 1), NULL, error);
        }
        TRY(ok);
    }
    return true;
}

bool postgres_source_drop(const struct relation *relation, struct owner owner, bool for_real,
                          struct buffer *report, struct error *error)
{
    struct postgres postgres = {0};
    struct postgres_config config = {connector_option(relation, "url", ""), .owner = owner};
    PGresult *listed = NULL;
    bool ok = postgres_connect(&postgres, &config, error) &&
              (listed = postgres_query(
                   &postgres,
                   "SELECT 'replication slot ' || slot_name,"
                   " format('SELECT pg_drop_replication_slot(%L)', slot_name)"
                   " FROM pg_replication_slots WHERE starts_with(slot_name, $1)"
                   " AND database = current_database() UNION ALL"
                   " SELECT 'publication ' || pubname, format('DROP PUBLICATION %I', pubname)"
                   " FROM pg_publication WHERE starts_with(pubname, $1) ORDER BY 1 DESC",
                   PARAMETERS(slot_prefix_of(owner).text), error)) &&
              drop_listed(&postgres, listed, for_real, report, error);
    PQclear(listed);
    postgres_close(&postgres);
    return ok;
}
