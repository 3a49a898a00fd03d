#include "server/web/preview.h"

#include "engine/fill_progress.h"
#include "engine/json_parts.h"
#include "engine/status_flow.h"
#include "operator/graph.h"
#include "table/table_scan.h"
#include "value/text.h"

#define MAX_TABLES 200
#define MAX_ROWS ((size_t)8)
#define MAX_COLUMNS ((size_t)24)
#define MAX_CHARACTERS 200

static json_t *describe_columns(struct schema schema)
{
    json_t *columns = json_array();
    for (size_t i = 0; i < MIN(schema.count, MAX_COLUMNS); i++)
        columns =
            json_appended(columns, json_pack("{so ss}", "name", json_text(schema.columns[i].name),
                                             "type", type_name(schema.columns[i].type.id)));
    return columns;
}

static json_t *describe_value(enum type_id type, const struct value *value)
{
    if (value->is_null)
        return json_null();
    struct buffer text = {0};
    value_format(type, value, &text);
    size_t shown = text_prefix(buffer_slice(&text), MAX_CHARACTERS).size;
    if (shown < text.size) {
        text.size = shown;
        buffer_put_string(&text, "\u2026");
    }
    json_t *json = buffer_string(&text) ? json_text(text.data) : NULL;
    buffer_free(&text);
    return json;
}

static json_t *describe_row(struct schema schema, const struct batch *batch, size_t row)
{
    json_t *values = json_array();
    for (size_t i = 0; i < MIN(schema.count, MAX_COLUMNS); i++)
        values = json_appended(values,
                               describe_value(schema.columns[i].type.id, &batch->columns[i][row]));
    return values;
}

/* By the key, with NULL last. Rows without one stay as they are stored. */
static int compare_rows(const struct layout *layout, const struct batch *batch, size_t a, size_t b)
{
    int order = 0;
    for (size_t part = 0; !order && part < layout->key_count; part++) {
        size_t column = layout->key[part].column;
        if (column == NO_COLUMN)
            continue;
        const struct value *values = batch->columns[column];
        order = values[a].is_null || values[b].is_null
                    ? values[a].is_null - values[b].is_null
                    : value_compare(layout->schema.columns[column].type.id, &values[a], &values[b]);
    }
    return order;
}

static json_t *describe_lowest_rows(const struct layout *layout, const struct batch *batch)
{
    size_t lowest[MAX_ROWS + 1];
    size_t count = 0;
    for (size_t row = 0; row < batch->selected.count; row++) {
        size_t place = count;
        for (; place && compare_rows(layout, batch, row, lowest[place - 1]) < 0; place--)
            lowest[place] = lowest[place - 1];
        lowest[place] = row;
        count = MIN(count + 1, MAX_ROWS);
    }
    json_t *rows = json_array();
    for (size_t i = 0; i < count; i++)
        rows = json_appended(rows, describe_row(layout->schema, batch, lowest[i]));
    return rows;
}

/* Reads one batch, which is all of a small table. */
static json_t *describe_rows(const struct layout *layout, const struct snapshot *snapshot,
                             uint32_t space, struct error *error)
{
    struct table_scan scan;
    struct batch batch;
    json_t *described = NULL;
    table_scan_open(&scan, layout, snapshot, (struct key_range){space, NO_VALUE});
    if (table_scan_next(&scan, &batch, error)) {
        described = json_pack("{so sI so sI sb}", "columns", describe_columns(layout->schema),
                              "column_count", (json_int_t)layout->schema.count, "rows",
                              describe_lowest_rows(layout, &batch), "row_count",
                              (json_int_t)batch.selected.count, "has_more", !scan.scan.at_end);
        if (!described)
            error_set(error, ERROR_MEMORY, "out of memory");
    }
    table_scan_close(&scan);
    return described;
}

static bool check_whole(const struct record *record, size_t relation, struct error *error)
{
    if (record->is_inside_transaction)
        return FAIL(error, ERROR_DATA, "the checkpoint holds only a part of a large change");
    if (record->relations[relation].mirror.is_loading)
        return FAIL(error, ERROR_DATA, "its rows show once it is loaded");
    return fill_check_full(&record->relations[relation], error);
}

/* A table that cannot be shown has the reason in place of its rows. */
static json_t *describe_table(const struct observer *observer, const struct observation *seen,
                              const struct relation *relation)
{
    struct arena arena = {0};
    struct layout layout;
    struct error error;
    uint32_t space = observer->spaces[relation->index].first + ROWS_SPACE;
    bool ok = check_whole(&seen->committed, relation->index, &error) &&
              layout_of_relation(relation, &arena, &layout, &error);
    json_t *rows = ok ? describe_rows(&layout, &seen->snapshot, space, &error) : NULL;
    arena_free(&arena);
    return json_pack("{so so}", "name", json_text(relation->name), rows ? "sample" : "reason",
                     rows ? rows : json_text(error.message));
}

static json_t *describe_tables(const struct observer *observer, const struct observation *seen)
{
    json_t *tables = json_array();
    json_int_t count = 0;
    for (size_t i = 0; i < seen->committed.relation_count; i++) {
        const struct relation *relation = observer->plan->relations[i];
        if (relation_is_stored(relation) && status_lists(relation, &seen->committed.relations[i]) &&
            count++ < MAX_TABLES)
            tables = json_appended(tables, describe_table(observer, seen, relation));
    }
    return json_pack("{so sI}", "tables", tables, "table_count", count);
}

bool previews_write(struct observer *observer, uint64_t *checkpoint, struct buffer *out,
                    struct error *error)
{
    struct observation seen;
    bool ok = observer->look(observer, (struct look){.kind = LOOK_AT_CHECKPOINT}, &seen, error);
    if (ok && seen.committed.id != *checkpoint) {
        json_t *previews = describe_tables(observer, &seen);
        ok = previews ? json_write(previews, out, error) : FAIL_MEMORY(error);
        json_decref(previews);
    }
    if (ok)
        *checkpoint = seen.committed.id;
    observation_free(&seen);
    return ok;
}
