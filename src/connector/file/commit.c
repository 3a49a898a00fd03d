#include "connector/file/identity.h"
#include "connector/file/lines.h"
#include "connector/file/obstacle.h"
#include "connector/file/step.h"

#include <inttypes.h>

/* Whether a lane starts where the one before it has ended. If so, its first line is now known. */
static bool joins_up(const struct step *step, const struct lane *before, struct lane *lane)
{
    const struct piece *last = lane_last_piece(before);
    struct piece *first = lane->pieces;
    if (last + 1 != first || !piece_is_complete(last))
        return false;
    if (first->stretch != last->stretch)
        return true;
    uint64_t first_line = last->first_line + last->lines;
    if (last->position != first->start ||
        (step->options->line_column != NO_COLUMN && first->first_line != first_line))
        return false;
    first->first_line = first_line;
    return true;
}

/* Tells each stretch what the first so many lanes have read of it. */
static void tally(struct step *step, size_t lanes_kept)
{
    for (size_t i = 0; i < step->stretch_count; i++) {
        step->stretches[i].last_piece = NULL;
        step->stretches[i].records = 0;
    }
    if (!lanes_kept)
        return;
    const struct piece *last = lane_last_piece(&step->lanes[lanes_kept - 1]);
    for (const struct piece *piece = step->pieces; piece <= last; piece++) {
        piece->stretch->last_piece = piece;
        piece->stretch->records += piece->records + piece->rejected;
    }
}

/* A file is not known until a record of it was read. Before that, its header and first record are
 * free to be mended. */
static bool moves_split(const struct stretch *stretch)
{
    const struct piece *piece = stretch->last_piece;
    if (piece->position == stretch->start)
        return false;
    return stretch->input->split || stretch->records ||
           (piece->state == PIECE_DONE && piece->position < stretch->end);
}

static bool take_mark(struct stretch *stretch, struct error *error)
{
    const struct input *input = stretch->input;
    uint64_t position = stretch->last_piece->position;
    stretch->mark = input->split ? input->split->mark : input->opening;
    if (position < stretch->mark.opening_size) {
        struct slice opening;
        TRY(content_fetch(input->content, 0, position, &opening, error));
        if (!opening.size)
            return true; /* the file was emptied, as the check that follows will find */
        stretch->mark = mark_of_opening(opening);
    }
    TRY(mark_advance(&stretch->mark, input->content, position, error));
    TRY(lines_is_open(input->content, position, &stretch->has_open_line, error));
    stretch->has_open_line &= position == content_end(input->content);
    return input_sight(input, position, &stretch->seen, error);
}

/* The marks are taken first, so that the check vouches for them as well as for the rows. */
static bool find_rewritten(struct step *step, struct stretch **rewritten, struct error *error)
{
    *rewritten = NULL;
    for (size_t i = 0; i < step->stretch_count && step->stretches[i].last_piece; i++) {
        struct stretch *stretch = &step->stretches[i];
        if (moves_split(stretch))
            TRY(take_mark(stretch, error));
        bool intact;
        TRY(content_refresh(stretch->input->content, &intact, error));
        if (!intact || stretch->last_piece->state == PIECE_SHRANK) {
            *rewritten = stretch;
            break;
        }
    }
    return true;
}

static bool keep_lanes(struct step *step, size_t *kept, struct error *error)
{
    *kept = 1;
    while (*kept < step->used_lanes && joins_up(step, &step->lanes[*kept - 1], &step->lanes[*kept]))
        ++*kept;
    TRY(obstacle_clear(&step->lanes[*kept - 1], error));
    for (;;) {
        tally(step, *kept);
        struct stretch *rewritten;
        TRY(find_rewritten(step, &rewritten, error));
        if (!rewritten)
            return true;
        *kept = rewritten->first_lane;
        catalog_doubt(step->catalog, rewritten->input);
    }
}

static bool move_split(struct catalog *catalog, const struct stretch *stretch, struct error *error)
{
    struct input *input = stretch->input;
    if (!input->split)
        TRY(identity_add_split(catalog, input, &stretch->mark, error));
    struct split *split = input->split;
    split->mark = stretch->mark;
    split->lines = stretch->last_piece->first_line + stretch->last_piece->lines;
    split->has_open_line = stretch->has_open_line;
    split->seen = stretch->seen;
    buffer_clear(&split->dialect);
    dialect_save(input->dialect, &split->dialect);
    catalog->ledger.revision++;
    return buffer_check(&split->dialect, error);
}

static bool commit_stretch(struct catalog *catalog, const struct stretch *stretch,
                           struct error *error)
{
    struct input *input = stretch->input;
    const struct piece *piece = stretch->last_piece;
    if (moves_split(stretch))
        TRY(move_split(catalog, stretch, error));
    if (piece->position > stretch->start && piece->state != PIECE_LONG)
        input->reach_bytes = USUAL_REACH_BYTES;
    if (piece->state == PIECE_STARVED)
        catalog_rest(catalog, input, REST_OPEN_LINE);
    else if (piece->state == PIECE_DONE && piece->position == stretch->end && stretch->sees_all)
        catalog_rest(catalog, input, REST_FINISHED);
    return true;
}

static bool gather_rejects(struct step *step, struct source_outcome *outcome, struct error *error)
{
    size_t count = 0;
    for (size_t i = 0; i < outcome->lanes_kept; i++)
        count += step->lanes[i].reject_count;
    struct reject *rejects = ARENA_NEW(&step->arena, struct reject, count);
    if (!rejects)
        return FAIL_MEMORY(error);
    outcome->rejects = rejects;
    for (size_t i = 0; i < outcome->lanes_kept; i++) {
        const struct lane *lane = &step->lanes[i];
        for (size_t r = 0; r < lane->reject_count; r++) {
            const struct lane_reject *kept = &lane->rejects[r];
            const char *position =
                arena_printf(&step->arena, "%s:%" PRIu64, kept->piece->stretch->input->label,
                             kept->piece->first_line + kept->line + 1);
            if (!position)
                return FAIL_MEMORY(error);
            rejects[outcome->reject_count++] =
                (struct reject){position, kept->reason, kept->record};
        }
    }
    return true;
}

static bool describe_outcome(struct step *step, struct source_outcome *outcome, struct error *error)
{
    if (!outcome->lanes_kept)
        return true;
    struct lane *lane = &step->lanes[outcome->lanes_kept - 1];
    const struct piece *last = lane_last_piece(lane);
    for (const struct piece *piece = step->pieces; piece <= last; piece++) {
        outcome->records += piece->records;
        outcome->bytes += piece->position - piece->start;
    }
    if (last->state == PIECE_STOPPED)
        error_set_place(&lane->stop, "%s:%" PRIu64, last->stretch->input->label,
                        last->first_line + last->lines + 1);
    if (last->state == PIECE_STOPPED || last->state == PIECE_UNREADABLE)
        outcome->stopped_by = &lane->stop;
    return gather_rejects(step, outcome, error);
}

bool step_end(struct step *step, struct source_outcome *outcome, struct error *error)
{
    *outcome = (struct source_outcome){0};
    TRY(keep_lanes(step, &outcome->lanes_kept, error));
    TRY(describe_outcome(step, outcome, error));
    for (size_t i = 0; i < step->stretch_count; i++) {
        const struct stretch *stretch = &step->stretches[i];
        if (stretch->last_piece)
            TRY(commit_stretch(step->catalog, stretch, error));
        else
            catalog_close(step->catalog, stretch->input);
    }
    catalog_close_spare(step->catalog);
    for (size_t i = 0; i < step->used_lanes; i++) {
        if (step->lanes[i].buffer.capacity > 2 * USUAL_REACH_BYTES)
            buffer_free(&step->lanes[i].buffer);
    }
    return true;
}
