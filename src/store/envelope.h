/* What every file that Pawl writes starts with: its kind, its format's version, and a checksummed
 * body. */
#pragma once

#include "base/buffer.h"

struct file_format {
    char magic[9];
    uint32_t version;
};

#define ENVELOPE_OVERHEAD_BYTES ((size_t)28)

/* Starts an empty buffer. Append the body, then seal it. */
void envelope_begin(const struct file_format *format, struct buffer *out);
MUST_CHECK bool envelope_seal(struct buffer *out, struct error *error);

/* Takes the envelope off the front of `file`. The path is for errors. */
MUST_CHECK bool envelope_open(const struct file_format *format, const char *path,
                              struct reader *file, struct reader *body, struct error *error);

/* For a file that may be torn. One in another version is whole, and fails to open. */
bool envelope_is_whole(const struct file_format *format, struct reader file);

/* Reports a part of the state directory that is not as it was written. */
void error_set_damaged(struct error *error, const char *path, const char *format, ...)
    PRINTF_LIKE(3);
#define FAIL_DAMAGED(error, ...) (error_set_damaged(error, __VA_ARGS__), error_failed())
