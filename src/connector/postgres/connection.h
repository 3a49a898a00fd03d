/* A connection to PostgreSQL that can always be interrupted, and whose errors never show a
 * password. Its session prints values in one fixed way: UTF-8, ISO dates, UTC, and floats in full.
 *
 * An error that may pass by itself, such as a lost connection, a deadlock or a lock that was not
 * granted in time, is an ERROR_IO. Any other from the server is an ERROR_DATA. Each starts with the
 * server's name. One thread at a time. */
#pragma once

#include "connector/connector.h"

#include <libpq-fe.h>
#include <stdatomic.h>

struct postgres_config {
    const char *url;
    struct owner owner;          /* shown as the application's name; may be zeroed */
    const atomic_bool *stopping; /* once it is set, waiting fails; may be NULL */
    bool is_replication;
};

/* A zeroed connection is closed. */
struct postgres {
    PGconn *raw; /* does not block */
    const atomic_bool *stopping;
    char name[200];          /* "host:port/database" */
    char sqlstate[6];        /* of the last error from the server */
    bool has_prepared_facts; /* see source/facts.c */
};

/* Errors are ERROR_INVALID, and repeat nothing of the URL. */
MUST_CHECK bool postgres_check_url(const char *url, struct error *error);
/* Appends what a valid URL says but for its secrets, in a form that still connects. */
void postgres_put_public_url(const char *url, struct buffer *out);

MUST_CHECK bool postgres_connect(struct postgres *postgres, const struct postgres_config *config,
                                 struct error *error);
void postgres_close(struct postgres *postgres);

/* Runs SQL and gives its last result, which the caller clears. The parameters are text, and end
 * with NULL. Without any, the SQL may be several statements. A COPY gives its first result. */
MUST_CHECK PGresult *postgres_query(struct postgres *postgres, const char *sql,
                                    const char *const *parameters, struct error *error);
#define PARAMETERS(...) ((const char *const[]){__VA_ARGS__, NULL})
/* The same without the result. NULL for the SQL means that memory ran out, as from buffer_string.
 */
MUST_CHECK bool postgres_run(struct postgres *postgres, const char *sql,
                             const char *const *parameters, struct error *error);
/* The same for the first value of the first row, copied into the arena. NULL or no row is "". */
MUST_CHECK const char *postgres_value(struct postgres *postgres, const char *sql,
                                      const char *const *parameters, struct arena *arena,
                                      struct error *error);

/* The second half of postgres_query, for whoever has called a PQsend function, or ended a COPY. */
MUST_CHECK PGresult *postgres_finish(struct postgres *postgres, struct error *error);
/* Returns once all that libpq holds has been sent. */
MUST_CHECK bool postgres_flush(struct postgres *postgres, struct error *error);
/* Waits a tenth of a second at most for input, and takes in what there is. */
MUST_CHECK bool postgres_receive(struct postgres *postgres, int64_t patience_ms,
                                 struct error *error);
/* Reports the failure of a libpq call that gives no result. */
bool postgres_fail(struct postgres *postgres, struct error *error);

/* Whether a session with this application_name is one of the owner's own state directory. Since the
 * caller holds that directory, it is then this run's or a dead one's. */
bool postgres_is_own_session(const char *application_name, struct owner owner);

/* Append a name in double quotes, and a string constant. */
void postgres_put_name(const char *name, struct buffer *sql);
void postgres_put_literal(struct slice text, struct buffer *sql);

static inline bool postgres_is_true(const PGresult *result, int row, int column)
{
    return *PQgetvalue(result, row, column) == 't';
}
