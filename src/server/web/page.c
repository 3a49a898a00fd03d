#include "server/web/page.h"

#include "value/bytea.h"

#include <sha2.h>

/* Made by page/embed.cmake. */
extern const char PAGE_HTML[], PAGE_STYLE[], PAGE_SCRIPT[];

/* Copies the HTML through the opening tag, fills that element, and allows just those contents. */
static const char *fill_element(const char *rest, const char *tag, const char *contents,
                                struct buffer *html, struct buffer *policy)
{
    const char *place = strstr(rest, tag);
    assert(place);
    place += strlen(tag);
    buffer_append(html, rest, (size_t)(place - rest));
    buffer_put_string(html, contents);

    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA2_CTX context;
    SHA256Init(&context);
    SHA256Update(&context, (const uint8_t *)contents, strlen(contents));
    SHA256Final(digest, &context);
    buffer_put_string(policy, "'sha256-");
    bytea_encode_base64((struct slice){(const char *)digest, sizeof digest}, policy);
    buffer_put_string(policy, "'");
    return place;
}

bool page_assemble(struct buffer *html, struct buffer *policy, struct error *error)
{
    /* With trusted types required and none allowed, no string can ever be parsed as markup. */
    buffer_put_string(policy,
                      "default-src 'none'; connect-src 'self'; img-src data:; "
                      "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
                      "require-trusted-types-for 'script'; trusted-types 'none'; style-src ");
    const char *rest = fill_element(PAGE_HTML, "<style>", PAGE_STYLE, html, policy);
    buffer_put_string(policy, "; script-src ");
    rest = fill_element(rest, "<script type=\"module\">", PAGE_SCRIPT, html, policy);
    buffer_put_string(html, rest);
    return (buffer_string(policy) || FAIL_MEMORY(error)) && buffer_check(html, error);
}
