/* Takes the rows of a delivery. Lines stream into a COPY; changes are gathered into bounded chunks.
 */
#pragma once

#include "connector/postgres/sink/apply.h"

/* Zeroed but for the session, it is ready. */
struct row_writer {
    struct session *session;

    struct buffer tables;      /* of struct known_table *, by the events' numbers; may be NULL */
    struct arena descriptions; /* of those */
    const struct destination *copying; /* what the open COPY writes to */

    struct arena chunk;   /* the bytes of the changes that wait */
    struct buffer linked; /* of struct change: those of all tables that foreign keys link */
    size_t chunk_bytes;
    bool has_set_aside; /* foreign keys, which must be back before the commit */
};

/* Takes lines, a change, a truncation or the end of a source transaction. */
MUST_CHECK bool row_writer_write(struct row_writer *writer, const struct row_shape *shape,
                                 const struct event *event, struct error *error);
/* Applies all that waits, and leaves the connection free for other statements. */
MUST_CHECK bool row_writer_flush(struct row_writer *writer, struct error *error);
/* Forgets what it knows of the tables, and any changes that wait. */
void row_writer_forget(struct row_writer *writer);
void row_writer_free(struct row_writer *writer);
