/* The sink's connection, and what all its parts need to put SQL together and run it. */
#pragma once

#include "connector/postgres/connection.h"
#include "connector/sink.h"

struct session {
    struct postgres postgres;
    const struct target_config *config;
    char pipeline[17], outbox[17]; /* in hexadecimal, as the tables in "pawl" hold them */
    const char *role, *database;   /* quoted, for hints; the session's own */
    bool may_be_replica;           /* the role may switch triggers and foreign keys off */
    bool is_replica;

    struct arena scratch; /* for one event or one statement */
    /* Sticks, and fails the next statement, so that text can be put together without checks. */
    bool is_out_of_memory;
};

/* A result in scratch memory. NULL reads as "". */
struct text_rows {
    const char ***at;
    size_t count;
};

/* The session must be closed even if this fails. */
MUST_CHECK bool session_open(struct session *session, const struct target_config *config,
                             struct error *error);
void session_close(struct session *session);

/* These four give scratch memory, and "" if there is none. */
const char *session_format(struct session *session, const char *format, ...) PRINTF_LIKE(2);
/* Frees the buffer. */
const char *session_take(struct session *session, struct buffer *text);
const char *session_name(struct session *session, const char *name);
const char *session_literal(struct session *session, struct slice text);

/* Parameters are as for postgres_query. */
MUST_CHECK bool session_run(struct session *session, const char *sql, const char *const *parameters,
                            struct error *error);
MUST_CHECK bool session_rows(struct session *session, const char *sql,
                             const char *const *parameters, struct text_rows *rows,
                             struct error *error);
/* Whether a query gives any row. */
MUST_CHECK bool session_finds(struct session *session, const char *sql,
                              const char *const *parameters, bool *is_found, struct error *error);

/* Runs statements that the server may refuse. Then they are undone, the error says why, and the
 * transaction goes on. */
MUST_CHECK bool session_attempt(struct session *session, const char *sql, bool *is_done,
                                struct error *error);
/* The same, with a warning that `what` is left out. */
MUST_CHECK bool session_run_or_warn(struct session *session, const char *what, const char *sql,
                                    struct error *error);
void session_warn(const struct session *session, const struct error *warning);

/* Whether the server's last error has this SQLSTATE, or is of this class. */
bool session_failed_with(const struct session *session, const char *sqlstate);

/* Switches triggers and foreign keys off for a copy if the role may, and on for anything else. Not
 * for use under a savepoint that may be rolled back. */
MUST_CHECK bool session_act_for(struct session *session, bool is_copy, struct error *error);
/* Says how to let the role do that. */
bool session_hint_at_replica(const struct session *session, struct error *error);
