#include "fuzz.h"

#include "value/text.h"

#include <stdio.h>
#include <stdlib.h>

const struct fuzz_target *const targets[] = {
    &json_target,     &csv_target,    &values_target,  &sql_target,
    &pgoutput_target, &stored_target, &control_target, NULL};

const struct fuzz_target *target_named(struct slice name)
{
    for (const struct fuzz_target *const *target = targets; *target; target++) {
        if (slice_equal(slice_of((*target)->name), name))
            return *target;
    }
    fprintf(stderr, "there is no target \"%.*s\"\n", SLICE_ARGS(name));
    exit(2);
}

void target_seeds(const struct fuzz_target *target, struct buffer *seeds)
{
    if (target->make_seeds) {
        target->make_seeds(seeds);
        return;
    }
    struct buffer text = {0};
    struct error error;
    struct path path = path_of(FUZZ_FOLDER "/seeds/%s.txt", target->name);
    check_done(file_read_all(path.text, MIB, &text, &error), &error);
    for (struct slice rest = text_trim_spaces(buffer_slice(&text)); rest.size;)
        buffer_put_sized(seeds, slice_take_until(&rest, "\n\n"));
    buffer_free(&text);
}

void check_failed(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

void check_failed_with(const struct error *error)
{
    fprintf(stderr, "error: %s\n", error->message);
    abort();
}

void check_same(struct slice a, struct slice b)
{
    if (slice_equal(a, b))
        return;
    size_t line = 0;
    for (size_t at = 0; at < MIN(a.size, b.size) && a.data[at] == b.data[at]; at++)
        line = a.data[at] == '\n' ? at + 1 : line;
    fprintf(stderr, "one:   %.*s\nother: %.*s\n", (int)MIN(a.size - line, 600), a.data + line,
            (int)MIN(b.size - line, 600), b.data + line);
    CHECK(slice_equal(a, b));
}

struct error last_refusal;

bool check_refusal(const struct error *error)
{
    last_refusal = *error;
    struct slice message = slice_of(error->message);
    check_done(error->kind > ERROR_NONE && error->kind < ERROR_MEMORY && message.size, error);
    return false;
}

struct slice slice_alone(struct slice bytes)
{
    char *copy = malloc(MAX(bytes.size, 1));
    CHECK(copy);
    copy_bytes(copy, bytes.data, bytes.size);
    return (struct slice){copy, bytes.size};
}

struct slice slice_take_until(struct slice *rest, const char *separator)
{
    const char *end = text_find(*rest, slice_of(separator));
    struct slice taken = end ? text_between(rest->data, end) : *rest;
    *rest = text_after(*rest, taken.size + (end ? strlen(separator) : 0));
    return taken;
}

static struct path scratch;

static void remove_scratch(void)
{
    struct error error;
    check_done(path_remove(scratch.text, &error), &error);
}

struct path scratch_path(const char *name)
{
    struct error error;
    if (!*scratch.text) {
        check_done(path_temporary(&scratch, &error) && folder_ensure(scratch.text, &error), &error);
        CHECK(atexit(remove_scratch) == 0);
    }
    return path_of("%s/%s", scratch.text, name);
}

void write_file(const char *path, struct slice contents)
{
    struct file file = {0};
    struct error error;
    check_done(file_open(&file, path, FILE_CREATE, &error) &&
                   file_write_at(&file, 0, contents, &error),
               &error);
    file_close(&file);
}
