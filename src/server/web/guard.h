/* Who may be answered. */
#pragma once

#include "base/tcp.h"

#include <sha2.h>

struct guard {
    const struct tcp_endpoint *endpoint;
    bool has_token;
    uint8_t token_digest[SHA256_DIGEST_LENGTH]; /* the token itself is not kept */
};

/* The token may be NULL or empty on loopback. The endpoint must outlive the guard. */
MUST_CHECK bool guard_init(struct guard *guard, const struct tcp_endpoint *endpoint,
                           const char *token, struct error *error);

/* These take the value of a Host and of an Authorization header, or NULL for none. */
bool guard_knows_host(const struct guard *guard, const char *host);
bool guard_admits(const struct guard *guard, const char *authorization);
