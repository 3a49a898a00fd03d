#include "connector/file/input.h"

#include <stdlib.h>
#include <utf8proc.h>

char *input_printable(const char *path)
{
    char *copy = strdup(path);
    for (char *at = copy; at && *at;) {
        utf8proc_int32_t point;
        utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)at, -1, &point);
        if (size > 0 && utf8proc_category(point) != UTF8PROC_CATEGORY_CC)
            at += size;
        else
            *at++ = '?';
    }
    return copy;
}

bool input_sight(const struct input *input, uint64_t offset, struct sighting *sighting,
                 struct error *error)
{
    const struct content *content = input->content;
    *sighting = (struct sighting){
        .info = content_info(content),
        .is_finished = content_ending(content) == CONTENT_ENDS && content_end(content) <= offset,
    };
    return !sighting->is_finished || !content_is_compressed(content) ||
           content_packed_hash(content, &sighting->packed_hash, error);
}

bool input_is_whole(const struct input *input)
{
    return content_ending(input->content) == CONTENT_ENDS &&
           (content_is_compressed(input->content) ||
            content_end(input->content) <= input->listed_size);
}

bool input_check_ending(const struct input *input, bool may_wait, struct error *error)
{
    enum content_ending ending = content_ending(input->content);
    if (ending == CONTENT_DAMAGED) {
        error_set(error, ERROR_DATA, "%s: the compressed data is damaged", input->label);
        return FAIL_HINT(error, "replace the file with a good copy, or move it away");
    }
    if (ending == CONTENT_CUT && !may_wait) {
        error_set(error, ERROR_DATA, "%s: the compressed data is truncated", input->label);
        return FAIL_HINT(error, "run again once the file is written in full, or move it away");
    }
    return true;
}

void input_drop_dialect(struct input *input)
{
    if (input->dialect)
        dialect_destroy(input->dialect);
    input->dialect = NULL;
    input->dialect_serial = 0;
}

static bool detect_dialect(struct input *input, const struct record_shape *shape, bool once,
                           struct error *error)
{
    struct window start;
    TRY(content_fetch(input->content, 0, DIALECT_SAMPLE_BYTES, &start.bytes, error));
    TRY(input_check_ending(input, !once, error));
    if (content_ending(input->content) == CONTENT_CUT || !start.bytes.size)
        return true;
    bool is_all = start.bytes.size == content_end(input->content);
    start.is_last = once && is_all && input_is_whole(input);
    TRY(dialect_detect(shape, input->label, start, &input->dialect, &input->preamble, error));
    if (input->dialect || start.bytes.size < DIALECT_SAMPLE_BYTES)
        return true;
    error_set(error, ERROR_DATA, "%s: no record starts within the first %zu KiB", input->label,
              DIALECT_SAMPLE_BYTES / KIB);
    return FAIL_HINT(error, "check that the file is JSON Lines or CSV, and set the option format");
}

/* Whether a line has more than spaces and separators, in any encoding. */
static bool has_substance(struct slice line)
{
    for (size_t i = 0; i < line.size; i++) {
        if ((uint8_t)line.data[i] > ' ' && !strchr(",;|\"", line.data[i]))
            return true;
    }
    return false;
}

/* Just past the first line after the preamble that has substance, or SIZE_MAX. */
static size_t find_opening_end(const struct input *input, struct slice head)
{
    for (size_t at = input->preamble.bytes; at < head.size;) {
        struct slice line = {head.data + at, head.size - at};
        if ((line.size = dialect_find_line(input->dialect, line, at)) == SIZE_MAX)
            break;
        at += line.size;
        if (has_substance(line))
            return at;
    }
    return SIZE_MAX;
}

bool input_find_dialect(struct input *input, const struct record_shape *shape, bool once,
                        enum input_rest *rest, struct error *error)
{
    if (input->split) {
        input->dialect = dialect_load(buffer_slice(&input->split->dialect), error);
        return input->dialect != NULL;
    }
    TRY(detect_dialect(input, shape, once, error));
    struct slice head;
    TRY(content_fetch(input->content, 0, MARK_HASHED_BYTES, &head, error));
    if (!head.size)
        input_drop_dialect(input); /* the file was emptied since its dialect was detected */
    if (!input->dialect) {
        bool ends_line = !head.size || (uint8_t)head.data[head.size - 1] <= '\r';
        *rest = content_ending(input->content) == CONTENT_CUT ? REST_CUT
                : ends_line                                   ? REST_FINISHED
                                                              : REST_OPEN_LINE;
        return true;
    }
    head.size = MIN(head.size, find_opening_end(input, head));
    input->opening = mark_of_opening(head);
    return true;
}
