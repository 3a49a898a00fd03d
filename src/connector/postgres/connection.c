#include "connector/postgres/connection.h"

#include "base/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>

#define CONNECT_PATIENCE_MS 10000
/* How often a wait looks whether it should stop. */
#define GLANCE_MS 100

/* Row security would silently leave rows out; switched off, it is an error instead. The last three
 * let the server notice a dead client, and free what that holds. */
static const char SESSION_SETTINGS[] =
    "SET DateStyle = 'ISO, MDY'; SET IntervalStyle = postgres; SET TimeZone = 'UTC';"
    "SET extra_float_digits = 3; SET bytea_output = hex; SET standard_conforming_strings = on;"
    "SET lc_monetary = 'C'; SET xmloption = content; SET array_nulls = on; SET row_security = off;"
    "SET client_min_messages = error; SET default_transaction_isolation = 'read committed';"
    "SET statement_timeout = 0; SET lock_timeout = '5s'; SET jit = off;"
    "SET idle_in_transaction_session_timeout = 0; SET idle_session_timeout = 0;"
    "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3";

static bool is_secret(const PQconninfoOption *option)
{
    return *option->dispchar == '*' || strstr(option->keyword, "scram_");
}

/* A password with an unescaped @ or / spills into the parts after it, which errors would show. */
static bool has_spilled(const PQconninfoOption *option)
{
    if (strcmp(option->keyword, "port") == 0)
        return option->val[strspn(option->val, "0123456789,")];
    bool may_spill = strcmp(option->keyword, "host") == 0 || strcmp(option->keyword, "dbname") == 0;
    return may_spill && *option->val && strchr(option->val + 1, '@');
}

bool postgres_check_url(const char *url, struct error *error)
{
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    bool is_valid = options && *url;
    for (const PQconninfoOption *option = options; is_valid && option->keyword; option++)
        is_valid = !option->val || !has_spilled(option);
    PQconninfoFree(options);
    if (is_valid)
        return true;
    error_set(error, ERROR_INVALID, "this is not a valid PostgreSQL URL");
    return FAIL_HINT(error, "write postgres://user:password@host:5432/database, with %%40 for @, "
                            "%%2F for / and %%25 for %% inside a part");
}

static void put_setting(const PQconninfoOption *option, struct buffer *out)
{
    bool is_plain = *option->val && !strpbrk(option->val, " \t\r\n\f\v'\\");
    buffer_printf(out, "%s=%s", option->keyword, is_plain ? "" : "'");
    for (const char *next = option->val; *next; next++) {
        buffer_put_string(out, *next == '\'' || *next == '\\' ? "\\" : "");
        buffer_put_byte(out, *next);
    }
    buffer_put_string(out, is_plain ? "" : "'");
}

void postgres_put_public_url(const char *url, struct buffer *out)
{
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    bool has_secret = false;
    for (const PQconninfoOption *option = options; option && option->keyword; option++)
        has_secret |= option->val && is_secret(option);
    out->failed |= !options;
    if (options && !has_secret)
        buffer_put_string(out, url);
    size_t start = out->size;
    for (const PQconninfoOption *option = options; has_secret && option->keyword; option++) {
        if (!option->val || is_secret(option))
            continue;
        buffer_put_string(out, out->size > start ? " " : "");
        put_setting(option, out);
    }
    PQconninfoFree(options);
}

/* libpq's messages run over several lines, of which the first says what happened. */
bool postgres_fail(struct postgres *postgres, struct error *error)
{
    const char *message = PQerrorMessage(postgres->raw);
    int size = (int)strcspn(message, "\n");
    postgres->sqlstate[0] = '\0';
    error_set(error, ERROR_IO, "%s: %.*s", postgres->name, size ? size : INT32_MAX,
              size ? message : "the connection was closed");
    return FAIL_HINT(error, "see that the server is up and can be reached");
}

/* Connections, rollbacks, resources, operators and the system; then locks, and a standby. */
static bool may_pass(const char *sqlstate)
{
    static const char *const passing[] = {"08", "40", "53", "57", "58", "55P03", "55006", "25006"};
    bool found = false;
    for (size_t i = 0; !found && i < COUNT_OF(passing); i++)
        found = slice_starts_with(slice_of(sqlstate), slice_of(passing[i]));
    return found;
}

static bool fail_with(struct postgres *postgres, const PGresult *result, struct error *error)
{
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
    const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);
    if (!sqlstate || !message)
        return postgres_fail(postgres, error);
    (void)snprintf(postgres->sqlstate, sizeof postgres->sqlstate, "%s", sqlstate);
    error_set(error, may_pass(sqlstate) ? ERROR_IO : ERROR_DATA, "%s: %s%s%s", postgres->name,
              message, detail ? ": " : "", detail ? excerpt_of(slice_of(detail)).text : "");
    if (strcmp(sqlstate, "55P03") == 0)
        hint = "end the transaction that holds the lock; pg_locks shows it";
    return FAIL_HINT(error, "%s", hint ? hint : "the server's log may say more");
}

/* Gives the events that are ready, which may be none. */
static bool await(struct postgres *postgres, short *events, int64_t patience_ms,
                  struct error *error)
{
    if (postgres->stopping && *postgres->stopping)
        return FAIL(error, ERROR_IO, "%s: interrupted", postgres->name);
    struct pollfd watched = {.fd = PQsocket(postgres->raw), .events = *events};
    if (watched.fd < 0)
        return postgres_fail(postgres, error);
    if (poll(&watched, 1, (int)MIN(patience_ms, GLANCE_MS)) < 0 && errno != EINTR)
        return FAIL_SYSTEM(error, "cannot wait for %s", postgres->name);
    *events = watched.revents;
    return true;
}

bool postgres_receive(struct postgres *postgres, int64_t patience_ms, struct error *error)
{
    short events = POLLIN;
    return await(postgres, &events, patience_ms, error) &&
           (!events || PQconsumeInput(postgres->raw) || postgres_fail(postgres, error));
}

bool postgres_flush(struct postgres *postgres, struct error *error)
{
    for (int left; (left = PQflush(postgres->raw)) != 0;) {
        short events = POLLIN | POLLOUT;
        TRY((left > 0 || postgres_fail(postgres, error)) &&
            await(postgres, &events, GLANCE_MS, error));
        TRY(!(events & POLLIN) || PQconsumeInput(postgres->raw) || postgres_fail(postgres, error));
    }
    return true;
}

static bool await_result(struct postgres *postgres, struct error *error)
{
    while (PQisBusy(postgres->raw))
        TRY(postgres_receive(postgres, GLANCE_MS, error));
    return true;
}

PGresult *postgres_finish(struct postgres *postgres, struct error *error)
{
    PGresult *last = NULL;
    bool ok = postgres_flush(postgres, error);
    bool is_refused = false;
    struct error later;
    for (PGresult *next; ok && (ok = await_result(postgres, is_refused ? &later : error)) &&
                         (next = PQgetResult(postgres->raw));) {
        PQclear(last);
        last = next;
        ExecStatusType status = PQresultStatus(last);
        if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH)
            break;
        if (!is_refused && (status == PGRES_FATAL_ERROR || status == PGRES_BAD_RESPONSE))
            is_refused = !fail_with(postgres, last, error);
    }
    if (ok && !is_refused && (last || postgres_fail(postgres, error)))
        return last;
    PQclear(last);
    return NULL;
}

PGresult *postgres_query(struct postgres *postgres, const char *sql, const char *const *parameters,
                         struct error *error)
{
    if (!sql)
        return FAIL_MEMORY_NULL(error);
    int count = 0;
    while (parameters && parameters[count])
        count++;
    bool is_sent =
        count ? PQsendQueryParams(postgres->raw, sql, count, NULL, parameters, NULL, NULL, 0)
              : PQsendQuery(postgres->raw, sql);
    return is_sent || postgres_fail(postgres, error) ? postgres_finish(postgres, error) : NULL;
}

bool postgres_run(struct postgres *postgres, const char *sql, const char *const *parameters,
                  struct error *error)
{
    PGresult *result = postgres_query(postgres, sql, parameters, error);
    bool ok = result != NULL;
    PQclear(result);
    return ok;
}

const char *postgres_value(struct postgres *postgres, const char *sql,
                           const char *const *parameters, struct arena *arena, struct error *error)
{
    PGresult *result = postgres_query(postgres, sql, parameters, error);
    if (!result)
        return NULL;
    char *value = arena_copy(arena, slice_of(PQntuples(result) ? PQgetvalue(result, 0, 0) : ""));
    PQclear(result);
    return value ? value : FAIL_MEMORY_NULL(error);
}

struct session_name {
    char text[48];
};

static struct session_name session_name_of(struct owner owner)
{
    struct session_name name = {"pawl"};
    if (owner.pipeline)
        (void)snprintf(name.text, sizeof name.text, "pawl %016" PRIx64 " %016" PRIx64,
                       owner.pipeline, owner.copy);
    return name;
}

bool postgres_is_own_session(const char *application_name, struct owner owner)
{
    return strcmp(application_name, session_name_of(owner).text) == 0;
}

/* libpq keeps no SQLSTATE of a refused connection, so this goes by the words. */
static bool fail_to_connect(struct postgres *postgres, struct error *error)
{
    static const char *const refusals[] = {"authentication failed", "no password supplied",
                                           "does not exist",        "pg_hba.conf",
                                           "permission denied",     "must be superuser"};
    postgres_fail(postgres, error);
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        if (!strstr(error->message, refusals[i]))
            continue;
        error->kind = ERROR_DATA;
        error_set_hint(error, "check the user, the password and the database in the URL, and that "
                              "pg_hba.conf lets them in");
    }
    return false;
}

static bool shake_hands(struct postgres *postgres, struct error *error)
{
    int64_t deadline_ms = clock_steady_ms() + CONNECT_PATIENCE_MS;
    PostgresPollingStatusType status =
        PQstatus(postgres->raw) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
    while (status != PGRES_POLLING_OK) {
        if (status == PGRES_POLLING_FAILED)
            return fail_to_connect(postgres, error);
        if (clock_steady_ms() > deadline_ms) {
            error_set(error, ERROR_IO, "%s: the server does not answer", postgres->name);
            return FAIL_HINT(error, "see that it is up and can be reached");
        }
        short events = status == PGRES_POLLING_READING ? POLLIN : POLLOUT;
        TRY(await(postgres, &events, GLANCE_MS, error));
        if (events)
            status = PQconnectPoll(postgres->raw);
    }
    if (PQserverVersion(postgres->raw) < 140000) {
        error_set(error, ERROR_DATA, "%s: the server is older than PostgreSQL 14", postgres->name);
        return FAIL_HINT(error, "upgrade it");
    }
    return PQsetnonblocking(postgres->raw, 1) == 0 || postgres_fail(postgres, error);
}

/* A delivery, and the load of a table without a key, are each one transaction of any length. */
static bool set_up_session(struct postgres *postgres, struct error *error)
{
    return postgres_run(postgres, SESSION_SETTINGS, NULL, error) &&
           (PQserverVersion(postgres->raw) < 170000 ||
            postgres_run(postgres, "SET transaction_timeout = 0", NULL, error));
}

static void ignore_notice(void *context, const char *message)
{
    (void)context, (void)message;
}

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

bool postgres_connect(struct postgres *postgres, const struct postgres_config *config,
                      struct error *error)
{
    TRY(postgres_check_url(config->url, error));
    struct session_name name = session_name_of(config->owner);
    /* The URL overrides what stands before it, and not what follows. */
    const char *const keywords[] = {
        "keepalives_idle",  "keepalives_interval", "keepalives_count", "dbname",
        "application_name", "client_encoding",     "replication",      NULL};
    const char *const values[] = {
        "10", "5", "3", config->url, name.text, "UTF8", config->is_replication ? "database" : "0",
        NULL};
    *postgres =
        (struct postgres){.raw = PQconnectStartParams(keywords, values, 1), config->stopping};
    if (!postgres->raw)
        return FAIL_MEMORY(error);
    PQsetNoticeProcessor(postgres->raw, ignore_notice, NULL);
    (void)snprintf(postgres->name, sizeof postgres->name, "%s:%s/%s",
                   or_empty(PQhost(postgres->raw)), or_empty(PQport(postgres->raw)),
                   or_empty(PQdb(postgres->raw)));
    if (shake_hands(postgres, error) && set_up_session(postgres, error))
        return true;
    postgres_close(postgres);
    return false;
}

void postgres_close(struct postgres *postgres)
{
    PQfinish(postgres->raw);
    postgres->raw = NULL;
}

void postgres_put_name(const char *name, struct buffer *sql)
{
    connector_put_quoted(slice_of(name), '"', sql);
}

void postgres_put_literal(struct slice text, struct buffer *sql)
{
    connector_put_quoted(text, '\'', sql);
}
