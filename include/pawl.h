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
#include <stdint.h>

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
    PAWL_ERROR_BUSY = 5,    /* someone else holds it, or the pipeline has stopped */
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
/* Called on any of the pipeline's threads, one call at a time. The hint may be empty. */
typedef void pawl_log_function(void *context, pawl_log_level level, const char *message,
                               const char *hint);

/* Reads and plans a pipeline file. Nothing touches the state directory until it runs. */
PAWL_CHECKED pawl_error *pawl_pipeline_open(const char *file, const char *state_directory,
                                            pawl_pipeline **pipeline);
/* Stops a run that was started, and waits for it. Close its producers and feeds first. */
PAWL_API void pawl_pipeline_close(pawl_pipeline *pipeline);

/* In full, for pawl_query and its kin. */
PAWL_API const char *pawl_pipeline_state_directory(const pawl_pipeline *pipeline);

/* Overrides a SET in the file. */
PAWL_CHECKED pawl_error *pawl_pipeline_set(pawl_pipeline *pipeline, const char *name,
                                           const char *value);
/* Lets the next run throw away a table's or view's state, and compute it again. */
PAWL_CHECKED pawl_error *pawl_pipeline_rebuild(pawl_pipeline *pipeline, const char *name);
/* Lets the next run throw away the state of a table or view that the file no longer has. */
PAWL_CHECKED pawl_error *pawl_pipeline_remove(pawl_pipeline *pipeline, const char *name);
/* Lets the first run on a backup make the calls again that were made since it was taken. */
PAWL_CHECKED pawl_error *pawl_pipeline_repeat_calls(pawl_pipeline *pipeline);
/* Lets the first run on a backup go on without input files that have gone since it was taken. */
PAWL_CHECKED pawl_error *pawl_pipeline_skip_lost_files(pawl_pipeline *pipeline);
PAWL_API void pawl_pipeline_on_log(pawl_pipeline *pipeline, pawl_log_function *log, void *context);
/* Serves the page, /status, /metrics and /healthz from now until the pipeline is closed; see
 * docs/monitoring.md. The address is PORT, which means loopback, or HOST:PORT. Port 0 takes any
 * free one. The token may be NULL on loopback. `url`, which may be NULL, gets the page's address,
 * which lasts as long as the pipeline. Call it once, while the pipeline is not running. */
PAWL_CHECKED pawl_error *pawl_pipeline_listen(pawl_pipeline *pipeline, const char *address,
                                              const char *token, const char **url);

/* Describes the plan, the state that grows without bound, and what a run would do with the stored
 * state. Fails if a run would refuse the pipeline as an edit of the stored one. */
PAWL_CHECKED pawl_error *pawl_pipeline_check(pawl_pipeline *pipeline, char **plan);
/* Gives the last part of that, also for an edit that is refused. It is empty if there is no state.
 */
PAWL_CHECKED pawl_error *pawl_pipeline_describe_edit(pawl_pipeline *pipeline, char **edit);

/* Runs or resumes the pipeline, and follows its sources until it is stopped. */
PAWL_CHECKED pawl_error *pawl_pipeline_run(pawl_pipeline *pipeline);
/* The same, until all input that is there at the start is processed, checkpointed and delivered. */
PAWL_CHECKED pawl_error *pawl_pipeline_run_once(pawl_pipeline *pipeline);
/* Recovers, and then runs the pipeline on a thread of its own until it is stopped or fails. */
PAWL_CHECKED pawl_error *pawl_pipeline_start(pawl_pipeline *pipeline);
/* Takes one step, if there is work for one. If the pipeline was not started, the first call starts
 * it so that it takes input and fires timers only in these calls. It does no work while input
 * waits for a failing disk. Any other failure ends the run. */
PAWL_CHECKED pawl_error *pawl_pipeline_step(pawl_pipeline *pipeline, bool *has_worked);
/* Waits for the end of a run that was started, and gives its outcome. */
PAWL_CHECKED pawl_error *pawl_pipeline_wait(pawl_pipeline *pipeline);
/* Makes the current or next run checkpoint and return. Safe in any thread or signal handler. */
PAWL_API void pawl_pipeline_stop(pawl_pipeline *pipeline);

/* Rows. Columns are numbered from 0, in the order of their table.
 *
 * Values are converted as by a SQL cast. A misuse, or a value that does not fit, is kept in the row
 * and fails the call that takes the row; a getter then gives zero. Times are microseconds since
 * 1970 UTC. A pointer that a getter gives is valid until that column is next read or set. */

typedef struct pawl_row pawl_row;

#define PAWL_NO_COLUMN SIZE_MAX

PAWL_API void pawl_row_free(pawl_row *row);
/* Unsets every column, and forgets any misuse. */
PAWL_API void pawl_row_clear(pawl_row *row);
/* The first misuse, if there was one. */
PAWL_CHECKED pawl_error *pawl_row_error(const pawl_row *row);

PAWL_API size_t pawl_row_column_count(const pawl_row *row);
PAWL_API const char *pawl_row_column_name(const pawl_row *row, size_t column);
PAWL_API const char *pawl_row_column_type(const pawl_row *row, size_t column);
/* An unknown name is a misuse, and gives PAWL_NO_COLUMN. */
PAWL_API size_t pawl_row_column(pawl_row *row, const char *name);

/* NULL reads as zero, or as a null pointer. */
PAWL_API bool pawl_row_is_null(pawl_row *row, size_t column);
PAWL_API bool pawl_row_get_bool(pawl_row *row, size_t column);
PAWL_API int64_t pawl_row_get_int(pawl_row *row, size_t column);
PAWL_API double pawl_row_get_double(pawl_row *row, size_t column);
PAWL_API int64_t pawl_row_get_time(pawl_row *row, size_t column);
/* Any type, as PostgreSQL prints it. This is how a numeric keeps every digit. */
PAWL_API const char *pawl_row_get_text(pawl_row *row, size_t column);
/* A bytea's own bytes, or else the text. They do not end in a zero byte. */
PAWL_API const void *pawl_row_get_bytes(pawl_row *row, size_t column, size_t *size);

PAWL_API void pawl_row_set_null(pawl_row *row, size_t column);
PAWL_API void pawl_row_set_bool(pawl_row *row, size_t column, bool value);
PAWL_API void pawl_row_set_int(pawl_row *row, size_t column, int64_t value);
PAWL_API void pawl_row_set_double(pawl_row *row, size_t column, double value);
PAWL_API void pawl_row_set_time(pawl_row *row, size_t column, int64_t time_us);
/* Any type, as PostgreSQL reads it. A null pointer sets NULL. */
PAWL_API void pawl_row_set_text(pawl_row *row, size_t column, const char *text);
PAWL_API void pawl_row_set_bytes(pawl_row *row, size_t column, const void *bytes, size_t size);

/* Feeds push rows to a source with connector = 'app', while its pipeline runs. They may be used on
 * other threads than the pipeline's handle. */

typedef struct pawl_feed pawl_feed;

PAWL_CHECKED pawl_error *pawl_feed_open(pawl_pipeline *pipeline, const char *source,
                                        pawl_feed **feed);
PAWL_API void pawl_feed_close(pawl_feed *feed);

/* A row with the source's columns, all NULL. The caller frees it. */
PAWL_CHECKED pawl_error *pawl_feed_new_row(pawl_feed *feed, pawl_row **row);
/* Sequence numbers start at 1 and rise. A row whose number is not above the last one's is taken for
 * a repeat, and dropped. Waits while the pipeline is behind; a stepped one gives PAWL_ERROR_BUSY.
 */
PAWL_CHECKED pawl_error *pawl_feed_push(pawl_feed *feed, uint64_t sequence, const pawl_row *row);
/* The same, but it waits only so long for room, and says whether there was any. */
PAWL_CHECKED pawl_error *pawl_feed_offer(pawl_feed *feed, uint64_t sequence, const pawl_row *row,
                                         unsigned wait_ms, bool *is_taken);
/* The last number that a checkpoint covers, or 0. After a restart, push the rows after it again. */
PAWL_CHECKED pawl_error *pawl_feed_durable(pawl_feed *feed, uint64_t *sequence);
PAWL_CHECKED pawl_error *pawl_feed_last_pushed(pawl_feed *feed, uint64_t *sequence);
/* Returns once every row that was pushed is durable. */
PAWL_CHECKED pawl_error *pawl_feed_flush(pawl_feed *feed);

/* Handlers get each key's rows in order. They run on the pipeline's threads, several keys at once,
 * and a row that a crash took back is handled again. See docs/handlers.md.
 *
 * A context, and every pointer that comes from it, is valid only during the call. The functions on
 * it return no errors: after the first failure they do nothing, and when the handler returns, all
 * that the call did is taken back. Bytes that they give are aligned to 8, and have a zero byte
 * after them. A `size_t *` result may be NULL. */

typedef struct pawl_context pawl_context;

typedef void pawl_row_function(pawl_context *context, pawl_row *row);
typedef void pawl_timer_function(pawl_context *context, const char *name, int64_t time_us);
typedef void pawl_batch_function(void *data);

/* `on_timer` and `data` may be NULL. */
PAWL_CHECKED pawl_error *pawl_pipeline_add_handler(pawl_pipeline *pipeline, const char *name,
                                                   pawl_row_function *on_row,
                                                   pawl_timer_function *on_timer, void *data);
/* For a handler that needs a lock, such as an interpreter's. It then runs on one thread at a time,
 * which calls `enter` before each batch of rows and timers and `leave` after it, with its data. */
PAWL_CHECKED pawl_error *pawl_pipeline_wrap_handler(pawl_pipeline *pipeline, const char *name,
                                                    pawl_batch_function *enter,
                                                    pawl_batch_function *leave);
/* A library of handlers defines this, and adds them in it. */
extern PAWL_API pawl_error *pawl_register_handlers(pawl_pipeline *pipeline);

PAWL_API void *pawl_handler_data(pawl_context *context);
/* The key's columns, in the order of the table's `key` option. */
PAWL_API pawl_row *pawl_key(pawl_context *context);
/* Whether the row takes back an earlier one, as the rows of an aggregate do. */
PAWL_API bool pawl_is_retraction(pawl_context *context);
PAWL_API int64_t pawl_now(pawl_context *context);
/* As of the rows before this one. INT64_MIN if there is none yet. */
PAWL_API int64_t pawl_watermark(pawl_context *context);
/* Makes this row or timer a bad record. */
PAWL_API void pawl_fail(pawl_context *context, const char *message);
PAWL_API bool pawl_has_failed(pawl_context *context);

/* Set the columns of this row, and then emit it, which clears it again. */
PAWL_API pawl_row *pawl_output(pawl_context *context);
PAWL_API void pawl_emit(pawl_context *context);

/* Values, maps, lists and timers have names, each kind its own. What is not there reads as NULL. */
PAWL_API const void *pawl_value_get(pawl_context *context, const char *name, size_t *size);
PAWL_API void pawl_value_set(pawl_context *context, const char *name, const void *value,
                             size_t size);
PAWL_API void pawl_value_remove(pawl_context *context, const char *name);
/* 0 if it is not there. */
PAWL_API int64_t pawl_value_get_int(pawl_context *context, const char *name);
PAWL_API void pawl_value_set_int(pawl_context *context, const char *name, int64_t value);

PAWL_API uint64_t pawl_map_size(pawl_context *context, const char *map);
PAWL_API const void *pawl_map_get(pawl_context *context, const char *map, const void *key,
                                  size_t key_size, size_t *size);
PAWL_API void pawl_map_put(pawl_context *context, const char *map, const void *key, size_t key_size,
                           const void *value, size_t size);
PAWL_API void pawl_map_remove(pawl_context *context, const char *map, const void *key,
                              size_t key_size);
/* The next key in byte order, or after NULL the first. */
PAWL_API const void *pawl_map_next(pawl_context *context, const char *map, const void *after,
                                   size_t after_size, size_t *key_size);
PAWL_API void pawl_map_clear(pawl_context *context, const char *map);

PAWL_API uint64_t pawl_list_size(pawl_context *context, const char *list);
PAWL_API const void *pawl_list_get(pawl_context *context, const char *list, uint64_t index,
                                   size_t *size);
PAWL_API void pawl_list_append(pawl_context *context, const char *list, const void *value,
                               size_t size);
PAWL_API void pawl_list_remove_first(pawl_context *context, const char *list);
PAWL_API void pawl_list_clear(pawl_context *context, const char *list);

typedef enum pawl_time_kind {
    PAWL_CLOCK_TIME = 1,
    PAWL_EVENT_TIME = 2, /* fires when the watermark reaches it */
} pawl_time_kind;

/* Replaces the timer that has this name. */
PAWL_API void pawl_timer_set(pawl_context *context, const char *name, pawl_time_kind kind,
                             int64_t time_us);
PAWL_API void pawl_timer_cancel(pawl_context *context, const char *name);

/* Removes all of the key's values, maps, lists and timers. */
PAWL_API void pawl_delete_key(pawl_context *context);

/* Durable calls from handlers. See docs/calls.md.
 *
 * A handler that needs a result which is not there yet waits: from then on the functions on its
 * context do nothing, and it should return. When the result has come, it runs again from the top,
 * and must then make the same calls in the same order. */

typedef size_t pawl_call_number;

/* The function is one that the pipeline creates, or one that was added. The call goes out after the
 * handler has returned, side by side with any others that it has started. */
PAWL_API pawl_call_number pawl_call_start(pawl_context *context, const char *function,
                                          const void *request, size_t size);
/* The call's reply. NULL if the handler must wait for it, or if the call has failed. Then, unless
 * pawl_call_failure was asked first, the function's `on_error` decides about the input. */
PAWL_API const void *pawl_call_reply(pawl_context *context, pawl_call_number call, size_t *size);
/* Catches a final failure, and gives its reason. NULL if the call succeeded, or the handler must
 * wait. The status is HTTP's, or 0. */
PAWL_API const char *pawl_call_failure(pawl_context *context, pawl_call_number call, int *status);
/* Leaves a failure that was caught to the function's `on_error` after all. */
PAWL_API void pawl_call_rethrow(pawl_context *context, pawl_call_number call);
/* pawl_call_start, and then pawl_call_reply. */
PAWL_API const void *pawl_call(pawl_context *context, const char *function, const void *request,
                               size_t size, size_t *reply_size);
/* While this is true, so is pawl_has_failed. */
PAWL_API bool pawl_is_waiting(pawl_context *context);
/* A new UUID as text. A handler that runs again after waiting gets the same ones. */
PAWL_API const char *pawl_uuid(pawl_context *context);

/* The program's own functions run on threads of their own, several at once, and may block. An
 * attempt, and every pointer that comes from it, is valid only until the function returns. */

typedef struct pawl_attempt pawl_attempt;

typedef enum pawl_outcome {
    PAWL_DONE = 1,
    PAWL_FAILED = 2,  /* for good */
    PAWL_NOT_RUN = 3, /* it took no effect, and may be tried again */
    PAWL_UNKNOWN = 4, /* it may have taken effect */
} pawl_outcome;

typedef pawl_outcome pawl_attempt_function(pawl_attempt *attempt);

/* The reconciler says what became of an attempt whose outcome is unknown. It and `data` may be
 * NULL. If the pipeline creates a function with this name, this one serves in its place. */
PAWL_CHECKED pawl_error *pawl_pipeline_add_function(pawl_pipeline *pipeline, const char *name,
                                                    pawl_attempt_function *function,
                                                    pawl_attempt_function *reconciler, void *data);
/* Gives a function that was added a setting, such as `concurrency`. */
PAWL_CHECKED pawl_error *pawl_pipeline_set_function(pawl_pipeline *pipeline, const char *name,
                                                    const char *setting, const char *value);

PAWL_API void *pawl_attempt_data(pawl_attempt *attempt);
/* It has a zero byte after it. `size` may be NULL. */
PAWL_API const void *pawl_attempt_request(pawl_attempt *attempt, size_t *size);
/* The idempotency key: the same for every attempt at one call, and for no other call. */
PAWL_API const char *pawl_attempt_key(pawl_attempt *attempt);
/* Sets the reply or, for any outcome but PAWL_DONE, the reason. */
PAWL_API void pawl_attempt_reply(pawl_attempt *attempt, const void *reply, size_t size);

/* Testing handlers */

/* A pipeline from text, for a test. Every source takes pushed rows, whatever its connector. The
 * clock starts at 2026-01-01 UTC and stands still. Its state is temporary, and goes when it is
 * closed. */
PAWL_CHECKED pawl_error *pawl_test_open(const char *sql, pawl_pipeline **pipeline);
/* These two return when all that follows from them can be queried. A row is a JSON object. Once the
 * pipeline has failed, they give that error again. */
PAWL_CHECKED pawl_error *pawl_test_push(pawl_pipeline *pipeline, const char *source,
                                        const char *json);
PAWL_CHECKED pawl_error *pawl_test_advance(pawl_pipeline *pipeline, int64_t duration_us);

/* Producers write to a stored table that no INSERT fills, while its pipeline runs. They may be used
 * on other threads than the pipeline's handle. See docs/library.md for the protocol. */

typedef struct pawl_producer pawl_producer;

/* Fences the table's older producers, and undoes all that was written after the token. With a NULL
 * token, that is after the last confirmed one, or else since the first producer opened. */
PAWL_CHECKED pawl_error *pawl_producer_open(pawl_pipeline *pipeline, const char *table,
                                            const char *id, const char *token,
                                            pawl_producer **producer);
/* Drops the writes that were not flushed. */
PAWL_API void pawl_producer_close(pawl_producer *producer);

/* A row with the table's columns, none of them set. The caller frees it. */
PAWL_CHECKED pawl_error *pawl_producer_new_row(pawl_producer *producer, pawl_row **row);
/* Merges the columns that are set. Writes are buffered: an error means that this row was not taken,
 * but it may be about an earlier row, as pawl_producer_flush would have reported. */
PAWL_CHECKED pawl_error *pawl_producer_write(pawl_producer *producer, const pawl_row *row);
/* Deletes the row with the same key. */
PAWL_CHECKED pawl_error *pawl_producer_delete(pawl_producer *producer, const pawl_row *row);
/* Returns once all writes are visible. PAWL_ERROR_DATA names the first that the table refused, such
 * as for an overflow; the others are in. */
PAWL_CHECKED pawl_error *pawl_producer_flush(pawl_producer *producer);
/* Fills in the row that has the key which is set, as of this producer's last write. */
PAWL_CHECKED pawl_error *pawl_producer_get(pawl_producer *producer, pawl_row *row, bool *found);

/* Makes all writes durable, and gives a token for them to keep with your own checkpoint. */
PAWL_CHECKED pawl_error *pawl_producer_take_token(pawl_producer *producer, char **token);
/* Says that the token is saved, so that no older one will be needed. */
PAWL_CHECKED pawl_error *pawl_producer_confirm(pawl_producer *producer, const char *token);

/* State directories. These work whether or not a pipeline is running, and create nothing. */

/* One JSON object; see docs/commands.md. */
PAWL_CHECKED pawl_error *pawl_status(const char *state_directory, char **json);
/* Checks every checksum and stored invariant, and says what it checked. */
PAWL_CHECKED pawl_error *pawl_verify(const char *state_directory, char **report);
/* Writes a verified and synced copy of the last checkpoint into a folder that is new or empty. The
 * copy is a state directory; see docs/backups.md. */
PAWL_CHECKED pawl_error *pawl_backup(const char *state_directory, const char *target,
                                     char **report);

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

typedef struct pawl_tail pawl_tail;

typedef enum pawl_tail_flag {
    PAWL_TAIL_FROM_START = 1,
    PAWL_TAIL_ONCE = 2, /* end with the changes that are there now */
} pawl_tail_flag;

/* Follows a table's changelog: after a cursor, from the start, or else from the next change. */
PAWL_CHECKED pawl_error *pawl_tail_open(const char *state_directory, const char *table,
                                        const char *after, unsigned flags, pawl_tail **tail);
PAWL_API void pawl_tail_close(pawl_tail *tail);
/* Whether retention has removed changes from before where PAWL_TAIL_FROM_START begins. */
PAWL_API bool pawl_tail_misses_start(pawl_tail *tail);
/* As pawl_result_column_type, for the members of an entry's `row`. NULL past the last. */
PAWL_API const char *pawl_tail_column_type(pawl_tail *tail, size_t column);
/* The next entry as a line of JSON, valid until the next call. NULL if none comes in time. */
PAWL_CHECKED pawl_error *pawl_tail_next(pawl_tail *tail, unsigned wait_ms, const char **line);
/* The cursor that resumes with the next entry. */
PAWL_API const char *pawl_tail_cursor(pawl_tail *tail);

/* A starter pipeline with the columns that are found in a file, or at a PostgreSQL URL. */
PAWL_CHECKED pawl_error *pawl_starter_pipeline(const char *location, char **sql);

/* Upkeep */

/* Has a PostgreSQL source table loaded again: now if the pipeline is running, else on its next run.
 * Delivered rows are sent again only if it is forced. The report says what will happen. */
PAWL_CHECKED pawl_error *pawl_reload(const char *state_directory, const char *table, bool is_forced,
                                     char **report);
typedef enum pawl_unparking {
    PAWL_UNPARK_RETRY = 1, /* forget the call that differs and those after it, and make them anew */
    PAWL_UNPARK_SKIP = 2,  /* put the input in pawl_rejects */
} pawl_unparking;

/* Decides about a handler's input whose replay differs, or with a NULL input about all of the
 * table's: now if the pipeline is running, else on its next run. */
PAWL_CHECKED pawl_error *pawl_unpark(const char *state_directory, const char *table,
                                     const char *input, pawl_unparking how, char **report);
/* Removes what a stopped pipeline made on other systems, and then its state. Sinks keep their data.
 * The report has a line for each thing; without `for_real`, nothing else happens. The file gives
 * the addresses and passwords; NULL is the one that last ran. */
PAWL_CHECKED pawl_error *pawl_drop(const char *file, const char *state_directory, bool for_real,
                                   char **report);

/* Replicas copy a PostgreSQL database's tables, and keep them in sync. See docs/replicate.md. */

typedef struct pawl_replica pawl_replica;

/* The target is a PostgreSQL URL or sqlite:PATH. Nothing is connected to or touched yet. */
PAWL_CHECKED pawl_error *pawl_replica_open(const char *source_url, const char *target_url,
                                           const char *state_directory, pawl_replica **replica);
PAWL_API void pawl_replica_close(pawl_replica *replica);
/* Narrows the replica from all tables to these, named as in SQL, with commas between them. */
PAWL_CHECKED pawl_error *pawl_replica_add_tables(pawl_replica *replica, const char *names);
/* Pipelines that are made afterwards log there too. */
PAWL_API void pawl_replica_on_log(pawl_replica *replica, pawl_log_function *log, void *context);

/* Asks the source for its tables, logs what is not copied, and gives the pipeline that copies the
 * rest, which does not depend on this handle. Running it removes from the state directory the
 * tables that it no longer has. While the source is down, the last run's tables serve, except for a
 * cut-over. */
PAWL_CHECKED pawl_error *pawl_replica_pipeline(pawl_replica *replica, bool is_cut_over,
                                               pawl_pipeline **pipeline);
/* The same pipeline as the text of a file, without passwords. */
PAWL_CHECKED pawl_error *pawl_replica_print(pawl_replica *replica, char **sql);

/* These two are for a cut-over, once the pipeline has run. The first sets the target's sequences to
 * the source's; the second gives a table of both sides' row counts, for people. */
PAWL_CHECKED pawl_error *pawl_replica_set_sequences(pawl_replica *replica);
PAWL_CHECKED pawl_error *pawl_replica_count_rows(pawl_replica *replica, char **report);

/* pawl_drop for a replica. It works whatever has become of the source's tables. */
PAWL_CHECKED pawl_error *pawl_replica_drop(pawl_replica *replica, bool for_real, char **report);

#ifdef __cplusplus
}
#endif

#endif
