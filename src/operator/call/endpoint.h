/* A URL with its headers, and what of them must never be shown. */
#pragma once

#include "operator/call/callee.h"

#include <curl/curl.h>

/* NULL unless the setting is a header. */
const char *endpoint_header_name(struct option setting);
MUST_CHECK bool endpoint_check_header(struct option setting, struct error *error);
/* `what` is the error's name for the URL. */
MUST_CHECK bool endpoint_check_url(struct option url, const char *what, struct error *error);

struct endpoint {
    const char *url;
    const char *host; /* with its port; fit to show */
    bool is_loopback, has_credentials;
    struct curl_slist *headers; /* all but the idempotency key */
    struct buffer secrets;      /* of slices */
    struct arena arena;
};

/* The callee's own, or its reconciler's. Close it even if this fails. */
MUST_CHECK bool endpoint_open(struct endpoint *endpoint, const struct callee *callee,
                              bool is_reconciler, struct error *error);
void endpoint_close(struct endpoint *endpoint);

/* The start of an error's body, on one line, without what it echoes of the URL and the headers. */
struct excerpt endpoint_excerpt(const struct endpoint *endpoint, struct slice body);
