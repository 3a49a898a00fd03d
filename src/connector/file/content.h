/* A file's bytes after decompression. A plain file is read at any offset. A gzip or zstd file is
 * unpacked front to back into a window, and going back before the window starts it over. */
#pragma once

#include "base/file.h"

/* How much of the start, and of what lies just behind a load, stays at hand. */
#define CONTENT_MARGIN_BYTES (64 * KIB)

struct content;

enum content_ending {
    CONTENT_GOES_ON, /* loading more will give more */
    CONTENT_ENDS,
    CONTENT_CUT,     /* the compressed data breaks off, as it does while it is being written */
    CONTENT_DAMAGED, /* the compressed data is wrong */
};

/* Leaves *content NULL if the path leads to no regular file. */
MUST_CHECK bool content_open(const char *path, struct content **content, struct error *error);
void content_close(struct content *content);

/* Takes in what was appended since the last call. Not `intact` means that the file shrank or starts
 * differently, so that nothing read since the last call can be trusted. */
MUST_CHECK bool content_refresh(struct content *content, bool *intact, struct error *error);

/* The file as it was when it was opened or refreshed. */
struct file_info content_info(const struct content *content);
bool content_is_compressed(const struct content *content);
/* About where on disk the byte at this offset came from. */
uint64_t content_disk_offset(const struct content *content, uint64_t offset);
/* A hash of the size and both ends of the file as it is on disk, checksum included. */
MUST_CHECK bool content_packed_hash(const struct content *content, uint64_t *hash,
                                    struct error *error);

/* Makes the bytes in a range ready for content_view, as far as they exist. */
MUST_CHECK bool content_load(struct content *content, uint64_t from, uint64_t to,
                             struct error *error);
/* Where the bytes that are ready end, and why. */
uint64_t content_end(const struct content *content);
enum content_ending content_ending(const struct content *content);
/* Gives back the memory of a window that was read to its end. */
void content_trim(struct content *content);

/* Up to `size` bytes that are ready, with WINDOW_PADDING after them. They lie in `scratch` or in
 * the window. Threads may call this side by side. */
MUST_CHECK bool content_view(const struct content *content, uint64_t offset, size_t size,
                             struct buffer *scratch, struct slice *bytes, struct error *error);
/* Loads and views, for one thread. The bytes are valid until the next load or fetch. */
MUST_CHECK bool content_fetch(struct content *content, uint64_t offset, size_t size,
                              struct slice *bytes, struct error *error);
