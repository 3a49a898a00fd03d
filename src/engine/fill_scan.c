/* The cursor is the shard of the last key that was reached (1 byte), how many of that key's rows
 * were given (a varint), and the key. A key stands for many rows in a bag or a block. */
#include "engine/fill_inputs.h"
#include "operator/graph_fill.h"

#include <stdlib.h>

#define BATCH_MAX_BYTES MIB
#define STEP_MAX_BYTES (8 * MIB)
/* A table may have any number of keys that show no row. */
#define STEP_MAX_KEYS ((size_t)200000)

struct fill_scan {
    const struct relation *relation;
    const struct layout *layout;
    struct fill_record *record;
    struct snapshot snapshot;
    struct scan scan;
    struct arena arena; /* for a batch */

    /* Of the key that the scan stands on. */
    struct reader block;
    struct slice image;
    uint64_t copies_left, rows_given;

    size_t step_keys, step_bytes;
};

static bool enter_next_key(struct fill_scan *self, struct error *error)
{
    self->rows_given = 0;
    self->step_keys++;
    TRY(scan_next(&self->scan, error));
    if (self->scan.at_end)
        return true;
    if (self->layout->shape == TABLE_APPEND) {
        self->block = reader_of(self->scan.value);
        return true;
    }
    /* A key that holds an error has given its readers no row either. */
    struct stored_row stored;
    TRY(stored_row_read(self->scan.value, &stored, error));
    self->image = stored.image;
    self->copies_left = layout_copies(self->layout, stored.image);
    return true;
}

static bool enter_next_image(struct fill_scan *self, struct error *error)
{
    self->image = reader_sized(&self->block);
    self->copies_left = 1;
    return !self->block.failed || fail_undecodable(error);
}

static bool resume(struct fill_scan *self, struct error *error)
{
    struct reader cursor = reader_of(buffer_slice(&self->record->cursor));
    size_t shard = reader_byte(&cursor);
    uint64_t given = reader_varint(&cursor);
    struct slice key = reader_slice(&cursor, reader_left(&cursor));
    TRY(!cursor.failed || fail_undecodable(error));
    scan_start_at(&self->scan, shard, key);
    TRY(enter_next_key(self, error));
    TRY((!self->scan.at_end && slice_equal(self->scan.key, key)) || fail_undecodable(error));
    while (self->rows_given < given) {
        TRY(self->copies_left || enter_next_image(self, error));
        uint64_t skipped = MIN(self->copies_left, given - self->rows_given);
        self->copies_left -= skipped;
        self->rows_given += skipped;
    }
    return true;
}

struct fill_scan *fill_scan_open(struct engine *engine, const struct relation *relation,
                                 struct error *error)
{
    struct fill_scan *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY_NULL(error);
    struct relation_record *record = &engine->record.relations[relation->index];
    self->relation = relation;
    self->layout = engine->tables[relation->index]->layout;
    self->record = &record->fill;
    struct key_range rows = {.space = record->spaces.first + ROWS_SPACE};
    if (!store_snapshot(engine->store, engine->pool, &rows, 1, &self->snapshot, error)) {
        free(self);
        return NULL;
    }
    scan_open(&self->scan, &self->snapshot, rows);
    if (!self->record->cursor.size || resume(self, error))
        return self;
    fill_scan_close(self);
    return NULL;
}

void fill_scan_close(struct fill_scan *scan)
{
    if (!scan)
        return;
    scan_close(&scan->scan);
    snapshot_close(&scan->snapshot);
    arena_free(&scan->arena);
    free(scan);
}

static bool may_go_on(const struct fill_scan *self)
{
    return !self->scan.at_end && self->step_keys < STEP_MAX_KEYS &&
           self->step_bytes < STEP_MAX_BYTES;
}

static bool take_row(struct fill_scan *self, struct value **columns, size_t row,
                     struct error *error)
{
    struct slice key = {arena_copy(&self->arena, self->scan.key), self->scan.key.size};
    struct slice image = {arena_copy(&self->arena, self->image), self->image.size};
    if (!key.data || !image.data)
        return FAIL_MEMORY(error);
    self->copies_left--;
    self->rows_given++;
    self->step_bytes += key.size + image.size;
    return layout_read_row(self->layout, key, image, &self->arena, columns, row, error);
}

static bool read_batch(struct fill_scan *self, struct batch *batch, struct error *error)
{
    arena_reset(&self->arena);
    struct value **columns = batch_columns(&self->arena, self->layout->schema.count, BATCH_ROWS);
    if (!columns)
        return FAIL_MEMORY(error);
    size_t rows = 0;
    size_t end_bytes = self->step_bytes + BATCH_MAX_BYTES;
    while (rows < BATCH_ROWS && self->step_bytes < end_bytes && may_go_on(self)) {
        if (self->copies_left)
            TRY(take_row(self, columns, rows++, error));
        else
            TRY((reader_left(&self->block) ? enter_next_image : enter_next_key)(self, error));
    }
    *batch = (struct batch){.columns = columns, .selected = selection_first(rows)};
    return true;
}

static bool save_cursor(const struct fill_scan *self, struct error *error)
{
    struct buffer *cursor = &self->record->cursor;
    buffer_clear(cursor);
    if ((self->record->is_given = self->scan.at_end))
        return true;
    buffer_put_byte(cursor, (int)self->scan.shard);
    buffer_put_varint(cursor, self->rows_given);
    buffer_put_slice(cursor, self->scan.key);
    return buffer_check(cursor, error);
}

bool fill_scan_step(struct engine *engine, struct fill_scan *scan, size_t most_rows,
                    struct error *error)
{
    const struct outlet *output = graph_output(engine->graph, scan->relation);
    struct lane *lane = graph_lane(engine->graph, 0);
    scan->step_keys = scan->step_bytes = 0;
    lane->input_order = 0;
    do {
        struct batch batch;
        TRY(read_batch(scan, &batch, error) && flow_push(output, lane, &batch, NULL, error));
        lane->input_order += batch.selected.count;
    } while (may_go_on(scan) && lane->input_order < most_rows &&
             graph_lane_bytes(engine->graph, 0) < engine->budget.lane);
    scan->record->given_rows += lane->input_order;
    return save_cursor(scan, error) && step_finish(engine, error);
}
