/* Key encodings, sorting and ordered sets, against plain models. */
#include "base/file.h"
#include "operator/ordered_set.h"
#include "store/key_sort.h"
#include "store/store.h"
#include "value/key.h"
#include "value/numeric.h"
#include "value/pack.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

static uint64_t random_state;

static uint64_t random_bits(void)
{
    random_state++;
    return hash_bytes((struct slice){(const char *)&random_state, sizeof random_state});
}

/* Of any size, and often small. */
static int64_t random_integer(void)
{
    return (int64_t)random_bits() >> random_bits() % 64;
}

static struct slice random_bytes(struct arena *arena, size_t most, char lowest)
{
    size_t size = random_bits() % (most + 1);
    char *bytes = arena_alloc(arena, size);
    assert_non_null(bytes);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)(lowest + random_bits() % 3);
    return (struct slice){bytes, size};
}

static struct value random_value(struct type type, struct arena *arena)
{
    struct value value = {0};
    if (type_has_bytes(type.id)) {
        value.bytes = random_bytes(arena, 4, type.id == TYPE_BYTEA ? 0 : 'a');
    } else if (type.id == TYPE_NUMERIC) {
        value.coefficient = (int128)random_integer() * numeric_powers_of_ten[random_bits() % 19];
        value.scale = (int16_t)(type.has_scale ? type.scale : (int)(random_bits() % 20));
    } else if (type.id == TYPE_DOUBLE) {
        value.real = (double)random_integer() / (double)random_integer();
    } else if (type.id == TYPE_INTERVAL) {
        value.interval = (struct interval){random_integer(), (int32_t)random_integer(),
                                           (int32_t)random_integer()};
    } else {
        value.integer = random_integer();
    }
    return value;
}

static void check_read_back(struct type type, const struct value *value, struct slice key,
                            struct arena *arena)
{
    struct value read;
    struct reader reader = reader_of(key);
    key_read(type, &reader, arena, &read);
    assert_true(reader_finished(&reader));
    assert_true(type_is_loose(type) || value_compare(type.id, value, &read) == 0);

    struct buffer packed = {0};
    value_pack(type.id, value, &packed);
    reader = reader_of(buffer_slice(&packed));
    value_unpack(type.id, &reader, &read);
    assert_true(reader_finished(&reader));
    assert_true(value_compare(type.id, value, &read) == 0 && value->scale == read.scale);
    buffer_free(&packed);
}

static void keys_sort_as_values_do(void **state)
{
    (void)state;
    const struct type types[] = {
        type_of(TYPE_BIGINT),       type_of(TYPE_DOUBLE),  type_of(TYPE_TEXT),
        type_of(TYPE_BYTEA),        type_of(TYPE_NUMERIC), type_of(TYPE_INTERVAL),
        {TYPE_NUMERIC, 0, 2, true},
    };
    struct arena arena = {0};
    struct buffer keys[2] = {0};
    for (size_t round = 0; round < 100000; round++) {
        struct type type = types[round % COUNT_OF(types)];
        struct value values[2];
        for (size_t i = 0; i < 2; i++) {
            values[i] = random_value(type, &arena);
            buffer_clear(&keys[i]);
            key_append(type, &values[i], &keys[i]);
        }
        assert_int_equal(COMPARE(slice_compare(buffer_slice(&keys[0]), buffer_slice(&keys[1])), 0),
                         COMPARE(value_compare(type.id, &values[0], &values[1]), 0));
        check_read_back(type, &values[0], buffer_slice(&keys[0]), &arena);
        arena_reset(&arena);
    }
    buffer_free(&keys[0]);
    buffer_free(&keys[1]);
    arena_free(&arena);
}

static void key_sort_orders_by_space_and_bytes(void **state)
{
    (void)state;
    enum {
        COUNT = 20000
    };
    struct arena arena = {0};
    struct sorted_key *keys = ARENA_NEW(&arena, struct sorted_key, COUNT);
    bool *seen = ARENA_NEW(&arena, bool, COUNT);
    for (size_t i = 0; i < COUNT; i++) {
        keys[i] = (struct sorted_key){random_bytes(&arena, 90, 0), random_bits() % 3 * 255, 0};
        if (i % 2)
            memset((char *)keys[i].bytes.data, 0, keys[i].bytes.size * 9 / 10);
    }
    struct error error;
    assert_true(key_sort(keys, COUNT, &error));
    for (size_t i = 0; i < COUNT; i++) {
        assert_false(seen[keys[i].index]);
        seen[keys[i].index] = true;
        assert_true(i == 0 || keys[i - 1].space < keys[i].space ||
                    (keys[i - 1].space == keys[i].space &&
                     slice_compare(keys[i - 1].bytes, keys[i].bytes) <= 0));
    }
    arena_free(&arena);
}

#define SET_ITEMS 3000

static void check_end(const struct ordered_set *set, const int64_t *counts, enum set_end end)
{
    int expected = end == SET_FIRST ? 0 : SET_ITEMS - 1;
    while (expected >= 0 && expected < SET_ITEMS && !counts[expected])
        expected += end == SET_FIRST ? 1 : -1;
    struct slice item;
    struct error error;
    assert_true(ordered_set_end(set, end, &item, &error));
    assert_int_equal(item.data != NULL, expected >= 0 && expected < SET_ITEMS);
    assert_true(!item.data || strtol(item.data, NULL, 10) == expected);
}

static void change(const struct ordered_set *set, int64_t *counts, int number, int64_t count)
{
    struct error error;
    /* Long items make the tree deep. */
    const char *item = arena_printf(set->arena, "%04d %*s", number, number % 300, "");
    assert_true(item && (!count || ordered_set_add(set, slice_of(item), count, &error)));
    counts[number] += count;
    check_end(set, counts, SET_FIRST);
    check_end(set, counts, SET_LAST);
    arena_reset(set->arena);
}

static void ordered_set_knows_its_ends(void **state)
{
    (void)state;
    struct error error;
    struct arena arena = {0};
    struct store *store = store_open(&(struct store_config){"/nonexistent", 0, MIB, 0}, &error);
    assert_non_null(store);
    struct ordered_set set = {store_shard(store, 0), FIRST_SPACE, slice_of("set"), &arena};
    int64_t counts[SET_ITEMS] = {0};
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 2 * SET_ITEMS; i++) {
            int number = (int)(random_bits() % SET_ITEMS);
            change(&set, counts, number, random_bits() % 4 ? 1 : -counts[number]);
        }
        assert_true(store_tidy(store, NULL, 0, &error));
        for (int i = 0; i < SET_ITEMS - round * 100; i++) {
            int number = round % 2 ? SET_ITEMS - 1 - i : i;
            change(&set, counts, number, -counts[number]);
        }
    }
    store_close(store);
    arena_free(&arena);
}

static void fill_shard(struct store *store, size_t shard, uint64_t count)
{
    static const char value[1000];
    struct error error;
    for (uint64_t i = 0; i < count; i++) {
        struct state_key key = state_key_of(FIRST_SPACE, (struct slice){(char *)&i, sizeof i});
        assert_true(shard_put(store_shard(store, shard), &key, (struct slice){value, sizeof value},
                              &error));
    }
}

static void small_shards_shrink_beside_a_huge_one(void **state)
{
    (void)state;
    struct error error;
    struct path folder;
    assert_true(path_temporary(&folder, &error) && folder_ensure(folder.text, &error));
    struct store *store = store_open(&(struct store_config){folder.text, 0, MIB, 0}, &error);
    assert_non_null(store);
    fill_shard(store, 0, 10000);
    for (size_t shard = 1; shard < SHARD_COUNT; shard++)
        fill_shard(store, shard, 20);
    uint64_t run;
    assert_true(store_capture(store, NULL, &run, &error) && store_apply_run(store, &error));
    store_persisted(store);
    assert_true(store_shrink(store, NULL, 0, &error));
    assert_true(store_shard(store, 1)->cache.count < 20);
    store_close(store);
    assert_true(path_remove(folder.text, &error));
}

int main(void)
{
    const char *seed = getenv("PAWL_SEED");
    random_state = seed ? strtoull(seed, NULL, 10) : 1;
    printf("PAWL_SEED=%llu\n", (unsigned long long)random_state);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_sort_as_values_do),
        cmocka_unit_test(key_sort_orders_by_space_and_bytes),
        cmocka_unit_test(ordered_set_knows_its_ends),
        cmocka_unit_test(small_shards_shrink_beside_a_huge_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
