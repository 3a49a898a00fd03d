/* A program with a pipeline inside: embedded examples/embedded.sql STATE_DIRECTORY READINGS
 *
 * It pushes numbered readings, and has a handler report each sensor's record highs. Kill it at any
 * moment and run it again: it resumes after the last durable reading, and each counts once. */
#include <inttypes.h>
#include <pawl.h>
#include <stdio.h>
#include <stdlib.h>

static void check(pawl_error *error)
{
    if (error) {
        fprintf(stderr, "%s\n%s\n", pawl_error_message(error), pawl_error_hint(error));
        exit(1);
    }
}

static void report_records(pawl_context *context, pawl_row *reading)
{
    int64_t degrees = pawl_row_get_int(reading, 1);
    if (pawl_value_get(context, "highest", NULL) &&
        degrees <= pawl_value_get_int(context, "highest"))
        return;
    pawl_value_set_int(context, "highest", degrees);
    pawl_row_set_int(pawl_output(context), 0, pawl_row_get_int(reading, 0));
    pawl_row_set_int(pawl_output(context), 1, degrees);
    pawl_emit(context);
}

static void push_readings(pawl_pipeline *pipeline, uint64_t count)
{
    pawl_feed *feed;
    pawl_row *row;
    uint64_t durable;
    check(pawl_feed_open(pipeline, "readings", &feed));
    check(pawl_feed_new_row(feed, &row));
    check(pawl_feed_durable(feed, &durable));
    printf("resuming after reading %" PRIu64 "\n", durable);
    for (uint64_t number = durable + 1; number <= count; number++) {
        pawl_row_set_int(row, 0, (int64_t)(number % 10));
        pawl_row_set_int(row, 1, (int64_t)(number * 7 % 41));
        check(pawl_feed_push(feed, number, row));
    }
    check(pawl_feed_flush(feed));
    pawl_row_free(row);
    pawl_feed_close(feed);
}

static void print_query(pawl_pipeline *pipeline, const char *sql)
{
    pawl_result *result;
    bool has_row;
    check(pawl_query(pawl_pipeline_state_directory(pipeline), sql, &result));
    for (check(pawl_result_next(result, &has_row)); has_row;
         check(pawl_result_next(result, &has_row))) {
        const char *line;
        check(pawl_result_line(result, PAWL_LINE_JSON, &line));
        fputs(line, stdout);
    }
    pawl_result_close(result);
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: embedded PIPELINE STATE_DIRECTORY READINGS\n", stderr);
        return 2;
    }
    pawl_pipeline *pipeline;
    check(pawl_pipeline_open(argv[1], argv[2], &pipeline));
    check(pawl_pipeline_add_handler(pipeline, "records", report_records, NULL, NULL));
    check(pawl_pipeline_start(pipeline));

    push_readings(pipeline, strtoull(argv[3], NULL, 10));
    print_query(pipeline, "SELECT * FROM summary");

    pawl_pipeline_stop(pipeline);
    check(pawl_pipeline_wait(pipeline));
    pawl_pipeline_close(pipeline);
    return 0;
}
