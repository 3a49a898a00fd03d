#include "connector/sqlite/tables.h"

#include "connector/sqlite/storage.h"

#include <errno.h>

static const char COUNT_TABLES[] =
    "SELECT count(*) FROM sqlite_master WHERE type = 'table' AND name = ? COLLATE NOCASE";
static const char DESCRIBE_COLUMN[] = "SELECT 1, type = ?3 COLLATE NOCASE, pk"
                                      " FROM pragma_table_info(?1) WHERE name = ?2 COLLATE NOCASE";

static bool table_exists(const struct books *books, const struct row_shape *shape, bool *exists,
                         struct error *error)
{
    int64_t count = 0;
    TRY(database_ask(books->database, COUNT_TABLES, TEXTS(shape->table), &count, 1, error));
    *exists = count;
    return true;
}

/* Runs a statement with the table's name between two parts. `found` may be NULL; else it gets the
 * first value, if there is a row. */
static bool run_on_table(const struct books *books, const char *start,
                         const struct row_shape *shape, const char *end, int64_t *found,
                         struct error *error)
{
    struct buffer sql = {0};
    buffer_put_string(&sql, start);
    database_put_name(shape->table, &sql);
    buffer_put_string(&sql, end);
    bool ok = database_ask(books->database, buffer_string(&sql), NULL, found, found ? 1 : 0, error);
    buffer_free(&sql);
    return ok;
}

/* From 1, or 0 if it is not in the key. */
static size_t place_in_key(const struct row_shape *shape, size_t column)
{
    for (size_t k = 0; k < shape->key_count; k++) {
        if (shape->key[k] == column)
            return k + 1;
    }
    return 0;
}

/* Only a key is NOT NULL, since no event would tell that the source has dropped the constraint. */
static void put_column(const struct row_shape *shape, size_t column, struct buffer *sql)
{
    database_put_name(shape->columns[column].name, sql);
    buffer_printf(sql, " %s%s", storage_declared_type(shape, column),
                  shape->columns[column].not_null && place_in_key(shape, column) ? " NOT NULL"
                                                                                 : "");
}

static bool create_table(const struct books *books, const struct row_shape *shape,
                         struct error *error)
{
    struct buffer sql = {0};
    buffer_put_string(&sql, "CREATE TABLE ");
    database_put_name(shape->table, &sql);
    buffer_put_string(&sql, " (");
    for (size_t c = 0; c < shape->column_count; c++) {
        buffer_put_string(&sql, c ? ", " : "");
        put_column(shape, c, &sql);
    }
    for (size_t k = 0; k < shape->key_count; k++) {
        buffer_put_string(&sql, k ? ", " : ", PRIMARY KEY (");
        database_put_name(shape->columns[shape->key[k]].name, &sql);
    }
    buffer_put_string(&sql, shape->key_count ? "))" : ")");
    bool ok = database_run(books->database, buffer_string(&sql), NULL, error);
    buffer_free(&sql);
    if (ok || error->kind != ERROR_DATA)
        return ok;
    error_set_place(error, "cannot create the table \"%s\"", shape->table);
    return FAIL_HINT(error, "SQLite needs a name that no view or index has");
}

/* In a table that exists, SQLite would write both values to one column without an error. */
static bool check_names(const struct books *books, const struct row_shape *shape,
                        struct error *error)
{
    for (size_t c = 0; c < shape->column_count; c++) {
        for (size_t earlier = 0; earlier < c; earlier++) {
            const char *first = shape->columns[earlier].name, *second = shape->columns[c].name;
            if (sqlite3_stricmp(first, second) != 0)
                continue;
            /* A copy's stored events have both names, so only a forced reload gets past them. */
            error_set(error, shape->is_copy ? ERROR_DAMAGED : ERROR_DATA,
                      "%s: the columns \"%s\" and \"%s\" of \"%s\" differ only in case, so "
                      "SQLite takes them for one; rename one of them",
                      books->database->path.text, first, second, shape->table);
            return false;
        }
    }
    return true;
}

bool tables_ensure(const struct books *books, const struct row_shape *shape, struct error *error)
{
    bool exists;
    return check_names(books, shape, error) && table_exists(books, shape, &exists, error) &&
           (exists || create_table(books, shape, error));
}

bool tables_require(const struct books *books, const struct row_shape *shape, struct error *error)
{
    bool exists;
    TRY(table_exists(books, shape, &exists, error));
    return exists || FAIL(error, ERROR_DAMAGED, "%s: the table \"%s\" is gone",
                          books->database->path.text, shape->table);
}

bool tables_truncate(const struct books *books, const struct row_shape *shape, struct error *error)
{
    return tables_require(books, shape, error) &&
           run_on_table(books, "DELETE FROM ", shape, "", NULL, error);
}

struct column_match {
    bool exists, is_same;
};

static bool match_column(const struct books *books, const struct row_shape *shape, size_t column,
                         struct column_match *match, struct error *error)
{
    int64_t row[3] = {0};
    TRY(database_ask(
        books->database, DESCRIBE_COLUMN,
        TEXTS(shape->table, shape->columns[column].name, storage_declared_type(shape, column)), row,
        COUNT_OF(row), error));
    *match = (struct column_match){row[0], row[1] && (size_t)row[2] == place_in_key(shape, column)};
    return true;
}

static bool has_shape(const struct books *books, const struct row_shape *shape, bool *has,
                      struct error *error)
{
    int64_t count = 0;
    TRY(database_ask(books->database, "SELECT count(*) FROM pragma_table_info(?)",
                     TEXTS(shape->table), &count, 1, error));
    struct column_match match = {.is_same = (size_t)count == shape->column_count};
    for (size_t c = 0; match.is_same && c < shape->column_count; c++)
        TRY(match_column(books, shape, c, &match, error));
    *has = match.is_same;
    return true;
}

/* A table that still fits is kept, with the indexes that its users have added. */
static bool clear_table(const struct books *books, const struct row_shape *shape,
                        struct error *error)
{
    bool fits;
    TRY(has_shape(books, shape, &fits, error));
    if (fits)
        return run_on_table(books, "DELETE FROM ", shape, "", NULL, error);
    return run_on_table(books, "DROP TABLE ", shape, "", NULL, error) &&
           create_table(books, shape, error);
}

static bool require_empty(const struct books *books, const struct row_shape *shape,
                          struct error *error)
{
    int64_t has_rows = 0;
    TRY(run_on_table(books, "SELECT 1 FROM ", shape, " LIMIT 1", &has_rows, error));
    if (!has_rows)
        return true;
    error_set(error, ERROR_DAMAGED, "%s: the table \"%s\" already has rows",
              books->database->path.text, shape->table);
    error->system_code = ENOTEMPTY;
    return false;
}

bool tables_begin_load(const struct books *books, const struct row_shape *shape, uint64_t sink,
                       bool may_replace, struct error *error)
{
    struct copy_note note;
    TRY(books_read_copy(books, shape->table, &note, error) && tables_ensure(books, shape, error));
    /* The user may have filled the table since another sink left its load unfinished. */
    bool is_unfinished = note.is_loading && note.sink == sink;
    TRY(may_replace || is_unfinished ? clear_table(books, shape, error)
                                     : require_empty(books, shape, error));
    return books_write_copy(books, shape->table,
                            (struct copy_note){true, shape->column_count, sink}, error);
}

bool tables_end_load(const struct books *books, const struct row_shape *shape, uint64_t sink,
                     struct error *error)
{
    return tables_require(books, shape, error) &&
           books_write_copy(books, shape->table,
                            (struct copy_note){false, shape->column_count, sink}, error);
}

static bool add_column(const struct books *books, const struct row_shape *shape, size_t column,
                       struct error *error)
{
    struct buffer end = {0};
    buffer_put_string(&end, " ADD COLUMN ");
    put_column(shape, column, &end);
    bool ok = (buffer_string(&end) || FAIL_MEMORY(error)) &&
              run_on_table(books, "ALTER TABLE ", shape, end.data, NULL, error);
    buffer_free(&end);
    return ok;
}

static bool fill_column(const struct books *books, const struct row_shape *shape,
                        const struct shape_column *column, struct error *error)
{
    struct database *database = books->database;
    struct buffer sql = {0};
    buffer_put_string(&sql, "UPDATE ");
    database_put_name(shape->table, &sql);
    buffer_put_string(&sql, " SET ");
    database_put_name(column->name, &sql);
    buffer_put_string(&sql, " = ?");
    struct arena arena = {0};
    sqlite3_stmt *statement = NULL;
    bool ok =
        database_prepare(database, buffer_string(&sql), &statement, error) &&
        storage_bind(database, statement, 1, storage_of(column), column->fill, &arena, error) &&
        (sqlite3_step(statement) == SQLITE_DONE || database_fail(database, error));
    sqlite3_finalize(statement);
    arena_free(&arena);
    buffer_free(&sql);
    return ok;
}

/* A user may have added a column ahead of the source; its rows still need the value. */
bool tables_add_columns(const struct books *books, const struct row_shape *shape,
                        struct error *error)
{
    struct copy_note note;
    TRY(check_names(books, shape, error) && tables_require(books, shape, error) &&
        books_read_copy(books, shape->table, &note, error));
    if (!note.column_count)
        return FAIL(error, ERROR_DAMAGED, "%s: this pipeline did not load the table \"%s\"",
                    books->database->path.text, shape->table);
    for (size_t c = note.column_count; c < shape->column_count; c++) {
        struct column_match match;
        TRY(match_column(books, shape, c, &match, error));
        TRY(match.exists || add_column(books, shape, c, error));
        if (match.exists || shape->columns[c].fill.kind == CELL_TEXT)
            TRY(fill_column(books, shape, &shape->columns[c], error));
    }
    note.column_count = shape->column_count;
    return books_write_copy(books, shape->table, note, error);
}
