/* The reconciler, which is also all that drives a load. It keeps no list of work that could be
 * lost: each pass derives the next thing to do from the position, and from whether the loader is
 * running and a marker is on its way. So a load resumes after a crash just as it goes on without
 * one, and a loader that is running is never touched. */
#include "base/clock.h"
#include "base/failpoint.h"
#include "connector/postgres/source/internal.h"
#include "connector/postgres/table_definition.h"

#include <stdlib.h>

#define RETRY_MIN_MS 50
#define RETRY_MAX_MS 2000
#define DEFINITION_USE_MS 500

bool reconcile_define(struct postgres_source *source, const struct source_table *table,
                      struct error *error)
{
    buffer_clear(&source->definition);
    source->defined_ms = 0;
    return !table->relation->is_copied ||
           table_definition_fetch(&source->control, number_text_of(table->found_oid).text,
                                  &source->definition, error);
}

/* Reading the definition costs more than loading a small table, so that does it only once. */
static bool define_loading_table(struct postgres_source *source, struct error *error)
{
    return (source->defined_ms && clock_steady_ms() - source->defined_ms < DEFINITION_USE_MS) ||
           reconcile_define(source, source->loading, error);
}

void reconcile_add_defined(struct postgres_source *source, struct source_table *table,
                           enum event_kind kind)
{
    stream_add(source, table, (struct event){kind, .body = buffer_slice(&source->definition)});
}

static void set_phase(struct postgres_source *source, struct source_table *table,
                      enum load_phase phase)
{
    source->loading = phase == PHASE_LIVE ? NULL : table;
    source->position.is_spooling = phase != PHASE_LIVE;
    source->loading_phase = table->position.phase = phase;
    stream_note_moved(source, table);
}

static bool fetch_insert_lsn(struct postgres_source *source, uint64_t *lsn, struct error *error)
{
    PGresult *result =
        postgres_query(&source->control, "SELECT pg_current_wal_insert_lsn() - '0/0'", NULL, error);
    TRY(result);
    *lsn = strtoull(PQgetvalue(result, 0, 0), NULL, 10);
    PQclear(result);
    return true;
}

static bool reset_position(struct postgres_source *source, struct source_table *table,
                           struct error *error)
{
    struct table_position *position = &table->position;
    struct table_facts facts = {0};
    uint64_t start_lsn;
    bool ok =
        facts_fetch(&source->control, table->found_oid, source->position.slot, &facts, error) &&
        columns_choose(table->relation, &facts, error) &&
        (!*facts.unlisted ||
         FAIL(error, ERROR_IO, "%s has left the publication", facts.table.shape.table)) &&
        reconcile_define(source, table, error) && fetch_insert_lsn(source, &start_lsn, error) &&
        stream_flush(source, error) && columns_keep(&facts.table, position, error);
    if (ok) {
        position->start_lsn = start_lsn;
        position->rows = position->replayed = position->cursor.size = 0;
        position->estimated_rows = facts.estimated_rows;
    }
    facts_free(&facts);
    return ok;
}

static bool begin_load(struct postgres_source *source, struct source_table *table,
                       struct error *error)
{
    TRY(reset_position(source, table, error));
    table->version++;
    table->has_sent_shape = false;
    source->defined_ms = clock_steady_ms();
    source->position.load_number++;
    source->position.spool_end = 0;
    source->position.owes_all_loaded = true;
    source->marker.trusts_filters = false;
    log_writer_close(&source->spool);
    set_phase(source, table, PHASE_COPYING);
    reconcile_add_defined(source, table, EVENT_LOAD_BEGIN);
    return stream_flush(source, error) && failpoint("load_begun", error) &&
           loader_start(source, table, error);
}

/* A table without a key has no cursor to resume from. */
static bool keep_copying(struct postgres_source *source, struct error *error)
{
    struct loader *loader = &source->loader;
    struct source_table *table = source->loading;
    if (loader->thread.started && !loader->is_done)
        return true;
    if (loader->thread.started) {
        loader_stop(source);
        bool has_failed = loader->error.kind != ERROR_NONE;
        source_report(source, TROUBLE_LOAD, has_failed ? &loader->error : NULL);
        loader->retry_pause_ms =
            has_failed ? MIN(MAX(2 * loader->retry_pause_ms, RETRY_MIN_MS), RETRY_MAX_MS) : 0;
        loader->retry_at_ms = clock_steady_ms() + loader->retry_pause_ms;
    }
    if (source->loading_phase != PHASE_COPYING || clock_steady_ms() < loader->retry_at_ms)
        return true;
    if (!table->position.table.shape.key_count)
        return begin_load(source, table, error);
    stream_add(source, table, (struct event){.kind = EVENT_SHAPE});
    return stream_flush(source, error) && loader_start(source, table, error);
}

/* A marker is transactional, since the server does not flush any other kind. */
static bool write_marker(struct postgres_source *source, struct error *error)
{
    struct marker *marker = &source->marker;
    TRY(failpoint("marker_due", error) && clock_random(&marker->id, error));
    marker->id |= 1;
    marker->has_arrived = marker->is_outdated = false;
    memcpy(marker->filters[1], marker->filters[0], sizeof marker->filters[0]);
    memset(marker->filters[0], 0, sizeof marker->filters[0]);
    return postgres_run(&source->control,
                        "SELECT set_config('synchronous_commit', 'local', true),"
                        " pg_logical_emit_message(true, $1, $2::text)",
                        PARAMETERS(source->position.slot, number_text_of(marker->id).text),
                        error) &&
           failpoint("marker_written", error);
}

static bool await_marker(struct postgres_source *source, struct error *error)
{
    struct marker *marker = &source->marker;
    marker->trusts_filters |= marker->has_arrived;
    if (!marker->id || (marker->has_arrived && marker->is_outdated))
        return write_marker(source, error);
    if (!marker->has_arrived)
        return true;
    TRY(define_loading_table(source, error));
    marker->id = 0;
    marker->has_arrived = false;
    set_phase(source, source->loading, PHASE_REPLAYING);
    reconcile_add_defined(source, source->loading, EVENT_LOAD_COPIED);
    return stream_flush(source, error) && failpoint("marker_arrived", error);
}

static struct source_table *next_waiting(struct postgres_source *source)
{
    while (source->next_waiting < source->config.table_count &&
           source_phase(source, &source->tables[source->next_waiting]) != PHASE_WAITING)
        source->next_waiting++;
    return source->next_waiting < source->config.table_count ? &source->tables[source->next_waiting]
                                                             : NULL;
}

static void settle_all_loaded(struct postgres_source *source)
{
    if (!source->position.owes_all_loaded || next_waiting(source))
        return;
    stream_add(source, NULL, (struct event){.kind = EVENT_ALL_LOADED});
    source->position.owes_all_loaded = false;
    postgres_close(&source->loader.postgres);
}

static bool end_load(struct postgres_source *source, struct error *error)
{
    struct source_table *table = source->loading;
    TRY(spool_replay(source, error) && schema_check(source, table, error) &&
        define_loading_table(source, error));
    table->position.cursor.size = 0;
    set_phase(source, table, PHASE_LIVE);
    reconcile_add_defined(source, table, EVENT_LOAD_END);
    settle_all_loaded(source);
    return stream_flush(source, error) && failpoint("load_ended", error);
}

/* Under `once`, a last marker stands behind all that there is to read. */
static bool finish(struct postgres_source *source, struct error *error)
{
    if (!source->marker.id)
        return write_marker(source, error);
    if (!source->marker.has_arrived)
        return true;
    for (size_t i = 0; i < source->config.table_count; i++)
        TRY(schema_check(source, &source->tables[i], error) && stream_tend(source, error));
    return source->is_finished = stream_flush(source, error);
}

static bool drive_load(struct postgres_source *source, struct error *error)
{
    TRY(source->loading_phase != PHASE_COPYING || keep_copying(source, error));
    TRY(source->loading_phase != PHASE_COPIED || await_marker(source, error));
    return source->loading_phase != PHASE_REPLAYING || end_load(source, error);
}

bool reconcile(struct postgres_source *source, struct error *error)
{
    TRY(failpoint("reconciler_pass", error) && (!source->loading || drive_load(source, error)));
    struct source_table *waiting = source->loading ? NULL : next_waiting(source);
    TRY(!waiting || begin_load(source, waiting, error));
    if (!source->loading && source->position.owes_all_loaded) {
        settle_all_loaded(source);
        TRY(stream_flush(source, error));
    }
    TRY(source->loading || !source->config.once || finish(source, error));
    return source->is_finished || schema_watch(source, error);
}
