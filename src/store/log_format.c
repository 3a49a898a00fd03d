#include "store/log_format.h"

#include "base/versions.h"

#include <inttypes.h>
#include <stdlib.h>

const struct file_format log_segment_format = {"PAWL-LOG", VERSION_OF_LOG};
const struct file_format log_notice_format = {"PAWL-SYN", VERSION_OF_SYNC_NOTICE};

struct path log_segment_path(const char *folder, uint64_t start)
{
    return path_of("%s/%016" PRIx64 ".log", folder, start);
}

struct path log_notice_path(const char *folder)
{
    return path_of("%s/synced", folder);
}

/* Nothing tells the two apart. */
bool log_fail_cut(const char *segment, struct error *error)
{
    return FAIL_DAMAGED(error, segment, "it is cut short, or the segment after it is missing");
}

bool log_list_segments(const char *folder, struct buffer *starts, struct error *error)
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
