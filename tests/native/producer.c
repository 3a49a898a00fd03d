/* A program that fills a table, driven line by line from standard input. It answers each line with
 * one of its results, and then "ok" or an error. Fields are separated by tabs, and H is a handle
 * from 0 to 3.
 *
 *   open H TABLE ID [TOKEN]    write|delete|get H COLUMN=VALUE...    (a bare COLUMN is NULL)
 *   flush H    token H    confirm H TOKEN
 */
#include <pawl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *field(char **line)
{
    return strsep(line, "\t");
}

static pawl_error *use_row(pawl_producer *producer, const char *verb, char *line, pawl_row *row)
{
    for (char *value; (value = field(&line));) {
        const char *name = strsep(&value, "=");
        pawl_row_set_text(row, pawl_row_column(row, name), value);
    }
    if (strcmp(verb, "get") != 0)
        return (strcmp(verb, "write") == 0 ? pawl_producer_write : pawl_producer_delete)(producer,
                                                                                         row);
    bool found;
    pawl_error *error = pawl_producer_get(producer, row, &found);
    for (size_t c = 0; !error && found && c < pawl_row_column_count(row); c++)
        printf("%s\t", pawl_row_is_null(row, c) ? "" : pawl_row_get_text(row, c));
    return error;
}

static pawl_error *obey(pawl_pipeline *pipeline, pawl_producer **producers, char *line)
{
    const char *verb = field(&line);
    pawl_producer **producer = &producers[*field(&line) % 4];
    if (strcmp(verb, "open") == 0) {
        const char *table = field(&line);
        const char *id = field(&line);
        pawl_producer_close(*producer);
        return pawl_producer_open(pipeline, table, id, line, producer);
    }
    if (strcmp(verb, "flush") == 0)
        return pawl_producer_flush(*producer);
    if (strcmp(verb, "confirm") == 0)
        return pawl_producer_confirm(*producer, line);
    if (strcmp(verb, "token") == 0) {
        char *token;
        pawl_error *error = pawl_producer_take_token(*producer, &token);
        printf("%s\t", error ? "" : token);
        pawl_free(token);
        return error;
    }
    pawl_row *row;
    pawl_error *error = pawl_producer_new_row(*producer, &row);
    error = error ? error : use_row(*producer, verb, line, row);
    pawl_row_free(row);
    return error;
}

static bool answer(pawl_error *error)
{
    printf("%s\n", error ? pawl_error_message(error) : "ok");
    fflush(stdout);
    pawl_error_free(error);
    return !error;
}

int main(int argc, char **argv)
{
    pawl_pipeline *pipeline = NULL;
    pawl_producer *producers[4] = {0};
    if (argc != 3)
        return 2;
    pawl_error *error = pawl_pipeline_open(argv[1], argv[2], &pipeline);
    bool ok = answer(error ? error : pawl_pipeline_start(pipeline));
    char *line = NULL;
    for (size_t capacity = 0; ok && getline(&line, &capacity, stdin) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        answer(obey(pipeline, producers, line));
    }
    free(line);
    for (size_t i = 0; i < 4; i++)
        pawl_producer_close(producers[i]);
    pawl_pipeline_close(pipeline);
    return !ok;
}
