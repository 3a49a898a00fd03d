#include "connector/file/lines.h"
#include "connector/file/step.h"

#include <stdlib.h>

/* Small enough that the bytes are still in the cache when they are decoded. */
#define READ_BYTES (256 * KIB)
/* Read past a piece's limit, for the record that crosses it. */
#define OVERHANG_BYTES (4 * KIB)

static void stop_at_bad_record(struct lane *lane, const struct error *reason)
{
    lane_last_piece(lane)->state = PIECE_STOPPED;
    lane->stop = *reason;
    struct error *stop = &lane->stop;
    stop->kind = ERROR_DATA;
    error_set_hint(stop,
                   "%s%sfix the line and run again, or set on_bad_record = 'skip' to keep it in "
                   "pawl_rejects",
                   reason->hint, reason->hint[0] ? "; otherwise " : "");
}

bool lane_keep_reject(struct lane *lane, uint64_t line, const char *reason, struct slice record,
                      struct error *error)
{
    struct buffer text = {0};
    record.size = MIN(record.size, REJECT_TEXT_BYTES);
    decoder_record_text(lane->decoder, record, &text);
    struct lane_reject reject = {
        .piece = lane_last_piece(lane),
        .line = line,
        .reason = arena_copy(&lane->arena, slice_of(reason)),
        .record = {text.failed ? NULL : arena_copy(&lane->arena, buffer_slice(&text)), text.size},
    };
    buffer_free(&text);
    lane->rejects = arena_extend(&lane->arena, lane->rejects, lane->reject_count, sizeof reject);
    if (!lane->rejects || !reject.reason || !reject.record.data)
        return FAIL_MEMORY(error);
    lane->rejects[lane->reject_count++] = reject;
    return true;
}

bool lane_reject_row(struct lane *lane, size_t row, const char *reason, struct error *error)
{
    struct piece *piece = lane_last_piece(lane);
    if (piece->state == PIECE_STOPPED)
        return true;
    struct record_place place = decoder_place(lane->decoder, row);
    if (lane->step->skip_bad_records) {
        piece->records--;
        piece->rejected++;
        struct slice record = {lane->batch_bytes + place.offset, place.size};
        return lane_keep_reject(lane, lane->batch_lines + place.line, reason, record, error);
    }
    piece->records -= lane->decoded.batch.selected.count - row;
    piece->position = lane->batch_position + place.offset;
    piece->lines = lane->batch_lines + place.line;
    struct error stop;
    error_set(&stop, ERROR_DATA, "%s", reason);
    stop_at_bad_record(lane, &stop);
    return true;
}

bool lane_prepare_decoder(struct lane *lane, struct error *error)
{
    const struct input *input = lane_last_piece(lane)->stretch->input;
    if (lane->dialect_serial == input->dialect_serial)
        return true;
    if (lane->decoder)
        decoder_destroy(lane->decoder);
    lane->dialect_serial = 0;
    if (!(lane->decoder = decoder_create(&lane->step->options->shape, input->dialect, error)))
        return FAIL_AT(error, "%s", input->label);
    lane->dialect_serial = input->dialect_serial;
    return true;
}

/* `_file` and `_line` */

static bool count_last_piece(struct lane *lane, struct buffer *scratch, uint64_t *lines,
                             struct error *error)
{
    const struct piece *piece = &lane->pieces[lane->piece_count - 1];
    monitor_enter(&lane->counting);
    if (!lane->is_counted)
        lane->is_counted = lines_count(piece->stretch->input, piece->start, piece->limit, scratch,
                                       &lane->counted_lines, error);
    bool is_counted = lane->is_counted;
    *lines = lane->counted_lines;
    monitor_leave(&lane->counting);
    return is_counted;
}

/* Each lane starts with the one before it, so that lanes which run side by side share the work. */
static bool guess_first_line(struct lane *lane, struct piece *piece, struct error *error)
{
    struct lane *first = &lane->step->lanes[piece->stretch->first_lane];
    piece->first_line = piece->stretch->lines;
    for (struct lane *later = lane; later > first; later--) {
        uint64_t lines;
        TRY(count_last_piece(later - 1, &lane->buffer, &lines, error));
        piece->first_line += lines;
    }
    return true;
}

static bool fill_file_column(struct lane *lane, size_t column, struct error *error)
{
    if (!lane->file_values && !(lane->file_values = calloc(BATCH_ROWS, sizeof(struct value))))
        return FAIL_MEMORY(error);
    struct value value = {.bytes = slice_of(lane_last_piece(lane)->stretch->input->label)};
    for (size_t row = 0; row < lane->decoded.batch.selected.count; row++)
        lane->file_values[row] = value;
    lane->decoded.batch.columns[column] = lane->file_values;
    return true;
}

static bool fill_line_column(struct lane *lane, size_t column, struct error *error)
{
    if (!lane->line_values && !(lane->line_values = calloc(BATCH_ROWS, sizeof(struct value))))
        return FAIL_MEMORY(error);
    const struct piece *piece = lane_last_piece(lane);
    uint64_t line = 0;
    for (size_t row = 0; row < lane->decoded.batch.selected.count; row++) {
        line = piece->first_line + lane->batch_lines + decoder_place(lane->decoder, row).line + 1;
        lane->line_values[row] = (struct value){.integer = (int64_t)line};
    }
    lane->decoded.batch.columns[column] = lane->line_values;
    if (line <= INT32_MAX ||
        lane->step->options->shape.schema.columns[column].type.id == TYPE_BIGINT)
        return true;
    error_set(error, ERROR_DATA, "%s has more lines than an integer can count",
              piece->stretch->input->label);
    return FAIL_HINT(error, "declare _line as bigint");
}

/* Reading */

static void advance(struct lane *lane, struct piece *piece, size_t bytes, uint64_t lines)
{
    lane->unread.data += bytes;
    lane->unread.size -= bytes;
    piece->position += bytes;
    piece->lines += lines;
    if (piece->position >= piece->limit)
        piece->state = PIECE_DONE;
}

/* Reads again from the position, and further than before. That costs less than moving the rest. */
static bool read_more(struct lane *lane, struct piece *piece, struct error *error)
{
    const struct stretch *stretch = piece->stretch;
    size_t reach_bytes = stretch->input->reach_bytes;
    uint64_t left = stretch->end - piece->position;
    if (lane->unread.size >= reach_bytes) {
        piece->state = PIECE_LONG;
    } else if (lane->unread.size == left) {
        piece->state = PIECE_STARVED;
    } else {
        size_t size = MIN(READ_BYTES, piece->limit - piece->position + OVERHANG_BYTES);
        size = MIN(MIN(MAX(size, lane->unread.size * 4), reach_bytes), left);
        TRY(content_view(stretch->input->content, piece->position, size, &lane->buffer,
                         &lane->unread, error));
        if (lane->unread.size < size)
            piece->state = PIECE_SHRANK;
    }
    return true;
}

/* The decoder found no row, so what it stopped at is the next thing in the lane. */
static bool handle_stop(struct lane *lane, struct piece *piece, struct error *error)
{
    const struct decoded *decoded = &lane->decoded;
    if (decoded->stop == DECODE_NEEDS_MORE)
        return read_more(lane, piece, error);
    if (decoded->stop == DECODE_UNSETTLED) {
        piece->state = PIECE_UNSETTLED;
        lane->stop = decoded->reason;
    } else if (decoded->stop == DECODE_BAD_RECORD && !lane->step->skip_bad_records) {
        stop_at_bad_record(lane, &decoded->reason);
    } else if (decoded->stop == DECODE_BAD_RECORD && decoded->bad_is_cut) {
        piece->state = PIECE_OVERSIZE;
    } else if (decoded->stop == DECODE_BAD_RECORD) {
        struct slice record = {lane->unread.data, decoded->bad.size};
        TRY(lane_keep_reject(lane, piece->lines, decoded->reason.message, record, error));
        piece->rejected++;
        advance(lane, piece, record.size, decoded->bad_lines);
    }
    return true;
}

static bool start_piece(struct lane *lane, struct piece *piece, struct error *error)
{
    if (!lane_prepare_decoder(lane, &lane->stop)) {
        piece->state = PIECE_UNREADABLE;
        return true;
    }
    if (lane->step->options->line_column != NO_COLUMN)
        TRY(guess_first_line(lane, piece, error));
    return read_more(lane, piece, error);
}

/* Decodes a batch, or deals with what is in the way of one. */
static bool read_piece(struct lane *lane, struct piece *piece, struct batch *batch,
                       struct error *error)
{
    if (!lane->unread.size)
        return piece->position == piece->start ? start_piece(lane, piece, error)
                                               : read_more(lane, piece, error);
    const struct stretch *stretch = piece->stretch;
    struct window window = {lane->unread, stretch->is_last &&
                                              piece->position + lane->unread.size == stretch->end};
    struct decoded *decoded = &lane->decoded;
    TRY(decoder_run(lane->decoder, window, MIN(piece->limit - piece->position, window.bytes.size),
                    decoded, error));
    lane->batch_bytes = lane->unread.data;
    lane->batch_position = piece->position;
    lane->batch_lines = piece->lines;
    advance(lane, piece, decoded->consumed, decoded->lines);
    if (!decoded->batch.selected.count)
        return piece->state != PIECE_OPEN || handle_stop(lane, piece, error);

    const struct file_options *options = lane->step->options;
    if (options->file_column != NO_COLUMN)
        TRY(fill_file_column(lane, options->file_column, error));
    if (options->line_column != NO_COLUMN)
        TRY(fill_line_column(lane, options->line_column, error));
    piece->records += decoded->batch.selected.count;
    *batch = decoded->batch;
    return true;
}

bool lane_read(struct lane *lane, struct batch *batch, struct error *error)
{
    *batch = (struct batch){0};
    while (!batch->selected.count && lane->arena.used_bytes < MOST_REJECT_BYTES) {
        struct piece *piece = lane_last_piece(lane);
        if (piece->state == PIECE_OPEN) {
            TRY(read_piece(lane, piece, batch, error));
        } else if (piece_is_complete(piece) && lane->current + 1 < lane->piece_count) {
            lane->current++;
            lane->unread = slice_of("");
        } else {
            break;
        }
    }
    return true;
}
