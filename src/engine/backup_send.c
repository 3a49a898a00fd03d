#include "engine/backup.h"

#define PIECE_BYTES (256 * KIB)

struct sender {
    backup_receiver *receive;
    void *context;
    struct buffer piece;
};

static void begin_piece(struct sender *sender, enum backup_piece kind)
{
    buffer_clear(&sender->piece);
    buffer_put_byte(&sender->piece, (int)kind);
}

static bool send_piece(struct sender *sender, struct error *error)
{
    return buffer_check(&sender->piece, error) &&
           sender->receive(sender->context, buffer_slice(&sender->piece), error);
}

static bool send_bytes(struct sender *sender, enum backup_piece kind, struct slice bytes,
                       struct error *error)
{
    begin_piece(sender, kind);
    buffer_put_slice(&sender->piece, bytes);
    return send_piece(sender, error);
}

static bool send_record(struct sender *sender, const struct record *record, struct error *error)
{
    if (record_has_cluster(record)) {
        error_set(error, ERROR_INVALID,
                  "a cluster's member cannot be backed up: its state is in Kafka, and its "
                  "directory is only a cache");
        return FAIL_HINT(error, "a member that loses its directory fills it again by itself; "
                                "protect the cluster's topics with Kafka's replication");
    }
    struct buffer bytes = {0};
    bool ok = record_encode(record, &bytes, error) &&
              send_bytes(sender, PIECE_RECORD, buffer_slice(&bytes), error);
    buffer_free(&bytes);
    return ok;
}

/* The committed run, which the disk may not have got yet. It is let go at once, since the pipeline
 * soon needs its memory for the next. */
static bool send_run(struct sender *sender, struct snapshot *snapshot, struct error *error)
{
    struct run *run = snapshot->runs[1];
    if (!run)
        return true;
    struct buffer header = {0};
    bool ok = run_encode_header(run, &header, error) &&
              send_bytes(sender, PIECE_RUN, buffer_slice(&header), error);
    for (size_t shard = 0; ok && shard < SHARD_COUNT; shard++)
        ok = send_bytes(sender, PIECE_RUN, buffer_slice(&run->parts[shard]), error);
    buffer_free(&header);
    run_release(run);
    snapshot->runs[1] = NULL;
    return ok;
}

static bool send_keys(struct sender *sender, const struct disk_view *view, struct error *error)
{
    struct disk_cursor cursor;
    disk_cursor_open(&cursor, view);
    bool ok = disk_cursor_seek(&cursor, slice_of(""), error);
    while (ok && !cursor.at_end) {
        begin_piece(sender, PIECE_KEYS);
        while (ok && !cursor.at_end && sender->piece.size < PIECE_BYTES) {
            buffer_put_sized(&sender->piece, cursor.key);
            buffer_put_sized(&sender->piece, cursor.value);
            ok = buffer_check(&sender->piece, error) && disk_cursor_next(&cursor, error);
        }
        ok = ok && send_piece(sender, error);
    }
    disk_cursor_close(&cursor);
    return ok;
}

bool backup_send(struct observer *observer, backup_receiver *receive, void *context,
                 struct error *error)
{
    struct sender sender = {.receive = receive, .context = context};
    struct observation seen;
    bool ok = observer->look(observer, (struct look){.kind = LOOK_AT_CHECKPOINT}, &seen, error) &&
              send_record(&sender, &seen.committed, error) &&
              send_run(&sender, &seen.snapshot, error) &&
              send_keys(&sender, seen.snapshot.view, error);
    observation_free(&seen);
    buffer_free(&sender.piece);
    return ok;
}
