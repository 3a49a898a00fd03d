#include "connector/sqlite/storage.h"

#include "value/bytea.h"
#include "value/floating.h"
#include "value/integer.h"

enum storage storage_of(const struct shape_column *column)
{
    static const struct {
        const char *type;
        enum storage storage;
    } types[] = {
        {"smallint", STORAGE_INTEGER}, {"integer", STORAGE_INTEGER},
        {"bigint", STORAGE_INTEGER},   {"boolean", STORAGE_BOOLEAN},
        {"real", STORAGE_REAL},        {"double precision", STORAGE_REAL},
        {"bytea", STORAGE_BLOB},
    };
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (strcmp(types[i].type, column->type) == 0)
            return types[i].storage;
    }
    return STORAGE_TEXT;
}

const char *storage_declared_type(const struct row_shape *shape, size_t column)
{
    static const char *const names[] = {
        [STORAGE_TEXT] = "TEXT", [STORAGE_INTEGER] = "INTEGER", [STORAGE_BOOLEAN] = "INTEGER",
        [STORAGE_REAL] = "REAL", [STORAGE_BLOB] = "BLOB",
    };
    const char *name = names[storage_of(&shape->columns[column])];
    /* A key of one INTEGER is the row's id, which takes NULL to mean the next number. */
    bool is_nullable_key =
        shape->key_count == 1 && shape->key[0] == column && !shape->columns[column].not_null;
    return is_nullable_key && strcmp(name, "INTEGER") == 0 ? "INT" : name;
}

static int bind_value(sqlite3_stmt *statement, int at, enum storage storage, struct value value)
{
    if (value.is_null)
        return sqlite3_bind_null(statement, at);
    if (storage == STORAGE_INTEGER || storage == STORAGE_BOOLEAN)
        return sqlite3_bind_int64(statement, at, value.integer);
    if (storage == STORAGE_REAL)
        return sqlite3_bind_double(statement, at, value.real);
    /* A null pointer would bind NULL. */
    const char *bytes = value.bytes.size ? value.bytes.data : "";
    if (storage == STORAGE_BLOB)
        return sqlite3_bind_blob64(statement, at, bytes, value.bytes.size, SQLITE_STATIC);
    return sqlite3_bind_text64(statement, at, bytes, value.bytes.size, SQLITE_STATIC, SQLITE_UTF8);
}

bool storage_bind(struct database *database, sqlite3_stmt *statement, size_t parameter,
                  enum storage storage, struct cell cell, struct arena *arena, struct error *error)
{
    /* SQLite would turn a NaN into NULL. */
    if (storage == STORAGE_REAL && slice_equal(cell.text, slice_of("NaN")))
        storage = STORAGE_TEXT;
    struct value value = {.bytes = cell.text};
    if (cell.kind != CELL_TEXT)
        value = VALUE_NULL;
    else if (storage == STORAGE_INTEGER)
        TRY(integer_parse(TYPE_BIGINT, cell.text, &value, error));
    else if (storage == STORAGE_BOOLEAN)
        TRY(value_parse(type_of(TYPE_BOOLEAN), cell.text, arena, &value, error));
    else if (storage == STORAGE_REAL)
        TRY(floating_parse(TYPE_DOUBLE, cell.text, &value, error));
    else if (storage == STORAGE_BLOB)
        TRY(bytea_parse(cell.text, arena, &value, error));
    return bind_value(statement, (int)parameter, storage, value) == SQLITE_OK ||
           database_fail(database, error);
}
