/* A member is a value's key encoding and, if its type is loose, its packed spelling after that.
 *
 * For DISTINCT, the group's key and a value's key lead to that value's spellings in byte order,
 * each sized and with its count. The first one stands for them all. For min, max and string_agg,
 * the members are an ordered set that is named by the group's key. */
#include "operator/members.h"

#include "operator/ordered_set.h"
#include "sql/string_piece.h"
#include "table/layout.h"
#include "value/key.h"
#include "value/pack.h"

/* In the inbox's map, a member's key starts with this byte, which no group's key can, and then with
 * the address of its list. */
#define NOTE_TAG ((char)0xfe)
#define NOTE_PREFIX_BYTES (1 + sizeof(struct member_list *))

bool members_note(struct member_list *list, struct type type, const struct value *value, int weight,
                  struct inbox *inbox, struct buffer *scratch)
{
    buffer_clear(scratch);
    buffer_put_byte(scratch, NOTE_TAG);
    buffer_put_pointer(scratch, list);
    key_append(type, value, scratch);
    if (type_is_loose(type))
        value_pack(type.id, value, scratch);
    bool is_new;
    struct item *note =
        key_map_ensure(&inbox->map, &inbox->arena, buffer_slice(scratch), sizeof(int64_t), &is_new);
    if (!note || scratch->failed)
        return false;
    if (is_new) {
        note->next = list->first;
        list->first = note;
    }
    *(int64_t *)item_payload(note) += weight;
    return true;
}

static struct slice member_of(const struct item *note)
{
    return (struct slice){note->key + NOTE_PREFIX_BYTES, note->key_size - NOTE_PREFIX_BYTES};
}

static int64_t weight_of(struct item *note)
{
    return *(const int64_t *)item_payload(note);
}

/* Each member's weight, which is not 0, and its sized bytes; then a 0. */
void members_write(const struct member_list *list, struct buffer *out)
{
    for (struct item *note = list->first; note; note = note->next) {
        if (weight_of(note)) {
            buffer_put_signed(out, weight_of(note));
            buffer_put_sized(out, member_of(note));
        }
    }
    buffer_put_signed(out, 0);
}

bool members_read(struct member_list *list, struct reader *reader, struct arena *arena)
{
    for (int64_t weight; (weight = reader_signed(reader));) {
        struct slice member = reader_sized(reader);
        struct slice key = {NULL, NOTE_PREFIX_BYTES + member.size};
        struct item *note = arena_alloc(arena, item_size(key, sizeof weight));
        TRY(note);
        *note = (struct item){.next = list->first, .key_size = (uint32_t)key.size};
        copy_bytes(note->key + NOTE_PREFIX_BYTES, member.data, member.size);
        *(int64_t *)item_payload(note) = weight;
        list->first = note;
    }
    return true;
}

/* Reads a member's key, and returns its spelling. The value is set only if the type is not loose.
 */
static struct slice split_member(const struct members *members, struct slice member,
                                 struct value *value)
{
    struct reader reader = reader_of(member);
    key_read(members->accumulator->argument, &reader, &members->lane->work, value);
    return reader_slice(&reader, reader_left(&reader));
}

static void read_spelling(const struct members *members, struct slice spelling, struct value *value)
{
    struct reader reader = reader_of(spelling);
    if (spelling.size)
        value_unpack(members->accumulator->argument.id, &reader, value);
}

static struct ordered_set set_of(const struct members *members)
{
    return (struct ordered_set){members->shard, members->space, members->group,
                                &members->lane->brief};
}

static bool apply_to_set(const struct members *members, const struct member_list *list,
                         struct error *error)
{
    struct ordered_set set = set_of(members);
    for (struct item *note = list->first; note; note = note->next) {
        arena_reset(set.arena);
        TRY(!weight_of(note) || ordered_set_add(&set, member_of(note), weight_of(note), error));
    }
    return true;
}

static bool apply_ranked(const struct members *members, const struct member_list *list,
                         struct choice *choice, struct error *error)
{
    struct ordered_set set = set_of(members);
    TRY(apply_to_set(members, list, error));
    struct slice best;
    enum set_end end = members->accumulator->function == AGGREGATE_MAX ? SET_LAST : SET_FIRST;
    TRY(ordered_set_end(&set, end, &best, error));
    choice->is_made = best.data != NULL;
    if (best.data)
        read_spelling(members, split_member(members, best, &choice->value), &choice->value);
    return true;
}

/* Copies a value's spellings, with one count changed. */
static void recount(struct slice before, struct slice spelling, int64_t weight,
                    struct buffer *after)
{
    struct reader reader = reader_of(before);
    while (reader_left(&reader) || weight) {
        struct reader ahead = reader;
        struct slice next = reader_sized(&ahead);
        int64_t count = reader_signed(&ahead);
        int order = !weight ? -1 : ahead.failed ? 1 : slice_compare(next, spelling);
        if (order <= 0)
            reader = ahead;
        if (order >= 0) {
            next = spelling;
            count = (order == 0 ? count : 0) + weight;
            weight = 0;
        }
        assert(count >= 0);
        if (count) {
            buffer_put_sized(after, next);
            buffer_put_signed(after, count);
        }
    }
}

static struct slice first_spelling(struct slice spellings)
{
    struct reader reader = reader_of(spellings);
    return spellings.size ? reader_sized(&reader) : NO_VALUE;
}

static bool count_once(const struct members *members, struct slice spelling, struct value value,
                       int weight, void *state, struct error *error)
{
    if (!spelling.data)
        return true;
    read_spelling(members, spelling, &value);
    const struct accumulator *accumulator = members->accumulator;
    return accumulator->type->add(accumulator, state, &value, weight, &members->lane->work) ||
           FAIL_MEMORY(error);
}

static bool apply_distinct(const struct members *members, struct item *note,
                           const struct state_key *key, void *state, struct error *error)
{
    struct value value;
    struct slice spelling = split_member(members, member_of(note), &value);
    struct slice before;
    TRY(shard_get(members->shard, key, &before, error));
    struct buffer *after = &members->lane->value;
    buffer_clear(after);
    recount(before, spelling, weight_of(note), after);
    TRY(buffer_check(after, error));

    struct slice old_first = first_spelling(before);
    struct slice new_first = first_spelling(buffer_slice(after));
    bool is_same = same_value(old_first, new_first);
    if (is_same && !members->can_retract)
        return true;
    return (is_same || (count_once(members, old_first, value, -1, state, error) &&
                        count_once(members, new_first, value, 1, state, error))) &&
           shard_put(members->shard, key, after->size ? buffer_slice(after) : NO_VALUE, error);
}

static bool key_of_distinct(const struct members *members, const struct item *note,
                            struct state_key *key, struct error *error)
{
    struct value unused;
    struct slice member = member_of(note);
    member.size -= split_member(members, member, &unused).size;
    char *bytes = arena_alloc(&members->lane->work, members->group.size + member.size);
    if (!bytes)
        return FAIL_MEMORY(error);
    copy_bytes(bytes, members->group.data, members->group.size);
    copy_bytes(bytes + members->group.size, member.data, member.size);
    *key = state_key_of(members->space, (struct slice){bytes, members->group.size + member.size});
    return true;
}

bool members_apply(const struct members *members, const struct member_list *list, void *state,
                   struct error *error)
{
    if (members->accumulator->function == AGGREGATE_STRING_AGG)
        return apply_to_set(members, list, error);
    if (members->accumulator->type == &choosing_accumulator)
        return !list->first || apply_ranked(members, list, state, error);
    for (struct item *note = list->first; note;) {
        struct item *notes[STAGE_CHUNK_KEYS];
        struct state_key keys[STAGE_CHUNK_KEYS];
        size_t count = 0;
        for (; note && count < STAGE_CHUNK_KEYS; note = note->next) {
            if (!weight_of(note))
                continue;
            notes[count] = note;
            TRY(key_of_distinct(members, note, &keys[count++], error));
        }
        TRY(shard_load(members->shard, keys, count, error));
        cache_prefetch(&members->shard->cache, keys, count);
        for (size_t i = 0; i < count; i++)
            TRY(apply_distinct(members, notes[i], &keys[i], state, error));
    }
    return true;
}

struct joining {
    const struct members *members;
    struct buffer text;
    bool has_piece;
};

static bool join_piece(void *context, struct slice member, int64_t count, bool *is_done,
                       struct error *error)
{
    struct joining *joining = context;
    const struct members *members = joining->members;
    struct reader reader = reader_of(member);
    struct value bytes;
    struct string_piece piece;
    arena_reset(&members->lane->brief);
    key_read(members->accumulator->argument, &reader, &members->lane->brief, &bytes);
    if (reader.failed || !string_piece_read(bytes.bytes, &piece))
        return fail_undecodable(error);
    if (members->accumulator->is_distinct || piece.text.size + piece.delimiter.size == 0)
        count = MIN(count, 1);
    for (; count > 0 && !*is_done; count--) {
        if (joining->has_piece)
            buffer_put_slice(&joining->text, piece.delimiter);
        buffer_put_slice(&joining->text, piece.text);
        joining->has_piece = true;
        *is_done = joining->text.size > STRING_AGG_MAX_BYTES;
    }
    return buffer_check(&joining->text, error);
}

bool members_join(const struct members *members, struct value *result, struct error *error)
{
    struct ordered_set set = set_of(members);
    struct joining joining = {.members = members};
    bool ok = ordered_set_walk(&set, join_piece, &joining, error) &&
              (joining.text.size <= STRING_AGG_MAX_BYTES ||
               FAIL(error, ERROR_DATA, "the result of string_agg is longer than %zu MiB",
                    STRING_AGG_MAX_BYTES / MIB));
    *result = (struct value){.is_null = !joining.has_piece};
    if (ok && joining.has_piece)
        return value_take_buffer(&joining.text, &members->lane->work, result, error);
    buffer_free(&joining.text);
    return ok;
}
