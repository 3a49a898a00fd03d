#include "table/table_scan.h"

/* A batch of wide rows ends early. */
#define BATCH_BYTES MIB

void table_scan_open(struct table_scan *scan, const struct layout *layout,
                     const struct snapshot *snapshot, struct key_range range)
{
    *scan = (struct table_scan){.layout = layout};
    scan_open(&scan->scan, snapshot, range);
}

void table_scan_close(struct table_scan *scan)
{
    scan_close(&scan->scan);
    arena_free(&scan->arena);
}

static bool read_next_key(struct table_scan *scan, struct error *error)
{
    TRY(scan_next(&scan->scan, error));
    if (scan->scan.at_end)
        return true;
    if (scan->layout->shape == TABLE_APPEND) {
        scan->block = reader_of(scan->scan.value);
        return true;
    }
    struct stored_row stored;
    TRY(stored_row_read(scan->scan.value, &stored, error));
    if (stored.fault.data)
        return FAIL(error, ERROR_DATA, "%.*s", SLICE_ARGS(stored.fault));
    scan->image = stored.image;
    scan->copies_left = layout_copies(scan->layout, stored.image);
    return true;
}

/* Leaves no copies at the end. */
static bool find_row(struct table_scan *scan, struct error *error)
{
    while (!scan->copies_left && !scan->scan.at_end) {
        if (!reader_left(&scan->block)) {
            TRY(read_next_key(scan, error));
            continue;
        }
        scan->image = reader_sized(&scan->block);
        scan->copies_left = 1;
        TRY(!scan->block.failed || fail_undecodable(error));
    }
    return true;
}

bool table_scan_next(struct table_scan *scan, struct batch *batch, struct error *error)
{
    arena_reset(&scan->arena);
    struct value **columns = batch_columns(&scan->arena, scan->layout->schema.count, BATCH_ROWS);
    if (!columns)
        return FAIL_MEMORY(error);
    size_t rows = 0;
    for (size_t bytes = 0; rows < BATCH_ROWS && bytes < BATCH_BYTES; rows++) {
        TRY(find_row(scan, error));
        if (!scan->copies_left)
            break;
        scan->copies_left--;
        struct slice key = {arena_copy(&scan->arena, scan->scan.key), scan->scan.key.size};
        struct slice image = {arena_copy(&scan->arena, scan->image), scan->image.size};
        if (!key.data || !image.data)
            return FAIL_MEMORY(error);
        TRY(layout_read_row(scan->layout, key, image, &scan->arena, columns, rows, error));
        bytes += key.size + image.size;
    }
    *batch = (struct batch){.columns = columns, .selected = selection_first(rows)};
    return true;
}
