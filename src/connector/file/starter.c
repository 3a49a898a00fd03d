/* The pipeline that `pawl init` prints for files. */
#include "connector/file/file_source.h"

#include "base/glob.h"
#include "connector/file/content.h"
#include "format/infer.h"

#include <ctype.h>
#include <stdlib.h>

#define SAMPLE_BYTES (32 * MIB)
/* Leaves room for a suffix within the 63 bytes of a name. */
#define TABLE_NAME_BYTES 40
#define SUMMED_COLUMNS 3

struct starter {
    const char *path;
    const char *table;
    struct inferred inferred;
    struct buffer *sql;
};

/* Leaves the schema empty if the file has nothing in it. */
static bool infer_from_file(const struct glob *glob, const char *name, struct arena *arena,
                            struct inferred *inferred, struct error *error)
{
    struct content *content;
    TRY(content_open(path_of("%s%s", glob->root, name).text, &content, error));
    if (!content)
        return true;
    struct path label = path_of("%s%s", glob->base, name);
    struct window start;
    bool ok = content_fetch(content, 0, SAMPLE_BYTES, &start.bytes, error);
    if (ok && content_ending(content) == CONTENT_DAMAGED)
        ok = FAIL(error, ERROR_DATA, "%s: the compressed data is damaged", label.text);
    if (ok && start.bytes.size) {
        start.is_last = start.bytes.size < SAMPLE_BYTES && content_ending(content) == CONTENT_ENDS;
        ok = format_infer(label.text, start, arena, inferred, error);
    }
    content_close(content);
    return ok;
}

static bool infer(const struct glob *glob, const char *path, struct arena *arena,
                  struct inferred *inferred, struct error *error)
{
    for (size_t i = 0; i < glob->count && !inferred->schema.count; i++)
        TRY(infer_from_file(glob, glob->matches[i].name, arena, inferred, error));
    if (inferred->schema.count)
        return true;
    if (glob->is_missing)
        error_set(error, ERROR_INVALID, "%s does not exist", path);
    else if (!glob->count)
        error_set(error, ERROR_INVALID, "no file matches %s", path);
    else
        error_set(error, ERROR_DATA, "%s has no records", path);
    return FAIL_HINT(error, "name a JSON Lines or CSV file with some records, or a folder of them");
}

/* The name of the file or else its folder, up to the first dot, in plain lower-case words. */
static const char *table_name(const struct glob *glob, struct arena *arena)
{
    const char *name = glob->pattern;
    if (!glob->is_literal) {
        name = glob->base + strlen(glob->base);
        while (name > glob->base && name[-1] == '/')
            name--;
        while (name > glob->base && name[-1] != '/')
            name--;
    }
    char words[TABLE_NAME_BYTES];
    size_t size = 0;
    for (; *name && !strchr("./", *name) && size < sizeof words; name++) {
        if (isascii(*name) && (size ? isalnum(*name) : isalpha(*name)))
            words[size++] = (char)tolower(*name);
        else if (size && words[size - 1] != '_')
            words[size++] = '_';
    }
    size -= size && words[size - 1] == '_';
    struct slice found = {words, size};
    bool is_usable = size && !slice_starts_with(found, slice_of("pawl_"));
    return arena_copy(arena, is_usable ? found : slice_of("records"));
}

static void put_table(const struct starter *starter)
{
    struct buffer *sql = starter->sql;
    struct schema schema = starter->inferred.schema;
    buffer_put_string(sql, "CREATE TABLE ");
    sql_quote_name(starter->table, sql);
    buffer_put_string(sql, " (");
    for (size_t c = 0; c < schema.count; c++) {
        buffer_put_string(sql, "\n  ");
        sql_quote_name(schema.columns[c].name, sql);
        buffer_put_byte(sql, ' ');
        type_format(schema.columns[c].type, sql);
        buffer_put_string(sql, c + 1 < schema.count ? "," : "");
        if (starter->inferred.obstacles[c])
            buffer_printf(sql, "  -- not a number or a date, because of \"%s\"",
                          starter->inferred.obstacles[c]);
    }
    buffer_put_string(sql, "\n) WITH (connector = 'file', path = ");
    connector_put_quoted(slice_of(starter->path), '\'', sql);
    struct option_list options = starter->inferred.options;
    for (size_t i = 0; i < options.count; i++) {
        buffer_printf(sql, ", %s = ", options.options[i].name);
        connector_put_quoted(slice_of(options.options[i].value), '\'', sql);
    }
    buffer_put_string(sql, ");\n\n");
}

static bool looks_like_id(const char *name)
{
    size_t size = strlen(name);
    return strcmp(name, "id") == 0 || (size > 3 && strcmp(name + size - 3, "_id") == 0);
}

static bool is_worth_summing(const struct column *column)
{
    static const char *const labels[] = {"year", "month", "day", "hour", "minute", "zip"};
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        if (strcmp(column->name, labels[i]) == 0)
            return false;
    }
    return column->type.id >= TYPE_SMALLINT && column->type.id <= TYPE_NUMERIC &&
           !looks_like_id(column->name) && strlen(column->name) <= TABLE_NAME_BYTES;
}

/* The first column that is likely to have few values, or NULL. */
static const struct column *choose_group(struct schema schema)
{
    for (size_t c = 0; c < schema.count; c++) {
        const struct column *column = &schema.columns[c];
        bool is_label = column->type.id == TYPE_TEXT || column->type.id == TYPE_BOOLEAN ||
                        column->type.id == TYPE_DATE;
        /* The view's other columns start like this. */
        bool could_clash = strcmp(column->name, "records") == 0 ||
                           slice_starts_with(slice_of(column->name), slice_of("total_"));
        if (is_label && !could_clash && !looks_like_id(column->name))
            return column;
    }
    return NULL;
}

static void put_view(const struct starter *starter)
{
    struct buffer *sql = starter->sql;
    struct schema schema = starter->inferred.schema;
    const struct column *group = choose_group(schema);
    buffer_printf(sql, "CREATE MATERIALIZED VIEW %s_summary AS\n  SELECT ", starter->table);
    if (group) {
        sql_quote_name(group->name, sql);
        buffer_put_string(sql, ", ");
    }
    buffer_put_string(sql, "count(*) AS records");
    for (size_t c = 0, summed = 0; c < schema.count && summed < SUMMED_COLUMNS; c++) {
        if (!is_worth_summing(&schema.columns[c]))
            continue;
        buffer_put_string(sql, ",\n         sum(");
        sql_quote_name(schema.columns[c].name, sql);
        buffer_put_string(sql, ") AS ");
        sql_quote_name(path_of("total_%s", schema.columns[c].name).text, sql);
        summed++;
    }
    buffer_put_string(sql, "\n  FROM ");
    sql_quote_name(starter->table, sql);
    if (group) {
        buffer_put_string(sql, "\n  GROUP BY ");
        sql_quote_name(group->name, sql);
    }
    buffer_put_string(sql, ";\n");
}

static bool write_starter(struct starter *starter, struct arena *arena, struct error *error)
{
    if (strstr(starter->path, "${")) {
        error_set(error, ERROR_INVALID, "a pipeline would take the \"${\" in %s for a variable",
                  starter->path);
        return FAIL_HINT(error, "rename the file, or name it by a glob that has ? for the $");
    }
    struct glob glob;
    TRY(glob_expand(&(struct glob_request){.path = starter->path}, arena, &glob, error));
    TRY(infer(&glob, starter->path, arena, &starter->inferred, error));
    if (!(starter->table = table_name(&glob, arena)))
        return FAIL_MEMORY(error);
    buffer_printf(starter->sql,
                  "-- Save this as pipeline.sql in the current folder, then:\n"
                  "--   pawl run pipeline.sql --once\n"
                  "--   pawl query \"SELECT * FROM %s_summary\"\n\n",
                  starter->table);
    put_table(starter);
    put_view(starter);
    return buffer_check(starter->sql, error);
}

bool file_source_starter(const char *path, struct buffer *sql, struct error *error)
{
    struct arena arena = {0};
    struct starter starter = {.path = path, .sql = sql};
    bool ok = write_starter(&starter, &arena, error);
    arena_free(&arena);
    return ok;
}
