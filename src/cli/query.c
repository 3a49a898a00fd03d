#include "grid.h"
#include "invocation.h"
#include "nearest.h"

#include <string.h>
#include <strings.h>

/* Also false when the reader has left, as in `pawl query ... | head`. */
static bool next_row(pawl_result *result, pawl_error **error)
{
    bool has_row = false;
    if (!*error && !console_output_lost())
        *error = pawl_result_next(result, &has_row);
    return !*error && has_row;
}

static pawl_error *print_line(pawl_result *result, pawl_line_format format)
{
    const char *line;
    pawl_error *error = pawl_result_line(result, format, &line);
    if (!error)
        fputs(line, stdout);
    return error;
}

static enum exit_status print_json(pawl_result *result)
{
    pawl_error *error = NULL;
    while (next_row(result, &error))
        error = print_line(result, PAWL_LINE_JSON);
    return console_outcome(error);
}

static enum exit_status print_csv(pawl_result *result)
{
    /* A query that fails at once prints no header, which would read as an empty result. */
    pawl_error *error = NULL;
    bool has_row = next_row(result, &error);
    if (!error)
        error = print_line(result, PAWL_LINE_CSV_HEADER);
    for (; has_row && !error; has_row = next_row(result, &error))
        error = print_line(result, PAWL_LINE_CSV);
    return console_outcome(error);
}

static enum alignment alignment_of(const char *type)
{
    static const char *const numbers[] = {"smallint", "integer", "bigint",
                                          "real",     "double",  "numeric"};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        if (strncmp(type, numbers[i], strlen(numbers[i])) == 0)
            return ALIGN_RIGHT;
    }
    return ALIGN_LEFT;
}

static enum exit_status print_through_grid(pawl_result *result, struct grid *grid)
{
    size_t column_count = pawl_result_column_count(result);
    for (size_t i = 0; i < column_count; i++) {
        enum alignment alignment = alignment_of(pawl_result_column_type(result, i));
        if (!grid_add_heading(grid, pawl_result_column_name(result, i), alignment))
            return console_out_of_memory();
    }
    pawl_error *error = NULL;
    size_t row_count = 0;
    for (; next_row(result, &error); row_count++) {
        for (size_t i = 0; i < column_count && !error; i++) {
            const char *text;
            error = pawl_result_text(result, i, &text);
            if (!error && !grid_add_cell(grid, text ? text : ""))
                return console_out_of_memory();
        }
    }
    if (!error) {
        grid_flush(grid);
        printf("(%zu %s)\n", row_count, row_count == 1 ? "row" : "rows");
    }
    return console_outcome(error);
}

static enum exit_status print_table(pawl_result *result)
{
    struct grid *grid = grid_create(pawl_result_column_count(result));
    enum exit_status status = grid ? print_through_grid(result, grid) : console_out_of_memory();
    grid_free(grid);
    return status;
}

typedef enum exit_status result_printer(pawl_result *result);

static result_printer *find_printer(const char *format)
{
    if (!format || strcasecmp(format, "table") == 0)
        return print_table;
    if (strcasecmp(format, "csv") == 0)
        return print_csv;
    if (strcasecmp(format, "json") == 0)
        return print_json;
    struct nearest nearest = {.typed = format};
    nearest_consider(&nearest, "table");
    nearest_consider(&nearest, "csv");
    nearest_consider(&nearest, "json");
    log_error(nearest_hint(&nearest, "--format takes table, csv or json"), "unknown format \"%s\"",
              format);
    return NULL;
}

static enum exit_status query(const struct invocation *invocation)
{
    result_printer *print = find_printer(invocation_option(invocation, "--format"));
    if (!print)
        return EXIT_USAGE;
    pawl_result *result;
    pawl_error *error = pawl_query(invocation->state_directory, invocation->operands[0], &result);
    if (error)
        return console_outcome(error);
    enum exit_status status = print(result);
    pawl_result_close(result);
    return status;
}

const struct command query_command = {
    .name = "query",
    .operands = {"SQL"},
    .summary = "Run a SELECT over the stored views",
    .description =
        "Runs a SELECT over the stored tables and views, whether or not the pipeline is\n"
        "running. Put the whole statement in quotes:\n\n"
        "  pawl query \"SELECT * FROM totals ORDER BY revenue DESC LIMIT 5\"\n",
    .options =
        (const struct option[]){
            {"--format", "table|csv|json", "The default is table; json is one object a line"},
            {0},
        },
    .run = query,
};
