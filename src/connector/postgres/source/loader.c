/* Reads a table in key order, each batch in a fresh snapshot. Rows stay the lines that COPY sends.
 * A parcel holds its rows and the cursor behind them together, and the next batch starts at that
 * cursor, so no batch can be skipped or repeated. The load ends only when the server finds fewer
 * rows after the cursor than were asked for. */
#include "base/clock.h"
#include "base/failpoint.h"
#include "connector/postgres/source/internal.h"

#include <inttypes.h>
#include <stdlib.h>

#define DEFAULT_BATCH_ROWS "100000"
#define WRITERS_POLL_MS 20
/* A snapshot keeps the server from cleaning up, so one that can be had again is not held for long.
 */
#define HELD_SNAPSHOT_MAX_MS 60000

struct load {
    struct postgres_source *source;
    struct source_table *table;
    const struct row_shape *shape;
    struct postgres *postgres;
    struct buffer sql, lines;
    size_t last_line; /* where it starts */
    uint64_t line_count;
    struct arena scratch;
};

void loader_put_select(const struct server_table *table, struct buffer *sql)
{
    const struct row_shape *shape = &table->shape;
    bool is_partitioned = !server_table_leaf(table, table->oid);
    for (size_t c = 0; c < shape->column_count; c++) {
        buffer_put_string(sql, c ? ", " : "SELECT ");
        postgres_put_name(shape->columns[c].name, sql);
    }
    buffer_printf(sql, " FROM %s%s", is_partitioned ? "" : "ONLY ", shape->table);
}

static void put_key_columns(const struct row_shape *shape, struct buffer *sql)
{
    for (size_t k = 0; k < shape->key_count; k++) {
        buffer_put_string(sql, k ? ", " : "");
        postgres_put_name(shape->columns[shape->key[k]].name, sql);
    }
}

void loader_put_key_test(const struct row_shape *shape, const char *comparison,
                         const struct cell *key, struct buffer *sql)
{
    buffer_put_string(sql, " WHERE (");
    put_key_columns(shape, sql);
    buffer_printf(sql, ") %s (", comparison);
    for (size_t k = 0; k < shape->key_count; k++) {
        buffer_put_string(sql, k ? ", " : "");
        postgres_put_literal(key[k].text, sql);
        buffer_printf(sql, "::%s", shape->columns[shape->key[k]].type);
    }
    buffer_put_string(sql, ")");
}

static bool fail_stopped(struct error *error)
{
    return FAIL(error, ERROR_IO, "interrupted");
}

/* Changes from before the load's start are not spooled, so its snapshots must see them. A writer
 * keeps its lock on the table until they can. */
static bool await_writers(struct load *load, struct error *error)
{
    static const char sql[] =
        "SELECT array_agg(DISTINCT virtualtransaction), min(pid) FROM pg_locks"
        " WHERE relation = ANY ($1::oid[]) AND granted AND mode IN ('RowExclusiveLock',"
        " 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')"
        " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        " AND ($2 = '' OR virtualtransaction = ANY (nullif($2, '')::text[]) OR pid IS NULL)";
    const struct server_table *table = &load->table->position.table;
    buffer_clear(&load->sql);
    buffer_printf(&load->sql, "{%" PRIu32, table->oid);
    for (size_t i = 0; i < table->leaf_count; i++)
        buffer_printf(&load->sql, ",%" PRIu32, table->leaves[i].oid);
    buffer_put_byte(&load->sql, '}');
    TRY(buffer_string(&load->sql) || FAIL_MEMORY(error));
    PGresult *writers = postgres_query(load->postgres, sql, PARAMETERS(load->sql.data, ""), error);
    for (int64_t started_ms = clock_steady_ms(); writers && !PQgetisnull(writers, 0, 0);) {
        if (clock_steady_ms() - started_ms > WAIT_PATIENCE_MS) {
            error_set(error, ERROR_IO,
                      "%s: the load of %s waits for a transaction that writes to it",
                      load->postgres->name, load->shape->table);
            error_set_hint(error, "end that transaction; its process is %s",
                           PQgetisnull(writers, 0, 1) ? "none, as it is prepared"
                                                      : PQgetvalue(writers, 0, 1));
            source_report(load->source, TROUBLE_LOAD, error);
        }
        clock_sleep_ms(WRITERS_POLL_MS);
        PGresult *left = postgres_query(
            load->postgres, sql, PARAMETERS(load->sql.data, PQgetvalue(writers, 0, 0)), error);
        PQclear(writers);
        writers = left;
    }
    bool ok = writers != NULL;
    PQclear(writers);
    return ok;
}

/* The planner has an estimate even for a table that was never analysed. */
static bool estimate_rows(struct load *load, struct error *error)
{
    buffer_clear(&load->sql);
    buffer_put_string(&load->sql, "EXPLAIN ");
    loader_put_select(&load->table->position.table, &load->sql);
    const char *plan =
        postgres_value(load->postgres, buffer_string(&load->sql), NULL, &load->scratch, error);
    TRY(plan);
    const char *rows = strrchr(plan, '(') ? strstr(strrchr(plan, '('), " rows=") : NULL;
    if (rows)
        load->table->position.estimated_rows = strtoull(rows + strlen(" rows="), NULL, 10);
    return true;
}

static bool cursor_after_lines(struct load *load, struct buffer *cursor, struct error *error)
{
    const struct row_shape *shape = load->shape;
    if (!shape->key_count || !load->line_count) {
        buffer_put_slice(cursor, buffer_slice(&load->table->position.cursor));
        return true;
    }
    arena_reset(&load->scratch);
    struct cell *cells = ARENA_NEW(&load->scratch, struct cell, shape->column_count);
    struct reader line = reader_of(buffer_slice(&load->lines));
    reader_slice(&line, load->last_line);
    TRY(cells ? cells_of_line(&line, cells, shape->column_count, &load->scratch, error)
              : FAIL_MEMORY(error));
    for (size_t k = 0; k < shape->key_count; k++)
        cell_write(cells[shape->key[k]], cursor);
    return true;
}

static bool await_room(struct load *load, struct error *error)
{
    struct loader *loader = &load->source->loader;
    bool holds_snapshot = PQtransactionStatus(load->postgres->raw) != PQTRANS_IDLE;
    loader->asked_ms = 0;
    for (int64_t started_ms = clock_steady_ms(); !source_await_room(load->source, true);) {
        TRY(!loader->stopping || fail_stopped(error));
        if (holds_snapshot && load->shape->key_count &&
            clock_steady_ms() - started_ms > HELD_SNAPSHOT_MAX_MS) {
            error_set(error, ERROR_IO, "the load of %s is held back", load->shape->table);
            return FAIL_HINT(error, "it goes on when its targets and the disk take more");
        }
    }
    loader->asked_ms = clock_steady_ms();
    return !loader->stopping || fail_stopped(error);
}

/* The table's position moves only if the parcel is sent. */
static bool send_lines(struct load *load, bool is_last, struct error *error)
{
    struct table_position *position = &load->table->position;
    size_t index = source_index(load->source, load->table);
    struct table_position next = *position;
    next.cursor = (struct buffer){0};
    next.rows += load->line_count;
    next.estimated_rows = is_last ? next.rows : next.estimated_rows;
    next.phase = is_last ? PHASE_COPIED : PHASE_COPYING;
    struct parcel parcel = {.is_loaders = true, .line_count = load->line_count};
    bool ok = buffer_check(&load->lines, error) && cursor_after_lines(load, &next.cursor, error) &&
              failpoint("batch_read", error);
    if (load->line_count)
        event_write(&(struct event){EVENT_LINES, index, .body = buffer_slice(&load->lines)},
                    &parcel.events);
    parcel_add_position(&parcel, index, &next);
    ok = ok && source_send(load->source, &parcel, error);
    buffer_free(ok ? &position->cursor : &next.cursor);
    buffer_free(&parcel.events);
    buffer_free(&parcel.positions);
    TRY(ok);
    position->cursor = next.cursor;
    position->rows = next.rows;
    position->estimated_rows = next.estimated_rows;
    position->phase = next.phase;
    load->lines.size = load->line_count = 0;
    source_report(load->source, TROUBLE_LOAD, NULL);
    return is_last || await_room(load, error);
}

static bool read_lines(struct load *load, uint64_t *count, struct error *error)
{
    struct postgres *postgres = load->postgres;
    TRY(postgres_run(postgres, buffer_string(&load->sql), NULL, error));
    for (*count = 0;;) {
        char *line;
        int size = PQgetCopyData(postgres->raw, &line, true);
        if (size < 0)
            break;
        if (size == 0) {
            TRY(postgres_receive(postgres, WAIT_PATIENCE_MS, error));
            continue;
        }
        load->last_line = load->lines.size;
        buffer_append(&load->lines, line, (size_t)size);
        PQfreemem(line);
        load->line_count++;
        ++*count;
        TRY(load->lines.size < PARCEL_BYTES / 2 || send_lines(load, false, error));
    }
    PGresult *result = postgres_finish(postgres, error);
    bool ok = result != NULL;
    PQclear(result);
    return ok;
}

static bool read_batch(struct load *load, bool *is_last, struct error *error)
{
    const struct row_shape *shape = load->shape;
    const struct buffer *cursor = &load->table->position.cursor;
    uint64_t limit = strtoull(
        connector_option(load->table->relation, "batch_rows", DEFAULT_BATCH_ROWS), NULL, 10);
    buffer_clear(&load->sql);
    buffer_put_string(&load->sql, "COPY (");
    loader_put_select(&load->table->position.table, &load->sql);
    if (cursor->size) {
        struct cell *key = ARENA_NEW(&load->scratch, struct cell, shape->key_count);
        TRY(key ? cells_of_row(buffer_slice(cursor), key, shape->key_count, error)
                : FAIL_MEMORY(error));
        loader_put_key_test(shape, ">", key, &load->sql);
    }
    buffer_put_string(&load->sql, " ORDER BY ");
    put_key_columns(shape, &load->sql);
    buffer_printf(&load->sql, " LIMIT %" PRIu64 ") TO STDOUT", limit);
    uint64_t count;
    TRY(read_lines(load, &count, error));
    *is_last = count < limit;
    return send_lines(load, *is_last, error);
}

/* The snapshot tells which of the spooled transactions the copy has seen. The lock comes first,
 * since a TRUNCATE hides rows even from an older snapshot. */
static bool read_whole(struct load *load, struct error *error)
{
    buffer_clear(&load->sql);
    buffer_printf(&load->sql,
                  "BEGIN ISOLATION LEVEL REPEATABLE READ; LOCK TABLE %s IN ACCESS SHARE MODE;"
                  " SELECT pg_current_snapshot()",
                  load->shape->table);
    const char *snapshot =
        postgres_value(load->postgres, buffer_string(&load->sql), NULL, &load->scratch, error);
    TRY(snapshot);
    buffer_put_string(&load->table->position.cursor, snapshot);
    buffer_clear(&load->sql);
    buffer_put_string(&load->sql, "COPY (");
    loader_put_select(&load->table->position.table, &load->sql);
    buffer_put_string(&load->sql, ") TO STDOUT");
    uint64_t count;
    return read_lines(load, &count, error) && postgres_run(load->postgres, "COMMIT", NULL, error) &&
           send_lines(load, true, error);
}

/* The key's operators must be found, and a batch that is sorted or shared among workers would cost
 * as much as the whole table. */
static bool prepare_session(struct load *load, struct error *error)
{
    PGresult *result = postgres_query(
        load->postgres,
        "SELECT to_regclass($2)::oid = $1::oid, set_config('enable_sort', 'off', false),"
        " set_config('max_parallel_workers_per_gather', '0', false),"
        " set_config('search_path', coalesce(string_agg(DISTINCT opcnamespace::regnamespace::text,"
        " ', '), ''), false) FROM pg_index JOIN pg_opclass o ON o.oid = ANY (indclass::oid[])"
        " WHERE indrelid = $1::oid AND (indisprimary OR indisreplident)",
        PARAMETERS(number_text_of(load->table->position.table.oid).text, load->shape->table),
        error);
    TRY(result);
    bool is_same = postgres_is_true(result, 0, 0);
    PQclear(result);
    return is_same ||
           schema_fail(load->table, error, "%s was dropped or renamed", load->shape->table);
}

static bool load_table(struct load *load, struct error *error)
{
    struct postgres_source *source = load->source;
    const struct table_position *position = &load->table->position;
    TRY((load->postgres->raw ||
         source_connect(source, load->postgres, &source->loader.stopping, false, error)) &&
        prepare_session(load, error) &&
        (position->rows || (await_writers(load, error) && estimate_rows(load, error))) &&
        await_room(load, error));
    if (!load->shape->key_count)
        return read_whole(load, error);
    for (bool is_last = false; !is_last;)
        TRY(read_batch(load, &is_last, error));
    return true;
}

static void *run_loader(void *argument)
{
    struct postgres_source *source = argument;
    struct loader *loader = &source->loader;
    struct load load = {source, loader->table, .shape = &loader->table->position.table.shape,
                        .postgres = &loader->postgres};
    if (load_table(&load, &loader->error)) {
        loader->error.kind = ERROR_NONE;
    } else {
        error_set_place(&loader->error, "cannot load \"%s\"", loader->table->relation->name);
        postgres_close(&loader->postgres);
    }
    buffer_free(&load.sql);
    buffer_free(&load.lines);
    arena_free(&load.scratch);
    loader->asked_ms = 0;
    loader->is_done = true;
    return NULL;
}

bool loader_start(struct postgres_source *source, struct source_table *table, struct error *error)
{
    struct loader *loader = &source->loader;
    assert(!table->has_moved);
    loader->table = table;
    loader->started_ms = clock_steady_ms();
    loader->stopping = loader->is_done = false;
    return thread_start(&loader->thread, THREAD_STACK_BYTES, run_loader, source, error);
}

void loader_stop(struct postgres_source *source)
{
    if (!source->loader.thread.started)
        return;
    source->loader.stopping = true;
    thread_join(&source->loader.thread);
    source->loading_phase = source->loader.table->position.phase;
}
