/* The parcel that the stream is filling.
 *
 * What was decoded counts only once it is settled, at the end of a transaction or when a large one
 * is cut. After a failure the rest is dropped, and the server sends it again. */
#include "base/clock.h"
#include "connector/postgres/source/internal.h"

/* How long a position with no event for anyone may stay unsent. */
#define QUIET_PARCEL_MS 100

void stream_add(struct postgres_source *source, struct source_table *table, struct event event)
{
    event.table = table ? source_index(source, table) : 0;
    if (table && !table->has_sent_shape) {
        struct buffer shape = {0};
        row_shape_write(&table->position.table.shape, &shape);
        event_write(&(struct event){EVENT_SHAPE, event.table, .body = buffer_slice(&shape)},
                    &source->events);
        source->events.failed |= shape.failed;
        buffer_free(&shape);
        table->has_sent_shape = true;
    }
    if (event.kind != EVENT_SHAPE)
        event_write(&event, &source->events);
}

void stream_note_moved(struct postgres_source *source, struct source_table *table)
{
    assert(table != source->loading || !source->loader.thread.started);
    table->has_moved = source->has_moved_tables = true;
}

void stream_settle(struct postgres_source *source)
{
    const struct transaction *transaction = &source->transaction;
    if (transaction->is_open && !transaction->is_repeated)
        source->position.open_messages = MAX(source->position.open_messages, transaction->messages);
    source->settled_events = source->events.size;
    source->settled_spooled = source->spooled.size;
}

bool stream_send(struct postgres_source *source, struct error *error)
{
    TRY(spool_write(source, error));
    struct parcel parcel = {.events = source->events, .stream = source->position};
    for (size_t i = 0; source->has_moved_tables && i < source->config.table_count; i++) {
        if (source->tables[i].has_moved)
            parcel_add_position(&parcel, i, &source->tables[i].position);
    }
    bool ok = source_send(source, &parcel, error);
    source->events = parcel.events;
    buffer_free(&parcel.positions);
    TRY(ok);
    for (size_t i = 0; source->has_moved_tables && i < source->config.table_count; i++)
        source->tables[i].has_moved = false;
    source->has_moved_tables = false;
    source->settled_events = 0;
    source->sent_lsn = source->position.lsn;
    source->sent_ms = clock_steady_ms();
    return true;
}

bool stream_flush(struct postgres_source *source, struct error *error)
{
    stream_settle(source);
    TRY(stream_send(source, error));
    while (!source_await_room(source, false))
        TRY(stream_tend(source, error));
    return true;
}

bool stream_flush_if_due(struct postgres_source *source, int64_t now_ms, struct error *error)
{
    bool has_news = source->position.lsn != source->sent_lsn || source->has_moved_tables;
    int64_t wait_ms = source->events.size ? GATHER_MS : QUIET_PARCEL_MS;
    return !has_news || now_ms - source->sent_ms < wait_ms || stream_flush(source, error);
}
