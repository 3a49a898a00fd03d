/* A connection to a SQLite file. An error that may pass by itself, such as a lock or a full disk,
 * is an ERROR_IO, and any other an ERROR_DATA. Each starts with the file's path. */
#pragma once

#include "base/file.h"

#include <sqlite3.h>
#include <stdatomic.h>

/* A zeroed database is closed. An open one must stay where it is. */
struct database {
    sqlite3 *raw;
    struct path path;
    struct file_info opened;
    const atomic_bool *stopping; /* once it is set, waiting for a lock fails; may be NULL */
};

/* Creates the file if need be. Commits are durable. Close it even if this fails. */
MUST_CHECK bool database_open(struct database *database, const char *path,
                              const atomic_bool *stopping, struct error *error);
/* Rolls back what is not committed. All statements must be finalized. */
void database_close(struct database *database);

/* Makes durable what has been read. A crash can leave a commit that shows but was never synced. */
MUST_CHECK bool database_sync(struct database *database, struct error *error);

/* Fails if the path no longer leads to the open file. */
MUST_CHECK bool database_check_in_place(struct database *database, struct error *error);

/* Reports the last call's failure. */
bool database_fail(struct database *database, struct error *error);

/* For all of these, NULL for the SQL means that memory ran out, as from buffer_string. */
MUST_CHECK bool database_prepare(struct database *database, const char *sql,
                                 sqlite3_stmt **statement, struct error *error);
/* Runs one statement with text parameters that end with NULL, or with none. If `numbers` is not
 * NULL, it gets the first `count` values of the first row, and is left alone if there is no row. */
MUST_CHECK bool database_ask(struct database *database, const char *sql,
                             const char *const *parameters, int64_t *numbers, int count,
                             struct error *error);
#define TEXTS(...) ((const char *const[]){__VA_ARGS__, NULL})

MUST_CHECK static inline bool database_run(struct database *database, const char *sql,
                                           const char *const *parameters, struct error *error)
{
    return database_ask(database, sql, parameters, NULL, 0, error);
}

/* Appends a name in double quotes. */
void database_put_name(const char *name, struct buffer *sql);
