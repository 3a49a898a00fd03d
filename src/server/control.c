#include "server/control.h"

#include "base/bell.h"
#include "base/clock.h"
#include "base/socket.h"
#include "engine/backup.h"
#include "engine/query.h"
#include "engine/status.h"
#include "engine/verify.h"
#include "server/protocol.h"

#include <stdlib.h>

#define MAX_CONNECTIONS 32
/* Queries can be slow, and must leave room for status. Those over the limit are told to retry. */
#define MAX_QUERIES 8
#define REQUEST_PATIENCE_MS 5000
#define STOP_PATIENCE_MS 3000
#define ACCEPT_PAUSE_MS 10
#define ROWS_FRAME_BYTES (64 * KIB)

struct connection {
    struct control *control;
    struct thread thread;
    int socket; /* -1 in a free slot */
    atomic_bool is_done;
    struct buffer request, frame;
};

struct control {
    struct observer *observer;
    struct thread thread;
    struct bell bell;
    int listener;
    atomic_bool is_stopping;
    atomic_size_t queries;
    struct connection connections[MAX_CONNECTIONS];
};

static bool is_cut(void *context)
{
    return socket_is_cut(((struct connection *)context)->socket);
}

static bool send_rows(struct connection *connection, struct query *query, struct error *error)
{
    struct buffer *frame = &connection->frame;
    frame_of_columns(frame, query_schema(query));
    TRY(frame_send(connection->socket, frame, error));
    for (bool at_end = false; !at_end;) {
        frame_begin(frame, FRAME_ROWS);
        while (!at_end && frame->size < ROWS_FRAME_BYTES && !frame->failed) {
            struct slice row;
            TRY(query_next(query, &row, error));
            at_end = !row.data;
            if (row.data)
                buffer_put_sized(frame, row);
        }
        TRY(frame_send(connection->socket, frame, error));
    }
    frame_begin(frame, FRAME_END);
    return true;
}

static bool answer_query(struct connection *connection, struct error *error)
{
    struct control *control = connection->control;
    const char *request = buffer_string(&connection->request);
    bool ok = request || FAIL_MEMORY(error);
    if (control->queries++ >= MAX_QUERIES)
        ok = FAIL(error, ERROR_BUSY, "the pipeline is answering %d queries already", MAX_QUERIES);
    struct query *query =
        ok ? query_open(control->observer, request + 1, is_cut, connection, error) : NULL;
    ok = query && send_rows(connection, query, error);
    query_close(query);
    control->queries--;
    return ok;
}

static bool send_piece(void *context, struct slice piece, struct error *error)
{
    struct connection *connection = context;
    frame_begin(&connection->frame, FRAME_PIECE);
    buffer_put_slice(&connection->frame, piece);
    return frame_send(connection->socket, &connection->frame, error);
}

static bool answer_backup(struct connection *connection, struct error *error)
{
    TRY(backup_send(connection->control->observer, send_piece, connection, error));
    frame_begin(&connection->frame, FRAME_END);
    return true;
}

/* Leaves the last frame to be sent. */
static bool answer(struct connection *connection, struct error *error)
{
    struct observer *observer = connection->control->observer;
    enum frame_kind kind;
    TRY(frame_receive(connection->socket, CONTROL_REQUEST_MAX_BYTES,
                      clock_steady_ms() + REQUEST_PATIENCE_MS, &kind, &connection->request, error));
    if (!connection->request.size || connection->request.data[0] != PROTOCOL_VERSION)
        return fail_garbled(error);
    frame_begin(&connection->frame, FRAME_TEXT);
    switch (kind) {
    case FRAME_STATUS:
        return status_describe(observer, &connection->frame, error);
    case FRAME_VERIFY:
        return verify_state(observer, &connection->frame, error);
    case FRAME_QUERY:
        return answer_query(connection, error);
    case FRAME_BACKUP:
        return answer_backup(connection, error);
    default:
        return fail_garbled(error);
    }
}

static void *serve(void *argument)
{
    struct connection *connection = argument;
    struct error error;
    if (!answer(connection, &error))
        frame_of_error(&connection->frame, &error);
    /* If this fails, the client has gone, or will see that the connection has. */
    (void)!frame_send(connection->socket, &connection->frame, &error);
    buffer_free(&connection->request);
    buffer_free(&connection->frame);
    connection->is_done = true;
    bell_ring(&connection->control->bell);
    return NULL;
}

/* Frees the slots of finished connections. Returns a free slot, if there is one. */
static struct connection *reap(struct control *control, size_t *busy)
{
    struct connection *free_slot = NULL;
    *busy = 0;
    for (size_t i = 0; i < MAX_CONNECTIONS; i++) {
        struct connection *connection = &control->connections[i];
        if (connection->is_done) {
            thread_join(&connection->thread);
            socket_close(&connection->socket);
            connection->is_done = false;
        }
        free_slot = connection->socket < 0 ? connection : free_slot;
        *busy += connection->socket >= 0;
    }
    return free_slot;
}

static void *listen_for_clients(void *argument)
{
    struct control *control = argument;
    struct error error;
    while (!control->is_stopping) {
        size_t busy;
        struct connection *slot = reap(control, &busy);
        struct pollfd watched[2] = {[1] = {.fd = control->listener, .events = POLLIN}};
        bool ok = bell_wait(&control->bell, watched, slot ? 2 : 1, INT64_MAX, &error);
        if (ok && slot && watched[1].revents) {
            slot->socket = socket_accept(control->listener);
            ok = slot->socket >= 0 &&
                 thread_start(&slot->thread, THREAD_STACK_BYTES, serve, slot, &error);
            if (!ok)
                socket_close(&slot->socket);
        }
        /* Descriptors or threads have run out. A client that was turned away tries again. */
        if (!ok)
            clock_sleep_ms(ACCEPT_PAUSE_MS);
    }
    return NULL;
}

struct control *control_start(struct observer *observer, struct error *error)
{
    struct control *control = calloc(1, sizeof *control);
    if (!control)
        return FAIL_MEMORY_NULL(error);
    control->observer = observer;
    control->listener = -1;
    for (size_t i = 0; i < MAX_CONNECTIONS; i++) {
        control->connections[i].control = control;
        control->connections[i].socket = -1;
    }
    if (bell_open(&control->bell, error) &&
        socket_listen(observer->directory, CONTROL_SOCKET_NAME, &control->listener, error) &&
        thread_start(&control->thread, THREAD_STACK_BYTES, listen_for_clients, control, error))
        return control;
    control_stop(control);
    return NULL;
}

void control_stop(struct control *control)
{
    if (!control)
        return;
    control->is_stopping = true;
    if (control->thread.started)
        bell_ring(&control->bell);
    thread_join(&control->thread);
    socket_close(&control->listener);

    /* A socket that stays behind refuses connections, just like none. */
    struct error ignored;
    struct path path = path_of("%s/" CONTROL_SOCKET_NAME, control->observer->directory);
    (void)!path_remove(path.text, &ignored);

    int64_t deadline_ms = clock_steady_ms() + STOP_PATIENCE_MS;
    size_t busy;
    struct pollfd watched;
    for (reap(control, &busy); busy && clock_steady_ms() < deadline_ms; reap(control, &busy)) {
        if (!bell_wait(&control->bell, &watched, 1, deadline_ms, &ignored))
            break;
    }
    for (size_t i = 0; i < MAX_CONNECTIONS; i++) {
        if (control->connections[i].socket >= 0)
            socket_interrupt(control->connections[i].socket);
    }
    for (size_t i = 0; i < MAX_CONNECTIONS; i++) {
        thread_join(&control->connections[i].thread);
        socket_close(&control->connections[i].socket);
    }
    bell_close(&control->bell);
    free(control);
}
