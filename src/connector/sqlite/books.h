/* What Pawl keeps about itself in a SQLite database: each outbox's ledger, and how far each copy of
 * a table is. All of it changes in the transaction of a delivery. */
#pragma once

#include "connector/sink.h"
#include "connector/sqlite/database.h"

struct books {
    struct database *database;
    char pipeline[17], outbox[17];
};

struct books books_of(struct database *database, const struct target_config *config);

/* Whether a table's name is one that Pawl or SQLite keeps for itself. */
bool books_reserve_name(const char *table);

/* Creates Pawl's tables if they are missing. */
MUST_CHECK bool books_ensure(const struct books *books, struct error *error);

MUST_CHECK bool books_read_ledger(const struct books *books, struct batch_id *id,
                                  struct error *error);
MUST_CHECK bool books_write_ledger(const struct books *books, struct batch_id id,
                                   struct error *error);

/* Zeroed for a table that this pipeline has never loaded. */
struct copy_note {
    bool is_loading;
    size_t column_count;
    uint64_t sink; /* the `table` of the load's events */
};

MUST_CHECK bool books_read_copy(const struct books *books, const char *table,
                                struct copy_note *note, struct error *error);
MUST_CHECK bool books_write_copy(const struct books *books, const char *table,
                                 struct copy_note note, struct error *error);

/* Reports the pipeline's entries and, `for_real`, removes them. If no other pipeline has any, the
 * tables go too. */
MUST_CHECK bool books_drop(const struct books *books, bool for_real, struct buffer *report,
                           bool *are_shared, struct error *error);
