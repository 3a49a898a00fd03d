/* Keeps the process within its memory budget, by unloading keys. */
#include "base/clock.h"
#include "engine/internal.h"

/* Keys' ages wrap around at twice this. */
#define IDLE_MAX_MS INT64_C(0x7fffffff)
#define TIDY_MAX_PAUSE_MS 10000
#define MEASURE_INTERVAL_MS 50
/* What this many letters leave behind is worth winning back at once. */
#define MANY_LETTERS 4096

void memory_begin_watch(struct engine *engine)
{
    engine->memory = (struct memory_watch){clock_steady_ms(), .keys_limit = engine->budget.keys};
}

int64_t memory_tidy_due_ms(const struct engine *engine)
{
    int64_t pause_ms = MIN(engine->settings->unload_idle_after_ms / 4, TIDY_MAX_PAUSE_MS);
    return engine->memory.tidied_ms + MAX(pause_ms, 10);
}

/* The budget's shares are estimates, which long keys or a fragmented heap can upset. Returns
 * whether the process is close to its limit, and then makes the keys give way. */
static bool is_memory_tight(struct engine *engine, int64_t now_ms)
{
    size_t least = engine->budget.keys / 4;
    size_t comfortable = engine->settings->memory_bytes / 16 * 13;
    if (now_ms - engine->memory.measured_ms < MEASURE_INTERVAL_MS ||
        store_usage(engine->store).bytes < least)
        return false;
    engine->memory.measured_ms = now_ms;
    size_t resident = process_resident_bytes();
    if (resident <= comfortable) {
        engine->memory.keys_limit =
            MIN(engine->memory.keys_limit + (comfortable - resident) / 16, engine->budget.keys);
        return false;
    }
    engine->memory.keys_limit -= MIN(resident - comfortable, engine->memory.keys_limit - least);
    return true;
}

static bool has_ended_burst_of_calls(struct engine *engine)
{
    struct memory_watch *memory = &engine->memory;
    if (memory->persisted_letters - memory->released_letters < MANY_LETTERS ||
        memory->persisted_letters < engine->calls.board.removed_letters ||
        calls_letter_count(engine))
        return false;
    memory->released_letters = memory->persisted_letters;
    return true;
}

bool memory_relieve(struct engine *engine, struct error *error)
{
    int64_t now_ms = clock_steady_ms();
    store_set_time(engine->store, now_ms);
    bool is_after_burst = has_ended_burst_of_calls(engine);
    if (now_ms >= memory_tidy_due_ms(engine) || is_after_burst ||
        engine->memory.persisted_letters - engine->memory.tidied_letters >= MANY_LETTERS) {
        engine->memory.tidied_letters = engine->memory.persisted_letters;
        engine->memory.tidied_ms = now_ms;
        int64_t idle_ms = MIN(engine->settings->unload_idle_after_ms, IDLE_MAX_MS);
        TRY(store_tidy(engine->store, engine->pool, (uint32_t)idle_ms, error));
    }
    bool is_tight = is_memory_tight(engine, now_ms);
    TRY(store_usage(engine->store).bytes <= engine->memory.keys_limit ||
        store_shrink(engine->store, engine->pool, engine->memory.keys_limit / 16 * 15, error));
    if (is_after_burst)
        store_forget_blocks(engine->store);
    if (is_tight || is_after_burst) {
        store_release_memory(engine->store);
        process_release_memory();
    }
    return true;
}
