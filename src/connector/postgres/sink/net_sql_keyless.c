/* Without a key, a row is known by its image: the text of all its columns. That works for types
 * without equality, and tells 1.0 from 1.00. */
#include "connector/postgres/sink/net_sql.h"

/* Selects the rows that have fewer or more copies than before, once for each copy. Marks the
 * columns that have NULLs. */
static bool put_rows(const struct net *net, int sign, size_t count, bool *has_nulls,
                     struct statement *statement, struct error *error)
{
    const struct destination *table = net->destination;
    size_t first = BUFFER_COUNT(&statement->arrays, struct buffer) + 1;
    buffer_put_string(&statement->sql, "SELECT ");
    for (size_t c = 0; c < table->column_count; c++)
        buffer_printf(&statement->sql, "%sunnest($%zu)::%s AS %s", c ? ", " : "",
                      statement_add_array(statement, count),
                      sign < 0 ? table->columns[c].full_type : table->columns[c].type,
                      table->columns[c].name);
    for (size_t i = 0; i < net->count; i++) {
        for (int32_t copy = 0; copy < sign * net->rows[i]->copies; copy++) {
            TRY(cells_of_row(net->rows[i]->key, net->cells, table->column_count, error));
            for (size_t c = 0; c < table->column_count; c++) {
                has_nulls[c] |= net->cells[c].kind != CELL_TEXT;
                statement_put_cell(statement, first + c, net->cells[c]);
            }
        }
    }
    return true;
}

static const char *image_of(struct session *session, const struct destination *table)
{
    struct buffer list = {0};
    for (size_t c = 0; c < table->column_count; c++)
        buffer_printf(&list, "%st.%s", c ? ", " : "", table->columns[c].name);
    return session_format(session, "ROW(%s)::text COLLATE \"C\"", session_take(session, &list));
}

/* Plain comparisons can use an index, and spare most rows the making of an image. */
static const char *narrowing(struct session *session, const struct destination *table,
                             const bool *has_nulls, size_t id)
{
    struct buffer tests = {0};
    for (size_t c = 0; c < table->column_count; c++) {
        const struct destination_column *column = &table->columns[c];
        if (column->is_comparable && !has_nulls[c])
            buffer_printf(&tests, "%st.%s %s r.%s", tests.size ? " AND " : "", column->operand,
                          column->equals, column->name);
    }
    const char *condition = session_take(session, &tests);
    return *condition
               ? session_format(session, "EXISTS (SELECT FROM fewer%zu r WHERE %s)", id, condition)
               : session_format(session, "%s IN (SELECT image FROM wanted%zu)",
                                image_of(session, table), id);
}

static bool put_gone(struct session *session, const struct net *net, size_t count, bool *has_nulls,
                     struct statement *statement, struct error *error)
{
    const struct destination *table = net->destination;
    struct buffer *sql = &statement->sql;
    size_t id = statement_part(statement);
    if (net->is_cleared)
        buffer_printf(sql, "gone%zu AS (DELETE FROM %s RETURNING 1),", id, table->scope);
    else if (!count)
        buffer_printf(sql, "gone%zu AS (SELECT WHERE false),", id);
    if (net->is_cleared || !count)
        return true;
    buffer_printf(sql, "fewer%zu AS MATERIALIZED (", id);
    TRY(put_rows(net, -1, count, has_nulls, statement, error));
    const char *image = image_of(session, table);
    buffer_printf(sql, "), wanted%zu AS (SELECT %s AS image, count(*) FROM fewer%zu t GROUP BY 1),",
                  id, image, id);
    buffer_printf(sql,
                  "alike%zu AS MATERIALIZED (SELECT t.tableoid AS leaf, t.ctid AS place,"
                  " %s AS image FROM %s t WHERE %s),",
                  id, image, table->scope, narrowing(session, table, has_nulls, id));
    /* A full join is never run as a nested loop, however wrong the estimates are. */
    buffer_printf(sql,
                  "chosen%zu AS MATERIALIZED (SELECT leaf, place,"
                  " row_number() OVER (PARTITION BY image) <= count AS is_wanted"
                  " FROM alike%zu FULL JOIN wanted%zu USING (image)),"
                  "gone%zu AS (DELETE FROM %s t USING chosen%zu r"
                  " WHERE r.is_wanted AND t.tableoid = r.leaf AND t.ctid = r.place RETURNING 1),",
                  id, id, id, id, table->scope, id);
    return true;
}

bool net_sql_put_keyless(struct session *session, const struct net *net,
                         struct statement *statement, struct error *error)
{
    const struct destination *table = net->destination;
    size_t fewer = 0, more = 0;
    for (size_t i = 0; i < net->count; i++) {
        int32_t copies = net->rows[i]->copies;
        *(copies < 0 ? &fewer : &more) += (size_t)(copies < 0 ? -copies : copies);
    }
    bool *has_nulls = ARENA_NEW(&session->scratch, bool, table->column_count);
    if (!has_nulls)
        return FAIL_MEMORY(error);
    size_t id = statement_part(statement);
    TRY(put_gone(session, net, fewer, has_nulls, statement, error));
    const char *touched = session_format(session, "(SELECT count(*) FROM gone%zu)", id);
    if (more) {
        buffer_printf(&statement->sql,
                      "added%zu AS (INSERT INTO %s %s OVERRIDING SYSTEM VALUE SELECT * FROM (", id,
                      table->into, table->column_list);
        TRY(put_rows(net, 1, more, has_nulls, statement, error));
        buffer_printf(&statement->sql, ") r WHERE %s >= 0),", touched);
    }
    statement_end_part(statement, table, touched,
                       session_format(session, "%zu - %s", fewer, touched));
    return true;
}
