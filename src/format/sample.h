/* The start of a file, as detection and inference look at it. */
#pragma once

#include "format/record.h"

/* How many records may stand above a header, and how many show a file's usual width. */
#define SAMPLE_HEAD_RECORDS ((size_t)100)

struct sample {
    struct window window;
    struct dialect dialect;   /* its delimiter is zero, unless an option or a sep= line gave it */
    struct preamble preamble; /* the byte-order mark and the sep= line */
    const char *delimiters;   /* those to try, the likeliest first */
};

/* Finds the format, encoding and line ends. Leaves the format unknown if there is too little. */
MUST_CHECK bool sample_open(struct sample *sample, const struct format_options *options,
                            const char *file_name, struct window start, struct arena *arena,
                            struct error *error);

/* Walks the records, and passes over those that are empty or not text. */
struct sample_cursor {
    struct window window;
    struct dialect dialect;
    struct preamble passed; /* up to the end of the last record */
    struct slice text;      /* of the last record; in the window or the arena */
    bool has_bad_record;    /* among those passed over */
    struct error error;     /* why */
};

struct sample_cursor sample_walk(const struct sample *sample, char delimiter);
bool sample_next(struct sample_cursor *cursor, struct arena *arena);

/* The commonest number of fields in the cursor's next records, or zero if there are none. */
size_t sample_usual_width(struct sample_cursor cursor, struct arena *arena, size_t *records);
