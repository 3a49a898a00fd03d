#include "base/clock.h"
#include "base/copy.h"
#include "store/log_format.h"

#include <stdlib.h>

static bool encode_notice(uint64_t position, struct buffer *notice, struct error *error)
{
    envelope_begin(&log_notice_format, notice);
    buffer_put_u64(notice, position);
    return envelope_seal(notice, error);
}

static bool announce(struct log_writer *writer, struct error *error)
{
    uint64_t limit = writer->announce_limit;
    uint64_t position = MIN(writer->synced, limit);
    if (position <= writer->announced)
        return true;
    if (!file_is_open(&writer->notice)) {
        struct path path = log_notice_path(writer->folder);
        TRY(file_open(&writer->notice, path.text, FILE_ENSURE, error));
    }
    struct buffer notice = {0};
    bool ok = encode_notice(position, &notice, error) &&
              file_write_at(&writer->notice, 0, buffer_slice(&notice), error);
    writer->announced = ok ? position : writer->announced;
    buffer_free(&notice);
    return ok;
}

/* After a failed sync, bytes can be read and yet never reach the disk, unless they are written
 * again. An earlier process may have left such bytes after the last position that it announced. */
static bool rewrite_doubtful(const struct log_writer *writer, uint64_t size, struct error *error)
{
    uint64_t sure = writer->segment_start;
    TRY(log_find_synced(writer->folder, &sure, error));
    return file_copy_range(&writer->file, &writer->file,
                           SEGMENT_HEADER_BYTES + sure - writer->segment_start, size, error);
}

static bool reopen_segment(struct log_writer *writer, const char *path, struct error *error)
{
    uint64_t size = SEGMENT_HEADER_BYTES + writer->end - writer->segment_start;
    struct file_info info;
    TRY(file_open(&writer->file, path, FILE_WRITE, error) &&
        file_describe(&writer->file, &info, error));
    if (info.size < size)
        return log_fail_cut(path, error);
    writer->segment_started_us = info.modified_ns / 1000;
    return (info.size == size || file_truncate(&writer->file, size, error)) &&
           rewrite_doubtful(writer, size, error) && file_sync(&writer->file, error) &&
           folder_sync(writer->folder, error);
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
    bool ok = (writer->folder || FAIL_MEMORY(error)) && log_list_segments(folder, &starts, error);
    for (size_t i = BUFFER_COUNT(&starts, uint64_t);
         ok && !file_is_open(&writer->file) && i-- > 0;) {
        writer->segment_start = BUFFER_ITEMS(&starts, uint64_t)[i];
        struct path path = log_segment_path(folder, writer->segment_start);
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

bool log_start_segment(struct log_writer *writer, struct error *error)
{
    struct path path = log_segment_path(writer->folder, writer->end);
    struct buffer header = {0};
    envelope_begin(&log_segment_format, &header);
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
        TRY(log_start_segment(writer, error));
    struct record_header header = {0, writer->end, writer->synced, record->size - sizeof header};
    memcpy(record->data, &header, sizeof header);
    header.checksum = log_checksum_of(buffer_slice(record));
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
    bool ok = log_list_segments(folder, &starts, error);
    for (size_t i = 0; ok && i + 1 < BUFFER_COUNT(&starts, uint64_t); i++) {
        uint64_t end = BUFFER_ITEMS(&starts, uint64_t)[i + 1];
        struct path path = log_segment_path(folder, BUFFER_ITEMS(&starts, uint64_t)[i]);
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

/* The newest segment goes first, so that trimming leaves no gap in the copy. */
bool log_copy(const char *from, const char *to, uint64_t end, struct error *error)
{
    struct buffer starts = {0};
    bool ok = log_list_segments(from, &starts, error) && folder_ensure(to, error);
    bool was_there = true;
    for (size_t i = BUFFER_COUNT(&starts, uint64_t); ok && was_there && i-- > 0;) {
        uint64_t start = BUFFER_ITEMS(&starts, uint64_t)[i];
        if (start > end)
            continue;
        uint64_t limit = end == UINT64_MAX ? end : SEGMENT_HEADER_BYTES + end - start;
        ok = file_copy(log_segment_path(from, start).text, log_segment_path(to, start).text, limit,
                       &was_there, error);
    }
    buffer_free(&starts);
    return ok && folder_sync(to, error);
}

bool log_announce_copy(const char *folder, uint64_t end, struct error *error)
{
    struct buffer notice = {0};
    bool ok = encode_notice(end, &notice, error) &&
              file_replace(log_notice_path(folder).text, buffer_slice(&notice), error);
    buffer_free(&notice);
    return ok;
}
