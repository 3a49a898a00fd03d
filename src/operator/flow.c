#include "operator/flow.h"

#include "operator/stage.h"

static void list_faults(const struct node *node, struct lane *lane, const struct transformed *input,
                        const struct faults *faults)
{
    for (size_t i = 0; faults->count && i < input->batch.selected.count; i++) {
        size_t row = input->batch.selected.rows[i];
        struct flow_fault fault = {node, faults->messages[row],
                                   input->origins ? input->origins[row] : row,
                                   batch_weight(&input->batch, row)};
        if (fault.message)
            buffer_append(&lane->faults, &fault, sizeof fault);
    }
}

/* Makes a transform's origins point all the way back to the batch that entered. */
static bool chain_origins(const uint16_t *earlier, struct transformed *output, struct arena *arena,
                          struct error *error)
{
    if (!earlier || !output->origins) {
        output->origins = earlier ? earlier : output->origins;
        return true;
    }
    size_t extent = selection_extent(output->batch.selected);
    uint16_t *origins = arena_alloc(arena, extent * sizeof *origins);
    if (!origins)
        return FAIL_MEMORY(error);
    for (size_t row = 0; row < extent; row++)
        origins[row] = earlier[output->origins[row]];
    output->origins = origins;
    return true;
}

static bool trace(const struct outlet *outlet, struct lane *lane, const struct transformed *input,
                  struct error *error)
{
    for (const struct node *node = outlet->first; node; node = node->next) {
        if (node->is_shut)
            continue;
        if (node->stage) {
            struct delivery delivery = {node->stage, node->port, input->batch, input->origins};
            buffer_append(&lane->deliveries, &delivery, sizeof delivery);
            continue;
        }
        if (!node->transforms) {
            TRY(trace(node->output, lane, input, error));
            continue;
        }
        struct transform *transform = node->transforms[lane->index];
        struct faults faults = {0};
        TRY(transform_start(transform, &input->batch, &lane->passing, &faults, error));
        list_faults(node, lane, input, &faults);
        for (;;) {
            struct transformed output;
            TRY(transform_next(transform, &lane->passing, &output, error));
            if (!output.batch.selected.count)
                break;
            TRY(chain_origins(input->origins, &output, &lane->passing, error) &&
                trace(node->output, lane, &output, error));
        }
    }
    return true;
}

bool flow_trace(const struct outlet *outlet, struct lane *lane, const struct batch *batch,
                struct error *error)
{
    arena_reset(&lane->passing);
    buffer_clear(&lane->deliveries);
    buffer_clear(&lane->faults);
    struct transformed input = {.batch = *batch};
    return !batch->selected.count ||
           (trace(outlet, lane, &input, error) && buffer_check(&lane->deliveries, error) &&
            buffer_check(&lane->faults, error));
}

bool flow_deliver(struct lane *lane, struct error *error)
{
    const struct delivery *deliveries = BUFFER_ITEMS(&lane->deliveries, struct delivery);
    for (size_t i = 0; i < BUFFER_COUNT(&lane->deliveries, struct delivery); i++) {
        struct stage *stage = deliveries[i].stage;
        TRY(stage->type->accept(stage, lane, &deliveries[i], error));
    }
    return true;
}

bool flow_push(const struct outlet *outlet, struct lane *lane, const struct batch *batch,
               const uint64_t *orders, struct error *error)
{
    TRY(flow_trace(outlet, lane, batch, error));
    const struct flow_fault *faults = BUFFER_ITEMS(&lane->faults, struct flow_fault);
    for (size_t i = 0; i < BUFFER_COUNT(&lane->faults, struct flow_fault); i++) {
        const struct node *node = faults[i].node;
        struct slice message = slice_of(faults[i].message);
        if (node->is_final)
            lane_refuse_fault(lane, node->relation, "an emitted row", message);
        else
            held_note(lane, node->held, message, faults[i].weight, false);
    }
    lane->orders = orders;
    bool ok = flow_deliver(lane, error);
    lane->orders = NULL;
    return ok;
}

bool flow_find_stage(const struct outlet *outlet, stage_visitor *visit, void *context)
{
    const struct node *node = outlet ? outlet->first : NULL;
    while (node && !(node->stage ? visit(node->stage, context)
                                 : flow_find_stage(node->output, visit, context)))
        node = node->next;
    return node;
}
