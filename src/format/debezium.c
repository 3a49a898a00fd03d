/* Debezium's envelope: {"before": ..., "after": ..., "op": ...}, alone or as the payload of
 * {"schema": ..., "payload": ...}. */
#include "format/json.h"
#include "format/message_parts.h"
#include "value/text.h"

#define FULL_ROWS_HINT                                                                             \
    "give the table a PRIMARY KEY, or have the database log whole rows (in PostgreSQL, REPLICA "   \
    "IDENTITY FULL)"

static const struct {
    const char *name;
    enum wire_kind kind;
} NAMED_KINDS[] = {
    {"io.debezium.time.Date", WIRE_DAYS},
    {"org.apache.kafka.connect.data.Date", WIRE_DAYS},
    {"io.debezium.time.Timestamp", WIRE_MILLISECONDS},
    {"org.apache.kafka.connect.data.Timestamp", WIRE_MILLISECONDS},
    {"io.debezium.time.MicroTimestamp", WIRE_MICROSECONDS},
    {"io.debezium.time.NanoTimestamp", WIRE_NANOSECONDS},
    {"io.debezium.time.MicroDuration", WIRE_DURATION},
    {"org.apache.kafka.connect.data.Decimal", WIRE_DECIMAL},
    {"io.debezium.data.VariableScaleDecimal", WIRE_SCALED_DECIMAL},
    {"io.debezium.data.Json", WIRE_JSON},
};

static bool says(struct field field, const char *text)
{
    return field.kind == FIELD_STRING && slice_equal(field.text, slice_of(text));
}

static bool is_object(struct field field)
{
    return field.kind == FIELD_NESTED && field.text.data[0] == '{';
}

bool debezium_pick(struct slice object, const char *const *names, size_t count,
                   struct field *fields, struct error *reason)
{
    for (size_t i = 0; i < count; i++)
        fields[i] = (struct field){.text = {"", 0}, .kind = FIELD_NULL};
    struct json_members members;
    TRY(json_members_start(&members, object, reason));
    while (!members.is_done) {
        struct json_member member;
        TRY(json_next_member(&members, &member, reason));
        for (size_t i = 0; i < count; i++) {
            if (says(member.key, names[i]))
                fields[i] = member.value;
        }
    }
    return true;
}

/* Schemas */

enum {
    PART_FIELD,
    PART_TYPE,
    PART_NAME,
    PART_PARAMETERS,
    PART_FIELDS,
    PART_COUNT
};
static const char *const PART_NAMES[] = {"field", "type", "name", "parameters", "fields"};

/* Takes the next object off an array that has been checked, or off what is left of one. */
static bool take_object(struct slice *array, struct field *object)
{
    const char *end = array->data + array->size;
    struct slice rest = text_trim_spaces(*array);
    if (!text_take_prefix(&rest, "[") && !text_take_prefix(&rest, ","))
        return false;
    const char *after = json_scan_member_value(text_trim_spaces(rest).data, end, object);
    *array = text_between(after ? after : end, end);
    return after && is_object(*object);
}

static bool read_wire_type(struct message_reader *reader, const struct field *parts,
                           struct wire_type *wire, struct error *reason)
{
    *wire = (struct wire_type){says(parts[PART_TYPE], "bytes") ? WIRE_BYTES : WIRE_PLAIN, 0};
    for (size_t i = 0; i < COUNT_OF(NAMED_KINDS); i++) {
        if (says(parts[PART_NAME], NAMED_KINDS[i].name))
            wire->kind = NAMED_KINDS[i].kind;
    }
    if (wire->kind != WIRE_DECIMAL)
        return true;
    static const char *const names[] = {"scale"};
    struct field scale = {.text = {"", 0}};
    struct value number;
    TRY(!is_object(parts[PART_PARAMETERS]) ||
        debezium_pick(parts[PART_PARAMETERS].text, names, 1, &scale, reason));
    if (!value_parse(type_of(TYPE_SMALLINT), scale.text, &reader->values, &number, reason))
        return FAIL(reason, ERROR_DATA, "the schema gives no scale for the decimal \"%s\"",
                    excerpt_of(parts[PART_FIELD].text).text);
    wire->scale = (int)number.integer;
    return true;
}

static bool learn_columns(struct message_reader *reader, struct slice fields,
                          struct wire_type *types, struct error *reason)
{
    for (struct field field; take_object(&fields, &field);) {
        struct field parts[PART_COUNT];
        struct name_match match;
        TRY(debezium_pick(field.text, PART_NAMES, PART_COUNT, parts, reason) &&
            splitter_match(reader->splitter.names, parts[PART_FIELD], &reader->values, &match,
                           reason));
        if (match.column != NO_COLUMN && (match.is_exact || !types[match.column].kind))
            TRY(read_wire_type(reader, parts, &types[match.column], reason));
    }
    return true;
}

/* A key's schema lists the columns itself. An envelope's lists them under each of its rows. */
static bool learn_fields(struct message_reader *reader, struct wire_schema *schema,
                         struct slice text, struct error *reason)
{
    struct field parts[PART_COUNT];
    TRY(debezium_pick(text, PART_NAMES, PART_COUNT, parts, reason));
    if (parts[PART_FIELDS].kind != FIELD_NESTED)
        return true;
    struct slice fields = parts[PART_FIELDS].text;
    if (schema == &reader->key_schema)
        return learn_columns(reader, fields, schema->types, reason);
    for (struct field row; take_object(&fields, &row);) {
        TRY(debezium_pick(row.text, PART_NAMES, PART_COUNT, parts, reason));
        if (parts[PART_FIELDS].kind == FIELD_NESTED &&
            (says(parts[PART_FIELD], "before") || says(parts[PART_FIELD], "after")))
            TRY(learn_columns(reader, parts[PART_FIELDS].text, schema->types, reason));
    }
    return true;
}

static bool learn_schema(struct message_reader *reader, struct wire_schema *schema,
                         struct field given, struct error *reason)
{
    struct slice text = is_object(given) ? given.text : slice_of("");
    if (!schema->text.failed && slice_equal(text, buffer_slice(&schema->text)))
        return true;
    schema->text.failed = true; /* until all of it is understood */
    memset(schema->types, 0, reader->splitter.shape->schema.count * sizeof *schema->types);
    TRY(!is_object(given) || learn_fields(reader, schema, given.text, reason));
    buffer_clear(&schema->text);
    buffer_put_slice(&schema->text, text);
    return buffer_check(&schema->text, reason);
}

/* Envelopes */

enum {
    MEMBER_SCHEMA,
    MEMBER_PAYLOAD,
    MEMBER_OP,
    MEMBER_BEFORE,
    MEMBER_AFTER,
    MEMBER_COUNT
};
static const char *const MEMBER_NAMES[] = {"schema", "payload", "op", "before", "after"};

bool debezium_open_key(struct message_reader *reader, struct slice *key, struct error *reason)
{
    struct field members[MEMBER_COUNT];
    bool has_envelope = debezium_pick(*key, MEMBER_NAMES, MEMBER_COUNT, members, reason) &&
                        members[MEMBER_SCHEMA].text.size && members[MEMBER_PAYLOAD].text.size;
    if (has_envelope)
        *key = json_written(members[MEMBER_PAYLOAD]);
    return learn_schema(reader, &reader->key_schema,
                        has_envelope ? members[MEMBER_SCHEMA] : (struct field){0}, reason);
}

static bool read_operation(struct field op, char *operation, struct error *reason)
{
    if (says(op, "c") || says(op, "r")) {
        *operation = 'c';
    } else if (says(op, "u") || says(op, "d")) {
        *operation = op.text.data[0];
    } else if (says(op, "t")) {
        error_set(reason, ERROR_DATA, "the table was truncated, which Pawl cannot follow");
        return FAIL_HINT(reason, "have Debezium take a new snapshot into a new topic, and read "
                                 "that with --rebuild");
    } else if (op.kind == FIELD_NULL) {
        error_set(reason, ERROR_DATA, "this is no change from Debezium: it has no \"op\"");
        return FAIL_HINT(reason, "for plain rows, give the table format = 'json'");
    } else if (!says(op, "m")) {
        return FAIL(reason, ERROR_DATA, "\"%s\" is not one of Debezium's operations",
                    excerpt_of(op.text).text);
    }
    return true;
}

static bool read_image(struct field field, const char *name, bool is_required, struct slice *image,
                       struct error *reason)
{
    *image = is_object(field) ? field.text : slice_of("");
    return image->size || (field.kind == FIELD_NULL && !is_required) ||
           FAIL(reason, ERROR_DATA, "the change has no row in \"%s\"", name);
}

bool message_read_change(struct message_reader *reader, struct slice message,
                         struct debezium_change *change, struct error *reason)
{
    *change = (struct debezium_change){0};
    struct field members[MEMBER_COUNT];
    if (!slice_starts_with(message, slice_of("{")))
        return FAIL(reason, ERROR_DATA, "expected a JSON object, but found \"%s\"",
                    excerpt_of(message).text);
    TRY(debezium_pick(message, MEMBER_NAMES, MEMBER_COUNT, members, reason));
    struct field payload = members[MEMBER_PAYLOAD];
    bool has_envelope = payload.text.size && members[MEMBER_OP].kind == FIELD_NULL;
    /* Some converters wrap even a tombstone. */
    if (has_envelope && payload.kind == FIELD_NULL)
        return true;
    TRY(learn_schema(reader, &reader->row_schema,
                     has_envelope ? members[MEMBER_SCHEMA] : (struct field){0}, reason));
    if (has_envelope && is_object(payload))
        TRY(debezium_pick(payload.text, MEMBER_NAMES, MEMBER_COUNT, members, reason));
    TRY(read_operation(members[MEMBER_OP], &change->operation, reason));
    return !change->operation ||
           (read_image(members[MEMBER_BEFORE], "before", false, &change->before, reason) &&
            read_image(members[MEMBER_AFTER], "after", change->operation != 'd', &change->after,
                       reason));
}

/* A null that is written out has its text. */
static bool is_absent(struct field field)
{
    return field.kind == FIELD_NULL && !field.text.size;
}

bool message_check_before(struct message_reader *reader, const struct debezium_change *change,
                          struct error *reason)
{
    struct splitter *splitter = &reader->splitter;
    const struct record_shape *shape = splitter->shape;
    if (!change->before.size) {
        error_set(reason, ERROR_DATA, "the change does not say what the row was before");
        return FAIL_HINT(reason, FULL_ROWS_HINT);
    }
    bool is_update = change->operation == 'u';
    TRY(!is_update || splitter_split(splitter, change->after, &reader->values, reason));
    for (size_t c = 0; c < shape->schema.count; c++)
        reader->is_absent[c] = is_update && is_absent(splitter->fields[c]);
    TRY(splitter_split(splitter, change->before, &reader->values, reason));
    for (size_t c = 0; c < shape->schema.count; c++) {
        if (!shape->needed[c] || reader->is_absent[c] || !is_absent(splitter->fields[c]))
            continue;
        error_set(reason, ERROR_DATA, "the row in \"before\" lacks the column \"%s\"",
                  shape->schema.columns[c].name);
        return FAIL_HINT(reason, FULL_ROWS_HINT);
    }
    return true;
}
