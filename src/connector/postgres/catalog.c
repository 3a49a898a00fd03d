#include "connector/postgres/catalog.h"

#include "base/suggestion.h"
#include "connector/postgres/source/facts.h"

#include <stdlib.h>

#define NUMERIC_OID 1700
/* What the server adds to the limits in a type's modifier. */
#define MODIFIER_OFFSET 4

#define SELECT_TABLES                                                                              \
    "SELECT c.oid, n.nspname, c.relname, format('%I.%I', n.nspname, c.relname),"                   \
    " c.relpersistence <> 'p' FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"       \
    " WHERE c.relkind IN ('r', 'p')"

static bool read_table(const PGresult *result, int row, struct arena *arena,
                       struct listed_table *table, struct error *error)
{
    const char **texts[] = {&table->oid, &table->schema, &table->name, &table->sql_name};
    for (int i = 0; i < (int)COUNT_OF(texts); i++) {
        if (!(*texts[i] = arena_copy(arena, slice_of(PQgetvalue(result, row, i)))))
            return FAIL_MEMORY(error);
    }
    table->is_unlogged = postgres_is_true(result, row, COUNT_OF(texts));
    return true;
}

bool catalog_list_tables(struct postgres *postgres, struct arena *arena, struct table_list *list,
                         struct error *error)
{
    PGresult *result = postgres_query(
        postgres,
        SELECT_TABLES " AND NOT c.relispartition AND n.nspname !~ '^pg_'"
                      " AND n.nspname NOT IN ('information_schema', 'pawl') AND NOT EXISTS ("
                      "  SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass"
                      "  AND objid = c.oid AND deptype = 'e') ORDER BY 2, 3",
        NULL, error);
    TRY(result);
    list->count = (size_t)PQntuples(result);
    bool ok =
        (list->tables = ARENA_NEW(arena, struct listed_table, list->count)) || FAIL_MEMORY(error);
    for (size_t i = 0; ok && i < list->count; i++)
        ok = read_table(result, (int)i, arena, &list->tables[i], error);
    PQclear(result);
    return ok;
}

/* Returns false. If the tables cannot be listed, the error keeps its hint. */
static bool suggest_table(struct postgres *postgres, const char *name, struct arena *arena,
                          struct error *error)
{
    struct table_list list;
    struct error unlisted;
    TRY(catalog_list_tables(postgres, arena, &list, &unlisted));
    struct suggestion suggestion = {.wanted = name};
    for (size_t i = 0; i < list.count; i++) {
        struct suggestion bare = {.wanted = name};
        suggestion_consider(&bare, list.tables[i].name);
        if (bare.nearest && (!suggestion.nearest || bare.distance < suggestion.distance))
            suggestion = (struct suggestion){name, list.tables[i].sql_name, bare.distance};
        suggestion_consider(&suggestion, list.tables[i].sql_name);
    }
    return suggestion_offer(&suggestion, error);
}

bool catalog_find_table(struct postgres *postgres, const char *name, struct arena *arena,
                        struct listed_table *table, struct error *error)
{
    PGresult *result = postgres_query(postgres, SELECT_TABLES " AND c.oid = to_regclass($1)",
                                      PARAMETERS(name), error);
    /* A name that SQL cannot read is an error on older servers. */
    TRY(result || error->kind == ERROR_DATA);
    if (!result || !PQntuples(result)) {
        PQclear(result);
        TRY(result =
                postgres_query(postgres,
                               SELECT_TABLES " AND (n.nspname || '.' || c.relname = $1"
                                             " OR c.relname = $1 AND pg_table_is_visible(c.oid))",
                               PARAMETERS(name), error));
    }
    bool is_found = PQntuples(result) == 1;
    bool ok = is_found && read_table(result, 0, arena, table, error);
    PQclear(result);
    if (is_found)
        return ok;
    error_set(error, ERROR_DATA, "%s: there is no table %s", postgres->name,
              excerpt_of(slice_of(name)).text);
    error_set_hint(error, "name it as SQL would, with its schema; a view cannot be followed");
    return suggest_table(postgres, name, arena, error);
}

static const char *type_in_pawl(const struct shape_column *column, struct column_identity identity)
{
    /* boolean, bytea, the integers, text, the floats, varchar, date, the timestamps, interval, uuid
     * and jsonb. */
    static const uint32_t computed[] = {16,   17,   20,   21,   23,   25,   700, 701,
                                        1043, 1082, 1114, 1184, 1186, 2950, 3802};
    if (identity.type == NUMERIC_OID) {
        int32_t digits = (identity.modifier - MODIFIER_OFFSET) >> 16;
        int32_t scale = (identity.modifier - MODIFIER_OFFSET) & 0xffff;
        return identity.modifier < 0 || (digits <= NUMERIC_MAX_DIGITS && scale <= digits)
                   ? column->type
                   : "text";
    }
    for (size_t i = 0; i < COUNT_OF(computed); i++) {
        if (computed[i] == identity.type)
            return column->type;
    }
    return "text";
}

/* A numeric without limits says nothing of its values, so the table's first rows decide. */
static bool sample_numeric(struct postgres *postgres, const char *table, const char *column,
                           const char **type, struct error *error)
{
    struct buffer sql = {0};
    buffer_put_string(&sql, "SELECT FROM (SELECT ");
    postgres_put_name(column, &sql);
    buffer_printf(&sql,
                  " FROM %s LIMIT 100000) s (n) WHERE n IN ('NaN', 'Infinity', '-Infinity')"
                  " OR length(ltrim(translate(n::text, '-.', ''), '0')) > %d LIMIT 1",
                  table, NUMERIC_MAX_DIGITS);
    PGresult *misfits = postgres_query(postgres, buffer_string(&sql), NULL, error);
    buffer_free(&sql);
    TRY(misfits);
    *type = PQntuples(misfits) ? "text" : *type;
    PQclear(misfits);
    return true;
}

bool catalog_put_columns(struct postgres *postgres, const char *oid, const char *separator,
                         struct buffer *sql, struct error *error)
{
    struct table_facts facts = {0};
    bool ok = facts_fetch(postgres, (uint32_t)strtoul(oid, NULL, 10), "", &facts, error);
    const struct row_shape *shape = &facts.table.shape;
    for (size_t c = 0; ok && c < shape->column_count; c++) {
        buffer_put_string(sql, c ? separator : "");
        sql_quote_name(shape->columns[c].name, sql);
        struct column_identity identity = facts.table.identities[c];
        const char *type = type_in_pawl(&shape->columns[c], identity);
        if (identity.type == NUMERIC_OID && identity.modifier < 0 && !facts.defect)
            ok = sample_numeric(postgres, shape->table, shape->columns[c].name, &type, error);
        buffer_printf(sql, " %s", type);
    }
    for (size_t k = 0; ok && k < shape->key_count; k++) {
        buffer_printf(sql, "%s%s", k ? ", " : separator, k ? "" : "PRIMARY KEY (");
        sql_quote_name(shape->columns[shape->key[k]].name, sql);
        buffer_put_string(sql, k + 1 == shape->key_count ? ")" : "");
    }
    facts_free(&facts);
    return ok && buffer_check(sql, error);
}
