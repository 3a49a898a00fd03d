/* Both sides' row counts, by which a user judges a cut-over. */
#include "connector/postgres/replicate/replica.h"

#include "connector/sqlite/database.h"

#include <inttypes.h>
#include <stdlib.h>

#define WIDEST_NAME 80

struct sides {
    struct postgres source, target;
    struct database file;
};

/* A table's heirs are copied as tables of their own, but its partitions are not. */
static bool start_count(struct postgres *postgres, const char *table, struct arena *arena,
                        struct error *error)
{
    const char *only = postgres_value(
        postgres, "SELECT 'ONLY' FROM pg_class WHERE oid = $1::regclass AND relkind = 'r'",
        PARAMETERS(table), arena, error);
    TRY(only);
    const char *sql = arena_printf(arena, "SELECT count(*) FROM %s %s", only, table);
    TRY(sql || FAIL_MEMORY(error));
    return (PQsendQuery(postgres->raw, sql) || postgres_fail(postgres, error)) &&
           postgres_flush(postgres, error);
}

static bool finish_count(struct postgres *postgres, int64_t *count, struct error *error)
{
    PGresult *result = postgres_finish(postgres, error);
    TRY(result);
    *count = strtoll(PQgetvalue(result, 0, 0), NULL, 10);
    PQclear(result);
    return true;
}

static bool count_in_sqlite(struct database *file, const char *table, int64_t *count,
                            struct error *error)
{
    struct buffer sql = {0};
    buffer_put_string(&sql, "SELECT count(*) FROM ");
    database_put_name(table, &sql);
    bool ok = database_ask(file, buffer_string(&sql), NULL, count, 1, error);
    buffer_free(&sql);
    return ok;
}

static size_t character_count(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

static void put_name(const char *name, size_t width, struct buffer *report)
{
    size_t used = character_count(name);
    buffer_printf(report, "%s%*s", name, (int)(width - MIN(width, used)), "");
}

static bool count_all(struct replica *replica, struct sides *sides, struct buffer *report,
                      struct error *error)
{
    struct arena *arena = &replica->arena;
    size_t width = strlen("table");
    for (size_t i = 0; i < replica->chosen.count; i++) {
        size_t used = character_count(replica->chosen.tables[i].sql_name);
        width = used <= WIDEST_NAME ? MAX(width, used) : width;
    }
    put_name("table", width, report);
    buffer_printf(report, "  %12s  %12s\n", "source rows", "target rows");
    size_t differing = 0;
    for (size_t i = 0; i < replica->chosen.count; i++) {
        const struct replica_table *table = &replica->chosen.tables[i];
        int64_t here;
        int64_t there = 0;
        /* Both sides count at once, which shortens a cut-over. */
        TRY(start_count(&sides->source, table->sql_name, arena, error));
        TRY(replica->is_sqlite ? count_in_sqlite(&sides->file, table->target_name, &there, error)
                               : start_count(&sides->target, table->target_name, arena, error) &&
                                     finish_count(&sides->target, &there, error));
        TRY(finish_count(&sides->source, &here, error));
        put_name(excerpt_of(slice_of(table->sql_name)).text, width, report);
        buffer_printf(report, "  %12" PRId64 "  %12" PRId64 "%s\n", here, there,
                      here == there ? "" : "  differs");
        differing += here != there;
    }
    if (differing)
        replica_note(
            replica, true,
            "stop all writes to the source and run this again; if a table still differs, "
            "something else has changed the target, and `pawl reload TABLE --force` mends it",
            "the row counts of %zu table%s differ", differing, differing == 1 ? "" : "s");
    return buffer_check(report, error);
}

bool replica_count_rows(struct replica *replica, struct buffer *report, struct error *error)
{
    struct sides sides = {0};
    bool ok = replica_connect(replica->source_url, &sides.source, error) &&
              (replica->is_sqlite ? database_open(&sides.file, replica->target, NULL, error)
                                  : replica_connect(replica->target, &sides.target, error)) &&
              count_all(replica, &sides, report, error);
    postgres_close(&sides.source);
    postgres_close(&sides.target);
    database_close(&sides.file);
    return ok;
}
