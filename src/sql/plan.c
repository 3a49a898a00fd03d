/* The statements of a pipeline, and the one of a query. */
#include "sql/plan.h"

#include "base/clock.h"
#include "sql/bind.h"
#include "value/datetime.h"
#include "value/text.h"

#include <stdlib.h>
#include <strings.h>

/* One statement of a pipeline that is being planned. */
struct statement {
    struct planner *planner;
    struct pipeline_plan *pipeline;
    const PgQuery__ParseResult *tree; /* of all statements */
    int location;
};

/* The keywords that a statement starts with, such as "DROP TABLE". */
struct statement_name {
    char text[64];
};

static struct statement_name name_statement(const struct sql_text *text, int location)
{
    static const char *const continued[] = {
        "CREATE", "ALTER", "DROP", "OR", "REPLACE", "UNIQUE", "MATERIALIZED", "REFRESH", "FOREIGN"};
    struct statement_name name = {""};
    size_t size = 0;
    for (bool more = true; more && size + 2 < sizeof name.text;) {
        if (size)
            name.text[size++] = ' ';
        const char *word = name.text + size;
        while ((size_t)location < text->sql.size && size + 1 < sizeof name.text &&
               ascii_is_letter(text->sql.data[location]))
            name.text[size++] = (char)ascii_upper(text->sql.data[location++]);
        location = sql_text_skip_blanks(text, location);
        more = false;
        for (size_t i = 0; i < COUNT_OF(continued); i++)
            more |= strcmp(word, continued[i]) == 0;
    }
    return name;
}

/* It cannot be seen until it is added. */
static struct relation *start_relation(const struct statement *statement, enum relation_kind kind,
                                       const PgQuery__RangeVar *name)
{
    struct planner *planner = statement->planner;
    if (!planner_relation_name(planner, name))
        return NULL;
    if (planner_find_relation(planner, name->relname)) {
        planner_fail(planner, name->location, "relation \"%s\" already exists", name->relname);
        return planner_hint(planner, "give this one another name");
    }
    struct relation *relation = PLANNER_NEW(planner, struct relation, 1);
    if (!relation)
        return NULL;
    relation->kind = kind;
    relation->name = planner_copy(planner, name->relname);
    relation->place = planner_place(planner, statement->location);
    return relation->name && relation->place ? relation : NULL;
}

static bool add_relation(const struct statement *statement, struct relation *relation)
{
    struct planner *planner = statement->planner;
    struct pipeline_plan *pipeline = statement->pipeline;
    TRY(PLANNER_EXTEND(planner, pipeline->relations, pipeline->relation_count, struct relation *));
    relation->index = pipeline->relation_count++;
    pipeline->relations[relation->index] = relation;
    return true;
}

static bool add_rejects(const struct statement *statement)
{
    static const char *const names[] = {"source", "position", "reason", "record"};
    struct planner *planner = statement->planner;
    struct relation *rejects = PLANNER_NEW(planner, struct relation, 1);
    struct schema schema = {PLANNER_NEW(planner, struct column, COUNT_OF(names)), COUNT_OF(names)};
    TRY(rejects && schema.columns);
    for (size_t c = 0; c < schema.count; c++)
        schema.columns[c] = (struct column){.name = names[c], .type = type_of(TYPE_TEXT)};
    *rejects = (struct relation){RELATION_REJECTS, .name = "pawl_rejects", .schema = schema,
                                 .place = planner_place(planner, 0)};
    return rejects->place && add_relation(statement, rejects);
}

static bool names_option(const PgQuery__CreateStmt *node, const char *name)
{
    for (size_t i = 0; i < node->n_options; i++) {
        const PgQuery__DefElem *option = node->options[i]->def_elem;
        if (!option->defnamespace[0] && strcmp(option->defname, name) == 0)
            return true;
    }
    return false;
}

static bool refuse_storage_clauses(struct planner *planner, const PgQuery__CreateStmt *node)
{
    if (node->partspec)
        return PLANNER_REFUSE(planner, node->partspec->location,
                              "PARTITION BY outside a stored table");
    for (size_t i = 0; i < node->n_table_elts; i++) {
        const PgQuery__Node *element = node->table_elts[i];
        if (element->node_case == PG_QUERY__NODE__NODE_COLUMN_DEF &&
            element->column_def->n_fdwoptions)
            return PLANNER_REFUSE(planner, element->column_def->location,
                                  "OPTIONS outside a stored table");
    }
    return true;
}

static size_t count_inserts(const PgQuery__ParseResult *tree, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < tree->n_stmts; i++) {
        const PgQuery__Node *node = tree->stmts[i]->stmt;
        count += node->node_case == PG_QUERY__NODE__NODE_INSERT_STMT &&
                 strcmp(node->insert_stmt->relation->relname, name) == 0;
    }
    return count;
}

/* A table with a connector is a sink if anything inserts into it, and else a source. */
static bool plan_connector(const struct statement *statement, const PgQuery__CreateStmt *node,
                           struct relation *table)
{
    struct planner *planner = statement->planner;
    table->sink.insert_count = count_inserts(statement->tree, table->name);
    table->kind = table->sink.insert_count ? RELATION_SINK : RELATION_SOURCE;
    table->takes_columns = !node->n_table_elts;
    table->stored.version_column = NO_COLUMN;
    if (table->kind == RELATION_SOURCE && !planner->given->is_test &&
        strcmp(option_find(table->options, "connector")->value, "postgres") == 0)
        return bind_captured(planner, node, table);
    TRY(bind_table(planner, node, table));
    if (table->kind == RELATION_SINK)
        return !table->generated ||
               PLANNER_REFUSE(planner, statement->location, "a generated column in a sink");
    TRY(table->needed = PLANNER_NEW(planner, bool, table->schema.count));
    const struct option *format = option_find(table->options, "format");
    table->is_changing = table->key || (format && strcmp(format->value, "debezium-json") == 0);
    const struct option *event_time = option_find(table->options, "event_time");
    for (size_t c = 0; c < table->schema.count; c++) {
        const struct column *column = &table->schema.columns[c];
        table->needed[c] = table->is_changing || column->not_null ||
                           (event_time && strcasecmp(event_time->value, column->name) == 0);
    }
    return true;
}

static bool plan_table(const struct statement *statement, const PgQuery__CreateStmt *node)
{
    struct planner *planner = statement->planner;
    const struct unsupported clauses[] = {
        {node->partbound != NULL, "PARTITION OF", NULL},
        {node->n_inh_relations > 0, "INHERITS", NULL},
        {node->of_typename != NULL, "a table OF a type", NULL},
        {node->oncommit != PG_QUERY__ON_COMMIT_ACTION__ONCOMMIT_NOOP, "ON COMMIT", NULL},
        {node->tablespacename[0], "TABLESPACE", NULL},
        {node->access_method[0], "USING in CREATE TABLE", NULL},
    };
    TRY(planner_refuse_any(planner, statement->location, clauses, COUNT_OF(clauses)));
    struct relation *table = start_relation(statement, RELATION_TABLE, node->relation);
    bool has_connector = names_option(node, "connector");
    TRY(table && (has_connector || bind_table(planner, node, table)) &&
        bind_options(planner, node->options, node->n_options, has_connector, &table->options));
    if (has_connector) {
        TRY(refuse_storage_clauses(planner, node) && plan_connector(statement, node, table));
    } else if (names_option(node, "handler")) {
        table->kind = RELATION_HANDLER;
        TRY(refuse_storage_clauses(planner, node) &&
            bind_handler(planner, table, statement->location));
    } else {
        TRY(bind_stored_table(planner, node, table));
    }
    return add_relation(statement, table);
}

static struct plan *bind_view(const struct statement *statement, const PgQuery__Node *query,
                              PgQuery__Node *const *names, size_t name_count)
{
    struct planner *planner = statement->planner;
    struct plan *plan = bind_select(planner, query, statement->location, NULL);
    if (!plan || !rename_columns(planner, &plan->schema, names, name_count, statement->location))
        return NULL;
    for (size_t c = 0; c < plan->schema.count; c++) {
        const char *name = plan->schema.columns[c].name;
        if (schema_find_column(plan->schema, name) != c) {
            planner_fail(planner, statement->location, "column \"%s\" specified more than once",
                         name);
            return planner_hint(planner, "give each column of a view its own name with AS");
        }
    }
    return plan;
}

static bool plan_view(const struct statement *statement, const PgQuery__ViewStmt *node)
{
    const struct unsupported clauses[] = {
        {node->n_options > 0, "WITH on a plain view", NULL},
        {node->with_check_option != PG_QUERY__VIEW_CHECK_OPTION__NO_CHECK_OPTION, "CHECK OPTION",
         NULL},
    };
    TRY(planner_refuse_any(statement->planner, statement->location, clauses, COUNT_OF(clauses)));
    struct relation *view = start_relation(statement, RELATION_VIEW, node->view);
    TRY(view &&
        (view->definition = bind_view(statement, node->query, node->aliases, node->n_aliases)));
    view->schema = view->definition->schema;
    return add_relation(statement, view);
}

static bool plan_materialized_view(const struct statement *statement,
                                   const PgQuery__CreateTableAsStmt *node)
{
    struct planner *planner = statement->planner;
    const PgQuery__IntoClause *into = node->into;
    if (node->objtype != PG_QUERY__OBJECT_TYPE__OBJECT_MATVIEW) {
        planner_refuse(planner, statement->location, "CREATE TABLE AS");
        return FAIL_HINT(planner->error, "use CREATE MATERIALIZED VIEW");
    }
    const struct unsupported clauses[] = {
        {into->skip_data, "WITH NO DATA", NULL},
        {into->table_space_name[0], "TABLESPACE", NULL},
        {into->access_method[0], "USING in CREATE MATERIALIZED VIEW", NULL},
    };
    TRY(planner_refuse_any(planner, statement->location, clauses, COUNT_OF(clauses)));
    struct relation *view = start_relation(statement, RELATION_MATERIALIZED_VIEW, into->rel);
    TRY(view && bind_options(planner, into->options, into->n_options, true, &view->options) &&
        (view->plan = bind_view(statement, node->query, into->col_names, into->n_col_names)));
    view->schema = view->plan->schema;
    return add_relation(statement, view);
}

static bool plan_statement(const struct statement *statement, const PgQuery__Node *node)
{
    struct planner *planner = statement->planner;
    switch (node->node_case) {
    case PG_QUERY__NODE__NODE_VARIABLE_SET_STMT:
        return bind_set(planner, node->variable_set_stmt, statement->location,
                        &statement->pipeline->settings);
    case PG_QUERY__NODE__NODE_INSERT_STMT:
        return bind_insert(planner, node->insert_stmt, statement->location);
    case PG_QUERY__NODE__NODE_CREATE_STMT:
        return plan_table(statement, node->create_stmt);
    case PG_QUERY__NODE__NODE_CREATE_FUNCTION_STMT:
        return bind_create_function(planner, node->create_function_stmt, statement->location,
                                    statement->pipeline);
    case PG_QUERY__NODE__NODE_VIEW_STMT:
        return plan_view(statement, node->view_stmt);
    case PG_QUERY__NODE__NODE_CREATE_TABLE_AS_STMT:
        return plan_materialized_view(statement, node->create_table_as_stmt);
    default:
        planner_fail(planner, statement->location, "%s is not supported in a pipeline",
                     node->node_case == PG_QUERY__NODE__NODE_SELECT_STMT
                         ? "a bare SELECT"
                         : name_statement(&planner->text, statement->location).text);
        return FAIL_HINT(planner->error,
                         "a pipeline is made of SET, CREATE TABLE, INSERT, CREATE VIEW, "
                         "CREATE MATERIALIZED VIEW and CREATE FUNCTION");
    }
}

static bool plan_statements(struct planner *planner, struct pipeline_plan *pipeline,
                            const PgQuery__ParseResult *tree)
{
    struct statement statement = {planner, pipeline, tree, 0};
    TRY(add_rejects(&statement));
    for (size_t i = 0; i < tree->n_stmts; i++) {
        statement.location = sql_text_skip_blanks(&planner->text, tree->stmts[i]->stmt_location);
        TRY(plan_statement(&statement, tree->stmts[i]->stmt));
    }
    /* A PostgreSQL source that nothing copies or reads is there to be queried. */
    for (size_t i = 0; i < pipeline->relation_count; i++) {
        const struct relation *relation = pipeline->relations[i];
        TRY(!relation->is_captured || relation->is_copied || bind_use(planner, relation, 0));
    }
    pipeline->variables = planner->read_variables;
    return (pipeline->storable_sql = redact_pipeline(planner)) &&
           settle_pipeline(planner, pipeline);
}

struct pipeline_plan *plan_pipeline(const struct pipeline_text *text, struct error *error)
{
    struct pipeline_plan *pipeline = calloc(1, sizeof *pipeline);
    if (!pipeline) {
        error_set(error, ERROR_MEMORY, "out of memory");
        return NULL;
    }
    struct arena syntax = {0};
    struct planner planner = {
        .arena = &pipeline->arena,
        .text = sql_text_of(text->name, text->sql),
        .pipeline = pipeline,
        .given = text,
        .syntax = &syntax,
        .error = error,
    };
    const PgQuery__ParseResult *tree = sql_parse(&planner.text, &syntax, error);
    bool planned = tree && plan_statements(&planner, pipeline, tree);
    arena_free(&syntax);
    if (planned)
        return pipeline;
    pipeline_plan_destroy(pipeline);
    return NULL;
}

void pipeline_plan_destroy(struct pipeline_plan *pipeline)
{
    if (pipeline)
        arena_free(&pipeline->arena);
    free(pipeline);
}

static bool plan_select(struct planner *planner, const PgQuery__ParseResult *tree,
                        struct query_plan *query)
{
    if (tree->n_stmts != 1) {
        int second = tree->n_stmts ? tree->stmts[1]->stmt_location : 0;
        planner_fail(planner, sql_text_skip_blanks(&planner->text, second),
                     "a query must be exactly one statement");
        return FAIL_HINT(planner->error, "run one SELECT at a time");
    }
    const PgQuery__Node *node = tree->stmts[0]->stmt;
    int location = sql_text_skip_blanks(&planner->text, tree->stmts[0]->stmt_location);
    if (node->node_case != PG_QUERY__NODE__NODE_SELECT_STMT) {
        planner_fail(planner, location, "%s is not supported in a query",
                     name_statement(&planner->text, location).text);
        return FAIL_HINT(planner->error, "a query is a SELECT");
    }
    return (query->plan = bind_select(planner, node, location, query)) &&
           plan_finish(planner, query->plan) && plan_find_lookup(planner, query);
}

struct query_plan *plan_query(const struct pipeline_plan *pipeline, const char *sql,
                              struct error *error)
{
    struct query_plan *query = calloc(1, sizeof *query);
    if (!query) {
        error_set(error, ERROR_MEMORY, "out of memory");
        return NULL;
    }
    struct planner planner = {
        .arena = &query->arena,
        .text = sql_text_of("query", slice_of(sql)),
        .pipeline = pipeline,
        .is_query = true,
        .now = clock_wall_us() + UNIX_TO_TIMESTAMP_MICROS,
        .error = error,
    };
    struct arena syntax = {0};
    const PgQuery__ParseResult *tree = sql_parse(&planner.text, &syntax, error);
    bool planned = tree && plan_select(&planner, tree, query);
    arena_free(&syntax);
    if (planned)
        return query;
    query_plan_destroy(query);
    return NULL;
}

void query_plan_destroy(struct query_plan *query)
{
    if (query)
        arena_free(&query->arena);
    free(query);
}
