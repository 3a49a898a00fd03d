#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

char *buffer_grow(struct buffer *buffer, size_t extra)
{
    size_t capacity = MAX(buffer->size + extra + 64, buffer->capacity + buffer->capacity / 2);
    char *data = extra < SIZE_MAX / 4 ? realloc(buffer->data, capacity) : NULL;
    if (!data) {
        buffer->failed = true;
        return NULL;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return data + buffer->size;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    /* The first try tells how much room the second needs. */
    for (size_t room = 64;;) {
        char *to = buffer_reserve(buffer, room);
        if (!to)
            return;
        va_list arguments;
        va_start(arguments, format);
        int size = vsnprintf(to, room, format, arguments);
        va_end(arguments);
        if (size < 0) {
            buffer->failed = true;
            return;
        }
        if ((size_t)size < room) {
            buffer->size += (size_t)size;
            return;
        }
        room = (size_t)size + 1;
    }
}

const char *buffer_string(struct buffer *buffer)
{
    char *end = buffer_reserve(buffer, 1);
    if (!end || buffer->failed)
        return NULL;
    *end = '\0';
    return buffer->data;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

const char *reader_string(struct reader *reader, struct arena *arena)
{
    const char *string = arena_copy(arena, reader_sized(reader));
    if (!string)
        reader_fail(reader);
    return string ? string : "";
}
