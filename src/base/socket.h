/* Local stream sockets that only their owner can use. A closed socket is -1. */
#pragma once

#include "base/error.h"

/* Replaces whatever has that name in the folder. */
MUST_CHECK bool socket_listen(const char *folder, const char *name, int *listener,
                              struct error *error);
/* Gives -1 if nobody is waiting, or if it was another user. */
int socket_accept(int listener);
/* Gives -1, and no error, if nothing listens there. */
MUST_CHECK bool socket_connect(const char *folder, const char *name, int *connection,
                               struct error *error);

MUST_CHECK bool socket_send(int connection, struct slice bytes, struct error *error);
/* Fills all of `to`, unless the steady clock reaches the deadline first. */
MUST_CHECK bool socket_receive(int connection, void *to, size_t size, int64_t deadline_ms,
                               struct error *error);

/* Whether the other end has gone, or this one was interrupted. */
bool socket_is_cut(int connection);
/* Makes every call on the connection fail, now and later. Safe in any thread. */
void socket_interrupt(int connection);
void socket_close(int *socket);
