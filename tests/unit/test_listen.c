/* pawl_pipeline_listen outside a run, which the program never shows, and counts that go back. */
#include "engine/json_parts.h"
#include "pawl.h"
#include "server/web/tally.h"

#include <curl/curl.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static size_t append(const char *bytes, size_t size, size_t count, void *body)
{
    buffer_append(body, bytes, size * count);
    return size * count;
}

static void assert_answer(const char *url, const char *route, long code, const char *words)
{
    char address[100];
    struct buffer body = {0};
    long given = 0;
    snprintf(address, sizeof address, "%s%s", url, route);
    CURL *curl = curl_easy_init();
    assert_non_null(curl);
    assert_false(curl_easy_setopt(curl, CURLOPT_URL, address) ||
                 curl_easy_setopt(curl, CURLOPT_NOPROXY, "*") ||
                 curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append) ||
                 curl_easy_setopt(curl, CURLOPT_WRITEDATA, &body));
    assert_int_equal(curl_easy_perform(curl), CURLE_OK);
    assert_int_equal(curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &given), CURLE_OK);
    assert_int_equal(given, code);
    if (!strstr(buffer_string(&body), words))
        fail_msg("%s", body.data);
    curl_easy_cleanup(curl);
    buffer_free(&body);
}

static void it_answers_before_and_after_runs(void **state)
{
    (void)state;
    pawl_pipeline *pipeline;
    const char *url;
    assert_null(pawl_test_open("CREATE TABLE t (n int) WITH (connector = 'app');"
                               "CREATE MATERIALIZED VIEW v AS SELECT 6 / n FROM t",
                               &pipeline));
    assert_null(pawl_pipeline_listen(pipeline, "0", NULL, &url));
    assert_answer(url, "healthz", 200, "stopped\n");

    assert_null(pawl_test_push(pipeline, "t", "{\"n\": 2}"));
    pawl_pipeline_stop(pipeline);
    assert_null(pawl_pipeline_wait(pipeline));
    assert_answer(url, "healthz", 200, "stopped\n");
    assert_answer(url, "metrics", 200, "pawl_source_records_total{source=\"t\"} 1\n");

    pawl_error *failure = pawl_test_push(pipeline, "t", "{\"n\": 0}");
    assert_non_null(failure);
    pawl_error_free(failure);
    assert_answer(url, "healthz", 503, "division by zero");
    assert_answer(url, "status", 200, "\"state\": \"failed\"");
    assert_answer(url, "metrics", 200, "pawl_source_records_total{source=\"t\"} 0\n");
    pawl_pipeline_close(pipeline);
}

static void counters_never_go_back_or_count_twice(void **state)
{
    (void)state;
    static const struct {
        const char *state;
        int rows, has_slot, counted;
    } steps[] = {
        {"loading", 100, false, 0},  {"running", 130, false, 30},
        {"stalled", 110, false, 30}, /* offsets that are not durable are hidden */
        {"running", 135, false, 35}, {"running", 20, false, 35}, /* a partition has expired */
        {"running", 25, false, 40},  {"running", 900, true, 40}, /* a slot brings its history */
        {"running", 901, true, 41},
    };
    json_t *before = NULL;
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        json_t *relation = json_pack("{si}", "rows", steps[i].rows);
        json_t *status = json_pack("{ss s[o] s{s[{sb}]}}", "state", steps[i].state, "relations",
                                   relation, "cluster", "slots", "own", steps[i].has_slot);
        assert_true(tally_add(status, before));
        assert_int_equal(json_integer_at(relation, "rows_this_run"), steps[i].counted);
        json_decref(before);
        before = status;
    }
    json_decref(before);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_answers_before_and_after_runs),
        cmocka_unit_test(counters_never_go_back_or_count_twice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
