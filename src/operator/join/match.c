#include "operator/join/match.h"

#include "operator/join/expiry.h"
#include "operator/join/output.h"

/* A job under way. */
struct matching {
    const struct joiner *joiner;
    struct key_rows *rows;
    struct job *job;
    struct row_scan scan;     /* of the other side */
    struct selection matched; /* the deltas that match its current row */
    struct faults faults;
};

/* Whether the output has a row of a watched side by itself, apart from its pairs. */
static bool shows_alone(const struct join *join, bool is_matched)
{
    enum join_kind kind = join->plan->join.kind;
    return kind == JOIN_MARK || is_matched == (kind == JOIN_SEMI);
}

static bool check_condition(struct matching *matching)
{
    struct join_lane *own = matching->joiner->own;
    const struct job *job = matching->job;
    matching->matched = selection_first(job->count);
    matching->faults = (struct faults){0};
    if (!own->condition)
        return true;
    arena_reset(&own->checking);
    for (size_t index = 0; index < SIDE_COUNT; index++) {
        const struct join_side *side = &matching->joiner->join->sides[index];
        for (size_t i = 0; i < side->checked.count; i++) {
            size_t column = side->first_column + side->checked.columns[i];
            struct value *values = index == job->side
                                       ? own->delta_columns[column]
                                       : arena_alloc(&own->checking, job->count * sizeof *values);
            if (!(own->pair_columns[column] = values))
                return FAIL_MEMORY(matching->joiner->error);
            for (size_t row = 0; index != job->side && row < job->count; row++)
                values[row] = *own->row_columns[column];
        }
    }
    struct batch pairs = {own->pair_columns, NULL, matching->matched};
    return evaluator_filter(own->condition, &pairs, &own->checking, &matching->matched,
                            &matching->faults, matching->joiner->error);
}

/* A pair for which the condition fails is no match. Its error is held while both rows stay. */
static void report_faults(const struct matching *matching)
{
    const struct joiner *joiner = matching->joiner;
    const struct join *join = joiner->join;
    for (size_t i = 0; matching->faults.count && i < matching->job->count; i++) {
        const char *message = matching->faults.messages[i];
        if (!message)
            continue;
        joiner->own->spent_bytes += HELD_MESSAGE_BYTES;
        if (join->plan->inputs[SIDE_LEFT]->changing || join->plan->inputs[SIDE_RIGHT]->changing)
            held_note(joiner->lane, join->stage.config.held, slice_of(message),
                      matching->job->deltas[i].count * matching->scan.copies, false);
        else
            lane_refuse_fault(joiner->lane, join->relation, "a join", slice_of(message));
    }
}

static bool send_pairs(const struct matching *matching, struct instalment *instalment)
{
    const struct joiner *joiner = matching->joiner;
    const struct job *job = matching->job;
    struct joined_row pair = {0};
    pair.halves[!job->side] = (struct half_row){joiner->own->row_columns, 0};
    for (size_t i = 0; i < matching->matched.count; i++) {
        size_t row = matching->matched.rows[i];
        const struct delta *delta = &job->deltas[row];
        pair.halves[job->side] = (struct half_row){joiner->own->delta_columns, row};
        pair.item_bytes =
            matching->rows->key.bytes.size + delta->item.size + matching->scan.item.size;
        pair.order = delta->order;
        TRY(output_add(joiner, &pair, delta->count * matching->scan.copies, instalment));
    }
    return true;
}

/* The other side's row may have got its first match, or lost its last. */
static bool follow_matches(const struct matching *matching, struct instalment *instalment)
{
    const struct joiner *joiner = matching->joiner;
    const struct row_scan *scan = &matching->scan;
    struct joined_row alone = {.item_bytes = matching->rows->key.bytes.size + scan->item.size};
    alone.halves[scan->side] = (struct half_row){joiner->own->row_columns, 0};
    int64_t change = 0;
    for (size_t i = 0; i < matching->matched.count; i++) {
        const struct delta *delta = &matching->job->deltas[matching->matched.rows[i]];
        change += delta->count;
        alone.order = MAX(alone.order, delta->order);
    }
    bool counts = change && joiner->join->sides[scan->side].counts_matches;
    int64_t before = matching->rows->sides[!scan->side].total;
    if (counts) {
        struct delta nothing = {.item = scan->item};
        TRY(key_rows_count_matches(joiner, matching->rows, scan->side, nothing, &before));
        before /= scan->copies;
    }
    if ((before > 0) != (before + change > 0)) {
        alone.is_matched = before > 0;
        TRY(!shows_alone(joiner->join, alone.is_matched) ||
            output_add(joiner, &alone, -scan->copies, instalment));
        alone.is_matched = !alone.is_matched;
        TRY(!shows_alone(joiner->join, alone.is_matched) ||
            output_add(joiner, &alone, scan->copies, instalment));
    }
    struct delta more = {.item = scan->item, .count = change * scan->copies};
    return !counts || instalment->is_cut ||
           key_rows_count_matches(joiner, matching->rows, scan->side, more, &before);
}

/* Nothing but the output changes unless the row is finished. */
static bool match_row(struct matching *matching, bool *is_finished)
{
    const struct joiner *joiner = matching->joiner;
    const struct row_scan *scan = &matching->scan;
    struct job *job = matching->job;
    struct instalment instalment = {.sent = job->sent};
    TRY(joiner_read_item(joiner, scan->side, matching->rows->key.bytes, scan->item,
                         joiner->own->row_columns, 0) &&
        check_condition(matching) &&
        (!joiner->join->shows_pairs || send_pairs(matching, &instalment)) &&
        (!joiner->join->sides[scan->side].is_watched || follow_matches(matching, &instalment)));
    joiner->own->spent_bytes += 2 * job->count;
    *is_finished = !instalment.is_cut;
    job->sent = *is_finished ? 0 : instalment.sent;
    for (size_t i = 0; *is_finished && i < matching->matched.count; i++)
        job->deltas[matching->matched.rows[i]].matches += scan->copies;
    if (*is_finished)
        report_faults(matching);
    return true;
}

/* With a time bound, only a stretch of the other side's rows can match. Gives where that ends. */
static bool narrow_scan(struct matching *matching, int64_t *last_us)
{
    const struct job *job = matching->job;
    const struct join_side *side = &matching->joiner->join->sides[job->side];
    *last_us = time_plus(item_time_us(job->deltas[job->count - 1].item), side->latest_us);
    if (job->place.item.size)
        return true;
    uint64_t first = sortable_time(time_plus(item_time_us(job->deltas->item), side->earliest_us));
    matching->scan.place.item = (struct slice){(const char *)&first, TIME_BYTES};
    return joiner_keep(matching->joiner, &matching->scan.place.item);
}

static bool match_rows(struct matching *matching, bool *is_done)
{
    const struct joiner *joiner = matching->joiner;
    struct row_scan *scan = &matching->scan;
    struct job *job = matching->job;
    int64_t last_us = INT64_MAX;
    *scan = (struct row_scan){matching->rows, !job->side, job->place, .item = NO_VALUE};
    TRY(!joiner->join->is_timed || narrow_scan(matching, &last_us));
    for (bool is_first = true; *is_done; is_first = false) {
        TRY(row_scan_next(joiner, scan));
        if (!scan->item.data || (joiner->join->is_timed && item_time_us(scan->item) > last_us))
            return true;
        *is_done = is_first || !joiner_is_spent(joiner);
        TRY(!*is_done || match_row(matching, is_done));
    }
    job->place = scan->place;
    return true;
}

/* Without a condition, the totals may tell all that the job changes. */
static bool needs_rows(const struct join *join, const struct key_rows *rows, const struct job *job)
{
    if (job->cannot_match || !rows->sides[!job->side].total)
        return false;
    if (join->shows_pairs || join->plan->join.condition || join->is_timed)
        return true;
    int64_t total = rows->sides[job->side].total;
    for (size_t i = 0; i < job->count; i++)
        total += job->deltas[i].count;
    return job->side == SIDE_RIGHT && (total > 0) != (rows->sides[job->side].total > 0);
}

static bool send_deltas_alone(const struct joiner *joiner, const struct key_rows *rows,
                              const struct job *job)
{
    bool counts = joiner->join->sides[job->side].counts_matches;
    for (size_t row = 0; row < job->count; row++) {
        const struct delta *delta = &job->deltas[row];
        int64_t matches =
            counts || job->cannot_match ? delta->matches : rows->sides[!job->side].total;
        struct joined_row alone = {.is_matched = matches > 0,
                                   .item_bytes = rows->key.bytes.size + delta->item.size,
                                   .order = delta->order};
        alone.halves[job->side] = (struct half_row){joiner->own->delta_columns, row};
        TRY(!shows_alone(joiner->join, alone.is_matched) ||
            output_add(joiner, &alone, delta->count, NULL));
        struct delta more = {.item = delta->item, .count = matches * delta->count};
        int64_t before;
        TRY(!counts || !matches || key_rows_count_matches(joiner, rows, job->side, more, &before));
    }
    return true;
}

bool job_run(const struct joiner *joiner, struct key_rows *rows, struct job *job, bool *is_done)
{
    const struct join *join = joiner->join;
    bool is_watched = join->sides[job->side].is_watched;
    bool scans = needs_rows(join, rows, job);
    for (size_t i = 0; (scans || is_watched) && i < job->count; i++)
        TRY(joiner_read_item(joiner, job->side, rows->key.bytes, job->deltas[i].item,
                             joiner->own->delta_columns, i));
    *is_done = true;
    TRY(!scans ||
        match_rows(&(struct matching){.joiner = joiner, .rows = rows, .job = job}, is_done));
    if (!*is_done)
        return true;
    TRY(!is_watched || send_deltas_alone(joiner, rows, job));
    return job->cannot_match || (key_rows_add(joiner, rows, job->side, job->deltas, job->count) &&
                                 (!join->is_timed || expiry_list(joiner, rows, job->side,
                                                                 item_time_us(job->deltas->item))));
}
