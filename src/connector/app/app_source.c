/* A position is the version (1 byte) and the last sequence number (a varint). A queued row is its
 * number (8 bytes) and its packed values. A step takes the whole queue, in one lane. */
#include "connector/app/app_source.h"

#include "base/bell.h"
#include "base/suggestion.h"
#include "base/thread.h"
#include "base/versions.h"
#include "format/output.h"
#include "value/pack.h"

#include <inttypes.h>
#include <stdlib.h>

#define QUEUE_MAX_BYTES (2 * MIB)

struct app_source {
    struct source source;
    struct source_config config;
    struct bell bell;

    struct monitor monitor; /* guards these two */
    struct buffer queue;
    struct app_sequences sequences;

    /* The step's. */
    struct buffer taken;
    struct reader rest;
    struct arena batch_arena, step_arena;
    struct value **columns;
    uint64_t numbers[BATCH_ROWS];
    size_t rows; /* in the last batch */
    uint64_t last_read, before_batch, records;
    struct buffer rejects;
    struct error stop;
};

static bool check(const struct relation *relation, struct error *error)
{
    static const char *const names[] = {"event_time", "max_delay", "idle_after", NULL};
    for (size_t i = 0; i < relation->options.count; i++) {
        const struct option *option = &relation->options.options[i];
        if (source_is_common_option(option->name))
            continue;
        error_set(error, ERROR_INVALID, "%s: an app source has no option \"%s\"", option->place,
                  excerpt_of(slice_of(option->name)).text);
        error_set_hint(error, "it takes only event_time, max_delay and idle_after");
        return suggest_among(names, option->name, error);
    }
    return true;
}

static bool read_position(struct slice position, uint64_t *sequence, struct error *error)
{
    struct reader reader = reader_of(position);
    uint8_t version = reader_byte(&reader);
    *sequence = reader_varint(&reader);
    if (!position.size)
        return true;
    TRY(version_check(version, VERSION_OF_APP_POSITION, ERROR_DAMAGED, error,
                      "the saved position of an app source"));
    return reader_finished(&reader) ||
           FAIL(error, ERROR_DAMAGED, "the saved position of an app source is damaged");
}

static void close_source(struct source *source)
{
    struct app_source *self = (struct app_source *)source;
    buffer_free(&self->queue);
    buffer_free(&self->taken);
    buffer_free(&self->rejects);
    arena_free(&self->batch_arena);
    arena_free(&self->step_arena);
    monitor_destroy(&self->monitor);
    bell_close(&self->bell);
    free(self);
}

static struct source *open_source(const struct source_config *config, struct slice position,
                                  struct error *error)
{
    struct app_source *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY_NULL(error);
    self->source.type = &APP_SOURCE_TYPE;
    self->config = *config;
    monitor_init(&self->monitor);
    if (!read_position(position, &self->last_read, error) || !bell_open(&self->bell, error)) {
        close_source(&self->source);
        return NULL;
    }
    self->sequences = (struct app_sequences){self->last_read, self->last_read, self->last_read};
    return &self->source;
}

struct app_sequences app_source_sequences(struct source *source)
{
    struct app_source *self = (struct app_source *)source;
    monitor_enter(&self->monitor);
    struct app_sequences sequences = self->sequences;
    monitor_leave(&self->monitor);
    return sequences;
}

static bool enqueue(struct app_source *self, uint64_t sequence, struct value *const *values,
                    struct error *error)
{
    struct schema schema = self->config.relation->schema;
    size_t size_before = self->queue.size;
    buffer_put_u64(&self->queue, sequence);
    for (size_t c = 0; c < schema.count; c++)
        value_pack(schema.columns[c].type.id, values[c], &self->queue);
    if (self->queue.failed) {
        self->queue.failed = false;
        self->queue.size = size_before;
        return FAIL_MEMORY(error);
    }
    self->sequences.pushed = sequence;
    if (size_before == 0)
        bell_ring(&self->bell);
    return true;
}

bool app_source_push(struct source *source, uint64_t sequence, struct value *const *values,
                     int64_t deadline_ms, bool *is_full, struct error *error)
{
    struct app_source *self = (struct app_source *)source;
    const struct relation *relation = self->config.relation;
    for (size_t c = 0; c < relation->schema.count; c++) {
        bool is_generated = relation->is_generated && relation->is_generated[c];
        if (relation->schema.columns[c].not_null && values[c]->is_null && !is_generated)
            return FAIL(error, ERROR_DATA,
                        "null value in column \"%s\" violates not-null constraint",
                        relation->schema.columns[c].name);
    }
    monitor_enter(&self->monitor);
    while (self->queue.size >= QUEUE_MAX_BYTES && monitor_wait_until(&self->monitor, deadline_ms)) {
    }
    *is_full = self->queue.size >= QUEUE_MAX_BYTES;
    bool ok =
        *is_full || sequence <= self->sequences.pushed || enqueue(self, sequence, values, error);
    monitor_leave(&self->monitor);
    return ok;
}

static bool begin_step(struct source *source, size_t lane_bytes, enum source_supply *supply,
                       size_t *lanes, struct error *error)
{
    (void)lane_bytes;
    struct app_source *self = (struct app_source *)source;
    if (!reader_left(&self->rest)) {
        struct pollfd quieted;
        TRY(bell_wait(&self->bell, &quieted, 1, 0, error));
        struct buffer used = self->taken;
        buffer_clear(&used);
        monitor_enter(&self->monitor);
        self->taken = self->queue;
        self->queue = used;
        monitor_notify(&self->monitor);
        monitor_leave(&self->monitor);
        self->rest = reader_of(buffer_slice(&self->taken));
    }
    arena_reset(&self->step_arena);
    buffer_clear(&self->rejects);
    self->records = 0;
    *lanes = 1;
    *supply = reader_left(&self->rest) ? SOURCE_READY
              : self->config.once      ? SOURCE_EXHAUSTED
                                       : SOURCE_IDLE;
    return true;
}

static bool read_rows(struct source *source, size_t lane, struct batch *batch, struct error *error)
{
    (void)lane;
    struct app_source *self = (struct app_source *)source;
    struct schema schema = self->config.relation->schema;
    arena_reset(&self->batch_arena);
    if (!(self->columns = batch_columns(&self->batch_arena, schema.count, BATCH_ROWS)))
        return FAIL_MEMORY(error);
    self->before_batch = self->last_read;
    for (self->rows = 0; self->rows < BATCH_ROWS && reader_left(&self->rest); self->rows++) {
        self->last_read = self->numbers[self->rows] = reader_u64(&self->rest);
        for (size_t c = 0; c < schema.count; c++)
            value_unpack(schema.columns[c].type.id, &self->rest, &self->columns[c][self->rows]);
    }
    self->records += self->rows;
    *batch = (struct batch){.columns = self->columns, .selected = selection_first(self->rows)};
    return true;
}

static bool keep_reject(struct app_source *self, size_t row, const char *reason,
                        struct error *error)
{
    struct schema schema = self->config.relation->schema;
    struct arena *arena = &self->step_arena;
    struct buffer json = {0};
    output_json_object(schema, self->columns, row, &json);
    struct reject reject = {arena_printf(arena, "%" PRIu64, self->numbers[row]),
                            arena_copy(arena, slice_of(reason)),
                            {arena_copy(arena, buffer_slice(&json)), json.size}};
    buffer_append(&self->rejects, &reject, sizeof reject);
    bool ok = !json.failed && reject.position && reject.reason && reject.record.data;
    buffer_free(&json);
    return (ok && !self->rejects.failed) || FAIL_MEMORY(error);
}

static bool reject_row(struct source *source, size_t lane, size_t row, const char *reason,
                       struct error *error)
{
    (void)lane;
    struct app_source *self = (struct app_source *)source;
    if (self->config.skip_bad_records) {
        self->records--;
        return keep_reject(self, row, reason, error);
    }
    error_set(&self->stop, ERROR_DATA, "row %" PRIu64 " of \"%s\": %s", self->numbers[row],
              self->config.relation->name, reason);
    error_set_hint(&self->stop,
                   "push it corrected in the next run, or set on_bad_record = 'skip' to "
                   "keep it in pawl_rejects");
    self->last_read = row ? self->numbers[row - 1] : self->before_batch;
    self->records -= self->rows - row;
    self->rest = (struct reader){0};
    return true;
}

static bool end_step(struct source *source, struct source_outcome *outcome, struct error *error)
{
    (void)error;
    struct app_source *self = (struct app_source *)source;
    *outcome = (struct source_outcome){
        .lanes_kept = 1,
        .records = self->records,
        .rejects = BUFFER_ITEMS(&self->rejects, struct reject),
        .reject_count = BUFFER_COUNT(&self->rejects, struct reject),
        .stopped_by = self->stop.kind == ERROR_NONE ? NULL : &self->stop,
    };
    monitor_enter(&self->monitor);
    self->sequences.processed = self->last_read;
    monitor_leave(&self->monitor);
    return true;
}

static struct source_wait wait_for_rows(struct source *source)
{
    return (struct source_wait){.descriptor = ((struct app_source *)source)->bell.descriptor,
                                .deadline_ms = INT64_MAX};
}

static uint64_t revision(const struct source *source)
{
    return ((const struct app_source *)source)->last_read;
}

static void save(const struct source *source, struct buffer *position)
{
    buffer_put_byte(position, VERSION_OF_APP_POSITION);
    buffer_put_varint(position, revision(source));
}

static void acknowledge(struct source *source, struct slice position)
{
    struct app_source *self = (struct app_source *)source;
    struct reader saved = reader_of(position);
    reader_byte(&saved);
    monitor_enter(&self->monitor);
    self->sequences.durable = reader_varint(&saved);
    monitor_leave(&self->monitor);
}

static bool list_splits(struct slice position, struct arena *arena, struct split_list *list,
                        struct error *error)
{
    *list = (struct split_list){ARENA_NEW(arena, struct split_status, 1), 1};
    if (!list->splits)
        return FAIL_MEMORY(error);
    list->splits->id = "sequence";
    return read_position(position, &list->splits->position, error);
}

static bool check_history(const struct source_config *config, struct slice position,
                          struct error *error)
{
    (void)config, (void)position;
    return FAIL(error, ERROR_INVALID, "only the program that pushed its rows has them");
}

const struct source_type APP_SOURCE_TYPE = {
    .name = "app",
    .check = check,
    .open = open_source,
    .close = close_source,
    .begin_step = begin_step,
    .read = read_rows,
    .reject = reject_row,
    .end_step = end_step,
    .wait = wait_for_rows,
    .save = save,
    .revision = revision,
    .acknowledge = acknowledge,
    .list_splits = list_splits,
    .check_history = check_history,
};
