#include "server/web/history.h"

#include "engine/json_parts.h"

#define MAX_POINTS 300
#define POINTS_WITH_ROWS 4

/* Sums a figure over the items that have `text` at `where`, or over all if that is NULL. Gives null
 * if none has the figure. */
static json_t *sum_of(const json_t *items, const char *path, const char *where, const char *text)
{
    json_int_t sum = 0;
    bool is_known = false;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        if (json_is_integer(json_at(item, path)) && (!where || json_has_text(item, where, text))) {
            sum += json_integer_at(item, path);
            is_known = true;
        }
    }
    return is_known ? json_integer(sum) : json_null();
}

/* The tables of one database share a slot, so a sum would count its WAL many times. */
static json_t *most_wal(const json_t *sources)
{
    json_int_t most = -1;
    for (size_t i = 0; i < json_array_size(sources); i++) {
        const json_t *bytes = json_at(json_array_get(sources, i), "slot.wal_bytes");
        most = bytes ? MAX(most, json_integer_value(bytes)) : most;
    }
    return most < 0 ? json_null() : json_integer(most);
}

static json_t *rows_by_name(const json_t *relations)
{
    json_t *rows = json_object();
    for (size_t i = 0; i < json_array_size(relations); i++) {
        const json_t *relation = json_array_get(relations, i);
        json_t *count = json_at(relation, "rows_this_run");
        if (count && json_object_set(rows, json_string_value(json_at(relation, "name")), count)) {
            json_decref(rows);
            return NULL;
        }
    }
    return rows;
}

static json_t *point_of(const json_t *status)
{
    const json_t *sources = json_at(status, "sources");
    const json_t *relations = json_at(status, "relations");
    json_t *cluster_lag = json_at(status, "cluster.lag");
    return json_pack("{sO so so so so so sO so}", "seconds", json_at(status, "uptime_seconds"),
                     "read", sum_of(sources, "records_this_run", NULL, NULL), "written",
                     sum_of(relations, "rows_this_run", "kind", "sink"), "lag_bytes",
                     sum_of(sources, "lag.amount", "lag.unit", "bytes"), "lag_records",
                     cluster_lag ? json_incref(cluster_lag)
                                 : sum_of(sources, "lag.amount", "lag.unit", "records"),
                     "wal_bytes", most_wal(sources), "memory_bytes",
                     json_at(status, "memory.resident_bytes"), "rows", rows_by_name(relations));
}

bool history_add(json_t *history, const json_t *status)
{
    TRY(json_array_append_new(history, point_of(status)) == 0);
    size_t count = json_array_size(history);
    if (count > POINTS_WITH_ROWS)
        json_object_del(json_array_get(history, count - POINTS_WITH_ROWS - 1), "rows");
    return count <= MAX_POINTS || json_array_remove(history, 0) == 0;
}
