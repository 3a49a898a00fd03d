/* Guesses a file's columns, for `pawl init`. */
#pragma once

#include "format/dialect.h"

struct inferred {
    struct schema schema;
    const char **obstacles;     /* for each column, what guess_obstacle gives */
    struct option_list options; /* those that the file needs in order to be read, such as `null` */
};

/* Looks at the start of a file; the more of it, the better. The result is in the arena. */
MUST_CHECK bool format_infer(const char *file_name, struct window start, struct arena *arena,
                             struct inferred *inferred, struct error *error);
