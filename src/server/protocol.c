#include "server/protocol.h"

#include "base/socket.h"

#define HEAD_BYTES ((size_t)5)

void frame_begin(struct buffer *frame, enum frame_kind kind)
{
    buffer_clear(frame);
    buffer_append(frame, "size", sizeof(uint32_t));
    buffer_put_byte(frame, (int)kind);
}

bool frame_send(int connection, struct buffer *frame, struct error *error)
{
    TRY(buffer_check(frame, error));
    if (frame->size > UINT32_MAX)
        return FAIL(error, ERROR_DATA, "a row is larger than 4 GB");
    memcpy(frame->data, &(uint32_t){(uint32_t)(frame->size - HEAD_BYTES)}, sizeof(uint32_t));
    return socket_send(connection, buffer_slice(frame), error);
}

bool frame_receive(int connection, size_t limit, int64_t deadline_ms, enum frame_kind *kind,
                   struct buffer *body, struct error *error)
{
    uint8_t head[HEAD_BYTES];
    TRY(socket_receive(connection, head, sizeof head, deadline_ms, error));
    size_t size = load_u32(head);
    *kind = head[HEAD_BYTES - 1];
    if (size > limit)
        return FAIL(error, ERROR_INVALID, "the request is longer than %zu bytes", limit);
    buffer_clear(body);
    /* The size is only a claim, so memory is taken as the bytes come. */
    do {
        size_t part = MIN(size - body->size, MIB);
        char *to = buffer_reserve(body, part);
        TRY((to || FAIL_MEMORY(error)) && socket_receive(connection, to, part, deadline_ms, error));
        body->size += part;
    } while (body->size < size);
    return true;
}

void frame_of_error(struct buffer *frame, const struct error *error)
{
    frame_begin(frame, FRAME_ERROR);
    buffer_put_byte(frame, (int)error->kind);
    buffer_put_sized(frame, slice_of(error->message));
    buffer_put_sized(frame, slice_of(error->hint));
}

void frame_read_error(struct slice body, struct error *error)
{
    struct reader reader = reader_of(body);
    uint8_t kind = reader_byte(&reader);
    struct slice message = reader_sized(&reader);
    struct slice hint = reader_sized(&reader);
    error_set(error, kind > ERROR_NONE && kind <= ERROR_MEMORY ? kind : ERROR_IO, "%.*s",
              SLICE_ARGS(message));
    error_set_hint(error, "%.*s", SLICE_ARGS(hint));
}

void frame_of_columns(struct buffer *frame, struct schema schema)
{
    frame_begin(frame, FRAME_COLUMNS);
    buffer_put_varint(frame, schema.count);
    for (size_t i = 0; i < schema.count; i++) {
        buffer_put_sized(frame, slice_of(schema.columns[i].name));
        buffer_put_byte(frame, (int)schema.columns[i].type.id);
    }
}

bool frame_read_columns(struct slice body, struct arena *arena, struct schema *schema,
                        struct error *error)
{
    struct reader reader = reader_of(body);
    schema->count = reader_count(&reader);
    if (!(schema->columns = ARENA_NEW(arena, struct column, schema->count)))
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < schema->count; i++) {
        schema->columns[i].name = reader_string(&reader, arena);
        schema->columns[i].type = type_of(reader_byte(&reader));
        if (schema->columns[i].type.id >= TYPE_COUNT)
            reader_fail(&reader);
    }
    return reader_finished(&reader) || fail_garbled(error);
}

bool fail_garbled(struct error *error)
{
    error_set(error, ERROR_IO, "a message on the control socket makes no sense");
    return FAIL_HINT(error, "use the same version of Pawl as the running pipeline");
}
