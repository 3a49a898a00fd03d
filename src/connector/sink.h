/* The interface of every sink.
 *
 * Sinks with the same address share a target: one outbox, one ledger and one thread, which makes
 * all calls from `open` to `close`. A delivery is any number of `write`s and then a `commit`, and
 * takes effect whole or not at all. It holds whole source transactions, and may be far larger than
 * memory. After any failure the target is closed, and the kind of the error says what comes next:
 *
 *   ERROR_IO        it may pass by itself, so it is tried again
 *   ERROR_DAMAGED   going on would resend or replace rows; nothing does until `reload --force`
 *   ERROR_BUSY      a copy of the state directory has the target; this run leaves it alone
 *   any other       the user must act; it is tried again, but `--once` does not wait
 *
 * An ERROR_DAMAGED for rows that are in the way of a load has the system code ENOTEMPTY. */
#pragma once

#include "base/file.h"
#include "connector/connector.h"
#include "format/event.h"

#include <stdatomic.h>

/* Batches count up from 1. A ledger holds the id of the last one delivered; zeroes for none. */
struct batch_id {
    uint64_t number;
    uint64_t run; /* the random id of the run that staged it */
};

static inline bool batch_id_equal(struct batch_id a, struct batch_id b)
{
    return a.number == b.number && a.run == b.run;
}

struct target_config {
    const struct relation *relation; /* one of the sinks, for its options */
    const char *folder;              /* where relative paths start */
    const char *own_folder;          /* in the state directory, for the target's own use; exists */
    struct owner owner;
    uint64_t outbox;             /* random; names the ledger among the pipeline's */
    const atomic_bool *stopping; /* once this is set, a call that waits fails soon */
    struct warner warner;
    bool takes_over; /* ends the session of an earlier writer with this owner, instead of waiting */
};

struct target {
    const struct sink_type *type;
};

struct sink_type {
    const char *name;

    /* Judges the options and columns, and touches nothing. Errors are ERROR_INVALID. */
    bool (*check)(const struct relation *sink, struct error *error);
    /* The option that holds the address. NULL if every sink is a target of its own. */
    const char *address_option;

    /* These two are NULL for a database, which takes rows by key. Otherwise the sink turns each row
     * into its final bytes, and gets those as EVENT_LINES. */
    /* What `write` must know of how the rows were rendered. It comes back as the shape's `table`.
     */
    void (*describe_rendering)(const struct relation *sink, struct buffer *out);
    /* `op` is "+I", "-U", "+U" or "-D", or NULL if the result never changes. For any thread. */
    void (*render)(const struct relation *sink, const char *op, const struct value *row,
                   struct buffer *out);

    /* These two are NULL unless it keeps files in `own_folder`. */
    /* Writes those of a target that has had nothing. From then on, their loss is damage. */
    bool (*create_own_files)(const struct target_config *config, struct error *error);
    /* Changes nothing, and is safe beside a writer. The config has no `folder`. */
    bool (*verify_own_files)(const struct target_config *config, struct error *error);

    /* Shuts other writers out until `close`, and reads the ledger. The config outlives the target.
     */
    struct target *(*open)(const struct target_config *config, struct batch_id *ledger,
                           struct error *error);
    /* Drops a delivery that is not committed. */
    void (*close)(struct target *target);

    /* The shape is NULL for an event without a table. Both last only for the call. An event's
     * `table` is the same small number for all events of one sink. */
    bool (*write)(struct target *target, const struct row_shape *shape, const struct event *event,
                  struct error *error);
    /* Moves the ledger too, and fails as damage unless that stood at `from`. */
    bool (*commit)(struct target *target, struct batch_id from, struct batch_id to,
                   struct error *error);
    /* Called about once a second between deliveries. Reads the ledger again. */
    bool (*read_ledger)(struct target *target, struct batch_id *ledger, struct error *error);

    /* Removes all ledgers of the pipeline at this address, and whatever else is Pawl's own there.
     * Rows stay. Appends a line for each thing, and without `for_real` does only that. The config
     * has no `outbox` and no `own_folder`. */
    bool (*drop)(const struct target_config *config, bool for_real, struct buffer *report,
                 struct error *error);
};

/* NULL if there is none. */
const struct sink_type *sink_type_named(const char *connector);
/* The type that a sink's `connector` option names, once it has checked the relation. */
MUST_CHECK const struct sink_type *sink_type_of(const struct relation *sink, struct error *error);

/* Where the sink's `path` option leads. */
struct path target_path(const struct target_config *config);
/* Sets the ERROR_BUSY for a file or folder whose lock another writer has. Returns false. */
bool target_fail_taken(const char *path, struct error *error);
