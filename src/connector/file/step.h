/* One step's input. It covers a stretch of each of a few files, cut into pieces; a lane reads some
 * pieces in a row. step_begin lays them out (layout.c), the lanes read them (lane.c), and step_end
 * keeps what joins up and moves the splits (commit.c). */
#pragma once

#include "base/thread.h"
#include "connector/file/catalog.h"
#include "connector/file/options.h"
#include "format/decoder.h"

/* This bounds the descriptors. */
#define STEP_MAX_FILES 32

struct stretch {
    struct input *input;
    uint64_t start, limit; /* it has the records that start in this range */
    uint64_t lines;        /* line ends before the start */
    uint64_t end;          /* of the bytes that lanes may look at */
    bool sees_all;         /* the file has no more than that for now */
    bool is_last;          /* nor will this run read more */
    bool line_grew;        /* it starts inside a line that was taken for a whole record */
    size_t first_lane;

    /* What step_end found; `last_piece` is NULL if none was kept. */
    const struct piece *last_piece;
    uint64_t records; /* with the rejected */
    struct mark mark;
    struct sighting seen;
    bool has_open_line;
};

enum piece_state {
    PIECE_OPEN,
    PIECE_DONE,       /* it reached its limit */
    PIECE_STARVED,    /* the file has no further whole record */
    PIECE_SHRANK,     /* the file has fewer bytes than it had */
    PIECE_STOPPED,    /* the next record stops the run, for the lane's `stop` reason */
    PIECE_UNSETTLED,  /* the next record is ambiguous, for that reason */
    PIECE_UNREADABLE, /* the file does not fit the table, for that reason */
    PIECE_LONG,       /* the next record is beyond the input's reach */
    PIECE_OVERSIZE,   /* the next record is to be skipped, and its end is out of sight */
    PIECE_GROWN,      /* see `line_grew` */
};

struct piece {
    struct stretch *stretch;
    /* The start is a guess unless it is the stretch's: a line end there may be inside quotes. */
    uint64_t start, limit;
    enum piece_state state;
    uint64_t position;
    uint64_t lines;      /* line ends from the start to the position */
    uint64_t first_line; /* line ends before the start; a guess too, made only for `_line` */
    uint64_t records, rejected;
};

struct lane_reject {
    const struct piece *piece;
    uint64_t line; /* line ends between the piece's start and the record */
    const char *reason;
    struct slice record;
};

struct lane {
    _Alignas(64) struct step *step; /* no two lanes share a cache line */
    struct piece *pieces;
    size_t piece_count, current;

    struct decoder *decoder;
    uint64_t dialect_serial;
    struct buffer buffer;
    struct slice unread; /* the bytes at hand from the current piece's position on */

    /* The last batch, and where its window started. */
    struct decoded decoded;
    const char *batch_bytes;
    uint64_t batch_position, batch_lines;
    struct value *file_values, *line_values;

    struct arena arena; /* for one step's rejects */
    struct lane_reject *rejects;
    size_t reject_count;
    struct error stop;

    /* The line ends in its last piece, counted by the first lane that asks. */
    struct monitor counting;
    bool is_counted;
    uint64_t counted_lines;
};

struct step {
    struct catalog *catalog;
    const struct file_options *options;
    bool skip_bad_records;
    uint64_t last_dialect_serial;

    struct stretch stretches[STEP_MAX_FILES];
    size_t stretch_count;
    struct piece *pieces;
    struct lane *lanes;
    size_t lane_count, used_lanes;

    struct buffer scratch;
    struct arena arena; /* for the outcome */
};

/* Free the step even if this fails. */
MUST_CHECK bool step_init(struct step *step, struct catalog *catalog,
                          const struct file_options *options, const struct source_config *config,
                          struct error *error);
void step_free(struct step *step);

/* Lays out what the queue has. `used_lanes` is 0 if that is nothing. */
MUST_CHECK bool step_begin(struct step *step, size_t lane_bytes, struct error *error);
MUST_CHECK bool step_end(struct step *step, struct source_outcome *outcome, struct error *error);

static inline bool piece_is_complete(const struct piece *piece)
{
    return piece->state == PIECE_DONE || piece->state == PIECE_STARVED;
}

/* The piece at which a lane has ended. */
static inline struct piece *lane_last_piece(const struct lane *lane)
{
    return &lane->pieces[lane->current];
}

MUST_CHECK bool lane_read(struct lane *lane, struct batch *batch, struct error *error);
MUST_CHECK bool lane_reject_row(struct lane *lane, size_t row, const char *reason,
                                struct error *error);
/* Keeps a reject for the record that starts `line` line ends into the lane's current piece. */
MUST_CHECK bool lane_keep_reject(struct lane *lane, uint64_t line, const char *reason,
                                 struct slice record, struct error *error);
/* Makes sure that the lane's decoder is for its current piece. */
MUST_CHECK bool lane_prepare_decoder(struct lane *lane, struct error *error);
