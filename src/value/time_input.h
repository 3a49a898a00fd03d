/* The general readers behind datetime_parse. Text is first cut into tokens, by their look alone;
 * then each token gets a meaning from the ones around it. */
#pragma once

#include "value/calendar.h"
#include "value/time_scan.h"
#include "value/value.h"
#include "value/zone.h"

#define TIME_MAX_TOKENS 25
#define OFFSET_MAX_HOURS 15

enum time_token_kind {
    TIME_TOKEN_NUMBER,   /* 20260131, 1.5 */
    TIME_TOKEN_CLOCK,    /* 12:30:00.5 */
    TIME_TOKEN_COMPOUND, /* 2026-01-31, 31-Jan-2026, Europe/Paris */
    TIME_TOKEN_SIGNED,   /* +05:30, -1.5 */
    TIME_TOKEN_WORD,     /* January, -infinity */
};

struct time_token {
    enum time_token_kind kind;
    int sign;          /* 1 or -1 if one was written, else 0 */
    struct slice text; /* without the sign */
};

struct time_tokens {
    struct time_token items[TIME_MAX_TOKENS];
    size_t count;
};

/* False if the text cannot be a date or an interval. */
MUST_CHECK bool time_tokenize(struct slice text, struct time_tokens *tokens);

enum time_word_kind {
    WORD_UNKNOWN,
    WORD_MONTH,    /* 1 to 12 */
    WORD_WEEKDAY,  /* ignored, even if wrong */
    WORD_MERIDIEM, /* the hours to add */
    WORD_ERA,      /* 1 for BC */
    WORD_SPECIAL,  /* 1 for infinity, 0 for epoch */
    WORD_RELATIVE, /* depends on the clock */
    WORD_MIDNIGHT,
    WORD_DAYLIGHT,
    WORD_BEFORE_CLOCK,
    WORD_BEFORE_JULIAN,
    WORD_UNIT_LETTER, /* as in 1h30m */
    WORD_NOISE,
};

struct time_word {
    enum time_word_kind kind;
    int value;
};

struct time_word time_word_find(struct slice text);

enum time_verdict {
    TIME_GOOD,
    TIME_BAD_SYNTAX,
    TIME_BAD_FIELD,  /* a number is out of range */
    TIME_BAD_OFFSET, /* so is a zone's */
    TIME_REPORTED,   /* the error has been filled */
};

/* TRY, for functions that return a verdict. */
#define TRY_TIME(call)                                                                             \
    do {                                                                                           \
        enum time_verdict verdict_ = (call);                                                       \
        if (verdict_ != TIME_GOOD)                                                                 \
            return verdict_;                                                                       \
    } while (0)

/* h:m, h:m:s.f or m:s.f. With `pair_is_minutes`, the first of those is m:s. */
enum time_verdict time_read_clock(struct slice text, bool pair_is_minutes, struct clock_time *time);
/* What follows the sign of an offset from UTC: h, hhmm, h:m or h:m:s. */
enum time_verdict time_read_offset(struct slice text, int sign, int *seconds_east);

/* A date, timestamp or timestamptz. */
MUST_CHECK bool moment_read(struct slice text, enum type_id type, struct zone_cache *zones,
                            int64_t *moment, struct error *error);
MUST_CHECK bool interval_read(struct slice text, struct type type, struct interval *interval,
                              struct error *error);
