#include "connector/file/content.h"

#include "base/failpoint.h"
#include "base/hash.h"
#include "connector/file/unpacker.h"
#include "format/dialect.h"

#include <errno.h>
#include <stdlib.h>

#define GUARD_BYTES (4 * KIB)
#define PACKED_READ_BYTES (64 * KIB)
#define UNPACK_BYTES (256 * KIB)

struct content {
    struct file file;
    struct file_info info;
    size_t guard_size; /* the file's first bytes on disk, by which a rewrite shows */
    uint64_t guard_hash;
    enum packing packing;
    enum content_ending ending;
    struct buffer scratch; /* what was last read from the disk, lanes aside */

    /* For a compressed file: */
    struct unpacker *unpacker;
    uint64_t packed_offset;
    struct slice packed; /* the part of `scratch` that is still to be unpacked */
    struct buffer head, window;
    uint64_t window_offset;
};

/* Another program may empty or rewrite the file before any read. */
static bool read_at(const struct content *content, uint64_t offset, char *to, size_t size,
                    size_t *read, struct error *error)
{
    return failpoint("file_source_read", error) &&
           file_read_at(&content->file, offset, to, size, read, error);
}

static bool start_over(struct content *content, struct error *error)
{
    unpacker_destroy(content->unpacker);
    content->unpacker = unpacker_create(content->packing);
    content->packed_offset = 0;
    content->packed = slice_of("");
    content->window_offset = 0;
    content->window.size = 0;
    content->ending = CONTENT_GOES_ON;
    return content->unpacker || FAIL_MEMORY(error);
}

bool content_open(const char *path, struct content **content, struct error *error)
{
    *content = NULL;
    struct content *opened = calloc(1, sizeof *opened);
    if (!opened)
        return FAIL_MEMORY(error);
    opened->guard_hash = hash_bytes(slice_of(""));
    opened->ending = CONTENT_ENDS;
    bool intact = false;
    bool ok =
        file_open(&opened->file, path, FILE_READ, error) && content_refresh(opened, &intact, error);
    if (ok && intact)
        *content = opened;
    else
        content_close(opened);
    return ok || error->system_code == ENOENT || error->system_code == ENOTDIR;
}

void content_close(struct content *content)
{
    if (!content)
        return;
    file_close(&content->file);
    unpacker_destroy(content->unpacker);
    buffer_free(&content->scratch);
    buffer_free(&content->head);
    buffer_free(&content->window);
    free(content);
}

static bool look_again(struct content *content, bool *intact, struct error *error)
{
    struct file_info info;
    TRY(file_describe(&content->file, &info, error));
    *intact = info.kind == FILE_REGULAR && info.size >= content->info.size;
    if (!*intact)
        return true;

    char bytes[GUARD_BYTES];
    struct slice start = {bytes, 0};
    TRY(read_at(content, 0, bytes, MIN(info.size, sizeof bytes), &start.size, error));
    *intact = start.size >= content->guard_size &&
              hash_bytes((struct slice){bytes, content->guard_size}) == content->guard_hash;
    if (!*intact)
        return true;

    content->info = info;
    content->guard_size = start.size;
    content->guard_hash = hash_bytes(start);
    if (!content->unpacker && (content->packing = packing_of(start)) != PACKING_NONE)
        return start_over(content, error);
    if (content->unpacker && content->ending != CONTENT_DAMAGED &&
        content->packed_offset < info.size)
        content->ending = CONTENT_GOES_ON;
    return true;
}

/* A size counts once the same guard was read before and after it. Until then it may be that of
 * earlier contents, and cut a line in two. The guard can only grow to GUARD_BYTES. */
bool content_refresh(struct content *content, bool *intact, struct error *error)
{
    size_t guard_size;
    do {
        guard_size = content->guard_size;
        TRY(look_again(content, intact, error));
    } while (content->guard_size > guard_size);
    return true;
}

struct file_info content_info(const struct content *content)
{
    return content->info;
}

bool content_is_compressed(const struct content *content)
{
    return content->unpacker != NULL;
}

uint64_t content_disk_offset(const struct content *content, uint64_t offset)
{
    if (!content_is_compressed(content))
        return offset;
    uint64_t packed = content->packed_offset - content->packed.size;
    uint64_t unpacked = content->window_offset + content->window.size;
    return offset < unpacked ? (uint64_t)((int128)packed * offset / unpacked) : packed;
}

bool content_packed_hash(const struct content *content, uint64_t *hash, struct error *error)
{
    char bytes[GUARD_BYTES];
    uint64_t size = content->info.size;
    size_t wanted = MIN(size, sizeof bytes);
    struct slice end = {bytes, 0};
    TRY(read_at(content, size - wanted, bytes, wanted, &end.size, error));
    *hash = hash_seeded(end, content->guard_hash + size);
    return true;
}

static bool read_disk(const struct content *content, uint64_t offset, size_t size,
                      struct buffer *into, struct slice *bytes, struct error *error)
{
    size = offset < content->info.size ? MIN(size, content->info.size - offset) : 0;
    char *to = buffer_reserve(into, size + WINDOW_PADDING);
    if (!to)
        return FAIL_MEMORY(error);
    bytes->data = to;
    return read_at(content, offset, to, size, &bytes->size, error);
}

static void drop_before(struct content *content, uint64_t offset)
{
    struct buffer *window = &content->window;
    if (offset <= content->window_offset || !window->size)
        return;
    size_t dropped = MIN(offset - content->window_offset, window->size);
    memmove(window->data, window->data + dropped, window->size - dropped);
    window->size -= dropped;
    content->window_offset += dropped;
}

static bool keep_head(struct content *content, struct error *error)
{
    struct buffer *head = &content->head;
    uint64_t end = MIN(content_end(content), CONTENT_MARGIN_BYTES);
    if (end > head->size) {
        const char *next = content->window.data + (head->size - content->window_offset);
        buffer_append(head, next, end - head->size);
        (void)buffer_reserve(head, WINDOW_PADDING);
    }
    return buffer_check(head, error);
}

static bool unpack_more(struct content *content, size_t room, struct error *error)
{
    if (!content->packed.size) {
        TRY(read_disk(content, content->packed_offset, PACKED_READ_BYTES, &content->scratch,
                      &content->packed, error));
        content->packed_offset += content->packed.size;
    }
    struct buffer *window = &content->window;
    if (!buffer_reserve(window, room + WINDOW_PADDING))
        return FAIL_MEMORY(error);
    bool had_input = content->packed.size > 0;
    size_t size_before = window->size;
    if (!unpacker_run(content->unpacker, &content->packed, window, room))
        content->ending = CONTENT_DAMAGED;
    else if (!had_input && window->size == size_before)
        content->ending = unpacker_is_whole(content->unpacker) ? CONTENT_ENDS : CONTENT_CUT;
    return keep_head(content, error);
}

bool content_load(struct content *content, uint64_t from, uint64_t to, struct error *error)
{
    if (!content->unpacker)
        return true;
    if (from < content->window_offset)
        TRY(start_over(content, error));
    /* Going past `to` shows whether the content ends there. */
    while (content->ending == CONTENT_GOES_ON && content_end(content) <= to) {
        drop_before(content, from - MIN(from, CONTENT_MARGIN_BYTES));
        TRY(unpack_more(content, MIN(to + 1 - content_end(content), UNPACK_BYTES), error));
    }
    return true;
}

uint64_t content_end(const struct content *content)
{
    return content->unpacker ? content->window_offset + content->window.size : content->info.size;
}

enum content_ending content_ending(const struct content *content)
{
    return content->ending;
}

void content_trim(struct content *content)
{
    struct buffer *window = &content->window;
    if (window->size <= 4 * CONTENT_MARGIN_BYTES)
        return;
    drop_before(content, content_end(content) - 2 * CONTENT_MARGIN_BYTES);
    char *smaller = realloc(window->data, window->size + WINDOW_PADDING);
    if (smaller) {
        window->data = smaller;
        window->capacity = window->size + WINDOW_PADDING;
    }
}

bool content_view(const struct content *content, uint64_t offset, size_t size,
                  struct buffer *scratch, struct slice *bytes, struct error *error)
{
    if (!content->unpacker)
        return read_disk(content, offset, size, scratch, bytes, error);
    assert(offset >= content->window_offset && content->window.data);
    size_t skipped = MIN(offset - content->window_offset, content->window.size);
    bytes->data = content->window.data + skipped;
    bytes->size = MIN(size, content->window.size - skipped);
    return true;
}

bool content_fetch(struct content *content, uint64_t offset, size_t size, struct slice *bytes,
                   struct error *error)
{
    if (offset < content->window_offset && offset + size <= content->head.size) {
        *bytes = (struct slice){content->head.data + offset, size};
        return true;
    }
    return content_load(content, offset, offset + size, error) &&
           content_view(content, offset, size, &content->scratch, bytes, error);
}
