#include "connector/sqlite/books.h"

#include "base/report.h"
#include "base/versions.h"

#include <inttypes.h>
#include <stdio.h>

/* The ledger's `version` is that of both tables. */
static const char CREATE_LEDGER[] =
    "CREATE TABLE IF NOT EXISTS _pawl_ledger (pipeline TEXT NOT NULL, outbox TEXT NOT NULL,"
    " version INTEGER NOT NULL, batch INTEGER NOT NULL, run INTEGER NOT NULL,"
    " PRIMARY KEY (pipeline, outbox)) WITHOUT ROWID";
static const char CREATE_COPIES[] =
    "CREATE TABLE IF NOT EXISTS _pawl_copies (name TEXT NOT NULL COLLATE NOCASE PRIMARY KEY,"
    " pipeline TEXT NOT NULL, is_loading INTEGER NOT NULL, column_count INTEGER NOT NULL,"
    " sink INTEGER NOT NULL) WITHOUT ROWID";

struct decimal_text {
    char text[24];
};

/* SQLite's integers are signed. */
static struct decimal_text decimal_of(uint64_t number)
{
    struct decimal_text decimal;
    (void)snprintf(decimal.text, sizeof decimal.text, "%" PRId64, (int64_t)number);
    return decimal;
}

struct books books_of(struct database *database, const struct target_config *config)
{
    struct books books = {.database = database};
    (void)snprintf(books.pipeline, sizeof books.pipeline, "%016" PRIx64, config->owner.pipeline);
    (void)snprintf(books.outbox, sizeof books.outbox, "%016" PRIx64, config->outbox);
    return books;
}

bool books_reserve_name(const char *table)
{
    return sqlite3_stricmp(table, "_pawl_ledger") == 0 ||
           sqlite3_stricmp(table, "_pawl_copies") == 0 ||
           sqlite3_strnicmp(table, "sqlite_", (int)strlen("sqlite_")) == 0;
}

bool books_ensure(const struct books *books, struct error *error)
{
    return database_run(books->database, CREATE_LEDGER, NULL, error) &&
           database_run(books->database, CREATE_COPIES, NULL, error);
}

static bool has_ledger(const struct books *books, bool *has, struct error *error)
{
    int64_t count = 0;
    TRY(database_ask(books->database, "SELECT 1 FROM sqlite_master WHERE name = '_pawl_ledger'",
                     NULL, &count, 1, error));
    *has = count;
    return true;
}

bool books_read_ledger(const struct books *books, struct batch_id *id, struct error *error)
{
    bool exists;
    int64_t row[] = {VERSION_OF_SQLITE_LEDGER, 0, 0};
    TRY(has_ledger(books, &exists, error));
    TRY(!exists ||
        database_ask(
            books->database,
            "SELECT version, batch, run FROM _pawl_ledger WHERE pipeline = ? AND outbox = ?",
            TEXTS(books->pipeline, books->outbox), row, COUNT_OF(row), error));
    TRY(version_check((uint64_t)row[0], VERSION_OF_SQLITE_LEDGER, ERROR_DATA, error,
                      "%s: the ledger", books->database->path.text));
    *id = (struct batch_id){(uint64_t)row[1], (uint64_t)row[2]};
    return true;
}

bool books_write_ledger(const struct books *books, struct batch_id id, struct error *error)
{
    return database_run(books->database, "REPLACE INTO _pawl_ledger VALUES (?, ?, ?, ?, ?)",
                        TEXTS(books->pipeline, books->outbox,
                              decimal_of(VERSION_OF_SQLITE_LEDGER).text, decimal_of(id.number).text,
                              decimal_of(id.run).text),
                        error);
}

bool books_read_copy(const struct books *books, const char *table, struct copy_note *note,
                     struct error *error)
{
    int64_t row[3] = {0};
    TRY(database_ask(
        books->database,
        "SELECT is_loading, column_count, sink FROM _pawl_copies WHERE name = ? AND pipeline = ?",
        TEXTS(table, books->pipeline), row, COUNT_OF(row), error));
    *note = (struct copy_note){row[0], (size_t)row[1], (uint64_t)row[2]};
    return true;
}

bool books_write_copy(const struct books *books, const char *table, struct copy_note note,
                      struct error *error)
{
    return database_run(books->database, "REPLACE INTO _pawl_copies VALUES (?, ?, ?, ?, ?)",
                        TEXTS(table, books->pipeline, decimal_of(note.is_loading).text,
                              decimal_of(note.column_count).text, decimal_of(note.sink).text),
                        error);
}

static bool remove_entries(const struct books *books, bool are_shared, struct error *error)
{
    struct database *database = books->database;
    if (!are_shared)
        return database_run(database, "DROP TABLE _pawl_ledger", NULL, error) &&
               database_run(database, "DROP TABLE IF EXISTS _pawl_copies", NULL, error);
    const char *const *pipeline = TEXTS(books->pipeline);
    return database_run(database, "DELETE FROM _pawl_ledger WHERE pipeline = ?", pipeline, error) &&
           database_run(database, "DELETE FROM _pawl_copies WHERE pipeline = ?", pipeline, error);
}

bool books_drop(const struct books *books, bool for_real, struct buffer *report, bool *are_shared,
                struct error *error)
{
    struct database *database = books->database;
    bool exists;
    int64_t counts[2] = {0};
    TRY(database_run(database, for_real ? "BEGIN IMMEDIATE" : "BEGIN", NULL, error) &&
        has_ledger(books, &exists, error));
    TRY(!exists ||
        database_ask(database, "SELECT sum(pipeline = ?1), sum(pipeline <> ?1) FROM _pawl_ledger",
                     TEXTS(books->pipeline), counts, COUNT_OF(counts), error));
    *are_shared = counts[1];
    if (counts[0])
        REPORT_LINE(report, "the ledger in %s", database->path.text);
    TRY(!for_real || !counts[0] || remove_entries(books, *are_shared, error));
    return database_run(database, "COMMIT", NULL, error);
}
