#include "connector/sqlite/database.h"

#include "base/clock.h"
#include "connector/connector.h"

#include <errno.h>
#include <unistd.h>

#define LOCK_PAUSE_MS 5
#define LOCK_PATIENCE_MS 2000

/* Foreign keys cannot hold while a table loads. A large delivery must not leave a large log. */
static const char SETTINGS[] = "PRAGMA synchronous = FULL; PRAGMA foreign_keys = OFF;"
                               "PRAGMA cache_size = -16384; PRAGMA journal_size_limit = 67108864";

static const char *hint_for(int code)
{
    switch (code) {
    case SQLITE_BUSY:
    case SQLITE_LOCKED:
        return "end the transaction that another program has open on it";
    case SQLITE_FULL:
        return "free some space on that disk";
    case SQLITE_IOERR:
        return "check the disk, and look in the system's log";
    case SQLITE_CANTOPEN:
    case SQLITE_READONLY:
    case SQLITE_PERM:
        return "check the path, and that both the file and its folder can be written";
    case SQLITE_NOTADB:
    case SQLITE_CORRUPT:
        return "give the path of a sound SQLite database, or of a file that is not there yet";
    default:
        return "change the table so that it takes the rows";
    }
}

static bool is_broken_link(const char *path)
{
    char first;
    return readlink(path, &first, 1) >= 0 && access(path, F_OK) != 0;
}

/* SQLite tries to read a file that it could not create, and so reports it as missing. Where
 * neither a folder nor permission is what lacks, the disk has refused. */
static bool disk_refused_a_file(const struct database *database, int code)
{
    return code == SQLITE_CANTOPEN && sqlite3_system_errno(database->raw) == ENOENT &&
           !is_broken_link(database->path.text) &&
           access(path_parent(database->path.text).text, W_OK | X_OK) == 0;
}

bool database_fail(struct database *database, struct error *error)
{
    int code = sqlite3_errcode(database->raw);
    if (code == SQLITE_NOMEM)
        return FAIL_MEMORY(error);
    code = disk_refused_a_file(database, code) ? SQLITE_IOERR : code;
    bool may_pass = code == SQLITE_BUSY || code == SQLITE_LOCKED || code == SQLITE_FULL ||
                    code == SQLITE_IOERR || code == SQLITE_PROTOCOL;
    error_set(error, may_pass ? ERROR_IO : ERROR_DATA, "%s: %s", database->path.text,
              sqlite3_errmsg(database->raw));
    return FAIL_HINT(error, "%s", hint_for(code));
}

static int wait_for_lock(void *context, int attempts)
{
    const struct database *database = context;
    if (attempts >= LOCK_PATIENCE_MS / LOCK_PAUSE_MS || (database->stopping && *database->stopping))
        return 0;
    clock_sleep_ms(LOCK_PAUSE_MS);
    return 1;
}

bool database_open(struct database *database, const char *path, const atomic_bool *stopping,
                   struct error *error)
{
    *database = (struct database){.path = path_of("%s", path), .stopping = stopping};
    TRY(folder_ensure_shared(path_parent(path).text, error) || file_fail_lasting(error));
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(path, &database->raw, flags, NULL) != SQLITE_OK ||
        sqlite3_busy_handler(database->raw, wait_for_lock, database) != SQLITE_OK ||
        sqlite3_exec(database->raw, SETTINGS, NULL, NULL, NULL) != SQLITE_OK)
        return database_fail(database, error);
    return path_describe(path, &database->opened, error);
}

void database_close(struct database *database)
{
    int code = sqlite3_close(database->raw);
    assert(code == SQLITE_OK);
    database->raw = NULL;
}

/* A checkpoint syncs SQLite's log. The log's name needs a sync too, and SQLite ignores it if its
 * own fails. */
bool database_sync(struct database *database, struct error *error)
{
    int code =
        sqlite3_wal_checkpoint_v2(database->raw, NULL, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
    TRY(code == SQLITE_OK || database_fail(database, error));
    return folder_sync(path_parent(sqlite3_db_filename(database->raw, "main")).text, error);
}

bool database_check_in_place(struct database *database, struct error *error)
{
    struct file_info named;
    TRY(path_describe(database->path.text, &named, error));
    if (file_info_same_file(named, database->opened))
        return true;
    /* SQLite leaves the log of a file that has moved, and would apply it to the one that is there
     * now. If emptying it fails, there is nothing better to do. */
    (void)sqlite3_exec(database->raw, "ROLLBACK", NULL, NULL, NULL);
    (void)sqlite3_wal_checkpoint_v2(database->raw, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    error_set(error, ERROR_IO, "%s was removed or replaced", database->path.text);
    return FAIL_HINT(error, "stop the pipeline before you move its database");
}

bool database_prepare(struct database *database, const char *sql, sqlite3_stmt **statement,
                      struct error *error)
{
    if (!sql)
        return FAIL_MEMORY(error);
    return sqlite3_prepare_v2(database->raw, sql, -1, statement, NULL) == SQLITE_OK ||
           database_fail(database, error);
}

bool database_ask(struct database *database, const char *sql, const char *const *parameters,
                  int64_t *numbers, int count, struct error *error)
{
    sqlite3_stmt *statement = NULL;
    TRY(database_prepare(database, sql, &statement, error));
    int code = SQLITE_OK;
    for (int i = 0; code == SQLITE_OK && parameters && parameters[i]; i++)
        code = sqlite3_bind_text(statement, i + 1, parameters[i], -1, SQLITE_STATIC);
    if (code == SQLITE_OK)
        code = sqlite3_step(statement);
    for (int i = 0; code == SQLITE_ROW && i < count; i++)
        numbers[i] = sqlite3_column_int64(statement, i);
    while (code == SQLITE_ROW)
        code = sqlite3_step(statement);
    bool ok = code == SQLITE_DONE || database_fail(database, error);
    sqlite3_finalize(statement);
    return ok;
}

void database_put_name(const char *name, struct buffer *sql)
{
    connector_put_quoted(slice_of(name), '"', sql);
}
