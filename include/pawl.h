/* Pawl: a stream processor that never loses or repeats work.
 *
 * A function that can fail returns NULL on success, and otherwise an error that the caller frees.
 * Strings are UTF-8. Arguments are copied if they are kept. A `char **` result is the caller's, to
 * be freed with pawl_free; a `const char *` result belongs to the handle that it came from.
 *
 * A handle is for one thread at a time, unless a function says otherwise. The library never prints,
 * exits, or handles signals.
 */
#ifndef PAWL_H
#define PAWL_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PAWL_API __attribute__((visibility("default")))
#define PAWL_CHECKED PAWL_API __attribute__((warn_unused_result))

PAWL_API const char *pawl_version(void);
PAWL_API void pawl_free(char *text);

/* Errors */

typedef struct pawl_error pawl_error;

typedef enum pawl_error_kind {
    PAWL_ERROR_INVALID = 1, /* wrong usage, or an invalid pipeline or query */
    PAWL_ERROR_DATA = 2,    /* a record or value that cannot be read or computed */
    PAWL_ERROR_IO = 3,
    PAWL_ERROR_DAMAGED = 4, /* state or input is not what was written or read before */
    PAWL_ERROR_BUSY = 5,    /* another process runs on the state directory */
    PAWL_ERROR_MEMORY = 6,
} pawl_error_kind;

PAWL_API pawl_error_kind pawl_error_get_kind(const pawl_error *error);
/* What failed, and where. */
PAWL_API const char *pawl_error_message(const pawl_error *error);
/* What to do about it. May be empty. */
PAWL_API const char *pawl_error_hint(const pawl_error *error);
PAWL_API void pawl_error_free(pawl_error *error);

/* Pipelines */

typedef struct pawl_pipeline pawl_pipeline;

typedef enum pawl_log_level {
    PAWL_LOG_INFO = 1,
    PAWL_LOG_WARNING = 2
} pawl_log_level;
/* Called on the thread that runs the pipeline. The hint may be empty. */
typedef void pawl_log_function(void *context, pawl_log_level level, const char *message,
                               const char *hint);

/* Reads and plans a pipeline file. Nothing touches the state directory until it runs. */
PAWL_CHECKED pawl_error *pawl_pipeline_open(const char *file, const char *state_directory,
                                            pawl_pipeline **pipeline);
PAWL_API void pawl_pipeline_close(pawl_pipeline *pipeline);

/* Overrides a SET in the file. */
PAWL_CHECKED pawl_error *pawl_pipeline_set(pawl_pipeline *pipeline, const char *name,
                                           const char *value);
/* Lets the next run throw away a table's or view's state, and compute it again. */
PAWL_CHECKED pawl_error *pawl_pipeline_rebuild(pawl_pipeline *pipeline, const char *name);
/* Lets the next run throw away the state of a table or view that the file no longer has. */
PAWL_CHECKED pawl_error *pawl_pipeline_remove(pawl_pipeline *pipeline, const char *name);
PAWL_API void pawl_pipeline_on_log(pawl_pipeline *pipeline, pawl_log_function *log, void *context);

/* Describes the plan. Fails if a run would refuse the pipeline as an edit of the stored one. */
PAWL_CHECKED pawl_error *pawl_pipeline_check(pawl_pipeline *pipeline, char **plan);

/* Runs or resumes the pipeline, and follows its sources until it is stopped. */
PAWL_CHECKED pawl_error *pawl_pipeline_run(pawl_pipeline *pipeline);
/* The same, until all input that is there at the start is processed and checkpointed. */
PAWL_CHECKED pawl_error *pawl_pipeline_run_once(pawl_pipeline *pipeline);
/* Makes the current or next run checkpoint and return. Safe in any thread or signal handler. */
PAWL_API void pawl_pipeline_stop(pawl_pipeline *pipeline);

/* State directories. These work whether or not a pipeline is running, and create nothing. */

/* One JSON object; see docs/commands.md. */
PAWL_CHECKED pawl_error *pawl_status(const char *state_directory, char **json);
/* Checks every checksum and stored invariant, and says what it checked. */
PAWL_CHECKED pawl_error *pawl_verify(const char *state_directory, char **report);

typedef struct pawl_result pawl_result;

/* Runs a SELECT over one consistent state of the stored tables and views. */
PAWL_CHECKED pawl_error *pawl_query(const char *state_directory, const char *sql,
                                    pawl_result **result);
PAWL_API void pawl_result_close(pawl_result *result);

PAWL_API size_t pawl_result_column_count(const pawl_result *result);
PAWL_API const char *pawl_result_column_name(const pawl_result *result, size_t column);
/* PostgreSQL's name for the type, such as "bigint". */
PAWL_API const char *pawl_result_column_type(const pawl_result *result, size_t column);

/* Moves to the next row, if there is one. That ends the life of the last row's strings. */
PAWL_CHECKED pawl_error *pawl_result_next(pawl_result *result, bool *has_row);
/* A value of the row as PostgreSQL prints it. *text is NULL for NULL. */
PAWL_CHECKED pawl_error *pawl_result_text(pawl_result *result, size_t column, const char **text);

typedef enum pawl_line_format {
    PAWL_LINE_CSV_HEADER = 1, /* needs no row */
    PAWL_LINE_CSV = 2,
    PAWL_LINE_JSON = 3,
} pawl_line_format;

/* The row as one record, with its line end. */
PAWL_CHECKED pawl_error *pawl_result_line(pawl_result *result, pawl_line_format format,
                                          const char **line);

/* A starter pipeline with the columns that are found in a file. */
PAWL_CHECKED pawl_error *pawl_starter_pipeline(const char *location, char **sql);

#ifdef __cplusplus
}
#endif

#endif
