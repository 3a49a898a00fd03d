/* A piece is its sort keys, 0, its text, 0, and its delimiter or NULL_DELIMITER. Text has neither
 * of those bytes, so a piece is read from its end. */
#include "sql/string_piece.h"

#include "sql/functions/result.h"
#include "value/ordering.h"

#define NULL_DELIMITER "\xff"

static bool make_piece(struct call *call, const struct value *arguments, struct value *result)
{
    if ((result->is_null = arguments[0].is_null))
        return true;
    struct slice delimiter = arguments[1].is_null ? slice_of(NULL_DELIMITER) : arguments[1].bytes;
    size_t size = 1 + arguments[0].bytes.size + 1 + delimiter.size;
    for (size_t i = 2; i < call->argument_count; i++)
        size += arguments[i].bytes.size;
    char *to = result_allocate(call, size, result);
    TRY(to);
    for (size_t i = 2; i < call->argument_count; to += arguments[i++].bytes.size)
        copy_bytes(to, arguments[i].bytes.data, arguments[i].bytes.size);
    *to++ = 0;
    copy_bytes(to, arguments[0].bytes.data, arguments[0].bytes.size);
    to += arguments[0].bytes.size;
    *to++ = 0;
    copy_bytes(to, delimiter.data, delimiter.size);
    return true;
}

const struct function string_piece_function = {"piece",
                                               make_piece,
                                               TYPE_BYTEA,
                                               {TYPE_TEXT, TYPE_TEXT, TYPE_BYTEA},
                                               FUNCTION_TAKES_NULLS | FUNCTION_VARIADIC};

static bool make_ordering(struct call *call, const struct value *arguments, struct value *result);

static const struct function orderings[] = {
    {"ascending", make_ordering, TYPE_BYTEA, {TYPE_ANY}, FUNCTION_TAKES_NULLS},
    {"ascending_nulls_first", make_ordering, TYPE_BYTEA, {TYPE_ANY}, FUNCTION_TAKES_NULLS},
    {"descending_nulls_last", make_ordering, TYPE_BYTEA, {TYPE_ANY}, FUNCTION_TAKES_NULLS},
    {"descending", make_ordering, TYPE_BYTEA, {TYPE_ANY}, FUNCTION_TAKES_NULLS},
};

const struct function *ordering_function(bool descending, bool nulls_first)
{
    return &orderings[2 * descending + nulls_first];
}

static bool make_ordering(struct call *call, const struct value *arguments, struct value *result)
{
    size_t form = (size_t)(call->function - orderings);
    struct buffer bytes = {0};
    ordering_append(type_of(call->argument_types[0]), arguments, form / 2, form % 2, &bytes);
    return result_take(call, true, &bytes, result);
}

static bool take_last_part(struct slice *bytes, struct slice *part)
{
    const char *zero = bytes->size ? memrchr(bytes->data, 0, bytes->size) : NULL;
    TRY(zero);
    size_t before = (size_t)(zero - bytes->data);
    *part = (struct slice){zero + 1, bytes->size - before - 1};
    bytes->size = before;
    return true;
}

bool string_piece_read(struct slice bytes, struct string_piece *piece)
{
    TRY(take_last_part(&bytes, &piece->delimiter) && take_last_part(&bytes, &piece->text));
    if (slice_equal(piece->delimiter, slice_of(NULL_DELIMITER)))
        piece->delimiter.size = 0;
    return true;
}
