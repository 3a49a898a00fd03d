#include "sql/functions/text_array.h"

#include "value/text.h"

/* Reads one element, up to a comma or the end, and writes its text at `to`. */
static bool take_element(struct slice *rest, char *to, struct value *element)
{
    *rest = text_trim_spaces(*rest);
    bool quoted = text_take_prefix(rest, "\"");
    bool escaped = false;
    size_t size = 0;
    size_t kept = 0; /* without the spaces that end an unquoted element */
    while (rest->size && !strchr(quoted ? "\"" : "\",{}", rest->data[0])) {
        bool is_literal = text_take_prefix(rest, "\\");
        if (rest->size == 0)
            return false;
        escaped |= is_literal;
        to[size++] = rest->data[0];
        if (quoted || is_literal || !ascii_is_space(rest->data[0]))
            kept = size;
        *rest = text_after(*rest, 1);
    }
    *element = (struct value){.bytes = {to, kept}};
    element->is_null =
        !quoted && !escaped && text_equal_ignoring_case(element->bytes, slice_of("null"));
    if (quoted && !text_take_prefix(rest, "\""))
        return false;
    *rest = text_trim_spaces(*rest);
    return quoted || kept > 0;
}

/* The array has room for every element, and `to` for their text. */
static bool take_elements(struct slice rest, char *to, struct text_array *array)
{
    rest = text_trim_spaces(rest);
    if (!text_take_prefix(&rest, "{"))
        return false;
    if (slice_equal(text_trim_spaces(rest), slice_of("}")))
        return true;
    do {
        struct value *element = &array->elements[array->count++];
        TRY(take_element(&rest, to, element));
        to += element->bytes.size;
    } while (text_take_prefix(&rest, ","));
    return slice_equal(rest, slice_of("}"));
}

bool text_array_parse(struct slice literal, struct arena *arena, struct text_array *array,
                      struct error *error)
{
    size_t commas = 0;
    for (size_t i = 0; i < literal.size; i++)
        commas += literal.data[i] == ',';
    *array = (struct text_array){.elements = ARENA_NEW(arena, struct value, commas + 1)};
    char *texts = arena_alloc(arena, literal.size);
    if (!array->elements || !texts)
        return FAIL_MEMORY(error);
    if (take_elements(literal, texts, array))
        return true;
    error_set(error, ERROR_DATA, "malformed array literal: \"%s\"", excerpt_of(literal).text);
    return FAIL_HINT(error, "write one list in braces, such as '{items,0,name}'");
}
