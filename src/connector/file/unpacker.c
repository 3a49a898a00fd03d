#include "connector/file/unpacker.h"

#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

struct unpacker {
    ZSTD_DStream *zstd; /* NULL for gzip */
    z_stream gzip;
    bool is_whole;
};

enum packing packing_of(struct slice start)
{
    if (slice_starts_with(start, slice_of("\x1f\x8b")))
        return PACKING_GZIP;
    uint32_t magic = start.size >= sizeof magic ? load_u32(start.data) : 0;
    bool is_skippable = (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
    return magic == ZSTD_MAGICNUMBER || is_skippable ? PACKING_ZSTD : PACKING_NONE;
}

struct unpacker *unpacker_create(enum packing packing)
{
    struct unpacker *unpacker = calloc(1, sizeof *unpacker);
    if (!unpacker)
        return NULL;
    if (packing == PACKING_ZSTD ? (unpacker->zstd = ZSTD_createDStream()) != NULL
                                : inflateInit2(&unpacker->gzip, GZIP_WINDOW_BITS) == Z_OK)
        return unpacker;
    free(unpacker);
    return NULL;
}

void unpacker_destroy(struct unpacker *unpacker)
{
    if (!unpacker)
        return;
    if (unpacker->zstd)
        ZSTD_freeDStream(unpacker->zstd);
    else
        inflateEnd(&unpacker->gzip);
    free(unpacker);
}

static void take(struct slice *input, size_t size)
{
    input->data += size;
    input->size -= size;
}

static bool run_zstd(struct unpacker *unpacker, struct slice *input, struct buffer *out,
                     size_t room)
{
    ZSTD_inBuffer from = {input->data, input->size, 0};
    ZSTD_outBuffer to = {out->data + out->size, room, 0};
    size_t status = ZSTD_decompressStream(unpacker->zstd, &to, &from);
    take(input, from.pos);
    out->size += to.pos;
    unpacker->is_whole = status == 0;
    return !ZSTD_isError(status);
}

static bool run_gzip(struct unpacker *unpacker, struct slice *input, struct buffer *out,
                     size_t room)
{
    z_stream *stream = &unpacker->gzip;
    stream->next_in = (const Bytef *)input->data;
    stream->avail_in = (uInt)input->size;
    stream->next_out = (Bytef *)out->data + out->size;
    stream->avail_out = (uInt)room;
    int status = inflate(stream, Z_NO_FLUSH);
    take(input, input->size - stream->avail_in);
    out->size += room - stream->avail_out;
    unpacker->is_whole = status == Z_STREAM_END;
    if (unpacker->is_whole)
        status = inflateReset(stream);
    return status == Z_OK || status == Z_BUF_ERROR;
}

bool unpacker_run(struct unpacker *unpacker, struct slice *input, struct buffer *out, size_t room)
{
    if (unpacker->is_whole) {
        /* Some writers pad a file with zeros. */
        while (input->size && input->data[0] == '\0')
            take(input, 1);
        if (!input->size)
            return true;
    }
    return unpacker->zstd ? run_zstd(unpacker, input, out, room)
                          : run_gzip(unpacker, input, out, room);
}

bool unpacker_is_whole(const struct unpacker *unpacker)
{
    return unpacker->is_whole;
}
