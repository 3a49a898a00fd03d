#include "base/failpoint.h"

#include "base/clock.h"
#include "base/file.h"

#include <signal.h>
#include <stdlib.h>

/* Gives how many times the failpoint was reached before. */
static bool report(const char *path, uint64_t *count, struct error *error)
{
    struct path reached = path_of("%s.reached", path);
    struct file file;
    struct file_info info = {0};
    bool ok = file_open(&file, reached.text, FILE_ENSURE, error) &&
              file_describe(&file, &info, error) &&
              file_write_at(&file, info.size, slice_of("."), error);
    file_close(&file);
    *count = info.size;
    return ok;
}

static bool act(const char *name, const char *path, const char *order, struct error *error)
{
    uint64_t count;
    TRY(report(path, &count, error));
    if (count < strtoull(order + strcspn(order, " "), NULL, 10))
        return true;
    if (slice_starts_with(slice_of(order), slice_of("kill")))
        raise(SIGKILL);
    if (slice_starts_with(slice_of(order), slice_of("fail")))
        return FAIL(error, ERROR_IO, "the failpoint %s was reached", name);
    for (struct file_info info = {.kind = FILE_REGULAR}; info.kind != FILE_MISSING;
         clock_sleep_ms(2))
        TRY(path_describe(path, &info, error));
    return true;
}

bool failpoint(const char *name, struct error *error)
{
    const char *folder = getenv("PAWL_FAILPOINTS");
    if (!folder)
        return true;
    struct path path = path_of("%s/%s", folder, name);
    struct buffer order = {0};
    struct error unarmed;
    bool is_armed = file_read_all(path.text, KIB, &order, &unarmed) && buffer_string(&order);
    bool ok = !is_armed || act(name, path.text, order.data, error);
    buffer_free(&order);
    return ok;
}
