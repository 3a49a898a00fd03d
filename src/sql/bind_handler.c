/* A table whose rows a handler emits: WITH (handler = ..., input = ..., key = ...). */
#include "sql/bind.h"

#include "value/text.h"

/* A name in an option is matched as it is, or else in lower case, as SQL would fold it. */
static char *lowered(struct planner *planner, const char *name)
{
    char *copy = planner_copy(planner, name);
    for (char *at = copy; copy && *at; at++)
        *at = (char)ascii_lower(*at);
    return copy;
}

static bool bind_input(struct planner *planner, struct relation *table, const struct option *option,
                       int location)
{
    const char *folded = lowered(planner, option->value);
    TRY(folded);
    const struct relation *input = planner_find_relation(planner, option->value);
    input = input ? input : planner_find_relation(planner, folded);
    if (!input || input->kind == RELATION_REJECTS) {
        error_set(planner->error, ERROR_INVALID, "%s: \"%s\" cannot be a handler's input",
                  option->place, excerpt_of(slice_of(option->value)).text);
        error_set_hint(planner->error, "name a table or view that is created above this one");
        return suggest_relation(planner->pipeline, option->value, planner->error);
    }
    TRY(bind_use(planner, input, location));
    table->plan = input->definition ? build_copy(planner, input->definition, location)
                                    : build_scan(planner, input);
    return table->plan != NULL;
}

static bool bind_key_part(struct planner *planner, struct relation *table,
                          const struct option *option, struct slice spelled)
{
    struct schema input = table->plan->schema;
    while (spelled.size && spelled.data[spelled.size - 1] == ' ')
        spelled.size--;
    const char *name = planner_allocated(planner, arena_copy(planner->arena, spelled));
    const char *folded = name ? lowered(planner, name) : NULL;
    TRY(folded);
    size_t column = schema_find_column(input, name);
    column = column == NO_COLUMN ? schema_find_column(input, folded) : column;
    if (column == NO_COLUMN || type_is_loose(input.columns[column].type)) {
        error_set(planner->error, ERROR_INVALID, "%s: \"%s\" cannot be part of a handler's key",
                  option->place, excerpt_of(spelled).text);
        error_set_hint(planner->error,
                       "list columns of the input, with commas; floats, intervals, jsonb and "
                       "numerics without a scale must be cast first, in a view");
        return suggest_column(input, name, planner->error);
    }
    struct handler_plan *handler = &table->handler;
    TRY(PLANNER_EXTEND(planner, handler->key, handler->key_count, size_t));
    handler->key[handler->key_count++] = column;
    return true;
}

bool bind_handler(struct planner *planner, struct relation *table, int location)
{
    const struct option *input = option_find(table->options, "input");
    const struct option *key = option_find(table->options, "key");
    const struct unsupported clauses[] = {
        {table->key != NULL, "a PRIMARY KEY on a handler's rows", NULL},
        {table->generated != NULL, "a generated column in a handler's rows", NULL},
    };
    TRY(planner_refuse_any(planner, location, clauses, COUNT_OF(clauses)));
    if (!input || !key) {
        planner_fail(planner, location, "the handler's table \"%s\" has no %s", table->name,
                     input ? "key" : "input");
        return FAIL_HINT(planner->error,
                         "write WITH (handler = '...', input = 'table', key = 'column')");
    }
    table->handler.name = option_find(table->options, "handler")->value;
    TRY(bind_input(planner, table, input, location));
    for (const char *at = key->value;; at++) {
        at += strspn(at, " ");
        struct slice part = {at, strcspn(at, ",")};
        TRY(bind_key_part(planner, table, key, part));
        at += part.size;
        if (!*at)
            return true;
    }
}
