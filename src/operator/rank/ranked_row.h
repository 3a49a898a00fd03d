/* How rows are ranked, in a pipeline and in a query alike. A row becomes its partition's key and an
 * entry, and a partition's entries are counted off in the order of their bytes. */
#pragma once

#include "sql/plan.h"
#include "value/batch.h"

struct rank_format {
    const struct plan *plan;
    size_t *packed; /* the columns that are read, and that the partition's key does not spell out */
    size_t packed_count;
};

MUST_CHECK bool rank_format_init(struct rank_format *format, const struct plan *plan,
                                 struct arena *arena, struct error *error);

void rank_write_partition(const struct rank_format *format, const struct batch *batch, size_t row,
                          struct buffer *out);
/* Starts an entry with the part that is the same for rows that tie. */
void rank_write_order(const struct rank_format *format, const struct batch *batch, size_t row,
                      struct buffer *out);
/* Ends the entry that starts there. */
void rank_write_rest(const struct rank_format *format, const struct batch *batch, size_t row,
                     size_t start, struct buffer *out);
struct slice rank_entry_order(struct slice entry);

/* Columns for the rows that come out, of which those that nothing reads are NULL. */
MUST_CHECK struct value **rank_columns(const struct rank_format *format, struct arena *arena,
                                       struct error *error);

struct ranked_row {
    struct slice partition, entry;
    uint64_t numbers[RANK_FUNCTIONS];
};

/* Sets one row of those columns. Its values point into the row's bytes and the arena. */
MUST_CHECK bool rank_read_row(const struct rank_format *format, const struct ranked_row *ranked,
                              struct arena *arena, struct value *const *columns, size_t row,
                              struct error *error);

/* Zeroed, it is at the start of a partition. */
struct rank_counter {
    uint64_t rows, rank, dense_rank;
    bool is_tied;  /* the next row ties with the last; whoever meets another order clears it */
    bool is_spent; /* no later row is within the bounds */
};

/* What becomes of the copies of one entry. */
struct rank_span {
    uint64_t first, count; /* the row numbers of those that come out */
    uint64_t rank, dense_rank;
    uint64_t kept; /* those that come out, or stand before any that could */
};

struct rank_span rank_count_off(const struct rank_plan *plan, struct rank_counter *counter,
                                uint64_t copies);
