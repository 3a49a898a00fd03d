/* A copy of a state directory as of its last checkpoint.
 *
 * Only the process that has the store can see it stand still, so that one sends the record and the
 * keys, in pieces. The process that wants the copy writes those, and reads the logs by itself. */
#pragma once

#include "engine/observer.h"

/* The piece lives only for the call. */
typedef bool backup_receiver(void *context, struct slice piece, struct error *error);

MUST_CHECK bool backup_send(struct observer *observer, backup_receiver *receive, void *context,
                            struct error *error);

struct backup;

/* Takes a target that is missing or empty, and keeps the directory's logs from being trimmed. Call
 * it before backup_send. */
MUST_CHECK struct backup *backup_open(const char *directory, const char *target,
                                      struct error *error);
/* Takes the next piece. The first piece of another backup_send starts the copy afresh. */
MUST_CHECK bool backup_take(struct backup *backup, struct slice piece, struct error *error);
/* Verifies the copy, and only then makes it a state directory. */
MUST_CHECK bool backup_finish(struct backup *backup, struct buffer *report, struct error *error);
/* Removes a copy that was not finished. */
void backup_close(struct backup *backup);

/* A piece's first byte. They come in this order. */
enum backup_piece {
    PIECE_RECORD = 1,
    PIECE_RUN,  /* the next bytes of the file "run" */
    PIECE_KEYS, /* the store's next keys, each sized and followed by its sized value */
};
