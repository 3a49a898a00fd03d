#include "connector/file/catalog.h"

#include "base/clock.h"
#include "connector/file/identity.h"

#include <stdlib.h>

#define POLL_MS 1000
#define NOTICES_PER_UPDATE 4096
/* How long a wait that is ordinary at first may last before it is reported. */
#define PATIENCE_MS 10000

bool catalog_init(struct catalog *catalog, const struct source_config *config, const char *path,
                  struct slice position, struct error *error)
{
    catalog->request = (struct glob_request){path, config->folder, config->state_folder, NULL};
    catalog->once = config->once;
    catalog->source_name = config->relation->name;
    catalog->warner = config->warner;
    catalog->is_stale = true;
    catalog->started_ms = clock_steady_ms();
    TAILQ_INIT(&catalog->queue);
    TAILQ_INIT(&catalog->open);
    if (!config->once && !(catalog->request.watch = watch_create()))
        return FAIL_MEMORY(error);
    return ledger_load(&catalog->ledger, position, error);
}

static void enqueue(struct catalog *catalog, struct input *input)
{
    input->rest = REST_NONE;
    if (!input->is_queued)
        TAILQ_INSERT_TAIL(&catalog->queue, input, in_queue);
    input->is_queued = true;
}

static void dequeue(struct catalog *catalog, struct input *input)
{
    if (input->is_queued)
        TAILQ_REMOVE(&catalog->queue, input, in_queue);
    input->is_queued = false;
}

void catalog_rest(struct catalog *catalog, struct input *input, enum input_rest rest)
{
    dequeue(catalog, input);
    input->rest = rest;
    if (!input->split)
        input_drop_dialect(input); /* what is written next may show a different one */
    if (rest == REST_FINISHED && input->content) {
        if (catalog->once)
            catalog_close(catalog, input);
        else
            content_trim(input->content);
    }
}

void catalog_doubt(struct catalog *catalog, struct input *input)
{
    catalog_close(catalog, input);
    if (input->split)
        input->split->seen.info.changed_ns = 0;
    catalog->is_stale = true;
}

void catalog_close(struct catalog *catalog, struct input *input)
{
    if (!input->content)
        return;
    TAILQ_REMOVE(&catalog->open, input, in_open);
    catalog->open_count--;
    content_close(input->content);
    input->content = NULL;
    free(input->label);
    input->label = NULL;
    input_drop_dialect(input);
}

void catalog_close_spare(struct catalog *catalog)
{
    while (catalog->open_count > KEPT_OPEN)
        catalog_close(catalog, TAILQ_FIRST(&catalog->open));
}

static void take_info(struct input *input, struct file_info info)
{
    if (file_info_unchanged(input->info, info))
        return;
    input->info = info;
    input->changed_ms = clock_steady_ms();
    input->rest = REST_NONE;
}

static bool open_anew(struct catalog *catalog, struct input *input, struct error *error)
{
    TRY(content_open(path_of("%s%s", catalog->glob.root, input->name).text, &input->content,
                     error));
    if (!input->content)
        return true;
    TAILQ_INSERT_TAIL(&catalog->open, input, in_open);
    catalog->open_count++;
    input->reach_bytes = USUAL_REACH_BYTES;
    input->label = input_printable(path_of("%s%s", catalog->glob.base, input->name).text);
    return input->label || FAIL_MEMORY(error);
}

bool catalog_open(struct catalog *catalog, struct input *input, struct error *error)
{
    bool intact = false;
    if (input->content)
        TRY(content_refresh(input->content, &intact, error));
    if (intact) {
        TAILQ_REMOVE(&catalog->open, input, in_open);
        TAILQ_INSERT_TAIL(&catalog->open, input, in_open);
    } else {
        catalog_close(catalog, input);
        TRY(open_anew(catalog, input, error));
    }
    if (input->content && file_info_same_file(content_info(input->content), input->info))
        take_info(input, content_info(input->content));
    else
        catalog_doubt(catalog, input);
    return true;
}

static void free_input(struct catalog *catalog, struct input *input)
{
    dequeue(catalog, input);
    catalog_close(catalog, input);
    if (input->split)
        input->split->input = NULL;
    free(input->name);
    free(input);
}

void catalog_free(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->count; i++)
        free_input(catalog, catalog->inputs[i]);
    ledger_free(&catalog->ledger);
    openings_free(&catalog->present);
    openings_free(&catalog->lost);
    arena_free(&catalog->listing);
    arena_free(&catalog->scratch);
    watch_destroy(catalog->request.watch);
}

static struct input *new_input(const struct glob_match *match, int64_t now_ms)
{
    struct input *input = malloc(sizeof *input);
    char *name = strdup(match->name);
    if (!input || !name) {
        free(input);
        free(name);
        return NULL;
    }
    *input = (struct input){.name = name,
                            .info = match->info,
                            .listed_size = match->info.size,
                            .listed_ms = now_ms,
                            .changed_ms = now_ms};
    return input;
}

/* Makes the inputs those of the glob. One that is still the same file keeps its state. */
static bool merge_inputs(struct catalog *catalog, struct error *error)
{
    struct input **old = catalog->inputs;
    size_t old_count = catalog->count, next = 0;
    const struct glob *glob = &catalog->glob;
    catalog->inputs = ARENA_NEW(&catalog->listing, struct input *, glob->count);
    catalog->count = 0;
    for (size_t i = 0; catalog->inputs && i < glob->count; i++) {
        const struct glob_match *match = &glob->matches[i];
        struct input *input = NULL;
        for (; next < old_count && strcmp(old[next]->name, match->name) <= 0; next++) {
            if (strcmp(old[next]->name, match->name) == 0 &&
                file_info_same_file(old[next]->info, match->info))
                input = old[next];
            else
                free_input(catalog, old[next]);
        }
        if (!input && !(input = new_input(match, catalog->listed_ms)))
            break;
        take_info(input, match->info);
        catalog->inputs[catalog->count++] = input;
    }
    for (; next < old_count; next++)
        free_input(catalog, old[next]);
    return catalog->count == glob->count || FAIL_MEMORY(error);
}

/* The rest of a file that was rotated away is older than what took its name, so it goes first. */
static void fill_queue(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->count; i++) {
        struct input *input = catalog->inputs[i];
        dequeue(catalog, input);
        if (input->split && input->split->seen.is_finished)
            input->rest = REST_FINISHED;
        else if (input->rest == REST_UNDECIDED)
            input->rest = REST_NONE;
        if (input->rest == REST_NONE && input->was_renamed)
            enqueue(catalog, input);
    }
    for (size_t i = 0; i < catalog->count; i++) {
        if (catalog->inputs[i]->rest == REST_NONE)
            enqueue(catalog, catalog->inputs[i]);
    }
}

static bool fail_missing(const struct catalog *catalog, struct error *error)
{
    const struct glob *glob = &catalog->glob;
    const char *name = glob->is_literal ? glob->pattern : "";
    error_set(error, ERROR_IO, "%s%s does not exist", glob->base, name);
    return FAIL_HINT(error, "check the path of \"%s\", which leads to %s%s", catalog->source_name,
                     glob->root, name);
}

static bool list_files(struct catalog *catalog, struct error *error)
{
    catalog->listed_ms = clock_steady_ms();
    catalog->has_news = catalog->is_stale = false;
    struct arena before = catalog->listing;
    catalog->listing = (struct arena){0};
    if (!glob_expand(&catalog->request, &catalog->listing, &catalog->glob, error)) {
        arena_free(&catalog->listing);
        catalog->listing = before;
        catalog->glob = (struct glob){0};
        catalog->is_stale = true;
        return false;
    }
    bool merged = merge_inputs(catalog, error);
    arena_free(&before);
    TRY(merged);
    if (catalog->request.watch)
        watch_sweep(catalog->request.watch);
    if (catalog->once && catalog->glob.is_missing && !catalog->has_listed)
        return fail_missing(catalog, error);

    TRY(identity_match_all(catalog, error));
    fill_queue(catalog);
    catalog->has_listed = true;
    /* A name takes a few microseconds, so an idle source spends a few thousandths of its time. */
    int64_t names = (int64_t)(catalog->glob.visited + catalog->ledger.count);
    int64_t now_ms = clock_steady_ms();
    catalog->may_list_ms = now_ms + 1 + names / 200;
    catalog->must_list_ms = now_ms + POLL_MS + names;
    catalog->may_glance_ms = catalog->must_list_ms + POLL_MS;
    catalog->glanced_bytes = 0;
    return true;
}

static int compare_name(const void *name, const void *input)
{
    return strcmp(name, (*(struct input *const *)input)->name);
}

struct input *catalog_find(const struct catalog *catalog, const char *name)
{
    struct input **found =
        bsearch(name, catalog->inputs, catalog->count, sizeof(struct input *), compare_name);
    return found ? *found : NULL;
}

static void take_notices(struct catalog *catalog)
{
    struct notice notice;
    for (size_t i = 0; i < NOTICES_PER_UPDATE; i++) {
        if (!watch_next(catalog->request.watch, &notice))
            return;
        if (notice.kind != NOTICE_UNKNOWN && !glob_could_match(&catalog->glob, notice.name))
            continue;
        struct input *input = NULL;
        if (notice.kind == NOTICE_WRITTEN)
            input = catalog_find(catalog, path_of("%s%s", notice.label, notice.name).text);
        if (input)
            enqueue(catalog, input);
        else
            catalog->has_news = true;
    }
    catalog->has_news = true; /* a listing stands in for the notices that are left */
}

bool catalog_update(struct catalog *catalog, struct error *error)
{
    if (catalog->once)
        return !catalog->is_stale || list_files(catalog, error);
    bool has_backlog = !TAILQ_EMPTY(&catalog->queue);
    if (catalog->glob.pattern)
        take_notices(catalog);
    int64_t now_ms = clock_steady_ms();
    bool is_wanted =
        catalog->is_stale || (catalog->has_news && !has_backlog) || now_ms >= catalog->must_list_ms;
    if (!is_wanted || now_ms < catalog->may_list_ms)
        return true;
    /* Fresh appends get one step first: their file may just have been renamed out of the glob. */
    catalog->has_yielded = !catalog->has_yielded && !has_backlog && !TAILQ_EMPTY(&catalog->queue);
    return catalog->has_yielded || list_files(catalog, error);
}

static void describe_rest(const struct catalog *catalog, const struct input *input,
                          struct error *problem)
{
    struct excerpt path =
        excerpt_of(slice_of(path_of("%s%s", catalog->glob.base, input->name).text));
    if (input->rest == REST_CUT) {
        error_set(problem, ERROR_DATA, "%s: waiting for the rest of the compressed data",
                  path.text);
        error_set_hint(problem, "if nothing is writing it, replace it with a whole copy");
    } else {
        error_set(problem, ERROR_DATA, "%s: waiting for the end of the last record", path.text);
        error_set_hint(problem, "if the file is complete, add a line end or close the open quote");
    }
}

static bool find_problem(struct catalog *catalog)
{
    if (catalog->glob.is_missing)
        return !fail_missing(catalog, &catalog->problem);
    int64_t long_ago_ms = clock_steady_ms() - PATIENCE_MS;
    if (!catalog->count && !catalog->ledger.count && catalog->started_ms < long_ago_ms) {
        error_set(&catalog->problem, ERROR_IO, "no file matches %s", catalog->request.path);
        error_set_hint(&catalog->problem, "add files to %s, or check the path of \"%s\"",
                       catalog->glob.root, catalog->source_name);
        return true;
    }
    for (size_t i = 0; i < catalog->count; i++) {
        const struct input *input = catalog->inputs[i];
        if ((input->rest == REST_CUT || input->rest == REST_OPEN_LINE) &&
            input->changed_ms < long_ago_ms) {
            describe_rest(catalog, input, &catalog->problem);
            return true;
        }
    }
    return false;
}

struct source_wait catalog_wait(struct catalog *catalog)
{
    bool is_wanted = catalog->is_stale || catalog->has_news;
    return (struct source_wait){
        .descriptor = catalog->request.watch ? watch_descriptor(catalog->request.watch) : -1,
        .deadline_ms = catalog->once ? 0
                       : is_wanted   ? catalog->may_list_ms
                                     : MAX(catalog->may_list_ms, catalog->must_list_ms),
        .problem = !catalog->once && catalog->glob.root && find_problem(catalog) ? &catalog->problem
                                                                                 : NULL,
    };
}

static uint64_t bytes_read(const struct input *input)
{
    uint64_t offset = input->split ? input->split->mark.offset : 0;
    return input->content ? content_disk_offset(input->content, offset) : offset;
}

/* A source that is held back makes no listings, so it would not know what piles up. */
static void glance_at_files(struct catalog *catalog)
{
    struct glob_request request = catalog->request;
    request.watch = NULL;
    struct arena arena = {0};
    struct glob glob = {0};
    /* The next listing meets the same failure, and reports it. */
    struct error ignored;
    if (glob_expand(&request, &arena, &glob, &ignored)) {
        catalog->glanced_bytes = 0;
        for (size_t i = 0; i < glob.count; i++)
            catalog->glanced_bytes += glob.matches[i].info.size;
    }
    catalog->may_glance_ms = clock_steady_ms() + POLL_MS + (int64_t)glob.visited;
    arena_free(&arena);
}

struct source_extent catalog_measure(struct catalog *catalog)
{
    if (!catalog->has_listed)
        return (struct source_extent){0};
    struct source_extent extent = {.unit = EXTENT_BYTES};
    for (size_t i = 0; i < catalog->count; i++) {
        const struct input *input = catalog->inputs[i];
        uint64_t size = catalog->once ? input->listed_size : input->info.size;
        extent.total += size;
        if (input->is_queued)
            extent.unread += size - MIN(bytes_read(input), size);
    }
    if (!catalog->once && clock_steady_ms() >= catalog->may_glance_ms)
        glance_at_files(catalog);
    uint64_t unlisted = MAX(catalog->glanced_bytes, extent.total) - extent.total;
    extent.total += unlisted;
    extent.unread += unlisted;
    return extent;
}
