/* Makes what a source needs on its server: the publication and the slot. Each step
 * can be repeated, so a set-up that died anywhere is simply run again. */
#include "base/clock.h"
#include "base/failpoint.h"
#include "connector/postgres/source/preflight.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Who has the slot */

static bool fail_held(const struct postgres_source *source, const char *holder, struct error *error)
{
    const char *name = source->control.name;
    if (!slice_starts_with(slice_of(holder), slice_of("pawl ")) ||
        postgres_is_own_session(holder, source->config.owner)) {
        error_set(error, ERROR_IO, "%s: waiting for an earlier session to let go of the slot",
                  name);
        return FAIL_HINT(error, "that of a killed run ends by itself; if this lasts, see that all "
                                "tables of this database have exactly the same url");
    }
    error_set(error, ERROR_BUSY, "%s: a copy of this state directory is running, and has the slot",
              name);
    return FAIL_HINT(error,
                     "stop one of the two; a second pipeline needs an empty state directory");
}

/* The lock covers the time in which there is no slot to hold. */
static bool take_lock(struct postgres_source *source, struct error *error)
{
    uint64_t key = source->config.owner.pipeline;
    PGresult *result = postgres_query(
        &source->control,
        "SELECT pg_try_advisory_lock($1::int, $2::int), (SELECT application_name FROM pg_locks"
        " JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory' AND granted AND objsubid = "
        "2"
        " AND database = datid AND datname = current_database() AND classid = $1::int::oid"
        " AND objid = $2::int::oid AND pid <> pg_backend_pid() LIMIT 1)",
        PARAMETERS(number_text_of(key >> 33).text, number_text_of(key & INT32_MAX).text), error);
    TRY(result);
    bool ok = postgres_is_true(result, 0, 0) || fail_held(source, PQgetvalue(result, 0, 1), error);
    PQclear(result);
    return ok;
}

struct slot_state {
    bool is_there, is_usable, has_publication;
    uint64_t confirmed_lsn, current_lsn;
};

static bool look_at_slot(struct postgres_source *source, const char *name, struct slot_state *slot,
                         struct error *error)
{
    PGresult *result = postgres_query(
        &source->control,
        "SELECT s.slot_name IS NOT NULL, s.wal_status <> 'lost' AND s.restart_lsn IS NOT NULL,"
        " EXISTS (SELECT FROM pg_publication WHERE pubname = $1), s.confirmed_flush_lsn - '0/0',"
        " pg_current_wal_insert_lsn() - '0/0', s.active, a.application_name FROM (SELECT) one"
        " LEFT JOIN pg_replication_slots s ON s.slot_name = $1"
        " LEFT JOIN pg_stat_activity a ON a.pid = s.active_pid",
        PARAMETERS(name), error);
    TRY(result);
    *slot = (struct slot_state){postgres_is_true(result, 0, 0), postgres_is_true(result, 0, 1),
                                postgres_is_true(result, 0, 2),
                                strtoull(PQgetvalue(result, 0, 3), NULL, 10),
                                strtoull(PQgetvalue(result, 0, 4), NULL, 10)};
    bool ok = !postgres_is_true(result, 0, 5) || fail_held(source, PQgetvalue(result, 0, 6), error);
    PQclear(result);
    return ok;
}

static const char *why_lost(const struct stream_position *position, const struct server *server,
                            const struct slot_state *slot)
{
    if (position->system_id != server->system_id || strcmp(position->slot, server->slot) != 0)
        return "this is not the database that was loaded, or it was restored from a dump";
    if (!slot->is_there)
        return "the replication slot is gone";
    if (!slot->is_usable)
        return "the server has removed WAL that the replication slot needed";
    if (!slot->has_publication)
        return "the publication is gone";
    if (slot->current_lsn < position->lsn)
        return "the server was restored from a backup";
    if (slot->confirmed_lsn > position->lsn)
        return "the replication slot is further on than this state directory, which was restored "
               "from a backup or is a copy";
    return NULL;
}

/* Making things */

/* A table that is gone after its load is a trouble of its own, and holds no other up. */
static bool check_tables(struct postgres_source *source, const char *publication,
                         struct findings *findings, struct buffer *additions, struct error *error)
{
    for (size_t i = 0; i < source->config.table_count; i++) {
        struct source_table *table = &source->tables[i];
        if (source_phase(source, table) != PHASE_WAITING) {
            TRY(source_find_table(&source->control, table->relation, &table->found_oid, error) ||
                error->kind == ERROR_DATA);
            continue;
        }
        struct table_facts facts = {0};
        bool ok = preflight_table(&source->control, table->relation, publication, &facts, findings,
                                  error);
        table->found_oid = facts.table.oid;
        table->position.estimated_rows = facts.estimated_rows;
        stream_note_moved(source, table);
        if (ok && facts.unlisted && *facts.unlisted)
            buffer_printf(additions, "%s%s", additions->size ? ", " : "", facts.unlisted);
        facts_free(&facts);
        TRY(ok && stream_tend(source, error));
    }
    return buffer_check(additions, error);
}

static bool remove_unfollowed(struct postgres_source *source, const char *publication,
                              struct error *error)
{
    struct buffer oids = {0};
    struct arena arena = {0};
    for (size_t i = 0; i < source->config.table_count; i++)
        buffer_printf(&oids, "%s%" PRIu32 ",%" PRIu32, i ? "," : "{", source->tables[i].found_oid,
                      source->tables[i].position.table.oid);
    buffer_put_byte(&oids, '}');
    const char *sql = NULL;
    bool ok = (buffer_string(&oids) || FAIL_MEMORY(error)) &&
              (sql = postgres_value(
                   &source->control,
                   "SELECT format('ALTER PUBLICATION %I DROP TABLE ', pubname) ||"
                   " string_agg('ONLY ' || prrelid::regclass, ', ') FROM pg_publication p"
                   " JOIN pg_publication_rel ON prpubid = p.oid"
                   " WHERE pubname = $1 AND prrelid <> ALL ($2::oid[]) AND NOT EXISTS (SELECT"
                   " FROM pg_partition_ancestors(prrelid) WHERE relid = ANY ($2::oid[])) GROUP BY "
                   "pubname",
                   PARAMETERS(publication, oids.data), &arena, error)) &&
              (!*sql || postgres_run(&source->control, sql, NULL, error));
    arena_free(&arena);
    buffer_free(&oids);
    return ok;
}

static bool publish(struct postgres_source *source, const char *name, bool is_there,
                    const struct buffer *additions, struct error *error)
{
    struct buffer sql = {0};
    /* From version 18 on, updates fail if a replica identity has columns that are not published. */
    if (!is_there)
        buffer_printf(&sql, "CREATE PUBLICATION %s%s;", name,
                      PQserverVersion(source->control.raw) >= 180000
                          ? " WITH (publish_generated_columns = stored)"
                          : "");
    if (additions->size)
        buffer_printf(&sql, "ALTER PUBLICATION %s ADD TABLE %.*s", name,
                      SLICE_ARGS(buffer_slice(additions)));
    bool ok = (!sql.size && !sql.failed) ||
              postgres_run(&source->control, buffer_string(&sql), NULL, error);
    buffer_free(&sql);
    return ok && remove_unfollowed(source, name, error);
}

static bool create_slot(struct postgres_source *source, const char *name, struct error *error)
{
    struct postgres *control = &source->control;
    char sql[SLOT_NAME_BYTES + 128];
    (void)snprintf(sql, sizeof sql,
                   "SET LOCAL lock_timeout = 0;"
                   " SELECT pg_create_logical_replication_slot('%s', 'pgoutput')",
                   name);
    TRY((PQsendQuery(control->raw, sql) || postgres_fail(control, error)) &&
        postgres_flush(control, error));
    for (int64_t started_ms = clock_steady_ms(); PQisBusy(control->raw);) {
        TRY(postgres_receive(control, SLOT_POLL_MS, error));
        if (clock_steady_ms() - started_ms < WAIT_PATIENCE_MS)
            continue;
        error_set(error, ERROR_IO,
                  "%s: the new replication slot waits for running transactions to end",
                  control->name);
        error_set_hint(error, "pg_stat_activity shows them, by their backend_xid");
        source_report(source, TROUBLE_STREAM, error);
    }
    PGresult *result = postgres_finish(control, error);
    bool ok = result != NULL;
    PQclear(result);
    return ok;
}

/* While no table has a row that depends on the slot, any slot will do. */
static bool start_afresh(struct postgres_source *source, const struct server *server,
                         struct slot_state *slot, const struct buffer *additions,
                         struct error *error)
{
    bool is_kept = slot->is_there && slot->is_usable && slot->has_publication;
    TRY(is_kept || !slot->is_there ||
        postgres_run(&source->control, "SELECT pg_drop_replication_slot($1)",
                     PARAMETERS(server->slot), error));
    TRY(publish(source, server->slot, slot->has_publication, additions, error) &&
        failpoint("publication_created", error) &&
        (is_kept || create_slot(source, server->slot, error)) && failpoint("slot_created", error) &&
        look_at_slot(source, server->slot, slot, error));
    source->position = (struct stream_position){.system_id = server->system_id,
                                                .lsn = slot->confirmed_lsn,
                                                .load_number = source->position.load_number};
    memcpy(source->position.slot, server->slot, sizeof server->slot);
    return true;
}

static bool prepare(struct postgres_source *source, struct slot_state *slot,
                    struct buffer *additions, struct error *error)
{
    struct findings findings = {0};
    struct server server;
    bool is_fresh = source_is_fresh(source);
    TRY(preflight_server(&source->control, source->config.owner, &server, &findings, error));
    if (!findings.count) {
        TRY(take_lock(source, error) && look_at_slot(source, server.slot, slot, error));
        const char *cause = is_fresh ? NULL : why_lost(&source->position, &server, slot);
        TRY(!cause || stream_fail_lost(source, cause, error));
    }
    TRY(check_tables(source, server.slot, &findings, additions, error) &&
        preflight_judge(&source->control, &findings, error));
    return is_fresh ? start_afresh(source, &server, slot, additions, error)
                    : publish(source, server.slot, true, additions, error);
}

bool setup_run(struct postgres_source *source, uint64_t *start_lsn, struct error *error)
{
    const struct stream_position *position = &source->position;
    struct slot_state slot = {0};
    struct buffer additions = {0};
    bool ok = prepare(source, &slot, &additions, error);
    buffer_free(&additions);
    source->expects_anchor = position->anchor_lsn && position->anchor_lsn >= slot.confirmed_lsn;
    *start_lsn = source->expects_anchor ? position->anchor_lsn : slot.confirmed_lsn;
    return ok;
}
