/* pawl_rejects, the first relation. All of a source's rejects are in one shard, in order. */
#include "engine/internal.h"
#include "value/key.h"
#include "value/pack.h"
#include "value/text.h"

struct rejects {
    struct table *table;
    struct shard *shard;
    uint32_t space;
    struct slice source;
    struct buffer key, image, value;
};

static struct rejects rejects_of(struct engine *engine, const struct relation_record *source)
{
    struct slice name = slice_of(source->name);
    return (struct rejects){
        .table = engine->tables[0],
        .shard = store_shard(engine->store, shard_of(hash_bytes(name))),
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
    struct rejects rejects = rejects_of(engine, source);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = add_one(&rejects, source->rejected++, &added[i], error);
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
    table_log(rejects->table, 0, &(struct change){.key = key.bytes, .before = row.image});
    return shard_put(rejects->shard, &key, NO_VALUE, error);
}

bool rejects_remove(struct engine *engine, const struct relation_record *source,
                    struct error *error)
{
    struct rejects rejects = rejects_of(engine, source);
    bool ok = true;
    for (uint64_t number = 0; ok && number < source->rejected; number++)
        ok = remove_one(&rejects, number, error);
    rejects_free(&rejects);
    return ok;
}
