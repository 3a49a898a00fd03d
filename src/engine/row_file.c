/* The file is blocks of rows, joined. Only memory knows where they are, and whose. */
#include "engine/row_file.h"

#include "value/batch.h"

#define BLOCK_BYTES (16 * KIB)

struct block {
    uint64_t offset;
    size_t size, count;
};

bool row_file_open(struct row_file *rows, const char *folder, size_t number, struct error *error)
{
    struct path path = path_of("%s/%zu", folder, number);
    return folder_ensure(folder, error) && file_open(&rows->file, path.text, FILE_CREATE, error);
}

void row_file_close(struct row_file *rows)
{
    for (size_t p = 0; p < ROW_FILE_PARTS; p++) {
        buffer_free(&rows->parts[p].pending);
        buffer_free(&rows->parts[p].blocks);
    }
    file_close(&rows->file);
}

static bool write_block(struct row_file *rows, struct row_part *part, struct error *error)
{
    struct block block = {rows->size, part->pending.size, part->pending_count};
    if (!block.count)
        return true;
    buffer_append(&part->blocks, &block, sizeof block);
    TRY(buffer_check(&part->pending, error) && buffer_check(&part->blocks, error) &&
        file_write_at(&rows->file, block.offset, buffer_slice(&part->pending), error));
    rows->size += block.size;
    part->pending_count = 0;
    buffer_clear(&part->pending);
    if (block.size > 2 * BLOCK_BYTES)
        buffer_free(&part->pending);
    return true;
}

bool row_file_add(struct row_file *rows, size_t part, struct slice row, struct error *error)
{
    struct row_part *to = &rows->parts[part];
    TRY(to->pending.size + row.size <= BLOCK_BYTES || write_block(rows, to, error));
    buffer_put_slice(&to->pending, row);
    return (++to->pending_count < BATCH_ROWS && to->pending.size < BLOCK_BYTES) ||
           write_block(rows, to, error);
}

bool row_file_finish(struct row_file *rows, struct error *error)
{
    for (size_t p = 0; p < ROW_FILE_PARTS; p++) {
        TRY(write_block(rows, &rows->parts[p], error));
        buffer_free(&rows->parts[p].pending);
    }
    return true;
}

bool row_file_read(const struct row_file *rows, size_t part, size_t block, struct buffer *bytes,
                   size_t *count, struct error *error)
{
    const struct buffer *blocks = &rows->parts[part].blocks;
    *count = 0;
    buffer_clear(bytes);
    if (block >= BUFFER_COUNT(blocks, struct block))
        return true;
    const struct block *found = &BUFFER_ITEMS(blocks, struct block)[block];
    if (!buffer_reserve(bytes, found->size + 1))
        return FAIL_MEMORY(error);
    TRY(file_read_at(&rows->file, found->offset, bytes->data, found->size, &bytes->size, error));
    if (bytes->size < found->size)
        return FAIL(error, ERROR_IO, "%s has been cut short", rows->file.path);
    *count = found->count;
    return true;
}
