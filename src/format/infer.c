#include "format/infer.h"

#include "format/csv.h"
#include "format/guess.h"
#include "format/json.h"
#include "format/names.h"
#include "format/sample.h"

/* PostgreSQL's limits on a table's columns, and on a name, which its parser cuts short. */
#define MAX_COLUMNS ((size_t)1600)
#define MAX_NAME_BYTES ((size_t)63)

struct found_column {
    struct slice name; /* as the file has it */
    struct guess guess;
};

struct inference {
    struct sample sample;
    struct arena *arena; /* the caller's */
    struct arena scratch;
    struct found_column *columns;
    size_t column_count;
    struct option_list options;
};

static bool add_option(struct inference *inference, const char *name, const char *value,
                       struct error *error)
{
    struct option_list *list = &inference->options;
    if (!(list->options =
              arena_extend(inference->arena, list->options, list->count, sizeof(struct option))))
        return FAIL_MEMORY(error);
    list->options[list->count++] = (struct option){.name = name, .value = value};
    return true;
}

static bool add_column(struct inference *inference, struct slice name, struct error *error)
{
    if (inference->column_count == MAX_COLUMNS)
        return FAIL(error, ERROR_DATA, "the file has more than %zu columns", MAX_COLUMNS);
    if (!(name.data = arena_copy(inference->arena, name)) ||
        !(inference->columns = arena_extend(inference->arena, inference->columns,
                                            inference->column_count, sizeof(struct found_column))))
        return FAIL_MEMORY(error);
    inference->columns[inference->column_count++] = (struct found_column){.name = name};
    return true;
}

/* Keys mostly come in one order, so the search starts at *column, and goes round. */
static bool find_key(struct inference *inference, struct slice key, size_t *column,
                     struct error *error)
{
    for (size_t i = 0; i < inference->column_count; i++) {
        size_t c = (*column + i) % inference->column_count;
        if (slice_equal(inference->columns[c].name, key)) {
            *column = c;
            return true;
        }
    }
    *column = inference->column_count;
    return add_column(inference, key, error);
}

static bool is_well_formed(struct slice line, struct error *error)
{
    struct json_members members;
    TRY(json_members_start(&members, line, error));
    for (struct json_member member; !members.is_done;)
        TRY(json_next_member(&members, &member, error));
    return true;
}

static bool look_at_object(struct inference *inference, struct slice line, struct error *error)
{
    struct json_members members;
    TRY(json_members_start(&members, line, error));
    for (size_t column = 0; !members.is_done; column++) {
        struct json_member member;
        struct slice key;
        TRY(json_next_member(&members, &member, error));
        TRY(field_text(member.key, &inference->scratch, &key, error));
        TRY(find_key(inference, key, &column, error));
        guess_add(&inference->columns[column].guess, member.value, &inference->scratch);
    }
    return true;
}

/* A bad line among good ones is for `run` to report. A bad first line means another format. */
static bool look_at_json(struct inference *inference, struct error *error)
{
    struct sample_cursor cursor = sample_walk(&inference->sample, 0);
    for (bool is_first = true; sample_next(&cursor, &inference->scratch); is_first = false) {
        if (is_well_formed(cursor.text, error))
            TRY(look_at_object(inference, cursor.text, error));
        else if (is_first)
            return false;
        arena_reset(&inference->scratch);
    }
    return true;
}

/* The delimiter that splits the most records alike. A tie goes to the wider split, and then to the
 * rarer delimiter, since commas may be decimal marks. */
static char choose_delimiter(struct inference *inference, size_t *width)
{
    const struct sample *sample = &inference->sample;
    char best = sample->delimiters[0];
    size_t best_records = 0;
    *width = 1;
    for (const char *delimiter = sample->delimiters; *delimiter; delimiter++) {
        size_t records;
        size_t usual =
            sample_usual_width(sample_walk(sample, *delimiter), &inference->scratch, &records);
        if (usual > 1 && (records > best_records || (records == best_records && usual >= *width))) {
            best = *delimiter;
            best_records = records;
            *width = usual;
        }
    }
    return best;
}

/* Moves past titles, which fill fewer fields than a header does, to the table's first record. */
static bool find_table(struct inference *inference, struct sample_cursor *cursor, size_t width)
{
    size_t most_filled = 0;
    struct sample_cursor next = *cursor;
    for (size_t seen = 0; seen < SAMPLE_HEAD_RECORDS && sample_next(&next, inference->arena);
         seen++) {
        struct csv_count count;
        if (!csv_count_fields(next.text, next.dialect.delimiter, &count, &next.error) ||
            count.fields + 1 < width || slice_starts_with(next.text, slice_of("# ")))
            continue;
        if (count.filled > most_filled) {
            most_filled = count.filled;
            *cursor = next;
        }
        /* One name may be missing, such as that of an index. */
        if (count.filled + 1 >= width && count.filled >= MIN(width, 2))
            break;
    }
    return most_filled > 0;
}

static void look_at_row(struct inference *inference, struct slice row, char delimiter)
{
    struct csv_count count;
    struct error ignored;
    if (!csv_count_fields(row, delimiter, &count, &ignored) ||
        count.used > inference->column_count ||
        (count.fields == 1 && inference->column_count > 1) || csv_is_totals_row(row, delimiter))
        return;
    struct csv_fields fields = csv_fields_of(row, delimiter);
    struct field field;
    for (size_t c = 0; c < count.used && csv_next_field(&fields, &field, &ignored); c++)
        guess_add(&inference->columns[c].guess, field, &inference->scratch);
}

/* It is, if it has a number or a date above each column of those, and there is such a column. */
static bool is_first_row_data(struct inference *inference)
{
    size_t typed = 0;
    for (size_t c = 0; c < inference->column_count; c++) {
        const struct found_column *column = &inference->columns[c];
        struct guess with_first = column->guess;
        guess_add(&with_first, (struct field){column->name, FIELD_UNQUOTED, false},
                  &inference->scratch);
        if (guess_type_without_nulls(&with_first) != TYPE_TEXT)
            typed += column->name.size > 0;
        else if (guess_type_without_nulls(&column->guess) != TYPE_TEXT)
            return false;
    }
    return typed > 0;
}

static bool number_columns(struct inference *inference, struct error *error)
{
    for (size_t c = 0; c < inference->column_count; c++) {
        const char *name = arena_printf(inference->arena, "column%zu", c + 1);
        if (!name)
            return FAIL_MEMORY(error);
        inference->columns[c].name = slice_of(name);
    }
    return add_option(inference, "header", "false", error);
}

static bool look_at_csv(struct inference *inference, struct error *error)
{
    size_t width;
    char delimiter = choose_delimiter(inference, &width);
    struct sample_cursor cursor = sample_walk(&inference->sample, delimiter);
    if (!find_table(inference, &cursor, width))
        return true;
    struct slice first_row = cursor.text;
    for (struct csv_fields fields = csv_fields_of(first_row, delimiter); !fields.is_done;) {
        struct field field;
        struct slice name;
        TRY(csv_next_field(&fields, &field, error));
        TRY(field_text(field, &inference->scratch, &name, error));
        TRY(add_column(inference, field.kind == FIELD_QUOTED ? name : text_trim_blanks(name),
                       error));
    }
    while (sample_next(&cursor, &inference->scratch)) {
        look_at_row(inference, cursor.text, delimiter);
        arena_reset(&inference->scratch);
    }
    if (!is_first_row_data(inference))
        return true;
    look_at_row(inference, first_row, delimiter);
    return number_columns(inference, error);
}

/* The word that stands most often among numbers or dates. In text alone, NA may be Namibia. */
static size_t choose_null_word(const struct inference *inference)
{
    size_t best = SIZE_MAX;
    size_t best_count = 0;
    for (size_t word = 0; word < GUESS_NULL_WORDS; word++) {
        size_t count = 0;
        for (size_t c = 0; c < inference->column_count; c++) {
            const struct guess *guess = &inference->columns[c].guess;
            enum type_id type = guess_type(guess, word);
            count += type != TYPE_TEXT && type != TYPE_JSONB ? guess->null_words[word] : 0;
        }
        if (count > best_count) {
            best = word;
            best_count = count;
        }
    }
    return best;
}

/* "Unit Price" and "unitPrice" become unit_price. What is not ASCII stays as it is. */
static struct slice snake_case(struct slice name, char *to)
{
    size_t size = 0;
    for (size_t at = 0; at < name.size; at++) {
        char byte = name.data[at];
        bool is_upper = byte >= 'A' && byte <= 'Z';
        bool counts = ascii_is_letter(byte) || ascii_is_digit(byte) || (uint8_t)byte >= 0x80;
        bool starts_word =
            is_upper && at > 0 && name.data[at - 1] >= 'a' && name.data[at - 1] <= 'z';
        if ((!counts || starts_word) && (size > 0 ? to[size - 1] != '_' : byte == '_'))
            to[size++] = '_';
        if (counts)
            to[size++] = (char)ascii_lower(byte);
    }
    while (size > 0 && to[size - 1] == '_')
        size--;
    return (struct slice){to, size};
}

static bool fold_alike(struct slice a, struct slice b)
{
    struct folded_name folded_a;
    struct folded_name folded_b;
    names_fold(a, &folded_a);
    names_fold(b, &folded_b);
    return slice_equal((struct slice){folded_a.text, folded_a.size},
                       (struct slice){folded_b.text, folded_b.size});
}

/* A name that will find the column again: a tidy one if that is enough to tell it from the others,
 * else the file's own. It is empty if there is none. */
static struct slice choose_name(const struct inference *inference, size_t column, char *room)
{
    struct slice name = inference->columns[column].name;
    struct slice tidy = snake_case(name, room);
    bool is_tidy_enough = tidy.size > 0 && tidy.size <= MAX_NAME_BYTES && fold_alike(tidy, name);
    for (size_t c = 0; c < inference->column_count; c++) {
        if (c != column && slice_equal(inference->columns[c].name, name))
            return slice_of("");
        is_tidy_enough &= c == column || !fold_alike(inference->columns[c].name, name);
    }
    if (is_tidy_enough)
        return tidy;
    return name.size <= MAX_NAME_BYTES ? name : slice_of("");
}

static bool make_schema(struct inference *inference, struct inferred *inferred, struct error *error)
{
    struct schema *schema = &inferred->schema;
    size_t null_word = choose_null_word(inference);
    if (null_word != SIZE_MAX)
        TRY(add_option(inference, "null", guess_null_words[null_word], error));
    *schema =
        (struct schema){ARENA_NEW(inference->arena, struct column, inference->column_count), 0};
    inferred->obstacles = ARENA_NEW(inference->arena, const char *, inference->column_count);
    for (size_t c = 0; c < inference->column_count; c++) {
        char *room = arena_alloc(inference->arena, 2 * inference->columns[c].name.size);
        const char *name =
            room ? arena_copy(inference->arena, choose_name(inference, c, room)) : NULL;
        if (!name || !schema->columns || !inferred->obstacles)
            return FAIL_MEMORY(error);
        if (!name[0])
            continue;
        const struct guess *guess = &inference->columns[c].guess;
        inferred->obstacles[schema->count] = guess_obstacle(guess, null_word);
        schema->columns[schema->count++] =
            (struct column){.name = name, .type = type_of(guess_type(guess, null_word))};
    }
    if (schema->count > 0)
        return true;
    error_set(error, ERROR_DATA, "found no columns");
    return FAIL_HINT(error, "give a CSV or JSON Lines file that has some records");
}

static bool infer(struct inference *inference, const char *file_name, struct window start,
                  struct inferred *inferred, struct error *error)
{
    const struct format_options *defaults =
        format_options_read((struct option_list){0}, inference->arena, error);
    TRY(defaults &&
        sample_open(&inference->sample, defaults, file_name, start, inference->arena, error));
    if (inference->sample.dialect.kind == FORMAT_JSON)
        TRY(look_at_json(inference, error));
    else if (inference->sample.dialect.kind == FORMAT_CSV)
        TRY(look_at_csv(inference, error));
    return make_schema(inference, inferred, error);
}

bool format_infer(const char *file_name, struct window start, struct arena *arena,
                  struct inferred *inferred, struct error *error)
{
    struct inference inference = {.arena = arena};
    bool ok = infer(&inference, file_name, start, inferred, error);
    inferred->options = inference.options;
    arena_free(&inference.scratch);
    return ok || FAIL_AT(error, "%s", file_name);
}
