/* A delivery is one transaction. SQLite's locks last only that long, so the fence against a copy of
 * the state directory is a lock on the file PATH-pawl, at a byte that the outbox's id picks. */
#include "connector/sqlite/sqlite_sink.h"

#include "base/failpoint.h"
#include "base/lock.h"
#include "base/report.h"
#include "connector/sqlite/rows.h"
#include "connector/sqlite/tables.h"

#include <stdlib.h>

struct sqlite_target {
    struct target target;
    struct database database;
    struct books books;
    struct file fence;
    bool is_delivering;
    struct buffer writers; /* struct row_writer *, by the events' table; NULL until it has rows */
    struct buffer encoded_shape;
};

static bool check(const struct relation *sink, struct error *error)
{
    static const char *const known[] = {"path", "table", NULL};
    TRY(connector_check_options(sink, known, 1, error));
    const char *table = connector_option(sink, "table", sink->name);
    if (*table && !books_reserve_name(table))
        return true;
    error_set(error, ERROR_INVALID, "%s: a SQLite table cannot be named \"%s\"", sink->place,
              excerpt_of(slice_of(table)).text);
    return FAIL_HINT(error, "give it another name with table = '...'");
}

/* SQLite has followed the links in this name, so every path to the file gives the same fence. */
static struct path path_of_fence(const struct database *database)
{
    return path_of("%s-pawl", sqlite3_db_filename(database->raw, "main"));
}

static bool raise_fence(struct sqlite_target *sqlite, uint64_t outbox, struct error *error)
{
    bool is_taken;
    TRY(lock_open(&sqlite->fence, path_of_fence(&sqlite->database).text, FILE_SHARED, error) ||
        file_fail_lasting(error));
    TRY(lock_try(&sqlite->fence, (int)(outbox % INT32_MAX), LOCK_EXCLUSIVE, &is_taken, error));
    return is_taken || target_fail_taken(sqlite->database.path.text, error);
}

static void close_target(struct target *target)
{
    struct sqlite_target *sqlite = (struct sqlite_target *)target;
    for (size_t i = 0; i < BUFFER_COUNT(&sqlite->writers, void *); i++)
        row_writer_destroy(BUFFER_ITEMS(&sqlite->writers, void *)[i]);
    database_close(&sqlite->database);
    file_close(&sqlite->fence);
    buffer_free(&sqlite->writers);
    buffer_free(&sqlite->encoded_shape);
    free(sqlite);
}

static struct target *open_target(const struct target_config *config, struct batch_id *ledger,
                                  struct error *error)
{
    struct sqlite_target *sqlite = calloc(1, sizeof *sqlite);
    if (!sqlite)
        return FAIL_MEMORY_NULL(error);
    sqlite->target.type = &SQLITE_SINK_TYPE;
    sqlite->books = books_of(&sqlite->database, config);
    if (database_open(&sqlite->database, target_path(config).text, config->stopping, error) &&
        database_run(&sqlite->database, "PRAGMA journal_mode = WAL", NULL, error) &&
        raise_fence(sqlite, config->outbox, error) &&
        books_read_ledger(&sqlite->books, ledger, error) && database_sync(&sqlite->database, error))
        return &sqlite->target;
    close_target(&sqlite->target);
    return NULL;
}

static bool begin_delivery(struct sqlite_target *sqlite, struct error *error)
{
    if (sqlite->is_delivering)
        return true;
    sqlite->is_delivering = true;
    return database_check_in_place(&sqlite->database, error) &&
           database_run(&sqlite->database, "BEGIN IMMEDIATE", NULL, error) &&
           books_ensure(&sqlite->books, error);
}

static bool write_rows(struct sqlite_target *sqlite, const struct row_shape *shape,
                       const struct event *event, struct error *error)
{
    while (!sqlite->writers.failed && BUFFER_COUNT(&sqlite->writers, void *) <= event->table)
        buffer_put_pointer(&sqlite->writers, NULL);
    buffer_clear(&sqlite->encoded_shape);
    row_shape_write(shape, &sqlite->encoded_shape);
    TRY(buffer_check(&sqlite->writers, error) && buffer_check(&sqlite->encoded_shape, error));

    struct slice encoded = buffer_slice(&sqlite->encoded_shape);
    void **writer = &BUFFER_ITEMS(&sqlite->writers, void *)[event->table];
    if (!*writer || !row_writer_has_shape(*writer, encoded)) {
        row_writer_destroy(*writer);
        TRY(*writer = row_writer_create(&sqlite->books, encoded, error));
    }
    if (row_writer_apply(*writer, event, error))
        return failpoint("sqlite_sink_write", error);
    /* A table that was dropped under a prepared statement deserves the better words. */
    TRY(error->kind != ERROR_DATA || tables_require(&sqlite->books, shape, error));
    return false;
}

static bool write_event(struct target *target, const struct row_shape *shape,
                        const struct event *event, struct error *error)
{
    struct sqlite_target *sqlite = (struct sqlite_target *)target;
    const struct books *books = &sqlite->books;
    TRY(begin_delivery(sqlite, error));
    switch (event->kind) {
    case EVENT_CREATE:
        return tables_ensure(books, shape, error);
    case EVENT_LINES:
    case EVENT_INSERT:
    case EVENT_UPDATE:
    case EVENT_DELETE:
        return write_rows(sqlite, shape, event, error);
    case EVENT_TRUNCATE:
        return tables_truncate(books, shape, error);
    case EVENT_LOAD_BEGIN:
    case EVENT_RELOAD_BEGIN:
        return tables_begin_load(books, shape, event->table, event->kind == EVENT_RELOAD_BEGIN,
                                 error);
    case EVENT_LOAD_END:
        return tables_end_load(books, shape, event->table, error);
    case EVENT_COLUMNS_ADDED:
        return tables_add_columns(books, shape, error);
    case EVENT_SHAPE:
    case EVENT_COMMIT:
    case EVENT_LOAD_COPIED:
    case EVENT_ALL_LOADED:
        break;
    }
    return true;
}

static bool commit(struct target *target, struct batch_id from, struct batch_id to,
                   struct error *error)
{
    struct sqlite_target *sqlite = (struct sqlite_target *)target;
    struct batch_id ledger;
    TRY(begin_delivery(sqlite, error) && books_read_ledger(&sqlite->books, &ledger, error));
    if (!batch_id_equal(ledger, from))
        return FAIL(error, ERROR_DAMAGED, "%s: the ledger has moved since it was read",
                    sqlite->database.path.text);
    sqlite->is_delivering = false;
    return books_write_ledger(&sqlite->books, to, error) &&
           failpoint("sqlite_sink_before_commit", error) &&
           database_check_in_place(&sqlite->database, error) &&
           database_run(&sqlite->database, "COMMIT", NULL, error) &&
           failpoint("sqlite_sink_after_commit", error);
}

static bool read_ledger(struct target *target, struct batch_id *ledger, struct error *error)
{
    struct sqlite_target *sqlite = (struct sqlite_target *)target;
    return database_check_in_place(&sqlite->database, error) &&
           books_read_ledger(&sqlite->books, ledger, error);
}

static bool drop_fence(const char *path, bool for_real, struct buffer *report, struct error *error)
{
    struct file_info info;
    TRY(path_describe(path, &info, error));
    if (info.kind != FILE_REGULAR)
        return true;
    REPORT_LINE(report, "the lock file %s", path);
    return !for_real || path_remove(path, error);
}

static bool drop(const struct target_config *config, bool for_real, struct buffer *report,
                 struct error *error)
{
    struct path path = target_path(config);
    struct file_info info;
    TRY(path_describe(path.text, &info, error));
    if (info.kind == FILE_MISSING)
        return drop_fence(path_of("%s-pawl", path.text).text, for_real, report, error);
    struct database database;
    struct books books = books_of(&database, config);
    bool are_shared = false;
    bool ok = database_open(&database, path.text, config->stopping, error) &&
              books_drop(&books, for_real, report, &are_shared, error) &&
              (are_shared || drop_fence(path_of_fence(&database).text, for_real, report, error));
    database_close(&database);
    return ok;
}

const struct sink_type SQLITE_SINK_TYPE = {
    .name = "sqlite",
    .check = check,
    .address_option = "path",
    .open = open_target,
    .close = close_target,
    .write = write_event,
    .commit = commit,
    .read_ledger = read_ledger,
    .drop = drop,
};
