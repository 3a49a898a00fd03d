#include "operator/accumulator.h"

#include "value/pack.h"

struct tally {
    int64_t count;
    int64_t true_count; /* only for bool_and and bool_or */
};

static bool counts_truth(const struct accumulator *accumulator)
{
    return accumulator->function == AGGREGATE_BOOL_AND ||
           accumulator->function == AGGREGATE_BOOL_OR;
}

static bool tally_add(const struct accumulator *accumulator, void *state, const struct value *value,
                      int weight, struct arena *arena)
{
    (void)arena;
    struct tally *tally = state;
    tally->count += weight;
    if (counts_truth(accumulator) && value->integer)
        tally->true_count += weight;
    return true;
}

static bool tally_add_all(const struct accumulator *accumulator, struct additions additions,
                          struct arena *arena)
{
    return accumulator_add_each(tally_add, accumulator, additions, arena);
}

static bool tally_merge(const struct accumulator *accumulator, void *state, const void *later,
                        struct arena *arena)
{
    (void)accumulator, (void)arena;
    struct tally *tally = state;
    tally->count += ((const struct tally *)later)->count;
    tally->true_count += ((const struct tally *)later)->true_count;
    return true;
}

static void tally_save(const struct accumulator *accumulator, const void *state, struct buffer *out)
{
    const struct tally *tally = state;
    buffer_put_signed(out, tally->count);
    if (counts_truth(accumulator))
        buffer_put_signed(out, tally->true_count);
}

static bool tally_load(const struct accumulator *accumulator, void *state, struct reader *reader,
                       struct arena *arena)
{
    (void)arena;
    struct tally *tally = state;
    tally->count = reader_signed(reader);
    if (counts_truth(accumulator))
        tally->true_count = reader_signed(reader);
    return true;
}

static bool tally_finish(const struct accumulator *accumulator, const void *state,
                         struct value *result, struct error *error)
{
    (void)error;
    const struct tally *tally = state;
    if (!counts_truth(accumulator))
        *result = (struct value){.integer = tally->count};
    else if (tally->count == 0)
        *result = VALUE_NULL;
    else if (accumulator->function == AGGREGATE_BOOL_AND)
        *result = (struct value){.integer = tally->true_count == tally->count};
    else
        *result = (struct value){.integer = tally->true_count > 0};
    return true;
}

const struct accumulator_type counting_accumulator = {
    sizeof(struct tally), tally_add,  tally_add_all, tally_merge,
    tally_save,           tally_load, tally_finish,
};

/* Of two equal values, PostgreSQL's min and max keep the later one's spelling. */
static inline bool replaces(const struct accumulator *accumulator, const struct value *value,
                            const struct choice *choice)
{
    if (!choice->is_made || accumulator->function == AGGREGATE_ANY_VALUE)
        return !choice->is_made;
    enum type_id type = accumulator->argument.id;
    int order = type == TYPE_NUMERIC && value->scale == choice->value.scale
                    ? COMPARE(value->coefficient, choice->value.coefficient)
                : type_is_integer(type) ? COMPARE(value->integer, choice->value.integer)
                                        : value_compare(type, value, &choice->value);
    return accumulator->function == AGGREGATE_MAX ? order >= 0 : order <= 0;
}

static bool choice_add(const struct accumulator *accumulator, void *state,
                       const struct value *value, int weight, struct arena *arena)
{
    assert(weight > 0);
    struct choice *choice = state;
    if (!replaces(accumulator, value, choice))
        return true;
    struct choice made = {*value, true};
    if (type_has_bytes(accumulator->argument.id)) {
        if (choice->is_made && slice_equal(value->bytes, choice->value.bytes))
            return true;
        if (!(made.value.bytes.data = arena_copy(arena, value->bytes)))
            return false;
    }
    *choice = made;
    return true;
}

/* Most values lose to the one that is there. */
static inline bool choice_add_numeric(const struct accumulator *accumulator, void *state,
                                      const struct value *value, int weight, struct arena *arena)
{
    const struct choice *choice = state;
    bool loses = accumulator->function == AGGREGATE_MAX
                     ? value->coefficient < choice->value.coefficient
                     : value->coefficient > choice->value.coefficient;
    return (loses && choice->is_made && value->scale == choice->value.scale) ||
           choice_add(accumulator, state, value, weight, arena);
}

static bool choice_add_all(const struct accumulator *accumulator, struct additions additions,
                           struct arena *arena)
{
    return accumulator->argument.id == TYPE_NUMERIC
               ? accumulator_add_each(choice_add_numeric, accumulator, additions, arena)
               : accumulator_add_each(choice_add, accumulator, additions, arena);
}

static bool choice_merge(const struct accumulator *accumulator, void *state, const void *later,
                         struct arena *arena)
{
    (void)arena;
    const struct choice *other = later;
    if (other->is_made && replaces(accumulator, &other->value, state))
        *(struct choice *)state = *other;
    return true;
}

static bool choice_finish(const struct accumulator *accumulator, const void *state,
                          struct value *result, struct error *error)
{
    (void)accumulator, (void)error;
    const struct choice *choice = state;
    *result = choice->is_made ? choice->value : VALUE_NULL;
    return true;
}

static void choice_save(const struct accumulator *accumulator, const void *state,
                        struct buffer *out)
{
    const struct choice *choice = state;
    value_pack(accumulator->argument.id, choice->is_made ? &choice->value : &VALUE_NULL, out);
}

static bool choice_load(const struct accumulator *accumulator, void *state, struct reader *reader,
                        struct arena *arena)
{
    (void)arena;
    struct choice *choice = state;
    value_unpack(accumulator->argument.id, reader, &choice->value);
    choice->is_made = !choice->value.is_null;
    return true;
}

const struct accumulator_type choosing_accumulator = {
    sizeof(struct choice), choice_add,  choice_add_all, choice_merge,
    choice_save,           choice_load, choice_finish,
};

struct accumulator accumulator_of(const struct aggregate_call *call, struct type argument)
{
    struct accumulator accumulator = {&summing_accumulator, call->function, argument, call->result,
                                      call->distinct};
    switch (call->function) {
    case AGGREGATE_COUNT_ROWS:
    case AGGREGATE_COUNT:
    case AGGREGATE_BOOL_AND:
    case AGGREGATE_BOOL_OR:
    case AGGREGATE_STRING_AGG:
        accumulator.type = &counting_accumulator;
        break;
    case AGGREGATE_MIN:
    case AGGREGATE_MAX:
    case AGGREGATE_ANY_VALUE:
        accumulator.type = &choosing_accumulator;
        break;
    default:
        break;
    }
    return accumulator;
}
