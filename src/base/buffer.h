/* Writing and reading bytes. Failure sticks in both directions: make many calls, then look at
 * `failed` once. A zeroed buffer is empty and ready. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

#define VARINT_MAX_BYTES ((size_t)10)

struct buffer {
    char *data;
    size_t size, capacity;
    bool failed; /* memory ran out, and the contents are incomplete */
};

char *buffer_grow(struct buffer *buffer, size_t extra);

/* Room for `extra` bytes after the contents, or NULL. Add what you fill to `size`. */
static inline char *buffer_reserve(struct buffer *buffer, size_t extra)
{
    if (UNLIKELY(extra >= buffer->capacity - buffer->size))
        return buffer_grow(buffer, extra);
    return buffer->data + buffer->size;
}

static inline void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    char *to = buffer_reserve(buffer, size);
    if (LIKELY(to)) {
        copy_bytes(to, bytes, size);
        buffer->size += size;
    }
}

static inline void buffer_put_byte(struct buffer *buffer, int byte)
{
    char *to = buffer_reserve(buffer, 1);
    if (LIKELY(to)) {
        *to = (char)byte;
        buffer->size++;
    }
}

static inline void buffer_put_slice(struct buffer *buffer, struct slice bytes)
{
    buffer_append(buffer, bytes.data, bytes.size);
}

static inline void buffer_put_string(struct buffer *buffer, const char *string)
{
    buffer_append(buffer, string, strlen(string));
}

static inline void buffer_put_u64(struct buffer *buffer, uint64_t word)
{
    buffer_append(buffer, &word, sizeof word);
}

/* A buffer also serves as a growing array of one type. */
#define BUFFER_ITEMS(buffer, type) ((type *)(void *)(buffer)->data)
#define BUFFER_COUNT(buffer, type) ((buffer)->size / sizeof(type))

static inline void buffer_put_pointer(struct buffer *buffer, const void *pointer)
{
    buffer_append(buffer, &pointer, sizeof pointer);
}

/* Seven bits a byte, lowest first. Returns the end. */
static inline char *varint_write(char *to, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *to++ = (char)(number | 0x80);
    *to++ = (char)number;
    return to;
}

static inline uint64_t zigzag(int64_t number)
{
    return ((uint64_t)number << 1) ^ (number < 0 ? UINT64_MAX : 0);
}

static inline void buffer_put_varint(struct buffer *buffer, uint64_t number)
{
    char *to = buffer_reserve(buffer, VARINT_MAX_BYTES);
    if (LIKELY(to))
        buffer->size += (size_t)(varint_write(to, number) - to);
}

static inline void buffer_put_signed(struct buffer *buffer, int64_t number)
{
    buffer_put_varint(buffer, zigzag(number));
}

/* The size as a varint, then the bytes. */
static inline void buffer_put_sized(struct buffer *buffer, struct slice bytes)
{
    buffer_put_varint(buffer, bytes.size);
    buffer_put_slice(buffer, bytes);
}

void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return (struct slice){buffer->data ? buffer->data : "", buffer->size};
}

static inline void buffer_clear(struct buffer *buffer)
{
    buffer->size = 0;
    buffer->failed = false;
}

MUST_CHECK static inline bool buffer_check(const struct buffer *buffer, struct error *error)
{
    return LIKELY(!buffer->failed) || FAIL_MEMORY(error);
}

/* The contents with a zero byte after them, or NULL if the buffer has failed. */
const char *buffer_string(struct buffer *buffer);
void buffer_free(struct buffer *buffer);

/* Reads what a buffer wrote. Past the end, everything reads as zero or empty. */
struct reader {
    const char *next, *end;
    bool failed; /* the bytes ended early or made no sense */
};

static inline struct reader reader_of(struct slice bytes)
{
    return (struct reader){bytes.data, bytes.size ? bytes.data + bytes.size : bytes.data, false};
}

static inline size_t reader_left(const struct reader *reader)
{
    return (size_t)(reader->end - reader->next);
}

static inline void reader_fail(struct reader *reader)
{
    reader->next = reader->end;
    reader->failed = true;
}

/* Whether everything was read, and nothing more. */
static inline bool reader_finished(const struct reader *reader)
{
    return !reader->failed && reader->next == reader->end;
}

static inline struct slice reader_slice(struct reader *reader, size_t size)
{
    if (UNLIKELY(size > reader_left(reader) || !reader->next)) {
        if (size)
            reader_fail(reader);
        return (struct slice){"", 0};
    }
    reader->next += size;
    return (struct slice){reader->next - size, size};
}

static inline uint8_t reader_byte(struct reader *reader)
{
    if (LIKELY(reader->next < reader->end))
        return (uint8_t)*reader->next++;
    reader_fail(reader);
    return 0;
}

static inline uint64_t reader_u64(struct reader *reader)
{
    struct slice bytes = reader_slice(reader, sizeof(uint64_t));
    return bytes.size ? load_u64(bytes.data) : 0;
}

static inline uint64_t reader_varint(struct reader *reader)
{
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = reader_byte(reader);
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    reader_fail(reader);
    return 0;
}

static inline int64_t reader_signed(struct reader *reader)
{
    uint64_t number = reader_varint(reader);
    return (int64_t)((number >> 1) ^ (0 - (number & 1)));
}

static inline struct slice reader_sized(struct reader *reader)
{
    return reader_slice(reader, reader_varint(reader));
}

/* A sized string as a copy that ends in a zero byte. The reader fails if memory runs out. */
const char *reader_string(struct reader *reader, struct arena *arena);

/* The number of items that follow. Each takes a byte at least, which bounds what damage can ask. */
static inline size_t reader_count(struct reader *reader)
{
    uint64_t count = reader_varint(reader);
    if (count <= reader_left(reader))
        return count;
    reader_fail(reader);
    return 0;
}
