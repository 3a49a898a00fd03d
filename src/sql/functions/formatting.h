/* Templates such as 'YYYY-MM-DD' and '9,999.99', for to_char, to_timestamp, to_date and to_number.
 * A template is cut into items once, and a call keeps the items of the last one it saw. */
#pragma once

#include "sql/function.h"

/* Every item takes memory, so this bounds what one row can ask for. */
#define TEMPLATE_MAX_BYTES (16 * KIB)

/* The pattern of an item that is plain text, in both kinds of template. */
#define PATTERN_LITERAL 0

enum letter_case {
    CASE_UPPER,
    CASE_LOWER,
    CASE_CAPITALIZED,
};

struct template_keyword {
    const char *name; /* in upper case */
    int pattern;      /* an enum time_pattern or an enum number_pattern */
    int digits;       /* of a number in a time template; 0 for a word */
};

struct template_item {
    int pattern, digits;
    struct slice text; /* the keyword as it was written, or one literal character */
    enum letter_case letter_case;
    bool is_quoted;
    /* The modifiers of time templates: FM or TM, and TH or th. */
    bool is_compact, is_translated, is_ordinal;
    enum letter_case ordinal_case;
};

enum time_pattern {
    TIME_EXACT = PATTERN_LITERAL + 1, /* FX */
    /* The clock */
    TIME_HOUR_12,
    TIME_HOUR_24,
    TIME_MINUTE,
    TIME_SECOND,
    TIME_MILLISECOND,
    TIME_MICROSECOND,
    TIME_FRACTION,
    TIME_SECOND_OF_DAY,
    TIME_MERIDIEM,
    /* The Gregorian calendar */
    TIME_YEAR,
    TIME_YEAR_WITH_COMMA,
    TIME_MONTH,
    TIME_MONTH_NAME,
    TIME_MONTH_SHORT,
    TIME_MONTH_ROMAN,
    TIME_WEEK_OF_YEAR,
    TIME_WEEK_OF_MONTH,
    TIME_DAY_OF_YEAR,
    TIME_DAY,
    TIME_WEEKDAY,
    /* The ISO week calendar */
    TIME_ISO_YEAR,
    TIME_ISO_WEEK,
    TIME_ISO_DAY_OF_YEAR,
    TIME_ISO_WEEKDAY,
    /* Either calendar */
    TIME_ERA,
    TIME_CENTURY,
    TIME_QUARTER,
    TIME_JULIAN,
    TIME_WEEKDAY_NAME,
    TIME_WEEKDAY_SHORT,
    /* The zone */
    TIME_ZONE_NAME,
    TIME_ZONE_OFFSET,
    TIME_ZONE_HOUR,
    TIME_ZONE_MINUTE,
    TIME_PATTERN_COUNT,
};

enum number_pattern {
    NUMBER_DIGIT = PATTERN_LITERAL + 1, /* 9 */
    NUMBER_ZERO,                        /* 0 */
    NUMBER_POINT,                       /* . D */
    NUMBER_GROUP,                       /* , G */
    NUMBER_CURRENCY,                    /* L */
    NUMBER_SIGN,                        /* S, which moves up to the digits */
    NUMBER_MINUS,                       /* MI */
    NUMBER_PLUS,                        /* PL */
    NUMBER_PLUS_OR_MINUS,               /* SG */
    NUMBER_BRACKETS,                    /* PR */
    NUMBER_COMPACT,                     /* FM */
    NUMBER_ORDINAL,                     /* TH */
    NUMBER_ROMAN,                       /* RN */
    NUMBER_SHIFT,                       /* V */
    NUMBER_EXPONENT,                    /* EEEE */
    NUMBER_IGNORED,                     /* B C SP */
    NUMBER_PATTERN_COUNT,
};

/* What a number template says as a whole. */
struct number_layout {
    bool has[NUMBER_PATTERN_COUNT];
    int whole_digits, fraction_digits, shift_digits;
    int first_zero;         /* from this digit on, leading zeros are written; or INT_MAX */
    int zeros_end;          /* the digits up to the last 0 */
    int digits_before_sign; /* the whole digits in front of an S, or -1 if it follows the point */
};

struct format_template {
    struct slice source;
    struct template_item *items;
    size_t count;
    struct number_layout number;
    struct buffer scratch, out; /* for one row; they come empty */
    struct arena arena;
};

/* NULL on error. */
MUST_CHECK struct format_template *template_for_time(struct call *call, struct slice source);
MUST_CHECK struct format_template *template_for_number(struct call *call, struct slice source);
MUST_CHECK bool number_layout_of(const struct template_item *items, size_t count,
                                 struct number_layout *layout, struct error *error);

/* Makes `out` the result. */
MUST_CHECK bool template_finish(struct call *call, struct format_template *format,
                                struct value *result);

/* The text is in ASCII, and already capitalized if it can be asked for that way. */
void template_put_word(struct buffer *out, struct slice word, enum letter_case letter_case);
/* The "st" of 1st, for the digits given. */
void template_put_ordinal(struct buffer *out, struct slice digits, enum letter_case letter_case);
/* Steps over one UTF-8 character, and returns it. */
struct slice template_scan_character(struct reader *text);

extern const char *const template_roman_months[12];

typedef bool formatting_function(struct call *call, const struct value *arguments,
                                 struct value *result);
formatting_function formatting_write_time, formatting_read_time;
formatting_function formatting_write_number, formatting_read_number;
