/* The order of jsonb values, and containment. Recursion stops at JSON_MAX_DEPTH, as values do. */
#include "value/jsonb.h"

#include "value/text.h"

static int compare_strings(struct slice a, struct slice b)
{
    const char *left = a.data + 1;
    const char *right = b.data + 1;
    for (;;) {
        int left_byte = jsonb_string_next(&left);
        int right_byte = jsonb_string_next(&right);
        if (left_byte != right_byte || left_byte < 0)
            return COMPARE(left_byte, right_byte);
    }
}

static size_t string_size(struct slice string)
{
    if (!memchr(string.data, '\\', string.size))
        return string.size - 2;
    size_t size = 0;
    for (const char *next = string.data + 1; jsonb_string_next(&next) >= 0;)
        size++;
    return size;
}

int jsonb_compare_keys(struct slice a, struct slice b)
{
    size_t left = string_size(a);
    size_t right = string_size(b);
    return left != right ? COMPARE(left, right) : compare_strings(a, b);
}

/* Works on the digits, because a jsonb number may have far more than a numeric. */
static int compare_numbers(struct slice a, struct slice b)
{
    int sign = text_take_sign(&a) ? -1 : 1;
    if (sign != (text_take_sign(&b) ? -1 : 1))
        return sign;
    struct slice a_whole = text_take_digits(&a);
    struct slice b_whole = text_take_digits(&b);
    if (a_whole.size != b_whole.size)
        return sign * COMPARE(a_whole.size, b_whole.size);
    int order = memcmp(a_whole.data, b_whole.data, a_whole.size);
    for (size_t i = strlen("."); order == 0 && i < MAX(a.size, b.size); i++)
        order = (i < a.size ? a.data[i] : '0') - (i < b.size ? b.data[i] : '0');
    return sign * COMPARE(order, 0);
}

static int compare_values(struct slice a, struct slice b);

static int compare_containers(struct slice a, struct slice b)
{
    size_t left_count = jsonb_item_count(a);
    size_t right_count = jsonb_item_count(b);
    int order = COMPARE(left_count, right_count);
    struct jsonb_elements lefts = jsonb_items_of(a);
    struct jsonb_elements rights = jsonb_items_of(b);
    struct jsonb_item left, right;
    while (!order && jsonb_items_next(&lefts, &left) && jsonb_items_next(&rights, &right)) {
        order = left.key.size ? compare_strings(left.key, right.key) : 0;
        if (!order)
            order = compare_values(left.value, right.value);
    }
    return order;
}

static int compare_values(struct slice a, struct slice b)
{
    enum jsonb_kind kind = jsonb_kind_of(a);
    enum jsonb_kind other = jsonb_kind_of(b);
    if (kind != other)
        return COMPARE(kind, other);
    if (kind == JSONB_STRING)
        return compare_strings(a, b);
    if (kind == JSONB_NUMBER)
        return compare_numbers(a, b);
    if (kind >= JSONB_ARRAY)
        return compare_containers(a, b);
    return COMPARE(a.data[0], b.data[0]); /* false is before true */
}

int jsonb_compare(struct slice a, struct slice b)
{
    /* At the top level only, PostgreSQL puts an empty array before everything else. */
    bool a_is_first = slice_equal(a, slice_of("[]"));
    bool b_is_first = slice_equal(b, slice_of("[]"));
    return a_is_first || b_is_first ? b_is_first - a_is_first : compare_values(a, b);
}

static bool contains(struct slice whole, struct slice part);

static bool some_element_contains(struct slice array, struct slice part)
{
    struct jsonb_elements elements = jsonb_items_of(array);
    for (struct slice element; jsonb_elements_next(&elements, &element);) {
        if (contains(element, part))
            return true;
    }
    return false;
}

/* Moves on to the member with this key. Keys are sorted, so the walk never needs to go back. */
static bool later_member_contains(struct jsonb_elements *members, struct jsonb_item wanted)
{
    for (struct jsonb_item member; jsonb_items_next(members, &member);) {
        if (slice_equal(member.key, wanted.key))
            return contains(member.value, wanted.value);
    }
    return false;
}

static bool contains(struct slice whole, struct slice part)
{
    enum jsonb_kind kind = jsonb_kind_of(whole);
    if (kind != jsonb_kind_of(part))
        return false;
    if (kind < JSONB_ARRAY)
        return compare_values(whole, part) == 0;
    struct jsonb_elements members = jsonb_items_of(whole);
    struct jsonb_elements wanted = jsonb_items_of(part);
    for (struct jsonb_item item; jsonb_items_next(&wanted, &item);) {
        if (kind == JSONB_ARRAY ? !some_element_contains(whole, item.value)
                                : !later_member_contains(&members, item))
            return false;
    }
    return true;
}

bool jsonb_contains(struct slice whole, struct slice part)
{
    /* At the top level only, an array contains a bare scalar. */
    if (jsonb_kind_of(whole) == JSONB_ARRAY && jsonb_kind_of(part) < JSONB_ARRAY)
        return some_element_contains(whole, part);
    return contains(whole, part);
}
