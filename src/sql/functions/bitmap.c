/* Building and reading Roaring bitmaps. */
#include "value/bitmap.h"

#include "sql/function.h"

static struct bitmap bitmap_for(const struct call *call)
{
    bool is_wide = slice_starts_with(slice_of(call->function->name), slice_of("rbm64"));
    return (struct bitmap){.width = is_wide ? BITMAP_64 : BITMAP_32};
}

/* Members are unsigned, and a negative number stands for the one with the same bits. */
static bool member_of(const struct bitmap *bitmap, int64_t number, uint64_t *member)
{
    *member = bitmap->width == BITMAP_64 ? (uint64_t)number : (uint32_t)number;
    return bitmap->width == BITMAP_64 || (number >= INT32_MIN && number <= UINT32_MAX);
}

static bool build(struct call *call, const struct value *arguments, struct value *result)
{
    struct bitmap bitmap = bitmap_for(call);
    bool ok = true;
    for (size_t i = 0; ok && i < call->argument_count; i++) {
        uint64_t member;
        ok = member_of(&bitmap, arguments[i].integer, &member)
                 ? bitmap_add(&bitmap, member, call->error)
                 : FAIL(call->error, ERROR_DATA, "%lld is out of range for a 32-bit bitmap",
                        (long long)arguments[i].integer);
    }
    ok = ok && bitmap_write(&bitmap, call->arena, &result->bytes, call->error);
    bitmap_free(&bitmap);
    return ok;
}

static bool count(struct call *call, const struct value *arguments, struct value *result)
{
    uint64_t members;
    TRY(bitmap_count(bitmap_for(call).width, arguments[0].bytes, &members, call->error));
    result->integer = (int64_t)members;
    return true;
}

static bool contains(struct call *call, const struct value *arguments, struct value *result)
{
    struct bitmap bitmap = bitmap_for(call);
    uint64_t member;
    bool ok =
        count(call, arguments, result) && bitmap_add_all(&bitmap, arguments[0].bytes, call->error);
    result->integer =
        member_of(&bitmap, arguments[1].integer, &member) && bitmap_contains(&bitmap, member);
    bitmap_free(&bitmap);
    return ok;
}

const struct function bitmap_functions[] = {
    {"rbm32", build, TYPE_BYTEA, {TYPE_BIGINT}, FUNCTION_VARIADIC},
    {"rbm64", build, TYPE_BYTEA, {TYPE_BIGINT}, FUNCTION_VARIADIC},
    {"rbm32_count", count, TYPE_BIGINT, {TYPE_BYTEA}, 0},
    {"rbm64_count", count, TYPE_BIGINT, {TYPE_BYTEA}, 0},
    {"rbm32_contains", contains, TYPE_BOOLEAN, {TYPE_BYTEA, TYPE_BIGINT}, 0},
    {"rbm64_contains", contains, TYPE_BOOLEAN, {TYPE_BYTEA, TYPE_BIGINT}, 0},
    {0},
};
