#include "operator/lane.h"

#include <stdlib.h>

struct lane *lanes_create(size_t count, struct error *error)
{
    struct lane *lanes = aligned_alloc(_Alignof(struct lane), count * sizeof *lanes);
    if (!lanes)
        return FAIL_MEMORY_NULL(error);
    for (size_t index = 0; index < count; index++)
        lanes[index] = (struct lane){.index = index};
    return lanes;
}

void lanes_destroy(struct lane *lanes, size_t count)
{
    for (struct lane *lane = lanes; lanes && lane < lanes + count; lane++) {
        struct buffer *buffers[] = {&lane->deliveries, &lane->faults,     &lane->keys,
                                    &lane->items,      &lane->state_keys, &lane->image,
                                    &lane->value,      &lane->held_notes};
        for (size_t i = 0; i < COUNT_OF(buffers); i++)
            buffer_free(buffers[i]);
        arena_free(&lane->passing);
        arena_free(&lane->work);
        arena_free(&lane->brief);
        key_map_free(&lane->gathered);
    }
    free(lanes);
}
