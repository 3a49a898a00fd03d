#include "connector/connector.h"

#include "base/suggestion.h"

static bool is_known(const char *name, const char *const *known)
{
    while (*known && strcmp(*known, name) != 0)
        known++;
    return *known || strcmp(name, "connector") == 0;
}

static bool refuse_option(const struct option *option, const char *const *known,
                          struct error *error)
{
    struct buffer names = {0};
    for (size_t i = 0; known[i]; i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", known[i]);
    error_set(error, ERROR_INVALID, "%s: there is no option \"%s\" here", option->place,
              excerpt_of(slice_of(option->name)).text);
    error_set_hint(error, "this table takes %.*s", SLICE_ARGS(buffer_slice(&names)));
    buffer_free(&names);
    return suggest_among(known, option->name, error);
}

bool connector_check_options(const struct relation *relation, const char *const *known,
                             size_t required_count, struct error *error)
{
    for (size_t i = 0; i < relation->options.count; i++) {
        if (!is_known(relation->options.options[i].name, known))
            return refuse_option(&relation->options.options[i], known, error);
    }
    for (size_t i = 0; i < required_count; i++) {
        if (*connector_option(relation, known[i], ""))
            continue;
        error_set(error, ERROR_INVALID, "%s: the table \"%s\" needs the option %s", relation->place,
                  relation->name, known[i]);
        return FAIL_HINT(error, "add %s = '...' to its WITH list", known[i]);
    }
    return true;
}

void connector_put_quoted(struct slice text, char quote, struct buffer *sql)
{
    buffer_put_byte(sql, quote);
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == quote)
            buffer_put_byte(sql, quote);
        buffer_put_byte(sql, text.data[i]);
    }
    buffer_put_byte(sql, quote);
}
