/* pawl_rejects, the first relation. All of a source's rejects are in one shard, in order.
 *
 * An edit may leave more rejects behind than fit in memory. Its own checkpoint removes the first
 * few. The rest are swept from the last one down, so that a run after a crash finds what is left
 * right behind those few. */
#include "engine/internal.h"
#include "value/key.h"
#include "value/pack.h"
#include "value/text.h"

#define REMOVED_AT_ONCE UINT64_C(4096)
#define SWEEP_STEP_BYTES (4 * MIB)

struct rejects {
    struct table *table;
    struct shard *shard;
    uint32_t space;
    struct slice source;
    struct buffer key, image, value;
    size_t removed_bytes;
};

static struct rejects rejects_of(struct engine *engine, const char *source)
{
    struct slice name = slice_of(source);
    const struct slots *slots = engine->cluster ? cluster_slots(engine) : &SOLE_SLOT;
    size_t shard = shard_in_slot(slots_next(slots, 0), slots->total, shard_of(hash_bytes(name)));
    return (struct rejects){
        .table = engine->tables[0],
        .shard = store_shard(engine->store, shard),
        .space = engine->record.relations[0].spaces.first + ROWS_SPACE,
        .source = name,
    };
}

static void rejects_free(struct rejects *rejects)
{
    buffer_free(&rejects->key);
    buffer_free(&rejects->image);
    buffer_free(&rejects->value);
}

static struct state_key key_of(struct rejects *rejects, uint64_t number)
{
    rejects->key.size = 0;
    key_append(type_of(TYPE_TEXT), &(struct value){.bytes = rejects->source}, &rejects->key);
    layout_write_number(number, &rejects->key);
    return state_key_of(rejects->space, buffer_slice(&rejects->key));
}

static bool add_one(struct rejects *rejects, uint64_t number, const struct reject *reject,
                    struct error *error)
{
    struct state_key key = key_of(rejects, number);
    struct slice texts[] = {slice_of(reject->position), slice_of(reject->reason), reject->record};
    rejects->image.size = 0;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        /* A message may have been cut in the middle of a character. */
        texts[i].size = text_valid_size(texts[i]);
        value_pack(TYPE_TEXT, &(struct value){.bytes = texts[i]}, &rejects->image);
    }
    struct stored_row row = {.image = buffer_slice(&rejects->image)};
    rejects->value.size = 0;
    stored_row_begin(&row, &rejects->value);
    TRY(buffer_check(&rejects->key, error) && buffer_check(&rejects->image, error) &&
        buffer_check(&rejects->value, error));
    table_log(rejects->table, 0, &(struct change){.key = key.bytes, .after = row.image});
    return shard_put_write_only(rejects->shard, &key, buffer_slice(&rejects->value), error);
}

bool rejects_add(struct engine *engine, struct relation_record *source, const struct reject *added,
                 size_t count, struct error *error)
{
    struct rejects rejects = rejects_of(engine, source->name);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = add_one(&rejects, engine->first_row_number + source->rejected++, &added[i], error);
    rejects_free(&rejects);
    return ok;
}

static bool remove_one(struct rejects *rejects, uint64_t number, struct error *error)
{
    struct state_key key = key_of(rejects, number);
    struct slice value;
    struct stored_row row;
    TRY(buffer_check(&rejects->key, error) && shard_get(rejects->shard, &key, &value, error) &&
        stored_row_read(value, &row, error));
    rejects->removed_bytes += key.bytes.size + value.size;
    table_log(rejects->table, 0, &(struct change){.key = key.bytes, .before = row.image});
    return shard_put(rejects->shard, &key, NO_VALUE, error);
}

bool rejects_remove(struct engine *engine, const struct relation_record *source,
                    struct error *error)
{
    struct rejects rejects = rejects_of(engine, source->name);
    bool ok = true;
    for (uint64_t number = 0; ok && number < MIN(source->rejected, REMOVED_AT_ONCE); number++)
        ok = remove_one(&rejects, number, error);
    rejects_free(&rejects);
    return ok;
}

static bool has_number(struct rejects *rejects, uint64_t number, bool *is_there,
                       struct error *error)
{
    struct state_key key = key_of(rejects, number);
    struct slice value;
    TRY(buffer_check(&rejects->key, error) && shard_get(rejects->shard, &key, &value, error));
    *is_there = value.data != NULL;
    return true;
}

/* Moves *end past the rejects that start there. */
static bool find_end(struct rejects *rejects, uint64_t *end, struct error *error)
{
    bool has_any;
    TRY(has_number(rejects, *end, &has_any, error));
    for (uint64_t stride = UINT64_C(1) << 62; has_any && stride; stride /= 2) {
        bool is_there;
        TRY(has_number(rejects, *end + stride - 1, &is_there, error));
        *end += is_there ? stride : 0;
    }
    return true;
}

static bool sweep_part(struct engine *engine, struct rejects *rejects, uint64_t first,
                       uint64_t *end, struct error *error)
{
    for (rejects->removed_bytes = 0; *end > first && rejects->removed_bytes < SWEEP_STEP_BYTES;)
        TRY(remove_one(rejects, --*end, error));
    return step_finish(engine, error) && checkpoint_begin(engine, error) &&
           checkpoint_await(engine, error) && memory_relieve(engine, error);
}

static bool sweep(struct engine *engine, const char *name, struct error *error)
{
    const struct relation *heir = relation_named(engine->config.definition->plan, name);
    uint64_t kept = heir ? engine->record.relations[heir->index].rejected : 0;
    uint64_t first = MAX(kept, REMOVED_AT_ONCE);
    uint64_t end = first;
    struct rejects rejects = rejects_of(engine, name);
    bool ok = find_end(&rejects, &end, error);
    while (ok && end > first)
        ok = sweep_part(engine, &rejects, first, &end, error);
    rejects_free(&rejects);
    return ok;
}

bool rejects_sweep(struct engine *engine, struct name_list removed_before, struct error *error)
{
    const struct record *record = &engine->record;
    /* A changelog this short has never held that many. */
    if (record->relations[0].progress.log_end <= REMOVED_AT_ONCE)
        return true;
    memory_begin_watch(engine);
    for (size_t i = 0; i < removed_before.count; i++)
        TRY(sweep(engine, removed_before.names[i], error));
    for (size_t i = 0; i < record->removed.count; i++)
        TRY(sweep(engine, record->removed.names[i], error));
    for (size_t i = 1; i < record->relation_count; i++)
        TRY(sweep(engine, record->relations[i].name, error));
    return true;
}
