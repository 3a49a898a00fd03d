#include "operator/call/endpoint.h"

#include <arpa/inet.h>
#include <strings.h>

#define HEADER_PREFIX "header."
#define ALPHANUMERICS "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define BLANK "***"
/* A shorter secret is blanked only as a whole word, or a header of "1" would garble every number.
 */
#define DISTINCT_BYTES 8
/* A part of a path that is this long is more likely a token than a word. */
#define TOKEN_BYTES 16

const char *endpoint_header_name(struct option setting)
{
    size_t size = strlen(HEADER_PREFIX);
    return strncasecmp(setting.name, HEADER_PREFIX, size) == 0 ? setting.name + size : NULL;
}

bool endpoint_check_header(struct option setting, struct error *error)
{
    static const char *const reserved[] = {"idempotency-key", "content-length", "transfer-encoding",
                                           "expect"};
    const char *name = endpoint_header_name(setting);
    /* A bad name is not shown, as it may be a whole header with its value. */
    if (!*name || name[strspn(name, ALPHANUMERICS "!#$%&'*+-.^_`|~")]) {
        error_set(error, ERROR_INVALID, "%s: this is not a valid name for a header", setting.place);
        return FAIL_HINT(error, "use letters, digits and hyphens, as in \"header.x-api-key\"");
    }
    for (size_t i = 0; i < COUNT_OF(reserved); i++) {
        if (strcasecmp(name, reserved[i]) == 0) {
            error_set(error, ERROR_INVALID, "%s: the header %s cannot be set", setting.place, name);
            return FAIL_HINT(error, "remove it; Pawl decides about that header itself");
        }
    }
    for (const char *next = setting.value; *next; next++) {
        if ((uint8_t)*next < ' ' || *next == 0x7f) {
            error_set(error, ERROR_INVALID,
                      "%s: the value of the header %s has a control character", setting.place,
                      name);
            return FAIL_HINT(error, "look for a line break at its end");
        }
    }
    return true;
}

/* The part is empty if the URL has none. NULL if memory runs out. */
static const char *part_of(CURLU *url, CURLUPart part, unsigned flags, struct arena *arena)
{
    char *text = NULL;
    CURLUcode code = curl_url_get(url, part, &text, flags);
    const char *copy =
        code == CURLUE_OUT_OF_MEMORY ? NULL : arena_copy(arena, slice_of(text ? text : ""));
    curl_free(text);
    return copy;
}

bool endpoint_check_url(struct option url, const char *what, struct error *error)
{
    CURLU *parsed = curl_url();
    if (!parsed)
        return FAIL_MEMORY(error);
    CURLUcode code = curl_url_set(parsed, CURLUPART_URL, url.value, 0);
    curl_url_cleanup(parsed);
    if (strncasecmp(url.value, "http://", strlen("http://")) != 0 &&
        strncasecmp(url.value, "https://", strlen("https://")) != 0)
        error_set(error, ERROR_INVALID, "%s: %s must start with http:// or https://", url.place,
                  what);
    else if (code != CURLUE_OK)
        error_set(error, ERROR_INVALID, "%s: %s is not valid (%s)", url.place, what,
                  curl_url_strerror(code));
    else
        return true;
    return FAIL_HINT(error, "give a URL such as 'https://example.com/path', with a space as %%20");
}

static void add_secret(struct endpoint *endpoint, struct slice secret)
{
    while (secret.size && secret.data[0] == ' ')
        secret = (struct slice){secret.data + 1, secret.size - 1};
    while (secret.size && secret.data[secret.size - 1] == ' ')
        secret.size--;
    if (secret.size)
        buffer_append(&endpoint->secrets, &secret, sizeof secret);
}

/* The whole text, and those of its pieces that may be echoed alone. */
static void add_secrets(struct endpoint *endpoint, const char *text, const char *separators,
                        size_t least_bytes)
{
    if (strcmp(text, "/") != 0)
        add_secret(endpoint, slice_of(text));
    while (*text) {
        size_t size = strcspn(text, separators);
        if (size >= least_bytes)
            add_secret(endpoint, (struct slice){text, size});
        text += size + (text[size] != 0);
    }
}

static bool add_url_secrets(struct endpoint *endpoint, CURLU *url, unsigned flags)
{
    const char *path = part_of(url, CURLUPART_PATH, flags, &endpoint->arena);
    const char *query = part_of(url, CURLUPART_QUERY, flags, &endpoint->arena);
    const char *user = part_of(url, CURLUPART_USER, flags, &endpoint->arena);
    const char *password = part_of(url, CURLUPART_PASSWORD, flags, &endpoint->arena);
    TRY(path && query && user && password);
    add_secrets(endpoint, path, "/", TOKEN_BYTES);
    add_secrets(endpoint, query, "&=", DISTINCT_BYTES);
    add_secret(endpoint, slice_of(user));
    add_secret(endpoint, slice_of(password));
    endpoint->has_credentials |= *user || *password;
    return true;
}

static bool is_loopback(const char *host)
{
    struct in_addr address;
    const char *dot = strrchr(host, '.');
    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
    return strcasecmp(dot ? dot + 1 : host, "localhost") == 0 || strcmp(host, "[::1]") == 0;
}

static bool read_url(struct endpoint *endpoint, CURLU *url)
{
    TRY(curl_url_set(url, CURLUPART_URL, endpoint->url, 0) == CURLUE_OK);
    const char *host = part_of(url, CURLUPART_HOST, 0, &endpoint->arena);
    const char *port = part_of(url, CURLUPART_PORT, CURLU_DEFAULT_PORT, &endpoint->arena);
    TRY(host && port);
    endpoint->is_loopback = is_loopback(host);
    endpoint->host = arena_printf(&endpoint->arena, "%s:%s", host, port);
    return endpoint->host && add_url_secrets(endpoint, url, 0) &&
           add_url_secrets(endpoint, url, CURLU_URLDECODE);
}

static bool add_line(struct endpoint *endpoint, const char *line)
{
    struct curl_slist *headers = line ? curl_slist_append(endpoint->headers, line) : NULL;
    endpoint->headers = headers ? headers : endpoint->headers;
    return headers != NULL;
}

static bool add_headers(struct endpoint *endpoint, struct option_list settings, bool has_body)
{
    bool needs_type = has_body;
    for (size_t i = 0; i < settings.count; i++) {
        const char *name = endpoint_header_name(settings.options[i]);
        const char *value = settings.options[i].value;
        if (!name)
            continue;
        value += strspn(value, " ");
        needs_type &= strcasecmp(name, "content-type") != 0;
        /* To libcurl, a colon alone drops the header, and a semicolon sends it empty. */
        TRY(add_line(endpoint,
                     arena_printf(&endpoint->arena, "%s%s%s", name, *value ? ": " : ";", value)));
        add_secrets(endpoint, value, " ;,", TOKEN_BYTES);
        if (strncasecmp(value, "Bearer ", strlen("Bearer ")) == 0 ||
            strncasecmp(value, "Basic ", strlen("Basic ")) == 0)
            add_secret(endpoint, slice_of(value + strcspn(value, " ")));
    }
    return add_line(endpoint, "Expect:") &&
           (!needs_type || add_line(endpoint, "Content-Type: application/json"));
}

bool endpoint_open(struct endpoint *endpoint, const struct callee *callee, bool is_reconciler,
                   struct error *error)
{
    *endpoint = (struct endpoint){.url = is_reconciler ? callee->reconcile_url
                                                       : callee->declared->url.value};
    CURLU *url = curl_url();
    bool ok = url && read_url(endpoint, url) &&
              add_headers(endpoint, callee->declared->settings, !is_reconciler) &&
              !endpoint->secrets.failed;
    curl_url_cleanup(url);
    return ok || FAIL_MEMORY(error);
}

void endpoint_close(struct endpoint *endpoint)
{
    curl_slist_free_all(endpoint->headers);
    buffer_free(&endpoint->secrets);
    arena_free(&endpoint->arena);
    *endpoint = (struct endpoint){0};
}

static bool is_one_of(char byte, const char *set)
{
    return byte && strchr(set, byte);
}

static bool splits_word(struct slice text, size_t at)
{
    return at > 0 && at < text.size && is_one_of(text.data[at - 1], ALPHANUMERICS) &&
           is_one_of(text.data[at], ALPHANUMERICS);
}

/* Where an echo that starts there ends, or 0. JSON may have put a backslash before any byte. */
static size_t end_of_echo(struct slice body, size_t start, struct slice secret)
{
    size_t at = start;
    for (size_t i = 0; i < secret.size; i++, at++) {
        if (at + 1 < body.size && body.data[at] == '\\' && body.data[at + 1] == secret.data[i])
            at++;
        if (at == body.size || body.data[at] != secret.data[i])
            return 0;
    }
    bool is_in_word = splits_word(body, start) || splits_word(body, at);
    return secret.size < DISTINCT_BYTES && is_in_word ? 0 : at;
}

static size_t end_of_secret(const struct endpoint *endpoint, struct slice body, size_t start)
{
    /* libcurl sends a URL's credentials in base64. */
    size_t end = endpoint->has_credentials ? end_of_echo(body, start, slice_of("Basic ")) : 0;
    while (end && end < body.size && is_one_of(body.data[end], ALPHANUMERICS "+/=\\"))
        end++;
    for (size_t i = 0; i < BUFFER_COUNT(&endpoint->secrets, struct slice); i++) {
        size_t found = end_of_echo(body, start, BUFFER_ITEMS(&endpoint->secrets, struct slice)[i]);
        end = MAX(end, found);
    }
    return end;
}

struct excerpt endpoint_excerpt(const struct endpoint *endpoint, struct slice body)
{
    /* Longer than an excerpt, so that one which is cut short says so. */
    char line[sizeof(struct excerpt) + 2 * sizeof BLANK];
    size_t size = 0;
    body.size = MIN(body.size, 64 * KIB);
    for (size_t at = 0; at < body.size && size + sizeof BLANK < sizeof line;) {
        size_t end = end_of_secret(endpoint, body, at);
        if (end) {
            copy_bytes(line + size, BLANK, strlen(BLANK));
            size += strlen(BLANK);
        } else if (!is_one_of(body.data[at], " \t\r\n")) {
            line[size++] = body.data[at];
        } else if (size && line[size - 1] != ' ') {
            line[size++] = ' ';
        }
        at = end ? end : at + 1;
    }
    return excerpt_of((struct slice){line, size - (size && line[size - 1] == ' ')});
}
