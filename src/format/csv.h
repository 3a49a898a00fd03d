/* The syntax of one CSV record: RFC 4180, with blanks allowed around quotes, and a quote inside an
 * unquoted value standing for itself. */
#pragma once

#include "format/bytes.h"
#include "format/field.h"

/* Walks a record's fields. Even an empty record has one. */
struct csv_fields {
    struct slice rest;
    char delimiter;
    bool is_done;
};

static inline struct csv_fields csv_fields_of(struct slice record, char delimiter)
{
    return (struct csv_fields){record, delimiter, false};
}

/* Call it only until `is_done`. Fails on a quote that is not closed properly. */
MUST_CHECK bool csv_next_field(struct csv_fields *fields, struct field *field, struct error *error);

/* Writes a quoted field's text with each doubled quote made single, and returns the size. */
size_t csv_unescape(struct slice text, char *to);

static inline bool csv_is_padding(int byte, char delimiter)
{
    return ascii_is_blank(byte) && byte != delimiter;
}

/* Whether it has nothing but delimiters and blanks. */
bool csv_is_empty_row(struct slice record, char delimiter);

/* Whether it is a spreadsheet's sum line: "Total", then only numbers and gaps, and some of each. */
bool csv_is_totals_row(struct slice record, char delimiter);

/* Counts a record's fields, in all and up to the last that is not blank. */
struct csv_count {
    size_t fields, used, filled;
};
MUST_CHECK bool csv_count_fields(struct slice record, char delimiter, struct csv_count *count,
                                 struct error *error);
