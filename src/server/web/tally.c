#include "server/web/tally.h"

#include "engine/json_parts.h"

static const struct count {
    const char *list, *overall, *this_run;
} COUNTS[] = {
    {"sources", "records", "records_this_run"},
    {"sources", "rejected", "rejected_this_run"},
    {"relations", "rows", "rows_this_run"},
    {"sinks", "delivered_batches", "delivered_batches_this_run"},
};

/* Slots come and go with the counts of their earlier owners. */
static bool has_same_slots(const json_t *status, const json_t *before)
{
    const json_t *slots = json_at(status, "cluster.slots");
    const json_t *earlier = json_at(before, "cluster.slots");
    bool is_same = json_array_size(slots) == json_array_size(earlier) &&
                   !json_is_true(json_at(before, "cluster.restore.running"));
    for (size_t i = 0; is_same && i < json_array_size(slots); i++)
        is_same = json_equal(json_at(json_array_get(slots, i), "own"),
                             json_at(json_array_get(earlier, i), "own"));
    return is_same;
}

struct comparison {
    bool is_continued; /* what a count has grown by is work that was done here */
    bool is_stalled;   /* a count that is lower now only hides what is not on disk yet */
};

static bool add_to_item(json_t *item, const json_t *earlier, const struct count *count,
                        struct comparison comparison)
{
    json_t *overall = json_object_get(item, count->overall);
    if (!json_is_integer(overall))
        return true;
    json_int_t before = json_integer_at(earlier, count->overall);
    json_int_t growth = comparison.is_continued ? json_integer_value(overall) - before : 0;
    if (growth < 0 && comparison.is_stalled)
        json_integer_set(overall, before);
    json_int_t total = json_integer_at(earlier, count->this_run) + MAX(growth, 0);
    return json_object_set_new(item, count->this_run, json_integer(total)) == 0;
}

bool tally_add(const json_t *status, const json_t *before)
{
    struct comparison comparison = {before && has_same_slots(status, before),
                                    json_has_text(status, "state", "stalled")};
    for (const struct count *count = COUNTS; count < COUNTS + COUNT_OF(COUNTS); count++) {
        const json_t *items = json_object_get(status, count->list);
        const json_t *earlier = json_object_get(before, count->list);
        /* From the end, since all that comes during a run is pawl_rejects, which is first. */
        for (size_t i = json_array_size(items), j = json_array_size(earlier); i-- > 0;) {
            const json_t *same = j ? json_array_get(earlier, --j) : NULL;
            TRY(add_to_item(json_array_get(items, i), same, count, comparison));
        }
    }
    return true;
}
