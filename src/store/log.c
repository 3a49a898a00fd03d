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
#include "store/log.h"

#include "base/clock.h"
#include "base/hash.h"
#include "store/envelope.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

static const struct file_format segment_format = {"PAWL-LOG", 1};
static const struct file_format notice_format = {"PAWL-SYN", 1};

#define SEGMENT_HEADER_BYTES (ENVELOPE_OVERHEAD_BYTES + 8)
#define SEARCH_BYTES MIB

struct record_header {
    uint64_t checksum, position, synced, size;
};
_Static_assert(sizeof(struct record_header) == LOG_HEADER_BYTES, "the header has no padding");

static struct path segment_path(const char *folder, uint64_t start)
{
    return path_of("%s/%016" PRIx64 ".log", folder, start);
}

static uint64_t checksum_of(struct slice record)
{
    return hash_bytes((struct slice){record.data + 8, record.size - 8});
}

static bool list_segments(const char *folder, struct buffer *starts, struct error *error)
{
    struct file_info info;
    struct arena arena = {0};
    struct name_list list = {0};
    bool ok = path_describe(folder, &info, error) &&
              (info.kind == FILE_MISSING || folder_list(folder, &arena, &list, error));
    for (size_t i = 0; ok && i < list.count; i++) {
        char *rest;
        uint64_t start = strtoull(list.names[i], &rest, 16);
        if (rest == list.names[i] + 16 && strcmp(rest, ".log") == 0)
            buffer_put_u64(starts, start);
    }
    arena_free(&arena);
    return ok && buffer_check(starts, error);
}

/* Reading */

static size_t segment_count(const struct log_reader *reader)
{
    return BUFFER_COUNT(&reader->starts, uint64_t);
}

static uint64_t segment_start(const struct log_reader *reader, size_t segment)
{
    return segment < segment_count(reader) ? BUFFER_ITEMS(&reader->starts, uint64_t)[segment]
                                           : UINT64_MAX;
}

static uint64_t file_offset(const struct log_reader *reader, uint64_t position)
{
    return SEGMENT_HEADER_BYTES + position - segment_start(reader, reader->segment);
}

static bool open_segment(struct log_reader *reader, struct error *error)
{
    uint64_t start = segment_start(reader, reader->segment);
    struct path path = segment_path(reader->folder, start);
    char header[SEGMENT_HEADER_BYTES];
    size_t size;
    file_close(&reader->file);
    TRY(file_open(&reader->file, path.text, FILE_READ, error) &&
        file_read_at(&reader->file, 0, header, sizeof header, &size, error));
    struct reader file = reader_of((struct slice){header, size});
    struct reader body;
    TRY(envelope_open(&segment_format, path.text, &file, &body, error));
    return reader_u64(&body) == start || FAIL_DAMAGED(error, path.text, "it has the wrong name");
}

bool log_reader_open(struct log_reader *reader, const char *folder, uint64_t from, uint64_t durable,
                     struct error *error)
{
    *reader = (struct log_reader){.folder = strdup(folder), .durable = durable};
    if (!reader->folder)
        return FAIL_MEMORY(error);
    TRY(list_segments(folder, &reader->starts, error));
    if (segment_count(reader) == 0 && durable == 0 && (from == 0 || from == UINT64_MAX))
        return true;
    reader->position = from == UINT64_MAX ? segment_start(reader, 0) : from;
    if (segment_count(reader) == 0 || segment_start(reader, 0) > MIN(reader->position, durable))
        return FAIL_DAMAGED(error, folder, "the segment with position %" PRIu64 " is missing",
                            MIN(reader->position, durable));
    while (segment_start(reader, reader->segment + 1) <= reader->position)
        reader->segment++;
    struct file_info info;
    TRY(open_segment(reader, error) && file_describe(&reader->file, &info, error));
    return info.size >= file_offset(reader, reader->position) ||
           FAIL_DAMAGED(error, reader->file.path, "it is cut short");
}

void log_reader_close(struct log_reader *reader)
{
    file_close(&reader->file);
    buffer_free(&reader->starts);
    buffer_free(&reader->bytes);
    free(reader->folder);
    reader->folder = NULL;
}

/* Leaves `bytes` empty if there is no whole record at the position. */
static bool read_record(struct log_reader *reader, uint64_t position, struct record_header *header,
                        struct error *error)
{
    uint64_t offset = file_offset(reader, position);
    struct file_info info;
    size_t size;
    buffer_clear(&reader->bytes);
    TRY(file_read_at(&reader->file, offset, header, sizeof *header, &size, error) &&
        file_describe(&reader->file, &info, error));
    if (size < sizeof *header || header->position != position || header->size > info.size)
        return true;
    size_t whole = sizeof *header + header->size;
    if (!buffer_reserve(&reader->bytes, whole))
        return FAIL_MEMORY(error);
    TRY(file_read_at(&reader->file, offset, reader->bytes.data, whole, &size, error));
    if (size == whole && checksum_of((struct slice){reader->bytes.data, size}) == header->checksum)
        reader->bytes.size = size;
    return true;
}

static bool search_window(struct log_reader *reader, struct slice window, uint64_t start,
                          bool *proven, struct error *error)
{
    for (size_t at = 0; !*proven && at + LOG_HEADER_BYTES <= window.size; at++) {
        struct record_header header;
        if (load_u64(window.data + at + offsetof(struct record_header, position)) != start + at)
            continue;
        TRY(read_record(reader, start + at, &header, error));
        *proven = reader->bytes.size && header.synced > reader->position;
    }
    return true;
}

/* Looks past a bad record for one that was written after the bad one had been synced. */
static bool find_proof_of_sync(struct log_reader *reader, bool *proven, struct error *error)
{
    size_t size = SEARCH_BYTES;
    char *window = malloc(size);
    bool ok = window || FAIL_MEMORY(error);
    for (uint64_t start = reader->position + 1; ok && !*proven && size == SEARCH_BYTES;
         start += SEARCH_BYTES - LOG_HEADER_BYTES)
        ok = file_read_at(&reader->file, file_offset(reader, start), window, SEARCH_BYTES, &size,
                          error) &&
             search_window(reader, (struct slice){window, size}, start, proven, error);
    free(window);
    return ok;
}

bool log_reader_next(struct log_reader *reader, struct error *error)
{
    reader->at_end = !file_is_open(&reader->file);
    if (reader->at_end)
        return true;
    if (segment_start(reader, reader->segment + 1) == reader->position) {
        reader->segment++;
        TRY(open_segment(reader, error));
    }
    struct record_header header;
    TRY(read_record(reader, reader->position, &header, error));
    if (!reader->bytes.size) {
        bool was_synced =
            reader->position < reader->durable || reader->segment + 1 < segment_count(reader);
        TRY(was_synced || find_proof_of_sync(reader, &was_synced, error));
        /* A writer may have finished the record meanwhile. */
        TRY(read_record(reader, reader->position, &header, error));
        if (was_synced && !reader->bytes.size)
            return FAIL_DAMAGED(error, reader->file.path,
                                "the record at byte %" PRIu64 " is missing or altered",
                                file_offset(reader, reader->position));
    }
    reader->at_end = !reader->bytes.size;
    if (!reader->at_end)
        reader->record = (struct slice){reader->bytes.data + sizeof header, header.size};
    reader->position += reader->bytes.size;
    return true;
}

bool log_find_start(const char *folder, uint64_t *start, struct error *error)
{
    struct buffer starts = {0};
    bool ok = list_segments(folder, &starts, error);
    *start = starts.size ? load_u64(starts.data) : 0;
    buffer_free(&starts);
    return ok;
}

bool log_find_synced(const char *folder, uint64_t *synced, struct error *error)
{
    struct path path = path_of("%s/synced", folder);
    struct buffer notice = {0};
    bool ok = file_read_all(path.text, KIB, &notice, error);
    struct reader file = reader_of(buffer_slice(&notice));
    struct reader body;
    /* A notice that is torn, or just being written, tells nothing. */
    uint64_t announced =
        ok && envelope_open(&notice_format, path.text, &file, &body, error) ? reader_u64(&body) : 0;
    *synced = MAX(*synced, announced);
    buffer_free(&notice);
    return ok || error->system_code == ENOENT;
}

/* Writing */

static bool announce(struct log_writer *writer, struct error *error)
{
    uint64_t limit = writer->announce_limit;
    uint64_t position = MIN(writer->synced, limit);
    if (position <= writer->announced)
        return true;
    if (!file_is_open(&writer->notice)) {
        struct path path = path_of("%s/synced", writer->folder);
        TRY(file_open(&writer->notice, path.text, FILE_ENSURE, error));
    }
    struct buffer notice = {0};
    envelope_begin(&notice_format, &notice);
    buffer_put_u64(&notice, position);
    bool ok = envelope_seal(&notice, error) &&
              file_write_at(&writer->notice, 0, buffer_slice(&notice), error);
    writer->announced = ok ? position : writer->announced;
    buffer_free(&notice);
    return ok;
}

static bool reopen_segment(struct log_writer *writer, const char *path, struct error *error)
{
    uint64_t size = SEGMENT_HEADER_BYTES + writer->end - writer->segment_start;
    struct file_info info;
    TRY(file_open(&writer->file, path, FILE_WRITE, error) &&
        file_describe(&writer->file, &info, error));
    if (info.size < size)
        return FAIL_DAMAGED(error, path, "it is cut short");
    writer->segment_started_us = info.modified_ns / 1000;
    return (info.size == size || file_truncate(&writer->file, size, error)) &&
           file_sync(&writer->file, error) && folder_sync(writer->folder, error);
}

bool log_writer_open(struct log_writer *writer, const char *folder, uint64_t end,
                     struct segment_limits limits, struct error *error)
{
    *writer = (struct log_writer){.folder = strdup(folder),
                                  .limits = limits,
                                  .end = end,
                                  .synced = end,
                                  .announce_limit = UINT64_MAX};
    struct buffer starts = {0};
    bool ok = (writer->folder || FAIL_MEMORY(error)) && list_segments(folder, &starts, error);
    for (size_t i = BUFFER_COUNT(&starts, uint64_t);
         ok && !file_is_open(&writer->file) && i-- > 0;) {
        writer->segment_start = BUFFER_ITEMS(&starts, uint64_t)[i];
        struct path path = segment_path(folder, writer->segment_start);
        ok = writer->segment_start > end
                 ? path_remove(path.text, error) && folder_sync(folder, error)
                 : reopen_segment(writer, path.text, error);
    }
    ok = ok && (!end || file_is_open(&writer->file) ||
                FAIL_DAMAGED(error, folder, "its segments are missing"));
    buffer_free(&starts);
    return ok;
}

void log_writer_close(struct log_writer *writer)
{
    file_close(&writer->file);
    file_close(&writer->notice);
    free(writer->folder);
    writer->folder = NULL;
}

static bool start_segment(struct log_writer *writer, struct error *error)
{
    struct path path = segment_path(writer->folder, writer->end);
    struct buffer header = {0};
    envelope_begin(&segment_format, &header);
    buffer_put_u64(&header, writer->end);
    file_close(&writer->file);
    writer->segment_start = writer->end;
    writer->segment_started_us = clock_wall_us();
    bool ok = envelope_seal(&header, error) && folder_ensure(writer->folder, error) &&
              file_replace(path.text, buffer_slice(&header), error) &&
              file_open(&writer->file, path.text, FILE_WRITE, error);
    buffer_free(&header);
    return ok;
}

static bool forget_unsynced(struct log_writer *writer)
{
    file_close(&writer->file);
    writer->end = writer->synced;
    return false;
}

bool log_append(struct log_writer *writer, struct buffer *record, struct error *error)
{
    bool is_full = writer->end - writer->segment_start >= writer->limits.bytes ||
                   (clock_wall_us() - writer->segment_started_us) / 1000 >= writer->limits.age_ms;
    if (!file_is_open(&writer->file) || (is_full && writer->end == writer->synced))
        TRY(start_segment(writer, error));
    struct record_header header = {0, writer->end, writer->synced, record->size - sizeof header};
    memcpy(record->data, &header, sizeof header);
    header.checksum = checksum_of(buffer_slice(record));
    memcpy(record->data, &header, sizeof header);
    uint64_t offset = SEGMENT_HEADER_BYTES + writer->end - writer->segment_start;
    if (!file_write_at(&writer->file, offset, buffer_slice(record), error))
        return forget_unsynced(writer);
    file_start_sync(&writer->file);
    writer->end += record->size;
    return true;
}

bool log_sync(struct log_writer *writer, struct error *error)
{
    if (writer->synced < writer->end && !file_sync(&writer->file, error))
        return forget_unsynced(writer);
    writer->synced = writer->end;
    return announce(writer, error);
}

bool log_trim(const char *folder, struct log_retention retention, struct error *error)
{
    struct buffer starts = {0};
    bool ok = list_segments(folder, &starts, error);
    for (size_t i = 0; ok && i + 1 < BUFFER_COUNT(&starts, uint64_t); i++) {
        uint64_t end = BUFFER_ITEMS(&starts, uint64_t)[i + 1];
        struct path path = segment_path(folder, BUFFER_ITEMS(&starts, uint64_t)[i]);
        struct file_info info;
        ok = path_describe(path.text, &info, error);
        if (!ok || end > retention.keep_from ||
            (retention.end - end < retention.bytes &&
             info.modified_ns / 1000 >= retention.since_us))
            break;
        ok = path_remove(path.text, error) && folder_sync(folder, error);
    }
    buffer_free(&starts);
    return ok;
}
