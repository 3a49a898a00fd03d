#include "connector/postgres/sink/session.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* An acknowledged delivery is forgotten, so its commit must be on disk. A chunk of changes fits
 * into work_mem. */
static const char SETTINGS[] = "SET work_mem = '64MB';"
                               "SELECT set_config('synchronous_commit', 'local', false)"
                               "  WHERE current_setting('synchronous_commit') = 'off'";

static bool try_setting(struct session *session, const char *sql, bool *is_set, struct error *error)
{
    *is_set = session_run(session, sql, NULL, error);
    return *is_set || error->kind == ERROR_DATA;
}

bool session_open(struct session *session, const struct target_config *config, struct error *error)
{
    *session = (struct session){.config = config};
    (void)snprintf(session->pipeline, sizeof session->pipeline, "%016" PRIx64,
                   config->owner.pipeline);
    (void)snprintf(session->outbox, sizeof session->outbox, "%016" PRIx64, config->outbox);
    struct postgres_config connection = {.url = connector_option(config->relation, "url", ""),
                                         .owner = config->owner,
                                         .stopping = config->stopping};
    struct text_rows names;
    TRY(postgres_connect(&session->postgres, &connection, error) &&
        session_run(session, SETTINGS, NULL, error) &&
        session_rows(session, "SELECT quote_ident(current_user), quote_ident(current_database())",
                     NULL, &names, error));
    if (!(session->role = strdup(names.at[0][0])) || !(session->database = strdup(names.at[0][1])))
        return FAIL_MEMORY(error);
    /* This ends a dead run's long statement, on the systems that have it. */
    bool is_checked;
    TRY(try_setting(session, "SET client_connection_check_interval = '500ms'", &is_checked, error));
    TRY(try_setting(session, "SET session_replication_role = replica", &session->is_replica,
                    error));
    session->may_be_replica = session->is_replica;
    return true;
}

void session_close(struct session *session)
{
    postgres_close(&session->postgres);
    arena_free(&session->scratch);
    free((char *)session->role);
    free((char *)session->database);
}

static const char *keep(struct session *session, const char *text)
{
    const char *copy = text ? arena_copy(&session->scratch, slice_of(text)) : NULL;
    session->is_out_of_memory |= !copy;
    return copy ? copy : "";
}

const char *session_format(struct session *session, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    va_end(arguments);
    const char *copy = keep(session, text);
    free(text);
    return copy;
}

const char *session_take(struct session *session, struct buffer *text)
{
    const char *copy = keep(session, buffer_string(text));
    buffer_free(text);
    return copy;
}

const char *session_name(struct session *session, const char *name)
{
    struct buffer text = {0};
    postgres_put_name(name, &text);
    return session_take(session, &text);
}

const char *session_literal(struct session *session, struct slice text)
{
    struct buffer literal = {0};
    postgres_put_literal(text, &literal);
    return session_take(session, &literal);
}

bool session_run(struct session *session, const char *sql, const char *const *parameters,
                 struct error *error)
{
    return postgres_run(&session->postgres, session->is_out_of_memory ? NULL : sql, parameters,
                        error);
}

static bool keep_rows(struct session *session, const PGresult *result, struct text_rows *rows)
{
    rows->count = (size_t)PQntuples(result);
    TRY(rows->at = ARENA_NEW(&session->scratch, const char **, rows->count));
    for (size_t r = 0; r < rows->count; r++) {
        TRY(rows->at[r] = ARENA_NEW(&session->scratch, const char *, (size_t)PQnfields(result)));
        for (int field = 0; field < PQnfields(result); field++)
            rows->at[r][field] = keep(session, PQgetvalue(result, (int)r, field));
    }
    return !session->is_out_of_memory;
}

bool session_rows(struct session *session, const char *sql, const char *const *parameters,
                  struct text_rows *rows, struct error *error)
{
    PGresult *result = postgres_query(&session->postgres, session->is_out_of_memory ? NULL : sql,
                                      parameters, error);
    bool ok = result && (keep_rows(session, result, rows) || FAIL_MEMORY(error));
    PQclear(result);
    return ok;
}

bool session_finds(struct session *session, const char *sql, const char *const *parameters,
                   bool *is_found, struct error *error)
{
    struct text_rows rows;
    TRY(session_rows(session, sql, parameters, &rows, error));
    *is_found = rows.count > 0;
    return true;
}

bool session_attempt(struct session *session, const char *sql, bool *is_done, struct error *error)
{
    *is_done =
        session_run(session, session_format(session, "SAVEPOINT attempt; %s; RELEASE attempt", sql),
                    NULL, error);
    return *is_done || (error->kind == ERROR_DATA &&
                        session_run(session, "ROLLBACK TO attempt; RELEASE attempt", NULL, error));
}

bool session_run_or_warn(struct session *session, const char *what, const char *sql,
                         struct error *error)
{
    bool is_done;
    TRY(session_attempt(session, sql, &is_done, error));
    if (is_done)
        return true;
    error_set_place(error, "%s is left out", what);
    error_set_hint(error, "see to that in the target, then run there: %s", sql);
    session_warn(session, error);
    return true;
}

void session_warn(const struct session *session, const struct error *warning)
{
    warner_tell(session->config->warner, warning);
}

bool session_failed_with(const struct session *session, const char *sqlstate)
{
    return slice_starts_with(slice_of(session->postgres.sqlstate), slice_of(sqlstate));
}

bool session_act_for(struct session *session, bool is_copy, struct error *error)
{
    if (!session->may_be_replica || session->is_replica == is_copy)
        return true;
    session->is_replica = is_copy;
    return session_run(session,
                       is_copy ? "SET session_replication_role = replica"
                               : "SET session_replication_role = origin",
                       NULL, error);
}

bool session_hint_at_replica(const struct session *session, struct error *error)
{
    if (PQserverVersion(session->postgres.raw) < 150000)
        return FAIL_HINT(error, "connect as a role that may set session_replication_role, so that "
                                "Pawl can switch the target's triggers and foreign keys off");
    return FAIL_HINT(error,
                     "let Pawl switch the target's triggers and foreign keys off for its own "
                     "writes: GRANT SET ON PARAMETER session_replication_role TO %s",
                     session->role);
}
