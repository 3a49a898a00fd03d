/* An envelope in hex. Its body is the table (8 bytes), the producer (8), and the progress. */
#include "engine/token.h"

#include "base/versions.h"
#include "store/envelope.h"
#include "value/text.h"

static const struct file_format token_format = {"PAWL-TOK", VERSION_OF_TOKEN};

bool token_encode(const struct relation_record *table, struct buffer *text, struct error *error)
{
    struct buffer bytes = {0};
    envelope_begin(&token_format, &bytes);
    buffer_put_u64(&bytes, table->identity);
    buffer_put_u64(&bytes, hash_bytes(slice_of(table->producer.id)));
    progress_save(&table->progress, &bytes);
    bool ok = envelope_seal(&bytes, error);
    for (size_t i = 0; i < bytes.size; i++)
        buffer_printf(text, "%02x", (uint8_t)bytes.data[i]);
    buffer_free(&bytes);
    return ok && buffer_check(text, error);
}

static bool refuse(const char *reason, struct error *error)
{
    error_set(error, ERROR_INVALID, "the token %s", reason);
    return FAIL_HINT(error, "give the last one that this producer saved for this table");
}

static bool open_token(struct slice bytes, struct token *token, struct error *error)
{
    struct reader all = reader_of(bytes);
    struct reader body;
    TRY(envelope_is_whole(&token_format, all) || refuse("is damaged", error));
    if (!envelope_open(&token_format, "the token", &all, &body, error)) {
        error->kind = ERROR_INVALID;
        return false;
    }
    token->table = reader_u64(&body);
    token->producer = reader_u64(&body);
    return (progress_load(&body, &token->progress, error) && reader_finished(&body)) ||
           refuse("is damaged", error);
}

bool token_decode(struct slice text, struct token *token, struct error *error)
{
    struct buffer bytes = {0};
    bool ok = text.size % 2 == 0;
    for (size_t i = 0; ok && i < text.size; i += 2) {
        int high = ascii_hex_value(text.data[i]);
        int low = ascii_hex_value(text.data[i + 1]);
        ok = high >= 0 && low >= 0;
        buffer_put_byte(&bytes, high * 16 + low);
    }
    ok = buffer_check(&bytes, error) &&
         (ok ? open_token(buffer_slice(&bytes), token, error) : refuse("is damaged", error));
    buffer_free(&bytes);
    return ok;
}

static bool is_within(const struct partition *named, const struct partition *real)
{
    bool ok = named->bucket_count == real->bucket_count;
    for (size_t bucket = 0; ok && bucket < named->bucket_count; bucket++)
        ok = named->end_offsets[bucket] <= real->end_offsets[bucket];
    return ok;
}

bool token_check(const struct token *token, const struct relation_record *table,
                 const char *producer, bool drops_partitions, struct error *error)
{
    if (token->table != table->identity)
        return refuse("is from another table, or from before this one was rebuilt", error);
    if (token->producer != hash_bytes(slice_of(producer)) ||
        strcmp(table->producer.id, producer) != 0)
        return refuse("is not from the table's current producer", error);
    for (size_t i = 0; i < token->progress.partition_count; i++) {
        const struct partition *named = token->progress.partitions[i];
        const struct partition *real = progress_find(&table->progress, slice_of(named->name));
        if (real && real->born_at == named->born_at ? !is_within(named, real) : !drops_partitions)
            return refuse("names buckets or offsets that do not exist", error);
    }
    if (token->progress.log_end > table->progress.log_end)
        return refuse("is ahead of the table", error);
    return token->progress.log_end >= table->producer.baseline.log_end ||
           refuse("is older than one that was confirmed", error);
}
