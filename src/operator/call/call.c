/* A record is its turn, index, generation, state and status (varints), its run (8 bytes), and then
 * its function, request and reply, each sized and with a zero byte after it.
 *
 * A note is its address (two varints and the sized key), its input's run (8) and number (varint),
 * its record, and, if the call has ended, its fingerprint (16). */
#include "operator/call/call.h"

#include "base/hash.h"

static void put_text(struct slice text, struct buffer *out)
{
    buffer_put_sized(out, text);
    buffer_put_byte(out, 0);
}

static struct slice read_text(struct reader *reader)
{
    struct slice text = reader_sized(reader);
    if (reader_byte(reader))
        reader_fail(reader);
    return text;
}

void call_record_write(const struct call_record *call, struct buffer *out)
{
    buffer_put_varint(out, call->id.turn);
    buffer_put_varint(out, call->id.index);
    buffer_put_varint(out, call->id.generation);
    buffer_put_varint(out, call->state);
    buffer_put_varint(out, call->status);
    buffer_put_u64(out, call->run);
    put_text(call->function, out);
    put_text(call->request, out);
    put_text(call->reply, out);
}

void call_record_read(struct reader *reader, struct input_id input, struct call_record *call)
{
    call->id.input = input;
    call->id.turn = (uint32_t)reader_varint(reader);
    call->id.index = (uint32_t)reader_varint(reader);
    call->id.generation = (uint32_t)reader_varint(reader);
    uint64_t state = reader_varint(reader);
    if (state > CALL_LOST)
        reader_fail(reader);
    call->state = (enum call_state)MIN(state, CALL_LOST);
    call->status = (uint32_t)reader_varint(reader);
    call->run = reader_u64(reader);
    call->function = read_text(reader);
    call->request = read_text(reader);
    call->reply = read_text(reader);
}

static struct fingerprint hash_widely(struct slice bytes, uint64_t seed)
{
    XXH128_hash_t hash = XXH3_128bits_withSeed(bytes.data, bytes.size, seed);
    struct fingerprint fingerprint;
    _Static_assert(sizeof hash == sizeof fingerprint, "both have 128 bits");
    memcpy(&fingerprint, &hash, sizeof hash);
    return fingerprint;
}

struct fingerprint call_fingerprint(const struct call_record *call)
{
    return hash_widely(call->request, hash_bytes(call->function));
}

struct uuid_text call_uuid(struct call_id id, enum uuid_purpose purpose)
{
    uint64_t parts[] = {id.input.run, id.input.number, id.turn, id.index, id.generation};
    struct fingerprint bits = hash_widely((struct slice){(char *)parts, sizeof parts}, purpose);
    bits.bytes[6] = (char)((bits.bytes[6] & 0x0f) | 0x40);
    bits.bytes[8] = (char)((bits.bytes[8] & 0x3f) | 0x80);
    struct uuid_text uuid = {0};
    char *next = uuid.text;
    for (size_t i = 0; i < sizeof bits.bytes; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10)
            *next++ = '-';
        *next++ = "0123456789abcdef"[(uint8_t)bits.bytes[i] >> 4];
        *next++ = "0123456789abcdef"[bits.bytes[i] & 0x0f];
    }
    return uuid;
}

void call_note_write(const struct call_note *note, struct buffer *out)
{
    struct call_record call = note->call;
    buffer_put_varint(out, note->address.space);
    buffer_put_varint(out, note->address.shard);
    buffer_put_sized(out, note->address.key);
    buffer_put_u64(out, call.id.input.run);
    buffer_put_varint(out, call.id.input.number);
    call.request.size = call_has_ended(call.state) ? 0 : call.request.size;
    call_record_write(&call, out);
    if (call_has_ended(call.state))
        buffer_append(out, &note->fingerprint, sizeof note->fingerprint);
}

bool call_note_read(struct reader *reader, struct call_note *note)
{
    if (!reader_left(reader))
        return false;
    *note = (struct call_note){.address.space = (uint32_t)reader_varint(reader)};
    note->address.shard = (uint8_t)reader_varint(reader);
    note->address.key = reader_sized(reader);
    struct input_id input = {.run = reader_u64(reader)};
    input.number = reader_varint(reader);
    call_record_read(reader, input, &note->call);
    if (call_has_ended(note->call.state)) {
        struct slice fingerprint = reader_slice(reader, sizeof note->fingerprint);
        memcpy(&note->fingerprint, fingerprint.data, fingerprint.size);
    }
    return !reader->failed;
}
