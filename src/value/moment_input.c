/* Reads dates and timestamps in every spelling. Tokens are taken from left to right, and each fills
 * parts that are still open. Where only the order can tell, it is month, day, year. */
#include "value/time_input.h"

#include <math.h>

enum part {
    PART_YEAR = 1 << 0,
    PART_MONTH = 1 << 1,
    PART_DAY = 1 << 2,
    PART_CLOCK = 1 << 3,
    PART_ZONE = 1 << 4,
    PART_DAYLIGHT = 1 << 5,
    PART_WEEKDAY = 1 << 6,
    PART_MERIDIEM = 1 << 7,
    PART_ERA = 1 << 8,
    PART_SPECIAL = 1 << 9,
    PART_DATE = PART_YEAR | PART_MONTH | PART_DAY,
};

struct draft {
    unsigned parts;            /* those that are filled */
    enum time_word_kind label; /* a T or J that says what the next token is */
    struct civil_date date;
    int day_of_year; /* stands for month and day, unless it is 0 */
    bool month_is_named, year_is_short, year_is_final, is_bc;
    struct clock_time time;
    int meridiem_hours;
    int seconds_east;
    const struct zone *zone; /* used instead of the offset */
    int infinity;            /* -1 or 1; with PART_SPECIAL, 0 is the epoch */
    struct zone_cache *zones;
    struct error *error;
};

static bool has(const struct draft *draft, unsigned parts)
{
    return (draft->parts & parts) == parts;
}

/* Nothing may be said twice. */
static enum time_verdict fill(struct draft *draft, unsigned parts)
{
    bool taken = draft->parts & parts;
    draft->parts |= parts;
    return taken ? TIME_BAD_SYNTAX : TIME_GOOD;
}

static int number_at(const char *digits, size_t count)
{
    struct reader text = reader_of((struct slice){digits, count});
    int128 number = scan_digits(&text);
    return (int)MIN(number, INT32_MAX);
}

/* Digits without separators: yyyymmdd or yymmdd if a date is wanted, else hhmmss or hhmm. */
static enum time_verdict take_packed(struct draft *draft, struct slice text, bool wants_date)
{
    struct reader rest = reader_of(text);
    struct slice digits = scan_while(&rest, ascii_is_digit);
    if (scan_peek(&rest) == '.') {
        draft->time.micros = (int)rint(scan_fraction(&rest) * 1e6);
    } else if (wants_date && digits.size >= 6) {
        size_t year_size = digits.size - 4;
        draft->date = (struct civil_date){number_at(digits.data, year_size),
                                          number_at(digits.data + year_size, 2),
                                          number_at(digits.data + year_size + 2, 2)};
        draft->year_is_short = year_size == 2;
        return fill(draft, PART_DATE);
    }
    if (!reader_finished(&rest) || (digits.size != 4 && digits.size != 6))
        return TIME_BAD_SYNTAX;
    draft->time.hour = number_at(digits.data, 2);
    draft->time.minute = number_at(digits.data + 2, 2);
    draft->time.second = number_at(digits.data + 4, digits.size - 4);
    return fill(draft, PART_CLOCK);
}

static enum time_verdict take_year(struct draft *draft, int year, size_t digits)
{
    draft->date.year = year;
    draft->year_is_short = digits <= 2;
    return fill(draft, PART_YEAR);
}

static enum time_verdict take_month(struct draft *draft, int month)
{
    draft->date.month = month;
    return fill(draft, PART_MONTH);
}

static enum time_verdict take_day(struct draft *draft, int day)
{
    draft->date.day = day;
    return fill(draft, PART_DAY);
}

/* One number, which is the next open part of the date, or else the time. */
static enum time_verdict take_single(struct draft *draft, struct slice text, bool month_is_named)
{
    struct reader rest = reader_of(text);
    int128 wide = scan_digits(&rest);
    if (wide > INT32_MAX)
        return TIME_BAD_FIELD;
    if (!reader_finished(&rest))
        return TIME_BAD_SYNTAX;
    int number = (int)wide;
    bool is_long = text.size >= 3;
    switch (draft->parts & PART_DATE) {
    case 0:
        return is_long ? take_year(draft, number, text.size) : take_month(draft, number);
    case PART_YEAR:
        if (text.size != 3 || number < 1 || number > 366)
            return take_month(draft, number);
        draft->day_of_year = number;
        return fill(draft, PART_MONTH | PART_DAY);
    case PART_MONTH:
        return month_is_named && is_long ? take_year(draft, number, text.size)
                                         : take_day(draft, number);
    case PART_YEAR | PART_MONTH:
        return take_day(draft, number);
    case PART_MONTH | PART_DAY:
        return take_year(draft, number, text.size);
    case PART_DATE:
        return take_packed(draft, text, false);
    default:
        return TIME_BAD_SYNTAX;
    }
}

/* The next run of digits or of letters. Empty if only separators are left. */
static struct slice next_piece(struct reader *text)
{
    scan_while(text, is_punctuation);
    struct slice piece =
        scan_while(text, ascii_is_digit(scan_peek(text)) ? ascii_is_digit : ascii_is_letter);
    if (!reader_finished(text))
        text->next++;
    return piece;
}

/* A date in one token. A month's name counts first, wherever it stands. */
static enum time_verdict take_date(struct draft *draft, struct slice text)
{
    bool month_is_named = false;
    for (struct reader rest = reader_of(text); !reader_finished(&rest);) {
        struct slice piece = next_piece(&rest);
        if (piece.size > 0 && ascii_is_digit(piece.data[0]))
            continue;
        struct time_word word = time_word_find(piece);
        if (word.kind != WORD_MONTH)
            return TIME_BAD_SYNTAX;
        TRY_TIME(take_month(draft, word.value));
        month_is_named = true;
    }
    for (struct reader rest = reader_of(text); !reader_finished(&rest);) {
        struct slice piece = next_piece(&rest);
        if (ascii_is_digit(piece.data[0]))
            TRY_TIME(take_single(draft, piece, month_is_named));
    }
    return (draft->parts & ~(unsigned)PART_ZONE) == PART_DATE ? TIME_GOOD : TIME_BAD_SYNTAX;
}

static enum time_verdict take_offset(struct draft *draft, struct slice text, int sign)
{
    TRY_TIME(time_read_offset(text, sign, &draft->seconds_east));
    return fill(draft, PART_ZONE);
}

static enum time_verdict take_zone(struct draft *draft, struct slice name)
{
    if (!(draft->zone = zone_find(draft->zones, name, draft->error)))
        return TIME_REPORTED;
    return fill(draft, PART_ZONE);
}

static enum time_verdict take_julian(struct draft *draft, struct slice text)
{
    struct reader rest = reader_of(text);
    int128 day = scan_digits(&rest);
    if (day > INT32_MAX)
        return TIME_BAD_FIELD;
    draft->date = calendar_civil(DATE_FIRST + (int64_t)day);
    draft->year_is_final = true;
    if (scan_peek(&rest) == '.') {
        draft->time = clock_time_of((int64_t)(scan_fraction(&rest) * (double)MICROS_PER_DAY));
        TRY_TIME(fill(draft, PART_CLOCK));
    }
    return fill(draft, PART_DATE);
}

static enum time_verdict take_number(struct draft *draft, struct slice text)
{
    if (draft->label == WORD_BEFORE_JULIAN)
        return take_julian(draft, text);
    if (draft->label == WORD_BEFORE_CLOCK)
        return take_packed(draft, text, false);
    bool has_point = memchr(text.data, '.', text.size);
    bool date_is_begun = draft->parts & PART_DATE;
    if (has_point && !date_is_begun)
        return take_date(draft, text);
    if (has_point || (text.size >= 6 && !(date_is_begun && has(draft, PART_CLOCK))))
        return take_packed(draft, text, !has(draft, PART_DATE));
    return take_single(draft, text, draft->month_is_named);
}

/* A date; or, after one, a zone's name or a number with an offset, such as 123000-05. */
static enum time_verdict take_compound(struct draft *draft, struct slice text)
{
    if (!draft->label && !has(draft, PART_MONTH | PART_DAY))
        return take_date(draft, text);
    if (!draft->label && !ascii_is_digit(text.data[0]))
        return take_zone(draft, text);
    struct reader rest = reader_of(text);
    struct slice digits = scan_while(&rest, ascii_is_digit);
    if (has(draft, PART_CLOCK) || !scan_byte(&rest, '-'))
        return TIME_BAD_SYNTAX;
    TRY_TIME(take_offset(draft, scan_rest(&rest), -1));
    return draft->label == WORD_BEFORE_JULIAN ? take_julian(draft, digits)
                                              : take_packed(draft, digits, false);
}

static enum time_verdict take_clock(struct draft *draft, struct slice text)
{
    if (draft->label == WORD_BEFORE_JULIAN)
        return TIME_BAD_SYNTAX;
    TRY_TIME(time_read_clock(text, false, &draft->time));
    if (clock_time_micros(draft->time) > MICROS_PER_DAY)
        return TIME_BAD_FIELD;
    return fill(draft, PART_CLOCK);
}

static enum time_verdict take_month_name(struct draft *draft, int month)
{
    /* In "5 March", the 5 was taken for a month. */
    int earlier = draft->date.month;
    bool was_day = (draft->parts & (PART_MONTH | PART_DAY)) == PART_MONTH &&
                   !draft->month_is_named && earlier >= 1 && earlier <= 31;
    draft->month_is_named = true;
    draft->date.month = month;
    return was_day ? take_day(draft, earlier) : fill(draft, PART_MONTH);
}

static enum time_verdict take_unknown_word(struct draft *draft, struct slice text)
{
    /* A stray word is more likely a slip than a zone. */
    enum time_verdict verdict = take_zone(draft, text);
    return verdict == TIME_REPORTED && draft->error->kind == ERROR_DATA ? TIME_BAD_SYNTAX : verdict;
}

static enum time_verdict refuse_relative(struct draft *draft, struct slice text)
{
    error_set(draft->error, ERROR_DATA,
              "\"%.*s\" is not supported as a date or time: it depends on the clock, so a result "
              "would change when it is computed again after a restart",
              SLICE_ARGS(text));
    error_set_hint(draft->error, "write the date or time itself");
    return TIME_REPORTED;
}

static enum time_verdict take_word(struct draft *draft, struct time_token token)
{
    if (!token.sign && zone_abbreviation_is_fixed(token.text, &draft->seconds_east))
        return fill(draft, PART_ZONE);
    struct time_word word = time_word_find(token.text);
    if (token.sign && !(token.sign < 0 && word.kind == WORD_SPECIAL && word.value))
        return TIME_BAD_SYNTAX;
    switch (word.kind) {
    case WORD_UNKNOWN:
        return take_unknown_word(draft, token.text);
    case WORD_MONTH:
        return take_month_name(draft, word.value);
    case WORD_WEEKDAY:
        return fill(draft, PART_WEEKDAY);
    case WORD_MERIDIEM:
        draft->meridiem_hours = word.value;
        return fill(draft, PART_MERIDIEM);
    case WORD_ERA:
        draft->is_bc = word.value;
        return fill(draft, PART_ERA);
    case WORD_SPECIAL:
        draft->infinity = token.sign ? -1 : word.value;
        return fill(draft, PART_SPECIAL);
    case WORD_RELATIVE:
        return refuse_relative(draft, token.text);
    case WORD_MIDNIGHT:
        return fill(draft, PART_CLOCK | PART_ZONE);
    case WORD_DAYLIGHT:
        draft->seconds_east += 3600;
        return fill(draft, PART_DAYLIGHT);
    case WORD_BEFORE_CLOCK:
    case WORD_BEFORE_JULIAN:
        draft->label = word.kind;
        return has(draft, PART_DATE) == (word.kind == WORD_BEFORE_CLOCK) ? TIME_GOOD
                                                                         : TIME_BAD_SYNTAX;
    case WORD_NOISE:
        return TIME_GOOD;
    default:
        return TIME_BAD_SYNTAX;
    }
}

static enum time_verdict take_token(struct draft *draft, struct time_token token)
{
    switch (token.kind) {
    case TIME_TOKEN_NUMBER:
        return take_number(draft, token.text);
    case TIME_TOKEN_CLOCK:
        return take_clock(draft, token.text);
    case TIME_TOKEN_COMPOUND:
        return take_compound(draft, token.text);
    case TIME_TOKEN_SIGNED:
        return draft->label ? TIME_BAD_SYNTAX : take_offset(draft, token.text, token.sign);
    default:
        return draft->label ? TIME_BAD_SYNTAX : take_word(draft, token);
    }
}

/* Settles the century and the era, and checks the parts that are there. */
static enum time_verdict settle_date(struct draft *draft)
{
    struct civil_date *date = &draft->date;
    if (has(draft, PART_YEAR) && !draft->year_is_final) {
        if (draft->year_is_short && !draft->is_bc)
            date->year += date->year < 70 ? 2000 : 1900;
        if (date->year == 0)
            return TIME_BAD_FIELD;
        if (draft->is_bc)
            date->year = 1 - date->year;
    }
    if (draft->day_of_year)
        *date = calendar_civil(calendar_date(date->year, 1, draft->day_of_year));
    if ((has(draft, PART_MONTH) && (date->month < 1 || date->month > 12)) ||
        (has(draft, PART_DAY) && (date->day < 1 || date->day > 31)) ||
        (has(draft, PART_DATE) && !calendar_has_day(date->year, date->month, date->day)))
        return TIME_BAD_FIELD;
    return TIME_GOOD;
}

static enum time_verdict read_draft(struct draft *draft, struct slice text)
{
    struct time_tokens tokens;
    if (!time_tokenize(text, &tokens))
        return TIME_BAD_SYNTAX;
    for (size_t i = 0; i < tokens.count; i++) {
        TRY_TIME(take_token(draft, tokens.items[i]));
        if (tokens.items[i].kind != TIME_TOKEN_WORD)
            draft->label = WORD_UNKNOWN;
    }
    if (draft->label)
        return TIME_BAD_SYNTAX;
    TRY_TIME(settle_date(draft));
    if (has(draft, PART_MERIDIEM)) {
        if (draft->time.hour > 12)
            return TIME_BAD_FIELD;
        draft->time.hour = draft->time.hour % 12 + draft->meridiem_hours;
    }
    if (has(draft, PART_DAYLIGHT) && (draft->zone || !has(draft, PART_ZONE)))
        return TIME_BAD_SYNTAX;
    return has(draft, PART_DATE) || has(draft, PART_SPECIAL) ? TIME_GOOD : TIME_BAD_SYNTAX;
}

/* False if the moment is outside the type's range. */
static bool moment_of(const struct draft *draft, enum type_id type, int64_t *moment)
{
    if (has(draft, PART_SPECIAL)) {
        if (draft->infinity)
            *moment = draft->infinity < 0 ? INT64_MIN : INT64_MAX;
        else
            *moment = UNIX_TO_TIMESTAMP_MICROS / (type == TYPE_DATE ? MICROS_PER_DAY : 1);
        return true;
    }
    int64_t date = calendar_date(draft->date.year, draft->date.month, draft->date.day);
    if (type == TYPE_DATE) {
        *moment = date;
        return date_in_range(date);
    }
    int128 micros = timestamp_at(date, (int64_t)clock_time_micros(draft->time));
    if (type == TYPE_TIMESTAMPTZ && !draft->zone)
        micros -= draft->seconds_east * MICROS_PER_SECOND;
    else if (type == TYPE_TIMESTAMPTZ && micros == (int64_t)micros)
        micros = zone_to_utc(draft->zone, (int64_t)micros);
    *moment = (int64_t)micros;
    return timestamp_in_range(micros);
}

bool moment_read(struct slice text, enum type_id type, struct zone_cache *zones, int64_t *moment,
                 struct error *error)
{
    struct draft draft = {.zones = zones, .error = error};
    switch (read_draft(&draft, text)) {
    case TIME_GOOD:
        return moment_of(&draft, type, moment) ||
               FAIL(error, ERROR_DATA, "%s out of range: \"%s\"",
                    type == TYPE_DATE ? "date" : "timestamp", excerpt_of(text).text);
    case TIME_BAD_SYNTAX:
        return FAIL(error, ERROR_DATA, "invalid input syntax for type %s: \"%s\"",
                    type == TYPE_TIMESTAMP ? "timestamp" : type_name(type), excerpt_of(text).text);
    case TIME_BAD_FIELD:
        return FAIL(error, ERROR_DATA, "date/time field value out of range: \"%s\"",
                    excerpt_of(text).text);
    case TIME_BAD_OFFSET:
        return FAIL(error, ERROR_DATA, "time zone displacement out of range: \"%s\"",
                    excerpt_of(text).text);
    default:
        return false;
    }
}
