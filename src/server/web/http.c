/* libmicrohttpd times out only a client that is silent, so a few that drip bytes could keep all
 * others out. The loop here cuts those off, and the oldest whenever a new one needs the room. */
#include "server/web/http.h"

#include "base/bell.h"
#include "base/clock.h"
#include "base/forks.h"
#include "base/socket.h"
#include "base/thread.h"

#include <stdatomic.h>
#include <stdlib.h>

#define MAX_CLIENTS 64
/* Those that were cut off count for the library until its next turn. */
#define MAX_CONNECTIONS (2 * MAX_CLIENTS)
#define CLIENT_PATIENCE_MS 10000
/* Holds the request's head, and the response's. */
#define CONNECTION_BYTES (32 * KIB)
#define FAILURE_PAUSE_MS 10

struct client {
    struct MHD_Connection *connection;
    int64_t deadline_ms;
};

struct http {
    http_answer *answer;
    void *context;
    struct MHD_Daemon *daemon;
    struct thread thread;
    struct bell bell;
    atomic_bool is_stopping;
    struct client clients[MAX_CLIENTS]; /* oldest first */
    size_t client_count;
};

static void forget(struct http *http, size_t index)
{
    struct client *client = &http->clients[index];
    memmove(client, client + 1, (--http->client_count - index) * sizeof *client);
}

static void cut_off_oldest(struct http *http)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(http->clients[0].connection, MHD_CONNECTION_INFO_CONNECTION_FD);
    if (info)
        socket_interrupt(info->connect_fd);
    forget(http, 0);
}

static void note_connection(void *context, struct MHD_Connection *connection, void **own,
                            enum MHD_ConnectionNotificationCode event)
{
    (void)own;
    struct http *http = context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        if (http->client_count == MAX_CLIENTS)
            cut_off_oldest(http);
        http->clients[http->client_count++] =
            (struct client){connection, clock_steady_ms() + CLIENT_PATIENCE_MS};
        return;
    }
    for (size_t i = http->client_count; i-- > 0;) {
        if (http->clients[i].connection == connection)
            forget(http, i);
    }
}

static enum MHD_Result pass_request_on(void *context, struct MHD_Connection *connection,
                                       const char *path, const char *method, const char *version,
                                       const char *body, size_t *body_size, void **own)
{
    (void)version, (void)body, (void)body_size, (void)own;
    struct http *http = context;
    return http->answer(http->context, connection, method, path);
}

static int64_t next_turn_ms(const struct http *http)
{
    int64_t deadline_ms = http->client_count ? http->clients[0].deadline_ms : INT64_MAX;
    MHD_UNSIGNED_LONG_LONG wanted_ms;
    if (MHD_get_timeout(http->daemon, &wanted_ms) == MHD_NO)
        return deadline_ms;
    return MIN(deadline_ms, clock_steady_ms() + (int64_t)MIN(wanted_ms, CLIENT_PATIENCE_MS));
}

static void *serve(void *argument)
{
    struct http *http = argument;
    int events = MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    while (!http->is_stopping) {
        struct pollfd watched[2] = {[1] = {.fd = events, .events = POLLIN}};
        struct error passing;
        if (!bell_wait(&http->bell, watched, 2, next_turn_ms(http), &passing) ||
            MHD_run(http->daemon) == MHD_NO)
            clock_sleep_ms(FAILURE_PAUSE_MS);
        while (http->client_count && http->clients[0].deadline_ms <= clock_steady_ms())
            cut_off_oldest(http);
    }
    return NULL;
}

static bool start_daemon(struct http *http, int listener, struct error *error)
{
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, listener, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES, NULL},
        {MHD_OPTION_STRICT_FOR_CLIENT, 1, NULL},
        {MHD_OPTION_END, 0, NULL},
    };
    http->daemon = MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, pass_request_on, http,
                                    MHD_OPTION_ARRAY, options, MHD_OPTION_NOTIFY_CONNECTION,
                                    note_connection, http, MHD_OPTION_END);
    return http->daemon || FAIL_SYSTEM(error, "cannot start the HTTP server");
}

struct http *http_start(int listener, http_answer *answer, void *context, struct error *error)
{
    struct http *http = calloc(1, sizeof *http);
    if (!(http ? bell_open(&http->bell, error) : FAIL_MEMORY(error))) {
        socket_close(&listener);
        free(http);
        return NULL;
    }
    http->answer = answer;
    http->context = context;
    if (start_daemon(http, listener, error) && forks_withhold(listener, error) &&
        thread_start(&http->thread, THREAD_STACK_BYTES, serve, http, error))
        return http;
    http_stop(http);
    return NULL;
}

void http_stop(struct http *http)
{
    if (!http)
        return;
    http->is_stopping = true;
    bell_ring(&http->bell);
    thread_join(&http->thread);
    if (http->daemon) {
        /* It is taken back, because the library would close it without telling forks.h. */
        int listener = MHD_quiesce_daemon(http->daemon);
        MHD_stop_daemon(http->daemon);
        socket_close(&listener);
    }
    bell_close(&http->bell);
    free(http);
}
