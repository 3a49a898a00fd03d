#include "base/watch.h"

#include <stdlib.h>
#include <sys/inotify.h>
#include <unistd.h>

#define EVENTS                                                                                     \
    (IN_MODIFY | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF |     \
     IN_ONLYDIR | IN_EXCL_UNLINK)

struct watched_folder {
    int id;
    bool wanted;
    char *label;
};

struct watch {
    int descriptor;
    struct watched_folder *folders; /* by rising id, which is how the kernel hands them out */
    size_t count, capacity;
    size_t next_event, event_bytes;
    char events[16 * KIB];
};

struct watch *watch_create(void)
{
    struct watch *watch = calloc(1, sizeof *watch);
    if (watch)
        watch->descriptor = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    return watch;
}

void watch_destroy(struct watch *watch)
{
    if (!watch)
        return;
    if (watch->descriptor >= 0)
        close(watch->descriptor);
    for (size_t i = 0; i < watch->count; i++)
        free(watch->folders[i].label);
    free(watch->folders);
    free(watch);
}

int watch_descriptor(const struct watch *watch)
{
    return watch->descriptor;
}

static int compare_id(const void *id, const void *folder)
{
    return COMPARE(*(const int *)id, ((const struct watched_folder *)folder)->id);
}

static struct watched_folder *find_folder(const struct watch *watch, int id)
{
    if (!watch->count)
        return NULL;
    return bsearch(&id, watch->folders, watch->count, sizeof *watch->folders, compare_id);
}

static struct watched_folder *add_folder(struct watch *watch, int id)
{
    if (watch->count == watch->capacity) {
        size_t capacity = MAX(watch->capacity * 2, 4);
        struct watched_folder *folders = realloc(watch->folders, capacity * sizeof *folders);
        if (!folders)
            return NULL;
        watch->folders = folders;
        watch->capacity = capacity;
    }
    watch->folders[watch->count] = (struct watched_folder){.id = id};
    return &watch->folders[watch->count++];
}

void watch_folder(struct watch *watch, const char *path, const char *label)
{
    int id = inotify_add_watch(watch->descriptor, path, EVENTS);
    if (id < 0)
        return;
    struct watched_folder *folder = find_folder(watch, id);
    if (!folder && !(folder = add_folder(watch, id)))
        return;
    free(folder->label);
    folder->label = strdup(label);
    folder->wanted = true;
}

void watch_sweep(struct watch *watch)
{
    size_t kept = 0;
    for (size_t i = 0; i < watch->count; i++) {
        struct watched_folder folder = watch->folders[i];
        if (folder.wanted) {
            folder.wanted = false;
            watch->folders[kept++] = folder;
        } else {
            /* This fails only if the kernel has dropped the watch already. */
            (void)inotify_rm_watch(watch->descriptor, folder.id);
            free(folder.label);
        }
    }
    watch->count = kept;
}

bool watch_next(struct watch *watch, struct notice *notice)
{
    if (watch->next_event == watch->event_bytes) {
        ssize_t got = read(watch->descriptor, watch->events, sizeof watch->events);
        if (got <= 0)
            return false;
        watch->next_event = 0;
        watch->event_bytes = (size_t)got;
    }
    struct inotify_event event;
    memcpy(&event, watch->events + watch->next_event, sizeof event);
    const char *name = watch->events + watch->next_event + sizeof event;
    watch->next_event += sizeof event + event.len;

    const struct watched_folder *folder = find_folder(watch, event.wd);
    if (!folder || !folder->label || !event.len || (event.mask & IN_ISDIR))
        *notice = (struct notice){.kind = NOTICE_UNKNOWN};
    else
        *notice = (struct notice){event.mask & IN_MODIFY ? NOTICE_WRITTEN : NOTICE_FILE,
                                  folder->label, name};
    return true;
}
