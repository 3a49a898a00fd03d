/* The right input goes into a hash table, and the left's rows look their keys up in it. If the
 * right outgrows its memory, both go to files, in parts by key. Each part is then joined in passes:
 * one table's worth of its right rows against all its left rows. So one key may have any number of
 * rows.
 */
#include "engine/join_cursor.h"

#include "base/hash.h"
#include "engine/join_input.h"
#include "sql/evaluate.h"
#include "sql/join.h"

#include <stdlib.h>

#define MIN_TABLE_BYTES MIB
/* Pairs can share one wide row, but whatever reads them may copy it for each. */
#define BATCH_MAX_BYTES MIB

struct right_row {
    struct right_row *older;
    struct right_row *next; /* in its bucket */
    size_t key_size, row_size;
    bool has_key, is_matched;
    char bytes[]; /* the key, then the packed row */
};

enum phase {
    PHASE_FILL,
    PHASE_TAKE_LEFT,
    PHASE_PAIR,
    PHASE_GIVE_LEFT,  /* its rows that come out alone */
    PHASE_GIVE_RIGHT, /* likewise */
    PHASE_END,
};

struct join_cursor {
    const struct plan *plan;
    struct cursor_context *context;
    struct join_input left, right;
    struct evaluator *condition;
    enum phase phase;

    struct arena table;
    struct right_row *newest, **buckets;
    size_t entry_count, bucket_mask;
    bool is_last_pass; /* over this part */

    struct batch probes;         /* the left's rows */
    size_t probe;                /* the one that is being looked up, among those selected */
    struct right_row *candidate; /* where its search goes on; NULL before it starts */
    struct slice key;            /* its key */
    struct buffer matched;       /* a bit for each left row that may need another pass */
    size_t first_bit;            /* that of the first probe */

    struct arena arena; /* for one batch of output */
    struct pair {
        size_t probe;
        struct right_row *entry;
    } pairs[BATCH_ROWS];
};

struct join_cursor *join_cursor_open(const struct plan *plan, struct cursor_context *context,
                                     struct error *error)
{
    struct join_cursor *join = calloc(1, sizeof *join);
    if (!join)
        return FAIL_MEMORY_NULL(error);
    join->plan = plan;
    join->context = context;
    context->join_count++;
    join->left = (struct join_input){plan, 0, .context = context};
    join->right = (struct join_input){plan, 1, .context = context};
    if (join_input_open(&join->left, error) && join_input_open(&join->right, error) &&
        (!plan->join.condition ||
         (join->condition = evaluator_create(&plan->join.condition, 1, error))))
        return join;
    join_cursor_close(join);
    return NULL;
}

void join_cursor_close(struct join_cursor *join)
{
    if (!join)
        return;
    join->context->join_count--;
    join_input_close(&join->left);
    join_input_close(&join->right);
    evaluator_destroy(join->condition);
    arena_free(&join->table);
    arena_free(&join->arena);
    buffer_free(&join->matched);
    free(join);
}

static struct slice key_of(const struct right_row *entry)
{
    return (struct slice){entry->has_key ? entry->bytes : NULL, entry->key_size};
}

static struct slice row_of(const struct right_row *entry)
{
    return (struct slice){entry->bytes + entry->key_size, entry->row_size};
}

static bool add_entry(struct join_cursor *join, const struct batch *batch, size_t row,
                      struct error *error)
{
    struct slice key;
    struct slice packed;
    TRY(join_input_key(&join->right, batch, row, &key, error));
    if (!key.data && !join_pads(join->plan->join.kind, 1))
        return true;
    TRY(join_input_pack(&join->right, batch, row, &packed, error));
    struct right_row *entry = arena_alloc(&join->table, sizeof *entry + key.size + packed.size);
    if (!entry)
        return FAIL_MEMORY(error);
    *entry = (struct right_row){join->newest, NULL, key.size, packed.size, key.data != NULL, false};
    if (key.data)
        memcpy(entry->bytes, key.data, key.size);
    memcpy(entry->bytes + key.size, packed.data, packed.size);
    join->newest = entry;
    join->entry_count++;
    return true;
}

/* A query's joins are open at the same time, so they share their memory. */
static bool is_full(const struct join_cursor *join)
{
    size_t share = join->context->observer->budget.query / join->context->join_count;
    return join->table.used_bytes + 2 * join->entry_count * sizeof(struct right_row *) >
           MAX(share, MIN_TABLE_BYTES);
}

static bool read_entries(struct join_cursor *join, struct error *error)
{
    arena_reset(&join->table);
    join->newest = NULL;
    join->entry_count = 0;
    do {
        struct batch batch;
        TRY(join_input_next(&join->right, &batch, error));
        join->is_last_pass = !batch.selected.count;
        for (size_t i = 0; i < batch.selected.count; i++)
            TRY(add_entry(join, &batch, batch.selected.rows[i], error));
    } while (!join->is_last_pass && !is_full(join));
    return true;
}

static bool spill(struct join_cursor *join, struct error *error)
{
    for (const struct right_row *entry = join->newest; entry; entry = entry->older)
        TRY(join_input_spill_row(&join->right, key_of(entry), row_of(entry), error));
    arena_free(&join->table);
    return join_input_spill(&join->right, error) && join_input_spill(&join->left, error);
}

static struct right_row **bucket_of(const struct join_cursor *join, struct slice key)
{
    return &join->buckets[hash_bytes(key) & join->bucket_mask];
}

static bool fill(struct join_cursor *join, struct error *error)
{
    TRY(read_entries(join, error));
    if (!join->is_last_pass && !join->right.is_spilled)
        TRY(spill(join, error) && read_entries(join, error));
    size_t count = 1;
    while (count < join->entry_count)
        count *= 2;
    if (!(join->buckets = ARENA_NEW(&join->table, struct right_row *, count)))
        return FAIL_MEMORY(error);
    join->bucket_mask = count - 1;
    for (struct right_row *entry = join->newest; entry; entry = entry->older) {
        if (!entry->has_key)
            continue;
        struct right_row **bucket = bucket_of(join, key_of(entry));
        entry->next = *bucket;
        *bucket = entry;
    }
    join->left.block = 0;
    join->first_bit = 0;
    join->probes = (struct batch){0};
    join->phase = PHASE_TAKE_LEFT;
    return true;
}

static bool take_left(struct join_cursor *join, struct error *error)
{
    if (join->left.is_spilled)
        join->first_bit += join->probes.selected.count;
    else
        buffer_clear(&join->matched);
    TRY(join_input_next(&join->left, &join->probes, error));
    while (join->matched.size * 8 < join->first_bit + BATCH_ROWS && !join->matched.failed)
        buffer_put_u64(&join->matched, 0);
    join->probe = 0;
    join->phase = join->probes.selected.count ? PHASE_PAIR : PHASE_GIVE_RIGHT;
    return buffer_check(&join->matched, error);
}

static bool is_matched(const struct join_cursor *join, size_t probe)
{
    size_t bit = join->first_bit + probe;
    return (uint8_t)join->matched.data[bit / 8] >> bit % 8 & 1;
}

static void set_matched(struct join_cursor *join, size_t probe)
{
    size_t bit = join->first_bit + probe;
    ((uint8_t *)join->matched.data)[bit / 8] |= (uint8_t)(1U << bit % 8);
}

/* Lists the next rows with equal keys. */
static bool find_pairs(struct join_cursor *join, size_t *count, struct error *error)
{
    bool wants_all = join_shows_right(join->plan->join.kind);
    struct selection probes = join->probes.selected;
    size_t bytes = 0;
    for (*count = 0; join->probe < probes.count; join->probe++, join->candidate = NULL) {
        if (!wants_all && is_matched(join, join->probe))
            continue;
        size_t row = probes.rows[join->probe];
        size_t probe_bytes = join_input_row_bytes(&join->left, &join->probes, row);
        if (!join->candidate) {
            TRY(join_input_key(&join->left, &join->probes, row, &join->key, error));
            join->candidate = join->key.data ? *bucket_of(join, join->key) : NULL;
        }
        for (; join->candidate; join->candidate = join->candidate->next) {
            struct slice key = {join->candidate->bytes, join->candidate->key_size};
            if (!slice_equal(key, join->key))
                continue;
            if (*count == BATCH_ROWS || bytes >= BATCH_MAX_BYTES)
                return true;
            bytes += probe_bytes + join->candidate->row_size;
            join->pairs[(*count)++] = (struct pair){join->probe, join->candidate};
            if (!wants_all && !join->condition)
                break;
        }
    }
    join->phase = PHASE_GIVE_LEFT;
    return true;
}

/* A pair may lack its entry, or have NO_COLUMN for its probe. */
static bool lay_out(struct join_cursor *join, size_t count, struct batch *batch,
                    struct error *error)
{
    const struct plan *left = join->plan->inputs[0];
    size_t width = left->schema.count;
    struct value **columns =
        ARENA_NEW(&join->arena, struct value *, width + join->plan->inputs[1]->schema.count + 1);
    TRY((columns || FAIL_MEMORY(error)) &&
        join_input_columns(&join->left, &join->arena, columns, error) &&
        join_input_columns(&join->right, &join->arena, columns + width, error));
    for (size_t i = 0; i < count; i++) {
        struct pair pair = join->pairs[i];
        struct reader reader = reader_of(pair.entry ? row_of(pair.entry) : slice_of(""));
        join_input_unpack(&join->right, pair.entry ? &reader : NULL, columns + width, i);
        for (size_t c = 0; c < width; c++) {
            if (left->read[c])
                columns[c][i] =
                    pair.probe == NO_COLUMN
                        ? VALUE_NULL
                        : join->probes.columns[c][join->probes.selected.rows[pair.probe]];
        }
    }
    *batch = (struct batch){columns, NULL, selection_first(count)};
    return true;
}

static bool give_pairs(struct join_cursor *join, struct batch *batch, struct error *error)
{
    size_t count;
    struct faults faults = {0};
    TRY(find_pairs(join, &count, error) && lay_out(join, count, batch, error));
    struct selection passed = batch->selected;
    TRY(!join->condition || !count ||
        evaluator_filter(join->condition, batch, &join->arena, &passed, &faults, error));
    TRY(cursor_fail_on_fault(&faults, batch->selected, error));
    for (size_t i = 0; i < passed.count; i++) {
        struct pair pair = join->pairs[passed.rows[i]];
        pair.entry->is_matched = true;
        set_matched(join, pair.probe);
    }
    batch->selected = join_shows_right(join->plan->join.kind) ? passed : selection_first(0);
    return true;
}

static bool give_left(struct join_cursor *join, struct batch *batch, struct error *error)
{
    enum join_kind kind = join->plan->join.kind;
    size_t count = 0;
    join->phase = PHASE_TAKE_LEFT;
    if (!join->is_last_pass || kind == JOIN_INNER || kind == JOIN_RIGHT)
        return true;
    for (size_t probe = 0; probe < join->probes.selected.count; probe++) {
        if (kind == JOIN_MARK || is_matched(join, probe) == (kind == JOIN_SEMI))
            join->pairs[count++] = (struct pair){probe, NULL};
    }
    TRY(lay_out(join, count, batch, error));
    if (kind != JOIN_MARK)
        return true;
    struct value *marks = ARENA_NEW(&join->arena, struct value, count);
    if (!marks)
        return FAIL_MEMORY(error);
    for (size_t probe = 0; probe < count; probe++)
        marks[probe].integer = is_matched(join, probe);
    batch->columns[join->plan->schema.count - 1] = marks;
    return true;
}

static bool give_right(struct join_cursor *join, struct batch *batch, struct error *error)
{
    size_t count = 0;
    bool pads = join_pads(join->plan->join.kind, 1);
    for (; pads && join->newest && count < BATCH_ROWS; join->newest = join->newest->older) {
        if (!join->newest->is_matched)
            join->pairs[count++] = (struct pair){NO_COLUMN, join->newest};
    }
    if (count)
        return lay_out(join, count, batch, error);
    join->phase = PHASE_FILL;
    if (!join->is_last_pass)
        return true;
    buffer_clear(&join->matched);
    join->right.block = 0;
    join->left.part = ++join->right.part;
    if (!join->right.is_spilled || join->right.part == ROW_FILE_PARTS)
        join->phase = PHASE_END;
    return true;
}

static bool advance(struct join_cursor *join, struct batch *batch, struct error *error)
{
    switch (join->phase) {
    case PHASE_FILL:
        return fill(join, error);
    case PHASE_TAKE_LEFT:
        return take_left(join, error);
    case PHASE_PAIR:
        return give_pairs(join, batch, error);
    case PHASE_GIVE_LEFT:
        return give_left(join, batch, error);
    default:
        return give_right(join, batch, error);
    }
}

bool join_cursor_next(struct join_cursor *join, struct batch *batch, struct error *error)
{
    for (*batch = (struct batch){0}; !batch->selected.count && join->phase != PHASE_END;) {
        arena_reset(&join->arena);
        TRY(cursor_check_cancelled(join->context, error) && advance(join, batch, error));
    }
    return true;
}
