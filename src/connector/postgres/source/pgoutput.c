/* Turns the messages of pgoutput, in version 1 of its protocol, into events. */
#include "base/failpoint.h"
#include "connector/postgres/source/remote.h"
#include "connector/postgres/source/wire.h"

#include <stdlib.h>

static bool pass_on(struct postgres_source *source, struct source_table *table, struct event event,
                    struct error *error)
{
    if (table == source->loading)
        return spool_add(source, event, error);
    stream_add(source, table, event);
    source->transaction.has_events = true;
    return true;
}

static void read_tuple(struct reader *message, struct cell *cells, size_t count)
{
    if (wire_u16(message) != count)
        reader_fail(message);
    for (size_t c = 0; c < count; c++) {
        uint8_t kind = reader_byte(message);
        cells[c] = (struct cell){kind == 'u' ? CELL_UNCHANGED : CELL_NULL, {"", 0}};
        if (kind == 't')
            cells[c] = (struct cell){CELL_TEXT, reader_slice(message, wire_u32(message))};
        else if (kind != 'u' && kind != 'n')
            reader_fail(message);
    }
}

/* False if a cell is unchanged where no stored row could supply it. */
static bool write_row(const struct binding *binding, const struct cell *cells, bool only_key,
                      bool may_be_partial, struct buffer *row)
{
    const struct row_shape *shape = &binding->table->position.table.shape;
    for (size_t c = 0; c < shape->column_count; c++) {
        size_t place = binding->places[c];
        struct cell cell = place == NO_COLUMN ? shape->columns[c].fill : cells[place];
        if (only_key && !row_shape_has_in_key(shape, c))
            cell = (struct cell){.kind = CELL_NULL};
        TRY(cell.kind != CELL_UNCHANGED || (may_be_partial && !row_shape_has_in_key(shape, c)));
        cell_write(cell, row);
    }
    return true;
}

static bool has_same_key(const struct remote_table *remote, const struct binding *binding)
{
    const struct row_shape *shape = &binding->table->position.table.shape;
    bool is_same = shape->key_count > 0;
    for (size_t k = 0; is_same && k < shape->key_count; k++) {
        size_t place = binding->places[shape->key[k]];
        is_same = slice_equal(remote->old_cells[place].text, remote->cells[place].text);
    }
    return is_same;
}

static bool take_row(struct postgres_source *source, struct remote_table *remote,
                     struct binding *binding, enum event_kind kind, uint8_t old_part,
                     struct error *error)
{
    struct source_table *table = binding->table;
    bool is_wanted;
    TRY(remote_prepare(source, remote, binding, &is_wanted, error));
    if (!is_wanted)
        return true;
    bool is_keyed = table->position.table.shape.key_count;
    if (!is_keyed && kind != EVENT_INSERT && old_part != 'O')
        return schema_fail(table, error, "a change came without REPLICA IDENTITY FULL");
    if (!binding->leaf->has_rows && table != source->loading) {
        binding->leaf->has_rows = true;
        stream_note_moved(source, table);
    }
    buffer_clear(&source->before);
    buffer_clear(&source->row);
    bool has_before = old_part && (kind == EVENT_DELETE || !has_same_key(remote, binding));
    bool may_be_partial = is_keyed && kind == EVENT_UPDATE;
    if ((has_before && !write_row(binding, remote->old_cells, is_keyed, false, &source->before)) ||
        (kind != EVENT_DELETE &&
         !write_row(binding, remote->cells, false, may_be_partial, &source->row)))
        return stream_fail_garbled(source, error);
    struct event event = {kind, 0, buffer_slice(&source->before), buffer_slice(&source->row)};
    return buffer_check(&source->before, error) && buffer_check(&source->row, error) &&
           pass_on(source, table, event, error);
}

static bool take_change(struct postgres_source *source, enum event_kind kind,
                        struct reader *message, struct error *error)
{
    struct remote_table *remote = remote_find(source, wire_u32(message), error);
    TRY(remote);
    size_t count = remote->shape.column_count;
    uint8_t part = reader_byte(message);
    uint8_t old_part = part == 'N' ? 0 : part; /* 'K' for the key, or 'O' for the whole row */
    if (part == 'N' ? kind == EVENT_DELETE : kind == EVENT_INSERT || (part != 'K' && part != 'O'))
        reader_fail(message);
    if (old_part)
        read_tuple(message, remote->old_cells, count);
    if (kind != EVENT_DELETE) {
        if (old_part && reader_byte(message) != 'N')
            reader_fail(message);
        read_tuple(message, remote->cells, count);
    }
    TRY(reader_finished(message) || stream_fail_garbled(source, error));
    for (size_t c = 0; kind == EVENT_UPDATE && old_part && c < count; c++) {
        if (remote->cells[c].kind == CELL_UNCHANGED && remote->old_cells[c].kind == CELL_TEXT)
            remote->cells[c] = remote->old_cells[c];
    }
    /* A check of the schema may send a parcel, which must not hold a part of this message. */
    for (size_t i = 0; remote->binding_count > 1 && i < remote->binding_count; i++)
        TRY(remote_prepare(source, remote, &remote->bindings[i], &(bool){false}, error));
    for (size_t i = 0; i < remote->binding_count; i++)
        TRY(take_row(source, remote, &remote->bindings[i], kind, old_part, error));
    return true;
}

static bool lists_oid(struct reader oids, uint32_t oid)
{
    bool found = false;
    while (!found && reader_left(&oids))
        found = wire_u32(&oids) == oid;
    return found;
}

static bool truncate_table(struct postgres_source *source, struct source_table *table,
                           struct reader oids, struct error *error)
{
    const struct server_table *known = &table->position.table;
    for (size_t i = 0; i < known->leaf_count; i++) {
        if (known->leaves[i].has_rows && !lists_oid(oids, known->leaves[i].oid))
            return schema_fail(table, error, "only some of its partitions were truncated");
    }
    return pass_on(source, table, (struct event){.kind = EVENT_TRUNCATE}, error);
}

static bool take_truncate(struct postgres_source *source, struct reader *message,
                          struct error *error)
{
    size_t count = wire_u32(message);
    reader_byte(message);
    struct reader oids = reader_of(reader_slice(message, count * sizeof(uint32_t)));
    bool *is_truncated = calloc(source->config.table_count, sizeof *is_truncated);
    bool ok = is_truncated || FAIL_MEMORY(error);
    for (struct reader rest = oids; ok && reader_left(&rest);) {
        struct remote_table *remote = remote_find(source, wire_u32(&rest), error);
        ok = remote != NULL;
        for (size_t i = 0; ok && i < remote->binding_count; i++) {
            bool is_wanted;
            ok = remote_prepare(source, remote, &remote->bindings[i], &is_wanted, error);
            is_truncated[source_index(source, remote->bindings[i].table)] |= is_wanted;
        }
    }
    for (size_t i = 0; ok && i < source->config.table_count; i++)
        ok = !is_truncated[i] || truncate_table(source, &source->tables[i], oids, error);
    free(is_truncated);
    return ok;
}

static void take_logical_message(struct postgres_source *source, struct reader *message)
{
    reader_byte(message), wire_u64(message);
    bool is_ours = strcmp(wire_string(message), source->position.slot) == 0;
    struct slice content = reader_slice(message, wire_u32(message));
    source->transaction.has_marker |=
        is_ours && slice_equal(content, slice_of(number_text_of(source->marker.id).text));
}

/* Transactions */

static bool take_begin(struct postgres_source *source, struct reader *message, struct error *error)
{
    struct transaction *transaction = &source->transaction;
    const struct stream_position *position = &source->position;
    *transaction = (struct transaction){.is_open = true, .has_events = position->open_messages > 0};
    transaction->lsn = wire_u64(message);
    transaction->time = wire_u64(message);
    transaction->xid = wire_u32(message);
    transaction->is_repeated = source->expects_anchor && transaction->lsn == position->anchor_lsn &&
                               transaction->time == position->anchor_time;
    if (!transaction->is_repeated && (source->expects_anchor || transaction->lsn < position->lsn))
        return stream_fail_lost(source, "the server was restored from a backup", error);
    source->expects_anchor = false;
    return true;
}

static bool take_commit(struct postgres_source *source, struct reader *message, struct error *error)
{
    struct transaction *transaction = &source->transaction;
    struct stream_position *position = &source->position;
    reader_byte(message), wire_u64(message);
    uint64_t end_lsn = wire_u64(message);
    TRY((transaction->is_open && !message->failed && end_lsn > transaction->lsn) ||
        stream_fail_garbled(source, error));
    transaction->is_open = false;
    source->verified_lsn = end_lsn;
    if (transaction->is_repeated)
        return true;
    if (transaction->has_events)
        stream_add(source, NULL, (struct event){.kind = EVENT_COMMIT});
    bool was_cut = position->open_messages;
    position->lsn = end_lsn;
    position->anchor_lsn = transaction->lsn;
    position->anchor_time = transaction->time;
    position->open_messages = 0;
    source->marker.has_arrived = transaction->has_marker;
    stream_settle(source);
    bool is_full = source->events.size + source->spooled.size >= PARCEL_BYTES / 4;
    return !(was_cut || is_full) || stream_flush(source, error);
}

static bool take_content(struct postgres_source *source, uint8_t kind, struct reader *message,
                         struct error *error)
{
    struct transaction *transaction = &source->transaction;
    TRY(transaction->is_open || stream_fail_garbled(source, error));
    if (transaction->is_repeated || transaction->messages < source->position.open_messages) {
        transaction->messages++;
        return true;
    }
    TRY(kind == 'T' ? take_truncate(source, message, error)
                    : take_change(source,
                                  kind == 'I'   ? EVENT_INSERT
                                  : kind == 'U' ? EVENT_UPDATE
                                                : EVENT_DELETE,
                                  message, error));
    transaction->messages++;
    /* A mirror sweeps after a TRUNCATE, before it takes more. */
    bool is_cut = kind == 'T' || source->events.size + source->spooled.size >= PARCEL_BYTES;
    return !is_cut || (stream_flush(source, error) && failpoint("transaction_cut", error));
}

bool pgoutput_decode(struct postgres_source *source, struct slice message, struct error *error)
{
    struct reader reader = reader_of(message);
    uint8_t kind = reader_byte(&reader);
    bool ok = true;
    if (kind == 'B')
        ok = take_begin(source, &reader, error);
    else if (kind == 'C')
        ok = take_commit(source, &reader, error);
    else if (kind == 'R')
        ok = remote_describe(source, &reader, error);
    else if (kind == 'M' && source->transaction.is_open)
        take_logical_message(source, &reader);
    else if (kind == 'I' || kind == 'U' || kind == 'D' || kind == 'T')
        ok = take_content(source, kind, &reader, error);
    return ok && (!reader.failed || stream_fail_garbled(source, error));
}
