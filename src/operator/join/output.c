#include "operator/join/output.h"

/* A batch of wide rows goes on before it is full. */
#define BATCH_MAX_BYTES (256 * KIB)
/* Rows that an aggregate combines take no memory, but a step must still end soon. */
#define ROW_COST_BYTES ((size_t)8)

struct weighing {
    size_t lane, bytes;
};

static bool weigh_inbox(struct stage *stage, void *context)
{
    struct weighing *weighing = context;
    weighing->bytes += stage_inbox_bytes(stage, weighing->lane);
    return false;
}

static size_t bytes_further_on(const struct joiner *joiner)
{
    const struct lane *lane = joiner->lane;
    struct weighing weighing = {lane->index, lane->held_notes.size + lane->refusals.size};
    flow_find_stage(joiner->join->stage.config.output, weigh_inbox, &weighing);
    return weighing.bytes;
}

bool output_flush(const struct joiner *joiner)
{
    struct join_lane *own = joiner->own;
    if (!own->count)
        return true;
    struct batch batch = {own->columns, own->weights, selection_first(own->count)};
    size_t before = bytes_further_on(joiner);
    TRY(flow_push(joiner->join->stage.config.output, joiner->lane, &batch, own->orders,
                  joiner->error));
    size_t after = bytes_further_on(joiner);
    own->spent_bytes += own->count * ROW_COST_BYTES + MAX(after, before) - before;
    own->count = own->item_bytes = 0;
    return true;
}

static void put_row(const struct joiner *joiner, const struct joined_row *row, int8_t weight)
{
    struct join_lane *own = joiner->own;
    for (size_t index = 0; index < SIDE_COUNT; index++) {
        const struct join_side *side = &joiner->join->sides[index];
        struct half_row half = row->halves[index];
        for (size_t i = 0; i < side->shown.count; i++) {
            size_t column = side->first_column + side->shown.columns[i];
            own->columns[column][own->count] =
                half.columns ? half.columns[column][half.row] : VALUE_NULL;
        }
    }
    if (joiner->join->plan->join.kind == JOIN_MARK)
        own->columns[joiner->join->sides[SIDE_RIGHT].first_column][own->count] =
            (struct value){.integer = row->is_matched};
    own->weights[own->count] = weight;
    own->orders[own->count++] = row->order;
    own->item_bytes += row->item_bytes;
}

bool output_add(const struct joiner *joiner, const struct joined_row *row, int64_t copies,
                struct instalment *instalment)
{
    struct join_lane *own = joiner->own;
    uint64_t left = copies < 0 ? 0 - (uint64_t)copies : (uint64_t)copies;
    if (instalment) {
        instalment->offered += left;
        left = instalment->is_cut || instalment->offered < instalment->sent
                   ? 0
                   : instalment->offered - instalment->sent;
    }
    for (; left > 0; left--) {
        if (own->count == BATCH_ROWS || own->item_bytes >= BATCH_MAX_BYTES) {
            TRY(output_flush(joiner));
            if (instalment && (instalment->is_cut = joiner_is_spent(joiner)))
                break;
        }
        put_row(joiner, row, copies < 0 ? -1 : 1);
        if (instalment)
            instalment->sent++;
    }
    return true;
}
