#include "sql/functions/result.h"

char *result_allocate(struct call *call, size_t size, struct value *result)
{
    if (!value_check_size(size, call->error))
        return NULL;
    char *bytes = arena_alloc(call->arena, size);
    if (!bytes)
        (void)FAIL_MEMORY(call->error);
    result->bytes = (struct slice){bytes, size};
    return bytes;
}

bool result_join(struct call *call, const struct slice *parts, size_t count, struct value *result)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += parts[i].size;
    char *to = result_allocate(call, size, result);
    TRY(to);
    for (size_t i = 0; i < count; to += parts[i++].size)
        copy_bytes(to, parts[i].data, parts[i].size);
    return true;
}

bool result_take(struct call *call, bool filled, struct buffer *buffer, struct value *result)
{
    if (filled)
        return value_take_buffer(buffer, call->arena, result, call->error);
    buffer_free(buffer);
    return false;
}

bool result_text_of(struct call *call, const struct value *arguments, size_t index,
                    struct slice *text)
{
    struct value cast;
    TRY(value_cast(call->argument_types[index], type_of(TYPE_TEXT), &arguments[index], call->arena,
                   &cast, call->error));
    *text = cast.bytes;
    return true;
}
