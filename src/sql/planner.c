#include "sql/planner.h"

#include "value/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_NODES 1000000
#define MAX_PLAN_BYTES (512 * MIB)

void *planner_fail(struct planner *planner, int location, const char *format, ...)
{
    char message[sizeof planner->error->message];
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(message, sizeof message, format, arguments) < 0)
        message[0] = '\0';
    va_end(arguments);
    error_set(planner->error, ERROR_INVALID, "%s", message);
    return planner_fail_here(planner, location);
}

void *planner_refuse(struct planner *planner, int location, const char *what)
{
    planner_fail(planner, location, "%s is not supported", what);
    return planner_hint(planner, "docs/sql.md lists the SQL that Pawl runs");
}

void *planner_fail_here(struct planner *planner, int location)
{
    if (planner->error->kind == ERROR_DATA)
        planner->error->kind = ERROR_INVALID;
    sql_text_place_error(&planner->text, location, planner->error);
    return NULL;
}

void *planner_hint(struct planner *planner, const char *hint)
{
    error_set_hint(planner->error, "%s", hint);
    return NULL;
}

bool planner_refuse_any(struct planner *planner, int location, const struct unsupported *clauses,
                        size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!clauses[i].present)
            continue;
        int own = clauses[i].node ? node_location(clauses[i].node) : -1;
        return PLANNER_REFUSE(planner, own >= 0 ? own : location, clauses[i].what);
    }
    return true;
}

void *planner_allocated(struct planner *planner, void *memory)
{
    if (!memory)
        error_set(planner->error, ERROR_MEMORY, "out of memory");
    return memory;
}

char *planner_copy(struct planner *planner, const char *string)
{
    return planner_allocated(planner, arena_copy(planner->arena, slice_of(string)));
}

char *planner_place(struct planner *planner, int location)
{
    struct sql_position at = sql_text_position(&planner->text, location);
    return planner_allocated(planner, arena_printf(planner->arena, "%s:%zu:%zu", planner->text.name,
                                                   at.line, at.column));
}

bool planner_spend(struct planner *planner, size_t nodes, int location)
{
    planner->nodes += nodes;
    if (planner->nodes <= MAX_NODES && planner->arena->used_bytes <= MAX_PLAN_BYTES)
        return true;
    planner_fail(planner, location, "the SQL is too large to plan");
    return FAIL_HINT(planner->error, "a plain view is planned again at each use, so materialize "
                                     "those that are used many times");
}

/* The NAME of a ${NAME} at the start of the text; empty if there is none. */
static struct slice variable_at(const char *text)
{
    if (text[0] != '$' || text[1] != '{' || ascii_is_digit(text[2]))
        return (struct slice){0};
    struct slice name = {text + 2, 0};
    while (ascii_is_letter(name.data[name.size]) || ascii_is_digit(name.data[name.size]) ||
           name.data[name.size] == '_')
        name.size++;
    return name.data[name.size] == '}' ? name : (struct slice){0};
}

bool planner_record_variable(struct planner *planner, const char *name, const char *value,
                             int location)
{
    struct option_list *read = &planner->read_variables;
    if (text_valid_size(slice_of(value)) < strlen(value))
        return PLANNER_FAIL(planner, location, "the environment variable %s is not UTF-8", name);
    if (option_find(*read, name))
        return true;
    struct option variable = {name, planner_copy(planner, value), planner_place(planner, location)};
    TRY(variable.value && variable.place &&
        PLANNER_EXTEND(planner, read->options, read->count, struct option));
    read->options[read->count++] = variable;
    return true;
}

static bool put_variable(struct planner *planner, struct slice spelled, int location, bool secret,
                         struct buffer *out)
{
    const char *name = planner_allocated(planner, arena_copy(planner->arena, spelled));
    TRY(name);
    const struct option_list *given = planner->given->variables;
    const struct option *stored = given ? option_find(*given, name) : NULL;
    const char *value = !given ? getenv(name) : stored ? stored->value : NULL;
    if (value) {
        buffer_put_string(out, value);
        if (out->size > MAX_PLAN_BYTES)
            return PLANNER_FAIL(planner, location, "the string is too long");
        return secret || planner_record_variable(planner, name, value, location);
    }
    if (given) {
        buffer_printf(out, "${%s}", name);
        return true;
    }
    planner_fail(planner, location, "the environment variable %s is not set", name);
    return FAIL_HINT(planner->error, "set it, as in: export %s=value", name);
}

char *planner_expand(struct planner *planner, const char *string, int location, bool secret)
{
    if (planner->is_query || !strstr(string, "${"))
        return planner_copy(planner, string);
    struct buffer out = {0};
    bool ok = true;
    while (ok && *string) {
        struct slice name = variable_at(string);
        if (name.size) {
            ok = put_variable(planner, name, location, secret, &out);
            string += name.size + strlen("${}");
        } else {
            buffer_put_byte(&out, *string++);
        }
    }
    char *expanded = NULL;
    if (ok && buffer_check(&out, planner->error))
        expanded = planner_allocated(planner, arena_copy(planner->arena, buffer_slice(&out)));
    buffer_free(&out);
    return expanded;
}

void *planner_suggest(struct planner *planner, const struct suggestion *suggestion,
                      const char *fallback)
{
    planner_hint(planner, fallback);
    suggestion_offer(suggestion, planner->error);
    return NULL;
}

const struct relation *planner_find_relation(const struct planner *planner, const char *name)
{
    for (size_t i = 0; i < planner->pipeline->relation_count; i++) {
        if (strcmp(planner->pipeline->relations[i]->name, name) == 0)
            return planner->pipeline->relations[i];
    }
    return NULL;
}

const char *planner_relation_name(struct planner *planner, const PgQuery__RangeVar *name)
{
    const struct unsupported clauses[] = {
        {name->schemaname[0] || name->catalogname[0], "a name with a schema", NULL},
        {name->relpersistence[0] == 't', "TEMPORARY", NULL},
        {name->relpersistence[0] == 'u', "UNLOGGED", NULL},
        {!name->inh, "ONLY", NULL},
    };
    bool plain = planner_refuse_any(planner, name->location, clauses, COUNT_OF(clauses));
    return plain ? name->relname : NULL;
}

size_t schema_find_column(struct schema schema, const char *name)
{
    for (size_t c = 0; c < schema.count; c++) {
        if (strcmp(schema.columns[c].name, name) == 0)
            return c;
    }
    return NO_COLUMN;
}
