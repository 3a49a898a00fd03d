/* pawl.h as an embedding program uses it, on pipelines from the test harness. */
#include "checks.h"

#include <stdio.h>
#include <string.h>

#define SECONDS INT64_C(1000000)
#define SOURCE "CREATE TABLE t (k text NOT NULL, n int, at timestamp) WITH (connector = 'app'"
#define COUNTS "CREATE TABLE counts (k text, n int) WITH (handler = 'count', input = 't', key = 'k'"

static void emit_count(pawl_context *context, const char *timer, int64_t time_us)
{
    (void)timer, (void)time_us;
    pawl_row_set_text(pawl_output(context), 0, pawl_row_get_text(pawl_key(context), 0));
    pawl_row_set_int(pawl_output(context), 1, (int64_t)pawl_list_size(context, "seen"));
    pawl_emit(context);
}

/* Emits the key's count of rows: at once, or `n` seconds later, by event time if the row has one.
 */
static void count(pawl_context *context, pawl_row *row)
{
    int64_t delay_us = pawl_row_get_int(row, 1) * SECONDS;
    pawl_list_append(context, "seen", "", 0);
    if (!delay_us)
        emit_count(context, NULL, 0);
    else if (pawl_row_is_null(row, 2))
        pawl_timer_set(context, "later", PAWL_CLOCK_TIME, pawl_now(context) + delay_us);
    else
        pawl_timer_set(context, "later", PAWL_EVENT_TIME, pawl_row_get_time(row, 2) + delay_us);
}

static pawl_pipeline *open_counting(const char *sql)
{
    pawl_pipeline *pipeline;
    succeeds(pawl_test_open(sql, &pipeline));
    succeeds(pawl_pipeline_add_handler(pipeline, "count", count, emit_count, NULL));
    return pipeline;
}

static void restart(pawl_pipeline *pipeline)
{
    pawl_pipeline_stop(pipeline);
    succeeds(pawl_pipeline_wait(pipeline));
}

static void a_key_expires_with_its_timers(void **state)
{
    (void)state;
    pawl_pipeline *pipeline = open_counting(SOURCE ");" COUNTS ", state_ttl = '10s');");
    succeeds(pawl_test_push(pipeline, "t", "{\"k\": \"a\", \"n\": 5}"));
    succeeds(pawl_test_push(pipeline, "t", "{\"k\": \"b\", \"n\": 11}"));
    succeeds(pawl_test_advance(pipeline, 9 * SECONDS));
    succeeds(pawl_test_push(pipeline, "t", "{\"k\": \"a\"}"));
    restart(pipeline);
    succeeds(pawl_test_advance(pipeline, 9 * SECONDS));
    succeeds(pawl_test_push(pipeline, "t", "{\"k\": \"a\"}"));
    succeeds(pawl_test_push(pipeline, "t", "{\"k\": \"b\"}"));
    succeeds(pawl_test_advance(pipeline, 10 * SECONDS));
    succeeds(pawl_test_push(pipeline, "t", "{\"k\": \"a\"}"));
    assert_rows(pipeline, "SELECT * FROM counts", "a,1\na,2\na,3\nb,1\na,1\n");
    pawl_pipeline_close(pipeline);
}

static void an_idle_watermark_moves_by_the_time_that_passes(void **state)
{
    (void)state;
    pawl_pipeline *pipeline = open_counting(
        SOURCE ", event_time = 'at', max_delay = '2s', idle_after = '5s');" COUNTS ");");
    succeeds(pawl_test_push(pipeline, "t", "{\"k\": \"a\", \"n\": 1, \"at\": \"2001-01-01\"}"));
    succeeds(pawl_test_push(pipeline, "t", "{\"k\": \"b\", \"n\": 6, \"at\": \"2001-01-01\"}"));
    const char *expected[] = {"", "a,1\n", "a,1\n", "a,1\nb,1\n"};
    const int64_t seconds[] = {4, 1, 2, 1};
    for (size_t i = 0; i < 4; i++) {
        succeeds(pawl_test_advance(pipeline, seconds[i] * SECONDS));
        assert_rows(pipeline, "SELECT * FROM counts", expected[i]);
    }
    pawl_pipeline_close(pipeline);
}

static void push(pawl_feed *feed, uint64_t sequence, int64_t number)
{
    pawl_row *row;
    succeeds(pawl_feed_new_row(feed, &row));
    fails(pawl_feed_push(feed, sequence, row), "not-null");
    pawl_row_set_text(row, 0, "k");
    pawl_row_set_int(row, 1, number);
    succeeds(pawl_feed_push(feed, sequence, row));
    pawl_row_free(row);
}

static void assert_durable(pawl_feed *feed, uint64_t expected)
{
    uint64_t durable;
    succeeds(pawl_feed_durable(feed, &durable));
    assert_int_equal(durable, expected);
}

#define PARTS                                                                                      \
    "SET checkpoint_interval = '1h';" SOURCE ");"                                                  \
    "CREATE MATERIALIZED VIEW v AS SELECT sum(12 / n) FROM t;"

static void a_feed_knows_what_is_durable(void **state)
{
    (void)state;
    pawl_pipeline *pipeline = open_counting(PARTS);
    pawl_feed *feed;
    bool has_worked;
    fails(pawl_feed_open(pipeline, "t", &feed), "not running");
    succeeds(pawl_pipeline_step(pipeline, &has_worked));
    assert_false(has_worked);
    fails(pawl_feed_open(pipeline, "v", &feed), "no app source");
    succeeds(pawl_feed_open(pipeline, "t", &feed));

    push(feed, 5, 1);
    push(feed, 5, 2);
    assert_rows(pipeline, "SELECT * FROM v", "\n");
    succeeds(pawl_pipeline_step(pipeline, &has_worked));
    assert_true(has_worked);
    assert_rows(pipeline, "SELECT * FROM v", "12\n");
    assert_durable(feed, 0);
    push(feed, 6, 3);
    succeeds(pawl_feed_flush(feed));
    assert_durable(feed, 6);

    push(feed, 7, 4);
    push(feed, 8, 0);
    fails(pawl_pipeline_step(pipeline, &has_worked), "row 8 of \"t\": division by zero");
    fails(pawl_feed_flush(feed), "has stopped");
    pawl_feed_close(feed);

    succeeds(pawl_pipeline_set(pipeline, "on_bad_record", "skip"));
    succeeds(pawl_pipeline_start(pipeline));
    succeeds(pawl_feed_open(pipeline, "t", &feed));
    assert_durable(feed, 7);
    push(feed, 7, 4);
    push(feed, 8, 0);
    succeeds(pawl_feed_flush(feed));
    assert_rows(pipeline, "SELECT * FROM v", "19\n");
    assert_rows(pipeline, "SELECT source, position FROM pawl_rejects", "t,8\n");
    pawl_feed_close(feed);
    pawl_pipeline_close(pipeline);
}

static void two_pipelines_run_in_one_process(void **state)
{
    (void)state;
    pawl_pipeline *pipelines[2];
    pawl_feed *feeds[2];
    for (size_t i = 0; i < 2; i++) {
        pipelines[i] = open_counting(PARTS);
        succeeds(pawl_pipeline_start(pipelines[i]));
        succeeds(pawl_feed_open(pipelines[i], "t", &feeds[i]));
    }
    for (uint64_t sequence = 1; sequence <= 2000; sequence++)
        push(feeds[sequence % 2], sequence, 1 + (int64_t)(sequence % 2));
    for (size_t i = 0; i < 2; i++) {
        char *status;
        succeeds(pawl_feed_flush(feeds[i]));
        assert_rows(pipelines[i], "SELECT * FROM v", i ? "6000\n" : "12000\n");
        succeeds(pawl_status(pawl_pipeline_state_directory(pipelines[i]), &status));
        assert_non_null(strstr(status, "\"running\""));
        pawl_free(status);
        pawl_feed_close(feeds[i]);
        pawl_pipeline_close(pipelines[i]);
    }
}

static void a_failure_in_a_test_stays(void **state)
{
    (void)state;
    pawl_pipeline *pipeline = open_counting(PARTS);
    fails(pawl_test_push(pipeline, "t", "{\"k\": \"a\", \"n\": 0}"), "division by zero");
    fails(pawl_test_push(pipeline, "t", "{\"k\": \"a\", \"n\": 1}"), "division by zero");
    pawl_pipeline_close(pipeline);
}

static void a_missing_handler_is_refused(void **state)
{
    (void)state;
    pawl_pipeline *pipeline;
    succeeds(pawl_test_open(SOURCE ");" COUNTS ");", &pipeline));
    fails(pawl_pipeline_start(pipeline), "no handler \"count\"");
    pawl_pipeline_close(pipeline);
}

static void a_sum_of_floats_is_rounded_once(void **state)
{
    (void)state;
    pawl_pipeline *pipeline;
    succeeds(pawl_test_open("CREATE TABLE t (x float8) WITH (connector = 'app');"
                            "CREATE MATERIALIZED VIEW v AS SELECT sum(x) FROM t;",
                            &pipeline));
    /* These two end halfway between two doubles, so that anything more tips the sum. */
    succeeds(pawl_test_push(pipeline, "t", "{\"x\": 1}"));
    succeeds(pawl_test_push(pipeline, "t", "{\"x\": \"1.1102230246251565e-16\"}"));
    assert_rows(pipeline, "SELECT * FROM v", "1\n");
    succeeds(pawl_test_push(pipeline, "t", "{\"x\": \"1e-80\"}"));
    assert_rows(pipeline, "SELECT * FROM v", "1.0000000000000002\n");
    pawl_pipeline_close(pipeline);
}

static void a_column_can_be_set_to_a_part_of_itself(void **state)
{
    (void)state;
    pawl_pipeline *pipeline;
    pawl_feed *feed;
    pawl_row *row;
    bool has_worked;
    size_t size;
    succeeds(pawl_test_open("CREATE TABLE t (b bytea) WITH (connector = 'app');"
                            "CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM t;",
                            &pipeline));
    succeeds(pawl_pipeline_step(pipeline, &has_worked));
    succeeds(pawl_feed_open(pipeline, "t", &feed));
    succeeds(pawl_feed_new_row(feed, &row));
    pawl_row_set_bytes(row, 0, "0123456789", 10);
    const char *bytes = pawl_row_get_bytes(row, 0, &size);
    pawl_row_set_bytes(row, 0, bytes + 1, size - 1);
    bytes = pawl_row_get_bytes(row, 0, &size);
    assert_int_equal(size, 9);
    assert_memory_equal(bytes, "123456789", size);
    pawl_row_free(row);
    pawl_feed_close(feed);
    pawl_pipeline_close(pipeline);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_expires_with_its_timers),
        cmocka_unit_test(an_idle_watermark_moves_by_the_time_that_passes),
        cmocka_unit_test(a_feed_knows_what_is_durable),
        cmocka_unit_test(two_pipelines_run_in_one_process),
        cmocka_unit_test(a_failure_in_a_test_stays),
        cmocka_unit_test(a_missing_handler_is_refused),
        cmocka_unit_test(a_sum_of_floats_is_rounded_once),
        cmocka_unit_test(a_column_can_be_set_to_a_part_of_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
