/* The functions that look at a state directory. */
#include "api/outcome.h"
#include "format/output.h"
#include "server/client.h"
#include "server/protocol.h"
#include "value/pack.h"

#include <stdlib.h>

struct pawl_result {
    struct client_query *query;
    struct schema schema;
    struct value *row;
    bool has_row;
    struct error failure; /* after one, the rows that follow cannot be trusted */
    struct arena strings; /* those handed out for the current row */
    struct buffer text;
};

pawl_error *pawl_status(const char *state_directory, char **json)
{
    struct error error;
    struct buffer text = {0};
    return api_text_outcome(client_status(state_directory, &text, &error), &text, json, &error);
}

pawl_error *pawl_verify(const char *state_directory, char **report)
{
    struct error error;
    struct buffer text = {0};
    return api_text_outcome(client_verify(state_directory, &text, &error), &text, report, &error);
}

pawl_error *pawl_backup(const char *state_directory, const char *target, char **report)
{
    struct error error;
    struct buffer text = {0};
    return api_text_outcome(client_backup(state_directory, target, &text, &error), &text, report,
                            &error);
}

pawl_error *pawl_query(const char *state_directory, const char *sql, pawl_result **result)
{
    struct error error;
    pawl_result *opened = calloc(1, sizeof *opened);
    bool ok = (opened || FAIL_MEMORY(&error)) &&
              (opened->query = client_query_open(state_directory, sql, &error));
    if (ok) {
        opened->schema = client_query_schema(opened->query);
        opened->row = calloc(opened->schema.count + 1, sizeof *opened->row);
        ok = opened->row || FAIL_MEMORY(&error);
    }
    if (!ok)
        pawl_result_close(opened);
    *result = ok ? opened : NULL;
    return api_outcome(ok, &error);
}

void pawl_result_close(pawl_result *result)
{
    if (!result)
        return;
    client_query_close(result->query);
    arena_free(&result->strings);
    buffer_free(&result->text);
    free(result->row);
    free(result);
}

size_t pawl_result_column_count(const pawl_result *result)
{
    return result->schema.count;
}

const char *pawl_result_column_name(const pawl_result *result, size_t column)
{
    return column < result->schema.count ? result->schema.columns[column].name : NULL;
}

const char *pawl_result_column_type(const pawl_result *result, size_t column)
{
    return column < result->schema.count ? type_name(result->schema.columns[column].type.id) : NULL;
}

static bool read_row(pawl_result *result, struct error *error)
{
    struct slice packed;
    arena_reset(&result->strings);
    TRY(client_query_next(result->query, &packed, error));
    struct reader reader = reader_of(packed);
    for (size_t i = 0; packed.data && i < result->schema.count; i++)
        value_unpack(result->schema.columns[i].type.id, &reader, &result->row[i]);
    TRY(reader_finished(&reader) || fail_garbled(error));
    result->has_row = packed.data != NULL;
    return true;
}

pawl_error *pawl_result_next(pawl_result *result, bool *has_row)
{
    struct error error;
    result->has_row = false;
    if (result->failure.kind == ERROR_NONE && !read_row(result, &error))
        result->failure = error;
    *has_row = result->has_row;
    return api_outcome(result->failure.kind == ERROR_NONE, &result->failure);
}

static bool require_row(const pawl_result *result, struct error *error)
{
    return result->has_row || FAIL(error, ERROR_INVALID, "the result is not at a row");
}

/* Hands out what was written to the result's text. */
static bool keep_text(pawl_result *result, const char **text, struct error *error)
{
    *text = result->text.failed ? NULL : arena_copy(&result->strings, buffer_slice(&result->text));
    buffer_clear(&result->text);
    return *text || FAIL_MEMORY(error);
}

pawl_error *pawl_result_text(pawl_result *result, size_t column, const char **text)
{
    struct error error;
    *text = NULL;
    bool ok = require_row(result, &error) &&
              (column < result->schema.count ||
               FAIL(&error, ERROR_INVALID, "the result has no column %zu", column));
    if (ok && !result->row[column].is_null) {
        value_format(result->schema.columns[column].type.id, &result->row[column], &result->text);
        ok = keep_text(result, text, &error);
    }
    return api_outcome(ok, &error);
}

static bool write_line(pawl_result *result, pawl_line_format format, struct error *error)
{
    if (format == PAWL_LINE_CSV_HEADER) {
        output_csv_header(result->schema, &result->text);
        return true;
    }
    if (format != PAWL_LINE_CSV && format != PAWL_LINE_JSON)
        return FAIL(error, ERROR_INVALID, "there is no line format %d", (int)format);
    TRY(require_row(result, error));
    (format == PAWL_LINE_CSV ? output_csv_row : output_json_row)(result->schema, result->row,
                                                                 &result->text);
    return true;
}

pawl_error *pawl_result_line(pawl_result *result, pawl_line_format format, const char **line)
{
    struct error error;
    *line = NULL;
    return api_outcome(write_line(result, format, &error) && keep_text(result, line, &error),
                       &error);
}
