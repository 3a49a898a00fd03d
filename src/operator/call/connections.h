/* Drives libcurl's transfers, and the connections that it keeps alive, from one thread. */
#pragma once

#include "base/buffer.h"

#include <curl/curl.h>

/* A zeroed set is closed. An open one must not move. */
struct connections {
    CURLM *multi;
    int events;        /* readable when a transfer can go on */
    int64_t due_ms;    /* when connections_advance is due even so */
    struct buffer all; /* the open connections */
    bool is_open;
};

MUST_CHECK bool connections_open(struct connections *connections, size_t most_kept,
                                 struct error *error);
void connections_close(struct connections *connections);

/* Every transfer needs this once. */
MUST_CHECK bool connections_adopt(struct connections *connections, CURL *transfer);
/* Does what can be done without waiting. After a failure, all transfers must be removed. */
MUST_CHECK bool connections_advance(struct connections *connections, struct error *error);
/* Ask before each request: whether the other end has begun to close the connection with this local
 * port. libcurl looks too, but version 7 takes TLS's parting message for a sign of life. */
bool connections_has_hung_up(struct connections *connections, int local_port);
