/* How PostgreSQL's values are kept in SQLite. Whatever SQLite has no exact type for is text. */
#pragma once

#include "connector/sqlite/database.h"
#include "format/event.h"

enum storage {
    STORAGE_TEXT,
    STORAGE_INTEGER,
    STORAGE_BOOLEAN,
    STORAGE_REAL,
    STORAGE_BLOB
};

enum storage storage_of(const struct shape_column *column);
/* The type with which a column of the shape is declared. */
const char *storage_declared_type(const struct row_shape *shape, size_t column);

/* The cell's text and the arena must last until the statement has run. */
MUST_CHECK bool storage_bind(struct database *database, sqlite3_stmt *statement, size_t parameter,
                             enum storage storage, struct cell cell, struct arena *arena,
                             struct error *error);
