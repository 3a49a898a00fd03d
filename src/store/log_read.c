#include "store/log_format.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define SEARCH_BYTES MIB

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
    struct path path = log_segment_path(reader->folder, start);
    char header[SEGMENT_HEADER_BYTES];
    size_t size;
    file_close(&reader->file);
    TRY(file_open(&reader->file, path.text, FILE_READ, error) &&
        file_read_at(&reader->file, 0, header, sizeof header, &size, error));
    struct reader file = reader_of((struct slice){header, size});
    struct reader body;
    TRY(envelope_open(&log_segment_format, path.text, &file, &body, error));
    return reader_u64(&body) == start || FAIL_DAMAGED(error, path.text, "it has the wrong name");
}

bool log_reader_open(struct log_reader *reader, const char *folder, uint64_t from, uint64_t durable,
                     struct error *error)
{
    *reader = (struct log_reader){.folder = strdup(folder), .durable = durable};
    if (!reader->folder)
        return FAIL_MEMORY(error);
    TRY(log_list_segments(folder, &reader->starts, error));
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
           log_fail_cut(reader->file.path, error);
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
    if (size == whole &&
        log_checksum_of((struct slice){reader->bytes.data, size}) == header->checksum)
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

static bool fail_record(const struct log_reader *reader, struct error *error)
{
    uint64_t offset = file_offset(reader, reader->position);
    struct file_info info;
    TRY(file_describe(&reader->file, &info, error));
    return info.size == offset
               ? log_fail_cut(reader->file.path, error)
               : FAIL_DAMAGED(error, reader->file.path,
                              "the record at byte %" PRIu64 " is cut short or altered", offset);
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
            return fail_record(reader, error);
    }
    reader->at_end = !reader->bytes.size;
    if (!reader->at_end)
        reader->record = (struct slice){reader->bytes.data + sizeof header, header.size};
    reader->position += reader->bytes.size;
    return true;
}

bool log_verify(const char *folder, uint64_t from, uint64_t end, struct error *error)
{
    struct log_reader log;
    bool ok = log_reader_open(&log, folder, from, end, error);
    while (ok && !log.at_end && log.position < end)
        ok = log_reader_next(&log, error);
    log_reader_close(&log);
    return ok && log_find_synced(folder, &end, error);
}

bool log_find_start(const char *folder, uint64_t *start, struct error *error)
{
    struct buffer starts = {0};
    bool ok = log_list_segments(folder, &starts, error);
    *start = starts.size ? load_u64(starts.data) : 0;
    buffer_free(&starts);
    return ok;
}

bool log_check_begun(const char *folder, struct error *error)
{
    struct buffer starts = {0};
    bool ok = log_list_segments(folder, &starts, error) &&
              (starts.size || FAIL_DAMAGED(error, folder, "its segments are missing"));
    buffer_free(&starts);
    return ok;
}

bool log_find_synced(const char *folder, uint64_t *synced, struct error *error)
{
    struct path path = log_notice_path(folder);
    struct buffer notice = {0};
    bool ok = file_read_all(path.text, KIB, &notice, error) || error->system_code == ENOENT;
    struct reader file = reader_of(buffer_slice(&notice));
    struct reader body;
    /* A notice that is torn, or just being written, tells nothing. */
    if (ok && envelope_is_whole(&log_notice_format, file)) {
        ok = envelope_open(&log_notice_format, path.text, &file, &body, error);
        uint64_t announced = ok ? reader_u64(&body) : 0;
        *synced = MAX(*synced, announced);
    }
    buffer_free(&notice);
    return ok;
}
