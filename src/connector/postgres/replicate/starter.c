#include "connector/postgres/replicate/starter.h"

#include "connector/postgres/replicate/replica.h"

/* No table gets this name, since one that is called so keeps its schema. */
#define VIEW_NAME "row_counts"

struct starter {
    struct postgres postgres;
    struct arena arena;
    const char *public_url;
    struct buffer columns;
    struct buffer *sql;
    const char *first; /* the name of the first source */
};

bool postgres_starter_takes(const char *location)
{
    return slice_starts_with(slice_of(location), slice_of("postgres://")) ||
           slice_starts_with(slice_of(location), slice_of("postgresql://")) ||
           strstr(location, "dbname=") || strstr(location, "password=");
}

static const char *source_name(const struct listed_table *table, struct arena *arena)
{
    bool is_plain = strcmp(table->schema, "public") == 0 && !strpbrk(table->name, ".~") &&
                    !slice_starts_with(slice_of(table->name), slice_of("pawl_")) &&
                    strcmp(table->name, VIEW_NAME) != 0;
    return is_plain ? table->name : replica_relation_name("", table, arena);
}

/* NULL if it can be a source. */
static const char *obstacle_of(const struct listed_table *table, struct slice columns)
{
    if (table->is_unlogged)
        return "it is unlogged, so its changes cannot be followed";
    if (strstr(table->sql_name, "${"))
        return "a pipeline would take part of its name for a variable";
    return columns.size ? NULL : "it has no columns";
}

static bool put_table(struct starter *starter, const struct listed_table *table,
                      struct error *error)
{
    struct buffer *sql = starter->sql;
    buffer_clear(&starter->columns);
    TRY(catalog_put_columns(&starter->postgres, table->oid, ",\n  ", &starter->columns, error) &&
        buffer_check(&starter->columns, error));
    const char *obstacle = obstacle_of(table, buffer_slice(&starter->columns));
    if (obstacle) {
        buffer_printf(sql, "-- %s is left out: %s.\n\n", excerpt_of(slice_of(table->sql_name)).text,
                      obstacle);
        return true;
    }
    const char *name = source_name(table, &starter->arena);
    if (!name)
        return FAIL_MEMORY(error);
    starter->first = starter->first ? starter->first : name;
    buffer_put_string(sql, "CREATE TABLE ");
    sql_quote_name(name, sql);
    buffer_printf(sql, " (\n  %.*s\n) WITH (connector = 'postgres', url = ",
                  SLICE_ARGS(buffer_slice(&starter->columns)));
    postgres_put_literal(slice_of(starter->public_url), sql);
    buffer_put_string(sql, ", table = ");
    postgres_put_literal(slice_of(table->sql_name), sql);
    buffer_put_string(sql, ");\n\n");
    return true;
}

static void put_view(const struct starter *starter)
{
    buffer_put_string(starter->sql,
                      "CREATE MATERIALIZED VIEW " VIEW_NAME " AS\n  SELECT count(*) AS ");
    sql_quote_name(starter->first, starter->sql);
    buffer_put_string(starter->sql, " FROM ");
    sql_quote_name(starter->first, starter->sql);
    buffer_put_string(starter->sql, ";\n");
}

static bool write_starter(struct starter *starter, const char *url, struct error *error)
{
    struct table_list list;
    TRY(replica_connect(url, &starter->postgres, error) &&
        catalog_list_tables(&starter->postgres, &starter->arena, &list, error));
    if (!(starter->public_url = replica_public_url(url, &starter->arena)))
        return FAIL_MEMORY(error);
    buffer_put_string(
        starter->sql,
        "-- Save this as pipeline.sql, delete the tables that you do not need, then:\n"
        "--   pawl run pipeline.sql --once\n"
        "--   pawl query \"SELECT * FROM " VIEW_NAME "\"\n" REPLICA_PASSWORD_COMMENT "\n");
    for (size_t i = 0; i < list.count; i++)
        TRY(put_table(starter, &list.tables[i], error));
    if (!starter->first) {
        error_set(error, ERROR_DATA, "%s: there are no tables to follow", starter->postgres.name);
        return FAIL_HINT(error, "check the database in the URL");
    }
    put_view(starter);
    return buffer_check(starter->sql, error);
}

bool postgres_starter(const char *url, struct buffer *sql, struct error *error)
{
    struct starter starter = {.sql = sql};
    bool ok = write_starter(&starter, url, error);
    postgres_close(&starter.postgres);
    buffer_free(&starter.columns);
    arena_free(&starter.arena);
    return ok;
}
