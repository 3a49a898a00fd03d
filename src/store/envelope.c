/* magic (8 bytes), version (4), size of the body (8), the body, checksum of all that (8)
 *
 * This much is the same in every version, so a newer file can be told from a damaged one. */
#include "store/envelope.h"

#include "base/hash.h"
#include "base/versions.h"

#include <stdarg.h>
#include <stdio.h>

#define MAGIC_BYTES ((size_t)8)
#define SIZE_OFFSET ((size_t)12)
#define BODY_OFFSET ((size_t)20)

void envelope_begin(const struct file_format *format, struct buffer *out)
{
    assert(out->size == 0);
    buffer_append(out, format->magic, MAGIC_BYTES);
    buffer_append(out, &format->version, sizeof format->version);
    buffer_put_u64(out, 0);
}

bool envelope_seal(struct buffer *out, struct error *error)
{
    TRY(buffer_check(out, error));
    uint64_t size = out->size - BODY_OFFSET;
    memcpy(out->data + SIZE_OFFSET, &size, sizeof size);
    buffer_put_u64(out, hash_bytes(buffer_slice(out)));
    return buffer_check(out, error);
}

/* Checks all but the version. */
static bool take_body(const struct file_format *format, const char *path, struct reader *file,
                      struct reader *body, struct error *error)
{
    struct slice head = reader_slice(file, BODY_OFFSET);
    if (file->failed || memcmp(head.data, format->magic, MAGIC_BYTES) != 0)
        return FAIL_DAMAGED(error, path, "its header is missing");
    struct slice contents = reader_slice(file, load_u64(head.data + SIZE_OFFSET));
    uint64_t checksum = reader_u64(file);
    if (file->failed)
        return FAIL_DAMAGED(error, path, "it is cut short");
    if (checksum != hash_bytes((struct slice){head.data, BODY_OFFSET + contents.size}))
        return FAIL_DAMAGED(error, path, "its checksum does not match");
    *body = reader_of(contents);
    return true;
}

bool envelope_open(const struct file_format *format, const char *path, struct reader *file,
                   struct reader *body, struct error *error)
{
    const char *head = file->next;
    return take_body(format, path, file, body, error) &&
           version_check(load_u32(head + MAGIC_BYTES), format->version, ERROR_DAMAGED, error, "%s",
                         path);
}

bool envelope_is_whole(const struct file_format *format, struct reader file)
{
    struct reader body;
    struct error torn;
    return take_body(format, "", &file, &body, &torn);
}

void error_set_damaged(struct error *error, const char *path, const char *format, ...)
{
    char reason[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(reason, sizeof reason, format, arguments) < 0)
        reason[0] = '\0';
    va_end(arguments);
    error_set(error, ERROR_DAMAGED, "%s is damaged: %s", path, reason);
    error_set_hint(error, "restore the state directory from a copy, or remove it to compute "
                          "everything again from the sources");
}
