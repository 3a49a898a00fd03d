#include "operator/call/http.h"

#include "operator/call/endpoint.h"

#include <stdlib.h>

#define KEY_HEADER "Idempotency-Key: "

/* A handle of libcurl's that is set up for one endpoint, and used again and again. */
struct transfer {
    CURL *handle;
    struct http_client *client;
    struct route *route;
    struct transfer *next, *next_idle;
    struct curl_slist headers; /* the key, and then the endpoint's */
    char key_header[sizeof KEY_HEADER + sizeof(struct uuid_text)];

    struct errand *errand; /* NULL while idle */
    bool may_have_sent, met_hangup, is_fresh, is_too_large;
};

struct route {
    struct endpoint endpoint;
    struct transfer *idle;
};

struct http_client {
    const struct callee *callee;
    struct connections *connections;
    struct route function, reconciler;
    struct transfer *transfers;
    struct errand_queue finished;
};

/* When a kept connection dies without a reply, libcurl sends the request again on a new one, though
 * the server may have acted. It asks here before each send. */
static int allow_send(void *context, char *peer, char *local, int peer_port, int local_port)
{
    (void)peer, (void)local, (void)peer_port;
    struct transfer *transfer = context;
    if (transfer->may_have_sent)
        return CURL_PREREQFUNC_ABORT;
    transfer->met_hangup = connections_has_hung_up(transfer->client->connections, local_port);
    transfer->may_have_sent = !transfer->met_hangup;
    return transfer->met_hangup ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

static size_t receive(char *bytes, size_t one, size_t size, void *context)
{
    (void)one;
    struct transfer *transfer = context;
    struct buffer *reply = &transfer->errand->attempt.reply;
    transfer->is_too_large = size > REPLY_MAX_BYTES - reply->size;
    if (!transfer->is_too_large)
        buffer_append(reply, bytes, size);
    return transfer->is_too_large || reply->failed ? 0 : size;
}

static bool set_up(struct transfer *transfer)
{
    CURL *handle = transfer->handle;
    const struct callee *callee = transfer->client->callee;
    const struct endpoint *endpoint = &transfer->route->endpoint;
    transfer->headers = (struct curl_slist){transfer->key_header, endpoint->headers};
    strcpy(transfer->key_header, KEY_HEADER); /* NOLINT(*.strcpy): it has room */
    TRY(!endpoint->is_loopback || !curl_easy_setopt(handle, CURLOPT_PROXY, ""));
    TRY(!callee->ca_file || (!curl_easy_setopt(handle, CURLOPT_CAINFO, callee->ca_file) &&
                             !curl_easy_setopt(handle, CURLOPT_CAPATH, NULL)));
    return connections_adopt(transfer->client->connections, handle) &&
           !curl_easy_setopt(handle, CURLOPT_URL, endpoint->url) &&
           !curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https") &&
           !curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) &&
           !curl_easy_setopt(handle, CURLOPT_HTTPHEADER, &transfer->headers) &&
           !curl_easy_setopt(handle, CURLOPT_USERAGENT, "pawl/" PAWL_VERSION) &&
           !curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L) &&
           /* Or a time-out would wait for the name's resolver, and hold up all other calls. */
           !curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L) &&
           !curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L) &&
           !curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)callee->timeout_ms) &&
           !curl_easy_setopt(handle, CURLOPT_MAXFILESIZE, (long)REPLY_MAX_BYTES) &&
           !curl_easy_setopt(handle, CURLOPT_PREREQFUNCTION, allow_send) &&
           !curl_easy_setopt(handle, CURLOPT_PREREQDATA, transfer) &&
           !curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive) &&
           !curl_easy_setopt(handle, CURLOPT_WRITEDATA, transfer) &&
           !curl_easy_setopt(handle, CURLOPT_PRIVATE, transfer);
}

static bool add_transfer(struct http_client *client, struct route *route)
{
    struct transfer *transfer = malloc(sizeof *transfer);
    TRY(transfer);
    *transfer = (struct transfer){
        .handle = curl_easy_init(), .client = client, .route = route, .next = client->transfers};
    if (!transfer->handle || !set_up(transfer)) {
        curl_easy_cleanup(transfer->handle);
        free(transfer);
        return false;
    }
    client->transfers = route->idle = transfer;
    return true;
}

static bool launch(struct transfer *transfer, bool is_fresh)
{
    transfer->may_have_sent = transfer->met_hangup = transfer->is_too_large = false;
    transfer->is_fresh = is_fresh;
    return !curl_easy_setopt(transfer->handle, CURLOPT_FRESH_CONNECT, (long)is_fresh) &&
           !curl_multi_add_handle(transfer->client->connections->multi, transfer->handle);
}

static bool set_body(CURL *handle, struct slice body)
{
    return !curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE, (long)body.size) &&
           !curl_easy_setopt(handle, CURLOPT_POSTFIELDS, body.data);
}

bool http_send(struct http_client *client, struct errand *errand, struct error *error)
{
    const struct attempt *attempt = &errand->attempt;
    struct route *route = attempt->is_inquiry ? &client->reconciler : &client->function;
    if (!route->idle && !add_transfer(client, route))
        return FAIL(error, ERROR_IO, "libcurl cannot set up a request");
    struct transfer *transfer = route->idle;
    memcpy(transfer->key_header + strlen(KEY_HEADER), &attempt->key, sizeof attempt->key);
    if ((!attempt->is_inquiry && !set_body(transfer->handle, attempt->request)) ||
        !launch(transfer, false))
        return FAIL(error, ERROR_IO, "libcurl cannot start a request");
    route->idle = transfer->next_idle;
    transfer->errand = errand;
    return true;
}

static enum attempt_outcome outcome_of(long status, bool is_inquiry)
{
    if (is_inquiry)
        return status == 200                    ? ATTEMPT_DONE
               : status == 404                  ? ATTEMPT_NOT_RUN
               : status == 410 || status == 422 ? ATTEMPT_FAILED
                                                : ATTEMPT_UNKNOWN;
    if (status == 408 || status == 429 || status == 503)
        return ATTEMPT_NOT_RUN;
    /* A server can fail, or a gateway give up, after the effect. */
    return status / 100 == 2 ? ATTEMPT_DONE : status / 100 == 5 ? ATTEMPT_UNKNOWN : ATTEMPT_FAILED;
}

static void judge_refusal(const struct transfer *transfer, enum attempt_outcome outcome,
                          bool has_whole_body)
{
    struct attempt *attempt = &transfer->errand->attempt;
    curl_off_t seconds;
    if (curl_easy_getinfo(transfer->handle, CURLINFO_RETRY_AFTER, &seconds) == CURLE_OK)
        attempt->retry_after_ms = MIN(MAX(seconds, 0), INT32_MAX) * 1000;
    /* A body that was cut off may end in half a secret, which would not be recognized. */
    struct excerpt body = {""};
    if (has_whole_body)
        body = endpoint_excerpt(&transfer->route->endpoint, buffer_slice(&attempt->reply));
    buffer_printf(errand_fail(transfer->errand, outcome), "HTTP %u%s%s%s", attempt->status,
                  attempt->status / 100 == 3 ? " (redirects are not followed)" : "",
                  *body.text ? ": " : "", body.text);
}

/* libcurl's detailed messages are not used, as they can hold parts of the URL. */
static void explain(const struct transfer *transfer, CURLcode code, struct buffer *reason)
{
    const char *host = transfer->route->endpoint.host;
    long long timeout_ms = transfer->client->callee->timeout_ms;
    long system_code = 0;
    char meaning[128];
    if (code == CURLE_OPERATION_TIMEDOUT) {
        bool is_whole = timeout_ms % 1000 == 0;
        buffer_printf(reason, "timed out after %lld%s", is_whole ? timeout_ms / 1000 : timeout_ms,
                      is_whole ? "s" : "ms");
        if (!transfer->may_have_sent)
            buffer_printf(reason, " while connecting to %s", host);
    } else if (code == CURLE_PEER_FAILED_VERIFICATION) {
        buffer_printf(reason, "the certificate of %s cannot be verified", host);
    } else if (code == CURLE_SSL_CACERT_BADFILE) {
        const char *file = transfer->client->callee->ca_file;
        buffer_printf(reason, "cannot read the certificates in %s",
                      file ? excerpt_of(slice_of(file)).text : "the system's store");
    } else if (code == CURLE_ABORTED_BY_CALLBACK || code == CURLE_GOT_NOTHING ||
               (code == CURLE_COULDNT_CONNECT && transfer->may_have_sent)) {
        buffer_printf(reason, "the connection to %s closed without a reply", host);
    } else if (transfer->may_have_sent) {
        buffer_printf(reason, "the connection to %s broke: %s", host, curl_easy_strerror(code));
    } else {
        bool has_cause = code == CURLE_COULDNT_CONNECT &&
                         !curl_easy_getinfo(transfer->handle, CURLINFO_OS_ERRNO, &system_code) &&
                         system_code;
        buffer_printf(reason, "cannot connect to %s: %s", host,
                      has_cause ? strerror_r((int)system_code, meaning, sizeof meaning)
                                : curl_easy_strerror(code));
    }
}

static struct buffer *fail_unanswered(const struct transfer *transfer)
{
    return transfer->may_have_sent ? errand_fail(transfer->errand, ATTEMPT_UNKNOWN)
                                   : errand_fail_unsent(transfer->errand);
}

static void judge(const struct transfer *transfer, CURLcode code)
{
    struct errand *errand = transfer->errand;
    long status;
    if (curl_easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &status) || status < 200)
        status = 0;
    errand->attempt.status = (uint32_t)status;
    enum attempt_outcome outcome = outcome_of(status, errand->attempt.is_inquiry);
    if (status && outcome != ATTEMPT_DONE) {
        judge_refusal(transfer, outcome, code == CURLE_OK);
    } else if (status && code == CURLE_OK) {
        errand->attempt.outcome = ATTEMPT_DONE;
    } else if (transfer->is_too_large || code == CURLE_FILESIZE_EXCEEDED) {
        errand_refuse_reply(errand);
    } else if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
        errand->is_lost = errand->attempt.is_inquiry || transfer->may_have_sent;
        explain(transfer, code, errand_fail(errand, ATTEMPT_FAILED));
    } else {
        explain(transfer, code ? code : CURLE_GOT_NOTHING, fail_unanswered(transfer));
    }
}

static void withdraw(struct transfer *transfer)
{
    /* It fails only when it is misused. */
    CURLMcode code =
        curl_multi_remove_handle(transfer->client->connections->multi, transfer->handle);
    assert(code == CURLM_OK);
}

static void finish(struct transfer *transfer)
{
    errand_push(&transfer->client->finished, transfer->errand);
    transfer->errand = NULL;
    transfer->next_idle = transfer->route->idle;
    transfer->route->idle = transfer;
}

void http_conclude(struct connections *connections)
{
    int left;
    for (CURLMsg *message; (message = curl_multi_info_read(connections->multi, &left));) {
        char *owner = NULL;
        CURLcode code = message->data.result;
        if (message->msg != CURLMSG_DONE ||
            curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner))
            continue;
        struct transfer *transfer = (struct transfer *)(void *)owner;
        withdraw(transfer);
        /* A server that closed an idle connection has not cost an attempt. */
        if (transfer->met_hangup && !transfer->is_fresh && launch(transfer, true))
            continue;
        judge(transfer, code);
        finish(transfer);
    }
}

void http_abandon(struct http_client *client, const char *reason)
{
    for (struct transfer *transfer = client->transfers; transfer; transfer = transfer->next) {
        if (!transfer->errand)
            continue;
        withdraw(transfer);
        buffer_put_string(fail_unanswered(transfer), reason);
        finish(transfer);
    }
}

struct errand_queue http_collect(struct http_client *client)
{
    struct errand_queue finished = client->finished;
    client->finished = (struct errand_queue){0};
    return finished;
}

struct http_client *http_client_create(const struct callee *callee, struct connections *connections,
                                       struct error *error)
{
    struct http_client *client = malloc(sizeof *client);
    if (!client)
        return FAIL_MEMORY_NULL(error);
    *client = (struct http_client){.callee = callee, .connections = connections};
    if (endpoint_open(&client->function.endpoint, callee, false, error) &&
        (!callee->reconcile_url ||
         endpoint_open(&client->reconciler.endpoint, callee, true, error)))
        return client;
    http_client_destroy(client);
    return NULL;
}

void http_client_destroy(struct http_client *client)
{
    if (!client)
        return;
    for (struct transfer *transfer; (transfer = client->transfers);) {
        assert(!transfer->errand);
        client->transfers = transfer->next;
        curl_easy_cleanup(transfer->handle);
        free(transfer);
    }
    endpoint_close(&client->function.endpoint);
    endpoint_close(&client->reconciler.endpoint);
    free(client);
}
