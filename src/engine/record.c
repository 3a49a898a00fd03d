/* An envelope whose body is the fields of struct record in order, as varints and sized strings.
 * Each list starts with its count. */
#include "engine/record.h"

#include "base/versions.h"
#include "store/envelope.h"

static const struct file_format record_format = {"PAWL-CKP", VERSION_OF_CHECKPOINT};

void record_free(struct record *record)
{
    for (size_t i = 0; i < record->relation_count; i++) {
        buffer_free(&record->relations[i].position);
        buffer_free(&record->relations[i].fill.cursor);
        progress_free(&record->relations[i].progress);
        progress_free(&record->relations[i].producer.baseline);
    }
    arena_free(&record->arena);
    *record = (struct record){0};
}

const struct outbox_record *record_outbox(const struct record *record, uint64_t id)
{
    for (size_t i = 0; id && i < record->outbox_count; i++) {
        if (record->outboxes[i].id == id)
            return &record->outboxes[i];
    }
    return NULL;
}

bool record_has_unfilled(const struct record *record)
{
    bool found = false;
    for (size_t i = 0; i < record->relation_count; i++)
        found |= record->relations[i].fill.is_unfilled;
    return found;
}

static void encode_mark(struct batch_mark mark, struct buffer *out)
{
    buffer_put_varint(out, mark.id.number);
    buffer_put_u64(out, mark.id.run);
    buffer_put_varint(out, mark.end);
}

static void decode_mark(struct reader *reader, struct batch_mark *mark)
{
    mark->id.number = reader_varint(reader);
    mark->id.run = reader_u64(reader);
    mark->end = reader_varint(reader);
}

static void encode_outbox(const struct outbox_record *outbox, struct buffer *out)
{
    buffer_put_u64(out, outbox->id);
    buffer_put_varint(out, outbox->log_end);
    encode_mark(outbox->staged, out);
    encode_mark(outbox->delivered, out);
    buffer_put_varint(out, outbox->overwrites_ledger);
}

static void decode_outbox(struct reader *reader, struct outbox_record *outbox)
{
    outbox->id = reader_u64(reader);
    outbox->log_end = reader_varint(reader);
    decode_mark(reader, &outbox->staged);
    decode_mark(reader, &outbox->delivered);
    outbox->overwrites_ledger = reader_varint(reader);
}

static void put_text(struct buffer *out, const char *text)
{
    buffer_put_sized(out, slice_of(text ? text : ""));
}

static void encode_mail(const struct mail_record *mail, struct buffer *out)
{
    buffer_put_varint(out, mail->letters);
    buffer_put_varint(out, mail->has_used_result);
    buffer_put_varint(out, mail->parked_keys);
    buffer_put_varint(out, mail->parked_input.run);
    buffer_put_varint(out, mail->parked_input.number);
    buffer_put_signed(out, mail->parked_since_us);
    put_text(out, mail->difference);
}

static void decode_mail(struct reader *reader, struct mail_record *mail)
{
    mail->letters = reader_varint(reader);
    mail->has_used_result = reader_varint(reader);
    mail->parked_keys = reader_varint(reader);
    mail->parked_input.run = reader_varint(reader);
    mail->parked_input.number = reader_varint(reader);
    mail->parked_since_us = reader_signed(reader);
    struct slice difference = reader_sized(reader);
    memcpy(mail->difference, difference.data, MIN(difference.size, sizeof mail->difference - 1));
}

static void encode_calls(const struct calls_record *calls, struct buffer *out)
{
    buffer_put_varint(out, calls->journal_position);
    buffer_put_varint(out, calls->results);
    buffer_put_varint(out, calls->replayed);
    buffer_put_varint(out, calls->spares.count);
    buffer_put_varint(out, calls->spares.epoch);
    buffer_put_signed(out, calls->spares.expire_us);
    buffer_put_varint(out, calls->spares.must_fit);
}

static void decode_calls(struct reader *reader, struct calls_record *calls)
{
    calls->journal_position = reader_varint(reader);
    calls->results = reader_varint(reader);
    calls->replayed = reader_varint(reader);
    calls->spares.count = reader_varint(reader);
    calls->spares.epoch = reader_varint(reader);
    calls->spares.expire_us = reader_signed(reader);
    calls->spares.must_fit = reader_varint(reader);
}

static void encode_fill(const struct fill_record *fill, struct buffer *out)
{
    buffer_put_varint(out, fill->is_unfilled);
    buffer_put_varint(out, fill->is_rebuilding);
    buffer_put_varint(out, fill->lacks_columns);
    buffer_put_varint(out, fill->is_given);
    buffer_put_varint(out, fill->given_rows);
    buffer_put_sized(out, buffer_slice(&fill->cursor));
    buffer_put_varint(out, fill->known_rejects);
    buffer_put_signed(out, fill->watermark_us);
    out->failed |= fill->cursor.failed;
}

static void decode_fill(struct reader *reader, struct fill_record *fill)
{
    fill->is_unfilled = reader_varint(reader);
    fill->is_rebuilding = reader_varint(reader);
    fill->lacks_columns = reader_varint(reader);
    fill->is_given = reader_varint(reader);
    fill->given_rows = reader_varint(reader);
    buffer_put_slice(&fill->cursor, reader_sized(reader));
    fill->known_rejects = reader_varint(reader);
    fill->watermark_us = reader_signed(reader);
}

static void encode_relation(const struct relation_record *relation, struct buffer *out)
{
    put_text(out, relation->name);
    buffer_put_u64(out, relation->identity);
    buffer_put_varint(out, relation->spaces.first);
    buffer_put_varint(out, relation->spaces.count);
    put_text(out, relation->connector);
    buffer_put_sized(out, buffer_slice(&relation->position));
    buffer_put_varint(out, relation->records);
    buffer_put_varint(out, relation->rejected);
    buffer_put_signed(out, relation->watermark_us);
    buffer_put_varint(out, relation->mirror.generation);
    buffer_put_varint(out, relation->mirror.is_loading);
    buffer_put_varint(out, relation->mirror.needs_sweep);
    buffer_put_varint(out, relation->mirror.sweep_ends_load);
    buffer_put_varint(out, relation->mirror.is_emptied_first);
    buffer_put_varint(out, relation->outbox);
    buffer_put_varint(out, relation->load_batch);
    buffer_put_varint(out, relation->may_replace);
    progress_save(&relation->progress, out);
    buffer_put_varint(out, relation->shown_end);
    buffer_put_varint(out, relation->held.space);
    buffer_put_signed(out, relation->held.count);
    buffer_put_signed(out, relation->held.with_key);
    buffer_put_signed(out, relation->held.since_us);
    put_text(out, relation->held.example);
    put_text(out, relation->producer.id);
    buffer_put_varint(out, relation->producer.is_registered);
    progress_save(&relation->producer.baseline, out);
    encode_mail(&relation->mail, out);
    encode_fill(&relation->fill, out);
    out->failed |= relation->position.failed;
}

static bool decode_relation(struct reader *reader, struct arena *arena,
                            struct relation_record *relation, struct error *error)
{
    relation->name = reader_string(reader, arena);
    relation->identity = reader_u64(reader);
    relation->spaces.first = (uint32_t)reader_varint(reader);
    relation->spaces.count = (uint32_t)reader_varint(reader);
    relation->connector = reader_string(reader, arena);
    buffer_put_slice(&relation->position, reader_sized(reader));
    relation->records = reader_varint(reader);
    relation->rejected = reader_varint(reader);
    relation->watermark_us = reader_signed(reader);
    relation->mirror.generation = reader_varint(reader);
    relation->mirror.is_loading = reader_varint(reader);
    relation->mirror.needs_sweep = reader_varint(reader);
    relation->mirror.sweep_ends_load = reader_varint(reader);
    relation->mirror.is_emptied_first = reader_varint(reader);
    relation->outbox = reader_varint(reader);
    relation->load_batch = reader_varint(reader);
    relation->may_replace = reader_varint(reader);
    TRY(progress_load(reader, &relation->progress, error));
    relation->shown_end = reader_varint(reader);
    relation->held.space = (uint32_t)reader_varint(reader);
    relation->held.count = reader_signed(reader);
    relation->held.with_key = reader_signed(reader);
    relation->held.since_us = reader_signed(reader);
    struct slice example = reader_sized(reader);
    memcpy(relation->held.example, example.data, MIN(example.size, HELD_MESSAGE_BYTES - 1));
    struct slice id = reader_sized(reader);
    memcpy(relation->producer.id, id.data, MIN(id.size, PRODUCER_ID_MAX_BYTES));
    relation->producer.is_registered = reader_varint(reader);
    TRY(progress_load(reader, &relation->producer.baseline, error));
    decode_mail(reader, &relation->mail);
    decode_fill(reader, &relation->fill);
    return buffer_check(&relation->position, error) && buffer_check(&relation->fill.cursor, error);
}

bool record_encode(const struct record *record, struct buffer *out, struct error *error)
{
    buffer_clear(out);
    envelope_begin(&record_format, out);
    buffer_put_varint(out, record->id);
    buffer_put_u64(out, record->pipeline_id);
    buffer_put_varint(out, record->is_inside_transaction);
    buffer_put_varint(out, record->has_origin);
    buffer_put_signed(out, record->time_us);
    buffer_put_varint(out, record->run);
    buffer_put_varint(out, record->spaces_used);
    buffer_put_varint(out, record->undone_keys);
    buffer_put_varint(out, record->memory_bytes);
    encode_calls(&record->calls, out);
    buffer_put_varint(out, record->fill_phase);
    put_text(out, record->file);
    put_text(out, record->path);
    put_text(out, record->cluster);
    put_text(out, record->cluster_name);
    buffer_put_sized(out, record->sql);
    buffer_put_varint(out, record->variables.count);
    for (size_t i = 0; i < record->variables.count; i++) {
        put_text(out, record->variables.options[i].name);
        put_text(out, record->variables.options[i].value);
    }
    buffer_put_varint(out, record->removed.count);
    for (size_t i = 0; i < record->removed.count; i++)
        put_text(out, record->removed.names[i]);
    buffer_put_varint(out, record->relation_count);
    for (size_t i = 0; i < record->relation_count; i++)
        encode_relation(&record->relations[i], out);
    buffer_put_varint(out, record->outbox_count);
    for (size_t i = 0; i < record->outbox_count; i++)
        encode_outbox(&record->outboxes[i], out);
    return envelope_seal(out, error);
}

static bool decode_pipeline(struct reader *reader, struct record *record, struct error *error)
{
    struct arena *arena = &record->arena;
    record->file = reader_string(reader, arena);
    record->path = reader_string(reader, arena);
    record->cluster = reader_string(reader, arena);
    record->cluster_name = reader_string(reader, arena);
    record->sql = slice_of(reader_string(reader, arena));
    record->variables.count = reader_count(reader);
    if (!(record->variables.options = ARENA_NEW(arena, struct option, record->variables.count)))
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < record->variables.count; i++) {
        record->variables.options[i].name = reader_string(reader, arena);
        record->variables.options[i].value = reader_string(reader, arena);
    }
    record->removed.count = reader_count(reader);
    if (!(record->removed.names = ARENA_NEW(arena, char *, record->removed.count)))
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < record->removed.count; i++) {
        if (!(record->removed.names[i] = arena_copy(arena, reader_sized(reader))))
            return FAIL_MEMORY(error);
    }
    return true;
}

bool record_decode(struct slice bytes, const char *path, struct record *record, struct error *error)
{
    *record = (struct record){0};
    struct reader file = reader_of(bytes);
    struct reader reader;
    TRY(envelope_open(&record_format, path, &file, &reader, error));
    record->id = reader_varint(&reader);
    record->pipeline_id = reader_u64(&reader);
    record->is_inside_transaction = reader_varint(&reader);
    record->has_origin = reader_varint(&reader);
    record->time_us = reader_signed(&reader);
    record->run = reader_varint(&reader);
    record->spaces_used = (uint32_t)reader_varint(&reader);
    record->undone_keys = reader_varint(&reader);
    record->memory_bytes = reader_varint(&reader);
    decode_calls(&reader, &record->calls);
    uint64_t fill_phase = reader_varint(&reader);
    record->fill_phase = (enum fill_phase)MIN(fill_phase, FILL_SETTLING);
    TRY(decode_pipeline(&reader, record, error));
    size_t count = reader_count(&reader);
    if (!(record->relations = ARENA_NEW(&record->arena, struct relation_record, count)))
        return FAIL_MEMORY(error);
    record->relation_count = count;
    for (size_t i = 0; i < count; i++)
        TRY(decode_relation(&reader, &record->arena, &record->relations[i], error));
    count = reader_count(&reader);
    if (!(record->outboxes = ARENA_NEW(&record->arena, struct outbox_record, count)))
        return FAIL_MEMORY(error);
    for (; record->outbox_count < count; record->outbox_count++)
        decode_outbox(&reader, &record->outboxes[record->outbox_count]);
    return (reader_finished(&reader) && reader_finished(&file)) ||
           FAIL_DAMAGED(error, path, "it cannot be decoded");
}

struct pipeline_plan *record_plan(const struct record *record, struct error *error)
{
    struct pipeline_text text = {record->file, record->sql, .variables = &record->variables};
    struct pipeline_plan *plan = plan_pipeline(&text, error);
    bool matches = plan && plan->relation_count == record->relation_count;
    for (size_t i = 0; matches && i < plan->relation_count; i++)
        matches = strcmp(plan->relations[i]->name, record->relations[i].name) == 0;
    if (matches)
        return plan;
    if (plan)
        error_set(error, ERROR_DAMAGED, "its tables are not those in the checkpoint");
    error_set_place(error, "cannot plan the stored pipeline");
    pipeline_plan_destroy(plan);
    return NULL;
}
