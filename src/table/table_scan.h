/* Reads a table's rows from a snapshot. */
#pragma once

#include "store/snapshot.h"
#include "table/layout.h"
#include "value/batch.h"

struct table_scan {
    const struct layout *layout;
    struct scan scan;
    struct arena arena;
    struct reader block;  /* what is left of a block of appended rows */
    struct slice image;   /* the next row's */
    uint64_t copies_left; /* of that row */
};

/* The layout, the snapshot and the range's key must outlive the scan. */
void table_scan_open(struct table_scan *scan, const struct layout *layout,
                     const struct snapshot *snapshot, struct key_range range);
/* The next rows, valid until the next call. No rows means the end. A key that
 * holds an error fails with it. */
MUST_CHECK bool table_scan_next(struct table_scan *scan, struct batch *batch, struct error *error);
void table_scan_close(struct table_scan *scan);
