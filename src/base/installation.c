#include "base/installation.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <unistd.h>

/* The loader has no name for the program itself. Its link still gives the folder when the file has
 * been replaced by an upgrade, which realpath would not. */
static bool find_own_folder(struct path *folder)
{
    static const char inside = 0;
    Dl_info symbol;
    struct link_map *object = NULL;
    char own[PATH_MAX] = "";
    TRY(dladdr1(&inside, &symbol, (void **)&object, RTLD_DL_LINKMAP));
    TRY(*object->l_name ? realpath(object->l_name, own) != NULL
                        : readlink("/proc/self/exe", own, sizeof own - 1) > 0 && *own == '/');
    *folder = path_parent(own);
    return true;
}

bool installation_find(const char *name, struct path *path)
{
    struct path folder;
    TRY(find_own_folder(&folder));
    *path = path_of("%s/%s", folder.text, name);
    if (access(path->text, R_OK) == 0)
        return true;
    *path = path_of("%s/../lib/pawl/%s", folder.text, name);
    return access(path->text, R_OK) == 0;
}
