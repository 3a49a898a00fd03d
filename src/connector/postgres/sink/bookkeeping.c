#include "connector/postgres/sink/bookkeeping.h"

#include "base/hash.h"
#include "base/report.h"
#include "base/versions.h"
#include "connector/postgres/sink/foreign_keys.h"

#include <inttypes.h>
#include <stdlib.h>

#define FORMAT VERSION_TEXT(VERSION_OF_POSTGRES_LEDGER)

/* Pipelines share the schema, so they take turns at making and removing it. The key spells "pawl".
 */
#define BEGIN_ALONE "BEGIN; SELECT pg_advisory_xact_lock(1885435756)"

static const char CREATE_TABLES[] =
    "CREATE TABLE pawl.ledger (pipeline text, outbox text, format integer NOT NULL,"
    "  batch bigint NOT NULL, run text NOT NULL, PRIMARY KEY (pipeline, outbox));"
    "CREATE TABLE pawl.copies (pipeline text, target text, outbox text NOT NULL,"
    "  origin text NOT NULL, stage text NOT NULL, staging text, is_bare boolean NOT NULL,"
    "  sink bigint NOT NULL, is_forced boolean NOT NULL, column_count integer NOT NULL,"
    "  PRIMARY KEY (pipeline, target));"
    "CREATE TABLE pawl.foreign_keys (pipeline text, target text, name text, parent text NOT NULL,"
    "  definition text NOT NULL, PRIMARY KEY (pipeline, target, name))";

static const char FIND_SCHEMA[] = "SELECT FROM pg_namespace WHERE nspname = 'pawl'";
static const char FIND_LEDGER[] = "SELECT FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace"
                                  " WHERE nspname = 'pawl' AND relname = 'ledger'";

static bool explain_access(const struct session *session, struct error *error)
{
    if (error->kind != ERROR_DATA || !session_failed_with(session, "42501"))
        return false;
    return FAIL_HINT(error,
                     "Pawl keeps its ledger in the schema \"pawl\"; as its owner, run: GRANT ALL ON"
                     " SCHEMA pawl TO %s; GRANT ALL ON ALL TABLES IN SCHEMA pawl TO %s",
                     session->role, session->role);
}

static bool create_schema(struct session *session, struct error *error)
{
    bool exists;
    TRY(session_finds(session, FIND_SCHEMA, NULL, &exists, error));
    if (exists || session_run(session, "CREATE SCHEMA pawl", NULL, error))
        return true;
    if (error->kind == ERROR_DATA && session_failed_with(session, "42501"))
        error_set_hint(error,
                       "Pawl keeps its ledger in the schema \"pawl\"; as the database's owner, "
                       "run: GRANT CREATE ON DATABASE %s TO %s",
                       session->database, session->role);
    return false;
}

static bool create_missing(struct session *session, struct error *error)
{
    bool exists;
    TRY(session_run(session, BEGIN_ALONE, NULL, error) && create_schema(session, error) &&
        session_finds(session, FIND_LEDGER, NULL, &exists, error));
    TRY(exists || session_run(session, CREATE_TABLES, NULL, error) ||
        explain_access(session, error));
    TRY(session_run(session,
                    "INSERT INTO pawl.ledger VALUES ($1, $2, " FORMAT
                    ", 0, '0000000000000000') ON CONFLICT DO NOTHING",
                    PARAMETERS(session->pipeline, session->outbox), error) ||
        explain_access(session, error));
    return session_run(session, "COMMIT", NULL, error);
}

/* A member of a cluster that is paused, or cut off, would hold the lock for any time. */
static bool end_holder(struct session *session, const char *process, struct error *error)
{
    if (session_run(session, "SELECT pg_terminate_backend($1::integer)", PARAMETERS(process),
                    error))
        return true;
    if (session_failed_with(session, "42501"))
        error_set_hint(error, "let all members of the cluster connect as the same role");
    return false;
}

static bool judge_holder(struct session *session, const char *const *key, struct error *error)
{
    struct text_rows holders;
    TRY(session_rows(session,
                     "SELECT pid, application_name FROM pg_locks JOIN pg_stat_activity USING (pid)"
                     " WHERE locktype = 'advisory' AND granted AND datname = current_database()"
                     " AND (classid, objid, objsubid) = ($1::oid, $2::oid, 2)",
                     key, &holders, error));
    if (!holders.count)
        return true;
    if (postgres_is_own_session(holders.at[0][1], session->config->owner))
        return !session->config->takes_over || end_holder(session, holders.at[0][0], error);
    error_set(error, ERROR_BUSY,
              "%s: a copy of this state directory is writing to the target (server process %s)",
              session->postgres.name, holders.at[0][0]);
    return FAIL_HINT(error, "stop one of the two; only one may run");
}

/* A dead run holds the lock until its last COMMIT has taken effect or cannot any more. */
static bool take_lock(struct session *session, const char *outbox, struct error *error)
{
    uint64_t hash = hash_seeded(slice_of(outbox), session->config->owner.pipeline);
    const char *const *key = PARAMETERS(session_format(session, "%" PRIu64, hash >> 33),
                                        session_format(session, "%" PRIu64, hash & INT32_MAX));
    bool is_taken;
    TRY(session_finds(session, "SELECT WHERE pg_try_advisory_lock($1, $2)", key, &is_taken, error));
    if (is_taken)
        return true;
    TRY(judge_holder(session, key, error));
    if (session_run(session, "SELECT pg_advisory_lock($1, $2)", key, error))
        return true;
    if (!session_failed_with(session, "55P03"))
        return false;
    error_set(error, ERROR_IO, "%s: the server still has the connection of an earlier run",
              session->postgres.name);
    return FAIL_HINT(error,
                     "wait, or end it with pg_terminate_backend; its application_name starts with "
                     "\"pawl %s\"",
                     session->pipeline);
}

bool bookkeeping_open(struct session *session, struct error *error)
{
    return take_lock(session, session->outbox, error) && create_missing(session, error);
}

static bool check_format(const struct session *session, const char *format, struct error *error)
{
    return version_check(strtoull(format, NULL, 10), VERSION_OF_POSTGRES_LEDGER, ERROR_DATA, error,
                         "%s: pawl.ledger", session->postgres.name);
}

bool bookkeeping_read_ledger(struct session *session, struct batch_id *ledger, struct error *error)
{
    struct text_rows rows;
    TRY(session_rows(session,
                     "SELECT format, batch, run FROM pawl.ledger"
                     " WHERE pipeline = $1 AND outbox = $2",
                     PARAMETERS(session->pipeline, session->outbox), &rows, error));
    *ledger = (struct batch_id){0};
    if (!rows.count)
        return true;
    *ledger =
        (struct batch_id){strtoull(rows.at[0][1], NULL, 10), strtoull(rows.at[0][2], NULL, 16)};
    return check_format(session, rows.at[0][0], error);
}

bool bookkeeping_move_ledger(struct session *session, struct batch_id from, struct batch_id to,
                             struct error *error)
{
    bool is_moved;
    TRY(session_finds(session,
                      "UPDATE pawl.ledger SET batch = $5, run = $6"
                      " WHERE (pipeline, outbox, batch, run) = ($1, $2, $3, $4) RETURNING 1",
                      PARAMETERS(session->pipeline, session->outbox,
                                 session_format(session, "%" PRIu64, from.number),
                                 session_format(session, "%016" PRIx64, from.run),
                                 session_format(session, "%" PRIu64, to.number),
                                 session_format(session, "%016" PRIx64, to.run)),
                      &is_moved, error));
    if (is_moved)
        return true;
    error_set(error, ERROR_DAMAGED, "%s: the ledger no longer stands at batch %" PRIu64,
              session->postgres.name, from.number);
    return FAIL_HINT(error,
                     "if the target was restored or edited, run `pawl reload TABLE --force`");
}

static bool drop_ledgers(struct session *session, bool for_real, struct buffer *report,
                         struct error *error)
{
    struct text_rows ledgers;
    TRY(session_rows(session, "SELECT outbox, format FROM pawl.ledger WHERE pipeline = $1",
                     PARAMETERS(session->pipeline), &ledgers, error));
    for (size_t i = 0; i < ledgers.count; i++) {
        TRY(check_format(session, ledgers.at[i][1], error));
        TRY(!for_real || take_lock(session, ledgers.at[i][0], error));
    }
    if (ledgers.count)
        REPORT_LINE(report, "the ledger in %s", session->postgres.name);
    return !for_real || session_run(session, "DELETE FROM pawl.ledger WHERE pipeline = $1",
                                    PARAMETERS(session->pipeline), error);
}

static bool drop_copies(struct session *session, bool for_real, struct buffer *report,
                        struct error *error)
{
    const char *const *pipeline = PARAMETERS(session->pipeline);
    struct text_rows staged;
    TRY(session_rows(session,
                     "SELECT staging, target FROM pawl.copies"
                     " WHERE pipeline = $1 AND to_regclass(staging) IS NOT NULL ORDER BY target",
                     pipeline, &staged, error));
    for (size_t i = 0; i < staged.count; i++) {
        REPORT_LINE(report, "the staging table for %s in %s", staged.at[i][1],
                    session->postgres.name);
        TRY(!for_real ||
            session_run(session, session_format(session, "DROP TABLE %s", staged.at[i][0]), NULL,
                        error));
    }
    return !for_real ||
           (foreign_keys_abandon(session, error) &&
            session_run(session, "DELETE FROM pawl.copies WHERE pipeline = $1", pipeline, error));
}

/* The schema stays if it is in other use, or is not this role's to remove. */
static bool drop_schema(struct session *session, bool for_real, struct buffer *report,
                        struct error *error)
{
    bool is_unused;
    TRY(session_finds(
        session,
        "SELECT FROM pg_namespace n WHERE nspname = 'pawl' AND pg_has_role(nspowner, 'USAGE')"
        " AND NOT EXISTS (SELECT FROM pawl.ledger WHERE pipeline <> $1)"
        " AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = n.tableoid AND refobjid = n.oid"
        "   AND objid <> ALL (ARRAY(SELECT to_regclass(staging) FROM pawl.copies"
        "                           WHERE to_regclass(staging) IS NOT NULL)::oid[]"
        "     || '{pawl.ledger,pawl.copies,pawl.foreign_keys}'::regclass[]::oid[]))",
        PARAMETERS(session->pipeline), &is_unused, error));
    if (is_unused && for_real)
        TRY(session_attempt(session,
                            "DROP TABLE pawl.ledger, pawl.copies, pawl.foreign_keys;"
                            "DROP SCHEMA pawl",
                            &is_unused, error));
    if (is_unused)
        REPORT_LINE(report, "the schema \"pawl\" in %s", session->postgres.name);
    return true;
}

bool bookkeeping_drop(struct session *session, bool for_real, struct buffer *report,
                      struct error *error)
{
    bool exists;
    TRY(session_run(session, BEGIN_ALONE, NULL, error) &&
        session_finds(session, FIND_LEDGER, NULL, &exists, error));
    TRY(!exists ||
        (drop_ledgers(session, for_real, report, error) &&
         drop_copies(session, for_real, report, error) &&
         drop_schema(session, for_real, report, error)) ||
        explain_access(session, error));
    return buffer_check(report, error) && session_run(session, "COMMIT", NULL, error);
}
