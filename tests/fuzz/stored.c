/* The target for what Pawl stores. An input's first byte picks a format, and the rest is its
 * contents, to which the target adds the right checksums. */

#include "connector/file/ledger.h"
#include "connector/kafka/source/position.h"
#include "connector/postgres/source/position.h"
#include "connector/postgres/table_definition.h"
#include "engine/cluster/slot_record.h"
#include "engine/token.h"
#include "format/decoder.h"
#include "format/output.h"
#include "fuzz.h"
#include "operator/call/letter.h"
#include "specimen.h"
#include "store/envelope.h"
#include "store/run.h"
#include "table/changelog.h"
#include "value/text.h"

#include <stdlib.h>

/* An envelope's magic and version, which an input has, and then its size, which it leaves out. */
#define FORMAT_BYTES ((size_t)12)
#define BODY_OFFSET (FORMAT_BYTES + 8)
#define RUN_NUMBER 1

/* One input on its way through a format. */
struct trial {
    struct arena arena;
    struct buffer file;
    struct buffer again; /* what was read, written again */
    struct error error;
};

static struct slice seal(struct slice input, struct trial *trial)
{
    struct reader reader = reader_of(input);
    struct file_format format = {0};
    struct slice head = reader_slice(&reader, FORMAT_BYTES);
    if (head.size) {
        memcpy(format.magic, head.data, sizeof format.magic - 1);
        format.version = load_u32(head.data + sizeof format.magic - 1);
    }
    envelope_begin(&format, &trial->file);
    buffer_put_slice(&trial->file, reader_slice(&reader, reader_left(&reader)));
    check_done(envelope_seal(&trial->file, &trial->error), &trial->error);
    return buffer_slice(&trial->file);
}

static void unseal(struct slice file, struct buffer *out)
{
    buffer_append(out, file.data, FORMAT_BYTES);
    buffer_append(out, file.data + BODY_OFFSET, file.size - ENVELOPE_OVERHEAD_BYTES);
}

static bool read_checkpoint(struct slice input, struct trial *trial)
{
    struct record record;
    struct buffer file = {0};
    bool ok = record_decode(seal(input, trial), "checkpoint", &record, &trial->error) &&
              record_encode(&record, &file, &trial->error);
    if (ok)
        unseal(buffer_slice(&file), &trial->again);
    record_free(&record);
    buffer_free(&file);
    return ok;
}

static bool read_token(struct slice input, struct trial *trial)
{
    struct slice bytes = seal(input, trial);
    struct buffer hex = {0};
    for (size_t i = 0; i < bytes.size; i++)
        buffer_printf(&hex, "%02x", (uint8_t)bytes.data[i]);
    struct token token = {0};
    bool ok = token_decode(buffer_slice(&hex), &token, &trial->error);
    progress_free(&token.progress);
    buffer_free(&hex);
    return ok;
}

static bool walk_run(struct slice file, struct trial *trial)
{
    struct path path = scratch_path("run");
    write_file(path.text, file);
    struct run *run = run_read(path.text, RUN_NUMBER, &trial->error);
    TRY(run);
    struct run_cursor cursor = {0};
    for (size_t shard = 0; shard < SHARD_COUNT; shard++) {
        run_cursor_seek(&cursor, run, shard, slice_of(""));
        for (; !cursor.at_end; run_cursor_next(&cursor))
            CHECK(cursor.key.size >= DISK_PREFIX_BYTES);
    }
    buffer_free(&cursor.key);
    run_release(run);
    return true;
}

static bool read_run_header(struct slice input, struct trial *trial)
{
    return walk_run(seal(input, trial), trial);
}

static void write_run(struct slice first_part, struct trial *trial)
{
    struct run *run = run_create(RUN_NUMBER, &trial->error);
    check_done(run, &trial->error);
    buffer_put_slice(&run->parts[0], first_part);
    check_done(run_encode_header(run, &trial->file, &trial->error), &trial->error);
    buffer_put_slice(&trial->file, first_part);
    run_release(run);
}

static bool read_run_part(struct slice input, struct trial *trial)
{
    write_run(input, trial);
    return walk_run(buffer_slice(&trial->file), trial);
}

static void write_log(const char *folder, struct reader *records, struct error *error)
{
    struct log_writer log;
    bool ok = path_remove(folder, error) &&
              log_writer_open(&log, folder, 0, (struct segment_limits){KIB, INT64_MAX}, error) &&
              log_start_segment(&log, error);
    while (ok && reader_left(records)) {
        struct buffer record = {0};
        buffer_append(&record, (char[LOG_HEADER_BYTES]){0}, LOG_HEADER_BYTES);
        buffer_put_slice(&record, reader_sized(records));
        ok = log_append(&log, &record, error);
        buffer_free(&record);
    }
    check_done(ok, error);
    log_writer_close(&log);
}

/* As `tail` does. */
static bool show_row(const struct layout *layout, struct slice key, struct slice image,
                     struct trial *trial)
{
    struct value **row = batch_columns(&trial->arena, layout->schema.count, 1);
    TRY(layout_read_row(layout, key, image, &trial->arena, row, 0, &trial->error));
    output_json_object(layout->schema, row, 0, &trial->file);
    return true;
}

/* The index of one of the specimen's tables, and then the records, each sized. */
static bool read_changelog(struct slice input, struct trial *trial)
{
    const struct pipeline_plan *plan = specimen_observer()->plan;
    struct reader records = reader_of(input);
    const struct relation *table = plan->relations[reader_byte(&records) % plan->relation_count];
    TRY(relation_is_stored(table) || FAIL(&trial->error, ERROR_INVALID, "it has no changelog"));
    struct layout layout;
    struct path folder = scratch_path("changelog");
    check_done(layout_of_relation(table, &trial->arena, &layout, &trial->error), &trial->error);
    write_log(folder.text, &records, &trial->error);

    struct table_progress progress = {0};
    struct changelog_reader reader;
    const struct change *change = &reader.change;
    struct changelog_place place = {folder.text, &layout, 0, UINT64_MAX};
    bool ok = changelog_open(&reader, place, &progress, &trial->error);
    while (ok && (ok = changelog_next(&reader, &trial->error)) && !reader.at_end)
        ok = (!change->before.data || show_row(&layout, change->key, change->before, trial)) &&
             (!change->after.data || show_row(&layout, change->key, change->after, trial));
    changelog_close(&reader);
    progress_free(&progress);
    return ok;
}

static bool use_dialect(struct slice saved, struct trial *trial)
{
    static const char line[8 + WINDOW_PADDING] = "1,\"\n{}\n";
    struct column column = {.name = "id", .type = type_of(TYPE_TEXT)};
    struct record_shape shape = {
        format_options_read((struct option_list){0}, &trial->arena, &trial->error),
        {&column, 1},
        &(bool){true},
        &(bool){false}};
    struct dialect *dialect = dialect_load(saved, &trial->error);
    struct decoder *decoder = dialect ? decoder_create(&shape, dialect, &trial->error) : NULL;
    struct decoded decoded;
    bool ok = decoder && decoder_run(decoder, (struct window){slice_of(line), true}, SIZE_MAX,
                                     &decoded, &trial->error);
    decoder_destroy(decoder);
    dialect_destroy(dialect);
    return ok;
}

static bool read_file_position(struct slice input, struct trial *trial)
{
    struct ledger ledger = {0};
    bool ok = ledger_load(&ledger, input, &trial->error);
    for (size_t i = 0; ok && i < ledger.count; i++)
        ok = use_dialect(buffer_slice(&ledger.splits[i]->dialect), trial);
    if (ok)
        ledger_save(&ledger, &trial->again);
    ledger_free(&ledger);
    return ok;
}

static bool read_kafka_position(struct slice input, struct trial *trial)
{
    struct reader position = reader_of(input);
    for (struct bookmark bookmark; bookmark_load(&position, &bookmark);)
        bookmark_save(&bookmark, &trial->again);
    struct split_list splits;
    return position_check_read(input, &position, &trial->error) &&
           position_list_splits(input, &trial->arena, &splits, &trial->error);
}

static bool read_postgres_position(struct slice input, struct trial *trial)
{
    struct saved_position saved;
    struct table_position table;
    bool ok = saved_position_read(input, &saved, &table, &trial->error);
    if (ok) {
        table_position_write(&table, &trial->file);
        saved.table = buffer_slice(&trial->file);
        saved_position_write(&saved, &trial->again);
    }
    table_position_free(&table);
    return ok;
}

static bool read_event(const struct event *event, struct row_shape *shape, struct trial *trial)
{
    struct cell *cells = ARENA_NEW(&trial->arena, struct cell, shape->column_count);
    struct table_definition definition;
    if (event->kind == EVENT_SHAPE)
        return row_shape_read(event->body, &trial->arena, shape, &trial->error);
    if (event->kind == EVENT_LOAD_BEGIN)
        return table_definition_read(event->body, &trial->arena, &definition, &trial->error);
    if (event->kind != EVENT_LINES)
        return cells_of_row(event->body, cells, shape->column_count, &trial->error);
    for (struct reader lines = reader_of(event->body); reader_left(&lines);) {
        TRY(cells_of_line(&lines, cells, shape->column_count, &trial->arena, &trial->error));
        cells_write_line(cells, shape->column_count, &trial->file);
    }
    return true;
}

/* Of an outbox or a spool. */
static bool read_events(struct slice input, struct trial *trial)
{
    struct reader events = reader_of(input);
    struct row_shape shape = {0};
    for (struct event event; event_read(&events, &event);) {
        buffer_clear(&trial->file);
        TRY(read_event(&event, &shape, trial));
        if (event.kind == EVENT_LINES)
            event.body = buffer_slice(&trial->file);
        event_write(&event, &trial->again);
    }
    return !events.failed || fail_undecodable(&trial->error);
}

static bool read_journal(struct slice input, struct trial *trial)
{
    struct reader notes = reader_of(input);
    for (struct call_note note; call_note_read(&notes, &note);)
        call_note_write(&note, &trial->again);
    return !notes.failed || fail_undecodable(&trial->error);
}

static bool read_letter(struct slice input, struct trial *trial)
{
    struct letter letter = {0};
    bool ok = letter_read(input, &letter, &trial->error);
    if (ok)
        letter_write(&letter, &trial->again);
    buffer_free(&letter.calls);
    return ok;
}

static const struct slot_extent extent = {.relation_count = 2, .slot_count = 2};

static bool read_slot(struct slice input, struct trial *trial)
{
    struct slot_record record;
    TRY(slot_record_read(input, extent, &trial->arena, &record, &trial->error));
    slot_record_write(&record, extent, &trial->file);
    return true;
}

enum format {
    CHECKPOINT,
    TOKEN,
    RUN_HEADER,
    RUN_PART,
    CHANGELOG,
    FILE_POSITION,
    KAFKA_POSITION,
    POSTGRES_POSITION,
    EVENTS,
    JOURNAL,
    LETTER,
    SLOT,
};

static bool (*const readers[])(struct slice input, struct trial *trial) = {
    [CHECKPOINT] = read_checkpoint,
    [TOKEN] = read_token,
    [RUN_HEADER] = read_run_header,
    [RUN_PART] = read_run_part,
    [CHANGELOG] = read_changelog,
    [FILE_POSITION] = read_file_position,
    [KAFKA_POSITION] = read_kafka_position,
    [POSTGRES_POSITION] = read_postgres_position,
    [EVENTS] = read_events,
    [JOURNAL] = read_journal,
    [LETTER] = read_letter,
    [SLOT] = read_slot,
};

static void trial_free(struct trial *trial)
{
    arena_free(&trial->arena);
    buffer_free(&trial->file);
    buffer_free(&trial->again);
}

/* What Pawl writes after a reading, it reads again and writes the same. */
static bool run(struct slice input)
{
    TRY(input.size && (uint8_t)*input.data < COUNT_OF(readers));
    enum format format = (uint8_t)*input.data;
    struct trial first = {0}, second = {0};
    bool ok = readers[format]((struct slice){input.data + 1, input.size - 1}, &first) ||
              check_refusal(&first.error);
    if (ok && first.again.size) {
        check_done(readers[format](buffer_slice(&first.again), &second), &second.error);
        check_same(buffer_slice(&first.again), buffer_slice(&second.again));
    }
    trial_free(&first);
    trial_free(&second);
    return ok;
}

/* Seeds: the specimen's own state, and what the encoders make of small examples. */

/* Empties the contents. */
static void add_seed(enum format format, struct buffer *contents, struct buffer *seeds)
{
    buffer_put_varint(seeds, 1 + contents->size);
    buffer_put_byte(seeds, (int)format);
    buffer_put_slice(seeds, buffer_slice(contents));
    buffer_free(contents);
}

static void add_changelog(const struct relation_record *table, size_t index, struct buffer *seeds)
{
    struct path folder = directory_table_folder(specimen_observer()->directory, table);
    struct buffer seed = {0};
    struct log_reader log;
    struct error error;
    buffer_put_byte(&seed, (int)index);
    bool ok = log_reader_open(&log, folder.text, 0, 0, &error);
    while (ok && (ok = log_reader_next(&log, &error)) && !log.at_end)
        buffer_put_sized(&seed, log.record);
    check_done(ok, &error);
    log_reader_close(&log);
    add_seed(CHANGELOG, &seed, seeds);
}

static void add_specimen(struct buffer *seeds)
{
    struct buffer file = {0}, seed = {0};
    struct record record;
    struct error error;
    check_done(directory_read_record(specimen_observer()->directory, &file, &record, &error),
               &error);
    unseal(buffer_slice(&file), &seed);
    add_seed(CHECKPOINT, &seed, seeds);
    for (size_t i = 0; i < record.relation_count; i++) {
        struct relation_record *relation = &record.relations[i];
        if (relation->position.size)
            add_seed(FILE_POSITION, &relation->position, seeds);
        if (!relation->progress.partition_count)
            continue;
        add_changelog(relation, i, seeds);
        buffer_clear(&file);
        check_done(token_encode(relation, &file, &error), &error);
        for (size_t at = 0; at < file.size; at += 2)
            file.data[at / 2] =
                (char)(16 * ascii_hex_value(file.data[at]) + ascii_hex_value(file.data[at + 1]));
        unseal((struct slice){file.data, file.size / 2}, &seed);
        add_seed(TOKEN, &seed, seeds);
    }
    record_free(&record);
    buffer_free(&file);
}

static void add_runs(struct buffer *seeds)
{
    struct buffer seed = {0};
    struct trial trial = {0};
    write_run(slice_of(""), &trial);
    unseal(buffer_slice(&trial.file), &seed);
    add_seed(RUN_HEADER, &seed, seeds);
    trial_free(&trial);

    buffer_printf(&seed, "%c%c", 0, (int)DISK_PREFIX_BYTES + 1);
    disk_key_append(0, 1, slice_of("a"), &seed);
    buffer_printf(&seed, "\2v%c\1b%c", (int)DISK_PREFIX_BYTES, 0);
    add_seed(RUN_PART, &seed, seeds);
}

static void add_postgres(struct buffer *seeds)
{
    struct shape_column column = {"id", "text", true, {CELL_TEXT, slice_of("x")}};
    struct row_shape shape = {"t", true, &column, 1, &(size_t){0}, 1};
    struct table_position table = {.table = {.oid = 1,
                                             .shape = shape,
                                             .identities = &(struct column_identity){0},
                                             .leaves = &(struct leaf){0},
                                             .leaf_count = 1}};
    struct buffer part = {0}, seed = {0};
    table_position_write(&table, &part);
    saved_position_write(&(struct saved_position){.table = buffer_slice(&part)}, &seed);
    add_seed(POSTGRES_POSITION, &seed, seeds);

    buffer_clear(&part);
    row_shape_write(&shape, &part);
    event_write(&(struct event){EVENT_SHAPE, .body = buffer_slice(&part)}, &seed);
    event_write(&(struct event){EVENT_LOAD_BEGIN, .body = slice_of("\1T\1s\1t\1d\1q")}, &seed);
    event_write(&(struct event){EVENT_LINES, .body = slice_of("a\\tb\n\\N\n")}, &seed);
    event_write(&(struct event){EVENT_INSERT, .body = slice_of("\3a")}, &seed);
    add_seed(EVENTS, &seed, seeds);
    buffer_free(&part);
}

static void add_calls(struct buffer *seeds)
{
    struct buffer seed = {0};
    struct slice word = slice_of("f");
    struct call_note note = {.address = {1, 2, word},
                             .call = {{{1, 2}, 0, 0, 0}, CALL_DONE, 200, 1, word, word, word}};
    call_note_write(&note, &seed);
    add_seed(JOURNAL, &seed, seeds);

    struct letter letter = {.id = note.call.id.input, .input = word};
    buffer_append(&letter.calls, &note.call, sizeof note.call);
    letter_write(&letter, &seed);
    add_seed(LETTER, &seed, seeds);
    buffer_free(&letter.calls);
}

static void add_cluster(struct buffer *seeds)
{
    struct buffer seed = {0};
    bookmark_save(&(struct bookmark){.offset = 7, .first_count = 1, .topic = slice_of("t")}, &seed);
    add_seed(KAFKA_POSITION, &seed, seeds);

    struct arena arena = {0};
    struct slot_record slot;
    struct error error;
    check_done(slot_record_read(NO_VALUE, extent, &arena, &slot, &error), &error);
    CHECK(slot_record_ensure_watermarks(&slot, 1, extent, &arena));
    slot_record_write(&slot, extent, &seed);
    add_seed(SLOT, &seed, seeds);
    arena_free(&arena);
}

static void make_seeds(struct buffer *seeds)
{
    add_specimen(seeds);
    add_runs(seeds);
    add_postgres(seeds);
    add_calls(seeds);
    add_cluster(seeds);
}

const struct fuzz_target stored_target = {"stored", run, make_seeds};
