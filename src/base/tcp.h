/* Where a server listens for TCP connections. */
#pragma once

#include "base/error.h"

#include <sys/socket.h>

struct tcp_endpoint {
    char host[256]; /* as a URL spells it */
    unsigned port;
    struct sockaddr_storage address;
    socklen_t address_size;
};

/* The text is PORT, which means 127.0.0.1, or HOST:PORT. An IPv6 host is in brackets. */
MUST_CHECK bool tcp_endpoint_parse(const char *text, struct tcp_endpoint *endpoint,
                                   struct error *error);
bool tcp_endpoint_is_loopback(const struct tcp_endpoint *endpoint);
/* Whether it is "localhost", or a loopback address as a URL spells it. Looks nothing up. */
bool host_is_loopback(struct slice host);

/* Gives a socket that does not block, which the caller must withhold from forks (see forks.h). If
 * the port was 0, sets it to the one that was taken. */
MUST_CHECK bool tcp_listen(struct tcp_endpoint *endpoint, int *listener, struct error *error);
