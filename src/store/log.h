/* An append-only log of checksummed records, kept as segment files in one folder. A position counts
 * the bytes of all records ever written, and so outlives the segments. */
#pragma once

#include "base/file.h"

#include <stdatomic.h>

/* A record to be written is a buffer that starts with this many unset bytes. */
#define LOG_HEADER_BYTES ((size_t)32)

struct log_reader {
    uint64_t position;   /* of the next record */
    struct slice record; /* the last one read; valid until the next */
    bool at_end;

    char *folder;
    uint64_t durable;
    struct buffer starts; /* the position at which each segment starts */
    size_t segment;       /* an index into `starts` */
    struct file file;
    struct buffer bytes;
};

/* Reads from a position, or with UINT64_MAX from the oldest record there is. Everything before
 * `durable` is known to have been synced, so it must be there. After it, a torn tail is the end. */
MUST_CHECK bool log_reader_open(struct log_reader *reader, const char *folder, uint64_t from,
                                uint64_t durable, struct error *error);
MUST_CHECK bool log_reader_next(struct log_reader *reader, struct error *error);
void log_reader_close(struct log_reader *reader);

/* Reads the records between two positions, which must all be there. */
MUST_CHECK bool log_verify(const char *folder, uint64_t from, uint64_t end, struct error *error);

/* The position of the oldest record there is. */
MUST_CHECK bool log_find_start(const char *folder, uint64_t *start, struct error *error);
/* For a log that is known to have had a segment, even if no record. */
MUST_CHECK bool log_check_begun(const char *folder, struct error *error);
/* Raises *synced to what the writer has announced, which can lag after a power cut. */
MUST_CHECK bool log_find_synced(const char *folder, uint64_t *synced, struct error *error);

/* A new segment starts once either is reached. */
struct segment_limits {
    size_t bytes;
    int64_t age_ms;
};

/* One thread at a time. */
struct log_writer {
    char *folder;
    struct segment_limits limits;
    struct file file, notice;
    uint64_t segment_start;
    int64_t segment_started_us;
    uint64_t end, synced, announced;
    _Atomic uint64_t announce_limit; /* readers are told of nothing past this; for any thread */
};

/* Cuts off whatever follows `end`, and makes what is before it durable. The next sync announces it.
 */
MUST_CHECK bool log_writer_open(struct log_writer *writer, const char *folder, uint64_t end,
                                struct segment_limits limits, struct error *error);
void log_writer_close(struct log_writer *writer);

/* Fills in the record's header and writes it. After any failure, all that was appended since the
 * last sync counts as unwritten, and goes to a new segment when it is appended again. */
MUST_CHECK bool log_append(struct log_writer *writer, struct buffer *record, struct error *error);
MUST_CHECK bool log_sync(struct log_writer *writer, struct error *error);
/* Starts the first segment, or ends the current one early so that it can be trimmed. All must have
 * been synced. */
MUST_CHECK bool log_start_segment(struct log_writer *writer, struct error *error);

/* What of a log's past must stay. Records after `keep_from` always do. */
struct log_retention {
    uint64_t keep_from;
    uint64_t end, bytes; /* keep about this many bytes before the end */
    int64_t since_us;    /* but no segment that was last written before this time */
};

/* Removes old segments. Safe beside a writer and readers. */
MUST_CHECK bool log_trim(const char *folder, struct log_retention retention, struct error *error);

/* Copies the records before `end`, durably. Safe beside a writer, and beside trimming, which may
 * take the oldest segments from the copy too. */
MUST_CHECK bool log_copy(const char *from, const char *to, uint64_t end, struct error *error);
/* Notes where a copy ends, so that a cut shows. */
MUST_CHECK bool log_announce_copy(const char *folder, uint64_t end, struct error *error);
