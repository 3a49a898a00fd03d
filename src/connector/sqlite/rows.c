/* Rows are found with IS, and an upsert is an update and then perhaps an insert. ON CONFLICT would
 * take NULL keys for different ones, and need an index that a user's table may lack.
 *
 * In each statement, parameter 1 + c is the new value of column c, and 1 + columns + c the value by
 * which the row is found. */
#include "connector/sqlite/rows.h"

#include "connector/sqlite/storage.h"
#include "connector/sqlite/tables.h"

#include <stdlib.h>

struct row_writer {
    const struct books *books;
    struct arena arena;
    struct slice encoded_shape;
    struct row_shape shape;
    enum storage *storages;
    bool *names_row; /* by column: it is in the key, or there is none */

    struct cell *before, *after;
    struct arena values; /* of one row */

    sqlite3_stmt *insert, *find, *remove;
    sqlite3_stmt *update; /* of the columns in `is_updated`, which seldom change */
    bool *is_updated;
};

static void put_names(const struct row_writer *writer, const bool *chosen, struct buffer *sql)
{
    const char *separator = "(";
    for (size_t c = 0; c < writer->shape.column_count; c++) {
        if (chosen && !chosen[c])
            continue;
        buffer_put_string(sql, separator);
        database_put_name(writer->shape.columns[c].name, sql);
        separator = ", ";
    }
    buffer_put_byte(sql, ')');
}

static void put_parameters(const struct row_writer *writer, const bool *chosen, size_t first,
                           struct buffer *sql)
{
    const char *separator = "(";
    for (size_t c = 0; c < writer->shape.column_count; c++) {
        if (chosen && !chosen[c])
            continue;
        buffer_printf(sql, "%s?%zu", separator, first + c);
        separator = ", ";
    }
    buffer_put_byte(sql, ')');
}

static void put_table(const struct row_writer *writer, const char *before, struct buffer *sql)
{
    buffer_put_string(sql, before);
    database_put_name(writer->shape.table, sql);
}

static void put_condition(const struct row_writer *writer, struct buffer *sql)
{
    buffer_put_string(sql, " WHERE ");
    put_names(writer, writer->names_row, sql);
    buffer_put_string(sql, " IS ");
    put_parameters(writer, writer->names_row, 1 + writer->shape.column_count, sql);
}

/* Frees the SQL. */
static bool prepare(const struct row_writer *writer, struct buffer *sql, sqlite3_stmt **statement,
                    struct error *error)
{
    sqlite3_finalize(*statement);
    *statement = NULL;
    bool ok = database_prepare(writer->books->database, buffer_string(sql), statement, error);
    buffer_free(sql);
    return ok;
}

/* OR ABORT overrules a table that would ignore or replace rows on a conflict. */
static bool prepare_insert(struct row_writer *writer, struct error *error)
{
    struct buffer sql = {0};
    put_table(writer, "INSERT OR ABORT INTO ", &sql);
    put_names(writer, NULL, &sql);
    buffer_put_string(&sql, " VALUES ");
    put_parameters(writer, NULL, 1, &sql);
    return prepare(writer, &sql, &writer->insert, error);
}

static bool prepare_find(struct row_writer *writer, struct error *error)
{
    struct buffer sql = {0};
    put_table(writer, "SELECT 1 FROM ", &sql);
    put_condition(writer, &sql);
    return prepare(writer, &sql, &writer->find, error);
}

/* A column can hide each of the names of a row's id. */
static const char *row_id_name(const struct row_shape *shape)
{
    static const char *const names[] = {"rowid", "_rowid_", "oid"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        bool is_hidden = false;
        for (size_t c = 0; c < shape->column_count; c++)
            is_hidden |= sqlite3_stricmp(shape->columns[c].name, names[i]) == 0;
        if (!is_hidden)
            return names[i];
    }
    return NULL;
}

static bool prepare_remove(struct row_writer *writer, struct error *error)
{
    bool has_key = writer->shape.key_count;
    const char *row_id = row_id_name(&writer->shape);
    if (!has_key && !row_id) {
        error_set(error, ERROR_DATA, "%s: the rows of \"%s\" cannot be told apart",
                  writer->books->database->path.text, writer->shape.table);
        return FAIL_HINT(error, "give it a key, or rename one of rowid, _rowid_ and oid");
    }
    struct buffer sql = {0};
    put_table(writer, "DELETE FROM ", &sql);
    if (!has_key) {
        buffer_printf(&sql, " WHERE %s = (SELECT %s", row_id, row_id);
        put_table(writer, " FROM ", &sql);
    }
    put_condition(writer, &sql);
    buffer_put_string(&sql, has_key ? "" : " LIMIT 1)");
    return prepare(writer, &sql, &writer->remove, error);
}

static bool prepare_update(struct row_writer *writer, struct error *error)
{
    struct buffer sql = {0};
    put_table(writer, "UPDATE OR ABORT ", &sql);
    buffer_put_string(&sql, " SET ");
    put_names(writer, writer->is_updated, &sql);
    buffer_put_string(&sql, " = ");
    put_parameters(writer, writer->is_updated, 1, &sql);
    put_condition(writer, &sql);
    return prepare(writer, &sql, &writer->update, error);
}

static bool set_up(struct row_writer *writer, struct slice encoded_shape, struct error *error)
{
    struct arena *arena = &writer->arena;
    writer->encoded_shape = (struct slice){arena_copy(arena, encoded_shape), encoded_shape.size};
    TRY(writer->encoded_shape.data || FAIL_MEMORY(error));
    TRY(row_shape_read(writer->encoded_shape, arena, &writer->shape, error));
    const struct row_shape *shape = &writer->shape;
    writer->storages = ARENA_NEW(arena, enum storage, shape->column_count);
    writer->names_row = ARENA_NEW(arena, bool, shape->column_count);
    writer->is_updated = ARENA_NEW(arena, bool, shape->column_count);
    writer->before = ARENA_NEW(arena, struct cell, shape->column_count);
    writer->after = ARENA_NEW(arena, struct cell, shape->column_count);
    if (!writer->storages || !writer->names_row || !writer->is_updated || !writer->before ||
        !writer->after)
        return FAIL_MEMORY(error);
    for (size_t c = 0; c < shape->column_count; c++) {
        writer->storages[c] = storage_of(&shape->columns[c]);
        writer->names_row[c] = !shape->key_count;
    }
    for (size_t k = 0; k < shape->key_count; k++)
        writer->names_row[shape->key[k]] = true;
    /* The insert shows a missing column, whose quoted name a condition would take for a string. */
    return tables_require(writer->books, shape, error) && prepare_insert(writer, error);
}

struct row_writer *row_writer_create(const struct books *books, struct slice encoded_shape,
                                     struct error *error)
{
    struct row_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return FAIL_MEMORY_NULL(error);
    writer->books = books;
    if (set_up(writer, encoded_shape, error))
        return writer;
    row_writer_destroy(writer);
    return NULL;
}

void row_writer_destroy(struct row_writer *writer)
{
    if (!writer)
        return;
    sqlite3_finalize(writer->insert);
    sqlite3_finalize(writer->find);
    sqlite3_finalize(writer->remove);
    sqlite3_finalize(writer->update);
    arena_free(&writer->values);
    arena_free(&writer->arena);
    free(writer);
}

bool row_writer_has_shape(const struct row_writer *writer, struct slice encoded_shape)
{
    return slice_equal(writer->encoded_shape, encoded_shape);
}

static bool bind_cells(struct row_writer *writer, sqlite3_stmt *statement, const bool *chosen,
                       size_t first, const struct cell *cells, struct error *error)
{
    for (size_t c = 0; c < writer->shape.column_count; c++) {
        if (!chosen || chosen[c])
            TRY(storage_bind(writer->books->database, statement, first + c, writer->storages[c],
                             cells[c], &writer->values, error));
    }
    return true;
}

/* `name` is the row to find, if the statement looks for one. */
static bool run(struct row_writer *writer, sqlite3_stmt *statement, const struct cell *name,
                bool *is_found, struct error *error)
{
    struct database *database = writer->books->database;
    TRY(!name || bind_cells(writer, statement, writer->names_row, 1 + writer->shape.column_count,
                            name, error));
    int code = sqlite3_step(statement);
    bool ok = code == SQLITE_ROW || code == SQLITE_DONE || database_fail(database, error);
    *is_found = statement == writer->find ? code == SQLITE_ROW : sqlite3_changes(database->raw) > 0;
    sqlite3_reset(statement);
    return ok;
}

static bool find_row(struct row_writer *writer, const struct cell *name, bool *is_found,
                     struct error *error)
{
    return (writer->find || prepare_find(writer, error)) &&
           run(writer, writer->find, name, is_found, error);
}

static bool remove_row(struct row_writer *writer, const struct cell *name, struct error *error)
{
    bool is_found;
    return (writer->remove || prepare_remove(writer, error)) &&
           run(writer, writer->remove, name, &is_found, error);
}

static bool insert_row(struct row_writer *writer, struct error *error)
{
    bool is_found;
    TRY(bind_cells(writer, writer->insert, NULL, 1, writer->after, error) &&
        run(writer, writer->insert, NULL, &is_found, error));
    const struct row_shape *shape = &writer->shape;
    if (shape->key_count != 1 || writer->after[shape->key[0]].kind != CELL_NULL)
        return true;
    TRY(find_row(writer, writer->after, &is_found, error));
    if (is_found)
        return true;
    error_set(error, ERROR_DATA, "%s: the table \"%s\" turns a NULL key into a number",
              writer->books->database->path.text, shape->table);
    return FAIL_HINT(error, "declare its key as INT, not as INTEGER");
}

static bool update_row(struct row_writer *writer, const struct cell *name, bool *is_found,
                       struct error *error)
{
    bool sets_any = false;
    for (size_t c = 0; c < writer->shape.column_count; c++) {
        bool is_updated = writer->after[c].kind != CELL_UNCHANGED &&
                          (name != writer->after || !writer->names_row[c]);
        if (is_updated != writer->is_updated[c]) {
            sqlite3_finalize(writer->update);
            writer->update = NULL;
        }
        writer->is_updated[c] = is_updated;
        sets_any |= is_updated;
    }
    if (!sets_any)
        return find_row(writer, name, is_found, error);
    return (writer->update || prepare_update(writer, error)) &&
           bind_cells(writer, writer->update, writer->is_updated, 1, writer->after, error) &&
           run(writer, writer->update, name, is_found, error);
}

static bool put_row(struct row_writer *writer, struct error *error)
{
    bool is_found = false;
    TRY(!writer->shape.key_count || update_row(writer, writer->after, &is_found, error));
    return is_found || insert_row(writer, error);
}

static bool insert_lines(struct row_writer *writer, struct slice text, struct error *error)
{
    for (struct reader lines = reader_of(text); reader_left(&lines); arena_reset(&writer->values))
        TRY(cells_of_line(&lines, writer->after, writer->shape.column_count, &writer->values,
                          error) &&
            insert_row(writer, error));
    return true;
}

static bool excuse_missing_row(const struct row_writer *writer, struct error *error)
{
    struct copy_note note;
    TRY(books_read_copy(writer->books, writer->shape.table, &note, error));
    if (note.is_loading)
        return true;
    return FAIL(error, ERROR_DAMAGED,
                "%s: the table \"%s\" lacks a row that the source has updated",
                writer->books->database->path.text, writer->shape.table);
}

/* The unchanged values are only in the old row. A load may have brought the new key already. */
static bool patch_row(struct row_writer *writer, bool is_moved, struct error *error)
{
    bool is_found = true;
    TRY(!is_moved || find_row(writer, writer->before, &is_found, error));
    if (is_found)
        TRY((!is_moved || remove_row(writer, writer->after, error)) &&
            update_row(writer, is_moved ? writer->before : writer->after, &is_found, error));
    return is_found || excuse_missing_row(writer, error);
}

static bool apply_update(struct row_writer *writer, bool has_before, struct error *error)
{
    bool is_whole = true;
    bool is_moved = false;
    for (size_t c = 0; c < writer->shape.column_count; c++) {
        struct cell *after = &writer->after[c];
        if (has_before && writer->names_row[c]) {
            const struct cell *before = &writer->before[c];
            *after = after->kind == CELL_UNCHANGED ? *before : *after;
            is_moved |= before->kind != after->kind || !slice_equal(before->text, after->text);
        }
        is_whole &= after->kind != CELL_UNCHANGED;
    }
    if (!is_whole)
        return patch_row(writer, is_moved, error);
    bool leaves_old_row = is_moved || (has_before && !writer->shape.key_count);
    return (!leaves_old_row || remove_row(writer, writer->before, error)) && put_row(writer, error);
}

bool row_writer_apply(struct row_writer *writer, const struct event *event, struct error *error)
{
    size_t count = writer->shape.column_count;
    arena_reset(&writer->values);
    if (event->kind == EVENT_LINES)
        return insert_lines(writer, event->body, error);
    bool has_before = event->kind == EVENT_DELETE || event->before.size;
    TRY(!has_before || cells_of_row(event->before, writer->before, count, error));
    if (event->kind == EVENT_DELETE)
        return remove_row(writer, writer->before, error);
    TRY(cells_of_row(event->body, writer->after, count, error));
    return event->kind == EVENT_INSERT ? put_row(writer, error)
                                       : apply_update(writer, has_before, error);
}
