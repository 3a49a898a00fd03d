#include "operator/call/journal_writer.h"

#include "base/clock.h"
#include "base/failpoint.h"
#include "base/thread.h"
#include "store/log.h"

#include <stdlib.h>

#define SEGMENT_BYTES MIB
#define SEGMENT_AGE_MS 60000
/* A segment that is no longer needed is ended early, unless it is smaller than this. */
#define IDLE_SEGMENT_BYTES (32 * KIB)
#define FIRST_PAUSE_MS 50
#define LONGEST_PAUSE_MS 2000
/* A buffer that has grown past this is given back. */
#define KEPT_BYTES (256 * KIB)

struct journal_writer {
    const struct bell *bells[2];
    struct journal_medium medium;
    struct thread thread;

    struct log_writer log; /* the thread's own, while there is a group */

    struct monitor monitor;
    struct note_batch group; /* a record for the log, whose bytes are the thread's own */
    struct note_batch queued, untaken;
    uint64_t durable_notes, durable_position;
    int64_t writing_since_ms;
    struct error failure;
    bool has_lost_notes, is_closing;
};

void note_batch_add(struct note_batch *batch, const struct call_note *note)
{
    call_note_write(note, &batch->bytes);
    batch->count++;
    batch->endings += call_has_ended(note->call.state);
}

static void empty_batch(struct note_batch *batch)
{
    if (batch->bytes.capacity > KEPT_BYTES)
        buffer_free(&batch->bytes);
    buffer_clear(&batch->bytes);
    batch->count = batch->endings = 0;
}

/* Moves all notes or none. They start after `skipped` bytes. */
static bool move_notes(struct note_batch *from, size_t skipped, struct note_batch *to)
{
    if (from->bytes.failed || to->bytes.failed)
        return false;
    buffer_append(&to->bytes, from->bytes.data + skipped, from->bytes.size - skipped);
    if (to->bytes.failed) {
        to->bytes.failed = false;
        return false;
    }
    to->count += from->count;
    to->endings += from->endings;
    empty_batch(from);
    return true;
}

static void ring(const struct journal_writer *writer)
{
    for (size_t i = 0; i < COUNT_OF(writer->bells); i++)
        bell_ring(writer->bells[i]);
}

static bool gather_group(struct journal_writer *writer, struct error *error)
{
    static const char header[LOG_HEADER_BYTES];
    if (writer->group.count)
        return true;
    buffer_clear(&writer->group.bytes);
    buffer_append(&writer->group.bytes, header, sizeof header);
    return move_notes(&writer->queued, 0, &writer->group) || FAIL_MEMORY(error);
}

/* A group that failed only after its sync must not be appended twice. */
static bool write_group(struct journal_writer *writer, uint64_t start, struct error *error)
{
    const struct buffer *bytes = &writer->group.bytes;
    struct slice notes = {bytes->data + LOG_HEADER_BYTES, bytes->size - LOG_HEADER_BYTES};
    if (writer->medium.append)
        return writer->medium.append(writer->medium.context, notes, start + bytes->size, error);
    TRY(writer->log.synced > start || (failpoint("journal_write", error) &&
                                       log_append(&writer->log, &writer->group.bytes, error)));
    return log_sync(&writer->log, error) && failpoint("journal_synced", error);
}

/* Leaves the monitor while it writes. */
static bool commit_group(struct journal_writer *writer, struct error *error)
{
    TRY(gather_group(writer, error));
    uint64_t start = writer->durable_position;
    uint64_t end = start + writer->group.bytes.size;
    size_t count = writer->group.count;
    writer->writing_since_ms = clock_steady_ms();
    monitor_leave(&writer->monitor);
    bool ok = write_group(writer, start, error);
    monitor_enter(&writer->monitor);
    writer->writing_since_ms = 0;
    TRY(ok &&
        (move_notes(&writer->group, LOG_HEADER_BYTES, &writer->untaken) || FAIL_MEMORY(error)));
    writer->durable_notes += count;
    writer->durable_position = end;
    return true;
}

static void *write_notes(void *argument)
{
    struct journal_writer *writer = argument;
    int64_t pause_ms = 0;
    monitor_enter(&writer->monitor);
    for (;;) {
        while (!writer->is_closing && !writer->queued.count && !writer->group.count)
            monitor_wait(&writer->monitor);
        if (!writer->queued.count && !writer->group.count)
            break;
        struct error error;
        bool ok = commit_group(writer, &error);
        if (ok)
            writer->failure.kind = ERROR_NONE;
        else
            writer->failure = error;
        if (!ok && writer->is_closing)
            break;
        monitor_leave(&writer->monitor);
        ring(writer);
        pause_ms = ok ? 0 : MIN(MAX(2 * pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
        int64_t resume_ms = clock_steady_ms() + pause_ms;
        monitor_enter(&writer->monitor);
        while (!ok && !writer->is_closing && monitor_wait_until(&writer->monitor, resume_ms))
            continue;
    }
    monitor_leave(&writer->monitor);
    return NULL;
}

/* The first segment comes before any letter, so that its loss shows. */
static bool open_log(struct log_writer *log, const char *folder, uint64_t end, struct error *error)
{
    struct segment_limits limits = {SEGMENT_BYTES, SEGMENT_AGE_MS};
    return log_writer_open(log, folder, end, limits, error) &&
           (file_is_open(&log->file) || log_start_segment(log, error));
}

struct journal_writer *journal_writer_open(const char *folder, uint64_t end,
                                           struct journal_medium medium,
                                           const struct bell *const bells[2], struct error *error)
{
    struct journal_writer *writer = malloc(sizeof *writer);
    if (!writer)
        return FAIL_MEMORY_NULL(error);
    *writer = (struct journal_writer){
        .bells = {bells[0], bells[1]}, .medium = medium, .durable_position = end};
    monitor_init(&writer->monitor);
    if (medium.append || open_log(&writer->log, folder, end, error))
        return writer;
    journal_writer_close(writer);
    return NULL;
}

bool journal_writer_start(struct journal_writer *writer, struct error *error)
{
    return writer->thread.started ||
           thread_start(&writer->thread, THREAD_STACK_BYTES, write_notes, writer, error);
}

void journal_writer_close(struct journal_writer *writer)
{
    if (!writer)
        return;
    monitor_enter(&writer->monitor);
    writer->is_closing = true;
    monitor_notify(&writer->monitor);
    monitor_leave(&writer->monitor);
    thread_join(&writer->thread);
    log_writer_close(&writer->log);
    buffer_free(&writer->group.bytes);
    buffer_free(&writer->queued.bytes);
    buffer_free(&writer->untaken.bytes);
    monitor_destroy(&writer->monitor);
    free(writer);
}

void journal_writer_add(struct journal_writer *writer, struct note_batch *batch)
{
    if (!batch->count)
        return;
    monitor_enter(&writer->monitor);
    bool fails_now = !writer->has_lost_notes && !move_notes(batch, 0, &writer->queued);
    writer->has_lost_notes |= fails_now;
    monitor_leave(&writer->monitor);
    monitor_notify(&writer->monitor);
    empty_batch(batch);
    if (fails_now)
        ring(writer);
}

size_t journal_writer_take(struct journal_writer *writer, struct buffer *notes, uint64_t *position)
{
    struct note_batch spare = {.bytes = *notes};
    empty_batch(&spare);
    monitor_enter(&writer->monitor);
    struct note_batch taken = writer->untaken;
    writer->untaken = spare;
    *position = writer->durable_position;
    monitor_leave(&writer->monitor);
    *notes = taken.bytes;
    return taken.endings;
}

bool journal_writer_retire(struct journal_writer *writer, uint64_t position, struct error *error)
{
    monitor_enter(&writer->monitor);
    bool ok = writer->group.count || writer->durable_position != position ||
              position - writer->log.segment_start < IDLE_SEGMENT_BYTES ||
              log_start_segment(&writer->log, error);
    monitor_leave(&writer->monitor);
    return ok;
}

struct journal_progress journal_writer_progress(struct journal_writer *writer,
                                                struct error *failure)
{
    monitor_enter(&writer->monitor);
    struct journal_progress progress = {
        .durable_notes = writer->durable_notes,
        .untaken_bytes =
            writer->queued.bytes.size + writer->group.bytes.size + writer->untaken.bytes.size,
        .writing_since_ms = writer->writing_since_ms,
        .has_notes = writer->untaken.count > 0,
        .is_failing = writer->has_lost_notes || writer->failure.kind != ERROR_NONE,
    };
    if (failure && writer->has_lost_notes)
        error_set(failure, ERROR_MEMORY, "out of memory");
    else if (failure && progress.is_failing)
        *failure = writer->failure;
    else if (failure)
        *failure = (struct error){0};
    monitor_leave(&writer->monitor);
    return progress;
}
