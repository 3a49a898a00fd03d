/* Which of a table's columns a pipeline follows. */
#include "base/suggestion.h"
#include "connector/postgres/source/internal.h"

static bool is_declared(const struct relation *relation, const char *name)
{
    for (size_t c = 0; c < relation->schema.count; c++) {
        if (strcmp(relation->schema.columns[c].name, name) == 0)
            return !relation->is_generated || !relation->is_generated[c];
    }
    return false;
}

/* Returns false. A column that is declared too cannot be the one that was meant. */
static bool suggest_column_of(const struct relation *relation, const struct row_shape *shape,
                              const char *name, struct error *error)
{
    struct suggestion suggestion = {.wanted = name};
    for (size_t c = 0; c < shape->column_count; c++) {
        if (!is_declared(relation, shape->columns[c].name))
            suggestion_consider(&suggestion, shape->columns[c].name);
    }
    return suggestion_offer(&suggestion, error);
}

static bool check_declared(const struct relation *relation, const struct row_shape *shape,
                           struct error *error)
{
    for (size_t c = 0; c < relation->schema.count; c++) {
        const char *name = relation->schema.columns[c].name;
        if (!is_declared(relation, name) || row_shape_find(shape, name) != NO_COLUMN)
            continue;
        error_set(error, ERROR_DATA, "%s: %s has no column \"%s\", or generates it",
                  relation->place, shape->table, name);
        error_set_hint(error,
                       "declare the columns that it has, with GENERATED ALWAYS AS for one that it "
                       "generates; if it has changed, run with --rebuild %s",
                       relation->name);
        return suggest_column_of(relation, shape, name, error);
    }
    bool is_same = relation->key_count == shape->key_count;
    for (size_t k = 0; is_same && k < relation->key_count; k++) {
        const char *name = relation->schema.columns[relation->key[k]].name;
        is_same =
            is_declared(relation, name) && row_shape_has_in_key(shape, row_shape_find(shape, name));
    }
    if (is_same)
        return true;
    error_set(error, ERROR_DATA, "%s: the key of \"%s\" is not the one by which %s names its rows",
              relation->place, relation->name, shape->table);
    return FAIL_HINT(error,
                     "leave PRIMARY KEY out, to take the server's; if that has changed, run with "
                     "--rebuild %s",
                     relation->name);
}

bool columns_choose(const struct relation *relation, struct table_facts *facts, struct error *error)
{
    struct server_table *table = &facts->table;
    struct row_shape *shape = &table->shape;
    if (!table->oid || !shape->column_count) {
        error_set(error, ERROR_DATA, "the table of \"%s\" is gone, or has no column",
                  relation->name);
        return FAIL_HINT(error, "leave it out of the pipeline");
    }
    TRY(!relation->is_mirrored || check_declared(relation, shape, error));
    size_t kept = 0;
    for (size_t c = 0; !relation->is_copied && c < shape->column_count; c++) {
        if (!is_declared(relation, shape->columns[c].name))
            continue;
        for (size_t k = 0; k < shape->key_count; k++)
            shape->key[k] = shape->key[k] == c ? kept : shape->key[k];
        table->identities[kept] = table->identities[c];
        shape->columns[kept++] = shape->columns[c];
    }
    table->loaded_columns = shape->column_count = relation->is_copied ? shape->column_count : kept;
    return true;
}

bool columns_keep(const struct server_table *table, struct table_position *position,
                  struct error *error)
{
    struct buffer encoded = {0};
    struct server_table copy = {0};
    server_table_write(table, &encoded);
    struct reader reader = reader_of(buffer_slice(&encoded));
    bool ok = buffer_check(&encoded, error) && server_table_read(&reader, &copy, error);
    arena_free(ok ? &position->table.memory : &copy.memory);
    if (ok)
        position->table = copy;
    buffer_free(&encoded);
    return ok;
}
