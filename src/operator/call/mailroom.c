/* A letter's key is its mailroom's number (4 bytes), its box, and its own number (8, highest
 * first). */
#include "operator/call/mailroom.h"

#define PREFIX_BYTES sizeof(uint32_t)
#define NUMBER_BYTES sizeof(uint64_t)

void mail_slot_select(struct mail_slot *slot, const struct mailroom *mailroom, struct shard *shard,
                      struct slice box, uint64_t number)
{
    slot->shard = shard;
    buffer_clear(&slot->key);
    buffer_append(&slot->key, &mailroom->number, PREFIX_BYTES);
    buffer_put_slice(&slot->key, box);
    buffer_put_u64(&slot->key, __builtin_bswap64(number));
}

void mail_slot_free(struct mail_slot *slot)
{
    buffer_free(&slot->key);
    buffer_free(&slot->bytes);
}

static struct slice box_of(struct address address)
{
    return (struct slice){address.key.data + PREFIX_BYTES,
                          address.key.size - PREFIX_BYTES - NUMBER_BYTES};
}

static uint64_t number_of(struct address address)
{
    return __builtin_bswap64(load_u64(address.key.data + address.key.size - NUMBER_BYTES));
}

void mailroom_identify(struct mailroom *mailroom, struct letter *letter)
{
    if (!letter->id.run)
        letter->id = (struct input_id){mailroom->board->run, mailroom->board->inputs++};
}

bool mailroom_get(struct mailroom *mailroom, struct mail_slot *slot, struct letter *letter,
                  struct error *error)
{
    struct state_key key = state_key_of(mailroom->space, buffer_slice(&slot->key));
    struct slice bytes;
    letter_reset(letter, 0, 0);
    return buffer_check(&slot->key, error) && shard_get(slot->shard, &key, &bytes, error) &&
           (!bytes.data || letter_read(bytes, letter, error));
}

static void count_results(struct mailroom *mailroom, struct letter *letter, size_t results)
{
    if (results == letter->stored_results)
        return;
    mailroom->results += results - letter->stored_results;
    if (results < letter->stored_results)
        mailroom->board->dropped_results += letter->stored_results - results;
    letter->stored_results = results;
}

bool mailroom_put(struct mailroom *mailroom, struct mail_slot *slot, struct letter *letter,
                  struct error *error)
{
    struct state_key key = state_key_of(mailroom->space, buffer_slice(&slot->key));
    mailroom_identify(mailroom, letter);
    if (!letter->is_stored) {
        mailroom->letters++;
        mailroom->board->has_new_letters = true;
    }
    letter->is_stored = true;
    count_results(mailroom, letter, letter_result_count(letter));
    buffer_clear(&slot->bytes);
    letter_write(letter, &slot->bytes);
    return buffer_check(&slot->key, error) && buffer_check(&slot->bytes, error) &&
           shard_put(slot->shard, &key, buffer_slice(&slot->bytes), error);
}

bool mailroom_remove(struct mailroom *mailroom, struct mail_slot *slot, struct letter *letter,
                     struct error *error)
{
    struct state_key key = state_key_of(mailroom->space, buffer_slice(&slot->key));
    assert(letter->is_stored);
    letter->is_stored = false;
    mailroom->letters--;
    mailroom->board->removed_letters++;
    count_results(mailroom, letter, 0);
    return shard_put_write_only(slot->shard, &key, NO_VALUE, error);
}

bool mailroom_submit(struct mailroom *mailroom, const struct mail_slot *slot,
                     const struct callee *callee, struct call_record *call, struct error *error)
{
    struct address address = {mailroom->space, (uint32_t)slot->shard->number,
                              buffer_slice(&slot->key)};
    call->run = mailroom->board->run;
    mailroom->board->request_bytes += call->request.size;
    return buffer_check(&slot->key, error) &&
           dispatcher_submit(mailroom->board->dispatcher, callee, address, call, error);
}

bool mailroom_renew(const struct mailroom *mailroom, const struct callee *callee,
                    struct call_record *call)
{
    if (call->state < CALL_FAILED || callee->skips_failures || call->run == mailroom->board->run)
        return false;
    call->state = call->state == CALL_LOST ? CALL_STARTED : CALL_PLANNED;
    call->status = 0;
    call->reply.size = 0;
    return true;
}

void mailroom_halt(struct mailroom *mailroom, const char *reason)
{
    struct switchboard *board = mailroom->board;
    monitor_enter(&board->monitor);
    if (board->failure.kind == ERROR_NONE) {
        error_set(&board->failure, ERROR_DATA, "%s", reason);
        error_set_hint(&board->failure,
                       "run again to give the call fresh attempts, or set the function's on_error "
                       "= 'skip' to keep such rows in pawl_rejects");
    }
    monitor_leave(&board->monitor);
}

bool mailroom_has_address(const struct mailroom *mailroom, struct address address)
{
    return address.space == mailroom->space && address.key.size >= PREFIX_BYTES + NUMBER_BYTES &&
           load_u32(address.key.data) == mailroom->number;
}

bool mailroom_restore(struct mailroom *mailroom, struct address address,
                      const struct letter *letter, struct error *error)
{
    mailroom->letters++;
    mailroom->results += letter->stored_results;
    mailroom->has_work = true;
    return mailroom->type->restore(mailroom, address.shard, box_of(address), number_of(address),
                                   error);
}

/* Not so if its turn has ended without it, or the user has had it made anew. */
static bool awaits(const struct letter *letter, struct call_id id)
{
    const struct call_record *known = letter_find_call(letter, id.turn, id.index);
    return letter->is_stored && letter->id.run == id.input.run &&
           letter->id.number == id.input.number && id.turn >= letter->turn &&
           (id.generation == letter->generation ||
            (known && known->id.generation == id.generation));
}

static bool take_note(struct letter *letter, struct call_record call, bool *has_ended_any,
                      struct error *error)
{
    const struct call_record *known = letter_find_call(letter, call.id.turn, call.id.index);
    if (!awaits(letter, call.id))
        return true;
    if (call.state != CALL_STARTED) {
        TRY(known || fail_undecodable(error));
        call.request = known->request;
    }
    *has_ended_any |= call_has_ended(call.state);
    return letter_set_call(letter, &call, error);
}

static bool read_note_at(struct reader *notes, struct address address, struct call_note *note)
{
    struct reader ahead = *notes;
    TRY(call_note_read(&ahead, note) && note->address.space == address.space &&
        note->address.shard == address.shard && slice_equal(note->address.key, address.key));
    *notes = ahead;
    return true;
}

bool mailroom_take_notes(struct mailroom *mailroom, struct store *store, struct call_note note,
                         struct reader *following, struct mail_slot *slot, struct letter *letter,
                         struct error *error)
{
    struct address address = note.address;
    bool has_ended_any = false;
    mail_slot_select(slot, mailroom, store_shard(store, address.shard), box_of(address),
                     number_of(address));
    TRY(mailroom_get(mailroom, slot, letter, error));
    do
        TRY(take_note(letter, note.call, &has_ended_any, error));
    while (read_note_at(following, address, &note));
    TRY(!letter->is_stored || mailroom_put(mailroom, slot, letter, error));
    mailroom->has_work |= has_ended_any;
    return !has_ended_any || mailroom->type->wake(mailroom, address.shard, box_of(address),
                                                  number_of(address), error);
}
