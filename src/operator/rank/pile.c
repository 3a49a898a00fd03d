/* A pile travels as each entrant's weight, which is not 0, and sized entry; then a 0. */
#include "operator/rank/pile.h"

#include "operator/ordered_set.h"

/* A larger one is followed by another, so that it can travel in a section of its own. */
#define PILE_MAX_BYTES MIB
#define TRIM_MIN_ENTRANTS 4
/* A change that is stored may bring a page of the set into memory, which must end the step in time.
 */
#define PAGE_CHARGE_BYTES 512

struct pile {
    struct entrant *first;
    const struct entrant *cutoff; /* no entry from this one on is needed; or NULL */
    size_t count, trim_at;
    size_t bytes;
};

static struct entrant *merge(struct entrant *a, struct entrant *b)
{
    struct entrant *first = NULL;
    struct entrant **link = &first;
    while (a && b) {
        int order = slice_compare(entrant_entry(a), entrant_entry(b));
        struct entrant **lower = order < 0 ? &a : &b;
        if (order == 0) {
            a->weight += b->weight;
        } else {
            *link = *lower;
            link = &(*lower)->next;
        }
        *lower = (*lower)->next;
    }
    *link = a ? a : b;
    return first;
}

/* Takes that many off a list, and sorts them. */
static struct entrant *take_sorted(struct entrant **list, size_t count)
{
    if (count > 1) {
        struct entrant *half = take_sorted(list, count / 2);
        return merge(half, take_sorted(list, count - count / 2));
    }
    struct entrant *only = count ? *list : NULL;
    if (only) {
        *list = only->next;
        only->next = NULL;
    }
    return only;
}

struct entrant *piles_take_sorted(struct item *first)
{
    struct entrant *all = NULL;
    size_t count = 0;
    for (struct item *item = first; item; item = item->next) {
        struct pile *pile = item_payload(item);
        for (struct entrant *entrant; (entrant = pile->first); count++) {
            pile->first = entrant->next;
            entrant->next = all;
            all = entrant;
        }
    }
    return take_sorted(&all, count);
}

static void trim(const struct rank_plan *plan, struct pile *pile)
{
    struct rank_counter counter = {0};
    struct slice order = slice_of("");
    pile->first = take_sorted(&pile->first, pile->count);
    pile->count = pile->bytes = 0;
    for (struct entrant **link = &pile->first; *link; link = &(*link)->next) {
        struct slice entry = entrant_entry(*link);
        counter.is_tied &= slice_starts_with(entry, order);
        order = rank_entry_order(entry);
        if (!rank_count_off(plan, &counter, (uint64_t)(*link)->weight).kept) {
            pile->cutoff = *link;
            *link = NULL;
            break;
        }
        pile->count++;
        pile->bytes += entry.size;
    }
    pile->trim_at = 2 * pile->count;
}

static bool push(struct pile *pile, struct slice entry, int64_t weight, struct arena *arena)
{
    struct entrant *entrant = arena_alloc(arena, sizeof *entrant + entry.size);
    TRY(entrant);
    *entrant = (struct entrant){pile->first, weight, (uint32_t)entry.size};
    copy_bytes(entrant->entry, entry.data, entry.size);
    pile->first = entrant;
    pile->count++;
    pile->bytes += entry.size;
    return true;
}

static struct pile *find_pile(struct inbox *inbox, struct slice key)
{
    uint64_t hash = hash_bytes(key);
    struct item **slot = key_map_slot(&inbox->map, key, (uint32_t)hash);
    struct pile *full = *slot ? item_payload(*slot) : NULL;
    if (full && full->bytes < PILE_MAX_BYTES)
        return full;
    struct item *item = inbox_add(inbox, key, hash, sizeof(struct pile));
    if (!item)
        return NULL;
    inbox->map.count += !full;
    struct pile *pile = item_payload(*slot = item);
    pile->cutoff = full ? full->cutoff : NULL;
    return pile;
}

static bool is_cut_off(const struct pile *pile, struct slice start_of_entry)
{
    return pile->cutoff && slice_compare(start_of_entry, entrant_entry(pile->cutoff)) >= 0;
}

static bool add_row(const struct rank_format *format, struct inbox *inbox,
                    const struct batch *batch, size_t row, struct buffer *bytes)
{
    buffer_clear(bytes);
    rank_write_partition(format, batch, row, bytes);
    ordered_set_name_to_root(bytes);
    struct pile *pile = bytes->failed ? NULL : find_pile(inbox, buffer_slice(bytes));
    TRY(pile);
    buffer_clear(bytes);
    rank_write_order(format, batch, row, bytes);
    if (is_cut_off(pile, buffer_slice(bytes)))
        return !bytes->failed;
    rank_write_rest(format, batch, row, 0, bytes);
    if (bytes->failed || is_cut_off(pile, buffer_slice(bytes)))
        return !bytes->failed;
    TRY(push(pile, buffer_slice(bytes), batch_weight(batch, row), &inbox->arena));
    if (format->plan->inputs[0]->changing)
        inbox->other_bytes += PAGE_CHARGE_BYTES;
    else if (pile->count >= MAX(pile->trim_at, TRIM_MIN_ENTRANTS))
        trim(&format->plan->rank, pile);
    return true;
}

bool piles_add(const struct rank_format *format, struct inbox *inbox, const struct batch *batch,
               struct buffer *scratch, struct error *error)
{
    bool ok = key_map_reserve(&inbox->map, batch->selected.count);
    for (size_t i = 0; ok && i < batch->selected.count; i++)
        ok = add_row(format, inbox, batch, batch->selected.rows[i], scratch);
    return ok || FAIL_MEMORY(error);
}

static void write_pile(const struct stage *stage, struct item *item, struct buffer *out)
{
    (void)stage;
    const struct pile *pile = item_payload(item);
    for (const struct entrant *entrant = pile->first; entrant; entrant = entrant->next) {
        buffer_put_signed(out, entrant->weight);
        buffer_put_sized(out, entrant_entry(entrant));
    }
    buffer_put_signed(out, 0);
}

static bool read_pile(struct stage *stage, struct slice key, uint64_t order, struct reader *reader,
                      struct error *error)
{
    (void)order;
    struct inbox *inbox = stage->inboxes;
    struct item *item = inbox_add(inbox, key, hash_bytes(key), sizeof(struct pile));
    bool ok = item != NULL;
    for (int64_t weight; ok && (weight = reader_signed(reader));)
        ok = push(item_payload(item), reader_sized(reader), weight, &inbox->arena);
    return ok || FAIL_MEMORY(error);
}

const struct item_codec pile_codec = {.write = write_pile, .read = read_pile};
