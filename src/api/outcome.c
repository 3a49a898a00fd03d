#include "api/outcome.h"

#include <stdlib.h>

struct pawl_error {
    struct error error;
};

/* For when not even an error can be allocated. */
static const pawl_error out_of_memory = {{.kind = ERROR_MEMORY, .message = "out of memory"}};

pawl_error *api_outcome(bool ok, const struct error *error)
{
    if (ok)
        return NULL;
    pawl_error *copy = malloc(sizeof *copy);
    if (!copy)
        return (pawl_error *)&out_of_memory;
    copy->error = *error;
    return copy;
}

pawl_error *api_text_outcome(bool ok, struct buffer *text, char **result, struct error *error)
{
    ok = ok && (buffer_string(text) || FAIL_MEMORY(error));
    if (!ok)
        buffer_free(text);
    *result = text->data;
    *text = (struct buffer){0};
    return api_outcome(ok, error);
}

const char *pawl_version(void)
{
    return PAWL_VERSION;
}

void pawl_free(char *text)
{
    free(text);
}

pawl_error_kind pawl_error_get_kind(const pawl_error *error)
{
    static const pawl_error_kind kinds[] = {
        [ERROR_INVALID] = PAWL_ERROR_INVALID, [ERROR_DATA] = PAWL_ERROR_DATA,
        [ERROR_IO] = PAWL_ERROR_IO,           [ERROR_DAMAGED] = PAWL_ERROR_DAMAGED,
        [ERROR_BUSY] = PAWL_ERROR_BUSY,       [ERROR_MEMORY] = PAWL_ERROR_MEMORY,
    };
    return kinds[error->error.kind];
}

const char *pawl_error_message(const pawl_error *error)
{
    return error->error.message;
}

const char *pawl_error_hint(const pawl_error *error)
{
    return error->error.hint;
}

void pawl_error_free(pawl_error *error)
{
    if (error != &out_of_memory)
        free(error);
}
