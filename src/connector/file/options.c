#include "connector/file/options.h"

#include "base/suggestion.h"
#include "connector/source.h"

static const char *const OPTION_NAMES[] = {
    "connector", "path", "format", "delimiter",  "header",    "encoding",   "date_order",
    "decimal",   "null", "trim",   "event_time", "max_delay", "idle_after", NULL,
};

static bool refuse_option(const struct option *option, struct error *error)
{
    error_set(error, ERROR_INVALID, "%s: a file source has no option \"%s\"", option->place,
              excerpt_of(slice_of(option->name)).text);
    error_set_hint(error, "its options are path, format, delimiter, header, encoding, "
                          "date_order, decimal, null, trim, event_time, max_delay and idle_after");
    return suggest_among(OPTION_NAMES, option->name, error);
}

static bool read_path(const struct relation *relation, const char **path, struct error *error)
{
    *path = "";
    for (size_t i = 0; i < relation->options.count; i++) {
        const struct option *option = &relation->options.options[i];
        if (strcmp(option->name, "path") == 0)
            *path = option->value;
        else if (!source_is_common_option(option->name) && !format_has_option(option->name))
            return refuse_option(option, error);
    }
    if (**path)
        return true;
    error_set(error, ERROR_INVALID, "%s: the file source \"%s\" has no path", relation->place,
              relation->name);
    return FAIL_HINT(error, "add a file, folder or glob, such as path = 'orders/*.jsonl'");
}

static bool refuse_type(const struct relation *relation, const char *column, const char *type,
                        struct error *error)
{
    error_set(error, ERROR_INVALID, "%s: the column \"%s\" of \"%s\" has the wrong type",
              relation->place, column, relation->name);
    return FAIL_HINT(error, "declare it as %s %s", column, type);
}

static bool read_columns(const struct relation *relation, struct arena *arena,
                         struct file_options *options, struct error *error)
{
    struct schema schema = relation->schema;
    bool *in_file = ARENA_NEW(arena, bool, schema.count);
    bool *needed = ARENA_NEW(arena, bool, schema.count);
    if (!in_file || !needed)
        return FAIL_MEMORY(error);
    for (size_t c = 0; c < schema.count; c++) {
        const char *name = schema.columns[c].name;
        struct type type = schema.columns[c].type;
        if (relation->is_generated && relation->is_generated[c])
            continue;
        if (strcmp(name, "_file") == 0) {
            if (type.id != TYPE_TEXT && (type.id != TYPE_VARCHAR || type.limit))
                return refuse_type(relation, name, "text", error);
            options->file_column = relation->needed[c] ? c : NO_COLUMN;
        } else if (strcmp(name, "_line") == 0) {
            if (type.id != TYPE_BIGINT && type.id != TYPE_INTEGER)
                return refuse_type(relation, name, "bigint", error);
            options->line_column = relation->needed[c] ? c : NO_COLUMN;
        } else {
            in_file[c] = true;
            needed[c] = relation->needed[c];
        }
    }
    options->shape = (struct record_shape){.schema = schema, .in_file = in_file, .needed = needed};
    return true;
}

bool file_options_read(const struct relation *relation, struct arena *arena,
                       struct file_options *options, struct error *error)
{
    *options = (struct file_options){.file_column = NO_COLUMN, .line_column = NO_COLUMN};
    TRY(read_path(relation, &options->path, error));
    if (!relation->schema.count) {
        error_set(error, ERROR_INVALID, "%s: the file source \"%s\" has no columns",
                  relation->place, relation->name);
        return FAIL_HINT(error, "pawl init FILE prints the columns that it finds in a file");
    }
    TRY(read_columns(relation, arena, options, error));
    options->shape.options = format_options_read(relation->options, arena, error);
    return options->shape.options != NULL;
}
