#include "operator/lane.h"

#include "store/state_key.h"

#include <stdlib.h>

struct lane *lanes_create(size_t count, struct error *error)
{
    struct lane *lanes = aligned_alloc(_Alignof(struct lane), count * sizeof *lanes);
    if (!lanes)
        return FAIL_MEMORY_NULL(error);
    for (size_t index = 0; index < count; index++)
        lanes[index] = (struct lane){.index = index, .slot_count = 1};
    return lanes;
}

void lanes_destroy(struct lane *lanes, size_t count)
{
    for (struct lane *lane = lanes; lanes && lane < lanes + count; lane++) {
        struct buffer *buffers[] = {&lane->deliveries, &lane->faults,  &lane->keys,
                                    &lane->member,     &lane->items,   &lane->state_keys,
                                    &lane->image,      &lane->value,   &lane->held_notes,
                                    &lane->state,      &lane->refusals};
        for (size_t i = 0; i < COUNT_OF(buffers); i++)
            buffer_free(buffers[i]);
        arena_free(&lane->passing);
        arena_free(&lane->work);
        arena_free(&lane->brief);
        key_map_free(&lane->gathered);
    }
    free(lanes);
}

void lane_add_refusal(struct lane *lane, const struct refusal *refusal)
{
    const struct slice texts[] = {refusal->position, refusal->reason, refusal->record};
    buffer_put_pointer(&lane->refusals, refusal->table);
    buffer_put_byte(&lane->refusals, refusal->is_agreed);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        buffer_put_sized(&lane->refusals, texts[i]);
        buffer_put_byte(&lane->refusals, 0);
    }
}

void lane_refuse_fault(struct lane *lane, const struct relation *relation, const char *position,
                       struct slice message)
{
    struct error reason;
    error_set(&reason, ERROR_DATA, "%.*s, in \"%s\"", (int)message.size, message.data,
              relation->name);
    lane_add_refusal(lane, &(struct refusal){relation, slice_of(position), slice_of(reason.message),
                                             NO_VALUE, false});
}

bool refusal_read(struct reader *refusals, struct refusal *refusal)
{
    if (!reader_left(refusals))
        return false;
    struct slice *texts[] = {&refusal->position, &refusal->reason, &refusal->record};
    struct slice table = reader_slice(refusals, sizeof(struct relation *));
    memcpy(&refusal->table, table.data, table.size);
    refusal->is_agreed = reader_byte(refusals);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        *texts[i] = reader_sized(refusals);
        reader_slice(refusals, 1); /* the terminator */
    }
    return !refusals->failed;
}
