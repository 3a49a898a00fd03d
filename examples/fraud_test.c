/* Tests the fraud rule without input files, and without waiting a minute. */
#include <pawl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(pawl_error *error)
{
    if (error) {
        fprintf(stderr, "%s\n", pawl_error_message(error));
        exit(1);
    }
}

static bool has_alerts(pawl_pipeline *pipeline, const char *expected)
{
    pawl_result *result;
    bool has_row;
    const char *count;
    check(pawl_query(pawl_pipeline_state_directory(pipeline), "SELECT count(*) FROM alerts",
                     &result));
    check(pawl_result_next(result, &has_row));
    check(pawl_result_text(result, 0, &count));
    bool matches = strcmp(count, expected) == 0;
    pawl_result_close(result);
    return matches;
}

static void pay_twice(pawl_pipeline *pipeline, int64_t seconds_between)
{
    check(pawl_test_push(pipeline, "payments", "{\"account\": \"a\", \"amount\": 0.5}"));
    check(pawl_test_advance(pipeline, seconds_between * 1000000));
    check(pawl_test_push(pipeline, "payments", "{\"account\": \"a\", \"amount\": 900}"));
}

int main(void)
{
    pawl_pipeline *pipeline;
    check(pawl_test_open(
        "CREATE TABLE payments (account text, amount numeric) WITH (connector = 'file');"
        "CREATE TABLE alerts (account text, amount numeric)"
        "  WITH (handler = 'fraud', input = 'payments', key = 'account');",
        &pipeline));
    check(pawl_register_handlers(pipeline));

    pay_twice(pipeline, 60);
    bool ok = has_alerts(pipeline, "0");
    pay_twice(pipeline, 59);
    ok = ok && has_alerts(pipeline, "1");

    pawl_pipeline_close(pipeline);
    puts(ok ? "passed" : "failed");
    return !ok;
}
