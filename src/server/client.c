#include "server/client.h"

#include "base/clock.h"
#include "base/socket.h"
#include "engine/backup.h"
#include "engine/query.h"
#include "engine/status.h"
#include "engine/verify.h"
#include "server/protocol.h"

#include <errno.h>
#include <stdlib.h>

#define PATIENCE_MS 60000
/* After this, status says what the files show of a pipeline that is still recovering. */
#define STATUS_RECOVERY_PATIENCE_MS 2000
#define STATUS_REPLY_PATIENCE_MS 10000
#define RETRY_PAUSE_MS 5

/* One request. It goes to the running pipeline over `connection`, or else `stopped` reads the
 * files. */
struct exchange {
    const char *directory;
    enum frame_kind request;
    const char *sql;

    int connection;
    enum frame_kind kind; /* of the last frame */
    struct buffer body;
    struct observer *stopped;
};

struct client_query {
    struct exchange exchange;
    struct query *local;
    struct arena arena;
    struct schema schema;
    struct reader rows; /* what is left of the last frame */
};

static void exchange_close(struct exchange *exchange)
{
    socket_close(&exchange->connection);
    buffer_free(&exchange->body);
    stopped_observer_close(exchange->stopped);
    exchange->stopped = NULL;
}

/* A connection that breaks is an ERROR_BUSY, because asking again can help. */
static bool fail_connection(struct error *error)
{
    if (error->system_code == ETIMEDOUT) {
        error_set(error, ERROR_IO, "the running pipeline does not answer");
        return FAIL_HINT(error, "see whether its process is suspended");
    }
    if (error->kind != ERROR_IO)
        return false;
    error_set(error, ERROR_BUSY, "the pipeline stopped before it had answered");
    return FAIL_HINT(error, "ask again");
}

static bool receive(struct exchange *exchange, struct error *error)
{
    int64_t deadline_ms = exchange->request == FRAME_STATUS
                              ? clock_steady_ms() + STATUS_REPLY_PATIENCE_MS
                              : INT64_MAX;
    if (!frame_receive(exchange->connection, UINT32_MAX, deadline_ms, &exchange->kind,
                       &exchange->body, error))
        return fail_connection(error);
    if (exchange->kind == FRAME_ERROR)
        frame_read_error(buffer_slice(&exchange->body), error);
    return exchange->kind != FRAME_ERROR;
}

static bool send_request(struct exchange *exchange, struct error *error)
{
    frame_begin(&exchange->body, exchange->request);
    buffer_put_byte(&exchange->body, PROTOCOL_VERSION);
    buffer_put_string(&exchange->body, exchange->sql);
    if (exchange->body.size > CONTROL_REQUEST_MAX_BYTES)
        return FAIL(error, ERROR_INVALID, "the query is longer than %zu bytes",
                    CONTROL_REQUEST_MAX_BYTES);
    return frame_send(exchange->connection, &exchange->body, error) || fail_connection(error);
}

static bool reach(struct exchange *exchange, int64_t waited_ms, struct error *error)
{
    struct file_info info;
    TRY(path_describe(exchange->directory, &info, error));
    if (info.kind == FILE_FOLDER)
        TRY(socket_connect(exchange->directory, CONTROL_SOCKET_NAME, &exchange->connection, error));
    if (exchange->connection >= 0)
        return send_request(exchange, error) && receive(exchange, error);
    enum look_kind kind = exchange->request == FRAME_STATUS ? LOOK_AT_PROGRESS : LOOK_AT_CHECKPOINT;
    exchange->stopped = stopped_observer_open(exchange->directory, kind, error);
    if (!exchange->stopped && error->kind == ERROR_BUSY && kind == LOOK_AT_PROGRESS &&
        waited_ms > STATUS_RECOVERY_PATIENCE_MS)
        exchange->stopped = stopped_observer_open(exchange->directory, LOOK_AT_RECORD, error);
    return exchange->stopped != NULL;
}

typedef bool exchange_follow_up(struct exchange *exchange, void *context, struct error *error);

static bool ask(struct exchange *exchange, exchange_follow_up *follow_up, void *context,
                struct error *error)
{
    exchange->connection = -1;
    for (int64_t started_ms = clock_steady_ms();; clock_sleep_ms(RETRY_PAUSE_MS)) {
        int64_t waited_ms = clock_steady_ms() - started_ms;
        if (reach(exchange, waited_ms, error) && follow_up(exchange, context, error))
            return true;
        if (error->kind != ERROR_BUSY || waited_ms > PATIENCE_MS)
            return false;
        exchange_close(exchange);
    }
}

static bool take_text(struct exchange *exchange, void *text, struct error *error)
{
    if (exchange->stopped)
        return (exchange->request == FRAME_STATUS ? status_describe
                                                  : verify_state)(exchange->stopped, text, error);
    if (exchange->kind != FRAME_TEXT)
        return fail_garbled(error);
    buffer_put_slice(text, buffer_slice(&exchange->body));
    return buffer_check(text, error);
}

static bool ask_for_text(const char *directory, enum frame_kind request, struct buffer *text,
                         struct error *error)
{
    struct exchange exchange = {.directory = directory, .request = request, .sql = ""};
    bool ok = ask(&exchange, take_text, text, error);
    exchange_close(&exchange);
    return ok;
}

bool client_status(const char *directory, struct buffer *json, struct error *error)
{
    return ask_for_text(directory, FRAME_STATUS, json, error);
}

bool client_verify(const char *directory, struct buffer *report, struct error *error)
{
    return ask_for_text(directory, FRAME_VERIFY, report, error);
}

static bool take_piece(void *backup, struct slice piece, struct error *error)
{
    return backup_take(backup, piece, error);
}

static bool take_pieces(struct exchange *exchange, void *backup, struct error *error)
{
    if (exchange->stopped)
        return backup_send(exchange->stopped, take_piece, backup, error);
    while (exchange->kind == FRAME_PIECE)
        TRY(backup_take(backup, buffer_slice(&exchange->body), error) && receive(exchange, error));
    return exchange->kind == FRAME_END || fail_garbled(error);
}

bool client_backup(const char *directory, const char *target, struct buffer *report,
                   struct error *error)
{
    struct backup *backup = backup_open(directory, target, error);
    TRY(backup);
    struct exchange exchange = {.directory = directory, .request = FRAME_BACKUP, .sql = ""};
    bool ok = ask(&exchange, take_pieces, backup, error);
    exchange_close(&exchange);
    ok = ok && backup_finish(backup, report, error);
    backup_close(backup);
    return ok;
}

static bool receive_rows(struct client_query *query, struct error *error)
{
    struct exchange *exchange = &query->exchange;
    query->rows = (struct reader){0};
    TRY(receive(exchange, error));
    query->rows = reader_of(buffer_slice(&exchange->body));
    return exchange->kind == FRAME_ROWS || exchange->kind == FRAME_END || fail_garbled(error);
}

/* Takes the first rows too: until those are handed out, the query can be asked again. */
static bool start_rows(struct exchange *exchange, void *context, struct error *error)
{
    struct client_query *query = context;
    if (exchange->stopped) {
        TRY(query->local = query_open(exchange->stopped, exchange->sql, NULL, NULL, error));
        query->schema = query_schema(query->local);
        return true;
    }
    return (exchange->kind == FRAME_COLUMNS || fail_garbled(error)) &&
           frame_read_columns(buffer_slice(&exchange->body), &query->arena, &query->schema,
                              error) &&
           receive_rows(query, error);
}

struct client_query *client_query_open(const char *directory, const char *sql, struct error *error)
{
    struct client_query *query = calloc(1, sizeof *query);
    if (!query)
        return FAIL_MEMORY_NULL(error);
    query->exchange = (struct exchange){.directory = directory, .request = FRAME_QUERY, .sql = sql};
    if (ask(&query->exchange, start_rows, query, error))
        return query;
    client_query_close(query);
    return NULL;
}

void client_query_close(struct client_query *query)
{
    if (!query)
        return;
    query_close(query->local);
    exchange_close(&query->exchange);
    arena_free(&query->arena);
    free(query);
}

struct schema client_query_schema(const struct client_query *query)
{
    return query->schema;
}

bool client_query_next(struct client_query *query, struct slice *row, struct error *error)
{
    if (query->local)
        return query_next(query->local, row, error);
    while (!reader_left(&query->rows) && query->exchange.kind != FRAME_END)
        TRY(receive_rows(query, error));
    *row = query->exchange.kind == FRAME_END ? NO_VALUE : reader_sized(&query->rows);
    return !query->rows.failed || fail_garbled(error);
}
