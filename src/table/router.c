#include "table/router.h"

#include "value/batch.h"
#include "value/datetime.h"
#include "value/pack.h"

void router_free(struct router *router)
{
    arena_free(&router->arena);
    arena_free(&router->scratch);
    buffer_free(&router->values);
    buffer_free(&router->last_values);
    buffer_free(&router->name);
}

static void write_name(struct router *router)
{
    const struct layout *layout = router->layout;
    struct buffer *text = &router->values;
    buffer_clear(&router->name);
    for (size_t i = 0; i < layout->partition_count; i++) {
        size_t column = layout->partition_columns[i];
        bool needs_escapes =
            layout->partition_count > 1 || !layout->schema.columns[column].not_null;
        text->size = 0;
        buffer_put_string(&router->name, i ? "/" : "");
        if (router->row[column]->is_null)
            buffer_put_string(&router->name, "\\N");
        else
            value_format(layout->schema.columns[column].type.id, router->row[column], text);
        for (size_t at = 0; at < text->size; at++) {
            if (needs_escapes && (text->data[at] == '/' || text->data[at] == '\\'))
                buffer_put_byte(&router->name, '\\');
            buffer_put_byte(&router->name, text->data[at]);
        }
    }
}

bool router_name(struct router *router, struct slice key, struct slice image, struct slice *name,
                 bool *is_same, struct error *error)
{
    const struct layout *layout = router->layout;
    if (!router->row && !(router->row = batch_columns(&router->arena, layout->schema.count, 1)))
        return FAIL_MEMORY(error);
    arena_reset(&router->scratch);
    TRY(layout->shape == TABLE_KEYED
            ? layout_read_key(layout, key, &router->scratch, router->row, 0, error)
            : layout_read_row(layout, key, image, &router->scratch, router->row, 0, error));

    buffer_clear(&router->values);
    for (size_t i = 0; i < layout->partition_count; i++) {
        size_t column = layout->partition_columns[i];
        value_pack(layout->schema.columns[column].type.id, router->row[column], &router->values);
    }
    *is_same = slice_equal(buffer_slice(&router->values), buffer_slice(&router->last_values));
    if (!*is_same) {
        buffer_clear(&router->last_values);
        buffer_put_slice(&router->last_values, buffer_slice(&router->values));
        write_name(router);
    }
    *name = buffer_slice(&router->name);
    return buffer_check(&router->values, error) && buffer_check(&router->last_values, error) &&
           buffer_check(&router->name, error);
}

int64_t partition_end_us(const struct layout *layout, const char *name)
{
    struct type type = layout->schema.columns[layout->partition_columns[0]].type;
    struct slice text = {name, strcspn(name, "/")};
    struct arena arena = {0};
    struct value value;
    struct error unreadable;
    bool ok = value_parse(type, text, &arena, &value, &unreadable);
    arena_free(&arena);
    if (!ok)
        return INT64_MAX;
    int128 end =
        type.id == TYPE_DATE ? ((int128)value.integer + 1) * MICROS_PER_DAY : value.integer;
    end -= UNIX_TO_TIMESTAMP_MICROS;
    return (int64_t)MAX(MIN(end, INT64_MAX), INT64_MIN);
}
