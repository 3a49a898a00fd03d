/* How one file is written: its encoding, separators, header, and spelling of numbers and dates.
 * The user's options say some of it, the first bytes show more, and the rest stays open until a
 * value depends on it. What is settled never changes, unless an option says otherwise. */
#pragma once

#include "value/value.h"

enum format_kind {
    FORMAT_UNKNOWN,
    FORMAT_JSON,
    FORMAT_CSV
};

/* The options `format`, `delimiter`, `header`, `encoding`, `date_order`, `decimal`, `null` and
 * `trim`. */
struct format_options;
struct dialect;

bool format_has_option(const char *name);
/* Checks those options, and passes over any others. The result is in the arena. */
MUST_CHECK struct format_options *format_options_read(struct option_list options,
                                                      struct arena *arena, struct error *error);

/* What to read from each record. All of it outlives the dialects and decoders made from it. */
struct record_shape {
    const struct format_options *options;
    struct schema schema;
    const bool *in_file; /* by column: false for those that are generated or filled otherwise */
    const bool *needed;  /* by column: which of those in the file to decode */
};

/* Some of a file's bytes, after decompression and in its own encoding. */
struct window {
    struct slice bytes; /* with WINDOW_PADDING readable bytes after them */
    bool is_last;       /* the input ends here, so a last line needs no line end */
};

#define WINDOW_PADDING ((size_t)128)
#define RECORD_MAX_BYTES (64 * MIB)
/* Room for the longest record and its line end. */
#define WINDOW_MAX_BYTES (RECORD_MAX_BYTES + 4)
/* How much detection likes to see. */
#define DIALECT_SAMPLE_BYTES MIB

/* Where the records start: after any byte-order mark, title and header. */
struct preamble {
    uint64_t bytes, lines;
};

/* Looks at a file's first DIALECT_SAMPLE_BYTES, or all there is so far. Leaves *dialect NULL if it
 * takes more bytes to tell, or the file has no records. The name gives the default format, and
 * starts each error. */
MUST_CHECK bool dialect_detect(const struct record_shape *shape, const char *file_name,
                               struct window start, struct dialect **dialect,
                               struct preamble *preamble, struct error *error);

/* After DECODE_UNSETTLED: looks through the records from that one on for evidence of what is open.
 * Returns with *settled true as soon as it has settled something; a new decoder may then find the
 * record unsettled in another way, twice at most. If not, the caller passes the following windows,
 * each starting *consumed bytes on, as far as it cares to look. */
MUST_CHECK bool dialect_settle(struct dialect *dialect, const struct record_shape *shape,
                               struct window ahead, size_t *consumed, bool *settled,
                               struct error *error);

/* The saved form has its own version, and holds nothing of the shape, which may be edited. */
void dialect_save(const struct dialect *dialect, struct buffer *out);
MUST_CHECK struct dialect *dialect_load(struct slice saved, struct error *error);
void dialect_destroy(struct dialect *dialect);

/* The offset just past the first line end in bytes that start `file_offset` into the file, or
 * SIZE_MAX. That is most likely where a record starts, but the line end may be inside quotes. A CR
 * that ends the bytes may be half of a CR LF, and is not taken. */
size_t dialect_find_line(const struct dialect *dialect, struct slice bytes, uint64_t file_offset);
