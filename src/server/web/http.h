/* One thread that speaks HTTP with a bounded number of clients, each for a bounded time. */
#pragma once

#include "base/error.h"

#include <microhttpd.h>

struct http;

/* Is called once a request's head is there, and must queue a response without waiting for anything.
 * That closes the connection, so no body is read. */
typedef enum MHD_Result http_answer(void *context, struct MHD_Connection *connection,
                                    const char *method, const char *path);

/* Takes over the listener, even if it fails. */
MUST_CHECK struct http *http_start(int listener, http_answer *answer, void *context,
                                   struct error *error);
/* Does nothing for NULL. */
void http_stop(struct http *http);
