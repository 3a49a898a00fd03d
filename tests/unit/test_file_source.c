/* The file source at moments that a whole run cannot be steered to: in the middle of a step. */
#include "base/file.h"
#include "connector/source.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#define LANES 3
#define LANE_BYTES (256 * KIB)
#define RECORDS INT64_C(100000)

struct totals {
    int64_t count, sum;
};

struct fixture {
    struct path folder;
    struct relation relation;
    struct source *source;
    struct totals totals;
    struct error error;
};

/* Opens the source from the position of the one before, as a restart does. */
static void restart(struct fixture *fixture)
{
    const struct source_type *type = source_type_of(&fixture->relation, &fixture->error);
    assert_non_null(type);
    struct buffer position = {0};
    if (fixture->source) {
        type->save(fixture->source, &position);
        type->close(fixture->source);
    }
    struct source_config config = {.relation = &fixture->relation,
                                   .folder = fixture->folder.text,
                                   .lane_count = LANES,
                                   .once = true};
    fixture->source = type->open(&config, buffer_slice(&position), &fixture->error);
    assert_non_null(fixture->source);
    buffer_free(&position);
}

static int set_up(void **state)
{
    static struct column columns[] = {{"id", {.id = TYPE_BIGINT}, false}};
    static struct option options[] = {{"connector", "file", ""}, {"path", "*", ""}};
    static bool needed[] = {true};
    struct fixture *fixture = *state = test_calloc(1, sizeof *fixture);
    fixture->relation = (struct relation){.name = "events",
                                          .schema = {columns, COUNT_OF(columns)},
                                          .options = {options, COUNT_OF(options)},
                                          .needed = needed};
    fixture->folder = path_of("%s/pawl-XXXXXX", P_tmpdir);
    assert_non_null(mkdtemp(fixture->folder.text));
    restart(fixture);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    fixture->source->type->close(fixture->source);
    assert_true(path_remove(fixture->folder.text, &fixture->error));
    test_free(fixture);
    return 0;
}

/* Empties a file in place, and fills it with records that are all of one length. */
static void write_records(struct fixture *fixture, const char *name, int64_t first, int64_t end)
{
    FILE *file = fopen(path_of("%s/%s", fixture->folder.text, name).text, "w");
    assert_non_null(file);
    for (int64_t id = first; id < end; id++)
        assert_true(fprintf(file, "{\"id\": %10lld}\n", (long long)id) > 0);
    assert_int_equal(fclose(file), 0);
}

/* Returns the number of lanes, which is 0 once everything is read. */
static size_t begin(struct fixture *fixture)
{
    enum source_supply supply = SOURCE_IDLE;
    size_t lanes = 0;
    while (supply == SOURCE_IDLE) {
        assert_true(fixture->source->type->begin_step(fixture->source, LANE_BYTES, &supply, &lanes,
                                                      &fixture->error));
    }
    return lanes;
}

static struct totals read_lane(struct fixture *fixture, size_t lane, size_t most_batches)
{
    struct totals totals = {0};
    for (size_t i = 0; i < most_batches; i++) {
        struct batch batch;
        assert_true(fixture->source->type->read(fixture->source, lane, &batch, &fixture->error));
        if (!batch.selected.count)
            break;
        for (size_t row = 0; row < batch.selected.count; row++)
            totals.sum += batch.columns[0][row].integer;
        totals.count += (int64_t)batch.selected.count;
    }
    return totals;
}

/* Returns the number of lanes kept. */
static size_t end(struct fixture *fixture, const struct totals *by_lane)
{
    struct source_outcome outcome;
    assert_true(fixture->source->type->end_step(fixture->source, &outcome, &fixture->error));
    assert_null(outcome.stopped_by);
    int64_t count_before = fixture->totals.count;
    for (size_t lane = 0; lane < outcome.lanes_kept; lane++) {
        fixture->totals.count += by_lane[lane].count;
        fixture->totals.sum += by_lane[lane].sum;
    }
    assert_int_equal(outcome.records, fixture->totals.count - count_before);
    return outcome.lanes_kept;
}

static bool run_step(struct fixture *fixture, const size_t most_batches[LANES])
{
    struct totals by_lane[LANES] = {0};
    size_t lanes = begin(fixture);
    for (size_t lane = lanes; lane-- > 0;)
        by_lane[lane] = read_lane(fixture, lane, most_batches[lane]);
    return lanes && end(fixture, by_lane) > 0;
}

static const size_t UNLIMITED[LANES] = {SIZE_MAX, SIZE_MAX, SIZE_MAX};

static void finish_with_ids_below(struct fixture *fixture, int64_t limit)
{
    while (run_step(fixture, UNLIMITED))
        continue;
    assert_int_equal(fixture->totals.count, limit);
    assert_int_equal(fixture->totals.sum, limit * (limit - 1) / 2);
}

/* copytruncate strikes after the first lane, and the file is refilled with so many records. */
static void rotate_inside_step(struct fixture *fixture, size_t steps_before, int64_t refill)
{
    write_records(fixture, "app.log", 0, RECORDS);
    for (size_t i = 0; i < steps_before; i++)
        assert_true(run_step(fixture, UNLIMITED));
    assert_int_equal(begin(fixture), LANES);
    struct totals by_lane[LANES] = {read_lane(fixture, 0, SIZE_MAX)};
    write_records(fixture, "app.log.1", 0, RECORDS);
    write_records(fixture, "app.log", RECORDS, RECORDS + refill);
    for (size_t lane = 1; lane < LANES; lane++)
        by_lane[lane] = read_lane(fixture, lane, SIZE_MAX);
    assert_int_equal(end(fixture, by_lane), 0);
    finish_with_ids_below(fixture, RECORDS + refill);
}

static void emptied_in_a_step(void **state)
{
    rotate_inside_step(*state, 1, 0);
}

static void refilled_in_a_step(void **state)
{
    rotate_inside_step(*state, 1, RECORDS);
}

static void refilled_in_its_first_step(void **state)
{
    rotate_inside_step(*state, 0, RECORDS);
}

static void lanes_left_early_are_resumed(void **state)
{
    struct fixture *fixture = *state;
    for (int64_t i = 0; i < 10; i++)
        write_records(fixture, path_of("%d", (int)i).text, i * i * 2000, (i + 1) * (i + 1) * 2000);
    for (size_t turn = 0; turn < 12; turn++) {
        size_t most_batches[LANES] = {SIZE_MAX, SIZE_MAX, SIZE_MAX};
        most_batches[turn % LANES] = turn % 4;
        run_step(fixture, most_batches);
        restart(fixture);
    }
    finish_with_ids_below(fixture, 200000);
}

static void damaged_position_is_refused(void **state)
{
    struct fixture *fixture = *state;
    write_records(fixture, "a", 0, 100);
    finish_with_ids_below(fixture, 100);
    const struct source_type *type = fixture->source->type;
    struct buffer position = {0};
    type->save(fixture->source, &position);
    struct arena arena = {0};
    for (size_t size = 1; size <= position.size; size++) {
        struct split_list list;
        struct slice cut = {position.data, size};
        assert_int_equal(type->list_splits(cut, &arena, &list, &fixture->error),
                         size == position.size);
    }
    assert_int_equal(fixture->error.kind, ERROR_DAMAGED);
    arena_free(&arena);
    buffer_free(&position);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(emptied_in_a_step, set_up, tear_down),
        cmocka_unit_test_setup_teardown(refilled_in_a_step, set_up, tear_down),
        cmocka_unit_test_setup_teardown(refilled_in_its_first_step, set_up, tear_down),
        cmocka_unit_test_setup_teardown(lanes_left_early_are_resumed, set_up, tear_down),
        cmocka_unit_test_setup_teardown(damaged_position_is_refused, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
