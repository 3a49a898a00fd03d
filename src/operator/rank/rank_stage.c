/* Each partition's key names an ordered set of its entries, with their counts of copies. Nothing
 * else is stored: one walk over the set and the step's changes counts off the rows both as they
 * were and as they will be. */
#include "operator/rank/rank_stage.h"

#include "operator/ordered_set.h"
#include "operator/rank/pile.h"

struct rank_stage {
    struct stage stage;
    struct arena arena;
    struct rank_format format;
    bool reads_row_number, reads_rank, reads_dense_rank;
    bool keeps_all;
};

/* An entry that the step affects. */
struct move {
    struct move *next;
    struct slice entry;
    struct rank_span before, after;
};

/* Running on a chunk. */
struct pass {
    const struct rank_stage *rank;
    struct lane *lane;
    struct value **columns;
    int8_t weights[BATCH_ROWS];
    uint64_t orders[BATCH_ROWS];
    size_t row_count;
};

/* Walking one partition. */
struct walk {
    struct pass *pass;
    const struct entrant *changes; /* that it has not come to yet */
    struct rank_counter before, after;
    struct slice order; /* of the last entry */
    struct move *moves, **end_of_moves;
};

static bool accept(struct stage *stage, struct lane *lane, const struct delivery *delivery,
                   struct error *error)
{
    return piles_add(&((struct rank_stage *)stage)->format, &stage->inboxes[lane->index],
                     &delivery->batch, &lane->keys, error);
}

/* Whether readers can tell the copies in two spans apart by more than their row numbers. */
static bool ranks_differ(const struct rank_stage *rank, struct rank_span a, struct rank_span b)
{
    return (rank->reads_rank && a.rank != b.rank) ||
           (rank->reads_dense_rank && a.dense_rank != b.dense_rank);
}

static bool has_moved(const struct rank_stage *rank, struct rank_span a, struct rank_span b)
{
    return a.count != b.count || (!rank->keeps_all && a.kept != b.kept) ||
           (a.count &&
            (ranks_differ(rank, a, b) || (rank->reads_row_number && a.first != b.first)));
}

static bool count_entry(struct walk *walk, struct slice entry, int64_t stored, int64_t change,
                        struct error *error)
{
    const struct rank_stage *rank = walk->pass->rank;
    const struct rank_plan *plan = &rank->format.plan->rank;
    if (!slice_starts_with(entry, walk->order))
        walk->before.is_tied = walk->after.is_tied = false;
    walk->order = rank_entry_order(entry);
    struct rank_span before = rank_count_off(plan, &walk->before, (uint64_t)MAX(stored, 0));
    struct rank_span after = rank_count_off(plan, &walk->after, (uint64_t)MAX(stored + change, 0));
    if (!has_moved(rank, before, after))
        return true;
    /* The set's own bytes do not outlast a change to it. */
    struct arena *arena = &walk->pass->lane->work;
    struct move *move = arena_alloc(arena, sizeof *move);
    if (!move || (stored && !(entry.data = arena_copy(arena, entry))))
        return FAIL_MEMORY(error);
    *move = (struct move){NULL, entry, before, after};
    *walk->end_of_moves = move;
    walk->end_of_moves = &move->next;
    return true;
}

static bool is_over(const struct walk *walk)
{
    const struct rank_counter *a = &walk->before;
    const struct rank_counter *b = &walk->after;
    return (a->is_spent && b->is_spent) ||
           (!walk->changes && a->rows == b->rows && a->rank == b->rank &&
            a->dense_rank == b->dense_rank && a->is_tied == b->is_tied);
}

/* Counts the changes below a stored entry, or with NO_VALUE all that are left. */
static bool count_new_entries(struct walk *walk, struct slice below, struct error *error)
{
    const struct entrant *change;
    while ((change = walk->changes) && !is_over(walk) &&
           (!below.data || slice_compare(entrant_entry(change), below) < 0)) {
        walk->changes = change->next;
        TRY(count_entry(walk, entrant_entry(change), 0, change->weight, error));
    }
    return true;
}

static bool visit_entry(void *context, struct slice entry, int64_t count, bool *is_done,
                        struct error *error)
{
    struct walk *walk = context;
    TRY(count_new_entries(walk, entry, error));
    int64_t change = 0;
    if (walk->changes && slice_equal(entrant_entry(walk->changes), entry)) {
        change = walk->changes->weight;
        walk->changes = walk->changes->next;
    }
    TRY(count_entry(walk, entry, count, change, error));
    *is_done = is_over(walk);
    return true;
}

static bool flush(struct pass *pass, struct error *error)
{
    struct batch batch = {pass->columns, pass->weights, selection_first(pass->row_count)};
    pass->row_count = 0;
    return !batch.selected.count ||
           flow_push(pass->rank->stage.config.output, pass->lane, &batch, pass->orders, error);
}

/* Emits the copies whose row numbers are from the row's own up to, but without, `end`. */
static bool emit_copies(struct pass *pass, struct ranked_row row, uint64_t end, int8_t weight,
                        struct error *error)
{
    const struct rank_format *format = &pass->rank->format;
    struct arena *arena = &pass->lane->work;
    for (; row.numbers[RANK_ROW_NUMBER] < end; row.numbers[RANK_ROW_NUMBER]++) {
        TRY((pass->columns || (pass->columns = rank_columns(format, arena, error))) &&
            (pass->row_count < BATCH_ROWS || flush(pass, error)) &&
            rank_read_row(format, &row, arena, pass->columns, pass->row_count, error));
        pass->orders[pass->row_count] = ORDER_OF_NET_CHANGES;
        pass->weights[pass->row_count++] = weight;
    }
    return true;
}

/* Emits the copies that only one side of a move has. */
static bool emit_side(struct pass *pass, struct slice partition, const struct move *move,
                      int8_t weight, struct error *error)
{
    struct rank_span own = weight < 0 ? move->before : move->after;
    struct rank_span other = weight < 0 ? move->after : move->before;
    if (ranks_differ(pass->rank, own, other))
        other.count = 0;
    if (!pass->rank->reads_row_number)
        other.first = own.first;
    struct ranked_row row = {partition, move->entry, {own.first, own.rank, own.dense_rank}};
    uint64_t end = own.first + own.count;
    TRY(emit_copies(pass, row, MIN(end, other.first), weight, error));
    row.numbers[RANK_ROW_NUMBER] = MAX(own.first, other.first + other.count);
    return emit_copies(pass, row, end, weight, error);
}

static bool store(const struct ordered_set *set, struct slice entry, int64_t change,
                  struct error *error)
{
    arena_reset(set->arena);
    return !change || ordered_set_add(set, entry, change, error);
}

static bool run_partition(struct pass *pass, struct shard *shard, struct item *item,
                          struct error *error)
{
    const struct rank_stage *rank = pass->rank;
    struct ordered_set set = {shard, rank->stage.config.space,
                              ordered_set_name_of_root(item_key(item)), &pass->lane->brief};
    const struct entrant *changes = piles_take_sorted(item);
    struct walk walk = {pass, changes, .order = slice_of(""), .end_of_moves = &walk.moves};
    arena_reset(set.arena);
    TRY(ordered_set_walk(&set, visit_entry, &walk, error) &&
        count_new_entries(&walk, NO_VALUE, error));

    /* A row number may be a key, whose old row must go before its new one comes. */
    for (const struct move *move = walk.moves; move; move = move->next)
        TRY(emit_side(pass, set.name, move, -1, error));
    for (const struct move *move = walk.moves; move; move = move->next)
        TRY(emit_side(pass, set.name, move, 1, error));

    for (; rank->keeps_all && changes; changes = changes->next)
        TRY(store(&set, entrant_entry(changes), changes->weight, error));
    for (const struct move *move = walk.moves; !rank->keeps_all && move; move = move->next)
        TRY(store(&set, move->entry, (int64_t)move->after.kept - (int64_t)move->before.kept,
                  error));
    return true;
}

static bool run(struct stage *stage, struct lane *lane, const struct chunk *chunk,
                struct error *error)
{
    struct pass *pass = arena_alloc(&lane->work, sizeof *pass);
    if (!pass)
        return FAIL_MEMORY(error);
    pass->rank = (struct rank_stage *)stage;
    pass->lane = lane;
    pass->columns = NULL;
    pass->row_count = 0;
    for (size_t i = 0; i < chunk->count; i++)
        TRY(run_partition(pass, chunk->shard, chunk->items[i], error));
    return flush(pass, error);
}

static void destroy(struct stage *stage)
{
    arena_free(&((struct rank_stage *)stage)->arena);
}

struct stage *rank_stage_create(const struct plan *plan, const struct stage_config *config,
                                struct error *error)
{
    static const struct stage_type type = {
        .accept = accept, .run = run, .destroy = destroy, .codec = &pile_codec};
    struct rank_stage *rank = stage_create(&type, sizeof *rank, config, error);
    if (!rank)
        return NULL;
    const bool *reads = plan->read + plan->inputs[0]->schema.count;
    rank->reads_row_number = reads[RANK_ROW_NUMBER];
    rank->reads_rank = reads[RANK_RANK];
    rank->reads_dense_rank = reads[RANK_DENSE_RANK];
    rank->keeps_all = plan->inputs[0]->changing;
    if (rank_format_init(&rank->format, plan, &rank->arena, error))
        return &rank->stage;
    stage_destroy(&rank->stage);
    return NULL;
}
