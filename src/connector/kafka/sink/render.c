#include "connector/kafka/sink/render.h"

#include "connector/kafka/kafka_sink.h"
#include "sql/planner.h"
#include "value/jsonb.h"

#define KEY_COLUMN "_key"
#define NULL_SIZE UINT32_MAX
#define SIZE_BYTES sizeof(uint32_t)
#define END_OF_DELETION "null,\"op\":\"d\"}"

enum record_format {
    FORMAT_JSON,
    FORMAT_RAW,
    FORMAT_DEBEZIUM,
    FORMAT_UNKNOWN,
};

struct rendering {
    const struct relation *sink;
    enum record_format format;
    size_t key_column; /* NO_COLUMN without a _key */
    const struct value *row;
    struct buffer *out;
};

static enum record_format format_of(const struct relation *sink)
{
    static const char *const names[] = {"json", "raw", "debezium-json"};
    const char *name = connector_option(sink, "format", "json");
    enum record_format format = FORMAT_JSON;
    while (format < FORMAT_UNKNOWN && strcmp(names[format], name) != 0)
        format++;
    return format;
}

bool render_check(const struct relation *sink, struct error *error)
{
    enum record_format format = format_of(sink);
    const struct option *option = option_find(sink->options, "format");
    size_t key_column = schema_find_column(sink->schema, KEY_COLUMN);
    size_t value_count = sink->schema.count - (key_column != NO_COLUMN);
    if (format == FORMAT_UNKNOWN) {
        error_set(error, ERROR_INVALID, "%s: a Kafka sink has no format \"%s\"", option->place,
                  excerpt_of(slice_of(option->value)).text);
        return FAIL_HINT(error, "use 'json', 'raw' or 'debezium-json'");
    }
    if (format == FORMAT_RAW && value_count != 1) {
        error_set(error, ERROR_INVALID,
                  "%s: the format 'raw' takes one column beside _key, and \"%s\" has %zu",
                  option->place, sink->name, value_count);
        return FAIL_HINT(error, "select the record's value, and its key AS _key; or use 'json'");
    }
    bool is_by_key_column = sink->key_count == 1 && sink->key[0] == key_column;
    if (key_column != NO_COLUMN && sink->sink.is_changing && !is_by_key_column) {
        error_set(error, ERROR_INVALID, "%s: the rows of \"%s\" change by another key than _key",
                  sink->place, sink->name);
        return FAIL_HINT(error,
                         "declare its columns with PRIMARY KEY (_key), or rename that column");
    }
    return true;
}

static void put_size(struct buffer *out, uint32_t size)
{
    buffer_append(out, &size, sizeof size);
}

/* Returns where it starts, for end_part. */
static size_t begin_part(struct buffer *out)
{
    size_t start = out->size;
    put_size(out, 0);
    return start;
}

static void end_part(struct buffer *out, size_t start)
{
    out->failed |= out->size - start >= NULL_SIZE;
    uint32_t size = (uint32_t)(out->size - start - SIZE_BYTES);
    if (!out->failed)
        memcpy(out->data + start, &size, sizeof size);
}

static void put_bare(const struct rendering *self, size_t column)
{
    const struct value *value = &self->row[column];
    enum type_id type = self->sink->schema.columns[column].type.id;
    if (value->is_null) {
        put_size(self->out, NULL_SIZE);
        return;
    }
    size_t start = begin_part(self->out);
    if (type == TYPE_BYTEA)
        buffer_put_slice(self->out, value->bytes);
    else
        value_format(type, value, self->out);
    end_part(self->out, start);
}

static void put_member(const struct rendering *self, size_t column, bool is_first)
{
    const struct column *described = &self->sink->schema.columns[column];
    if (!is_first)
        buffer_put_byte(self->out, ',');
    json_quote(slice_of(described->name), self->out);
    buffer_put_byte(self->out, ':');
    value_format_json(described->type.id, &self->row[column], self->out);
}

static void put_object(const struct rendering *self)
{
    buffer_put_byte(self->out, '{');
    for (size_t column = 0, count = 0; column < self->sink->schema.count; column++) {
        if (column != self->key_column)
            put_member(self, column, count++ == 0);
    }
    buffer_put_byte(self->out, '}');
}

static void put_key(const struct rendering *self)
{
    const struct relation *sink = self->sink;
    if (self->key_column != NO_COLUMN) {
        /* A compacted topic takes no record without a key. */
        if (sink->sink.is_changing && self->row[self->key_column].is_null)
            put_size(self->out, 0);
        else
            put_bare(self, self->key_column);
    } else if (sink->key_count || sink->sink.is_changing) {
        size_t start = begin_part(self->out);
        buffer_put_byte(self->out, '{');
        for (size_t part = 0; part < sink->key_count; part++)
            put_member(self, sink->key[part], part == 0);
        buffer_put_byte(self->out, '}');
        end_part(self->out, start);
    } else {
        put_size(self->out, NULL_SIZE);
    }
}

static void put_value(const struct rendering *self)
{
    if (self->format == FORMAT_RAW) {
        put_bare(self, self->key_column == 0);
        return;
    }
    size_t start = begin_part(self->out);
    if (self->format == FORMAT_DEBEZIUM)
        buffer_put_string(self->out, "{\"before\":null,\"after\":");
    put_object(self);
    if (self->format == FORMAT_DEBEZIUM)
        buffer_put_string(self->out, ",\"op\":\"c\"}");
    end_part(self->out, start);
}

/* Debezium's event is followed by a tombstone too, so that compaction can drop the key. */
static void put_deletion(const struct rendering *self)
{
    if (self->format == FORMAT_DEBEZIUM) {
        put_key(self);
        size_t start = begin_part(self->out);
        buffer_put_string(self->out, "{\"before\":");
        put_object(self);
        buffer_put_string(self->out, ",\"after\":" END_OF_DELETION);
        end_part(self->out, start);
    }
    put_key(self);
    put_size(self->out, NULL_SIZE);
}

/* The buffer ends with the old row's deletion, and where that starts. The deletion stays only if
 * the key is spelled anew, as 1.00 for 1.0, since Kafka takes that for another key. */
static void finish_update(const struct rendering *self)
{
    struct buffer *out = self->out;
    out->size -= sizeof(uint64_t);
    size_t old_key = load_u64(out->data + out->size);
    size_t new_key = out->size;
    put_key(self);
    if (out->failed)
        return;
    size_t value = old_key + SIZE_BYTES + load_u32(out->data + old_key);
    if (!slice_equal((struct slice){out->data + old_key, value - old_key},
                     (struct slice){out->data + new_key, out->size - new_key})) {
        put_value(self);
    } else if (self->format != FORMAT_DEBEZIUM) {
        out->size = value;
        put_value(self);
    } else {
        out->size = value + SIZE_BYTES + load_u32(out->data + value) - strlen(END_OF_DELETION);
        put_object(self);
        buffer_put_string(out, ",\"op\":\"u\"}");
        end_part(out, value);
    }
}

void render_record(const struct relation *sink, const char *op, const struct value *row,
                   struct buffer *out)
{
    struct rendering self = {sink, format_of(sink), schema_find_column(sink->schema, KEY_COLUMN),
                             row, out};
    size_t start = out->size;
    if (out->failed)
        return;
    if (!op || strcmp(op, "+I") == 0) {
        put_key(&self);
        put_value(&self);
    } else if (strcmp(op, "+U") == 0) {
        finish_update(&self);
    } else {
        put_deletion(&self);
        if (strcmp(op, "-U") == 0)
            buffer_put_u64(out, start);
    }
}

static struct slice read_part(struct reader *rendered)
{
    struct slice head = reader_slice(rendered, SIZE_BYTES);
    uint32_t size = head.size ? load_u32(head.data) : NULL_SIZE;
    return size == NULL_SIZE ? (struct slice){NULL, 0} : reader_slice(rendered, size);
}

bool kafka_sink_next_record(struct reader *rendered, struct slice *key, struct slice *value)
{
    if (!reader_left(rendered))
        return false;
    *key = read_part(rendered);
    *value = read_part(rendered);
    return !rendered->failed;
}
