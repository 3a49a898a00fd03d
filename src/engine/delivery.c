#include "engine/delivery.h"

#include "base/clock.h"
#include "base/hash.h"
#include "store/envelope.h"

#define SILENCE_PATIENCE_MS 30000

struct known_shape {
    struct arena memory;
    uint64_t hash;
    struct row_shape shape;
    bool is_created, is_removed;
};

bool deliverer_fail_unreadable(const struct deliverer *deliverer, struct error *error)
{
    return FAIL_DAMAGED(error, deliverer->origin, "a staged batch cannot be decoded");
}

static struct known_shape *shape_of(struct buffer *shapes, uint64_t table)
{
    while (BUFFER_COUNT(shapes, struct known_shape) <= table && !shapes->failed)
        buffer_append(shapes, &(struct known_shape){0}, sizeof(struct known_shape));
    return shapes->failed ? NULL : &BUFFER_ITEMS(shapes, struct known_shape)[table];
}

static bool learn_shape(struct known_shape *known, struct slice encoded, struct error *error)
{
    uint64_t hash = hash_bytes(encoded);
    if (known->hash == hash)
        return true;
    arena_reset(&known->memory);
    known->hash = 0;
    TRY(row_shape_read(encoded, &known->memory, &known->shape, error));
    known->hash = hash;
    return true;
}

static bool is_removed(const struct deliverer *deliverer, uint64_t table)
{
    const uint64_t *kept = deliverer->tables;
    while (kept && *kept && *kept != table)
        kept++;
    return kept && !*kept;
}

static bool write_event(struct deliverer *deliverer, struct known_shape *known,
                        const struct event *event, struct error *error)
{
    struct target *target = deliverer->target;
    if (!event_has_table(event->kind))
        return target->type->write(target, NULL, event, error);
    TRY(known->hash || deliverer_fail_unreadable(deliverer, error));
    if (deliverer->creates_tables && !known->is_created && event->kind != EVENT_CREATE)
        TRY(target->type->write(target, &known->shape,
                                &(struct event){EVENT_CREATE, .table = event->table}, error));
    known->is_created = true;
    return target->type->write(target, &known->shape, event, error);
}

bool deliverer_write(struct deliverer *deliverer, struct reader *events, struct error *error)
{
    deliverer->asked_ms = clock_steady_ms();
    for (struct event event; event_read(events, &event);) {
        struct known_shape *known = shape_of(&deliverer->shapes, event.table);
        if (!known)
            return FAIL_MEMORY(error);
        if (event.kind == EVENT_SHAPE) {
            known->is_removed = is_removed(deliverer, event.table);
            TRY(learn_shape(known, event.body, error));
            continue;
        }
        if (known->is_removed)
            continue;
        /* Building an index or emptying a table may take any time. */
        bool may_be_slow = event.kind >= EVENT_LOAD_BEGIN || event.kind == EVENT_TRUNCATE;
        if (may_be_slow)
            deliverer->asked_ms = 0;
        deliverer->beginning_load = event.kind == EVENT_LOAD_BEGIN ? event.table : 0;
        TRY(write_event(deliverer, known, &event, error));
        deliverer->beginning_load = 0;
        if (may_be_slow)
            deliverer->asked_ms = clock_steady_ms();
    }
    return !events->failed || deliverer_fail_unreadable(deliverer, error);
}

void deliverer_close(struct deliverer *deliverer)
{
    if (deliverer->target)
        deliverer->target->type->close(deliverer->target);
    deliverer->target = NULL;
    for (size_t i = 0; i < BUFFER_COUNT(&deliverer->shapes, struct known_shape); i++)
        arena_free(&BUFFER_ITEMS(&deliverer->shapes, struct known_shape)[i].memory);
    buffer_free(&deliverer->shapes);
}

void deliverer_check_silence(const struct deliverer *deliverer, struct error *problem)
{
    int64_t asked_ms = deliverer->asked_ms;
    if (problem->kind == ERROR_NONE && asked_ms &&
        clock_steady_ms() - asked_ms > SILENCE_PATIENCE_MS) {
        error_set(problem, ERROR_IO, "the target has not answered for half a minute");
        error_set_hint(problem, "see whether it is overloaded or suspended");
    }
}
