/* Reads intervals: "1 day 2 hours ago", SQL's "1-2 3 4:05:06", and ISO 8601's "P1DT2H". */
#include "value/interval.h"
#include "value/time_input.h"

#include <math.h>

/* The sums so far. Years stay apart from months until the end, since each has its own limit. */
struct tally {
    int32_t years, months, days;
    int64_t micros;
};

/* A whole number and a fraction of the same sign. */
struct amount {
    int64_t whole;
    double fraction;
};

/* These return false on overflow. */

static bool add_whole(int32_t *sum, int64_t count, int scale)
{
    int32_t product;
    return !__builtin_mul_overflow(count, scale, &product) &&
           !__builtin_add_overflow(*sum, product, sum);
}

static bool add_micros(struct tally *tally, struct amount amount, int64_t scale)
{
    double exact = amount.fraction * (double)scale;
    double rest = exact - trunc(exact);
    int64_t rounded = (int64_t)exact + (rest > 0.5) - (rest < -0.5);
    int64_t product;
    return !__builtin_mul_overflow(amount.whole, scale, &product) &&
           !__builtin_add_overflow(tally->micros, product, &tally->micros) &&
           !__builtin_add_overflow(tally->micros, rounded, &tally->micros);
}

static bool add_fraction_of_days(struct tally *tally, double days)
{
    return add_whole(&tally->days, (int64_t)days, 1) &&
           add_micros(tally, (struct amount){0, days - trunc(days)}, MICROS_PER_DAY);
}

static bool add_fits(struct tally *tally, struct amount amount, enum time_unit unit)
{
    if (unit < UNIT_DAY)
        return add_micros(tally, amount, time_unit_micros(unit));
    if (unit < UNIT_MONTH) {
        int days = unit == UNIT_WEEK ? 7 : 1;
        return add_whole(&tally->days, amount.whole, days) &&
               add_fraction_of_days(tally, amount.fraction * days);
    }
    if (unit == UNIT_MONTH)
        return add_whole(&tally->months, amount.whole, 1) &&
               add_fraction_of_days(tally, amount.fraction * 30);
    int years = time_unit_months(unit) / 12;
    return add_whole(&tally->years, amount.whole, years) &&
           add_whole(&tally->months, (int64_t)rint(amount.fraction * years * 12), 1);
}

static enum time_verdict add(struct tally *tally, struct amount amount, enum time_unit unit)
{
    if (unit == UNIT_NONE || unit == UNIT_QUARTER || unit > UNIT_MILLENNIUM)
        return TIME_BAD_SYNTAX;
    return add_fits(tally, amount, unit) ? TIME_GOOD : TIME_BAD_FIELD;
}

/* Words and numbers */

#define UNIT_BIT(unit) (1U << (unit))
#define SECOND_BITS                                                                                \
    (UNIT_BIT(UNIT_SECOND) | UNIT_BIT(UNIT_MILLISECOND) | UNIT_BIT(UNIT_MICROSECOND))

struct phrase {
    struct tally tally;
    enum time_unit unit; /* of the next number to the left */
    unsigned units_seen;
    bool pair_is_minutes, is_ago;
};

static enum time_verdict claim_units(struct phrase *phrase, unsigned units)
{
    bool repeated = phrase->units_seen & units;
    phrase->units_seen |= units;
    return repeated ? TIME_BAD_SYNTAX : TIME_GOOD;
}

static enum time_verdict take_clock(struct phrase *phrase, struct time_token token)
{
    struct clock_time time;
    enum time_verdict verdict = time_read_clock(token.text, phrase->pair_is_minutes, &time);
    if (verdict == TIME_GOOD && clock_time_micros(time) > INT64_MAX)
        verdict = TIME_BAD_FIELD;
    if (verdict != TIME_GOOD)
        return token.sign ? TIME_BAD_SYNTAX : verdict;
    /* As in PostgreSQL, this replaces the time that a fraction of a day to its right has left. */
    phrase->tally.micros = (int64_t)clock_time_micros(time) * (token.sign < 0 ? -1 : 1);
    phrase->unit = UNIT_DAY;
    return claim_units(phrase, UNIT_BIT(UNIT_HOUR) | UNIT_BIT(UNIT_MINUTE) | SECOND_BITS);
}

/* 3, 1.5, or years and months as 1-6. */
static enum time_verdict take_number(struct phrase *phrase, struct time_token token)
{
    struct reader rest = reader_of(token.text);
    int sign = token.sign < 0 ? -1 : 1;
    int128 whole = scan_digits(&rest);
    double fraction = 0;
    if (scan_byte(&rest, '-')) {
        int128 months = scan_digits(&rest);
        if (months >= 12)
            return TIME_BAD_FIELD;
        whole = whole * 12 + months;
        phrase->unit = UNIT_MONTH;
    } else {
        fraction = scan_fraction(&rest);
    }
    whole *= sign;
    if (whole != (int64_t)whole)
        return TIME_BAD_FIELD;
    if (!reader_finished(&rest))
        return TIME_BAD_SYNTAX;

    enum time_unit unit = phrase->unit;
    TRY_TIME(add(&phrase->tally, (struct amount){(int64_t)whole, sign * fraction}, unit));
    if (unit == UNIT_HOUR)
        phrase->unit = UNIT_DAY;
    return claim_units(phrase, unit == UNIT_SECOND && fraction != 0 ? SECOND_BITS : UNIT_BIT(unit));
}

static enum time_verdict take_word(struct phrase *phrase, struct time_token token)
{
    bool is_ago = word_is_among(token.text, "ago");
    phrase->is_ago |= is_ago;
    phrase->unit = time_unit_find(token.text);
    bool is_known = is_ago || (phrase->unit != UNIT_NONE && phrase->unit <= UNIT_MILLENNIUM);
    return is_known && !token.sign ? TIME_GOOD : TIME_BAD_SYNTAX;
}

static bool negate(struct tally *tally)
{
    return !__builtin_sub_overflow(0, tally->years, &tally->years) &&
           !__builtin_sub_overflow(0, tally->months, &tally->months) &&
           !__builtin_sub_overflow(0, tally->days, &tally->days) &&
           !__builtin_sub_overflow(0, tally->micros, &tally->micros);
}

/* From right to left, so that a unit is known before its number. */
static enum time_verdict read_phrase(struct slice text, struct type type, struct tally *tally)
{
    struct time_tokens tokens;
    if (!time_tokenize(text, &tokens))
        return TIME_BAD_SYNTAX;
    struct phrase phrase = {
        .unit = MAX(interval_last_field(type), UNIT_SECOND),
        .pair_is_minutes = type.limit == (INTERVAL_FIELD_MINUTE | INTERVAL_FIELD_SECOND),
    };
    for (size_t i = tokens.count; i-- > 0;) {
        struct time_token token = tokens.items[i];
        if (token.kind == TIME_TOKEN_WORD)
            TRY_TIME(take_word(&phrase, token));
        else if (memchr(token.text.data, ':', token.text.size))
            TRY_TIME(take_clock(&phrase, token));
        else
            TRY_TIME(take_number(&phrase, token));
    }
    if (!phrase.units_seen)
        return TIME_BAD_SYNTAX;
    *tally = phrase.tally;
    return !phrase.is_ago || negate(tally) ? TIME_GOOD : TIME_BAD_FIELD;
}

/* ISO 8601 */

/* What comes before the T, or after it. */
struct iso_half {
    const char *letters;
    enum time_unit units[4]; /* by letter; the first three are also the positions */
    char separator;
    size_t packed_digits;
};

static const struct iso_half iso_date = {
    "YMDW", {UNIT_YEAR, UNIT_MONTH, UNIT_DAY, UNIT_WEEK}, '-', 8};
static const struct iso_half iso_time = {"HMS", {UNIT_HOUR, UNIT_MINUTE, UNIT_SECOND}, ':', 6};

static enum time_verdict scan_iso_amount(struct reader *text, struct amount *amount, size_t *digits)
{
    int sign = scan_byte(text, '-') ? -1 : 1;
    const char *start = text->next;
    int128 whole = scan_digits(text);
    *digits = (size_t)(text->next - start);
    /* PostgreSQL reads the whole number as a double, which costs the fraction some bits. */
    double number = sign * ((double)whole + scan_fraction(text));
    if (*digits == 0 && text->next - start <= 1)
        return TIME_BAD_SYNTAX;
    if (fabs(number) > 1e15)
        return TIME_BAD_FIELD;
    *amount = (struct amount){(int64_t)number, number - trunc(number)};
    return TIME_GOOD;
}

static bool ends_half(const struct reader *text)
{
    return reader_finished(text) || scan_peek(text) == 'T';
}

/* Numbers that are told apart by position: 0001-02-03 or 00010203, and 04:05:06 or 040506. */
static enum time_verdict read_iso_positions(struct reader *text, const struct iso_half *half,
                                            struct amount amount, size_t digits,
                                            struct tally *tally)
{
    if (digits == half->packed_digits && ends_half(text)) {
        TRY_TIME(add(tally, (struct amount){amount.whole / 10000, 0}, half->units[0]));
        TRY_TIME(add(tally, (struct amount){amount.whole / 100 % 100, 0}, half->units[1]));
        return add(tally, (struct amount){amount.whole % 100, amount.fraction}, half->units[2]);
    }
    TRY_TIME(add(tally, amount, half->units[0]));
    for (size_t i = 1; i < 3 && scan_byte(text, half->separator); i++) {
        TRY_TIME(scan_iso_amount(text, &amount, &digits));
        TRY_TIME(add(tally, amount, half->units[i]));
    }
    return ends_half(text) ? TIME_GOOD : TIME_BAD_SYNTAX;
}

static enum time_verdict read_iso_half(struct reader *text, const struct iso_half *half,
                                       struct tally *tally)
{
    for (bool is_first = true; !ends_half(text); is_first = false) {
        struct amount amount;
        size_t digits;
        TRY_TIME(scan_iso_amount(text, &amount, &digits));
        const char *letter = memchr(half->letters, scan_peek(text), strlen(half->letters));
        if (!letter)
            return is_first ? read_iso_positions(text, half, amount, digits, tally)
                            : TIME_BAD_SYNTAX;
        text->next++;
        TRY_TIME(add(tally, amount, half->units[letter - half->letters]));
    }
    return TIME_GOOD;
}

static enum time_verdict read_iso(struct slice text, struct tally *tally)
{
    struct reader rest = reader_of(text);
    if (text.size < 2 || !scan_byte(&rest, 'P'))
        return TIME_BAD_SYNTAX;
    TRY_TIME(read_iso_half(&rest, &iso_date, tally));
    while (scan_byte(&rest, 'T'))
        TRY_TIME(read_iso_half(&rest, &iso_time, tally));
    return TIME_GOOD;
}

bool interval_read(struct slice text, struct type type, struct interval *interval,
                   struct error *error)
{
    struct tally tally = {0};
    enum time_verdict verdict = slice_starts_with(text, slice_of("P"))
                                    ? read_iso(text, &tally)
                                    : read_phrase(text, type, &tally);
    if (verdict == TIME_GOOD)
        return interval_narrow((int64_t)tally.years * 12 + tally.months, tally.days, tally.micros,
                               interval, error);
    return FAIL(error, ERROR_DATA, "%s: \"%s\"",
                verdict == TIME_BAD_FIELD ? "interval field value out of range"
                                          : "invalid input syntax for type interval",
                excerpt_of(text).text);
}
