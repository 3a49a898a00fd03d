/* INSERT INTO a stored table or a sink. */
#include "sql/bind.h"

struct insertion {
    struct planner *planner;
    struct relation *table;
    int location;
    size_t *sources; /* by the table's column: the query's, or NO_COLUMN */
    bool *listed;
};

static struct relation *find_target(struct planner *planner, const PgQuery__RangeVar *node)
{
    const char *name = planner_relation_name(planner, node);
    if (!name)
        return NULL;
    const struct relation *found = planner_find_relation(planner, name);
    if (found && (found->kind == RELATION_TABLE || found->kind == RELATION_SINK))
        return planner->pipeline->relations[found->index];
    planner_fail(planner, node->location,
                 found
                     ? "INSERT into \"%s\" is not supported, because it is no stored table or sink"
                     : "relation \"%s\" does not exist",
                 name);
    planner_hint(planner, "first CREATE TABLE, with a connector for a sink");
    suggest_relation(planner->pipeline, name, planner->error);
    return NULL;
}

static bool list_columns(struct insertion *insertion, const PgQuery__InsertStmt *node, size_t given)
{
    struct planner *planner = insertion->planner;
    struct schema schema = insertion->table->schema;
    if (given > (node->n_cols ? node->n_cols : schema.count) || given < node->n_cols) {
        planner_fail(planner, insertion->location,
                     given < node->n_cols ? "INSERT has more target columns than expressions"
                                          : "INSERT has more expressions than target columns");
        return FAIL_HINT(planner->error, "select one value for each column");
    }
    for (size_t c = 0; c < schema.count; c++) {
        insertion->sources[c] = !node->n_cols && c < given ? c : NO_COLUMN;
        insertion->listed[c] = !node->n_cols;
    }
    for (size_t i = 0; i < node->n_cols; i++) {
        const PgQuery__ResTarget *target = node->cols[i]->res_target;
        size_t column = schema_find_column(schema, target->name);
        if (target->n_indirection)
            return PLANNER_REFUSE(planner, target->location, "INSERT into a part of a column");
        if (column == NO_COLUMN || insertion->listed[column]) {
            planner_fail(planner, target->location,
                         column == NO_COLUMN ? "column \"%s\" of relation \"%s\" does not exist"
                                             : "column \"%s\" of \"%s\" specified more than once",
                         target->name, insertion->table->name);
            error_set_hint(planner->error, "list each of the table's columns once at most");
            return suggest_column(schema, target->name, planner->error);
        }
        insertion->sources[column] = i;
        insertion->listed[column] = true;
    }
    return true;
}

static struct expression *assign(const struct insertion *insertion, const struct plan *query,
                                 size_t column)
{
    struct planner *planner = insertion->planner;
    const struct column *target = &insertion->table->schema.columns[column];
    size_t source = insertion->sources[column];
    if (source == NO_COLUMN &&
        (target->not_null || column == insertion->table->stored.version_column)) {
        planner_fail(planner, insertion->location, "this INSERT does not fill column \"%s\"",
                     target->name);
        return planner_hint(planner, "every INSERT fills the key, the version column and the "
                                     "columns that are NOT NULL");
    }
    if (source == NO_COLUMN)
        return expression_constant(planner, VALUE_NULL, target->type, insertion->location);

    /* The query has made text of a literal, which should take the column's type instead. */
    const struct expression *output =
        query->kind == PLAN_UNION ? NULL : plan_outputs(query)[source];
    struct type type = query->schema.columns[source].type;
    int location = output ? output->location : insertion->location;
    struct expression *value =
        output && output->kind == EXPRESSION_CONSTANT && type.id == TYPE_TEXT
            ? expression_constant(planner, output->constant, type_of(TYPE_UNKNOWN), location)
            : expression_column(planner, source, type, location);
    if (value && value->type.id != TYPE_UNKNOWN &&
        value_cast_context(type.id, target->type.id) < CAST_ASSIGNMENT) {
        planner_fail(planner, location, "column \"%s\" is of type %s but expression is of type %s",
                     target->name, type_name(target->type.id), type_name(type.id));
        return planner_hint(planner, "cast the expression");
    }
    return coerce(planner, value, target->type, CAST_ASSIGNMENT);
}

static bool add_insert(const struct insertion *insertion, struct plan *plan)
{
    struct planner *planner = insertion->planner;
    struct relation *table = insertion->table;
    if (!table->plan) {
        TRY(table->plan = PLANNER_NEW(planner, struct plan, 1));
        *table->plan = (struct plan){.kind = PLAN_UNION, .schema = table->schema};
    }
    struct insert insert = {insertion->listed, planner_place(planner, insertion->location)};
    size_t count = table->plan->input_count;
    TRY(plan && insert.place &&
        PLANNER_EXTEND(planner, table->plan->inputs, count, struct plan *) &&
        PLANNER_EXTEND(planner, table->stored.inserts, count, struct insert));
    table->stored.inserts[count] = insert;
    table->plan->inputs[table->plan->input_count++] = plan;
    return plan_check_depth(planner, table->plan, insertion->location);
}

bool bind_insert(struct planner *planner, const PgQuery__InsertStmt *node, int location)
{
    const struct unsupported clauses[] = {
        {!node->select_stmt, "DEFAULT VALUES", NULL},
        {node->on_conflict_clause != NULL, "ON CONFLICT (a merge engine does that)", NULL},
        {node->n_returning_list > 0, "RETURNING", NULL},
        {node->override > PG_QUERY__OVERRIDING_KIND__OVERRIDING_NOT_SET, "OVERRIDING", NULL},
    };
    struct insertion insertion = {.planner = planner, .location = location};
    TRY(planner_refuse_any(planner, location, clauses, COUNT_OF(clauses)) &&
        (insertion.table = find_target(planner, node->relation)));
    struct relation *table = insertion.table;
    if (table->kind == RELATION_SINK && !node->with_clause && bind_copy(planner, node, table))
        return true;
    TRY(bind_with(planner, node->with_clause, location));
    struct plan *query = bind_select(planner, node->select_stmt, location, NULL);
    planner->common_tables = NULL;
    TRY(query && (!table->takes_columns || table->plan ||
                  bind_sink_columns(planner, query, table, location)));
    struct schema schema = table->schema;
    TRY((insertion.sources = PLANNER_NEW(planner, size_t, schema.count)) &&
        (insertion.listed = PLANNER_NEW(planner, bool, schema.count)) &&
        list_columns(&insertion, node, query->schema.count));

    struct outputs outputs = {0};
    for (size_t c = 0; c < schema.count; c++)
        TRY(outputs_add(planner, &outputs, schema.columns[c].name, assign(&insertion, query, c)));
    return add_insert(&insertion, build_project(planner, query, outputs));
}
