/* Assertions for the tests that use pawl.h. */
#pragma once

#include "pawl.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static inline void succeeds(pawl_error *error)
{
    if (error)
        fail_msg("%s", pawl_error_message(error));
}

static inline void fails(pawl_error *error, const char *reason)
{
    assert_non_null(error);
    if (!strstr(pawl_error_message(error), reason))
        fail_msg("%s", pawl_error_message(error));
    pawl_error_free(error);
}

static inline void assert_rows(pawl_pipeline *pipeline, const char *sql, const char *expected)
{
    char found[1000] = "";
    pawl_result *result;
    bool has_row;
    succeeds(pawl_query(pawl_pipeline_state_directory(pipeline), sql, &result));
    for (succeeds(pawl_result_next(result, &has_row)); has_row;
         succeeds(pawl_result_next(result, &has_row))) {
        const char *line;
        succeeds(pawl_result_line(result, PAWL_LINE_CSV, &line));
        strncat(found, line, sizeof found - strlen(found) - 1);
    }
    pawl_result_close(result);
    assert_string_equal(found, expected);
}
