#include "connector/kafka/sink/latest.h"

#include "connector/kafka/kafka_sink.h"

/* An item's payload. */
struct kept_record {
    char *bytes;
    size_t size, room;
};

bool latest_records_suffice(const struct relation *sink)
{
    return sink->sink.is_changing &&
           strcmp(connector_option(sink, "format", ""), "debezium-json") != 0;
}

static bool keep(struct latest_records *latest, struct slice key, struct slice record)
{
    bool is_new;
    struct item *item =
        key_map_ensure(&latest->map, &latest->arena, key, sizeof(struct kept_record), &is_new);
    TRY(item);
    if (is_new)
        latest->last = *(latest->first ? &latest->last->next : &latest->first) = item;
    struct kept_record *kept = item_payload(item);
    if (record.size > kept->room) {
        kept->room = record.size + record.size / 8;
        TRY(kept->bytes = arena_alloc(&latest->arena, kept->room));
    }
    kept->size = record.size;
    copy_bytes(kept->bytes, record.data, record.size);
    return true;
}

bool latest_records_add(struct latest_records *latest, struct slice rendered, struct error *error)
{
    struct reader records = reader_of(rendered);
    const char *start = records.next;
    for (struct slice key, value; kafka_sink_next_record(&records, &key, &value);
         start = records.next)
        TRY(keep(latest, key.data ? key : slice_of(""),
                 (struct slice){start, (size_t)(records.next - start)}) ||
            FAIL_MEMORY(error));
    return !records.failed || FAIL(error, ERROR_DAMAGED, "a staged record cannot be decoded");
}

void latest_records_take(struct latest_records *latest, struct buffer *rendered)
{
    for (struct item *item = latest->first; item; item = item->next) {
        const struct kept_record *kept = item_payload(item);
        buffer_append(rendered, kept->bytes, kept->size);
    }
    latest->first = latest->last = NULL;
    key_map_clear(&latest->map);
    arena_trim(&latest->arena);
}

void latest_records_free(struct latest_records *latest)
{
    arena_free(&latest->arena);
    key_map_free(&latest->map);
    *latest = (struct latest_records){0};
}
