/* A letter is its input's run (8 bytes); as varints its number, turn, generation, skip mark, clock
 * and watermark; its sized input; and then its calls. */
#include "operator/call/letter.h"

#include "table/layout.h"

void letter_write(const struct letter *letter, struct buffer *out)
{
    buffer_put_u64(out, letter->id.run);
    buffer_put_varint(out, letter->id.number);
    buffer_put_varint(out, letter->turn);
    buffer_put_varint(out, letter->generation);
    buffer_put_varint(out, letter->is_skipped);
    buffer_put_signed(out, letter->now_us);
    buffer_put_signed(out, letter->watermark_us);
    buffer_put_sized(out, letter->input);
    for (size_t i = 0; letter_call_at(letter, i); i++)
        call_record_write(letter_call_at(letter, i), out);
}

bool letter_read(struct slice bytes, struct letter *letter, struct error *error)
{
    struct reader reader = reader_of(bytes);
    letter->id.run = reader_u64(&reader);
    letter->id.number = reader_varint(&reader);
    letter->turn = (uint32_t)reader_varint(&reader);
    letter->generation = (uint32_t)reader_varint(&reader);
    letter->is_skipped = reader_varint(&reader);
    letter->now_us = reader_signed(&reader);
    letter->watermark_us = reader_signed(&reader);
    letter->input = reader_sized(&reader);
    buffer_clear(&letter->calls);
    while (reader_left(&reader)) {
        struct call_record call;
        call_record_read(&reader, letter->id, &call);
        buffer_append(&letter->calls, &call, sizeof call);
    }
    letter->is_stored = true;
    letter->stored_bytes = bytes.size;
    letter->stored_results = letter_result_count(letter);
    return (!reader.failed || fail_undecodable(error)) && buffer_check(&letter->calls, error);
}

size_t letter_place_of(const struct letter *letter, uint32_t turn, uint32_t index)
{
    size_t low = 0;
    for (size_t high = BUFFER_COUNT(&letter->calls, struct call_record); low < high;) {
        size_t middle = (low + high) / 2;
        struct call_id id = letter_call_at(letter, middle)->id;
        if (id.turn < turn || (id.turn == turn && id.index < index))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct call_record *letter_find_call(const struct letter *letter, uint32_t turn, uint32_t index)
{
    struct call_record *call = letter_call_at(letter, letter_place_of(letter, turn, index));
    return call && call->id.turn == turn && call->id.index == index ? call : NULL;
}

bool letter_set_call(struct letter *letter, const struct call_record *call, struct error *error)
{
    size_t place = letter_place_of(letter, call->id.turn, call->id.index);
    if (!letter_find_call(letter, call->id.turn, call->id.index)) {
        if (!buffer_reserve(&letter->calls, sizeof *call))
            return FAIL_MEMORY(error);
        char *room = letter->calls.data + place * sizeof *call;
        memmove(room + sizeof *call, room, letter->calls.size - place * sizeof *call);
        letter->calls.size += sizeof *call;
    }
    *letter_call_at(letter, place) = *call;
    return true;
}

void letter_remove_calls(struct letter *letter, size_t from, size_t to)
{
    while (letter_call_at(letter, to))
        *letter_call_at(letter, from++) = *letter_call_at(letter, to++);
    letter->calls.size = from * sizeof(struct call_record);
}

size_t letter_result_count(const struct letter *letter)
{
    size_t count = 0;
    for (size_t i = 0; letter_call_at(letter, i); i++)
        count += call_has_ended(letter_call_at(letter, i)->state);
    return count;
}
