/* A part is a WITH list in which `t` is the table and `r` the changes:
 *
 *   gone       deletes by key
 *   fresh      the new rows: a number `n`, values `v0`..., and in `k0`... the key to look for
 *   replaced   deletes the old rows that an UPDATE cannot turn into the new ones
 *   changed    updates the other old rows
 *   restored   inserts the replaced rows anew, with what the target's own columns held
 *   kept       lists the new rows that had an old one
 *   added      inserts the rest
 *
 * All see the table as it was, and a row that one has deleted is skipped by the next. They run in
 * this order because each waits for a count of the one before. */
#include "connector/postgres/sink/net_sql.h"

struct part {
    struct session *session;
    struct statement *statement;
    const struct net *net;
    const struct destination *table;
    struct net_row *const *rows; /* all with the same `nulls` */
    size_t count;
    size_t id;
    size_t delete_count, fresh_count;
    bool has_moves, has_partials;
    bool *has_unchanged; /* by column */
};

static const struct cell NULL_CELL = {CELL_NULL, {"", 0}};

/* NULLs are matched apart, because no index serves IS NOT DISTINCT FROM. ANY rules out a hash join,
 * which the planner likes although it reads the whole table for each chunk. */
static void put_match(const struct part *part, char prefix)
{
    for (size_t k = 0; k < part->table->key_count; k++) {
        const struct destination_column *column = &part->table->columns[part->table->key[k]];
        buffer_printf(&part->statement->sql, "%st.%s ", k ? " AND " : "", column->operand);
        if (part->rows[0]->nulls >> k & 1)
            buffer_put_string(&part->statement->sql, "IS NULL");
        else if (part->table->has_key_index && !strchr(column->type, '['))
            buffer_printf(&part->statement->sql, "%s ANY (ARRAY[r.%c%zu])", column->equals, prefix,
                          k);
        else
            buffer_printf(&part->statement->sql, "%s r.%c%zu", column->equals, prefix, k);
    }
}

/* Adds an array for each column of the key, and gives the number of the first. */
static size_t add_key_arrays(const struct part *part, char prefix, size_t length)
{
    size_t first = 0;
    for (size_t k = 0; k < part->table->key_count; k++) {
        size_t array = statement_add_array(part->statement, length);
        first = k ? first : array;
        buffer_printf(&part->statement->sql, "%sunnest($%zu)::%s AS %c%zu", k ? ", " : "", array,
                      part->table->columns[part->table->key[k]].type, prefix, k);
    }
    return first;
}

/* An empty key is all NULL. */
static void put_key_cells(const struct part *part, size_t first, struct slice key)
{
    struct reader reader = reader_of(key);
    for (size_t k = 0; k < part->table->key_count; k++)
        statement_put_cell(part->statement, first + k, key.size ? cell_read(&reader) : NULL_CELL);
}

static bool is_delete(const struct net_row *row)
{
    return !row->row.data && !row->is_left;
}

static void put_gone(const struct part *part)
{
    struct buffer *sql = &part->statement->sql;
    if (!part->delete_count && !part->net->is_cleared) {
        buffer_printf(sql, "gone%zu AS (SELECT 0::oid, NULL::tid WHERE false),", part->id);
        return;
    }
    buffer_printf(sql, "gone%zu AS (DELETE FROM %s t", part->id, part->table->scope);
    if (!part->net->is_cleared) {
        buffer_put_string(sql, " USING (SELECT ");
        size_t first = add_key_arrays(part, 'k', part->delete_count);
        for (size_t i = 0; i < part->count; i++) {
            if (is_delete(part->rows[i]))
                put_key_cells(part, first, part->rows[i]->key);
        }
        buffer_put_string(sql, ") r WHERE ");
        put_match(part, 'k');
    }
    buffer_put_string(sql, " RETURNING t.tableoid, t.ctid),");
}

/* A partial row's `mask` has a "u" for each unchanged column. */
static bool put_values(const struct part *part, struct error *error)
{
    size_t column_count = part->table->column_count;
    struct statement *statement = part->statement;
    size_t first = BUFFER_COUNT(&statement->arrays, struct buffer) + 1;
    for (size_t c = 0; c < column_count; c++)
        buffer_printf(&statement->sql, ", unnest($%zu)::%s AS v%zu",
                      statement_add_array(statement, part->fresh_count),
                      part->table->columns[c].type, c);
    if (part->has_partials)
        buffer_printf(&statement->sql, ", unnest($%zu) AS mask",
                      statement_add_array(statement, part->fresh_count));
    char *mask = arena_alloc(&part->session->scratch, column_count);
    if (!mask)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < part->count; i++) {
        const struct net_row *row = part->rows[i];
        if (!row->row.data)
            continue;
        struct reader reader = reader_of(row->row);
        for (size_t c = 0; c < column_count; c++) {
            struct cell cell = cell_read(&reader);
            mask[c] = cell.kind == CELL_UNCHANGED ? 'u' : '-';
            statement_put_cell(statement, first + c, cell);
        }
        if (part->has_partials)
            statement_put_cell(statement, first + column_count,
                               row->is_partial ? (struct cell){CELL_TEXT, {mask, column_count}}
                                               : NULL_CELL);
    }
    return true;
}

/* `k` is where each row is now, and `b` where its unchanged cells are. */
static void put_old_keys(const struct part *part, char prefix)
{
    buffer_put_string(&part->statement->sql, ", ");
    size_t first = add_key_arrays(part, prefix, part->fresh_count);
    for (size_t i = 0; i < part->count; i++) {
        const struct net_row *row = part->rows[i];
        if (row->row.data && prefix == 'k')
            put_key_cells(part, first, row->is_moved ? row->base : row->key);
        else if (row->row.data)
            put_key_cells(part, first, row->is_partial ? row->base : (struct slice){"", 0});
    }
}

static bool put_fresh(const struct part *part, struct error *error)
{
    const struct destination *table = part->table;
    struct buffer *sql = &part->statement->sql;
    buffer_printf(sql, "fresh%zu AS MATERIALIZED (SELECT r.n", part->id);
    for (size_t c = 0; c < table->column_count; c++) {
        if (part->has_unchanged[c])
            buffer_printf(sql, ", CASE substr(r.mask, %zu, 1) WHEN 'u' THEN t.%s ELSE r.v%zu END",
                          c + 1, table->columns[c].name, c);
        else
            buffer_printf(sql, ", r.v%zu", c);
        buffer_printf(sql, " AS v%zu", c);
    }
    for (size_t k = 0; k < table->key_count; k++)
        buffer_printf(sql, ", r.%c%zu AS k%zu", part->has_moves ? 'k' : 'v',
                      part->has_moves ? k : table->key[k], k);
    buffer_printf(sql, " FROM (SELECT generate_series(1, %zu) AS n", part->fresh_count);
    TRY(put_values(part, error));
    if (part->has_moves)
        put_old_keys(part, 'k');
    if (part->has_partials)
        put_old_keys(part, 'b');
    buffer_put_string(sql, ") r");
    if (part->has_partials) {
        buffer_printf(sql, " LEFT JOIN %s t ON ", table->scope);
        put_match(part, 'b');
        buffer_put_string(sql, " WHERE r.mask IS NULL OR t.ctid IS NOT NULL");
    }
    /* The key's order is the fastest, but the source's is the one that other unique indexes allow.
     */
    for (size_t k = 0; table->has_key_index && !table->has_other_unique && k < table->key_count;
         k++)
        buffer_printf(sql, "%s k%zu", k ? "," : " ORDER BY", k);
    buffer_put_string(sql, "),");
    return true;
}

/* The condition that an UPDATE can give the row its new values. */
static const char *fixed_columns_agree(const struct part *part)
{
    struct buffer condition = {0};
    for (size_t c = 0; c < part->table->column_count; c++) {
        if (part->table->columns[c].is_fixed)
            buffer_printf(&condition, "%st.%s IS NOT DISTINCT FROM r.v%zu",
                          condition.size ? " AND " : "", part->table->columns[c].name, c);
    }
    return session_take(part->session, &condition);
}

static const char *assignments(const struct part *part)
{
    struct buffer list = {0};
    for (size_t c = 0; c < part->table->column_count; c++) {
        if (!part->table->columns[c].is_fixed)
            buffer_printf(&list, "%s%s = r.v%zu", list.size ? ", " : "",
                          part->table->columns[c].name, c);
    }
    return session_take(part->session, &list);
}

static void put_replaced(const struct part *part, const char *unless)
{
    struct buffer *sql = &part->statement->sql;
    if (!*unless) {
        buffer_printf(sql, "replaced%zu AS (SELECT 0 AS n WHERE false),", part->id);
        return;
    }
    buffer_printf(sql, "replaced%zu AS (DELETE FROM %s t USING fresh%zu r WHERE ", part->id,
                  part->table->scope, part->id);
    put_match(part, 'k');
    buffer_printf(sql, " AND NOT (%s) AND (SELECT count(*) FROM gone%zu) >= 0 RETURNING r.*",
                  unless, part->id);
    for (size_t c = 0; c < part->table->other_column_count; c++)
        buffer_printf(sql, ", t.%s AS own%zu", part->table->other_columns[c], c);
    buffer_put_string(sql, "),");
}

static void put_changed(const struct part *part, const char *list)
{
    struct buffer *sql = &part->statement->sql;
    size_t id = part->id;
    if (!*list) {
        buffer_printf(sql, "changed%zu AS (SELECT 0 AS n WHERE false),", id);
        return;
    }
    buffer_printf(sql, "changed%zu AS (UPDATE %s t SET %s FROM fresh%zu r WHERE ", id,
                  part->table->scope, list, id);
    put_match(part, 'k');
    buffer_printf(sql,
                  " AND (SELECT count(*) FROM gone%zu) + (SELECT count(*) FROM replaced%zu) >= 0"
                  " RETURNING r.n),",
                  id, id);
}

static void put_restored(const struct part *part)
{
    const struct destination *table = part->table;
    struct buffer *sql = &part->statement->sql;
    size_t id = part->id;
    buffer_printf(sql, "restored%zu AS (INSERT INTO %s (", id, table->into);
    for (size_t c = 0; c < table->column_count; c++)
        buffer_printf(sql, "%s%s", c ? ", " : "", table->columns[c].name);
    for (size_t c = 0; c < table->other_column_count; c++)
        buffer_printf(sql, ", %s", table->other_columns[c]);
    buffer_put_string(sql, ") OVERRIDING SYSTEM VALUE SELECT ");
    for (size_t c = 0; c < table->column_count; c++)
        buffer_printf(sql, "%sv%zu", c ? ", " : "", c);
    for (size_t c = 0; c < table->other_column_count; c++)
        buffer_printf(sql, ", own%zu", c);
    buffer_printf(
        sql,
        " FROM replaced%zu"
        " WHERE (SELECT count(*) FROM replaced%zu) + (SELECT count(*) FROM changed%zu) >= 0),",
        id, id, id);
}

static void put_kept(const struct part *part, bool is_needed, const char *agree)
{
    struct buffer *sql = &part->statement->sql;
    size_t id = part->id;
    buffer_printf(sql, "kept%zu AS (TABLE changed%zu UNION ALL SELECT n FROM replaced%zu", id, id,
                  id);
    if (is_needed) {
        buffer_printf(sql, " UNION ALL SELECT r.n FROM %s t, fresh%zu r WHERE ", part->table->scope,
                      id);
        put_match(part, 'k');
        buffer_printf(sql, " AND %s AND (t.tableoid, t.ctid) NOT IN (TABLE gone%zu)",
                      *agree ? agree : "true", id);
    }
    buffer_put_string(sql, "),");
}

/* A full join is never run as a nested loop, however wrong the estimates are. */
static void put_added(const struct part *part)
{
    struct buffer *sql = &part->statement->sql;
    size_t id = part->id;
    buffer_printf(sql, "added%zu AS (INSERT INTO %s %s OVERRIDING SYSTEM VALUE SELECT ", id,
                  part->table->into, part->table->column_list);
    for (size_t c = 0; c < part->table->column_count; c++)
        buffer_printf(sql, "%sr.v%zu", c ? ", " : "", c);
    buffer_printf(sql,
                  " FROM fresh%zu r FULL JOIN kept%zu k ON k.n = r.n WHERE k.n IS NULL"
                  " AND (SELECT count(*) FROM gone%zu) + (SELECT count(*) FROM replaced%zu)"
                  " + (SELECT count(*) FROM changed%zu) >= 0",
                  id, id, id, id, id);
    /* A row with a unique key is updated once at most, so the count may spare the join. */
    if (part->table->has_key_index && !part->rows[0]->nulls)
        buffer_printf(sql, " AND (SELECT count(*) FROM changed%zu) < %zu", id, part->fresh_count);
    buffer_put_string(sql, "),");
}

static bool survey(struct part *part, struct error *error)
{
    part->has_unchanged = ARENA_NEW(&part->session->scratch, bool, part->table->column_count);
    if (!part->has_unchanged)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < part->count; i++) {
        const struct net_row *row = part->rows[i];
        part->delete_count += is_delete(row);
        if (!row->row.data)
            continue;
        part->fresh_count++;
        part->has_moves |= row->is_moved;
        part->has_partials |= row->is_partial;
        struct reader reader = reader_of(row->row);
        for (size_t c = 0; row->is_partial && c < part->table->column_count; c++)
            part->has_unchanged[c] |= cell_read(&reader).kind == CELL_UNCHANGED;
    }
    return true;
}

static bool put_part(struct part *part, bool is_replacing, struct error *error)
{
    struct session *session = part->session;
    size_t id = part->id;
    TRY(survey(part, error));
    put_gone(part);
    const char *touched = session_format(session, "(SELECT count(*) FROM gone%zu)", id);
    if (!part->fresh_count) {
        statement_end_part(part->statement, part->table, touched, "0");
        return true;
    }
    TRY(put_fresh(part, error));
    bool may_update = !is_replacing && !part->net->is_cleared;
    const char *agree = may_update              ? fixed_columns_agree(part)
                        : part->net->is_cleared ? ""
                                                : "false";
    const char *list = may_update ? assignments(part) : "";
    put_replaced(part, agree);
    put_changed(part, list);
    if (*agree)
        put_restored(part);
    /* A trigger may suppress an update. */
    put_kept(part, may_update && (!*list || part->table->has_triggers), agree);
    put_added(part);
    statement_end_part(
        part->statement, part->table,
        session_format(
            session, "%s + (SELECT count(*) FROM replaced%zu) + (SELECT count(*) FROM changed%zu)",
            touched, id, id),
        part->has_partials ? session_format(session, "%zu - (SELECT count(*) FROM fresh%zu)",
                                            part->fresh_count, id)
                           : "0");
    return true;
}

bool net_sql_put_keyed(struct session *session, const struct net *net, bool is_replacing,
                       struct statement *statement, struct error *error)
{
    size_t start = 0;
    do {
        size_t end = start;
        while (end < net->count && net->rows[end]->nulls == net->rows[start]->nulls)
            end++;
        struct part part = {.session = session,
                            .statement = statement,
                            .net = net,
                            .table = net->destination,
                            .rows = net->count ? net->rows + start : NULL,
                            .count = end - start,
                            .id = statement_part(statement)};
        TRY(put_part(&part, is_replacing, error));
        start = end;
    } while (start < net->count);
    return true;
}
