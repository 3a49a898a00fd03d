/* The target for the control socket. An input's first byte says what the rest is: a request for the
 * specimen's server, or what a server answers to a client. */
#include "base/socket.h"
#include "fuzz.h"
#include "server/protocol.h"
#include "specimen.h"

#include <pawl.h>
#include <sys/socket.h>

#define HEAD_BYTES 5
/* An answer must fit in a socket's buffer, since it is sent before the client reads. */
#define ANSWER_MAX_BYTES (32 * KIB)

enum role {
    REQUEST = 'r',
    QUERY_ANSWER = 'q',
    STATUS_ANSWER = 's',
};

/* The linker sends the client's connections here. While there is a stand-in for the server, the
 * first gets that, and a second try fails. */
/* NOLINTBEGIN(readability-identifier-naming) */
__typeof__(socket_connect) __real_socket_connect, __wrap_socket_connect;
/* NOLINTEND(readability-identifier-naming) */

static int *stand_in;

bool __wrap_socket_connect(const char *folder, const char *name, int *connection,
                           struct error *error)
{
    if (!stand_in)
        return __real_socket_connect(folder, name, connection, error);
    *connection = *stand_in;
    *stand_in = -1;
    return *connection >= 0 || FAIL(error, ERROR_IO, "the server has gone");
}

/* Whatever the request, the answer is whole frames, and only the last ends it. */
static bool ask_server(struct slice request, struct buffer *answer)
{
    int connection;
    struct error error;
    const char *directory = specimen_observer()->directory;
    check_done(socket_connect(directory, CONTROL_SOCKET_NAME, &connection, &error), &error);
    /* The server may refuse a request, and hang up, before it has all of it. */
    (void)!socket_send(connection, request, &error);
    if (request.size < HEAD_BYTES || request.size - HEAD_BYTES < load_u32(request.data))
        CHECK(shutdown(connection, SHUT_WR) == 0);
    enum frame_kind kind;
    struct buffer body = {0};
    do {
        check_done(frame_receive(connection, UINT32_MAX, INT64_MAX, &kind, &body, &error), &error);
        buffer_append(answer, &(uint32_t){(uint32_t)body.size}, sizeof(uint32_t));
        buffer_put_byte(answer, (int)kind);
        buffer_put_slice(answer, buffer_slice(&body));
    } while (kind == FRAME_COLUMNS || kind == FRAME_ROWS || kind == FRAME_PIECE);
    CHECK(kind == FRAME_TEXT || kind == FRAME_END || kind == FRAME_ERROR);
    CHECK(!socket_receive(connection, &(char){0}, 1, INT64_MAX, &error));
    socket_close(&connection);
    buffer_free(&body);
    return kind != FRAME_ERROR;
}

static pawl_error *read_result(const char *directory)
{
    pawl_result *result;
    const char *line;
    pawl_error *error = pawl_query(directory, "", &result);
    error = error ? error : pawl_result_line(result, PAWL_LINE_CSV_HEADER, &line);
    for (bool has_row; !error && !(error = pawl_result_next(result, &has_row)) && has_row;) {
        error = pawl_result_line(result, PAWL_LINE_CSV, &line);
        error = error ? error : pawl_result_line(result, PAWL_LINE_JSON, &line);
    }
    pawl_result_close(result);
    return error;
}

static bool answer_client(enum role role, struct slice answer)
{
    int ends[2];
    struct error error;
    TRY(answer.size <= ANSWER_MAX_BYTES);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    check_done(socket_send(ends[0], answer, &error), &error);
    CHECK(shutdown(ends[0], SHUT_WR) == 0);
    stand_in = &ends[1];
    char *text = NULL;
    struct path folder = scratch_path("");
    pawl_error *failure =
        role == QUERY_ANSWER ? read_result(folder.text) : pawl_status(folder.text, &text);
    bool ok = !failure;
    stand_in = NULL;
    pawl_error_free(failure);
    pawl_free(text);
    socket_close(&ends[0]);
    return ok;
}

static bool run(struct slice input)
{
    struct reader reader = reader_of(input);
    enum role role = reader_byte(&reader);
    struct slice bytes = reader_slice(&reader, reader_left(&reader));
    if (role == QUERY_ANSWER || role == STATUS_ANSWER)
        return answer_client(role, bytes);
    struct buffer answer = {0};
    bool ok = role == REQUEST && ask_server(bytes, &answer);
    buffer_free(&answer);
    return ok;
}

/* Adds a request, and the server's own answer to it unless that has no role. */
static void add_exchange(enum frame_kind kind, const char *sql, enum role answer_role,
                         struct buffer *seeds)
{
    struct buffer request = {0}, answer = {0};
    buffer_put_byte(&request, REQUEST);
    buffer_append(&request, &(uint32_t){1 + (uint32_t)strlen(sql)}, sizeof(uint32_t));
    buffer_printf(&request, "%c%c%s", kind, PROTOCOL_VERSION, sql);
    buffer_put_sized(seeds, buffer_slice(&request));
    buffer_put_byte(&answer, (int)answer_role);
    CHECK(request.data && ask_server((struct slice){request.data + 1, request.size - 1}, &answer));
    if (answer_role)
        buffer_put_sized(seeds, buffer_slice(&answer));
    buffer_free(&request);
    buffer_free(&answer);
}

static void make_seeds(struct buffer *seeds)
{
    add_exchange(FRAME_STATUS, "", 0, seeds);
    add_exchange(FRAME_BACKUP, "", 0, seeds);
    add_exchange(FRAME_VERIFY, "", STATUS_ANSWER, seeds);
    add_exchange(FRAME_QUERY, "TABLE o", QUERY_ANSWER, seeds);
    add_exchange(FRAME_QUERY, "TABLE m", QUERY_ANSWER, seeds);
}

const struct fuzz_target control_target = {"control", run, make_seeds};
