/* feeder PIPELINE STATE. Prints the durable number of the source `t`. Then, for each number on
 * standard input, it pushes the rows up to that one, flushes, and prints the durable number again.
 * A row's only column is its number. */
#include <inttypes.h>
#include <pawl.h>
#include <stdio.h>
#include <stdlib.h>

static void check(pawl_error *error)
{
    if (error) {
        fprintf(stderr, "%s\n", pawl_error_message(error));
        _Exit(1);
    }
}

static uint64_t report(pawl_feed *feed)
{
    uint64_t durable;
    check(pawl_feed_durable(feed, &durable));
    printf("%" PRIu64 "\n", durable);
    fflush(stdout);
    return durable;
}

int main(int argc, char **argv)
{
    pawl_pipeline *pipeline;
    pawl_feed *feed;
    pawl_row *row;
    char line[32];
    if (argc != 3)
        return 2;
    check(pawl_pipeline_open(argv[1], argv[2], &pipeline));
    check(pawl_pipeline_start(pipeline));
    check(pawl_feed_open(pipeline, "t", &feed));
    check(pawl_feed_new_row(feed, &row));
    for (uint64_t number = report(feed); fgets(line, sizeof line, stdin); number = report(feed)) {
        while (number < strtoull(line, NULL, 10)) {
            pawl_row_set_int(row, 0, (int64_t)++number);
            check(pawl_feed_push(feed, number, row));
        }
        check(pawl_feed_flush(feed));
    }
    pawl_row_free(row);
    pawl_feed_close(feed);
    pawl_pipeline_close(pipeline);
    return 0;
}
