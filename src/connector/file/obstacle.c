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

static bool skip_record(struct lane *lane, struct piece *piece, const struct error *reason,
                        bool by_quotes, struct error *error)
{
    struct input *input = piece->stretch->input;
    struct line_span span;
    TRY(lines_pass_record(input, piece->position, by_quotes, &span, error));
    bool once = lane->step->catalog->once;
    TRY(input_check_ending(input, !once, error));
    if (!span.is_closed && !(once && input_is_whole(input))) {
        piece->state = PIECE_STARVED;
        return true;
    }
    struct slice start;
    TRY(content_fetch(input->content, piece->position, MIN(span.end - piece->position, 4 * KIB),
                      &start, error));
    TRY(lane_prepare_decoder(lane, error));
    TRY(lane_keep_reject(lane, piece->lines, reason->message, start, error));
    piece->rejected++;
    piece->position = span.end;
    piece->lines += span.lines;
    piece->state = PIECE_OPEN;
    return true;
}

static bool refuse_long_record(struct lane *lane, struct piece *piece, struct error *error)
{
    struct input *input = piece->stretch->input;
    if (input->reach_bytes < WINDOW_MAX_BYTES) {
        input->reach_bytes *= 8;
        if (input->reach_bytes >= RECORD_MAX_BYTES)
            input->reach_bytes = WINDOW_MAX_BYTES;
        return true;
    }
    /* If a line end did not end the record, then it was inside quotes. */
    bool has_line_ends =
        dialect_find_line(input->dialect, lane->unread, piece->position) != SIZE_MAX;
    struct error reason;
    error_set(&reason, ERROR_DATA, "the record is longer than %zu MiB", RECORD_MAX_BYTES / MIB);
    if (has_line_ends)
        error_set_hint(&reason, "look for a quote that is never closed");
    if (lane->step->skip_bad_records)
        return skip_record(lane, piece, &reason, has_line_ends, error);
    lane_stop(lane, &reason);
    return true;
}

static bool refuse_grown_line(struct lane *lane, struct piece *piece, struct error *error)
{
    error_set(&lane->stop, ERROR_DATA,
              "the line has grown since an earlier run with --once took it for a whole record");
    if (lane->step->skip_bad_records)
        return skip_record(lane, piece, &lane->stop, false, error);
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
        return refuse_long_record(lane, piece, error);
    case PIECE_GROWN:
        return refuse_grown_line(lane, piece, error);
    default:
        return true;
    }
}
