/* What is said on the control socket. A frame is its size (4 bytes), its kind (1), and its body.
 * The client sends one request, whose body starts with the protocol's version (1 byte).
 *
 * status, verify   answered by one TEXT
 * query            the SQL; answered by COLUMNS, any number of ROWS, and END
 * backup           answered by PIECEs and END
 *
 * An ERROR may come in place of any frame, and is the last. */
#pragma once

#include "value/type.h"

#define PROTOCOL_VERSION 1
#define CONTROL_REQUEST_MAX_BYTES (16 * MIB)

enum frame_kind {
    FRAME_STATUS = 1,
    FRAME_VERIFY,
    FRAME_QUERY,
    FRAME_TEXT,
    FRAME_COLUMNS, /* their count, and each one's sized name and type id */
    FRAME_ROWS,    /* packed rows, each sized */
    FRAME_END,
    FRAME_ERROR, /* its kind, the sized message and the sized hint */
    FRAME_BACKUP,
    FRAME_PIECE, /* as in engine/backup.h */
};

/* Empties the buffer and starts a frame in it. Append the body, then send it. */
void frame_begin(struct buffer *frame, enum frame_kind kind);
MUST_CHECK bool frame_send(int connection, struct buffer *frame, struct error *error);
MUST_CHECK bool frame_receive(int connection, size_t limit, int64_t deadline_ms,
                              enum frame_kind *kind, struct buffer *body, struct error *error);

void frame_of_error(struct buffer *frame, const struct error *error);
void frame_read_error(struct slice body, struct error *error);

void frame_of_columns(struct buffer *frame, struct schema schema);
MUST_CHECK bool frame_read_columns(struct slice body, struct arena *arena, struct schema *schema,
                                   struct error *error);

bool fail_garbled(struct error *error);
