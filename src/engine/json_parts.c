#include "engine/json_parts.h"

#include "value/text.h"

json_t *json_text(const char *text)
{
    struct buffer valid = {0};
    for (struct slice rest = slice_of(text); rest.size;) {
        size_t size = text_valid_size(rest);
        buffer_append(&valid, rest.data, size);
        buffer_put_string(&valid, size < rest.size ? "\uFFFD" : "");
        size += size < rest.size;
        rest = (struct slice){rest.data + size, rest.size - size};
    }
    json_t *json = valid.failed ? NULL : json_stringn(buffer_slice(&valid).data, valid.size);
    buffer_free(&valid);
    return json;
}

json_t *json_appended(json_t *list, json_t *item)
{
    if (json_array_append_new(list, item) == 0)
        return list;
    json_decref(list);
    return NULL;
}

json_t *json_at(const json_t *json, const char *path)
{
    for (const char *dot; (dot = strchr(path, '.')); path = dot + 1)
        json = json_object_getn(json, path, (size_t)(dot - path));
    return json_object_get(json, path);
}

json_int_t json_integer_at(const json_t *json, const char *path)
{
    return json_integer_value(json_at(json, path));
}

bool json_has_text(const json_t *json, const char *path, const char *text)
{
    const char *found = json_string_value(json_at(json, path));
    return found && strcmp(found, text) == 0;
}

static int append_text(const char *text, size_t size, void *out)
{
    buffer_append(out, text, size);
    return 0;
}

bool json_write(const json_t *json, struct buffer *out, struct error *error)
{
    return (json_dump_callback(json, append_text, out, JSON_REAL_PRECISION(12)) == 0 ||
            FAIL_MEMORY(error)) &&
           buffer_check(out, error);
}
