#include "format/decoder.h"

#include "format/bytes.h"
#include "format/encoding.h"
#include "format/group.h"
#include "format/simd.h"

#include <stdlib.h>

struct decoder {
    struct splitter splitter;
    struct arena memory;       /* of the decoder */
    struct arena batch_memory; /* of the last batch */
    struct zone_cache zones;

    struct value **values;        /* by column: BATCH_ROWS of them, or NULL if it is not decoded */
    struct value **batch_columns; /* the copy that the caller may fill in */
    struct record_place places[BATCH_ROWS];

    /* Without either reader, every record goes to the twin. */
    struct json_reader *json_reader;
    struct csv_reader *csv_reader;
    struct group group;
    /* A group is lost from its first surprise on, so groups shrink where those are common. */
    size_t group_rows;
};

/* One call of decoder_run. */
struct run {
    struct decoder *decoder;
    struct window window;
    size_t start_limit;
    struct decoded *decoded;
    size_t rows;
    bool may_learn;
};

/* A NOT NULL column is decoded even if nothing reads it, since a NULL there is a bad record. */
static bool is_decoded(const struct record_shape *shape, size_t c)
{
    return shape->in_file[c] && (shape->needed[c] || shape->schema.columns[c].not_null);
}

static bool check_place(const struct splitter *splitter, size_t c, struct error *error)
{
    const char *name = splitter->shape->schema.columns[c].name;
    struct slice header = splitter->dialect.header;
    if (splitter->position_of[c] == MANY_POSITIONS) {
        error_set(error, ERROR_DATA, "the header names column \"%s\" more than once: %s", name,
                  excerpt_of(header).text);
        return FAIL_HINT(error, "give each column of the file a name of its own");
    }
    if (splitter->position_of[c] != NO_POSITION)
        return true;
    if (header.size)
        error_set(error, ERROR_DATA, "the header has no column \"%s\": %s", name,
                  excerpt_of(header).text);
    else
        error_set(error, ERROR_DATA, "the file has %zu columns, so none is left for \"%s\"",
                  splitter->named_fields, name);
    return FAIL_HINT(error, "add it to the file, or change the table's columns to match");
}

static bool make_columns(struct decoder *decoder, struct error *error)
{
    const struct record_shape *shape = decoder->splitter.shape;
    struct group *group = &decoder->group;
    struct arena *memory = &decoder->memory;
    if (!(decoder->values = ARENA_NEW(memory, struct value *, shape->schema.count)) ||
        !(decoder->batch_columns = ARENA_NEW(memory, struct value *, shape->schema.count)) ||
        !(group->columns = ARENA_NEW(memory, struct group_column, shape->schema.count)))
        return FAIL_MEMORY(error);
    for (size_t c = 0; c < shape->schema.count; c++) {
        if (!is_decoded(shape, c))
            continue;
        if (decoder->splitter.dialect.kind == FORMAT_CSV)
            TRY(check_place(&decoder->splitter, c, error));
        if (!(decoder->values[c] = arena_alloc(memory, BATCH_ROWS * sizeof(struct value))))
            return FAIL_MEMORY(error);
        group->columns[group->column_count++] =
            (struct group_column){.index = c, .column = &shape->schema.columns[c]};
    }
    return true;
}

static bool make_reader(struct decoder *decoder)
{
    const struct splitter *splitter = &decoder->splitter;
    if (!simd_is_available() || encoding_width(splitter->dialect.encoding) != 1)
        return true;
    if (splitter->dialect.kind == FORMAT_JSON)
        return (decoder->json_reader = json_reader_create(splitter)) != NULL;
    return splitter->max_fields > CSV_READER_MAX_FIELDS ||
           (decoder->csv_reader = csv_reader_create(splitter, &decoder->group, &decoder->memory));
}

static bool start_decoder(struct decoder *decoder, const struct record_shape *shape,
                          const struct dialect *dialect, struct error *error)
{
    /* The caller's dialect may go before the decoder does. */
    struct dialect own = *dialect;
    if (!(own.header.data = arena_copy(&decoder->memory, dialect->header)))
        return FAIL_MEMORY(error);
    TRY(splitter_start(&decoder->splitter, shape, &own, &decoder->memory, error));
    decoder->group.rules = (struct field_rules){&decoder->splitter.dialect, shape->options,
                                                &decoder->batch_memory, &decoder->zones};
    decoder->group_rows = 1;
    TRY(make_columns(decoder, error));
    return make_reader(decoder) || FAIL_MEMORY(error);
}

struct decoder *decoder_create(const struct record_shape *shape, const struct dialect *dialect,
                               struct error *error)
{
    struct decoder *decoder = calloc(1, sizeof *decoder);
    if (decoder ? start_decoder(decoder, shape, dialect, error) : FAIL_MEMORY(error))
        return decoder;
    decoder_destroy(decoder);
    return NULL;
}

void decoder_use_scalar_twin(struct decoder *decoder)
{
    json_reader_destroy(decoder->json_reader);
    decoder->json_reader = NULL;
    decoder->csv_reader = NULL;
}

void decoder_destroy(struct decoder *decoder)
{
    if (!decoder)
        return;
    json_reader_destroy(decoder->json_reader);
    arena_free(&decoder->memory);
    arena_free(&decoder->batch_memory);
    zone_cache_free(&decoder->zones);
    free(decoder);
}

static enum reading convert_record(struct run *run, struct slice text)
{
    struct decoder *decoder = run->decoder;
    struct error *reason = &run->decoded->reason;
    if (!splitter_split(&decoder->splitter, text, &decoder->batch_memory, reason))
        return READ_BAD;
    for (size_t i = 0; i < decoder->group.column_count; i++) {
        const struct group_column *column = &decoder->group.columns[i];
        enum reading reading = field_convert(&decoder->group.rules, column->column,
                                             decoder->splitter.fields[column->index],
                                             &decoder->values[column->index][run->rows], reason);
        if (reading != READ_OK)
            return reading;
    }
    return READ_OK;
}

/* The scalar twin: decodes the next record, or says why the run stops there. */
static void take_record(struct run *run)
{
    struct decoder *decoder = run->decoder;
    struct decoded *decoded = run->decoded;
    struct record record;
    enum reading reading = record_read(&decoder->splitter.dialect, run->window, decoded->consumed,
                                       &decoder->batch_memory, &record, &decoded->reason);
    if (reading == READ_INCOMPLETE) {
        decoded->stop = DECODE_NEEDS_MORE;
        return;
    }
    if (reading == READ_OK)
        reading = convert_record(run, record.text);
    struct record_place place = {decoded->consumed, record.size, decoded->lines};
    if (reading == READ_BAD || reading == READ_UNSETTLED) {
        decoded->stop = reading == READ_BAD ? DECODE_BAD_RECORD : DECODE_UNSETTLED;
        decoded->bad = place;
        decoded->bad_lines = record.lines;
        decoded->bad_is_cut = record.is_cut;
        return;
    }
    decoded->consumed += record.size;
    decoded->lines += record.lines;
    if (reading == READ_EMPTY)
        return;
    decoder->places[run->rows++] = place;
    /* The reader compares the file's own bytes, so converted text would teach it wrong ones. */
    if (run->may_learn && record.text.data == run->window.bytes.data + place.offset) {
        json_reader_learn(decoder->json_reader, &decoder->group, record.text);
        run->may_learn = false;
    }
}

static void read_group(struct run *run)
{
    struct decoder *decoder = run->decoder;
    struct group *group = &decoder->group;
    for (size_t i = 0; i < group->column_count; i++) {
        struct group_column *column = &group->columns[i];
        column->values = decoder->values[column->index] + run->rows;
        column->converted = column->bare = column->quoted = 0;
    }
    struct slice bytes = run->window.bytes;
    size_t start = run->decoded->consumed;
    struct group_bounds bounds = {
        .start = bytes.data + start,
        .start_limit = bytes.data + MIN(run->start_limit, bytes.size),
        .end = bytes.data + MIN(bytes.size, start + RECORD_MAX_BYTES),
        .max_rows = MIN(decoder->group_rows, BATCH_ROWS - run->rows),
    };
    if (decoder->json_reader)
        json_reader_read(decoder->json_reader, group, bounds);
    else
        csv_reader_read(decoder->csv_reader, group, bounds);
    group_convert(group);
    run->may_learn = decoder->json_reader != NULL;
}

/* Takes the group's rows from `first` up to `end`, all of which the fast path has decoded. */
static void take_decoded_rows(struct run *run, size_t first, size_t end)
{
    const char *const *starts = run->decoder->group.starts;
    const char *window = run->window.bytes.data;
    struct record_place *place = &run->decoder->places[run->rows];
    uint64_t line = run->decoded->lines;
    for (size_t row = first; row < end; row++) {
        *place++ = (struct record_place){(size_t)(starts[row] - window),
                                         (size_t)(starts[row + 1] - starts[row]), line++};
    }
    run->rows += end - first;
    run->decoded->lines = line;
    run->decoded->consumed = (size_t)(starts[end] - window);
}

/* Has the twin fill in the rows that the fast path left, for as long as each turns out to be one
 * row on one line. Returns how many rows went that way. */
static size_t take_group(struct run *run)
{
    const struct group *group = &run->decoder->group;
    size_t first_row = run->rows;
    size_t row = 0;
    for (row_set left = ~group->decoded;; row++) {
        size_t end = left ? row_take(&left) : GROUP_ROWS;
        take_decoded_rows(run, row, MIN(end, group->row_count));
        if (end >= group->row_count)
            return group->row_count;
        row = end;
        take_record(run);
        if (run->rows != first_row + row + 1 ||
            run->window.bytes.data + run->decoded->consumed != group->starts[row + 1])
            return row;
    }
}

static void take_some(struct run *run)
{
    struct decoder *decoder = run->decoder;
    if (decoder->json_reader || decoder->csv_reader)
        read_group(run);
    else
        decoder->group.row_count = 0;
    if (decoder->group.row_count == 0) {
        take_record(run);
        return;
    }
    size_t taken = take_group(run);
    decoder->group_rows =
        taken < decoder->group.row_count ? taken + 1 : MIN(2 * decoder->group_rows, GROUP_ROWS);
}

bool decoder_run(struct decoder *decoder, struct window window, size_t start_limit,
                 struct decoded *decoded, struct error *error)
{
    arena_reset(&decoder->batch_memory);
    decoded->consumed = 0;
    decoded->lines = 0;
    decoded->stop = DECODE_FULL;
    struct run run = {decoder, window, start_limit, decoded, 0, false};
    while (decoded->stop == DECODE_FULL && run.rows < BATCH_ROWS && decoded->consumed < start_limit)
        take_some(&run);
    if (decoded->stop == DECODE_BAD_RECORD && decoded->reason.kind == ERROR_MEMORY)
        return FAIL_MEMORY(error);

    memcpy(decoder->batch_columns, decoder->values,
           decoder->splitter.shape->schema.count * sizeof(struct value *));
    decoded->batch = (struct batch){decoder->batch_columns, NULL, selection_first(run.rows)};
    return true;
}

struct record_place decoder_place(const struct decoder *decoder, size_t row)
{
    return decoder->places[row];
}

void decoder_record_text(const struct decoder *decoder, struct slice record, struct buffer *out)
{
    size_t start = out->size;
    encoding_append_repaired(decoder->splitter.dialect.encoding, record, out);
    while (out->size > start && ascii_is_line_end(out->data[out->size - 1]))
        out->size--;
}
