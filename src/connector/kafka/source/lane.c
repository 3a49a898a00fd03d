#include "connector/kafka/source/lane.h"

#include "value/calendar.h"

#include <inttypes.h>

bool topic_lane_init(struct topic_lane *lane, const struct topic_options *options,
                     bool skip_bad_records, struct error *error)
{
    const struct relation *relation = options->relation;
    lane->options = options;
    lane->skip_bad_records = skip_bad_records;
    if (!(lane->columns = ARENA_NEW(&lane->memory, struct value *, relation->schema.count)))
        return FAIL_MEMORY(error);
    for (size_t c = 0; c < relation->schema.count; c++) {
        if (relation->needed[c] &&
            !(lane->columns[c] = arena_alloc(&lane->memory, BATCH_ROWS * sizeof(struct value))))
            return FAIL_MEMORY(error);
    }
    TRY(lane->reader = message_reader_create(&options->shape, options->in_key,
                                             options->format == TOPIC_DEBEZIUM, error));
    if (options->format != TOPIC_JSON)
        return true;
    struct dialect *dialect = message_dialect(error);
    lane->decoder = dialect ? decoder_create(&options->shape, dialect, error) : NULL;
    dialect_destroy(dialect);
    return lane->decoder != NULL;
}

void topic_lane_free(struct topic_lane *lane)
{
    decoder_destroy(lane->decoder);
    message_reader_destroy(lane->reader);
    buffer_free(&lane->rejects);
    arena_free(&lane->rejects_memory);
    arena_free(&lane->memory);
}

void topic_lane_begin(struct topic_lane *lane, struct topic_chunk *first, struct topic_chunk *end)
{
    lane->chunk = first;
    lane->end = end;
    lane->next = first->first;
    lane->records = lane->bytes = 0;
    lane->stop.kind = ERROR_NONE;
    arena_reset(&lane->rejects_memory);
    buffer_clear(&lane->rejects);
}

/* Bad records */

static bool keep_reject(struct topic_lane *lane, size_t index, const char *position,
                        const char *reason, struct error *error)
{
    struct arena *arena = &lane->rejects_memory;
    struct slice record = chunk_value(lane->chunk, index);
    struct buffer text = {0};
    if (record.data)
        message_append_text((struct slice){record.data, MIN(record.size, REJECT_TEXT_BYTES)},
                            &text);
    struct reject reject = {
        .position = position,
        .reason = arena_copy(arena, slice_of(reason)),
        .record = {text.failed ? NULL : arena_copy(arena, buffer_slice(&text)), text.size},
    };
    buffer_free(&text);
    buffer_append(&lane->rejects, &reject, sizeof reject);
    return (reject.reason && reject.record.data && !lane->rejects.failed) || FAIL_MEMORY(error);
}

/* Keeps a record of the current chunk for pawl_rejects, or else ends the lane just before it. */
static bool refuse(struct topic_lane *lane, size_t index, const struct error *reason,
                   struct error *error)
{
    const struct topic_chunk *chunk = lane->chunk;
    const char *position =
        arena_printf(&lane->rejects_memory, "%s/%d@%" PRId64, lane->options->topic,
                     chunk->partition, chunk->records[index].offset);
    if (!position || reason->kind == ERROR_MEMORY)
        return FAIL_MEMORY(error);
    if (lane->skip_bad_records)
        return keep_reject(lane, index, position, reason->message, error);
    lane->next = index;
    error_set(&lane->stop, ERROR_DATA, "%s: %s", position, reason->message);
    error_set_hint(&lane->stop, "%s%sset on_bad_record = 'skip' to keep the record in pawl_rejects",
                   reason->hint, reason->hint[0] ? "; otherwise " : "");
    return true;
}

bool topic_lane_reject(struct topic_lane *lane, size_t row, const char *reason, struct error *error)
{
    if (lane->stop.kind != ERROR_NONE && lane->next <= lane->origins[row])
        return true;
    size_t end = lane->skip_bad_records ? row + 1 : lane->row_count;
    for (size_t later = row; later < end; later++)
        lane->records -= later == row || lane->origins[later] != lane->origins[later - 1];
    struct error cause;
    error_set(&cause, ERROR_DATA, "%s", reason);
    return refuse(lane, lane->origins[row], &cause, error);
}

/* Rows */

static bool fill_timestamp(struct topic_lane *lane, size_t index, size_t row, struct error *reason)
{
    size_t c = lane->options->special[SPECIAL_TIMESTAMP];
    const struct column *column = &lane->options->shape.schema.columns[c];
    int64_t unix_ms = lane->chunk->records[index].timestamp_ms;
    int128 micros = (int128)unix_ms * 1000 + UNIX_TO_TIMESTAMP_MICROS;
    struct value *value = &lane->columns[c][row];
    if (unix_ms < 0 || !timestamp_in_range(micros))
        return message_read_bytes(lane->reader, column, (struct slice){0}, value, reason);
    struct value exact = {.integer = (int64_t)micros};
    *value = exact;
    return !column->type.has_scale ||
           value_cast(column->type.id, column->type, &exact, &lane->rejects_memory, value, reason);
}

/* The columns that tell of the record itself. */
static bool fill_specials(struct topic_lane *lane, size_t index, size_t row, struct error *reason)
{
    const size_t *special = lane->options->special;
    const struct topic_chunk *chunk = lane->chunk;
    lane->origins[row] = (uint16_t)index;
    if (special[SPECIAL_PARTITION] != NO_COLUMN)
        lane->columns[special[SPECIAL_PARTITION]][row] =
            (struct value){.integer = chunk->partition};
    if (special[SPECIAL_OFFSET] != NO_COLUMN)
        lane->columns[special[SPECIAL_OFFSET]][row] =
            (struct value){.integer = chunk->records[index].offset};
    size_t key = special[SPECIAL_KEY];
    return (special[SPECIAL_TIMESTAMP] == NO_COLUMN || fill_timestamp(lane, index, row, reason)) &&
           (key == NO_COLUMN ||
            message_read_bytes(lane->reader, &lane->options->shape.schema.columns[key],
                               chunk_key(chunk, index), &lane->columns[key][row], reason));
}

/* Many objects at once. The batch ends before a bad one, which the next call starts with. */
static bool decode_objects(struct topic_lane *lane, struct batch *batch, struct error *error)
{
    const struct topic_chunk *chunk = lane->chunk;
    size_t start = chunk->records[lane->next].value_start;
    struct window window = {{chunk->values + start, chunk->values_size - start}, true};
    struct decoded *decoded = &lane->decoded;
    TRY(decoder_run(lane->decoder, window, window.bytes.size, decoded, error));
    size_t count = decoded->batch.selected.count;
    assert(count == decoded->lines && (count || decoded->stop != DECODE_NEEDS_MORE));
    size_t row = 0;
    while (row < count && fill_specials(lane, lane->next + row, row, &decoded->reason))
        row++;
    if (!row)
        return refuse(lane, lane->next++, &decoded->reason, error);
    for (size_t i = 0; i < SPECIAL_COUNT; i++) {
        size_t c = lane->options->special[i];
        if (c != NO_COLUMN)
            decoded->batch.columns[c] = lane->columns[c];
    }
    lane->next += row;
    lane->records += lane->row_count = row;
    *batch = (struct batch){decoded->batch.columns, NULL, selection_first(row)};
    return true;
}

static struct row_place next_row(const struct topic_lane *lane)
{
    return (struct row_place){lane->columns, lane->row_count};
}

static bool keep_row(struct topic_lane *lane, size_t index, int8_t weight, struct error *reason)
{
    TRY(fill_specials(lane, index, lane->row_count, reason));
    lane->weights[lane->row_count++] = weight;
    return true;
}

static bool add_row(struct topic_lane *lane, size_t index, struct slice object, int8_t weight,
                    struct error *reason)
{
    return message_read_row(lane->reader, object, next_row(lane), reason) &&
           keep_row(lane, index, weight, reason);
}

static bool add_deletion(struct topic_lane *lane, size_t index, struct error *reason)
{
    return message_read_key(lane->reader, chunk_key(lane->chunk, index), next_row(lane), reason) &&
           keep_row(lane, index, -1, reason);
}

static bool add_change(struct topic_lane *lane, size_t index, struct error *reason)
{
    struct debezium_change change;
    TRY(message_read_change(lane->reader, chunk_value(lane->chunk, index), &change, reason));
    if (!change.operation || change.operation == 'c')
        return !change.operation || add_row(lane, index, change.after, 1, reason);
    bool is_update = change.operation == 'u';
    int8_t weight = is_update ? WEIGHT_REPLACED : -1;
    if (!lane->options->relation->key)
        TRY(message_check_before(lane->reader, &change, reason) &&
            add_row(lane, index, change.before, weight, reason));
    else if (change.before.size &&
             message_read_key_of_row(lane->reader, change.before, next_row(lane), reason))
        TRY(keep_row(lane, index, weight, reason));
    else if (change.before.size && reason->kind == ERROR_MEMORY)
        return false;
    else if (!is_update)
        return add_deletion(lane, index, reason);
    return !is_update || add_row(lane, index, change.after, 1, reason);
}

static bool add_record(struct topic_lane *lane, size_t index, struct error *reason)
{
    const struct topic_options *options = lane->options;
    struct slice value = chunk_value(lane->chunk, index);
    /* Debezium's tombstone only repeats a deletion, and its key need not be the table's. */
    if (!value.data)
        return add_deletion(lane, index, reason) ||
               (options->format == TOPIC_DEBEZIUM && reason->kind != ERROR_MEMORY);
    if (options->format == TOPIC_DEBEZIUM)
        return add_change(lane, index, reason);
    if (options->format == TOPIC_JSON)
        return add_row(lane, index, value, 1, reason);
    size_t c = options->special[SPECIAL_RAW_VALUE];
    return (c == NO_COLUMN ||
            message_read_bytes(lane->reader, &options->shape.schema.columns[c], value,
                               &lane->columns[c][lane->row_count], reason)) &&
           keep_row(lane, index, 1, reason);
}

/* One record after another, of any kind. As above, a bad one ends the batch. */
static bool decode_records(struct topic_lane *lane, struct batch *batch, struct error *error)
{
    struct error *reason = &lane->decoded.reason;
    for (lane->row_count = 0; lane->next < lane->chunk->count && lane->row_count + 2 <= BATCH_ROWS;
         lane->next++) {
        size_t before = lane->row_count;
        if (add_record(lane, lane->next, reason)) {
            lane->records += lane->row_count > before;
            continue;
        }
        lane->row_count = before;
        if (!before)
            return refuse(lane, lane->next++, reason, error);
        break;
    }
    *batch =
        (struct batch){lane->columns, lane->options->relation->is_changing ? lane->weights : NULL,
                       selection_first(lane->row_count)};
    return true;
}

void topic_lane_settle(struct topic_lane *lane)
{
    while (lane->chunk != lane->end && lane->next >= lane->chunk->count) {
        lane->bytes += lane->chunk->bytes;
        lane->chunk = lane->chunk->next;
        lane->next = lane->chunk == lane->end ? 0 : lane->chunk->first;
    }
}

bool topic_lane_read(struct topic_lane *lane, struct batch *batch, struct error *error)
{
    *batch = (struct batch){0};
    while (!batch->selected.count && lane->stop.kind == ERROR_NONE &&
           lane->rejects_memory.used_bytes < MOST_REJECT_BYTES) {
        topic_lane_settle(lane);
        if (lane->chunk == lane->end)
            break;
        message_reader_reset(lane->reader);
        TRY(lane->chunk->has_only_objects ? decode_objects(lane, batch, error)
                                          : decode_records(lane, batch, error));
    }
    return true;
}
