#include "server/web/routes.h"

#include "base/clock.h"
#include "base/failpoint.h"

#include <inttypes.h>
#include <stdio.h>

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define JSON "application/json"
/* A look gives up on a busy pipeline after seconds, so only one that is itself stuck takes this. */
#define SILENCE_MAX_MS 30000
/* Recovery gives no status, and has at most a checkpoint's worth of work. */
#define RECOVERY_MAX_MS 600000

static const struct route {
    const char *path, *type;
} ROUTES[BULLETIN_COUNT] = {
    [BULLETIN_PAGE] = {"/", "text/html; charset=utf-8"},
    [BULLETIN_STATUS] = {"/status", JSON},
    [BULLETIN_METRICS] = {"/metrics", "text/plain; version=0.0.4; charset=utf-8"},
    [BULLETIN_HEALTH] = {"/healthz", PLAIN_TEXT},
    [BULLETIN_LIVE] = {"/page/live", JSON},
    [BULLETIN_PREVIEWS] = {"/page/previews", JSON},
};

struct header {
    const char *name, *value;
};

static const struct header COMMON_HEADERS[] = {
    {"Cache-Control", "no-store"},
    {"Connection", "close"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Referrer-Policy", "no-referrer"},
    {"X-Content-Type-Options", "nosniff"},
    {0},
};

static bool add_headers(struct MHD_Response *response, const struct header *headers)
{
    for (; headers->name; headers++)
        TRY(MHD_add_response_header(response, headers->name, headers->value) == MHD_YES);
    return true;
}

/* Takes over the response. If memory runs out, the connection is just closed. */
static enum MHD_Result respond(struct MHD_Connection *connection, unsigned code,
                               struct MHD_Response *response, const struct header *headers)
{
    if (!response)
        return MHD_NO;
    enum MHD_Result result = add_headers(response, COMMON_HEADERS) && add_headers(response, headers)
                                 ? MHD_queue_response(connection, code, response)
                                 : MHD_NO;
    MHD_destroy_response(response);
    return result;
}

/* The reason never quotes the request. */
static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned code, const char *reason,
                              struct header extra)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(reason), (void *)reason, MHD_RESPMEM_PERSISTENT);
    return respond(connection, code, response,
                   (const struct header[]){{"Content-Type", PLAIN_TEXT}, extra, {0}});
}

static void release(void *bulletin)
{
    bulletin_release(bulletin);
}

static bool has_passed(int64_t since_ms, int64_t duration_ms)
{
    struct error impatience;
    return since_ms && (clock_steady_ms() - since_ms >= duration_ms ||
                        !failpoint("health_is_fresh", &impatience));
}

/* What to say in place of a verdict on health that is too old, or NULL. */
static const char *outdated(const struct bulletin *health)
{
    if (has_passed(health->taken_ms, SILENCE_MAX_MS))
        return "stalled\nthe pipeline has stopped giving its status\n";
    if (has_passed(health->recovering_since_ms, RECOVERY_MAX_MS))
        return "stalled\nrecovery has taken over ten minutes\n";
    return NULL;
}

static enum MHD_Result send_bulletin(const struct routes *routes, struct MHD_Connection *connection,
                                     enum bulletin_kind kind)
{
    struct bulletin *bulletin = board_take(routes->board, kind);
    int64_t age_ms = bulletin->taken_ms ? clock_steady_ms() - bulletin->taken_ms : 0;
    const char *alarm = kind == BULLETIN_HEALTH ? outdated(bulletin) : NULL;
    if (alarm) {
        bulletin_release(bulletin);
        return refuse(connection, MHD_HTTP_SERVICE_UNAVAILABLE, alarm, (struct header){0});
    }
    char age[24];
    snprintf(age, sizeof age, "%" PRId64, age_ms / 1000);
    const struct header headers[] = {
        {"Content-Type", ROUTES[kind].type},
        {"Content-Security-Policy", routes->page_policy.data},
        {"Age", age},
        {0},
    };
    unsigned code = bulletin->is_alarm ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_OK;
    struct MHD_Response *response = MHD_create_response_from_buffer_with_free_callback_cls(
        bulletin->text.size, bulletin->text.data, release, bulletin);
    if (!response)
        bulletin_release(bulletin);
    return respond(connection, code, response, headers);
}

static const char *header_of(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

enum MHD_Result routes_answer(void *context, struct MHD_Connection *connection, const char *method,
                              const char *path)
{
    const struct routes *routes = context;
    if (!guard_knows_host(&routes->guard, header_of(connection, "Host")))
        return refuse(connection, MHD_HTTP_FORBIDDEN,
                      "the Host header must be localhost or a loopback address\n",
                      (struct header){0});
    if (!guard_admits(&routes->guard, header_of(connection, "Authorization")))
        return refuse(connection, MHD_HTTP_UNAUTHORIZED,
                      "give the token as a bearer token, or as the password with any user name\n",
                      (struct header){"WWW-Authenticate", "Basic realm=\"pawl\""});
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "everything here is read-only\n",
                      (struct header){"Allow", "GET, HEAD"});
    for (enum bulletin_kind kind = 0; kind < BULLETIN_COUNT; kind++) {
        if (strcmp(path, ROUTES[kind].path) == 0)
            return send_bulletin(routes, connection, kind);
    }
    return refuse(connection, MHD_HTTP_NOT_FOUND, "there are /, /status, /metrics and /healthz\n",
                  (struct header){0});
}
