#include "base/tcp.h"

#include "base/socket.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define BACKLOG 128
#define PORT_DIGITS 5

static bool is_bracketed(struct slice host)
{
    return host.size > 2 && host.data[0] == '[' && host.data[host.size - 1] == ']';
}

/* Without the brackets. False if it does not fit. */
static bool copy_bare(struct slice host, char *bare, size_t room)
{
    if (is_bracketed(host))
        host = (struct slice){host.data + 1, host.size - 2};
    return (size_t)snprintf(bare, room, "%.*s", SLICE_ARGS(host)) < room;
}

static bool is_loopback_v4(struct in_addr address)
{
    return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool host_is_loopback(struct slice host)
{
    char bare[INET6_ADDRSTRLEN];
    struct in_addr v4;
    struct in6_addr v6;
    if (!copy_bare(host, bare, sizeof bare))
        return false;
    if (is_bracketed(host))
        return inet_pton(AF_INET6, bare, &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6);
    return strcasecmp(bare, "localhost") == 0 ||
           (inet_pton(AF_INET, bare, &v4) == 1 && is_loopback_v4(v4));
}

bool tcp_endpoint_is_loopback(const struct tcp_endpoint *endpoint)
{
    const void *address = &endpoint->address;
    return endpoint->address.ss_family == AF_INET
               ? is_loopback_v4(((const struct sockaddr_in *)address)->sin_addr)
               : IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

static bool resolve(struct tcp_endpoint *endpoint, const char *port, struct error *error)
{
    struct slice host = slice_of(endpoint->host);
    /* Every client takes localhost for 127.0.0.1, while some never try ::1. */
    bool is_localhost = strcasecmp(endpoint->host, "localhost") == 0;
    char bare[sizeof endpoint->host];
    copy_bare(is_localhost ? slice_of("127.0.0.1") : host, bare, sizeof bare);
    struct addrinfo wanted = {
        .ai_flags = AI_NUMERICSERV | (is_bracketed(host) ? AI_NUMERICHOST : 0),
        .ai_socktype = SOCK_STREAM,
    };
    struct addrinfo *found;
    int code = getaddrinfo(bare, port, &wanted, &found);
    if (code != 0) {
        error_set(error, ERROR_INVALID, "cannot listen on \"%s\": %s", excerpt_of(host).text,
                  gai_strerror(code));
        return FAIL_HINT(error, "give an address of this machine, or only a port");
    }
    memcpy(&endpoint->address, found->ai_addr, found->ai_addrlen);
    endpoint->address_size = found->ai_addrlen;
    freeaddrinfo(found);
    return true;
}

bool tcp_endpoint_parse(const char *text, struct tcp_endpoint *endpoint, struct error *error)
{
    const char *colon = strrchr(text, ':');
    const char *port = colon ? colon + 1 : text;
    struct slice host = colon && colon > text ? (struct slice){text, (size_t)(colon - text)}
                                              : slice_of("127.0.0.1");
    size_t digits = strspn(port, "0123456789");
    *endpoint = (struct tcp_endpoint){.port = (unsigned)strtoul(port, NULL, 10)};
    if (!digits || digits > PORT_DIGITS || port[digits] || endpoint->port > UINT16_MAX ||
        host.size >= sizeof endpoint->host ||
        (memchr(host.data, ':', host.size) && !is_bracketed(host))) {
        error_set(error, ERROR_INVALID, "\"%s\" is not an address to listen on",
                  excerpt_of(slice_of(text)).text);
        return FAIL_HINT(error, "give PORT or HOST:PORT, such as 8080, 0.0.0.0:8080 or [::1]:8080");
    }
    memcpy(endpoint->host, host.data, host.size);
    return resolve(endpoint, port, error);
}

static bool fail_to_listen(const struct tcp_endpoint *endpoint, struct error *error)
{
    error_set_system(error, "cannot listen on %s:%u", endpoint->host, endpoint->port);
    if (error->system_code == EADDRNOTAVAIL)
        return FAIL_HINT(error, "give an address of this machine, or only a port");
    if (error->system_code == EADDRINUSE || error->system_code == EACCES)
        return FAIL_HINT(error, "choose another port, or 0 for any that is free");
    return false;
}

bool tcp_listen(struct tcp_endpoint *endpoint, int *listener, struct error *error)
{
    void *address = &endpoint->address;
    int family = endpoint->address.ss_family;
    int on = 1;
    *listener = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* A restart must not wait for the last run's connections to be forgotten. */
    if (*listener < 0 || setsockopt(*listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(*listener, address, endpoint->address_size) != 0 || listen(*listener, BACKLOG) != 0 ||
        getsockname(*listener, address, &endpoint->address_size) != 0) {
        fail_to_listen(endpoint, error);
        socket_close(listener);
        return false;
    }
    endpoint->port = ntohs(family == AF_INET ? ((struct sockaddr_in *)address)->sin_port
                                             : ((struct sockaddr_in6 *)address)->sin6_port);
    return true;
}
