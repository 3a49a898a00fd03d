/* Sorts packed rows, in bounded memory. */
#pragma once

#include "base/file.h"
#include "sql/plan.h"
#include "value/batch.h"

struct sorter;

/* Only the first `wanted` rows need come out. The folder is made if the rows outgrow the memory. */
MUST_CHECK struct sorter *sorter_create(const struct query_plan *query, uint64_t wanted,
                                        size_t memory_bytes, const char *folder,
                                        struct error *error);
void sorter_destroy(struct sorter *sorter);

MUST_CHECK bool sorter_add(struct sorter *sorter, const struct batch *batch, struct error *error);
MUST_CHECK bool sorter_finish(struct sorter *sorter, struct error *error);
/* The shown columns of the next row, valid until the next call. NULL data at the end. */
MUST_CHECK bool sorter_next(struct sorter *sorter, struct slice *row, struct error *error);

/* Appends the shown columns of one of a batch's rows. */
void query_pack_row(const struct query_plan *query, const struct batch *batch, size_t row,
                    struct buffer *out);
