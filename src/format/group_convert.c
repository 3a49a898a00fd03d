/* Converts a group's fields, a column at a time. The plainest spellings are parsed here, eight
 * digits at once, and all others go to field_convert. Loads may reach into the window's padding. */
#include "format/bytes.h"
#include "format/group.h"
#include "format/simd.h"
#include "value/datetime.h"
#include "value/numeric.h"

/* As many as always fit an int64_t, and a double's significand. */
#define MAX_DIGITS 18
#define MAX_DOUBLE_DIGITS 15

/* A number without exponent or separators. */
struct decimal {
    uint64_t magnitude; /* without the point */
    size_t digits, scale;
    size_t sign_size; /* 1 if it is negative */
};

static inline uint64_t power_of_ten(size_t exponent)
{
    return (uint64_t)numeric_powers_of_ten[exponent];
}

/* The top bit of each byte that is not a digit, in a word from which '0' is taken out. */
static inline uint64_t non_digits(uint64_t word)
{
    return (((word & EACH_BYTE(0x7f)) + EACH_BYTE(0x80 - 10)) | word) & EACH_BYTE(0x80);
}

/* The first `size` bytes, from 1 to 8, as digits with zeros before them. */
static inline uint64_t load_digits(const char *text, size_t size)
{
    return (load_u64(text) ^ EACH_BYTE('0')) << (64 - 8 * size);
}

/* Joins eight digits into pairs, then fours, then one number. */
static inline uint64_t join_digits(uint64_t word)
{
    word = (word * 10 + (word >> 8)) & UINT64_C(0x00ff00ff00ff00ff);
    word = (word * 100 + (word >> 16)) & UINT64_C(0x0000ffff0000ffff);
    return (word * 10000 + (word >> 32)) & UINT32_MAX;
}

static inline bool append_digits(const char *text, size_t size, uint64_t *number)
{
    while (size) {
        size_t taken = MIN(size, 8);
        uint64_t word = load_digits(text, taken);
        if (non_digits(word))
            return false;
        *number = *number * power_of_ten(taken) + join_digits(word);
        text += taken;
        size -= taken;
    }
    return true;
}

static NEVER_INLINE bool read_long_decimal(struct slice text, char mark, struct decimal *number)
{
    const char *point = memchr(text.data, mark, text.size);
    size_t whole = point ? (size_t)(point - text.data) : text.size;
    number->scale = point ? text.size - whole - 1 : 0;
    number->digits = whole + number->scale;
    number->magnitude = 0;
    return whole > 0 && (!point || number->scale > 0) && number->digits <= MAX_DIGITS &&
           append_digits(text.data, whole, &number->magnitude) &&
           append_digits(text.data + whole + 1, number->scale, &number->magnitude);
}

/* A decimal mark must have digits on both sides. */
static ALWAYS_INLINE bool read_decimal(struct slice text, char mark, struct decimal *number)
{
    TRY(text.size > 0);
    number->sign_size = group_sign_size(text.data);
    text = text_after(text, number->sign_size);
    if (UNLIKELY(text.size == 0 || text.size > 8)) {
        /* A copy, so that `number` can stay in registers. */
        struct decimal long_number = *number;
        TRY(read_long_decimal(text, mark, &long_number));
        *number = long_number;
        return true;
    }
    uint64_t word = load_digits(text.data, text.size);
    uint64_t others = non_digits(word);
    number->digits = text.size;
    number->scale = 0;
    if (others) {
        size_t point = (size_t)__builtin_ctzll(others) / 8;
        number->digits--;
        number->scale = 7 - point;
        if ((others & (others - 1)) || number->scale == 0 || number->scale == number->digits ||
            text.data[number->digits - number->scale] != mark)
            return false;
        uint64_t whole = (others >> 7) - 1;
        word = (word & whole) << 8 | (word & ~whole << 8);
    }
    number->magnitude = join_digits(word);
    return true;
}

static inline int64_t signed_value(struct decimal number)
{
    return number.sign_size ? -(int64_t)number.magnitude : (int64_t)number.magnitude;
}

/* Each of these converts what it can of the rows, and returns the others. */

SIMD_FUNCTION static row_set convert_integers(struct value *values, row_set rows, uint64_t largest)
{
    row_set others = 0;
    while (rows) {
        struct row_run run = row_take_run(&rows);
        for (size_t row = run.first; row < run.end; row++) {
            struct decimal number;
            if (LIKELY(read_decimal(values[row].bytes, '.', &number) && number.scale == 0 &&
                       number.magnitude <= largest))
                values[row].integer = signed_value(number);
            else
                others |= row_bit(row);
        }
    }
    return others;
}

/* Fails where the type would round the number, or might not hold it. */
static inline bool fit_numeric(struct type type, struct decimal *number)
{
    if (type.has_scale && number->scale != (size_t)type.scale) {
        if (type.scale < (int)number->scale)
            return false;
        size_t added = (size_t)type.scale - number->scale;
        number->digits += added;
        if (number->digits > MAX_DIGITS)
            return false;
        number->magnitude *= power_of_ten(added);
        number->scale += added;
    }
    return type.limit == 0 || number->digits <= (size_t)type.limit;
}

SIMD_FUNCTION static row_set convert_numerics(struct value *values, row_set rows, struct type type,
                                              char mark)
{
    row_set others = 0;
    while (rows) {
        struct row_run run = row_take_run(&rows);
        for (size_t row = run.first; row < run.end; row++) {
            struct decimal number;
            if (LIKELY(read_decimal(values[row].bytes, mark, &number) &&
                       fit_numeric(type, &number))) {
                values[row].coefficient = signed_value(number);
                values[row].scale = (int16_t)number.scale;
            } else {
                others |= row_bit(row);
            }
        }
    }
    return others;
}

/* Both sides of the division are exact, so its one rounding gives the nearest double. */
static row_set convert_doubles(struct value *values, row_set rows, char mark)
{
    row_set others = 0;
    while (rows) {
        size_t row = row_take(&rows);
        struct decimal number;
        if (read_decimal(values[row].bytes, mark, &number) && number.digits <= MAX_DOUBLE_DIGITS) {
            double real =
                (double)(int64_t)number.magnitude / (double)(int64_t)power_of_ten(number.scale);
            values[row].real = number.sign_size ? -real : real;
        } else {
            others |= row_bit(row);
        }
    }
    return others;
}

#define DATE_BYTES (sizeof "yyyy-mm-dd" - 1)
#define TIME_BYTES (sizeof "hh:mm:ss" - 1)

static bool read_date(const char *text, int64_t *days)
{
    uint64_t year = 0;
    uint64_t month = 0;
    uint64_t day = 0;
    return text[4] == '-' && text[7] == '-' && append_digits(text, 4, &year) && year > 0 &&
           append_digits(text + 5, 2, &month) && append_digits(text + 8, 2, &day) &&
           date_from_civil((int)year, (int)month, (int)day, days);
}

/* What follows a date: nothing, or a time with up to six decimals and perhaps a Z. */
static inline bool read_time(struct slice text, int64_t *micros)
{
    *micros = 0;
    if (text.size == 0)
        return true;
    TRY(text.size > TIME_BYTES && (text.data[0] == ' ' || text.data[0] == 'T'));
    uint64_t word = load_u64(text.data + 1) ^ load_u64("00:00:00");
    TRY(!non_digits(word) && !(word & UINT64_C(0x0000ff0000ff0000)));
    uint64_t pairs = word * 10 + (word >> 8);
    int64_t hour = (uint8_t)pairs;
    int64_t minute = (uint8_t)(pairs >> 24);
    int64_t second = (uint8_t)(pairs >> 48);
    TRY(hour < 24 && minute < 60 && second < 60);
    *micros = (hour * 3600 + minute * 60 + second) * MICROS_PER_SECOND;

    text.size -= text.data[text.size - 1] == 'Z';
    text = text_after(text, 1 + TIME_BYTES);
    if (text.size == 0)
        return true;
    uint64_t fraction = 0;
    size_t decimals = text.size - 1;
    TRY(text.data[0] == '.' && decimals >= 1 && decimals <= 6 &&
        append_digits(text.data + 1, decimals, &fraction));
    *micros += (int64_t)(fraction * power_of_ten(6 - decimals));
    return true;
}

static row_set convert_dates(struct value *values, row_set rows, bool has_time)
{
    row_set others = 0;
    /* Neighbouring rows are mostly of one day. */
    const char *known_date = "2000-01-01";
    int64_t known_days = 0;
    while (rows) {
        size_t row = row_take(&rows);
        struct slice text = values[row].bytes;
        int64_t days = known_days;
        int64_t micros;
        if (text.size < DATE_BYTES || !read_time(text_after(text, DATE_BYTES), &micros) ||
            (!same_bytes(text.data, known_date, DATE_BYTES) && !read_date(text.data, &days))) {
            others |= row_bit(row);
            continue;
        }
        known_date = text.data;
        known_days = days;
        values[row].integer = has_time ? days * MICROS_PER_DAY + micros : days;
    }
    return others;
}

static row_set convert_booleans(struct value *values, row_set rows)
{
    row_set others = 0;
    while (rows) {
        size_t row = row_take(&rows);
        bool is_true = slice_equal(values[row].bytes, slice_of("true"));
        if (is_true || slice_equal(values[row].bytes, slice_of("false")))
            values[row].integer = is_true;
        else
            others |= row_bit(row);
    }
    return others;
}

static row_set rows_longer_than(const struct value *values, row_set rows, size_t size)
{
    row_set found = 0;
    while (rows) {
        size_t row = row_take(&rows);
        found |= (row_set)(values[row].bytes.size > size) << row;
    }
    return found;
}

static row_set rows_equal_to(const struct value *values, row_set rows, struct slice text)
{
    row_set found = 0;
    while (rows) {
        size_t row = row_take(&rows);
        struct slice bytes = values[row].bytes;
        if (bytes.size == text.size && same_bytes(bytes.data, text.data, text.size))
            found |= row_bit(row);
    }
    return found;
}

static row_set convert_plain(struct type type, char mark, struct value *values, row_set rows)
{
    switch (type.id) {
    case TYPE_TEXT:
        return 0;
    case TYPE_VARCHAR:
        return type.limit ? rows_longer_than(values, rows, (size_t)type.limit) : 0;
    case TYPE_BOOLEAN:
        return convert_booleans(values, rows);
    case TYPE_SMALLINT:
        return convert_integers(values, rows, INT16_MAX);
    case TYPE_INTEGER:
        return convert_integers(values, rows, INT32_MAX);
    case TYPE_BIGINT:
        return convert_integers(values, rows, INT64_MAX);
    case TYPE_NUMERIC:
        return convert_numerics(values, rows, type, mark);
    case TYPE_DOUBLE:
        return convert_doubles(values, rows, mark);
    case TYPE_DATE:
        return convert_dates(values, rows, false);
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return type.has_scale ? rows : convert_dates(values, rows, true);
    default:
        return rows;
    }
}

/* Returns the rows that are left for field_convert. */
static row_set convert_texts(const struct group *group, struct group_column *column, row_set rows)
{
    /* No text has a zero byte, so while the mark is open, a number with one is left. */
    static const char marks[DECIMAL_COUNT] = {[DECIMAL_POINT] = '.', [DECIMAL_COMMA] = ','};
    const struct dialect *dialect = group->rules.dialect;
    struct slice null_text = group->rules.options->null_text;
    row_set nulls = null_text.size ? rows_equal_to(column->values, rows, null_text) : 0;
    rows &= ~nulls;
    row_set json_numbers = dialect->kind == FORMAT_JSON ? column->bare : 0;
    struct type type = column->column->type;
    return nulls | convert_plain(type, '.', column->values, rows & json_numbers) |
           convert_plain(type, marks[dialect->decimal], column->values, rows & ~json_numbers);
}

void group_convert_field(struct group *group, struct group_column *column, size_t row,
                         struct field field)
{
    struct error ignored;
    if (field_convert(&group->rules, column->column, field, &column->values[row], &ignored) ==
        READ_OK)
        column->converted |= row_bit(row);
    else
        group->decoded &= ~row_bit(row);
}

static void convert_column(struct group *group, struct group_column *column)
{
    row_set texts = group->decoded & (column->bare | column->quoted);
    row_set nulls = group->decoded & ~texts & ~column->converted;
    if (column->column->not_null)
        group->decoded &= ~nulls;
    while (nulls)
        column->values[row_take(&nulls)] = VALUE_NULL;

    row_set others = convert_texts(group, column, texts);
    bool is_json = group->rules.dialect->kind == FORMAT_JSON;
    enum field_kind bare = is_json ? FIELD_NUMBER : FIELD_UNQUOTED;
    enum field_kind quoted = is_json ? FIELD_STRING : FIELD_QUOTED;
    while (others) {
        size_t row = row_take(&others);
        struct field field = {column->values[row].bytes,
                              column->bare & row_bit(row) ? bare : quoted, false};
        group_convert_field(group, column, row, field);
    }
}

void group_convert(struct group *group)
{
    for (size_t c = 0; c < group->column_count; c++)
        convert_column(group, &group->columns[c]);
}
