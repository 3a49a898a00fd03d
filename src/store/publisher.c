#include "store/publisher.h"

#include "base/clock.h"
#include "base/failpoint.h"
#include "base/thread.h"

#include <stdlib.h>

#define RETRY_MS 250

struct queued {
    struct queued *next;
    struct log_writer *writer;
    struct buffer record;
    uint64_t end; /* its end in the log, once it has been appended */
};

struct queue {
    struct queued *first, *last;
};

struct publisher {
    struct thread thread;
    const struct bell *bell;
    int64_t interval_ms;
    struct queue added;   /* only the adding thread's */
    struct queue writing; /* only the publisher's own thread's */

    struct monitor monitor; /* guards the rest */
    struct queue released;
    uint64_t released_ticket, durable_ticket;
    size_t waiting_bytes;
    int64_t writing_since_ms;
    uint64_t failures;
    bool is_failing, is_hurried, is_stopping;
    struct error error;
};

static void queue_move(struct queue *to, struct queue *from)
{
    if (!from->first)
        return;
    *(to->first ? &to->last->next : &to->first) = from->first;
    to->last = from->last;
    *from = (struct queue){0};
}

/* Returns the bytes that were in it. */
static size_t queue_clear(struct queue *queue)
{
    size_t bytes = 0;
    while (queue->first) {
        struct queued *queued = queue->first;
        queue->first = queued->next;
        bytes += queued->record.size;
        buffer_free(&queued->record);
        free(queued);
    }
    return bytes;
}

static bool write_all(const struct queue *queue, struct error *error)
{
    /* A log that failed has forgotten what it had not synced; the others have not. */
    for (struct queued *queued = queue->first; queued; queued = queued->next) {
        if (queued->end > queued->writer->end)
            queued->end = 0;
    }
    for (struct queued *queued = queue->first; queued; queued = queued->next) {
        if (queued->end || !queued->record.size)
            continue;
        TRY(log_append(queued->writer, &queued->record, error));
        queued->end = queued->writer->end;
    }
    for (struct queued *queued = queue->first; queued; queued = queued->next)
        TRY(log_sync(queued->writer, error));
    return true;
}

static void publish_once(struct publisher *publisher)
{
    uint64_t ticket = publisher->released_ticket;
    queue_move(&publisher->writing, &publisher->released);
    publisher->is_hurried = false;
    publisher->writing_since_ms = clock_steady_ms();
    monitor_leave(&publisher->monitor);

    struct error error;
    bool ok = failpoint("publish", &error) && write_all(&publisher->writing, &error);
    size_t bytes = ok ? queue_clear(&publisher->writing) : 0;

    monitor_enter(&publisher->monitor);
    publisher->writing_since_ms = 0;
    publisher->waiting_bytes -= bytes;
    publisher->is_failing = !ok;
    if (ok) {
        publisher->durable_ticket = ticket;
    } else {
        publisher->error = error;
        publisher->failures++;
    }
    monitor_notify(&publisher->monitor);
    bell_ring(publisher->bell);
}

static void *publish(void *argument)
{
    struct publisher *publisher = argument;
    int64_t last_try_ms = INT64_MIN / 2;
    monitor_enter(&publisher->monitor);
    while (!publisher->is_stopping) {
        int64_t pause_ms = publisher->is_failing   ? RETRY_MS
                           : publisher->is_hurried ? 0
                                                   : publisher->interval_ms;
        if (publisher->durable_ticket == publisher->released_ticket) {
            monitor_wait(&publisher->monitor);
        } else if (clock_steady_ms() < last_try_ms + pause_ms) {
            monitor_wait_until(&publisher->monitor, last_try_ms + pause_ms);
        } else {
            last_try_ms = clock_steady_ms();
            publish_once(publisher);
        }
    }
    monitor_leave(&publisher->monitor);
    return NULL;
}

struct publisher *publisher_start(int64_t interval_ms, const struct bell *bell, struct error *error)
{
    struct publisher *publisher = calloc(1, sizeof *publisher);
    if (!publisher)
        return FAIL_MEMORY_NULL(error);
    publisher->bell = bell;
    publisher->interval_ms = interval_ms;
    monitor_init(&publisher->monitor);
    if (thread_start(&publisher->thread, THREAD_STACK_BYTES, publish, publisher, error))
        return publisher;
    publisher_stop(publisher);
    return NULL;
}

void publisher_stop(struct publisher *publisher)
{
    if (!publisher)
        return;
    monitor_enter(&publisher->monitor);
    publisher->is_stopping = true;
    monitor_notify(&publisher->monitor);
    monitor_leave(&publisher->monitor);
    thread_join(&publisher->thread);
    queue_clear(&publisher->added);
    queue_clear(&publisher->released);
    queue_clear(&publisher->writing);
    monitor_destroy(&publisher->monitor);
    free(publisher);
}

bool publisher_add(struct publisher *publisher, struct log_writer *writer, struct buffer *record,
                   struct error *error)
{
    TRY(buffer_check(record, error));
    struct queued *queued = malloc(sizeof *queued);
    if (!queued)
        return FAIL_MEMORY(error);
    *queued = (struct queued){.writer = writer, .record = *record};
    *record = (struct buffer){0};
    queue_move(&publisher->added, &(struct queue){queued, queued});
    return true;
}

void publisher_release(struct publisher *publisher)
{
    if (!publisher->added.first)
        return;
    monitor_enter(&publisher->monitor);
    for (const struct queued *queued = publisher->added.first; queued; queued = queued->next)
        publisher->waiting_bytes += queued->record.size;
    queue_move(&publisher->released, &publisher->added);
    publisher->released_ticket++;
    monitor_notify(&publisher->monitor);
    monitor_leave(&publisher->monitor);
}

uint64_t publisher_ticket(struct publisher *publisher)
{
    monitor_enter(&publisher->monitor);
    uint64_t ticket = publisher->released_ticket;
    monitor_leave(&publisher->monitor);
    return ticket;
}

bool publisher_wait(struct publisher *publisher, uint64_t ticket, int64_t deadline_ms,
                    struct error *error)
{
    monitor_enter(&publisher->monitor);
    uint64_t failures = publisher->failures;
    if (publisher->durable_ticket < ticket) {
        publisher->is_hurried = true;
        monitor_notify(&publisher->monitor);
    }
    while (publisher->durable_ticket < ticket && publisher->failures == failures &&
           monitor_wait_until(&publisher->monitor, deadline_ms)) {
    }
    bool ok = publisher->durable_ticket >= ticket;
    if (!ok && publisher->is_failing)
        *error = publisher->error;
    else if (!ok)
        error_set(error, ERROR_IO, "the disk has not finished writing the changelog");
    monitor_leave(&publisher->monitor);
    return ok;
}

struct publisher_state publisher_state(struct publisher *publisher, struct error *error)
{
    monitor_enter(&publisher->monitor);
    struct publisher_state state = {publisher->waiting_bytes, publisher->is_failing,
                                    publisher->writing_since_ms};
    if (state.is_failing)
        *error = publisher->error;
    monitor_leave(&publisher->monitor);
    return state;
}

void publisher_hurry(struct publisher *publisher)
{
    monitor_enter(&publisher->monitor);
    publisher->is_hurried = true;
    monitor_notify(&publisher->monitor);
    monitor_leave(&publisher->monitor);
}
