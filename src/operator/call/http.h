/* Runs one callee's errands over HTTP/1.1. An errand is sent at most once. One thread only. */
#pragma once

#include "operator/call/connections.h"
#include "operator/call/errand.h"

struct http_client;

MUST_CHECK struct http_client *http_client_create(const struct callee *callee,
                                                  struct connections *connections,
                                                  struct error *error);
/* All errands must have been collected. Does nothing for NULL. */
void http_client_destroy(struct http_client *client);

/* It goes out with the next connections_advance. */
MUST_CHECK bool http_send(struct http_client *client, struct errand *errand, struct error *error);
/* Hands the transfers that have ended to their clients. */
void http_conclude(struct connections *connections);
/* Ends all of the client's errands at once. */
void http_abandon(struct http_client *client, const char *reason);
struct errand_queue http_collect(struct http_client *client);
