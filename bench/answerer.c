/* An HTTP/1.1 server on loopback that counts calls. It prints its port, and serves until killed.
 *
 *   POST, with a number N in the body   is a call, and gets 3 N + 1.
 *   GET                                 gets the number of calls, and the CLOCK_MONOTONIC
 *                                       nanoseconds at which the latest came.
 *
 * Anything unexpected ends it, so that a benchmark cannot pass over a fault.
 */
#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_DESCRIPTORS = 1024,
    MAX_REQUEST = 2048,
    MAX_EVENTS = 256
};

struct connection {
    size_t size;
    char request[MAX_REQUEST + 1];
};

struct server {
    int listener, poller;
    int64_t calls, latest_call_ns;
    struct connection connections[MAX_DESCRIPTORS];
};

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "answerer: cannot %s\n", what);
        _exit(1);
    }
}

static void watch(struct server *server, int descriptor)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = descriptor};
    require(epoll_ctl(server->poller, EPOLL_CTL_ADD, descriptor, &event) == 0, "watch a socket");
}

static int listen_on_loopback(struct server *server)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    server->poller = epoll_create1(0);
    server->listener = socket(AF_INET, SOCK_STREAM, 0);
    require(server->poller >= 0 && server->listener >= 0 &&
                bind(server->listener, (struct sockaddr *)&address, size) == 0 &&
                listen(server->listener, MAX_DESCRIPTORS) == 0 &&
                getsockname(server->listener, (struct sockaddr *)&address, &size) == 0,
            "listen");
    watch(server, server->listener);
    return ntohs(address.sin_port);
}

static void accept_connection(struct server *server)
{
    int client = accept(server->listener, NULL, NULL), on = 1;
    require(client >= 0 && client < MAX_DESCRIPTORS &&
                setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0,
            "take another connection");
    server->connections[client].size = 0;
    watch(server, client);
}

/* NULL until all of the request has come. */
static const char *body_of(const struct connection *connection)
{
    static const char length_header[] = "\r\ncontent-length:";
    const char *end = strstr(connection->request, "\r\n\r\n");
    if (!end)
        return NULL;
    const char *header = strcasestr(connection->request, length_header), *body = end + 4;
    size_t length = header ? strtoul(header + strlen(length_header), NULL, 10) : 0;
    require(strlen(body) <= length, "take chunks or pipelined requests");
    return strlen(body) == length ? body : NULL;
}

static int64_t take_call(struct server *server, const char *body)
{
    struct timespec now;
    require(clock_gettime(CLOCK_MONOTONIC, &now) == 0, "read the clock");
    server->calls++;
    server->latest_call_ns = now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
    const char *digits = strpbrk(body, "0123456789");
    require(digits != NULL, "find a number in a call");
    return (int64_t)(3 * strtoull(digits, NULL, 10) + 1);
}

/* False if the client has gone. */
static bool serve(struct server *server, int client)
{
    struct connection *connection = &server->connections[client];
    require(connection->size < MAX_REQUEST, "take so long a request");
    ssize_t got =
        read(client, connection->request + connection->size, MAX_REQUEST - connection->size);
    if (got <= 0)
        return false;
    connection->size += (size_t)got;
    connection->request[connection->size] = '\0';
    const char *body = body_of(connection);
    if (!body)
        return true;
    connection->size = 0;

    char answer[64], reply[256];
    if (strncmp(connection->request, "POST ", 5) == 0)
        snprintf(answer, sizeof answer, "%" PRId64, take_call(server, body));
    else
        snprintf(answer, sizeof answer, "[%" PRId64 ",%" PRId64 "]", server->calls,
                 server->latest_call_ns);
    int size = snprintf(reply, sizeof reply,
                        "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"
                        "Content-Length: %zu\r\n\r\n%s",
                        strlen(answer), answer);
    return send(client, reply, (size_t)size, MSG_NOSIGNAL) == size;
}

int main(void)
{
    static struct server server;
    require(printf("%d\n", listen_on_loopback(&server)) > 0 && fflush(stdout) == 0, "print");
    for (;;) {
        struct epoll_event events[MAX_EVENTS];
        int count = epoll_wait(server.poller, events, MAX_EVENTS, -1);
        require(count >= 0 || errno == EINTR, "wait");
        for (int i = 0; i < count; i++) {
            int descriptor = events[i].data.fd;
            if (descriptor == server.listener)
                accept_connection(&server);
            else if (!serve(&server, descriptor))
                require(close(descriptor) == 0, "close a connection");
        }
    }
}
