#include "connector/file/obstacle.h"

#include "connector/file/lines.h"

/* Searches the rest of the file for evidence. Without any, the record stops the run even if bad
 * records are skipped: it is not bad, and neither are the others like it. */
static bool settle_dialect(struct lane *lane, struct piece *piece, struct error *error)
{
    struct step *step = lane->step;
    struct input *input = piece->stretch->input;
    size_t size = USUAL_REACH_BYTES;
    for (uint64_t offset = piece->position; size <= 2 * RECORD_MAX_BYTES;) {
        struct window ahead;
        TRY(content_fetch(input->content, offset, size, &ahead.bytes, error));
        bool is_all = ahead.bytes.size < size;
        ahead.is_last = is_all && step->catalog->once && input_is_whole(input);
        size_t consumed = 0;
        bool settled = false;
        TRY(dialect_settle(input->dialect, &step->options->shape, ahead, &consumed, &settled,
                           error));
        if (settled) {
            input->dialect_serial = ++step->last_dialect_serial;
            piece->state = PIECE_OPEN;
            return true;
        }
        if (is_all)
            break;
        offset += consumed;
        size = consumed ? USUAL_REACH_BYTES : size * 2;
    }
    piece->state = PIECE_STOPPED;
    return true;
}

/* Rejects what lies between the position and the first line end after a known start of it. */
static bool skip_record(struct lane *lane, struct piece *piece, const char *reason,
                        size_t known_bytes, uint64_t known_lines, struct error *error)
{
    struct input *input = piece->stretch->input;
    struct slice start;
    TRY(content_fetch(input->content, piece->position, REJECT_TEXT_BYTES, &start, error));
    /* Copied, because the way to the end moves a compressed file's window. */
    if (!(start.data = arena_copy(&lane->arena, start)))
        return FAIL_MEMORY(error);
    uint64_t end;
    bool has_line_end, once = lane->step->catalog->once;
    TRY(lines_find_end(input, piece->position + known_bytes, &end, &has_line_end, error));
    TRY(input_check_ending(input, !once, error));
    if (!has_line_end && !(once && input_is_whole(input))) {
        piece->state = PIECE_STARVED;
        return true;
    }
    start.size = MIN(start.size, end - piece->position);
    TRY(lane_prepare_decoder(lane, error));
    TRY(lane_keep_reject(lane, piece->lines, reason, start, error));
    piece->rejected++;
    piece->position = end;
    piece->lines += known_lines + has_line_end;
    piece->state = PIECE_OPEN;
    return true;
}

static void extend_reach(struct input *input)
{
    assert(input->reach_bytes < WINDOW_MAX_BYTES);
    input->reach_bytes *= 8;
    if (input->reach_bytes >= RECORD_MAX_BYTES)
        input->reach_bytes = WINDOW_MAX_BYTES;
}

static bool refuse_grown_line(struct lane *lane, struct piece *piece, struct error *error)
{
    error_set(&lane->stop, ERROR_DATA,
              "the line has grown since an earlier run with --once took it for a whole record");
    if (lane->step->skip_bad_records)
        return skip_record(lane, piece, lane->stop.message, 0, 0, error);
    error_set_hint(&lane->stop,
                   "put a line end before the new text if that is a record of its own; if the line "
                   "was read half-written, count everything anew with --rebuild %s",
                   lane->step->catalog->source_name);
    piece->state = PIECE_STOPPED;
    return true;
}

bool obstacle_clear(struct lane *lane, struct error *error)
{
    struct piece *piece = lane_last_piece(lane);
    switch (piece->state) {
    case PIECE_UNSETTLED:
        return settle_dialect(lane, piece, error);
    case PIECE_LONG:
        extend_reach(piece->stretch->input);
        return true;
    case PIECE_OVERSIZE:
        return skip_record(lane, piece, lane->decoded.reason.message, lane->decoded.bad.size,
                           lane->decoded.bad_lines, error);
    case PIECE_GROWN:
        return refuse_grown_line(lane, piece, error);
    default:
        return true;
    }
}
