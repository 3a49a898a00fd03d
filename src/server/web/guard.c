#include "server/web/guard.h"

#include "value/bytea.h"
#include "value/text.h"

#include <strings.h>

#define TOKEN_MIN_BYTES 16
#define TOKEN_MAX_BYTES 512
#define TOKEN_HINT "set PAWL_LISTEN_TOKEN to a secret, such as one from `openssl rand -hex 16`"

static void digest_of(struct slice text, uint8_t digest[SHA256_DIGEST_LENGTH])
{
    SHA2_CTX context;
    SHA256Init(&context);
    SHA256Update(&context, (const uint8_t *)text.data, text.size);
    SHA256Final(digest, &context);
}

static bool fits_header(struct slice token)
{
    bool fits = token.size >= TOKEN_MIN_BYTES && token.size <= TOKEN_MAX_BYTES;
    for (size_t i = 0; fits && i < token.size; i++)
        fits = token.data[i] > ' ' && token.data[i] <= '~';
    return fits;
}

bool guard_init(struct guard *guard, const struct tcp_endpoint *endpoint, const char *token,
                struct error *error)
{
    *guard = (struct guard){.endpoint = endpoint};
    if (!token || !*token) {
        if (tcp_endpoint_is_loopback(endpoint))
            return true;
        error_set(error, ERROR_INVALID,
                  "listening on %s needs a token, since other machines could read the tables",
                  endpoint->host);
        return FAIL_HINT(error, TOKEN_HINT "; or give only a port, for this machine alone");
    }
    if (!fits_header(slice_of(token))) {
        error_set(error, ERROR_INVALID,
                  "the token to listen with must be %d to %d ASCII characters, without spaces",
                  TOKEN_MIN_BYTES, TOKEN_MAX_BYTES);
        return FAIL_HINT(error, TOKEN_HINT);
    }
    guard->has_token = true;
    digest_of(slice_of(token), guard->token_digest);
    return true;
}

/* A web site can point its own name at loopback, and so have a browser read from there. The browser
 * then sends that name. The port does not matter, and differs behind a tunnel. */
bool guard_knows_host(const struct guard *guard, const char *host)
{
    if (!host || !tcp_endpoint_is_loopback(guard->endpoint))
        return true;
    struct slice name = slice_of(host);
    const char *colon = strrchr(host, ':');
    if (colon && !colon[1 + strspn(colon + 1, "0123456789")])
        name = text_between(host, colon);
    return host_is_loopback(name) ||
           text_equal_ignoring_case(name, slice_of(guard->endpoint->host));
}

/* Compares digests in full, so the time that it takes tells nothing of the token or its length. */
static bool is_token(const struct guard *guard, struct slice offered)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    digest_of(offered, digest);
    volatile uint8_t difference = 0;
    for (size_t i = 0; i < sizeof digest; i++)
        difference |= digest[i] ^ guard->token_digest[i];
    return difference == 0;
}

static bool take_scheme(struct slice *authorization, const char *scheme)
{
    if (strncasecmp(authorization->data, scheme, strlen(scheme)) != 0)
        return false;
    *authorization = text_trim_spaces(text_after(*authorization, strlen(scheme)));
    return true;
}

static bool has_token_as_password(const struct guard *guard, struct slice credentials)
{
    struct buffer pair = {0};
    struct error garbled;
    bool is_read = bytea_decode_base64(credentials, &pair, &garbled) && !pair.failed;
    const char *colon = is_read ? text_find(buffer_slice(&pair), slice_of(":")) : NULL;
    bool has_token = colon && is_token(guard, text_between(colon + 1, pair.data + pair.size));
    buffer_free(&pair);
    return has_token;
}

bool guard_admits(const struct guard *guard, const char *authorization)
{
    if (!guard->has_token)
        return true;
    struct slice credentials = slice_of(authorization ? authorization : "");
    if (take_scheme(&credentials, "Bearer "))
        return is_token(guard, credentials);
    return take_scheme(&credentials, "Basic ") && has_token_as_password(guard, credentials);
}
