#include "operator/join/intake.h"

#include "operator/join/backlog.h"
#include "operator/join/expiry.h"
#include "operator/join/match.h"
#include "value/calendar.h"

#include <stdlib.h>

#define JOB_MAX_BYTES (256 * KIB)
/* A row that cannot match has its side's port plus SIDE_COUNT. */
#define PORT_COUNT (2 * (size_t)SIDE_COUNT)

static int64_t time_us_of(enum type_id type, const struct value *time)
{
    if (time->is_null || time->integer == INT64_MIN || time->integer == INT64_MAX)
        return time->is_null ? INT64_MAX : time->integer;
    int128 time_us =
        (int128)time->integer * (type == TYPE_DATE ? MICROS_PER_DAY : 1) - UNIX_TO_TIMESTAMP_MICROS;
    return (int64_t)MAX(MIN(time_us, INT64_MAX), INT64_MIN);
}

static bool can_match(const struct join *join, size_t side, struct value *const *columns,
                      size_t row)
{
    const struct join_plan *plan = &join->plan->join;
    for (const struct join_key *key = plan->keys; key < plan->keys + plan->key_count; key++)
        TRY(key->matches_null || !columns[key->columns[side]][row].is_null);
    return !join->is_timed || !columns[join->sides[side].time_column][row].is_null;
}

bool intake_accept(struct stage *stage, struct lane *lane, const struct delivery *delivery,
                   struct error *error)
{
    const struct join *join = (struct join *)stage;
    const struct join_side *side = &join->sides[delivery->port];
    const struct batch *batch = &delivery->batch;
    struct buffer *bytes = &lane->keys;
    struct arrival head = {.origin = (uint16_t)(lane->slot + 1)};
    for (size_t i = 0; i < batch->selected.count; i++) {
        size_t row = batch->selected.rows[i];
        bool is_stored = can_match(join, delivery->port, batch->columns, row);
        if (!is_stored && (!side->is_watched || join->plan->join.kind == JOIN_SEMI))
            continue;
        buffer_clear(bytes);
        layout_write_key(&side->layout, batch->columns, row, bytes);
        size_t key_size = bytes->size;
        if (join->is_timed) {
            enum type_id type = side->layout.schema.columns[side->time_column].type.id;
            buffer_put_u64(
                bytes, sortable_time(time_us_of(type, &batch->columns[side->time_column][row])));
        }
        layout_write_image(&side->layout, batch->columns, row, bytes);
        head.port = (uint32_t)delivery->port + (is_stored ? 0 : SIDE_COUNT);
        head.is_retraction = batch_weight(batch, row) < 0;
        head.order = lane_order(lane, delivery->origins ? delivery->origins[row] : row);
        struct slice all = buffer_slice(bytes);
        TRY(buffer_check(bytes, error) &&
            arrival_add(&stage->inboxes[lane->index], (struct slice){all.data, key_size}, &head,
                        (struct slice){all.data + key_size, all.size - key_size}, error));
    }
    return true;
}

struct deltas {
    struct delta *all;
    size_t count;
};

static int compare_deltas(const void *left, const void *right)
{
    return slice_compare(((const struct delta *)left)->item, ((const struct delta *)right)->item);
}

/* Sorts them, and leaves one for each item whose count changes. */
static void net_deltas(struct deltas *deltas)
{
    qsort(deltas->all, deltas->count, sizeof *deltas->all, compare_deltas);
    size_t kept = 0;
    for (size_t i = 0; i < deltas->count;) {
        struct delta net = deltas->all[i++];
        for (; i < deltas->count && slice_equal(deltas->all[i].item, net.item); i++) {
            net.count += deltas->all[i].count;
            net.order = MAX(net.order, deltas->all[i].order);
        }
        if (net.count)
            deltas->all[kept++] = net;
    }
    deltas->count = kept;
}

static bool list_deltas(const struct joiner *joiner, struct item *first, struct deltas *by_port)
{
    size_t counts[PORT_COUNT] = {0};
    size_t total = 0;
    for (struct item *item = first; item; item = item->next, total++) {
        uint32_t port = ((const struct arrival *)item_payload(item))->port;
        TRY(port < PORT_COUNT || fail_undecodable(joiner->error));
        counts[port]++;
    }
    struct delta *room = arena_alloc(&joiner->lane->work, total * sizeof *room);
    if (!room)
        return FAIL_MEMORY(joiner->error);
    for (size_t port = 0; port < PORT_COUNT; room += counts[port++])
        by_port[port] = (struct deltas){room, 0};
    for (struct item *item = first; item; item = item->next) {
        const struct arrival *arrival = item_payload(item);
        struct deltas *deltas = &by_port[arrival->port];
        bool is_late = false;
        TRY(!joiner->join->is_timed || arrival->port >= SIDE_COUNT ||
            expiry_reject_if_late(joiner, item_key(first), arrival, &is_late));
        if (!is_late)
            deltas->all[deltas->count++] = (struct delta){
                arrival_image(arrival), arrival->is_retraction ? -1 : 1, arrival->order, 0};
    }
    for (size_t port = 0; port < PORT_COUNT; port++) {
        if (by_port[port].count > 1 && joiner->join->sides[port % SIDE_COUNT].is_sorted)
            net_deltas(&by_port[port]);
    }
    return true;
}

/* Rows keep the order of their cause as long as none of them takes back another. Otherwise each
 * job becomes a sequel, so that those who go by order never see a retraction too early. */
static bool run_jobs(const struct joiner *joiner, struct key_rows *rows, size_t port,
                     struct deltas deltas, bool are_sequels)
{
    const struct join_shard *shard = &joiner->join->shards[joiner->shard->number];
    for (size_t done = 0; done < deltas.count;) {
        struct job job = {port % SIDE_COUNT, port >= SIDE_COUNT, deltas.all + done, .count = 0};
        for (size_t bytes = 0;
             done < deltas.count && job.count < BATCH_ROWS && bytes < JOB_MAX_BYTES; job.count++)
            bytes += deltas.all[done++].item.size;
        are_sequels |=
            done < deltas.count && !job.cannot_match && joiner->join->sides[!job.side].is_watched;
        if (are_sequels)
            job_make_sequel(joiner, &job);
        bool is_done = false;
        TRY(!backlog_is_empty(shard) || joiner_is_spent(joiner) ||
            job_run(joiner, rows, &job, &is_done));
        TRY(is_done || backlog_add(joiner, rows->key.bytes, &job));
    }
    return true;
}

/* Moves the retractions into a list of their own. Both stay sorted. */
static bool split_retractions(const struct joiner *joiner, struct deltas *deltas,
                              struct deltas *retractions)
{
    *retractions = (struct deltas){ARENA_NEW(&joiner->lane->work, struct delta, deltas->count), 0};
    if (!retractions->all)
        return FAIL_MEMORY(joiner->error);
    size_t count = deltas->count;
    deltas->count = 0;
    for (size_t i = 0; i < count; i++) {
        struct deltas *list = deltas->all[i].count < 0 ? retractions : deltas;
        list->all[list->count++] = deltas->all[i];
    }
    return true;
}

bool intake_run_key(const struct joiner *joiner, struct state_key key, struct item *first)
{
    struct deltas by_port[PORT_COUNT];
    struct deltas right_gone = {0};
    struct key_rows rows;
    TRY(list_deltas(joiner, first, by_port) && key_rows_load(joiner, key, &rows));
    /* With the left's changes between the right's, a new row is never paired with one that goes. */
    bool has_both = by_port[SIDE_LEFT].count && by_port[SIDE_RIGHT].count;
    TRY(!has_both || (split_retractions(joiner, &by_port[SIDE_RIGHT], &right_gone) &&
                      run_jobs(joiner, &rows, SIDE_RIGHT, right_gone, true)));
    for (size_t port = 0; port < PORT_COUNT; port++)
        TRY(!by_port[port].count || run_jobs(joiner, &rows, port, by_port[port], has_both));
    return key_rows_save(joiner, &rows);
}
