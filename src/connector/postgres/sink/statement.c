#include "connector/postgres/sink/statement.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>

#define TEXT_OID 25
#define TEXT_ARRAY_OID 1009
#define PARAMETERS_MAX 65535

void statement_end_part(struct statement *statement, const struct destination *destination,
                        const char *touched, const char *missing)
{
    buffer_printf(&statement->counts, "%s(%s, %s)", statement->parts.size ? ", " : "", touched,
                  missing);
    buffer_put_pointer(&statement->parts, destination);
}

static void put_number(struct buffer *array, uint32_t number)
{
    uint32_t word = htonl(number);
    buffer_append(array, &word, sizeof word);
}

size_t statement_add_array(struct statement *statement, size_t length)
{
    /* Dimensions, whether there may be NULLs, the type, the length and the first subscript. */
    const uint32_t head[] = {1, 1, TEXT_OID, (uint32_t)length, 1};
    struct buffer array = {0};
    for (size_t i = 0; i < COUNT_OF(head); i++)
        put_number(&array, head[i]);
    if (!statement->arrays.failed)
        buffer_append(&statement->arrays, &array, sizeof array);
    if (statement->arrays.failed)
        buffer_free(&array);
    return BUFFER_COUNT(&statement->arrays, struct buffer);
}

void statement_put_cell(struct statement *statement, size_t array, struct cell cell)
{
    if (statement->arrays.failed)
        return;
    struct buffer *bytes = &BUFFER_ITEMS(&statement->arrays, struct buffer)[array - 1];
    put_number(bytes, cell.kind == CELL_TEXT ? (uint32_t)cell.text.size : UINT32_MAX);
    if (cell.kind == CELL_TEXT)
        buffer_put_slice(bytes, cell.text);
}

static const struct destination *destination_of(const struct statement *statement, size_t part)
{
    return BUFFER_ITEMS(&statement->parts, const struct destination *)[part];
}

static bool fail_as(struct session *session, const char *sqlstate, const char *message,
                    struct error *error)
{
    (void)snprintf(session->postgres.sqlstate, sizeof session->postgres.sqlstate, "%s", sqlstate);
    return FAIL(error, ERROR_DATA, "%s: %s", session->postgres.name, message);
}

static bool send_statement(struct session *session, struct statement *statement,
                           struct error *error)
{
    size_t count = BUFFER_COUNT(&statement->arrays, struct buffer);
    Oid *types = ARENA_NEW(&session->scratch, Oid, count);
    const char **values = ARENA_NEW(&session->scratch, const char *, count);
    int *sizes = ARENA_NEW(&session->scratch, int, count);
    int *formats = ARENA_NEW(&session->scratch, int, count);
    const char *sql =
        session_format(session, "WITH %.*s VALUES %.*s", (int)statement->sql.size - 1,
                       statement->sql.data, SLICE_ARGS(buffer_slice(&statement->counts)));
    if (!types || !values || !sizes || !formats || session->is_out_of_memory)
        return FAIL_MEMORY(error);
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        const struct buffer *array = &BUFFER_ITEMS(&statement->arrays, struct buffer)[i];
        TRY(buffer_check(array, error));
        types[i] = TEXT_ARRAY_OID;
        values[i] = array->data;
        sizes[i] = (int)array->size;
        formats[i] = 1;
        total += array->size;
    }
    if (count > PARAMETERS_MAX || total >= GIB)
        return fail_as(session, "54000", "the changes are too large for one statement", error);
    return PQsendQueryParams(session->postgres.raw, sql, (int)count, types, values, sizes, formats,
                             0) ||
           postgres_fail(&session->postgres, error);
}

/* The oids of the copies that the statement or its foreign keys can change, as an array. NULL if no
 * foreign key can. */
static const char *watched_tables(struct session *session, const struct statement *statement)
{
    bool has_followers = false;
    for (size_t p = 0; p < statement_part(statement); p++)
        has_followers |=
            destination_of(statement, p)->is_copy && *destination_of(statement, p)->followers;
    if (!has_followers)
        return NULL;
    struct buffer oids = {0};
    for (size_t p = 0; p < statement_part(statement); p++) {
        const struct destination *destination = destination_of(statement, p);
        if (destination->is_copy)
            buffer_printf(&oids, "%s%s", destination->leaves, destination->followers);
    }
    return session_format(session, "{0%s}", session_take(session, &oids));
}

/* Adds what the server has counted so far, times the sign. */
static bool count_touched(struct session *session, const char *watched, int sign, int64_t *sum,
                          struct error *error)
{
    struct text_rows rows;
    TRY(session_rows(session,
                     "SELECT sum(pg_stat_get_xact_tuples_updated(id)"
                     "  + pg_stat_get_xact_tuples_deleted(id))"
                     " FROM (SELECT DISTINCT unnest($1::oid[]) AS id) watched",
                     PARAMETERS(watched), &rows, error));
    *sum += sign * strtoll(rows.at[0][0], NULL, 10);
    return true;
}

static bool report_missing(const struct session *session, const struct destination *destination,
                           struct error *error)
{
    error_set(error, ERROR_DAMAGED, "%s: a row that the source has changed is missing from %s",
              session->postgres.name, destination->full);
    error_set_hint(error, "something else has changed the table; run `pawl reload TABLE --force`");
    if (destination->key_count)
        return false;
    /* Without a key the new row comes whole, so no value is lost. */
    session_warn(session, error);
    return true;
}

static bool judge(struct session *session, const struct statement *statement,
                  const PGresult *result, const char *watched, int64_t unexplained,
                  struct error *error)
{
    for (size_t p = 0; p < statement_part(statement); p++) {
        if (destination_of(statement, p)->is_copy)
            unexplained -= strtoll(PQgetvalue(result, (int)p, 0), NULL, 10);
    }
    TRY(!watched || count_touched(session, watched, 1, &unexplained, error));
    if (watched && unexplained > 0)
        return fail_as(session, "23000", "a foreign key would change rows that the source did not",
                       error);
    for (size_t p = 0; p < statement_part(statement); p++) {
        const struct destination *destination = destination_of(statement, p);
        bool is_missing = strtoll(PQgetvalue(result, (int)p, 1), NULL, 10) > 0;
        TRY(!is_missing || destination->is_loading || report_missing(session, destination, error));
    }
    return true;
}

/* Of several tables, the server's message names the one that it means, if it names any. */
static bool explain(const struct session *session, const struct statement *statement,
                    struct error *error)
{
    struct destination all = *destination_of(statement, 0);
    char names[256] = "";
    size_t size = 0;
    for (size_t p = 0; p < statement_part(statement) && size < sizeof names; p++) {
        if (!p || destination_of(statement, p) != destination_of(statement, p - 1))
            size += (size_t)snprintf(names + size, sizeof names - size, "%s%s", p ? ", " : "",
                                     destination_of(statement, p)->full);
    }
    all.full = names;
    return destination_explain(session, &all, error);
}

bool statement_run(struct session *session, struct statement *statement, struct error *error)
{
    TRY(buffer_check(&statement->sql, error) && buffer_check(&statement->arrays, error) &&
        buffer_check(&statement->counts, error) && buffer_check(&statement->parts, error));
    if (!statement_part(statement))
        return true;
    const char *watched = watched_tables(session, statement);
    int64_t unexplained = 0;
    TRY(!watched || count_touched(session, watched, -1, &unexplained, error));
    PGresult *result = send_statement(session, statement, error)
                           ? postgres_finish(&session->postgres, error)
                           : NULL;
    bool ok = result && judge(session, statement, result, watched, unexplained, error);
    PQclear(result);
    return ok || explain(session, statement, error);
}

void statement_free(struct statement *statement)
{
    for (size_t i = 0; i < BUFFER_COUNT(&statement->arrays, struct buffer); i++)
        buffer_free(&BUFFER_ITEMS(&statement->arrays, struct buffer)[i]);
    buffer_free(&statement->sql);
    buffer_free(&statement->arrays);
    buffer_free(&statement->counts);
    buffer_free(&statement->parts);
}
