/* What an INSERT into a sink needs beside what any INSERT does. */
#include "sql/bind.h"

static bool has_connector(const struct relation *relation, const char *name)
{
    return strcmp(option_find(relation->options, "connector")->value, name) == 0;
}

/* The one table of `SELECT * FROM table`, or NULL if the query says anything more. */
static const PgQuery__RangeVar *whole_table_of(const PgQuery__SelectStmt *select)
{
    if (select->n_target_list != 1 || select->n_from_clause != 1 || select->where_clause ||
        select->n_group_clause || select->having_clause || select->n_distinct_clause ||
        select->n_sort_clause || select->limit_count || select->limit_offset ||
        select->with_clause || select->n_window_clause || select->n_locking_clause ||
        select->into_clause || select->from_clause[0]->node_case != PG_QUERY__NODE__NODE_RANGE_VAR)
        return NULL;
    const PgQuery__Node *output = select->target_list[0]->res_target->val;
    const PgQuery__RangeVar *table = select->from_clause[0]->range_var;
    bool is_plain = !table->schemaname[0] && (!table->alias || !table->alias->n_colnames);
    return is_plain && is_star(output) && output->column_ref->n_fields == 1 ? table : NULL;
}

bool bind_copy(const struct planner *planner, const PgQuery__InsertStmt *node,
               struct relation *sink)
{
    const PgQuery__RangeVar *table = whole_table_of(node->select_stmt->select_stmt);
    const struct relation *source = table ? planner_find_relation(planner, table->relname) : NULL;
    if (!source || !source->is_captured || !source->takes_columns || !sink->takes_columns ||
        node->n_cols || sink->sink.insert_count > 1 ||
        !(has_connector(sink, "postgres") || has_connector(sink, "sqlite")))
        return false;
    sink->sink.copied = source;
    planner->pipeline->relations[source->index]->is_copied = true;
    return true;
}

bool bind_sink_columns(struct planner *planner, const struct plan *query, struct relation *sink,
                       int location)
{
    size_t count = query->schema.count;
    TRY(sink->schema.columns = PLANNER_NEW(planner, struct column, count));
    for (size_t c = 0; c < count; c++) {
        struct column column = {query->schema.columns[c].name, query->schema.columns[c].type,
                                false};
        if (schema_find_column(sink->schema, column.name) != NO_COLUMN) {
            planner_fail(planner, location, "column \"%s\" specified more than once", column.name);
            return FAIL_HINT(planner->error, "give each column its own name with AS");
        }
        sink->schema.columns[sink->schema.count++] = column;
    }
    return true;
}

static bool shows_key(const struct plan *plan)
{
    bool is_shown = plan->key != NULL;
    for (size_t k = 0; is_shown && k < plan->key_count; k++)
        is_shown = plan->key[k] != NO_COLUMN;
    return is_shown;
}

bool settle_sink(struct planner *planner, struct relation *sink)
{
    const struct plan *only = sink->plan->input_count == 1 ? sink->plan->inputs[0] : NULL;
    sink->sink.is_changing = sink->plan->changing;
    if (sink->key || !sink->sink.is_changing)
        return true;
    if (only && shows_key(only)) {
        sink->key = only->key;
        sink->key_count = only->key_count;
    }
    if (sink->key || has_connector(sink, "file"))
        return true;
    error_set(planner->error, ERROR_INVALID,
              "%s: the rows of \"%s\" can change, and have no key to change them by", sink->place,
              sink->name);
    return FAIL_HINT(planner->error,
                     "declare its columns with a PRIMARY KEY, or select all columns of the GROUP "
                     "BY or of the source's key, as they are");
}
