#include "base/glob.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>

struct walk {
    struct glob *glob;
    struct watch *watch;
    struct file_info excluded;
    struct arena *arena;
    struct error *error;
};

/* A chain from a folder up to the base. Links can lead in a circle, and this shows when they do. */
struct trail {
    const char *name; /* under the base: empty, or ending in "/" */
    struct file_info info;
    const struct trail *parent;
};

static bool has_wildcard(struct slice part)
{
    return memchr(part.data, '*', part.size) || memchr(part.data, '?', part.size) ||
           memchr(part.data, '[', part.size);
}

static struct slice first_part(const char *pattern)
{
    return (struct slice){pattern, strcspn(pattern, "/")};
}

static const char *after_part(struct slice part)
{
    return part.data + part.size + strspn(part.data + part.size, "/");
}

static bool part_matches(const char *part, const char *name)
{
    if (name[strlen(name) - 1] == '~' && !strchr(part, '~'))
        return false;
    return fnmatch(part, name, FNM_PERIOD | FNM_NOESCAPE) == 0;
}

static bool may_enter(const struct walk *walk, const struct trail *trail, struct file_info folder)
{
    for (; trail; trail = trail->parent) {
        if (file_info_same_file(trail->info, folder))
            return false;
    }
    return !file_info_same_file(walk->excluded, folder);
}

static bool add_match(struct walk *walk, const char *folder, const char *name,
                      struct file_info info)
{
    struct glob *glob = walk->glob;
    const char *whole = arena_printf(walk->arena, "%s%s", folder, name);
    glob->matches = arena_extend(walk->arena, glob->matches, glob->count, sizeof *glob->matches);
    if (!whole || !glob->matches)
        return FAIL_MEMORY(walk->error);
    glob->matches[glob->count++] = (struct glob_match){whole, info};
    return true;
}

static bool describe(struct walk *walk, const char *folder, const char *name,
                     struct file_info *info)
{
    struct path path = path_of("%s%s%s", walk->glob->root, folder, name);
    return path_describe(path.text, info, walk->error);
}

static bool list_folder(struct walk *walk, const char *folder, struct name_list *list)
{
    struct path path = path_of("%s%s", walk->glob->root, folder);
    if (walk->watch)
        watch_folder(walk->watch, path.text, folder);
    if (folder_list(path.text, walk->arena, list, walk->error))
        return true;
    *list = (struct name_list){0};
    return walk->error->system_code == ENOENT || walk->error->system_code == ENOTDIR;
}

/* Recursion is bounded by the longest path that the system takes. */
static bool walk_folder(struct walk *walk, const struct trail *trail, const char *pattern)
{
    struct slice part = first_part(pattern);
    const char *rest = after_part(part);
    bool is_deep = slice_equal(part, slice_of("**"));
    if (is_deep)
        TRY(walk_folder(walk, trail, *rest ? rest : "*"));

    const char *wanted = arena_copy(walk->arena, part);
    if (!wanted)
        return FAIL_MEMORY(walk->error);
    struct name_list list;
    TRY(list_folder(walk, trail->name, &list));
    walk->glob->visited += list.count;
    for (size_t i = 0; i < list.count; i++) {
        if (!part_matches(wanted, list.names[i]))
            continue;
        struct trail inner = {.parent = trail};
        TRY(describe(walk, trail->name, list.names[i], &inner.info));
        if (!is_deep && !*rest) {
            if (inner.info.kind == FILE_REGULAR)
                TRY(add_match(walk, trail->name, list.names[i], inner.info));
        } else if (inner.info.kind == FILE_FOLDER && may_enter(walk, trail, inner.info)) {
            if (!(inner.name = arena_printf(walk->arena, "%s%s/", trail->name, list.names[i])))
                return FAIL_MEMORY(walk->error);
            TRY(walk_folder(walk, &inner, is_deep ? pattern : rest));
        }
    }
    return true;
}

/* Moves parts from the pattern to the base for as long as they are plain folders. */
static bool split_path(const struct glob_request *request, struct walk *walk)
{
    struct glob *glob = walk->glob;
    const char *start = path_resolve(walk->arena, request->folder, ".", walk->error);
    TRY(start);
    start = request->path[0] == '/' ? "" : start;
    int start_size = *start ? (int)strlen(start) - 1 : 0; /* without the "." */

    const char *pattern = request->path + strspn(request->path, "/");
    while (*pattern) {
        struct slice part = first_part(pattern);
        int size = (int)(part.data + part.size - request->path);
        struct path path = path_of("%.*s%.*s", start_size, start, size, request->path);
        struct file_info info;
        TRY(path_describe(path.text, &info, walk->error));
        if (info.kind == FILE_MISSING && has_wildcard(part))
            break;
        if (info.kind != FILE_FOLDER && !part.data[part.size]) {
            glob->is_literal = true;
            break;
        }
        pattern = after_part(part);
    }
    int size = (int)(pattern - request->path);
    const char *slash = size && pattern[-1] != '/' ? "/" : "";
    glob->base = arena_printf(walk->arena, "%.*s%s", size, request->path, slash);
    glob->root =
        arena_printf(walk->arena, "%.*s%.*s%s", start_size, start, size, request->path, slash);
    glob->pattern = arena_copy(walk->arena, slice_of(*pattern ? pattern : "*"));
    return (glob->base && glob->root && glob->pattern) || FAIL_MEMORY(walk->error);
}

static bool find_literal(struct walk *walk)
{
    struct glob *glob = walk->glob;
    if (walk->watch)
        watch_folder(walk->watch, glob->root, "");
    struct file_info info;
    TRY(describe(walk, "", glob->pattern, &info));
    if (info.kind == FILE_OTHER) {
        error_set(walk->error, ERROR_INVALID, "%s%s is not a regular file", glob->base,
                  glob->pattern);
        return FAIL_HINT(walk->error, "a pipe or device cannot be read again after a crash; "
                                      "send its output to a file, and read that");
    }
    glob->is_missing = info.kind == FILE_MISSING;
    return info.kind != FILE_REGULAR || add_match(walk, "", glob->pattern, info);
}

static int compare_files(const void *left, const void *right)
{
    const struct glob_match *a = left, *b = right;
    int order = file_info_compare(a->info, b->info);
    return order ? order : strcmp(a->name, b->name);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct glob_match *)a)->name, ((const struct glob_match *)b)->name);
}

static void sort_without_repeats(struct glob *glob)
{
    qsort(glob->matches, glob->count, sizeof *glob->matches, compare_files);
    size_t kept = 1;
    for (size_t i = 1; i < glob->count; i++) {
        if (!file_info_same_file(glob->matches[i].info, glob->matches[kept - 1].info))
            glob->matches[kept++] = glob->matches[i];
    }
    glob->count = kept;
    qsort(glob->matches, glob->count, sizeof *glob->matches, compare_names);
}

bool glob_expand(const struct glob_request *request, struct arena *arena, struct glob *glob,
                 struct error *error)
{
    *glob = (struct glob){0};
    struct walk walk = {.glob = glob, .watch = request->watch, .arena = arena, .error = error};
    TRY(split_path(request, &walk));
    if (glob->is_literal)
        return find_literal(&walk);

    if (request->excluded)
        TRY(path_describe(request->excluded, &walk.excluded, error));
    struct trail base = {.name = ""};
    TRY(path_describe(glob->root, &base.info, error));
    glob->is_missing = base.info.kind != FILE_FOLDER;
    if (!glob->is_missing && !may_enter(&walk, NULL, base.info)) {
        error_set(error, ERROR_INVALID, "the input folder %s is the state directory", glob->root);
        return FAIL_HINT(error, "give the pipeline another --state");
    }
    TRY(glob->is_missing || walk_folder(&walk, &base, glob->pattern));
    if (glob->count)
        sort_without_repeats(glob);
    return true;
}

bool glob_could_match(const struct glob *glob, const char *file_name)
{
    if (glob->is_literal)
        return strcmp(glob->pattern, file_name) == 0;
    const char *slash = strrchr(glob->pattern, '/');
    return part_matches(slash ? slash + 1 : glob->pattern, file_name);
}
