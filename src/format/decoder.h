/* Turns JSON Lines or CSV into batches. One thread at a time; decoders may share a dialect. */
#pragma once

#include "format/dialect.h"
#include "value/batch.h"

struct decoder;

enum decode_stop {
    DECODE_FULL,       /* the batch is full, or `start_limit` is reached */
    DECODE_NEEDS_MORE, /* no whole record is left in the window */
    DECODE_BAD_RECORD, /* the next record cannot be read */
    DECODE_UNSETTLED,  /* the next record is ambiguous, unless dialect_settle finds evidence */
};

/* A record's place, counted from the start of the window. */
struct record_place {
    size_t offset, size; /* with its line end */
    uint64_t line;       /* the line ends before it */
};

struct decoded {
    /* The needed columns, with all rows selected. The array has a slot for every column, and the
     * caller may fill the others. All is valid until the next call or the window goes. */
    struct batch batch;
    size_t consumed; /* bytes of those rows, and of the empty rows among them */
    uint64_t lines;  /* line ends in those bytes */
    enum decode_stop stop;
    /* For a bad or unsettled record, which starts at `consumed`: */
    struct record_place bad;
    uint64_t bad_lines;  /* line ends in it: more than one if a quoted value spans lines */
    struct error reason; /* names the column and the value, not the file or line */
    /* It is over RECORD_MAX_BYTES and goes on past `bad.size`. To skip it, skip from there to the
     * next line end, with dialect_find_line. */
    bool bad_is_cut;
};

/* Fails if the file lacks a needed column. Make a new one after the dialect has settled more. */
MUST_CHECK struct decoder *decoder_create(const struct record_shape *shape,
                                          const struct dialect *dialect, struct error *error);
void decoder_destroy(struct decoder *decoder);

/* Makes it decode as on a CPU without AVX2: record by record, with the same results. */
void decoder_use_scalar_twin(struct decoder *decoder);

/* Decodes the records that start in the window's first `start_limit` bytes, up to a batch. The
 * window starts at a record and is not changed. A window of WINDOW_MAX_BYTES always gets past its
 * first record or refuses it. Returns false only when memory runs out. */
MUST_CHECK bool decoder_run(struct decoder *decoder, struct window window, size_t start_limit,
                            struct decoded *decoded, struct error *error);

/* Where a row of the last batch came from. */
struct record_place decoder_place(const struct decoder *decoder, size_t row);

/* Appends a record's bytes as valid text without the line end, for pawl_rejects. */
void decoder_record_text(const struct decoder *decoder, struct slice record, struct buffer *out);
