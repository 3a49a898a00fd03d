#include "base/clock.h"
#include "engine/internal.h"

#include <inttypes.h>

bool request_write(const char *directory, const struct request_type *type, struct slice body,
                   struct error *error)
{
    uint64_t name;
    TRY(clock_random(&name, error));
    struct path folder = path_of("%s/%s", directory, type->folder);
    struct path path = path_of("%s/%016" PRIx64, folder.text, name);
    struct buffer request = {0};
    envelope_begin(&type->format, &request);
    buffer_put_slice(&request, body);
    bool ok = envelope_seal(&request, error) && folder_ensure(folder.text, error) &&
              file_replace(path.text, buffer_slice(&request), error);
    buffer_free(&request);
    return ok;
}

/* A name with a dot is that of a request which is still being written. */
static bool list_requests(const char *folder, struct arena *arena, struct name_list *list,
                          struct error *error)
{
    struct file_info info;
    *list = (struct name_list){0};
    TRY(path_describe(folder, &info, error) &&
        (info.kind == FILE_MISSING || folder_list(folder, arena, list, error)));
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (!strchr(list->names[i], '.'))
            list->names[kept++] = list->names[i];
    }
    list->count = kept;
    return true;
}

bool requests_verify(const char *directory, const struct request_type *type, struct error *error)
{
    struct path folder = path_of("%s/%s", directory, type->folder);
    struct arena arena = {0};
    struct name_list list;
    bool ok = list_requests(folder.text, &arena, &list, error);
    for (size_t i = 0; ok && i < list.count; i++) {
        struct buffer bytes = {0};
        struct reader body;
        ok = directory_read_note(path_of("%s/%s", folder.text, list.names[i]).text, &type->format,
                                 &bytes, &body, error);
        buffer_free(&bytes);
    }
    arena_free(&arena);
    return ok;
}

static bool take(struct engine *engine, const struct request_type *type, struct requests *requests,
                 struct path path, struct error *error)
{
    struct buffer bytes = {0};
    struct reader body;
    bool must_wait = false;
    bool ok = directory_read_note(path.text, &type->format, &bytes, &body, error) &&
              (!bytes.size || type->act(engine, &body, &must_wait, error));
    if (ok && !must_wait) {
        requests->taken = path;
        requests->taken_capture = checkpoint_request(engine);
    }
    buffer_free(&bytes);
    return ok;
}

void requests_retire(struct engine *engine, struct requests *requests)
{
    struct error *failure = &requests->problem.error;
    if (!requests->taken_capture || engine->lobby.committed_capture < requests->taken_capture ||
        (failure->kind != ERROR_NONE && clock_steady_ms() < requests->due_ms))
        return;
    struct error error;
    if (path_remove(requests->taken.text, &error) &&
        folder_sync(path_parent(requests->taken.text).text, &error)) {
        requests->taken_capture = 0;
        failure->kind = ERROR_NONE;
    } else {
        problem_raise(&requests->problem, &error);
        requests->due_ms = clock_steady_ms() + OUTSIDE_POLL_MS;
    }
}

bool requests_poll(struct engine *engine, const struct request_type *type,
                   struct requests *requests, struct error *error)
{
    if (requests->taken_capture || (!requests->is_pending && clock_steady_ms() < requests->due_ms))
        return true;
    requests->due_ms = clock_steady_ms() + OUTSIDE_POLL_MS;
    requests->is_pending = false;
    struct path folder = path_of("%s/%s", engine->directory, type->folder);
    struct arena arena = {0};
    struct name_list list;
    bool ok = list_requests(folder.text, &arena, &list, error);
    for (size_t i = 0; ok && i < list.count && !requests->taken_capture; i++) {
        requests->is_pending = true;
        ok = take(engine, type, requests, path_of("%s/%s", folder.text, list.names[i]), error);
    }
    arena_free(&arena);
    return ok;
}
