/* The inside of options and dialects, for this folder alone. */
#pragma once

#include "format/dialect.h"

/* In each of these, zero means that nothing has decided yet. The numbers are stored. */
enum encoding {
    ENCODING_OPEN, /* all was ASCII so far */
    ENCODING_UTF8,
    ENCODING_WINDOWS_1252,
    ENCODING_UTF16_LE,
    ENCODING_UTF16_BE,
    ENCODING_COUNT,
};

enum decimal_mark {
    DECIMAL_OPEN,
    DECIMAL_POINT,
    DECIMAL_COMMA,
    DECIMAL_COUNT,
};

enum date_order {
    DATE_ORDER_OPEN,
    DATE_ORDER_DMY,
    DATE_ORDER_MDY,
    DATE_ORDER_YMD,
    DATE_ORDER_COUNT,
};

struct format_options {
    enum format_kind kind;
    enum encoding encoding;
    bool is_utf16; /* in the byte order that the file shows */
    enum decimal_mark decimal;
    enum date_order date_order;
    char delimiter; /* or zero */
    bool has_header, trims;
    struct slice null_text;
};

struct dialect {
    enum format_kind kind;
    enum encoding encoding;
    enum decimal_mark decimal;
    enum date_order date_order;
    bool ends_lines_with_cr; /* so a CR need not wait for the byte after it */

    /* For CSV: */
    char delimiter;
    struct slice header; /* as UTF-8; empty if there is none */
    size_t width;        /* fields in a record, if there is no header or they outnumber its names */
};

/* The dialect with whatever the options overrule. It shares the original's header. */
struct dialect dialect_under_options(const struct dialect *dialect,
                                     const struct format_options *options);

/* A copy that owns its header, for dialect_destroy. */
MUST_CHECK struct dialect *dialect_copy(const struct dialect *dialect, struct error *error);

/* Settles what a file's first records agree on. */
MUST_CHECK bool dialect_settle_by_vote(struct dialect *dialect, const struct record_shape *shape,
                                       struct window records, struct error *error);
