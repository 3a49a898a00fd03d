/* What the readers of moments and of intervals share: tokens, words, clocks and offsets. */
#include "value/time_input.h"

#include <math.h>

/* No date or interval needs more, not counting spaces. */
#define MAX_TOKEN_BYTES 256

struct time_word time_word_find(struct slice text)
{
    static const struct {
        const char *spellings;
        struct time_word word;
    } words[] = {
        {"t", {WORD_BEFORE_CLOCK, 0}},
        {"am", {WORD_MERIDIEM, 0}},
        {"pm", {WORD_MERIDIEM, 12}},
        {"jan january", {WORD_MONTH, 1}},
        {"feb february", {WORD_MONTH, 2}},
        {"mar march", {WORD_MONTH, 3}},
        {"apr april", {WORD_MONTH, 4}},
        {"may", {WORD_MONTH, 5}},
        {"jun june", {WORD_MONTH, 6}},
        {"jul july", {WORD_MONTH, 7}},
        {"aug august", {WORD_MONTH, 8}},
        {"sep sept september", {WORD_MONTH, 9}},
        {"oct october", {WORD_MONTH, 10}},
        {"nov november", {WORD_MONTH, 11}},
        {"dec december", {WORD_MONTH, 12}},
        {"sun sunday mon monday tue tues tuesday wed weds wednesday", {WORD_WEEKDAY, 0}},
        {"thu thur thurs thursday fri friday sat saturday", {WORD_WEEKDAY, 0}},
        {"ad", {WORD_ERA, 0}},
        {"bc", {WORD_ERA, 1}},
        {"epoch", {WORD_SPECIAL, 0}},
        {"infinity", {WORD_SPECIAL, 1}},
        {"now today tomorrow yesterday", {WORD_RELATIVE, 0}},
        {"allballs", {WORD_MIDNIGHT, 0}},
        {"dst", {WORD_DAYLIGHT, 0}},
        {"j jd julian", {WORD_BEFORE_JULIAN, 0}},
        {"y m d h s", {WORD_UNIT_LETTER, 0}},
        {"at on", {WORD_NOISE, 0}},
    };
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (word_is_among(text, words[i].spellings))
            return words[i].word;
    }
    return (struct time_word){WORD_UNKNOWN, 0};
}

static bool is_date_separator(int c)
{
    return c == '-' || c == '/' || c == '.';
}

static bool is_in_clock(int c)
{
    return ascii_is_digit(c) || c == ':' || c == '.';
}

static bool is_in_signed(int c)
{
    return is_in_clock(c) || c == '-';
}

static bool is_in_name(int c)
{
    return is_in_signed(c) || ascii_is_letter(c) || c == '+' || c == '/' || c == '_';
}

static enum time_token_kind scan_from_digit(struct reader *text)
{
    scan_while(text, ascii_is_digit);
    char separator = scan_peek(text);
    if (separator == ':') {
        scan_while(text, is_in_clock);
        return TIME_TOKEN_CLOCK;
    }
    if (!is_date_separator(separator))
        return TIME_TOKEN_NUMBER;
    text->next++;
    bool numeric = scan_while(text, ascii_is_digit).size > 0;
    if (numeric && scan_peek(text) != separator)
        return separator == '.' ? TIME_TOKEN_NUMBER : TIME_TOKEN_COMPOUND;
    while (ascii_is_digit(scan_peek(text)) || scan_peek(text) == separator ||
           (!numeric && ascii_is_letter(scan_peek(text))))
        text->next++;
    return TIME_TOKEN_COMPOUND;
}

static enum time_token_kind scan_from_letter(struct reader *text)
{
    struct slice letters = scan_while(text, ascii_is_letter);
    char next = scan_peek(text);
    /* A digit may start the next token, as in T12:00, or go on with a zone, as in EST5EDT. */
    bool is_zone =
        (next == '+' || ascii_is_digit(next)) && time_word_find(letters).kind == WORD_UNKNOWN;
    if (!is_zone && !is_date_separator(next))
        return TIME_TOKEN_WORD;
    scan_while(text, is_in_name);
    return TIME_TOKEN_COMPOUND;
}

static bool scan_token(struct reader *text, struct time_token *token)
{
    token->sign = scan_byte(text, '-') ? -1 : scan_byte(text, '+');
    scan_while(text, ascii_is_space);
    const char *start = text->next;
    char first = scan_peek(text);
    if (token->sign) {
        token->kind = ascii_is_digit(first) ? TIME_TOKEN_SIGNED : TIME_TOKEN_WORD;
        scan_while(text, ascii_is_digit(first) ? is_in_signed : ascii_is_letter);
    } else if (ascii_is_digit(first)) {
        token->kind = scan_from_digit(text);
    } else if (ascii_is_letter(first)) {
        token->kind = scan_from_letter(text);
    } else if (scan_byte(text, '.')) {
        token->kind = TIME_TOKEN_NUMBER;
        scan_while(text, ascii_is_digit);
    }
    token->text = (struct slice){start, (size_t)(text->next - start)};
    return token->text.size > 0;
}

static bool is_between_tokens(int c)
{
    return ascii_is_space(c) || (is_punctuation(c) && c != '+' && c != '-' && c != '.');
}

bool time_tokenize(struct slice text, struct time_tokens *tokens)
{
    struct reader rest = reader_of(text);
    size_t bytes = 0;
    for (tokens->count = 0;; tokens->count++) {
        scan_while(&rest, is_between_tokens);
        if (reader_finished(&rest))
            return bytes <= MAX_TOKEN_BYTES;
        if (tokens->count == TIME_MAX_TOKENS || !scan_token(&rest, &tokens->items[tokens->count]))
            return false;
        bytes += tokens->items[tokens->count].text.size + 1;
    }
}

enum time_verdict time_read_clock(struct slice text, bool pair_is_minutes, struct clock_time *time)
{
    struct reader rest = reader_of(text);
    int128 hour = scan_digits(&rest);
    if (!scan_byte(&rest, ':'))
        return TIME_BAD_SYNTAX;
    int128 minute = scan_digits(&rest);
    int128 second = 0;
    if (scan_byte(&rest, ':')) {
        second = scan_digits(&rest);
    } else if (pair_is_minutes || scan_peek(&rest) == '.') {
        second = minute;
        minute = hour;
        hour = 0;
    }
    int micros = (int)rint(scan_fraction(&rest) * 1e6);
    if (!reader_finished(&rest))
        return TIME_BAD_SYNTAX;
    if (hour > INT64_MAX || minute > 59 || second > 60)
        return TIME_BAD_FIELD;
    *time = (struct clock_time){(int64_t)hour, (int)minute, (int)second, micros};
    return TIME_GOOD;
}

enum time_verdict time_read_offset(struct slice text, int sign, int *seconds_east)
{
    struct reader rest = reader_of(text);
    int128 hours = scan_digits(&rest);
    int128 minutes = 0;
    int128 seconds = 0;
    if (scan_byte(&rest, ':')) {
        minutes = scan_digits(&rest);
        if (scan_byte(&rest, ':'))
            seconds = scan_digits(&rest);
    } else if (reader_finished(&rest) && text.size > 2) {
        minutes = hours % 100;
        hours /= 100;
    }
    if (hours > OFFSET_MAX_HOURS || minutes > 59 || seconds > 59)
        return TIME_BAD_OFFSET;
    *seconds_east = sign * (int)((hours * 60 + minutes) * 60 + seconds);
    return reader_finished(&rest) ? TIME_GOOD : TIME_BAD_SYNTAX;
}
