/* Sources that follow a PostgreSQL table, and leave their columns or their key to the server. What
 * the server said is kept among the pipeline's variables, so that a stored pipeline can be planned
 * without it. */
#include "sql/bind.h"

static const char *variable_name_of(struct planner *planner, const struct relation *source)
{
    const struct option *table = option_find(source->options, "table");
    return planner_allocated(planner,
                             arena_printf(planner->arena, "columns of %s: %s", source->name,
                                          table ? table->value : source->name));
}

static const char *ask_server(struct planner *planner, const struct relation *source,
                              const char *name)
{
    const struct pipeline_text *text = planner->given;
    const struct option *stored = text->variables ? option_find(*text->variables, name) : NULL;
    if (stored)
        return stored->value;
    if (!text->describe) {
        error_set(planner->error, ERROR_INVALID, "%s: the columns of \"%s\" are not known",
                  source->place, source->name);
        return planner_hint(planner, "declare them, with the PRIMARY KEY");
    }
    struct buffer columns = {0};
    char *copy = NULL;
    if (text->describe(text->context, source, name, &columns, planner->error) &&
        buffer_check(&columns, planner->error))
        copy = planner_allocated(planner, arena_copy(planner->arena, buffer_slice(&columns)));
    buffer_free(&columns);
    return copy;
}

/* The server's columns, followed by its key if it has one. */
static const PgQuery__CreateStmt *fetch_table(struct planner *planner,
                                              const struct relation *source)
{
    const char *name = variable_name_of(planner, source);
    const char *columns = name ? ask_server(planner, source, name) : NULL;
    if (!columns || !planner_record_variable(planner, name, columns, 0))
        return NULL;
    const char *sql =
        planner_allocated(planner, arena_printf(planner->arena, "CREATE TABLE t (%s)", columns));
    if (!sql)
        return NULL;
    struct sql_text text = sql_text_of(name, slice_of(sql));
    const PgQuery__ParseResult *tree = sql_parse(&text, planner->syntax, planner->error);
    return tree ? tree->stmts[0]->stmt->create_stmt : NULL;
}

static bool holds_primary_key(PgQuery__Node *const *nodes, size_t count)
{
    bool found = false;
    for (size_t i = 0; !found && i < count; i++) {
        const PgQuery__Node *node = nodes[i];
        if (node->node_case == PG_QUERY__NODE__NODE_COLUMN_DEF)
            found =
                holds_primary_key(node->column_def->constraints, node->column_def->n_constraints);
        else if (node->node_case == PG_QUERY__NODE__NODE_CONSTRAINT)
            found = node->constraint->contype == PG_QUERY__CONSTR_TYPE__CONSTR_PRIMARY;
    }
    return found;
}

static PgQuery__Node *column_named(const PgQuery__CreateStmt *table, const char *name)
{
    for (size_t i = 0; i < table->n_table_elts; i++) {
        PgQuery__Node *element = table->table_elts[i];
        if (element->node_case == PG_QUERY__NODE__NODE_COLUMN_DEF &&
            strcmp(element->column_def->colname, name) == 0)
            return element;
    }
    return NULL;
}

/* Changes name their rows by the server's key, so its columns are added if they are not declared.
 */
static bool add_server_key(struct planner *planner, const struct relation *source,
                           PgQuery__CreateStmt *table)
{
    const PgQuery__CreateStmt *server = fetch_table(planner, source);
    TRY(server);
    if (!holds_primary_key(server->table_elts, server->n_table_elts))
        return true;
    PgQuery__Node *key = server->table_elts[server->n_table_elts - 1];
    size_t count = table->n_table_elts;
    PgQuery__Node **elements =
        PLANNER_NEW(planner, PgQuery__Node *, count + key->constraint->n_keys + 1);
    TRY(elements);
    memcpy(elements, table->table_elts, count * sizeof(PgQuery__Node *));
    for (size_t k = 0; k < key->constraint->n_keys; k++) {
        const char *name = node_string(key->constraint->keys[k]);
        if (!column_named(table, name) && (elements[count] = column_named(server, name)))
            count++;
    }
    elements[count++] = key;
    table->table_elts = elements;
    table->n_table_elts = count;
    return true;
}

static bool bind_mirror(struct planner *planner, const PgQuery__CreateStmt *table,
                        struct relation *source)
{
    TRY(bind_table(planner, table, source) &&
        (source->needed = PLANNER_NEW(planner, bool, source->schema.count)));
    memset(source->needed, true, source->schema.count * sizeof *source->needed);
    source->is_mirrored = true;
    return true;
}

bool bind_captured(struct planner *planner, const PgQuery__CreateStmt *node,
                   struct relation *source)
{
    PgQuery__CreateStmt table = *node;
    source->is_captured = true;
    return !node->n_table_elts || ((holds_primary_key(node->table_elts, node->n_table_elts) ||
                                    add_server_key(planner, source, &table)) &&
                                   bind_mirror(planner, &table, source));
}

bool bind_use(struct planner *planner, const struct relation *relation, int location)
{
    if (relation->kind == RELATION_SINK) {
        planner_fail(planner, location, "\"%s\" cannot be read: it is a sink", relation->name);
        return FAIL_HINT(planner->error, "put its query in a materialized view, and read that");
    }
    if (!relation->is_captured || relation->is_mirrored)
        return true;
    if (planner->is_query) {
        planner_fail(planner, location, "\"%s\" cannot be queried: it is only copied",
                     relation->name);
        return FAIL_HINT(planner->error, "query its target");
    }
    const PgQuery__CreateStmt *table = fetch_table(planner, relation);
    return table && bind_mirror(planner, table, planner->pipeline->relations[relation->index]);
}
