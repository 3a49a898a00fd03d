/* Finds a file's dialect from its first bytes. The declared columns show where the header is. */
#include "format/csv.h"
#include "format/json.h"
#include "format/sample.h"
#include "format/splitter.h"

struct detection {
    const struct record_shape *shape;
    const struct names *names;
    size_t column_count; /* of those in the file */
    struct sample sample;
    struct arena arena;
    bool is_ready; /* the sample's dialect and preamble are final */
};

/* Whether waiting would bring no more of the sample. */
static bool is_whole(const struct sample *sample)
{
    return sample->window.is_last || sample->window.bytes.size >= DIALECT_SAMPLE_BYTES;
}

/* Whether a record follows the cursor: good, bad, or too long for the sample. */
static bool has_records(struct detection *detection, struct sample_cursor cursor)
{
    cursor.has_bad_record = false;
    return sample_next(&cursor, &detection->arena) || cursor.has_bad_record ||
           (is_whole(&detection->sample) && !cursor.window.is_last);
}

static bool refuse_unknown_columns(const struct detection *detection, const char *what,
                                   struct slice first_record, struct error *error)
{
    const struct record_shape *shape = detection->shape;
    size_t first = 0;
    while (!shape->in_file[first])
        first++;
    return FAIL(error, ERROR_DATA,
                "no %s names any of the table's columns, such as \"%s\"; the file starts with: %s",
                what, shape->schema.columns[first].name, excerpt_of(first_record).text);
}

/* Counts a line's keys and those that are columns. A malformed line has none. */
static void count_keys(struct detection *detection, struct slice line, size_t *keys, size_t *known)
{
    struct json_members members;
    struct error ignored;
    *keys = *known = 0;
    bool is_sound = json_members_start(&members, line, &ignored);
    while (is_sound && !members.is_done) {
        struct json_member member;
        struct name_match match;
        is_sound =
            json_next_member(&members, &member, &ignored) &&
            splitter_match(detection->names, member.key, &detection->arena, &match, &ignored);
        *keys = is_sound ? *keys + 1 : 0;
        *known = is_sound ? *known + (match.column != NO_COLUMN) : 0;
    }
}

/* A file of other keys would give nothing but NULLs, so it is refused. */
static bool detect_json(struct detection *detection, struct error *error)
{
    struct sample_cursor cursor = sample_walk(&detection->sample, 0);
    detection->is_ready = has_records(detection, cursor);
    struct slice first_object = {0};
    size_t known = 0;
    while (known == 0 && sample_next(&cursor, &detection->arena)) {
        size_t keys;
        count_keys(detection, cursor.text, &keys, &known);
        if (keys > 0 && !first_object.data)
            first_object = cursor.text;
    }
    if (known == 0 && first_object.data) {
        refuse_unknown_columns(detection, "JSON key", first_object, error);
        return FAIL_HINT(error, "name the columns after the keys, as `pawl init` does");
    }
    return true;
}

static size_t count_known_names(struct detection *detection, struct slice record, char delimiter)
{
    size_t known = 0;
    for (struct csv_fields fields = csv_fields_of(record, delimiter); !fields.is_done;) {
        struct field name;
        struct name_match match;
        struct error ignored;
        if (!csv_next_field(&fields, &name, &ignored) ||
            !splitter_match(detection->names, name, &detection->arena, &match, &ignored))
            return 0;
        known += match.column != NO_COLUMN;
    }
    return known;
}

/* Leaves the cursor on the first record that names most of the columns or, failing that, more than
 * any other does. False if none names any. */
static bool find_header(struct detection *detection, struct sample_cursor *header)
{
    size_t most = detection->column_count / 2 + 1;
    size_t best = 0;
    for (const char *delimiter = detection->sample.delimiters; *delimiter; delimiter++) {
        struct sample_cursor cursor = sample_walk(&detection->sample, *delimiter);
        for (size_t count = 0;
             count < SAMPLE_HEAD_RECORDS && best < most && sample_next(&cursor, &detection->arena);
             count++) {
            size_t known = count_known_names(detection, cursor.text, *delimiter);
            if (known > best) {
                best = known;
                *header = cursor;
            }
        }
    }
    return best > 0;
}

/* Whether the lines so far may be a title, with the header still to come. */
static bool may_be_title(struct detection *detection)
{
    for (const char *delimiter = detection->sample.delimiters; *delimiter; delimiter++) {
        size_t records;
        struct sample_cursor cursor = sample_walk(&detection->sample, *delimiter);
        size_t width = sample_usual_width(cursor, &detection->arena, &records);
        if (records > (width > 1 ? 1 : 5))
            return false;
    }
    return true;
}

static bool refuse_headerless(struct detection *detection, struct error *error)
{
    const struct sample *sample = &detection->sample;
    if (!is_whole(sample) && may_be_title(detection))
        return true;
    struct sample_cursor cursor = sample_walk(sample, sample->delimiters[0]);
    bool has_record = sample_next(&cursor, &detection->arena);
    if (cursor.has_bad_record) {
        *error = cursor.error;
        return FAIL_AT(error, "cannot read the header");
    }
    if (!has_record && sample->window.is_last)
        return true;
    if (!has_record)
        return FAIL(error, ERROR_DATA, "no header ends within the first %zu MiB",
                    DIALECT_SAMPLE_BYTES / MIB);
    refuse_unknown_columns(detection, "header", cursor.text, error);
    return FAIL_HINT(error, "name the columns after the header, as `pawl init` does; or set "
                            "header = 'false' if there is none, or the option delimiter");
}

/* Some programs end each record with a delimiter, but not the header. */
static size_t width_with_spare_field(struct sample_cursor cursor, struct arena *arena)
{
    char delimiter = cursor.dialect.delimiter;
    struct csv_count header;
    if (!csv_count_fields(cursor.text, delimiter, &header, &cursor.error))
        return 0;
    size_t spare = 0;
    size_t count = 0;
    for (; count < SAMPLE_HEAD_RECORDS && sample_next(&cursor, arena); count++) {
        struct csv_count record;
        spare += csv_count_fields(cursor.text, delimiter, &record, &cursor.error) &&
                 record.fields == header.fields + 1 && record.used <= header.fields;
    }
    return 2 * spare > count ? header.fields + 1 : 0;
}

static bool detect_header(struct detection *detection, struct error *error)
{
    struct sample *sample = &detection->sample;
    struct sample_cursor header;
    if (!find_header(detection, &header))
        return refuse_headerless(detection, error);
    sample->dialect.delimiter = header.dialect.delimiter;
    sample->dialect.header = header.text;
    sample->dialect.width = width_with_spare_field(header, &detection->arena);
    sample->preamble = header.passed;
    detection->is_ready = has_records(detection, header);
    return true;
}

/* Without a header, the delimiter is the one that gives the records room for the columns. */
static void detect_width(struct detection *detection)
{
    struct sample *sample = &detection->sample;
    size_t best = 0;
    sample->dialect.delimiter = sample->delimiters[0];
    sample->dialect.width = detection->column_count;
    for (const char *delimiter = sample->delimiters; *delimiter; delimiter++) {
        size_t records;
        size_t width =
            sample_usual_width(sample_walk(sample, *delimiter), &detection->arena, &records);
        size_t score = 2 * records + (width == detection->column_count);
        if (width >= detection->column_count && score > best) {
            best = score;
            sample->dialect.delimiter = *delimiter;
            sample->dialect.width = width;
        }
    }
    detection->is_ready = has_records(detection, sample_walk(sample, sample->dialect.delimiter));
}

static bool detect(struct detection *detection, const char *file_name, struct window start,
                   struct error *error)
{
    const struct record_shape *shape = detection->shape;
    for (size_t c = 0; c < shape->schema.count; c++)
        detection->column_count += shape->in_file[c];
    if (detection->column_count == 0)
        return FAIL(error, ERROR_INVALID, "the table declares no column to read from the file");
    if (!(detection->names = names_index(shape, &detection->arena)))
        return FAIL_MEMORY(error);
    struct sample *sample = &detection->sample;
    TRY(sample_open(sample, shape->options, file_name, start, &detection->arena, error));

    if (sample->dialect.kind == FORMAT_JSON)
        TRY(detect_json(detection, error));
    else if (sample->dialect.kind == FORMAT_CSV && shape->options->has_header)
        TRY(detect_header(detection, error));
    else if (sample->dialect.kind == FORMAT_CSV)
        detect_width(detection);
    if (!detection->is_ready)
        return true;
    struct window records = {text_after(start.bytes, sample->preamble.bytes), start.is_last};
    return dialect_settle_by_vote(&sample->dialect, shape, records, error);
}

bool dialect_detect(const struct record_shape *shape, const char *file_name, struct window start,
                    struct dialect **dialect, struct preamble *preamble, struct error *error)
{
    if (start.bytes.size > DIALECT_SAMPLE_BYTES)
        start = (struct window){{start.bytes.data, DIALECT_SAMPLE_BYTES}, false};
    struct detection detection = {.shape = shape};
    *dialect = NULL;
    bool ok = detect(&detection, file_name, start, error) || FAIL_AT(error, "%s", file_name);
    if (ok && detection.is_ready)
        ok = (*dialect = dialect_copy(&detection.sample.dialect, error)) != NULL;
    *preamble = detection.sample.preamble;
    arena_free(&detection.arena);
    return ok;
}
