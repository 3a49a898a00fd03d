/* A replica's pipeline, as SQL. */
#include "connector/postgres/replicate/replica.h"

#include "base/hash.h"

#include <inttypes.h>

/* The parser cuts longer names. */
#define NAME_MAX_BYTES ((size_t)63)
#define HASH_SUFFIX_BYTES (sizeof "~0123456789ab" - 1)

const char *replica_relation_name(const char *prefix, const struct listed_table *table,
                                  struct arena *arena)
{
    const char *whole = arena_printf(arena, "%s%s.%s", prefix, table->schema, table->name);
    bool is_ambiguous = strchr(table->schema, '.') ||
                        slice_starts_with(slice_of(table->schema), slice_of(REPLICA_SINK_PREFIX));
    if (!whole || (strlen(whole) <= NAME_MAX_BYTES && !is_ambiguous))
        return whole;
    size_t kept = MIN(strlen(whole), NAME_MAX_BYTES - HASH_SUFFIX_BYTES);
    while ((whole[kept] & 0xc0) == 0x80)
        kept--;
    uint64_t hash = hash_seeded(slice_of(whole), strlen(table->schema));
    return arena_printf(arena, "%.*s~%012" PRIx64, (int)kept, whole, hash >> 16);
}

static void put_relation(const char *name, const char *connector, const char *address,
                         const char *table, struct buffer *sql)
{
    buffer_put_string(sql, "CREATE TABLE ");
    postgres_put_name(name, sql);
    buffer_printf(sql, " ()\n  WITH (connector = '%s', %s = ", connector,
                  strcmp(connector, "sqlite") == 0 ? "path" : "url");
    postgres_put_literal(slice_of(address), sql);
    buffer_put_string(sql, ", table = ");
    postgres_put_literal(slice_of(table), sql);
}

static void put_table(const struct replica *replica, const struct replica_table *table,
                      bool reports_new_tables, struct buffer *sql)
{
    put_relation(table->source, "postgres", replica->source_url, table->sql_name, sql);
    buffer_put_string(sql, reports_new_tables ? ",\n        report_new_tables = true);\n" : ");\n");
    put_relation(table->sink, replica->is_sqlite ? "sqlite" : "postgres", replica->target,
                 table->target_name, sql);
    buffer_put_string(sql, ");\nINSERT INTO ");
    postgres_put_name(table->sink, sql);
    buffer_put_string(sql, " SELECT * FROM ");
    postgres_put_name(table->source, sql);
    buffer_put_string(sql, ";\n");
}

void replica_put_pipeline(const struct replica *replica, struct buffer *sql)
{
    for (size_t i = 0; i < replica->chosen.count; i++) {
        buffer_put_string(sql, i ? "\n" : "");
        put_table(replica, &replica->chosen.tables[i], i == 0 && !replica->wanted.count, sql);
    }
}

void replica_put_addresses(const struct replica *replica, struct buffer *sql)
{
    const struct replica_table any = {"source", "target", "source", "target", NULL};
    put_table(replica, &any, false, sql);
}

const char *replica_public_url(const char *url, struct arena *arena)
{
    struct buffer text = {0};
    postgres_put_public_url(url, &text);
    /* A URL that held nothing but a password must not become an empty one. */
    buffer_put_string(&text, text.size ? "" : "postgres://");
    const char *shown = text.failed ? NULL : arena_copy(arena, buffer_slice(&text));
    buffer_free(&text);
    return shown;
}

static bool refuse_variable(const char *text, struct error *error)
{
    if (!strstr(text, "${"))
        return true;
    error_set(error, ERROR_INVALID, "a pipeline file would take the \"${\" in %s for a variable",
              excerpt_of(slice_of(text)).text);
    return FAIL_HINT(error, "rename it, or run the replica without --print");
}

bool replica_put_public_pipeline(struct replica *replica, struct buffer *sql, struct error *error)
{
    struct replica shown = *replica;
    shown.source_url = replica_public_url(replica->source_url, &replica->arena);
    if (!replica->is_sqlite)
        shown.target = replica_public_url(replica->target, &replica->arena);
    if (!shown.source_url || !shown.target)
        return FAIL_MEMORY(error);
    TRY(refuse_variable(shown.source_url, error) && refuse_variable(shown.target, error));
    for (size_t i = 0; i < shown.chosen.count; i++)
        TRY(refuse_variable(shown.chosen.tables[i].sql_name, error));
    buffer_put_string(sql, "-- Save this as replica.sql, then: pawl run replica.sql\n");
    buffer_put_string(sql, REPLICA_PASSWORD_COMMENT "\n");
    replica_put_pipeline(&shown, sql);
    return buffer_check(sql, error);
}
