#include "connector/postgres/sink/copy_load.h"

#include "connector/postgres/sink/column_types.h"
#include "connector/postgres/sink/foreign_keys.h"
#include "connector/postgres/sink/indexes.h"
#include "connector/postgres/sink/staging.h"

#include <inttypes.h>
#include <stdlib.h>

/* All false for a table that the pipeline has never loaded. */
struct load_state {
    bool is_loading;
    bool is_staged;
    bool is_forced;      /* the user has agreed that it replaces the table's rows */
    bool is_bare;        /* the sink created it, and has yet to add its indexes */
    size_t column_count; /* of the shape that its rows have */
};

static const char *number_text(const struct table_copy *copy, uint64_t number)
{
    return session_format(copy->session, "%" PRIu64, number);
}

/* The user may have filled the table since another sink left its load unfinished, so that load
 * gives no right to the rows. The indexes that it owes are still missing. */
static bool read_state(const struct table_copy *copy, struct load_state *state, struct error *error)
{
    struct text_rows rows;
    TRY(session_rows(
        copy->session,
        "SELECT stage = 'loading', staging IS NOT NULL, is_bare, sink = $3, is_forced,"
        " column_count FROM pawl.copies WHERE pipeline = $1 AND target = $2",
        PARAMETERS(copy->session->pipeline, copy->name.full, number_text(copy, copy->sink)), &rows,
        error));
    *state = (struct load_state){.is_bare = rows.count && *rows.at[0][2] == 't'};
    if (!rows.count || *rows.at[0][3] == 'f')
        return true;
    state->is_loading = *rows.at[0][0] == 't';
    state->is_staged = *rows.at[0][1] == 't';
    state->is_forced = *rows.at[0][4] == 't';
    state->column_count = strtoull(rows.at[0][5], NULL, 10);
    return true;
}

static bool write_state(const struct table_copy *copy, struct load_state state, struct error *error)
{
    struct session *session = copy->session;
    return session_run(
        session,
        "INSERT INTO pawl.copies VALUES ($1, $2, $3, $4, $5, nullif($6, ''), $7, $8, $9, $10)"
        " ON CONFLICT (pipeline, target) DO UPDATE"
        " SET (outbox, origin, stage, staging, is_bare, sink, is_forced, column_count)"
        " = ($3, $4, $5, nullif($6, ''), $7, $8, $9, $10)",
        PARAMETERS(session->pipeline, copy->name.full, session->outbox,
                   copy->definition.parts[0].detail, state.is_loading ? "loading" : "loaded",
                   state.is_staged ? staging_name(copy) : "", state.is_bare ? "t" : "f",
                   number_text(copy, copy->sink), state.is_forced ? "t" : "f",
                   number_text(copy, copy->shape->column_count)),
        error);
}

/* TRUNCATE needs a privilege of its own, and no foreign key. */
static bool empty_table(struct session *session, const struct destination *table,
                        struct error *error)
{
    bool is_done;
    TRY(session_attempt(session, session_format(session, "TRUNCATE %s", table->scope), &is_done,
                        error));
    return is_done ||
           session_run(session, session_format(session, "DELETE FROM %s", table->scope), NULL,
                       error) ||
           destination_explain(session, table, error);
}

static bool prepare_existing(const struct table_copy *copy, struct load_state *state,
                             struct error *error)
{
    struct session *session = copy->session;
    struct destination table;
    bool is_unfinished = state->is_loading || state->is_staged;
    TRY(!(state->is_forced || is_unfinished) ||
        schema_add_columns(copy, copy->name.full, false, error));
    TRY(destination_describe(session, copy->shape, &table, error));
    TRY(!state->is_loading || state->is_staged || empty_table(session, &table, error));
    bool has_rows;
    TRY(destination_has_rows(session, &table, &has_rows, error));
    if (has_rows && !state->is_forced)
        return destination_refuse_rows(session, &table, error);
    TRY(column_types_check(copy, &table, 0, error));
    TRY(staging_is_needed(session, &table, &state->is_staged, error));
    state->is_staged |= has_rows;
    /* The other tables go on changing while this one stands still. */
    bool has_set_aside = false;
    TRY(!table.is_linked || foreign_keys_set_aside(session, table.full, &has_set_aside, error));
    return !state->is_staged || staging_create(copy, error);
}

/* A definition has only the table's own foreign keys, so the others are not known here. */
static void warn_of_lost_keys(const struct table_copy *copy)
{
    struct error warning;
    error_set(&warning, ERROR_DATA,
              "%s: the table %s was gone and is created again, without any foreign keys that other "
              "tables had to it",
              copy->session->postgres.name, copy->name.full);
    error_set_hint(&warning, "if there were any, add them in the target once it has loaded");
    session_warn(copy->session, &warning);
}

static bool begin_load(const struct table_copy *copy, bool is_reload, struct load_state state,
                       struct error *error)
{
    struct session *session = copy->session;
    TRY(session_run(session, session_format(session, "DROP TABLE IF EXISTS %s", staging_name(copy)),
                    NULL, error));
    if (!*copy->name.oid && state.column_count && !state.is_bare)
        warn_of_lost_keys(copy);
    if (!*copy->name.oid)
        state = (struct load_state){.is_bare = true};
    state.is_forced = is_reload || (state.is_forced && (state.is_loading || state.is_staged));
    TRY(*copy->name.oid ? prepare_existing(copy, &state, error) : schema_create_copy(copy, error));
    state.is_loading = true;
    return write_state(copy, state, error);
}

static bool end_load(const struct table_copy *copy, struct load_state state, struct error *error)
{
    TRY(!state.is_staged || indexes_add_key(copy, error));
    TRY(!state.is_bare ||
        (indexes_add_others(copy, error) &&
         foreign_keys_plan(copy->session, copy->name.full, &copy->definition, error)));
    state.is_loading = state.is_bare = false;
    return write_state(copy, state, error);
}

static bool add_columns(const struct table_copy *copy, struct load_state state, struct error *error)
{
    struct session *session = copy->session;
    /* A table that is gone is reported with its next row. */
    if (!*copy->name.oid)
        return true;
    size_t first = state.column_count ? state.column_count : copy->shape->column_count;
    struct destination table;
    TRY(state.is_staged || schema_fill_early_columns(copy, first, error));
    TRY(schema_add_columns(copy, copy->name.full, false, error) &&
        destination_describe(session, copy->shape, &table, error) &&
        column_types_check(copy, &table, first, error));
    TRY(!state.is_staged || schema_add_columns(copy, staging_name(copy), true, error));
    return session_run(
        session, "UPDATE pawl.copies SET column_count = $3 WHERE (pipeline, target) = ($1, $2)",
        PARAMETERS(session->pipeline, copy->name.full,
                   number_text(copy, copy->shape->column_count)),
        error);
}

static bool go_live(struct session *session, struct error *error)
{
    const char *const *ledger = PARAMETERS(session->pipeline, session->outbox);
    struct text_rows staged;
    bool has_any;
    TRY(session_rows(session,
                     "SELECT target, staging, is_forced FROM pawl.copies"
                     " WHERE (pipeline, outbox, stage) = ($1, $2, 'loaded')"
                     " AND staging IS NOT NULL ORDER BY target",
                     ledger, &staged, error));
    TRY(session_finds(session,
                      "UPDATE pawl.copies SET stage = 'live', staging = NULL"
                      " WHERE (pipeline, outbox, stage) = ($1, $2, 'loaded') RETURNING 1",
                      ledger, &has_any, error));
    return !has_any || (staging_move_into_place(session, &staged, error) &&
                        foreign_keys_add(session, false, error));
}

bool copy_load_write(struct session *session, const struct row_shape *shape,
                     const struct event *event, struct error *error)
{
    TRY(session_act_for(session, true, error));
    if (event->kind == EVENT_ALL_LOADED)
        return go_live(session, error);
    struct table_copy copy = {.replaces_rows = event->kind == EVENT_RELOAD_BEGIN,
                              .session = session,
                              .shape = shape,
                              .sink = event->table};
    struct load_state state;
    TRY(table_definition_read(event->body, &session->scratch, &copy.definition, error) &&
        table_name_resolve(session, shape->table, &copy.name, error) &&
        read_state(&copy, &state, error));
    switch (event->kind) {
    case EVENT_LOAD_COPIED:
        return state.is_staged ? staging_add_key(&copy, error) : indexes_add_key(&copy, error);
    case EVENT_LOAD_END:
        return end_load(&copy, state, error);
    case EVENT_COLUMNS_ADDED:
        return add_columns(&copy, state, error);
    default:
        return begin_load(&copy, event->kind == EVENT_RELOAD_BEGIN, state, error);
    }
}
