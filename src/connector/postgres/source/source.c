/* The engine's side of a PostgreSQL source, and the queue that leads there. */
#include "base/clock.h"
#include "connector/postgres/catalog.h"
#include "connector/postgres/source/internal.h"

#include <stdlib.h>

#define QUEUE_BYTES (4 * MIB)
#define ROOM_PATIENCE_MS 100
#define SILENCE_PATIENCE_MS 30000

static bool check_value(const struct option *option, bool is_valid, const char *expected,
                        struct error *error)
{
    if (is_valid)
        return true;
    error_set(error, ERROR_INVALID, "%s: \"%s\" is not a valid %s", option->place,
              excerpt_of(slice_of(option->value)).text, option->name);
    return FAIL_HINT(error, "give %s", expected);
}

bool postgres_source_check(const struct relation *relation, struct error *error)
{
    static const char *const known[] = {
        "url", "table", "batch_rows", "report_new_tables", "event_time", "max_delay", NULL};
    TRY(connector_check_options(relation, known, 1, error));
    const struct option *url = option_find(relation->options, "url");
    const struct option *rows = option_find(relation->options, "batch_rows");
    const struct option *report = option_find(relation->options, "report_new_tables");
    char *end = NULL;
    long long count = rows ? strtoll(rows->value, &end, 10) : 0;
    return (postgres_check_url(url->value, error) || FAIL_AT(error, "%s", url->place)) &&
           (!rows || check_value(rows, count > 0 && count <= INT32_MAX && !*end,
                                 "a whole number above 0", error)) &&
           (!report ||
            check_value(report, !strcmp(report->value, "true") || !strcmp(report->value, "false"),
                        "true or false", error));
}

bool source_find_table(struct postgres *postgres, const struct relation *relation, uint32_t *oid,
                       struct error *error)
{
    struct buffer own_name = {0};
    struct arena arena = {0};
    struct listed_table table;
    postgres_put_name(relation->name, &own_name);
    const char *name = connector_option(relation, "table", buffer_string(&own_name));
    bool ok = name ? catalog_find_table(postgres, name, &arena, &table, error) : FAIL_MEMORY(error);
    *oid = ok ? (uint32_t)strtoul(table.oid, NULL, 10) : 0;
    arena_free(&arena);
    buffer_free(&own_name);
    return ok;
}

bool postgres_source_describe(const struct relation *relation, struct buffer *columns,
                              struct error *error)
{
    struct postgres postgres = {0};
    struct postgres_config config = {.url = connector_option(relation, "url", "")};
    uint32_t oid;
    bool ok = postgres_connect(&postgres, &config, error) &&
              source_find_table(&postgres, relation, &oid, error) &&
              catalog_put_columns(&postgres, number_text_of(oid).text, ", ", columns, error);
    postgres_close(&postgres);
    return ok ||
           FAIL_AT(error, "%s: cannot get the columns of \"%s\"", relation->place, relation->name);
}

bool source_connect(const struct postgres_source *source, struct postgres *postgres,
                    const atomic_bool *stopping, bool is_replication, struct error *error)
{
    struct postgres_config config = {source->url, source->config.owner, stopping, is_replication};
    TRY(postgres_connect(postgres, &config, error));
    /* The session of a run that was killed should not go on waiting or reading. A server on a
     * system that cannot check its connections refuses the setting for that. */
    if (is_replication)
        return postgres_run(postgres, "SET wal_sender_timeout = '30s'", NULL, error);
    return postgres_run(postgres, "SET client_connection_check_interval = '1s'", NULL, error) ||
           error->kind == ERROR_DATA;
}

bool source_is_fresh(const struct postgres_source *source)
{
    bool is_fresh = true;
    for (size_t i = 0; is_fresh && i < source->config.table_count; i++)
        is_fresh = source_phase(source, &source->tables[i]) == PHASE_WAITING;
    return is_fresh;
}

/* The queue */

static size_t parcel_bytes(const struct parcel *parcel)
{
    return sizeof *parcel + parcel->events.capacity + parcel->positions.capacity;
}

static void parcel_destroy(struct parcel *parcel)
{
    if (!parcel)
        return;
    buffer_free(&parcel->events);
    buffer_free(&parcel->positions);
    free(parcel);
}

void parcel_add_position(struct parcel *parcel, size_t index, const struct table_position *position)
{
    struct buffer encoded = {0};
    table_position_write(position, &encoded);
    buffer_put_varint(&parcel->positions, index);
    buffer_put_sized(&parcel->positions, buffer_slice(&encoded));
    parcel->positions.failed |= encoded.failed;
    buffer_free(&encoded);
}

bool source_await_room(struct postgres_source *source, bool is_loaders)
{
    monitor_enter(&source->monitor);
    if (source->queued_bytes[is_loaders] >= QUEUE_BYTES && !source->stopping)
        monitor_wait_until(&source->monitor, clock_steady_ms() + ROOM_PATIENCE_MS);
    bool has_room = source->queued_bytes[is_loaders] < QUEUE_BYTES;
    monitor_leave(&source->monitor);
    return has_room;
}

bool source_send(struct postgres_source *source, struct parcel *parcel, struct error *error)
{
    TRY(buffer_check(&parcel->events, error) && buffer_check(&parcel->positions, error));
    struct parcel *sent = malloc(sizeof *sent);
    if (!sent)
        return FAIL_MEMORY(error);
    *sent = *parcel;
    parcel->events = parcel->positions = (struct buffer){0};
    monitor_enter(&source->monitor);
    *(source->first ? &source->last->next : &source->first) = sent;
    source->last = sent;
    source->queued_bytes[sent->is_loaders] += parcel_bytes(sent);
    monitor_leave(&source->monitor);
    bell_ring(source->config.bell);
    return true;
}

static void take_positions(struct postgres_source *source, const struct parcel *parcel)
{
    if (!parcel->is_loaders)
        source->taken_stream = parcel->stream;
    for (struct reader positions = reader_of(buffer_slice(&parcel->positions));
         reader_left(&positions);) {
        struct source_table *table = &source->tables[reader_varint(&positions)];
        buffer_clear(&table->taken);
        buffer_put_slice(&table->taken, reader_sized(&positions));
        table->records += parcel->line_count;
    }
    struct reader events = reader_of(buffer_slice(&parcel->events));
    for (struct event event; event_read(&events, &event);)
        source->tables[event.table].records +=
            event.kind >= EVENT_INSERT && event.kind <= EVENT_DELETE;
}

bool postgres_source_take(struct postgres_source *source, struct slice *events)
{
    parcel_destroy(source->taken);
    monitor_enter(&source->monitor);
    struct parcel *parcel = source->taken = source->first;
    if (parcel) {
        source->first = parcel->next;
        source->queued_bytes[parcel->is_loaders] -= parcel_bytes(parcel);
        monitor_notify(&source->monitor);
    }
    monitor_leave(&source->monitor);
    TRY(parcel);
    take_positions(source, parcel);
    *events = buffer_slice(&parcel->events);
    return true;
}

bool postgres_source_is_inside_transaction(const struct postgres_source *source)
{
    return source->taken_stream.open_messages > 0;
}

uint64_t postgres_source_save(struct postgres_source *source, size_t table, struct buffer *position)
{
    const struct source_table *own = &source->tables[table];
    saved_position_write(&(struct saved_position){source->taken_stream, source->wal_bytes,
                                                  own->records, buffer_slice(&own->taken)},
                         position);
    position->failed |= own->taken.failed;
    return own->records;
}

void postgres_source_mark(struct postgres_source *source)
{
    source->marked = source->taken_stream;
}

void postgres_source_acknowledge(struct postgres_source *source, bool keeps_spools)
{
    source->acknowledged_lsn = source->marked.lsn;
    if (!keeps_spools)
        spool_sweep(source, &source->marked);
}

/* Health */

void source_report(struct postgres_source *source, enum source_trouble trouble,
                   const struct error *cause)
{
    monitor_enter(&source->monitor);
    struct error *kept = &source->health.troubles[trouble];
    bool is_news = cause || kept->kind != ERROR_NONE;
    if (cause)
        *kept = *cause;
    else
        kept->kind = ERROR_NONE;
    monitor_leave(&source->monitor);
    if (is_news)
        bell_ring(source->config.bell);
}

static void note_silence(int64_t since_ms, const char *what, struct error *trouble)
{
    if (trouble->kind != ERROR_NONE || !since_ms ||
        clock_steady_ms() - since_ms < SILENCE_PATIENCE_MS)
        return;
    error_set(trouble, ERROR_IO, "the source has sent %s for half a minute", what);
    error_set_hint(trouble, "see whether its server is overloaded or suspended");
}

void postgres_source_health(struct postgres_source *source, struct postgres_health *health)
{
    monitor_enter(&source->monitor);
    *health = source->health;
    monitor_leave(&source->monitor);
    note_silence(source->heard_ms, "nothing", &health->troubles[TROUBLE_STREAM]);
    note_silence(source->loader.asked_ms, "no row of the load", &health->troubles[TROUBLE_LOAD]);
}

/* Opening and closing */

static bool restore_table(struct postgres_source *source, size_t index, struct error *error)
{
    const struct captured_table *given = &source->config.tables[index];
    struct source_table *table = &source->tables[index];
    struct saved_position saved;
    table->relation = given->relation;
    TRY(saved_position_read(given->position, &saved, &table->position, error));
    table->records = saved.records;
    buffer_put_slice(&table->taken, saved.table);
    if (!*saved.stream.slot)
        return true;
    const struct stream_position *stream = &source->position;
    if (*stream->slot && (strcmp(stream->slot, saved.stream.slot) != 0 ||
                          stream->system_id != saved.stream.system_id)) {
        error_set(error, ERROR_INVALID, "%s: \"%s\" now has the url of tables of another database",
                  table->relation->place, table->relation->name);
        return FAIL_HINT(error, "undo that, or load it from there with --rebuild %s",
                         table->relation->name);
    }
    source->position = saved.stream;
    source->wal_bytes = saved.wal_bytes;
    if (table->position.phase != PHASE_WAITING && table->position.phase != PHASE_LIVE) {
        source->loading = table;
        source->loading_phase = table->position.phase;
    }
    return true;
}

struct postgres_source *postgres_source_open(const struct postgres_source_config *config,
                                             struct error *error)
{
    struct postgres_source *source = calloc(1, sizeof *source);
    if (!source)
        return FAIL_MEMORY_NULL(error);
    monitor_init(&source->monitor);
    source->config = *config;
    source->url = connector_option(config->tables->relation, "url", "");
    source->tables = calloc(config->table_count, sizeof *source->tables);
    bool ok = source->tables || FAIL_MEMORY(error);
    for (size_t i = 0; ok && i < config->table_count; i++)
        ok = restore_table(source, i, error);
    source->config.tables = NULL;
    source->position.is_spooling = source->loading != NULL;
    source->taken_stream = source->position;
    /* If every table waits, the set-up starts afresh, perhaps on a server with another history. */
    if (ok && source_is_fresh(source))
        source->taken_stream.lsn = 0;
    source->health.has_begun = *source->position.slot;
    if (ok && thread_start(&source->thread, THREAD_STACK_BYTES, stream_run, source, error))
        return source;
    postgres_source_close(source);
    return NULL;
}

void postgres_source_close(struct postgres_source *source)
{
    if (!source)
        return;
    monitor_enter(&source->monitor);
    source->stopping = true;
    monitor_notify(&source->monitor);
    monitor_leave(&source->monitor);
    thread_join(&source->thread);
    for (struct slice events; postgres_source_take(source, &events);) {
    }
    for (size_t i = 0; source->tables && i < source->config.table_count; i++) {
        table_position_free(&source->tables[i].position);
        buffer_free(&source->tables[i].taken);
        free(source->tables[i].trouble);
    }
    struct buffer *buffers[] = {&source->remotes,   &source->before,  &source->row,
                                &source->events,    &source->spooled, &source->snapshot,
                                &source->definition};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    log_writer_close(&source->spool);
    monitor_destroy(&source->monitor);
    free(source->tables);
    free(source);
}
