/* Finds where each record ends, in the file's own encoding, and gives it as text. A line ends at an
 * LF, a CR or a CR LF. A record is a line, or several if a quoted CSV value spans them. */
#pragma once

#include "format/choices.h"

enum reading {
    READ_OK,
    READ_EMPTY,      /* a row with nothing in it */
    READ_INCOMPLETE, /* the window ends before the record does */
    READ_BAD,        /* with a reason, which may be that memory ran out */
    READ_UNSETTLED,  /* with a reason */
};

struct record {
    size_t size;       /* in the file, with its line end */
    uint64_t lines;    /* line ends in those bytes */
    bool is_cut;       /* it is too long, and its end is not among them */
    struct slice text; /* for READ_OK: valid, without the line end, in the window or the arena */
};

/* Reads the record that starts `offset` bytes into the window. */
enum reading record_read(const struct dialect *dialect, struct window window, size_t offset,
                         struct arena *arena, struct record *record, struct error *reason);

/* Where the first line end at or after `from` starts, or the size if there is none. */
size_t record_line_end(enum encoding encoding, struct slice bytes, size_t from);

/* The size of the line end there. Zero if there is none, or if it is a CR that ends the bytes and
 * `takes_last_cr` is not set. */
size_t record_line_end_size(enum encoding encoding, struct slice bytes, size_t at,
                            bool takes_last_cr);

/* Bytes of UTF-8 or Windows-1252, without an unfinished last line. */
struct slice record_whole_lines(struct slice bytes);
