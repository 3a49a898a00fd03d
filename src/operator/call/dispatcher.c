/* One thread moves all calls along in rounds, and makes the HTTP requests itself. The journal's
 * writer and the crews have threads of their own. None starts before the first call. */
#include "operator/call/dispatcher.h"

#include "base/clock.h"
#include "base/thread.h"
#include "operator/call/http.h"
#include "operator/call/line.h"

#include <stdlib.h>

#define REVIEW_INTERVAL_MS 100

struct dispatcher {
    struct dispatcher_config config;
    struct journal_writer *journal;
    struct bell bell;

    /* The thread's own. */
    struct line_commons commons;
    int64_t review_ms; /* when to look for trouble next */
    const struct error *shown_trouble;

    struct monitor monitor;
    struct thread thread;
    struct call_queue held, released;
    uint64_t released_below;
    int64_t deadline_ms;
    bool is_winding_down, has_wound_down;
    size_t unfinished, in_flight, held_count, request_bytes;
    struct error trouble;

    struct line *lines[]; /* one for each callee */
};

/* The thread */

static void take_orders(struct dispatcher *dispatcher, int64_t *deadline_ms)
{
    monitor_enter(&dispatcher->monitor);
    struct call_queue calls = dispatcher->released;
    dispatcher->released = (struct call_queue){0};
    dispatcher->commons.is_winding_down = dispatcher->is_winding_down;
    *deadline_ms = dispatcher->deadline_ms;
    monitor_leave(&dispatcher->monitor);
    for (struct pending_call *call; (call = call_queue_pop(&calls));)
        line_add(dispatcher->lines[call->callee - dispatcher->config.callees.all], call);
}

static void abandon_requests(struct dispatcher *dispatcher, const char *reason)
{
    for (size_t i = 0; i < dispatcher->config.callees.count; i++)
        line_abandon(dispatcher->lines[i], reason);
}

static void advance_requests(struct dispatcher *dispatcher, bool is_past_deadline)
{
    struct connections *connections = &dispatcher->commons.connections;
    if (!connections->is_open)
        return;
    struct error error;
    bool ok = connections_advance(connections, &error);
    http_conclude(connections);
    if (!ok || is_past_deadline)
        abandon_requests(dispatcher, ok ? "the run has stopped" : error.message);
}

/* Gives the time at which the next round is due, if nothing happens before. */
static int64_t move_calls(struct dispatcher *dispatcher, struct journal_progress journal,
                          bool is_past_deadline)
{
    struct line_commons *commons = &dispatcher->commons;
    size_t count = dispatcher->config.callees.count;
    size_t limit = dispatcher->config.untaken_max_bytes;
    bool may_send = !journal.is_failing && !commons->is_winding_down;
    int64_t due_ms = INT64_MAX;
    for (size_t i = 0; may_send && i < count; i++) {
        int64_t next_ms = line_send(dispatcher->lines[i], journal.durable_notes);
        due_ms = MIN(due_ms, next_ms);
    }
    advance_requests(dispatcher, is_past_deadline);
    for (size_t i = 0; i < count; i++) {
        if (line_collect(dispatcher->lines[i]))
            due_ms = 0;
        if (commons->is_winding_down)
            line_wind_down(dispatcher->lines[i]);
        else if (may_send && journal.untaken_bytes <= limit)
            line_fill(dispatcher->lines[i], limit - journal.untaken_bytes);
    }
    return commons->connections.is_open ? MIN(due_ms, commons->connections.due_ms) : due_ms;
}

/* Stays with the trouble that is shown for as long as that lasts. */
static void review_trouble(struct dispatcher *dispatcher)
{
    const struct error *chosen = NULL;
    for (size_t i = 0; i < dispatcher->config.callees.count; i++) {
        const struct error *trouble = line_trouble(dispatcher->lines[i]);
        if (trouble && (!chosen || trouble == dispatcher->shown_trouble))
            chosen = trouble;
    }
    dispatcher->shown_trouble = chosen;
    monitor_enter(&dispatcher->monitor);
    bool has_changed = strcmp(dispatcher->trouble.message, chosen ? chosen->message : "") != 0;
    if (has_changed)
        dispatcher->trouble = chosen ? *chosen : (struct error){0};
    monitor_leave(&dispatcher->monitor);
    if (has_changed)
        bell_ring(dispatcher->config.bell);
}

static void publish(struct dispatcher *dispatcher, bool has_wound_down)
{
    struct line_commons *commons = &dispatcher->commons;
    monitor_enter(&dispatcher->monitor);
    bool is_news = has_wound_down && !dispatcher->has_wound_down;
    dispatcher->has_wound_down |= has_wound_down;
    dispatcher->in_flight = commons->in_slots;
    dispatcher->request_bytes -= commons->freed_bytes;
    monitor_leave(&dispatcher->monitor);
    commons->freed_bytes = 0;
    if (is_news)
        bell_ring(dispatcher->config.bell);
}

static void sleep_until(struct dispatcher *dispatcher, int64_t due_ms)
{
    const struct connections *connections = &dispatcher->commons.connections;
    struct pollfd watched[2] = {[1] = {.fd = connections->events, .events = POLLIN}};
    struct error ignored;
    /* A round looks at everything, so it can do without being told. */
    if (!bell_wait(&dispatcher->bell, watched, 1 + connections->is_open, due_ms, &ignored))
        clock_sleep_ms(1);
}

/* Gives whether there will be another. */
static bool run_round(struct dispatcher *dispatcher)
{
    struct line_commons *commons = &dispatcher->commons;
    int64_t deadline_ms;
    take_orders(dispatcher, &deadline_ms);
    int64_t now_ms = clock_steady_ms();
    bool is_past_deadline = commons->is_winding_down && now_ms >= deadline_ms;
    struct journal_progress journal = journal_writer_progress(dispatcher->journal, NULL);
    int64_t due_ms = move_calls(dispatcher, journal, is_past_deadline);
    if (dispatcher->shown_trouble || now_ms >= dispatcher->review_ms) {
        review_trouble(dispatcher);
        dispatcher->review_ms = now_ms + REVIEW_INTERVAL_MS;
    }

    bool is_idle = commons->is_winding_down && !commons->under_way;
    bool is_over = is_idle && (journal.is_failing || journal.durable_notes == commons->note_count);
    publish(dispatcher,
            is_over || is_past_deadline || (commons->is_winding_down && journal.is_failing));
    journal_writer_add(dispatcher->journal, &commons->notes);
    if (is_over)
        return false;
    if (commons->in_slots)
        due_ms = MIN(due_ms, dispatcher->review_ms);
    sleep_until(dispatcher, is_past_deadline ? due_ms : MIN(due_ms, deadline_ms));
    return true;
}

static void destroy_lines(struct dispatcher *dispatcher)
{
    for (size_t i = 0; i < dispatcher->config.callees.count; i++) {
        line_destroy(dispatcher->lines[i]);
        dispatcher->lines[i] = NULL;
    }
}

static void *dispatch(void *argument)
{
    struct dispatcher *dispatcher = argument;
    while (run_round(dispatcher))
        continue;
    /* Closing a TLS connection writes to it, and SIGPIPE is blocked only here. */
    destroy_lines(dispatcher);
    connections_close(&dispatcher->commons.connections);
    return NULL;
}

/* For other threads */

static bool set_up(struct dispatcher *dispatcher, struct error *error)
{
    const struct dispatcher_config *config = &dispatcher->config;
    for (size_t i = 0; i < config->callees.count; i++) {
        const struct callee *callee = &config->callees.all[i];
        TRY(dispatcher->lines[i] = line_create(callee, &dispatcher->commons, error));
        if (!callee->code.run)
            dispatcher->commons.most_connections +=
                callee->concurrency * (callee->reconcile_url ? 2 : 1);
    }
    const struct bell *bells[] = {&dispatcher->bell, config->bell};
    return bell_open(&dispatcher->bell, error) &&
           (dispatcher->journal = journal_writer_open(config->folder, config->journal_end,
                                                      config->medium, bells, error));
}

static void destroy(struct dispatcher *dispatcher)
{
    journal_writer_close(dispatcher->journal);
    destroy_lines(dispatcher);
    call_queue_free(&dispatcher->held);
    call_queue_free(&dispatcher->released);
    buffer_free(&dispatcher->commons.notes.bytes);
    bell_close(&dispatcher->bell);
    monitor_destroy(&dispatcher->monitor);
    free(dispatcher);
}

struct dispatcher *dispatcher_start(const struct dispatcher_config *config, struct error *error)
{
    struct dispatcher *dispatcher =
        calloc(1, sizeof *dispatcher + config->callees.count * sizeof(struct line *));
    if (!dispatcher)
        return FAIL_MEMORY_NULL(error);
    dispatcher->config = *config;
    dispatcher->commons = (struct line_commons){.run = config->run, .bell = &dispatcher->bell};
    dispatcher->deadline_ms = INT64_MAX;
    monitor_init(&dispatcher->monitor);
    if (set_up(dispatcher, error))
        return dispatcher;
    destroy(dispatcher);
    return NULL;
}

void dispatcher_wind_down(struct dispatcher *dispatcher, int64_t deadline_ms)
{
    monitor_enter(&dispatcher->monitor);
    bool has_thread = dispatcher->thread.started;
    dispatcher->is_winding_down = true;
    dispatcher->has_wound_down |= !has_thread;
    dispatcher->deadline_ms = MIN(dispatcher->deadline_ms, deadline_ms);
    monitor_leave(&dispatcher->monitor);
    bell_ring(has_thread ? &dispatcher->bell : dispatcher->config.bell);
}

void dispatcher_stop(struct dispatcher *dispatcher)
{
    if (!dispatcher)
        return;
    monitor_enter(&dispatcher->monitor);
    bool has_begun = dispatcher->is_winding_down;
    monitor_leave(&dispatcher->monitor);
    if (!has_begun)
        dispatcher_wind_down(dispatcher, clock_steady_ms());
    thread_join(&dispatcher->thread);
    destroy(dispatcher);
}

static struct pending_call *copy_call(const struct callee *callee, struct address address,
                                      const struct call_record *record)
{
    struct pending_call header = {
        .callee = callee,
        .id = record->id,
        .address = address,
        .request = record->request,
        .may_have_run = record->state == CALL_STARTED || record->state == CALL_LOST,
    };
    struct pending_call *call = malloc(pending_call_bytes(&header));
    if (!call)
        return NULL;
    char *request = (char *)(call + 1);
    char *key = request + record->request.size + 1;
    copy_bytes(request, record->request.data, record->request.size);
    request[record->request.size] = '\0';
    copy_bytes(key, address.key.data, address.key.size);
    *call = header;
    call->request.data = request;
    call->address.key.data = key;
    return call;
}

static bool start_threads(struct dispatcher *dispatcher, struct error *error)
{
    return dispatcher->thread.started || dispatcher->is_winding_down ||
           (journal_writer_start(dispatcher->journal, error) &&
            thread_start(&dispatcher->thread, THREAD_STACK_BYTES, dispatch, dispatcher, error));
}

/* Gives whether the thread has to be woken for it. */
static bool route_call(struct dispatcher *dispatcher, struct pending_call *call)
{
    struct input_id input = call->id.input;
    bool is_held =
        input.run == dispatcher->config.run && input.number >= dispatcher->released_below;
    bool is_first = !is_held && !dispatcher->released.first;
    call_queue_push(is_held ? &dispatcher->held : &dispatcher->released, call);
    dispatcher->held_count += is_held;
    return is_first;
}

bool dispatcher_submit(struct dispatcher *dispatcher, const struct callee *callee,
                       struct address address, const struct call_record *call, struct error *error)
{
    struct callee_list callees = dispatcher->config.callees;
    assert(callee >= callees.all && callee < callees.all + callees.count);
    struct pending_call *copy = copy_call(callee, address, call);
    if (!copy)
        return FAIL_MEMORY(error);
    bool must_wake = false;
    monitor_enter(&dispatcher->monitor);
    bool ok = start_threads(dispatcher, error);
    if (ok) {
        dispatcher->unfinished++;
        dispatcher->request_bytes += pending_call_bytes(copy);
        must_wake = route_call(dispatcher, copy);
    } else {
        free(copy);
    }
    monitor_leave(&dispatcher->monitor);
    if (must_wake)
        bell_ring(&dispatcher->bell);
    return ok;
}

void dispatcher_release(struct dispatcher *dispatcher, uint64_t number)
{
    bool must_wake = false;
    monitor_enter(&dispatcher->monitor);
    struct call_queue held = dispatcher->held;
    dispatcher->held = (struct call_queue){0};
    dispatcher->held_count = 0;
    dispatcher->released_below = MAX(dispatcher->released_below, number);
    while (held.first)
        must_wake |= route_call(dispatcher, call_queue_pop(&held));
    monitor_leave(&dispatcher->monitor);
    if (must_wake)
        bell_ring(&dispatcher->bell);
}

bool dispatcher_retire_journal(struct dispatcher *dispatcher, uint64_t position,
                               struct error *error)
{
    return journal_writer_retire(dispatcher->journal, position, error);
}

void dispatcher_take(struct dispatcher *dispatcher, struct buffer *notes, uint64_t *position)
{
    size_t endings = journal_writer_take(dispatcher->journal, notes, position);
    monitor_enter(&dispatcher->monitor);
    dispatcher->unfinished -= endings;
    monitor_leave(&dispatcher->monitor);
    if (notes->size > dispatcher->config.untaken_max_bytes)
        bell_ring(&dispatcher->bell);
}

void dispatcher_describe(struct dispatcher *dispatcher, struct dispatcher_health *health)
{
    monitor_enter(&dispatcher->monitor);
    health->unfinished = dispatcher->unfinished;
    health->in_flight = dispatcher->in_flight;
    health->held = dispatcher->held_count;
    health->request_bytes = dispatcher->request_bytes;
    health->has_wound_down = dispatcher->has_wound_down;
    health->trouble = dispatcher->trouble;
    monitor_leave(&dispatcher->monitor);
    /* Second, so that whoever sees the end of the winding down sees its notes too. */
    struct journal_progress journal =
        journal_writer_progress(dispatcher->journal, &health->journal);
    health->has_notes = journal.has_notes;
    health->journal_writing_since_ms = journal.writing_since_ms;
}
