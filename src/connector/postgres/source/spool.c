/* The changes to the table that is loading. They wait in a log, spools/SYSTEM-SLOT/LOAD, whose
 * records are events with the transaction's id in the place of the table. A parcel's position
 * covers only what is synced there, so the slot can move on. */
#include "base/failpoint.h"
#include "base/hash.h"
#include "connector/postgres/source/internal.h"
#include "store/envelope.h"

#include <inttypes.h>
#include <stdlib.h>

#define SEGMENT_BYTES (64 * MIB)

static struct path spools_of(const char *folder, const struct stream_position *stream)
{
    return path_of("%s/%016" PRIx64 "-%s", folder, stream->system_id, stream->slot);
}

static struct path spool_of(const char *folder, const struct stream_position *stream)
{
    return path_of("%s/%" PRIu64, spools_of(folder, stream).text, stream->load_number);
}

static struct path current_spool(const struct postgres_source *source)
{
    return spool_of(source->config.spool_folder, &source->position);
}

bool postgres_position_verify(struct slice position, const char *spool_folder, struct error *error)
{
    struct saved_position saved;
    struct table_position table;
    bool ok = saved_position_read(position, &saved, &table, error);
    if (ok && table.phase != PHASE_WAITING && table.phase != PHASE_LIVE)
        ok = log_verify(spool_of(spool_folder, &saved.stream).text, table.replayed,
                        saved.stream.spool_end, error);
    table_position_free(&table);
    return ok;
}

bool spool_write(struct postgres_source *source, struct error *error)
{
    struct log_writer *spool = &source->spool;
    if (!source->spooled.size)
        return true;
    if (!spool->folder &&
        !log_writer_open(spool, current_spool(source).text, source->position.spool_end,
                         (struct segment_limits){SEGMENT_BYTES, INT64_MAX}, error)) {
        log_writer_close(spool);
        return false;
    }
    /* What a failed try left behind is cut off when the log is opened again. */
    if (!buffer_check(&source->spooled, error) || !log_append(spool, &source->spooled, error) ||
        !log_sync(spool, error)) {
        log_writer_close(spool);
        return false;
    }
    source->position.spool_end = spool->end;
    source->spooled.size = source->settled_spooled = 0;
    return true;
}

void spool_sweep(struct postgres_source *source, const struct stream_position *durable)
{
    uint64_t done = durable->load_number - (durable->load_number && durable->is_spooling);
    if (done <= source->swept_load)
        return;
    struct path folder = spools_of(source->config.spool_folder, durable);
    struct arena arena = {0};
    struct name_list list = {0};
    struct file_info info;
    /* What cannot be removed now is tried again after the next checkpoint. */
    struct error ignored;
    bool ok = path_describe(folder.text, &info, &ignored) &&
              (info.kind == FILE_MISSING || folder_list(folder.text, &arena, &list, &ignored));
    for (size_t i = 0; ok && i < list.count; i++)
        ok = strtoull(list.names[i], NULL, 10) > done ||
             path_remove(path_of("%s/%s", folder.text, list.names[i]).text, &ignored);
    source->swept_load = ok ? done : source->swept_load;
    arena_free(&arena);
}

/* A row that moves to another key while its table loads can be missed by the batches under both
 * keys. If the change also leaves out a large value, that must be read from the server. */

struct move {
    const struct row_shape *shape;
    struct arena memory;
    struct cell *before, *cells, *key;
    struct buffer sql, row;
};

static size_t filter_bit(const struct row_shape *shape, const struct cell *cells)
{
    uint64_t hash = 0;
    for (size_t k = 0; k < shape->key_count; k++)
        hash = hash_seeded(cells[shape->key[k]].text, hash);
    return hash % KEY_FILTER_BITS;
}

static bool may_lack_values(const struct marker *marker, const struct move *move)
{
    bool is_partial = false;
    for (size_t c = 0; !is_partial && c < move->shape->column_count; c++)
        is_partial = move->cells[c].kind == CELL_UNCHANGED;
    size_t bit = filter_bit(move->shape, move->before);
    uint64_t word = marker->filters[0][bit / 64] | marker->filters[1][bit / 64];
    return is_partial && (!marker->trusts_filters || (word >> bit % 64 & 1));
}

static PGresult *fetch_moved_row(struct postgres_source *source, struct move *move,
                                 struct error *error)
{
    const struct server_table *table = &source->loading->position.table;
    for (size_t k = 0; k < move->shape->key_count; k++)
        move->key[k] = move->cells[move->shape->key[k]];
    loader_put_select(table, &move->sql);
    loader_put_key_test(move->shape, "=", move->key, &move->sql);
    return stream_await_visible(source, error)
               ? postgres_query(&source->control, buffer_string(&move->sql), NULL, error)
               : NULL;
}

/* A row that is no longer there has a later change, which moves or deletes it. */
static bool complete_move(struct postgres_source *source, struct move *move, struct event *event,
                          struct error *error)
{
    size_t count = move->shape->column_count;
    if (!(move->before = ARENA_NEW(&move->memory, struct cell, 3 * count)))
        return FAIL_MEMORY(error);
    move->cells = move->before + count;
    move->key = move->cells + count;
    TRY(cells_of_row(event->before, move->before, count, error) &&
        cells_of_row(event->body, move->cells, count, error));
    if (!may_lack_values(&source->marker, move))
        return true;
    PGresult *result = fetch_moved_row(source, move, error);
    TRY(result);
    size_t bit = filter_bit(move->shape, move->cells);
    source->marker.filters[0][bit / 64] |= UINT64_C(1) << bit % 64;
    source->marker.is_outdated = true;
    for (int c = 0; PQntuples(result) && c < (int)count; c++) {
        struct cell now = {PQgetisnull(result, 0, c) ? CELL_NULL : CELL_TEXT,
                           {PQgetvalue(result, 0, c), (size_t)PQgetlength(result, 0, c)}};
        cell_write(move->cells[c].kind == CELL_UNCHANGED ? now : move->cells[c], &move->row);
    }
    event->kind = PQntuples(result) ? EVENT_UPDATE : EVENT_DELETE;
    event->body = buffer_slice(&move->row);
    PQclear(result);
    return buffer_check(&move->row, error);
}

bool spool_add(struct postgres_source *source, struct event event, struct error *error)
{
    static const char header[LOG_HEADER_BYTES];
    struct move move = {.shape = &source->loading->position.table.shape};
    /* After a restart, changes from behind the marker can come before the replay is done. */
    bool is_move = event.kind == EVENT_UPDATE && event.before.size && move.shape->key_count &&
                   source->loading_phase != PHASE_REPLAYING;
    bool ok = !is_move || complete_move(source, &move, &event, error);
    if (ok && !source->spooled.size)
        buffer_append(&source->spooled, header, sizeof header);
    event.table = source->transaction.xid;
    if (ok)
        event_write(&event, &source->spooled);
    arena_free(&move.memory);
    buffer_free(&move.sql);
    buffer_free(&move.row);
    return ok;
}

/* Replaying */

bool snapshot_sees(const char *snapshot, uint32_t xid)
{
    char *next;
    (void)strtoull(snapshot, &next, 10);
    uint64_t xmax = strtoull(next + (*next != '\0'), &next, 10);
    int32_t distance = (int32_t)(xid - (uint32_t)xmax);
    bool is_seen = distance < 0;
    while (is_seen && *next && next[1])
        is_seen = (uint32_t)strtoull(next + 1, &next, 10) != xid;
    return is_seen;
}

/* A change that was spooled before a column was added lacks that. */
static struct slice with_all_columns(const struct row_shape *shape, struct slice row,
                                     struct buffer *padded)
{
    size_t count = 0;
    for (struct reader cells = reader_of(row); reader_left(&cells); count++)
        cell_read(&cells);
    if (!count || count >= shape->column_count)
        return row;
    buffer_clear(padded);
    buffer_put_slice(padded, row);
    for (; count < shape->column_count; count++)
        cell_write(shape->columns[count].fill, padded);
    return buffer_slice(padded);
}

static bool replay_record(struct postgres_source *source, const struct log_reader *log,
                          struct error *error)
{
    struct source_table *table = source->loading;
    const struct row_shape *shape = &table->position.table.shape;
    const char *snapshot = shape->key_count ? NULL : buffer_string(&table->position.cursor);
    TRY(buffer_check(&table->position.cursor, error));
    struct reader events = reader_of(log->record);
    for (struct event event; event_read(&events, &event);) {
        if (snapshot && snapshot_sees(snapshot, (uint32_t)event.table))
            continue;
        event.before = with_all_columns(shape, event.before, &source->before);
        event.body = with_all_columns(shape, event.body, &source->row);
        TRY(buffer_check(&source->before, error) && buffer_check(&source->row, error));
        stream_add(source, table, event);
    }
    TRY(!events.failed || FAIL_DAMAGED(error, log->folder, "a change cannot be decoded"));
    table->position.replayed = log->position;
    stream_note_moved(source, table);
    stream_settle(source);
    return true;
}

bool spool_replay(struct postgres_source *source, struct error *error)
{
    /* Changes may have come since the marker, and wait to be written. */
    TRY(stream_flush(source, error));
    uint64_t end = source->position.spool_end;
    const struct table_position *position = &source->loading->position;
    struct log_reader log;
    bool ok = log_reader_open(&log, current_spool(source).text, position->replayed, end, error);
    while (ok && position->replayed < end) {
        ok = log_reader_next(&log, error) && replay_record(source, &log, error);
        if (ok && (source->events.size >= PARCEL_BYTES / 4 || position->replayed == end))
            ok = stream_flush(source, error) && stream_tend(source, error) &&
                 failpoint("spool_replayed", error);
    }
    log_reader_close(&log);
    if (!ok && error->kind == ERROR_DAMAGED)
        error_set_hint(error, "load the tables again with `pawl reload %s --force`",
                       source->loading->relation->name);
    return ok;
}
