#include "operator/call/connections.h"

#include "base/clock.h"

#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#define EVENTS_AT_ONCE 256

struct connection {
    int socket;
    int local_port; /* 0 until it is looked up */
    bool is_used;
};

static int watch_socket(CURL *transfer, curl_socket_t socket, int what, void *context, void *mark)
{
    (void)transfer;
    struct connections *connections = context;
    struct epoll_event event = {
        .events = (what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0),
        .data.fd = socket,
    };
    /* A transfer whose socket cannot be watched times out. Reporting it would end all others. */
    if (what == CURL_POLL_REMOVE)
        (void)epoll_ctl(connections->events, EPOLL_CTL_DEL, socket, NULL);
    else if (!mark || epoll_ctl(connections->events, EPOLL_CTL_MOD, socket, &event) != 0)
        if (epoll_ctl(connections->events, EPOLL_CTL_ADD, socket, &event) == 0)
            (void)curl_multi_assign(connections->multi, socket, connections);
    return 0;
}

static int set_timer(CURLM *multi, long timeout_ms, void *context)
{
    (void)multi;
    struct connections *connections = context;
    connections->due_ms = timeout_ms < 0 ? INT64_MAX : clock_steady_ms() + timeout_ms;
    return 0;
}

static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)purpose;
    struct connections *connections = context;
    struct connection opened = {0};
    if (!buffer_reserve(&connections->all, sizeof opened))
        return CURL_SOCKET_BAD;
    opened.socket = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    if (opened.socket < 0)
        return CURL_SOCKET_BAD;
    buffer_append(&connections->all, &opened, sizeof opened);
    return opened.socket;
}

static int close_socket(void *context, curl_socket_t socket)
{
    struct connections *connections = context;
    struct connection *all = BUFFER_ITEMS(&connections->all, struct connection);
    size_t count = BUFFER_COUNT(&connections->all, struct connection);
    for (size_t i = 0; i < count; i++) {
        if (all[i].socket == socket) {
            all[i] = all[count - 1];
            connections->all.size -= sizeof *all;
            break;
        }
    }
    return close(socket);
}

static bool open_multi(struct connections *connections, size_t most_kept)
{
    CURLM *multi = connections->multi = curl_multi_init();
    return multi && !curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, watch_socket) &&
           !curl_multi_setopt(multi, CURLMOPT_SOCKETDATA, connections) &&
           !curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_timer) &&
           !curl_multi_setopt(multi, CURLMOPT_TIMERDATA, connections) &&
           !curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, (long)most_kept);
}

bool connections_open(struct connections *connections, size_t most_kept, struct error *error)
{
    CURLcode code = curl_global_init(CURL_GLOBAL_DEFAULT);
    if (code != CURLE_OK)
        return FAIL(error, ERROR_IO, "cannot start libcurl: %s", curl_easy_strerror(code));
    *connections = (struct connections){
        .events = epoll_create1(EPOLL_CLOEXEC), .due_ms = INT64_MAX, .is_open = true};
    bool ok = connections->events >= 0 || FAIL_SYSTEM(error, "cannot watch connections");
    ok = ok && (open_multi(connections, most_kept) || FAIL_MEMORY(error));
    if (!ok)
        connections_close(connections);
    return ok;
}

void connections_close(struct connections *connections)
{
    if (!connections->is_open)
        return;
    if (connections->multi)
        (void)curl_multi_cleanup(connections->multi);
    if (connections->events >= 0)
        close(connections->events);
    buffer_free(&connections->all);
    curl_global_cleanup();
    *connections = (struct connections){0};
}

bool connections_adopt(struct connections *connections, CURL *transfer)
{
    return !curl_easy_setopt(transfer, CURLOPT_OPENSOCKETFUNCTION, open_socket) &&
           !curl_easy_setopt(transfer, CURLOPT_OPENSOCKETDATA, connections) &&
           !curl_easy_setopt(transfer, CURLOPT_CLOSESOCKETFUNCTION, close_socket) &&
           !curl_easy_setopt(transfer, CURLOPT_CLOSESOCKETDATA, connections);
}

static bool act(struct connections *connections, curl_socket_t socket, uint32_t events,
                struct error *error)
{
    int running;
    int what = (events & (EPOLLIN | EPOLLHUP | EPOLLERR) ? CURL_CSELECT_IN : 0) |
               (events & EPOLLOUT ? CURL_CSELECT_OUT : 0);
    CURLMcode code = curl_multi_socket_action(connections->multi, socket, what, &running);
    return code == CURLM_OK ||
           FAIL(error, ERROR_IO, "libcurl failed: %s", curl_multi_strerror(code));
}

bool connections_advance(struct connections *connections, struct error *error)
{
    if (connections->due_ms <= clock_steady_ms()) {
        TRY(act(connections, CURL_SOCKET_TIMEOUT, 0, error));
        /* Woken a fraction of a millisecond early, libcurl would not set its timer again. */
        long timeout_ms;
        if (curl_multi_timeout(connections->multi, &timeout_ms) == CURLM_OK)
            set_timer(connections->multi, timeout_ms, connections);
    }
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(connections->events, events, EVENTS_AT_ONCE, 0);
    if (count < 0)
        return errno == EINTR || FAIL_SYSTEM(error, "cannot watch connections");
    for (int i = 0; i < count; i++)
        TRY(act(connections, events[i].data.fd, events[i].events, error));
    return true;
}

static int local_port_of(int socket)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {.v6 = {0}};
    socklen_t size = sizeof address;
    if (getsockname(socket, &address.any, &size) != 0)
        return 0;
    return ntohs(address.any.sa_family == AF_INET6 ? address.v6.sin6_port : address.v4.sin_port);
}

/* libcurl tells only the port of the connection that it has chosen. */
bool connections_has_hung_up(struct connections *connections, int local_port)
{
    struct connection *all = BUFFER_ITEMS(&connections->all, struct connection);
    for (size_t i = 0; i < BUFFER_COUNT(&connections->all, struct connection); i++) {
        if (!all[i].local_port)
            all[i].local_port = local_port_of(all[i].socket);
        if (all[i].local_port != local_port)
            continue;
        /* Between requests, a server speaks only to part. A new one may have TLS tickets unread. */
        struct pollfd watched = {all[i].socket, POLLRDHUP | (all[i].is_used ? POLLIN : 0), 0};
        all[i].is_used = true;
        if (poll(&watched, 1, 0) > 0)
            return true;
    }
    return false;
}
