#include "connector/postgres/sink/row_writer.h"

#include "connector/postgres/sink/result_table.h"

/* A chunk ends with a source transaction if one ends between these sizes. */
#define CHUNK_BYTES (8 * MIB)
#define CHUNK_BYTES_MAX (16 * MIB)
/* What a change costs beside its cells, here and in its net. */
#define CHANGE_BYTES 128
/* libpq moves all that it holds after each partial send. */
#define COPY_PIECE_BYTES (128 * KIB)

struct known_table {
    struct destination destination;
    struct buffer changes; /* of struct change, unless it is linked */
};

static struct known_table **known_tables(const struct row_writer *writer)
{
    return BUFFER_ITEMS(&writer->tables, struct known_table *);
}

static size_t known_count(const struct row_writer *writer)
{
    return BUFFER_COUNT(&writer->tables, void *);
}

static bool end_copy(struct row_writer *writer, struct error *error)
{
    const struct destination *destination = writer->copying;
    struct postgres *postgres = &writer->session->postgres;
    if (!destination)
        return true;
    writer->copying = NULL;
    TRY(PQputCopyEnd(postgres->raw, NULL) == 1 || postgres_fail(postgres, error));
    PGresult *result = postgres_finish(postgres, error);
    bool ok = result || destination_explain(writer->session, destination, error);
    PQclear(result);
    return ok;
}

static bool apply_list(struct row_writer *writer, struct buffer *changes, bool *has_set_aside,
                       struct error *error)
{
    TRY(!changes->size || apply_changes(writer->session, BUFFER_ITEMS(changes, struct change),
                                        BUFFER_COUNT(changes, struct change), &writer->descriptions,
                                        has_set_aside, error));
    buffer_free(changes);
    return true;
}

bool row_writer_flush(struct row_writer *writer, struct error *error)
{
    bool has_set_aside = false;
    TRY(end_copy(writer, error) && apply_list(writer, &writer->linked, &has_set_aside, error));
    for (size_t i = 0; i < known_count(writer); i++) {
        struct known_table *table = known_tables(writer)[i];
        TRY(!table || apply_list(writer, &table->changes, &has_set_aside, error));
    }
    writer->has_set_aside |= has_set_aside;
    writer->chunk_bytes = 0;
    arena_trim(&writer->chunk);
    return true;
}

static void warn_of_triggers(const struct session *session, const struct destination *destination)
{
    if (!destination->is_copy || !destination->has_triggers || session->may_be_replica)
        return;
    struct error warning;
    error_set(&warning, ERROR_DATA, "%s: the triggers of %s fire for copied rows",
              session->postgres.name, destination->full);
    session_hint_at_replica(session, &warning);
    session_warn(session, &warning);
}

static bool is_described_by(const struct destination *destination, const struct row_shape *shape)
{
    return destination->column_count == shape->column_count &&
           destination->key_count == shape->key_count &&
           strcmp(destination->written, shape->table) == 0;
}

static struct known_table *table_of(struct row_writer *writer, const struct row_shape *shape,
                                    size_t number, struct error *error)
{
    struct known_table *table = number < known_count(writer) ? known_tables(writer)[number] : NULL;
    if (table && is_described_by(&table->destination, shape))
        return table;
    if (table ? !row_writer_flush(writer, error) : !end_copy(writer, error))
        return NULL;
    while (known_count(writer) <= number && !writer->tables.failed)
        buffer_put_pointer(&writer->tables, NULL);
    if (writer->tables.failed || !(table = ARENA_NEW(&writer->descriptions, struct known_table, 1)))
        return FAIL_MEMORY_NULL(error);
    arena_reset(&writer->session->scratch);
    if (!destination_find(writer->session, shape, &writer->descriptions, &table->destination,
                          error))
        return NULL;
    warn_of_triggers(writer->session, &table->destination);
    return known_tables(writer)[number] = table;
}

static bool begin_copy(struct row_writer *writer, const struct destination *destination,
                       struct error *error)
{
    struct session *session = writer->session;
    TRY(end_copy(writer, error) && session_act_for(session, destination->is_copy, error));
    arena_reset(&session->scratch);
    const char *sql = session_format(session, "COPY %s %s FROM STDIN", destination->into,
                                     destination->column_list);
    TRY(session_run(session, sql, NULL, error) || destination_explain(session, destination, error));
    writer->copying = destination;
    return true;
}

static bool write_lines(struct row_writer *writer, struct known_table *table, struct slice lines,
                        struct error *error)
{
    struct postgres *postgres = &writer->session->postgres;
    if (table->changes.size || (table->destination.is_linked && writer->linked.size))
        TRY(row_writer_flush(writer, error));
    TRY(writer->copying == &table->destination || begin_copy(writer, &table->destination, error));
    for (size_t sent = 0; sent < lines.size; sent += COPY_PIECE_BYTES) {
        int size = (int)MIN(lines.size - sent, COPY_PIECE_BYTES);
        TRY(PQputCopyData(postgres->raw, lines.data + sent, size) == 1 ||
            postgres_fail(postgres, error));
        TRY(postgres_flush(postgres, error));
    }
    return true;
}

static bool keep_change(struct row_writer *writer, struct known_table *table,
                        const struct event *event, struct error *error)
{
    struct change change = {.event = *event, .destination = &table->destination};
    change.event.before.data = arena_copy(&writer->chunk, event->before);
    change.event.body.data = arena_copy(&writer->chunk, event->body);
    struct buffer *list = table->destination.is_linked ? &writer->linked : &table->changes;
    buffer_append(list, &change, sizeof change);
    if (!change.event.before.data || !change.event.body.data || list->failed)
        return FAIL_MEMORY(error);
    writer->chunk_bytes += CHANGE_BYTES + event->before.size + event->body.size;
    return writer->chunk_bytes < CHUNK_BYTES_MAX || row_writer_flush(writer, error);
}

static bool admit_null_keys(struct row_writer *writer, const struct row_shape *shape,
                            const struct event *event, struct destination *destination,
                            struct error *error)
{
    bool is_found = false;
    TRY(!*destination->provisional_key ||
        result_table_find_null_key(writer->session, shape, event, &is_found, error));
    return !is_found || (end_copy(writer, error) &&
                         result_table_allow_null_keys(writer->session, shape, destination, error));
}

bool row_writer_write(struct row_writer *writer, const struct row_shape *shape,
                      const struct event *event, struct error *error)
{
    if (event->kind == EVENT_COMMIT) {
        size_t count = BUFFER_COUNT(&writer->linked, struct change);
        if (count)
            BUFFER_ITEMS(&writer->linked, struct change)[count - 1].ends_transaction = true;
        return writer->chunk_bytes < CHUNK_BYTES || row_writer_flush(writer, error);
    }
    struct known_table *table = table_of(writer, shape, event->table, error);
    TRY(table && admit_null_keys(writer, shape, event, &table->destination, error));
    return event->kind == EVENT_LINES ? write_lines(writer, table, event->body, error)
                                      : keep_change(writer, table, event, error);
}

void row_writer_forget(struct row_writer *writer)
{
    for (size_t i = 0; i < known_count(writer); i++) {
        if (known_tables(writer)[i])
            buffer_free(&known_tables(writer)[i]->changes);
    }
    buffer_clear(&writer->tables);
    buffer_free(&writer->linked);
    arena_reset(&writer->descriptions);
}

void row_writer_free(struct row_writer *writer)
{
    row_writer_forget(writer);
    buffer_free(&writer->tables);
    arena_free(&writer->descriptions);
    arena_free(&writer->chunk);
}
