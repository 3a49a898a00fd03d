#include "operator/cluster_clock.h"

#include "operator/arrival.h"

static bool accept(struct stage *stage, struct lane *lane, const struct delivery *delivery,
                   struct error *error)
{
    (void)stage, (void)lane, (void)delivery, (void)error;
    return true;
}

struct stage *cluster_clock_create(uint32_t space, size_t lane_count, struct error *error)
{
    /* With a codec, it hears from all slots. */
    static const struct stage_type type = {.accept = accept, .codec = &arrival_codec};
    struct stage_config config = {.space = space, .lane_count = lane_count};
    struct stage *stage = stage_create(&type, sizeof *stage, &config, error);
    if (stage)
        stage->leads_to_timers = true;
    return stage;
}
