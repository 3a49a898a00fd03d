#include "connector/postgres/sink/net.h"

#include "base/hash.h"

#include <stdlib.h>

bool net_start(struct net *net, const struct destination *destination, struct arena *arena,
               struct error *error)
{
    *net = (struct net){.destination = destination,
                        .arena = arena,
                        .cells = ARENA_NEW(arena, struct cell, destination->column_count),
                        .old_cells = ARENA_NEW(arena, struct cell, destination->column_count)};
    return (net->cells && net->old_cells) || FAIL_MEMORY(error);
}

static struct net_row **slot_of(const struct net *net, struct slice key)
{
    size_t mask = net->slot_count - 1;
    size_t at = hash_bytes(key) & mask;
    while (net->slots[at] && !slice_equal(net->slots[at]->key, key))
        at = (at + 1) & mask;
    return &net->slots[at];
}

static bool grow(struct net *net)
{
    net->slot_count = MAX(16, 4 * net->count);
    TRY(net->slots = ARENA_NEW(net->arena, struct net_row *, net->slot_count));
    struct net_row **rows = ARENA_NEW(net->arena, struct net_row *, net->slot_count / 2);
    TRY(rows);
    for (size_t i = 0; i < net->count; i++)
        rows[i] = *slot_of(net, net->rows[i]->key) = net->rows[i];
    net->rows = rows;
    return true;
}

static struct net_row *find_or_add(struct net *net, struct slice key, bool *is_added,
                                   struct error *error)
{
    if (2 * net->count == net->slot_count && !grow(net))
        return FAIL_MEMORY_NULL(error);
    struct net_row **slot = slot_of(net, key);
    if (!(*is_added = !*slot))
        return *slot;
    if (!(*slot = ARENA_NEW(net->arena, struct net_row, 1)))
        return FAIL_MEMORY_NULL(error);
    (*slot)->key = key;
    return net->rows[net->count++] = *slot;
}

/* Encodes the cells at these places, or the first `count`. */
static bool encode(struct net *net, const struct cell *cells, const size_t *places, size_t count,
                   struct slice *out, struct error *error)
{
    size_t room = 0;
    for (size_t i = 0; i < count; i++)
        room += VARINT_MAX_BYTES + cells[places ? places[i] : i].text.size;
    char *start = arena_alloc(net->arena, room);
    if (!start)
        return FAIL_MEMORY(error);
    char *to = start;
    for (size_t i = 0; i < count; i++) {
        struct cell cell = cells[places ? places[i] : i];
        to = varint_write(to, cell.kind + cell.text.size);
        copy_bytes(to, cell.text.data, cell.text.size);
        to += cell.text.size;
    }
    *out = (struct slice){start, (size_t)(to - start)};
    return true;
}

static struct net_row *row_with_key(struct net *net, const struct cell *cells, bool *is_added,
                                    struct error *error)
{
    const struct destination *destination = net->destination;
    struct slice key;
    if (!encode(net, cells, destination->key, destination->key_count, &key, error))
        return NULL;
    struct net_row *row = find_or_add(net, key, is_added, error);
    for (size_t k = 0; row && k < destination->key_count; k++)
        row->nulls |= (uint32_t)(cells[destination->key[k]].kind == CELL_NULL) << k;
    return row;
}

static bool has_unchanged(const struct net *net)
{
    bool found = false;
    for (size_t c = 0; c < net->destination->column_count; c++)
        found |= net->cells[c].kind == CELL_UNCHANGED;
    return found;
}

/* Fills the unchanged ones of the net's cells from an older row, and encodes them. */
static bool fill_unchanged(struct net *net, struct slice older, struct slice *row,
                           struct error *error)
{
    size_t count = net->destination->column_count;
    TRY(cells_of_row(older, net->old_cells, count, error));
    for (size_t c = 0; c < count; c++) {
        if (net->cells[c].kind == CELL_UNCHANGED)
            net->cells[c] = net->old_cells[c];
    }
    return encode(net, net->cells, NULL, count, row, error);
}

static bool count_copies(struct net *net, struct slice row, int32_t more, struct error *error)
{
    bool is_added;
    struct net_row *found = find_or_add(net, row, &is_added, error);
    TRY(found);
    found->copies += more;
    return true;
}

static bool add_keyless(struct net *net, const struct event *change, struct error *error)
{
    TRY(change->kind == EVENT_INSERT || count_copies(net, change->before, -1, error));
    if (change->kind == EVENT_DELETE)
        return true;
    struct slice row = change->body;
    TRY(cells_of_row(row, net->cells, net->destination->column_count, error));
    TRY(!has_unchanged(net) || fill_unchanged(net, change->before, &row, error));
    return count_copies(net, row, 1, error);
}

static bool set_row(struct net *net, struct slice cells, bool is_delete, struct error *error)
{
    bool is_added;
    TRY(cells_of_row(cells, net->cells, net->destination->column_count, error));
    struct net_row *row = row_with_key(net, net->cells, &is_added, error);
    TRY(row);
    row->row = is_delete ? (struct slice){0} : cells;
    row->base = (struct slice){0};
    row->is_partial = false;
    return true;
}

static bool fail_without_old_row(const struct net *net, struct error *error)
{
    error_set(error, ERROR_DAMAGED, "the source has changed a row of %s that it had deleted",
              net->destination->full);
    return FAIL_HINT(error, "run `pawl reload TABLE --force`");
}

static bool add_update(struct net *net, const struct event *change, struct error *error)
{
    size_t count = net->destination->column_count;
    TRY(cells_of_row(change->body, net->cells, count, error));
    TRY(!change->before.size || cells_of_row(change->before, net->old_cells, count, error));
    bool is_added;
    struct net_row *old =
        row_with_key(net, change->before.size ? net->old_cells : net->cells, &is_added, error);
    TRY(old);
    struct slice base = is_added && !net->is_cleared ? old->key : old->base;
    struct slice cells = change->body;
    if (has_unchanged(net) && old->row.data)
        TRY(fill_unchanged(net, old->row, &cells, error));
    bool is_partial = has_unchanged(net);
    if (is_partial && !base.data)
        return net->destination->is_loading || fail_without_old_row(net, error);

    old->row = old->base = (struct slice){0};
    struct net_row *row =
        change->before.size ? row_with_key(net, net->cells, &is_added, error) : old;
    TRY(row);
    row->is_new_key |= row != old && is_added;
    row->row = cells;
    row->base = base;
    row->is_partial = is_partial;
    return true;
}

bool net_add(struct net *net, const struct event *change, struct error *error)
{
    if (change->kind == EVENT_TRUNCATE) {
        net->count = net->slot_count = 0;
        net->is_cleared = true;
        return true;
    }
    if (!net->destination->key_count)
        return add_keyless(net, change, error);
    if (change->kind == EVENT_UPDATE)
        return add_update(net, change, error);
    bool is_delete = change->kind == EVENT_DELETE;
    return set_row(net, is_delete ? change->before : change->body, is_delete, error);
}

static int compare_nulls(const void *a, const void *b)
{
    return COMPARE((*(struct net_row *const *)a)->nulls, (*(struct net_row *const *)b)->nulls);
}

void net_finish(struct net *net)
{
    /* Only a loaded copy is known not to have the new key yet. */
    bool may_move = net->destination->is_copy && !net->destination->is_loading;
    bool has_nulls = false;
    for (size_t i = 0; i < net->count; i++) {
        struct net_row *row = net->rows[i];
        if (net->is_cleared)
            row->nulls = 0;
        has_nulls |= row->nulls != 0;
        if (!may_move || !row->is_new_key || !row->base.data)
            continue;
        struct net_row *old = *slot_of(net, row->base);
        if (!old->row.data && !old->nulls && !row->nulls)
            row->is_moved = old->is_left = true;
    }
    if (has_nulls)
        qsort(net->rows, net->count, sizeof(struct net_row *), compare_nulls);
}
