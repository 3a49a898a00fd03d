#include "format/json_skim.h"

#include "value/jsonb.h"

/* A bit for each level says whether it is an object. */
#define MAX_LEVELS 64
static_assert(MAX_LEVELS < JSON_MAX_DEPTH, "what is too deep must be left to the twin");

static inline const char *skip_space(const char *at)
{
    return UNLIKELY(*at == ' ') ? at + 1 : at;
}

static inline const char *skim_word(const char *at, const char *word)
{
    return memcmp(at, word, strlen(word)) == 0 ? at + strlen(word) : NULL;
}

SIMD_FUNCTION static ALWAYS_INLINE const char *skim_scalar(const char *at)
{
    if (*at == '"') {
        const char *quote = skim_string(at + 1);
        return quote ? quote + 1 : NULL;
    }
    if (*at <= '9')
        return skim_number(at);
    return *at == 't'   ? skim_word(at, "true")
           : *at == 'f' ? skim_word(at, "false")
                        : skim_word(at, "null");
}

/* The start of the member's value. */
SIMD_FUNCTION static ALWAYS_INLINE const char *skim_key(const char *at)
{
    const char *quote = *at == '"' ? skim_string(at + 1) : NULL;
    return quote && quote[1] == ':' ? skip_space(quote + 2) : NULL;
}

SIMD_FUNCTION const char *skim_nested(const char *at)
{
    uint64_t objects = 0;
    for (size_t levels = 0; at;) {
        if (*at == '{' || *at == '[') {
            if (levels++ == MAX_LEVELS)
                return NULL;
            objects = objects << 1 | (*at++ == '{');
            if (*at != (objects & 1 ? '}' : ']')) {
                at = objects & 1 ? skim_key(at) : at;
                continue;
            }
        } else if (!levels || !(at = skim_scalar(at))) {
            return NULL;
        }
        for (; *at != ','; at++, objects >>= 1) {
            if (*at != (objects & 1 ? '}' : ']'))
                return NULL;
            if (--levels == 0)
                return at + 1;
        }
        at = skip_space(at + 1);
        at = objects & 1 ? skim_key(at) : at;
    }
    return NULL;
}
