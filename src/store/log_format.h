/* A segment is named by its start, as 16 hex digits and ".log". It holds an envelope with that
 * start (8 bytes), then records:
 *
 *   checksum of the rest (8), the record's position (8), how far the log was synced (8),
 *   size of the contents (8), the contents
 *
 * A segment ends where the next one starts; bytes after that are left from a failed write. A record
 * that does not check out is a torn tail, unless something proves that it had been synced: the
 * caller, a later segment, or a later record. Then it is damage.
 *
 * The file "synced" is an envelope with a position (8 bytes). It is written after each sync, for
 * readers in other processes, and is never synced itself. */
#pragma once

#include "base/hash.h"
#include "store/envelope.h"
#include "store/log.h"

#define SEGMENT_HEADER_BYTES (ENVELOPE_OVERHEAD_BYTES + 8)

extern const struct file_format log_segment_format, log_notice_format;

struct record_header {
    uint64_t checksum, position, synced, size;
};
_Static_assert(sizeof(struct record_header) == LOG_HEADER_BYTES, "the header has no padding");

static inline uint64_t log_checksum_of(struct slice record)
{
    return hash_bytes((struct slice){record.data + 8, record.size - 8});
}

struct path log_segment_path(const char *folder, uint64_t start);
struct path log_notice_path(const char *folder);
/* Adds the start of each segment to a buffer of uint64_t, in order. */
MUST_CHECK bool log_list_segments(const char *folder, struct buffer *starts, struct error *error);
/* For a segment that ends too early. Returns false. */
bool log_fail_cut(const char *segment, struct error *error);
