/* A saved position is a version, and then the fields of struct saved_position in order, as varints
 * and sized strings. */
#include "connector/postgres/source/position.h"

#include "base/versions.h"
#include "connector/postgres/postgres_source.h"

void table_position_write(const struct table_position *position, struct buffer *out)
{
    buffer_put_varint(out, position->phase);
    buffer_put_varint(out, position->start_lsn);
    buffer_put_varint(out, position->rows);
    buffer_put_varint(out, position->estimated_rows);
    buffer_put_sized(out, buffer_slice(&position->cursor));
    buffer_put_varint(out, position->replayed);
    server_table_write(&position->table, out);
    out->failed |= position->cursor.failed;
}

static bool fail_undecodable_position(struct error *error)
{
    error_set(error, ERROR_DAMAGED, "the stored position of a PostgreSQL source cannot be decoded");
    return FAIL_HINT(error, "restore the state directory from a backup");
}

static bool table_position_read(struct slice bytes, struct table_position *position,
                                struct error *error)
{
    struct reader reader = reader_of(bytes);
    uint64_t phase = reader_varint(&reader);
    position->phase = (enum load_phase)MIN(phase, PHASE_LIVE);
    position->start_lsn = reader_varint(&reader);
    position->rows = reader_varint(&reader);
    position->estimated_rows = reader_varint(&reader);
    buffer_put_slice(&position->cursor, reader_sized(&reader));
    position->replayed = reader_varint(&reader);
    return server_table_read(&reader, &position->table, error) &&
           buffer_check(&position->cursor, error) &&
           ((reader_finished(&reader) && phase <= PHASE_LIVE) || fail_undecodable_position(error));
}

void table_position_free(struct table_position *position)
{
    buffer_free(&position->cursor);
    arena_free(&position->table.memory);
}

void saved_position_write(const struct saved_position *saved, struct buffer *out)
{
    const struct stream_position *stream = &saved->stream;
    buffer_put_varint(out, VERSION_OF_POSTGRES_POSITION);
    buffer_put_sized(out, slice_of(stream->slot));
    buffer_put_varint(out, stream->system_id);
    buffer_put_varint(out, stream->lsn);
    buffer_put_varint(out, stream->anchor_lsn);
    buffer_put_varint(out, stream->anchor_time);
    buffer_put_varint(out, stream->open_messages);
    buffer_put_varint(out, stream->load_number);
    buffer_put_varint(out, stream->is_spooling);
    buffer_put_varint(out, stream->spool_end);
    buffer_put_varint(out, stream->owes_all_loaded);
    buffer_put_varint(out, saved->wal_bytes);
    buffer_put_varint(out, saved->records);
    buffer_put_sized(out, saved->table);
}

bool saved_position_read(struct slice bytes, struct saved_position *saved,
                         struct table_position *table, struct error *error)
{
    *saved = (struct saved_position){.table = {"", 0}};
    *table = (struct table_position){0};
    if (!bytes.size)
        return true;
    struct stream_position *stream = &saved->stream;
    struct reader reader = reader_of(bytes);
    TRY(version_check(reader_varint(&reader), VERSION_OF_POSTGRES_POSITION, ERROR_DAMAGED, error,
                      "the saved position of a PostgreSQL source"));
    struct slice slot = reader_sized(&reader);
    memcpy(stream->slot, slot.data, MIN(slot.size, sizeof stream->slot - 1));
    stream->system_id = reader_varint(&reader);
    stream->lsn = reader_varint(&reader);
    stream->anchor_lsn = reader_varint(&reader);
    stream->anchor_time = reader_varint(&reader);
    stream->open_messages = reader_varint(&reader);
    stream->load_number = reader_varint(&reader);
    stream->is_spooling = reader_varint(&reader);
    stream->spool_end = reader_varint(&reader);
    stream->owes_all_loaded = reader_varint(&reader);
    saved->wal_bytes = reader_varint(&reader);
    saved->records = reader_varint(&reader);
    saved->table = reader_sized(&reader);
    return (reader_finished(&reader) || fail_undecodable_position(error)) &&
           (!saved->table.size || table_position_read(saved->table, table, error));
}

bool postgres_position_describe(struct slice position, struct capture_status *status,
                                struct error *error)
{
    struct saved_position saved;
    struct table_position table;
    bool ok = saved_position_read(position, &saved, &table, error);
    *status = (struct capture_status){.system_id = saved.stream.system_id,
                                      .lsn = saved.stream.lsn,
                                      .wal_bytes = saved.wal_bytes,
                                      .rows = table.rows,
                                      .estimated_rows = MAX(table.estimated_rows, table.rows),
                                      .is_loaded = table.phase == PHASE_LIVE};
    memcpy(status->slot, saved.stream.slot, sizeof status->slot);
    table_position_free(&table);
    return ok;
}

bool postgres_position_reload(struct buffer *position, struct error *error)
{
    struct saved_position saved;
    struct table_position table;
    struct buffer encoded = {0};
    bool ok = saved_position_read(buffer_slice(position), &saved, &table, error);
    if (ok) {
        table_position_write(&(struct table_position){.estimated_rows = table.estimated_rows},
                             &encoded);
        saved.table = buffer_slice(&encoded);
        buffer_clear(position);
        saved_position_write(&saved, position);
        ok = buffer_check(&encoded, error) && buffer_check(position, error);
    }
    buffer_free(&encoded);
    table_position_free(&table);
    return ok;
}
