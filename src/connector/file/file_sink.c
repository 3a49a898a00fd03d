/* A delivery becomes one file, or one for each way in which its rows were rendered. A rendering is
 * described by its version, a space, the file's extension, a space, and the file's first line. */
#include "connector/file/file_sink.h"

#include "base/failpoint.h"
#include "base/versions.h"
#include "connector/file/outlet.h"
#include "format/output.h"

#include <stdlib.h>

#define WRITE_BYTES (256 * KIB)

struct file_target {
    struct target target;
    struct outlet outlet;
    struct file draft; /* open from a delivery's first row */
    uint64_t draft_bytes;
    struct buffer rendering; /* of the draft */
    struct buffer unwritten;
};

static bool check(const struct relation *sink, struct error *error)
{
    static const char *const known[] = {"path", "format", "delimiter", "header", "null", NULL};
    struct output_style style;
    TRY(connector_check_options(sink, known, 1, error) &&
        output_style_read(sink->options, &style, error));
    for (const char *const *name = known + 2; !style.is_csv && *name; name++) {
        const struct option *option = option_find(sink->options, *name);
        if (!option)
            continue;
        error_set(error, ERROR_INVALID, "%s: JSON has no option \"%s\"", option->place, *name);
        return FAIL_HINT(error, "add format = 'csv', or remove it");
    }
    const struct option *path = option_find(sink->options, "path");
    if (strpbrk(path->value, "*?")) {
        error_set(error, ERROR_INVALID, "%s: a sink's path cannot have wildcards", path->place);
        return FAIL_HINT(error, "name a folder; Pawl names the files in it");
    }
    for (size_t c = 0; sink->sink.is_changing && c < sink->schema.count; c++) {
        if (strcmp(sink->schema.columns[c].name, "_op") != 0)
            continue;
        error_set(error, ERROR_INVALID, "%s: the rows of \"%s\" change, so Pawl adds a column _op",
                  sink->place, sink->name);
        return FAIL_HINT(error, "give your column _op another name");
    }
    return true;
}

static struct output_style style_of(const struct relation *sink)
{
    struct output_style style;
    struct error error;
    bool was_checked = output_style_read(sink->options, &style, &error);
    assert(was_checked);
    return style;
}

static void describe_rendering(const struct relation *sink, struct buffer *out)
{
    struct output_style style = style_of(sink);
    buffer_printf(out, "%d %s ", VERSION_OF_FILE_ROWS, style.is_csv ? "csv" : "jsonl");
    output_styled_header(&style, sink->sink.is_changing, sink->schema, out);
}

static void render(const struct relation *sink, const char *op, const struct value *row,
                   struct buffer *out)
{
    struct output_style style = style_of(sink);
    output_styled_row(&style, op, sink->schema, row, out);
}

static void close_target(struct target *target)
{
    struct file_target *files = (struct file_target *)target;
    /* A draft that cannot be removed now goes at the next open. */
    struct error ignored;
    (void)!(file_is_open(&files->draft) && path_remove(files->draft.path, &ignored));
    file_close(&files->draft);
    outlet_close(&files->outlet);
    buffer_free(&files->rendering);
    buffer_free(&files->unwritten);
    free(files);
}

static struct target *open_target(const struct target_config *config, struct batch_id *ledger,
                                  struct error *error)
{
    struct file_target *files = calloc(1, sizeof *files);
    if (!files)
        return FAIL_MEMORY_NULL(error);
    files->target.type = &FILE_SINK_TYPE;
    if (!outlet_open(&files->outlet, config, target_path(config).text, error)) {
        file_fail_lasting(error);
        close_target(&files->target);
        return NULL;
    }
    *ledger = files->outlet.ledger;
    return &files->target;
}

static bool write_out(struct file_target *files, struct error *error)
{
    TRY(buffer_check(&files->unwritten, error) &&
        file_write_at(&files->draft, files->draft_bytes, buffer_slice(&files->unwritten), error));
    files->draft_bytes += files->unwritten.size;
    buffer_clear(&files->unwritten);
    return failpoint("file_sink_write", error);
}

static bool finish_draft(struct file_target *files, struct error *error)
{
    if (!file_is_open(&files->draft))
        return true;
    TRY(write_out(files, error) && file_sync(&files->draft, error));
    file_close(&files->draft);
    return true;
}

static bool begin_draft(struct file_target *files, const char *rendering, struct error *error)
{
    const char *folder = files->outlet.folder.text;
    char *extension;
    TRY(version_check(strtoull(rendering, &extension, 10), VERSION_OF_FILE_ROWS, ERROR_DATA, error,
                      "the batch that waits for %s", folder));
    const char *space = *extension ? strchr(++extension, ' ') : NULL;
    if (!space)
        return FAIL(error, ERROR_DAMAGED, "the batch that waits for %s cannot be decoded", folder);
    TRY(file_is_open(&files->draft) ? finish_draft(files, error)
                                    : outlet_refresh(&files->outlet, error));
    files->draft_bytes = 0;
    buffer_clear(&files->rendering);
    buffer_put_string(&files->rendering, rendering);
    buffer_put_string(&files->unwritten, space + 1);
    return buffer_check(&files->rendering, error) &&
           outlet_add_draft(&files->outlet, (struct slice){extension, (size_t)(space - extension)},
                            &files->draft, error);
}

static bool write_event(struct target *target, const struct row_shape *shape,
                        const struct event *event, struct error *error)
{
    struct file_target *files = (struct file_target *)target;
    if (event->kind != EVENT_LINES || !event->body.size)
        return true;
    bool continues = file_is_open(&files->draft) &&
                     slice_equal(buffer_slice(&files->rendering), slice_of(shape->table));
    TRY(continues || begin_draft(files, shape->table, error) || file_fail_lasting(error));
    buffer_put_slice(&files->unwritten, event->body);
    return files->unwritten.size < WRITE_BYTES || write_out(files, error);
}

static bool commit(struct target *target, struct batch_id from, struct batch_id to,
                   struct error *error)
{
    struct file_target *files = (struct file_target *)target;
    if (!batch_id_equal(files->outlet.ledger, from))
        return FAIL(error, ERROR_DAMAGED, "a copy of this state directory has delivered to %s",
                    files->outlet.folder.text);
    return (finish_draft(files, error) && outlet_commit(&files->outlet, to, error)) ||
           file_fail_lasting(error);
}

static bool read_ledger(struct target *target, struct batch_id *ledger, struct error *error)
{
    struct file_target *files = (struct file_target *)target;
    TRY(outlet_refresh(&files->outlet, error) || file_fail_lasting(error));
    *ledger = files->outlet.ledger;
    return true;
}

static bool drop(const struct target_config *config, bool for_real, struct buffer *report,
                 struct error *error)
{
    return outlet_drop(target_path(config).text, config->owner, for_real, report, error);
}

const struct sink_type FILE_SINK_TYPE = {
    .name = "file",
    .check = check,
    .describe_rendering = describe_rendering,
    .render = render,
    .create_own_files = outlet_create_ledger,
    .verify_own_files = outlet_verify,
    .open = open_target,
    .close = close_target,
    .write = write_event,
    .commit = commit,
    .read_ledger = read_ledger,
    .drop = drop,
};
