#include "connector/file/identity.h"
#include "connector/file/lines.h"
#include "connector/file/step.h"

#include <stdlib.h>

/* Less than this is not worth another lane. */
#define LEAST_LANE_BYTES (64 * KIB)
/* What a step may hold in memory of compressed files. */
#define MOST_UNPACKED_BYTES (8 * MIB)

bool step_init(struct step *step, struct catalog *catalog, const struct file_options *options,
               const struct source_config *config, struct error *error)
{
    step->catalog = catalog;
    step->options = options;
    step->skip_bad_records = config->skip_bad_records;
    step->pieces = calloc(config->lane_count + STEP_MAX_FILES, sizeof *step->pieces);
    step->lanes = aligned_alloc(_Alignof(struct lane), config->lane_count * sizeof *step->lanes);
    if (!step->pieces || !step->lanes)
        return FAIL_MEMORY(error);
    for (; step->lane_count < config->lane_count; step->lane_count++) {
        struct lane *lane = &step->lanes[step->lane_count];
        *lane = (struct lane){.step = step};
        monitor_init(&lane->counting);
    }
    return true;
}

void step_free(struct step *step)
{
    for (size_t i = 0; i < step->lane_count; i++) {
        struct lane *lane = &step->lanes[i];
        if (lane->decoder)
            decoder_destroy(lane->decoder);
        buffer_free(&lane->buffer);
        arena_free(&lane->arena);
        free(lane->file_values);
        free(lane->line_values);
        monitor_destroy(&lane->counting);
    }
    free(step->lanes);
    free(step->pieces);
    buffer_free(&step->scratch);
    arena_free(&step->arena);
}

/* Choosing the stretches */

/* Lets an input rest that has nothing to read now. */
static bool rest_input(struct step *step, struct input *input, enum input_rest rest,
                       struct error *error)
{
    if (input->split) {
        struct sighting seen;
        TRY(input_sight(input, input->split->mark.offset, &seen, error));
        identity_note(step->catalog, input->split, seen);
    }
    catalog_rest(step->catalog, input, rest);
    return true;
}

/* Sets the stretch's input if there is something in it to read. */
static bool measure(struct step *step, struct input *input, size_t room, struct stretch *stretch,
                    struct error *error)
{
    const struct split *split = input->split;
    struct content *content = input->content;
    bool once = step->catalog->once;
    stretch->start = split ? split->mark.offset : input->preamble.bytes;
    stretch->lines = split ? split->lines : input->preamble.lines;
    TRY(content_load(content, stretch->start, stretch->start + room + input->reach_bytes, error));
    TRY(input_check_ending(input, !once, error));
    if (content_ending(content) == CONTENT_CUT)
        return rest_input(step, input, REST_CUT, error);

    stretch->end = content_end(content);
    if (input->replay_end)
        stretch->end = MIN(stretch->end, input->replay_end);
    else if (once && !content_is_compressed(content))
        stretch->end = MIN(stretch->end, input->listed_size);
    bool ends_replay = input->replay_end && stretch->end == input->replay_end;
    stretch->limit = MIN(stretch->end, stretch->start + room);
    stretch->sees_all = content_ending(content) == CONTENT_ENDS || ends_replay;
    stretch->is_last = input->replay_end ? ends_replay : once && input_is_whole(input);
    enum line_sequel sequel = SEQUEL_LINE_END;
    if (split && split->has_open_line)
        TRY(lines_find_sequel(content, stretch->start, &sequel, error));
    if (stretch->start >= stretch->end || sequel == SEQUEL_NONE)
        return rest_input(step, input, REST_FINISHED, error);
    stretch->line_grew = sequel == SEQUEL_TEXT;
    stretch->input = input;
    return true;
}

static bool prepare(struct step *step, struct input *input, size_t room, struct stretch *stretch,
                    struct error *error)
{
    struct catalog *catalog = step->catalog;
    bool readable;
    TRY(identity_confirm(catalog, input, &readable, error));
    if (!readable)
        return true;
    if (input->split && input->split->seen.is_finished) {
        catalog_rest(catalog, input, REST_FINISHED);
        return true;
    }
    enum input_rest rest = REST_NONE;
    if (!input->dialect)
        TRY(input_find_dialect(input, &step->options->shape, catalog->once, &rest, error));
    if (!input->dialect)
        return rest_input(step, input, rest, error);
    if (!input->dialect_serial)
        input->dialect_serial = ++step->last_dialect_serial;
    if (content_is_compressed(input->content))
        room = MIN(room, MOST_UNPACKED_BYTES);
    return measure(step, input, room, stretch, error);
}

/* A file is compared with splits only, so it must wait a step if its original has none yet. */
static bool may_copy_another(const struct step *step, const struct input *input)
{
    if (input->split || !identity_could_be_copy(step->catalog, input))
        return false;
    for (size_t i = 0; i < step->stretch_count; i++) {
        const struct input *other = step->stretches[i].input;
        if (!other->split && other->opening.opening_hash == input->opening.opening_hash)
            return true;
    }
    return false;
}

static bool needs_one_lane(const struct stretch *stretch)
{
    return stretch->line_grew || stretch->input->reach_bytes > USUAL_REACH_BYTES;
}

/* An error in a file that was rewritten meanwhile means nothing. */
static bool doubt_if_rewritten(struct step *step, struct input *input)
{
    struct error ignored;
    bool intact = true;
    if (!input->content || !content_refresh(input->content, &intact, &ignored) || intact)
        return false;
    catalog_doubt(step->catalog, input);
    return true;
}

static bool choose_stretches(struct step *step, size_t room, uint64_t *total, struct error *error)
{
    struct catalog *catalog = step->catalog;
    size_t unpacked = 0;
    struct input *next = TAILQ_FIRST(&catalog->queue);
    while (next && !catalog->is_stale && *total < room && unpacked < MOST_UNPACKED_BYTES &&
           step->stretch_count < STEP_MAX_FILES) {
        struct input *input = next;
        next = TAILQ_NEXT(input, in_queue);
        struct stretch stretch = {0};
        /* The files before a bad one are read first; the next step meets the error again. */
        if (!prepare(step, input, room - *total, &stretch, error))
            return step->stretch_count || doubt_if_rewritten(step, input);
        if (!stretch.input) {
            if (catalog->open_count > step->stretch_count + KEPT_OPEN)
                catalog_close(catalog, input);
            continue;
        }
        if (step->stretch_count && (needs_one_lane(&stretch) || may_copy_another(step, input)))
            break;
        step->stretches[step->stretch_count++] = stretch;
        *total += stretch.limit - stretch.start;
        if (content_is_compressed(input->content))
            unpacked += stretch.limit - stretch.start;
        if (stretch.limit < stretch.end || needs_one_lane(&stretch))
            break;
    }
    return true;
}

/* Cutting them into lanes */

static struct lane *add_lane(struct step *step, struct piece *pieces)
{
    struct lane *lane = &step->lanes[step->used_lanes++];
    lane->pieces = pieces;
    lane->piece_count = lane->current = 0;
    lane->unread = slice_of("");
    arena_reset(&lane->arena);
    lane->rejects = NULL;
    lane->reject_count = 0;
    lane->is_counted = false;
    return lane;
}

/* Just past the first line end from `offset` on, or the stretch's limit if that is not near. */
static bool find_cut(struct step *step, const struct stretch *stretch, uint64_t offset,
                     uint64_t *cut, struct error *error)
{
    *cut = stretch->limit;
    for (size_t size = 4 * KIB; size <= USUAL_REACH_BYTES; size *= 16) {
        struct slice bytes;
        TRY(content_view(stretch->input->content, offset, MIN(size, stretch->limit - offset),
                         &step->scratch, &bytes, error));
        size_t line = dialect_find_line(stretch->input->dialect, bytes, offset);
        if (line < bytes.size) {
            *cut = offset + line;
            break;
        }
    }
    return true;
}

static bool cut_lanes(struct step *step, uint64_t total, struct error *error)
{
    size_t lanes = needs_one_lane(&step->stretches[0]) ? 1 : total / LEAST_LANE_BYTES;
    lanes = MAX(MIN(lanes, step->lane_count), 1);
    uint64_t share = total / lanes + 1, laid_out = 0;
    struct piece *piece = step->pieces;
    struct lane *lane = add_lane(step, piece);
    for (size_t i = 0; i < step->stretch_count; i++) {
        struct stretch *stretch = &step->stretches[i];
        for (uint64_t start = stretch->start, limit; start < stretch->limit; start = limit) {
            if (laid_out >= share * step->used_lanes)
                lane = add_lane(step, piece);
            if (start == stretch->start)
                stretch->first_lane = step->used_lanes - 1;
            uint64_t room = MAX(share * step->used_lanes, laid_out) - laid_out;
            limit = stretch->limit;
            if (start + room < limit)
                TRY(find_cut(step, stretch, start + room, &limit, error));
            *piece++ = (struct piece){.stretch = stretch,
                                      .start = start,
                                      .limit = limit,
                                      .state = stretch->line_grew ? PIECE_GROWN : PIECE_OPEN,
                                      .position = start,
                                      .first_line = stretch->lines};
            lane->piece_count++;
            laid_out += limit - start;
        }
    }
    return true;
}

bool step_begin(struct step *step, size_t lane_bytes, struct error *error)
{
    step->stretch_count = step->used_lanes = 0;
    arena_reset(&step->arena);
    uint64_t total = 0;
    TRY(choose_stretches(step, lane_bytes * step->lane_count, &total, error));
    return !step->stretch_count || cut_lanes(step, total, error);
}
