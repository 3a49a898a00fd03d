/* C functions that take the place of a pipeline's HTTP functions, in the test harness. */
#include "checks.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define SECONDS INT64_C(1000000)
#define START                                                                                      \
    "CREATE FUNCTION f(n int) RETURNS jsonb LANGUAGE http AS 'http://127.0.0.1:1/never';"          \
    "CREATE TABLE t (k text, n int) WITH (connector = 'file');"
#define VIEW "CREATE MATERIALIZED VIEW v AS SELECT k, f(n) ->> 'n' AS n FROM t;"
#define HANDLER "CREATE TABLE h (reply text) WITH (handler = 'ask', input = 't', key = 'k');"

static pawl_outcome echo(pawl_attempt *attempt)
{
    size_t size;
    const void *request = pawl_attempt_request(attempt, &size);
    atomic_fetch_add((atomic_int *)pawl_attempt_data(attempt), 1);
    pawl_attempt_reply(attempt, request, size);
    return PAWL_DONE;
}

static pawl_outcome decline(pawl_attempt *attempt)
{
    pawl_attempt_reply(attempt, "declined", strlen("declined"));
    return PAWL_FAILED;
}

static void ask(pawl_context *context, const char *request)
{
    const char *reply = pawl_call(context, "f", request, strlen(request), NULL);
    if (!reply)
        return;
    pawl_row_set_text(pawl_output(context), 0, reply);
    pawl_emit(context);
}

static void ask_twice(pawl_context *context, pawl_row *row)
{
    ask(context, "first");
    ask(context, "second");
    pawl_timer_set(context, "later", PAWL_CLOCK_TIME,
                   pawl_now(context) + pawl_row_get_int(row, 1) * SECONDS);
}

static void ask_again(pawl_context *context, const char *timer, int64_t time_us)
{
    (void)time_us;
    ask(context, timer);
}

static void test_a_push_returns_with_the_result_of_a_call_from_sql(void **state)
{
    (void)state;
    atomic_int calls = 0;
    pawl_pipeline *pipeline;
    succeeds(pawl_test_open(START VIEW, &pipeline));
    succeeds(pawl_pipeline_add_function(pipeline, "f", echo, NULL, &calls));
    succeeds(pawl_test_push(pipeline, "t", "{\"k\": \"a\", \"n\": 7}"));
    assert_rows(pipeline, "SELECT * FROM v", "a,7\n");
    succeeds(pawl_test_push(pipeline, "t", "{\"k\": \"a\", \"n\": 7}"));
    assert_rows(pipeline, "SELECT * FROM v", "a,7\na,7\n");
    assert_int_equal(calls, 2);
    pawl_pipeline_close(pipeline);
}

static void test_pushing_and_advancing_wait_for_all_of_a_handlers_calls(void **state)
{
    (void)state;
    atomic_int calls = 0;
    pawl_pipeline *pipeline;
    succeeds(pawl_test_open(START HANDLER, &pipeline));
    succeeds(pawl_pipeline_add_handler(pipeline, "ask", ask_twice, ask_again, NULL));
    succeeds(pawl_pipeline_add_function(pipeline, "f", echo, NULL, &calls));
    succeeds(pawl_test_push(pipeline, "t", "{\"k\": \"a\", \"n\": 60}"));
    assert_rows(pipeline, "SELECT * FROM h", "first\nsecond\n");
    succeeds(pawl_test_advance(pipeline, 59 * SECONDS));
    assert_int_equal(calls, 2);
    succeeds(pawl_test_advance(pipeline, 1 * SECONDS));
    assert_rows(pipeline, "SELECT * FROM h", "first\nsecond\nlater\n");
    assert_int_equal(calls, 3);
    pawl_pipeline_close(pipeline);
}

static void test_a_final_failure_fails_the_push(void **state)
{
    (void)state;
    pawl_pipeline *pipeline;
    succeeds(pawl_test_open(START VIEW, &pipeline));
    succeeds(pawl_pipeline_add_function(pipeline, "f", decline, NULL, NULL));
    fails(pawl_test_push(pipeline, "t", "{\"k\": \"a\", \"n\": 7}"), "declined");
    fails(pawl_test_advance(pipeline, 1), "declined");
    pawl_pipeline_close(pipeline);
}

static void test_a_stand_in_takes_settings(void **state)
{
    (void)state;
    pawl_pipeline *pipeline;
    succeeds(pawl_test_open(START VIEW, &pipeline));
    succeeds(pawl_pipeline_add_function(pipeline, "f", decline, NULL, NULL));
    fails(pawl_pipeline_add_function(pipeline, "f", decline, NULL, NULL), "\"f\"");
    fails(pawl_pipeline_set_function(pipeline, "g", "on_error", "skip"), "\"g\"");
    fails(pawl_pipeline_set_function(pipeline, "f", "concurrency", "0"), "concurrency");
    fails(pawl_pipeline_set_function(pipeline, "f", "colour", "red"), "colour");
    succeeds(pawl_pipeline_set_function(pipeline, "f", "on_error", "skip"));
    succeeds(pawl_test_push(pipeline, "t", "{\"k\": \"a\", \"n\": 7}"));
    assert_rows(pipeline, "SELECT count(*) FROM v", "0\n");
    assert_rows(pipeline, "SELECT reason LIKE '%declined%' FROM pawl_rejects", "t\n");
    pawl_pipeline_close(pipeline);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_push_returns_with_the_result_of_a_call_from_sql),
        cmocka_unit_test(test_pushing_and_advancing_wait_for_all_of_a_handlers_calls),
        cmocka_unit_test(test_a_final_failure_fails_the_push),
        cmocka_unit_test(test_a_stand_in_takes_settings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
