#include "store/manifest.h"

#include "store/envelope.h"

#include <stdlib.h>

#define PREFIX "MANIFEST-"

struct path manifest_path(const char *folder)
{
    struct path path = path_of("%s/CURRENT", folder);
    struct buffer name = {0};
    struct error unreadable;
    if (file_read_all(path.text, KIB, &name, &unreadable) && name.size > 1 &&
        name.data[name.size - 1] == '\n')
        path = path_of("%s/%s", folder, excerpt_of((struct slice){name.data, name.size - 1}).text);
    buffer_free(&name);
    return path;
}

/* Of a manifest's name; 0 for any other. */
static uint64_t number_of(const char *name)
{
    if (!slice_starts_with(slice_of(name), slice_of(PREFIX)))
        return 0;
    const char *digits = name + strlen(PREFIX);
    return digits[strspn(digits, "0123456789")] ? 0 : strtoull(digits, NULL, 10);
}

/* Gives the number that CURRENT names, or 0, and whether that manifest is there. */
static bool find_named(const char *folder, uint64_t *number, bool *is_there, struct error *error)
{
    struct path path = manifest_path(folder);
    struct file_info info;
    TRY(path_describe(path.text, &info, error));
    *number = number_of(strrchr(path.text, '/') + 1);
    *is_there = *number && info.kind != FILE_MISSING;
    return true;
}

static bool switch_back(const char *folder, uint64_t named, const struct name_list *list,
                        struct error *error)
{
    struct path current = path_of("%s/CURRENT", folder);
    const char *newest = "";
    for (size_t i = 0; i < list->count; i++)
        newest = number_of(list->names[i]) > number_of(newest) ? list->names[i] : newest;
    if (!*newest)
        return named > 1 || path_remove(current.text, error);
    return number_of(newest) > named ||
           file_replace(current.text, slice_of(path_of("%s\n", newest).text), error);
}

bool manifest_undo_half_switch(const char *folder, struct error *error)
{
    uint64_t named;
    bool is_there;
    TRY(find_named(folder, &named, &is_there, error));
    if (!named || is_there)
        return true;
    struct arena arena = {0};
    struct name_list list;
    bool ok = folder_list(folder, &arena, &list, error) && switch_back(folder, named, &list, error);
    arena_free(&arena);
    return ok;
}

bool manifest_remove_others(const char *folder, struct error *error)
{
    uint64_t named;
    bool is_there;
    TRY(find_named(folder, &named, &is_there, error) &&
        (is_there || FAIL_DAMAGED(error, folder, "its manifest is missing")));
    struct arena arena = {0};
    struct name_list list;
    /* Until it is synced, a power cut can bring back a CURRENT that named another. */
    bool ok = folder_sync(folder, error) && folder_list(folder, &arena, &list, error);
    for (size_t i = 0; ok && i < list.count; i++) {
        uint64_t number = number_of(list.names[i]);
        if (number && number != named)
            ok = path_remove(path_of("%s/%s", folder, list.names[i]).text, error) &&
                 folder_sync(folder, error);
    }
    arena_free(&arena);
    return ok;
}
