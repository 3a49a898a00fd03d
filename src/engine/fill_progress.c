#include "engine/fill_progress.h"

#include "table/layout.h"

bool plan_scans(const struct plan *plan, size_t relation)
{
    bool found = plan && plan->kind == PLAN_SCAN && plan->relation->index == relation;
    for (size_t i = 0; plan && !found && i < plan->input_count; i++)
        found = plan_scans(plan->inputs[i], relation);
    return found;
}

bool fill_has_input(const struct pipeline_plan *plan, const struct record *record, size_t relation)
{
    bool found = false;
    for (size_t i = relation + 1; !found && i < plan->relation_count; i++)
        found =
            record->relations[i].fill.is_unfilled && plan_scans(plan->relations[i]->plan, relation);
    return found && !record->relations[relation].fill.is_unfilled;
}

bool fill_check_full(const struct relation_record *relation, struct error *error)
{
    if (!relation->fill.is_unfilled && !relation->fill.lacks_columns)
        return true;
    error_set(error, ERROR_DATA,
              relation->fill.is_unfilled
                  ? "\"%s\" is not filled yet, so it would show a partial result"
                  : "\"%s\" is not filled yet: it is being loaded again for its new columns",
              relation->name);
    return FAIL_HINT(error, "let the pipeline run; `pawl status` shows how far it is");
}

/* Keys are spread evenly over the shards, and the cursor starts with the one that is being read. */
static uint64_t percent_given(const struct relation *relation, const struct relation_record *input)
{
    const struct fill_record *fill = &input->fill;
    uint64_t total = relation_is_stored(relation) ? input->progress.appended_rows : input->records;
    if (fill->is_given)
        return 100;
    if (total)
        return MIN(100 * fill->given_rows / total, 99);
    bool has_shard = relation_is_stored(relation) && fill->cursor.size;
    return has_shard ? 100 * (uint64_t)(uint8_t)fill->cursor.data[0] / SHARD_COUNT : 0;
}

static json_t *describe_input(const struct relation *relation, const struct relation_record *input)
{
    return json_pack("{ss ss sI sI}", "name", relation->name, "from",
                     relation_is_stored(relation) ? "state" : "source", "rows",
                     (json_int_t)input->fill.given_rows, "percent",
                     (json_int_t)percent_given(relation, input));
}

json_t *fill_describe(const struct pipeline_plan *plan, const struct record *record)
{
    static const char *const phases[] = {
        [FILL_WAITING] = "waiting", [FILL_FEEDING] = "reading", [FILL_SETTLING] = "finishing"};
    if (!record_has_unfilled(record))
        return json_null();
    json_t *relations = json_array();
    json_t *inputs = json_array();
    bool failed = false;
    for (size_t i = 0; i < record->relation_count; i++) {
        const struct relation_record *relation = &record->relations[i];
        if (relation->fill.is_unfilled)
            failed |= json_array_append_new(relations, json_string(relation->name)) != 0;
        if (fill_has_input(plan, record, i))
            failed |=
                json_array_append_new(inputs, describe_input(plan->relations[i], relation)) != 0;
    }
    json_t *fill = json_pack("{ss so so}", "phase", phases[record->fill_phase], "relations",
                             relations, "inputs", inputs);
    if (failed)
        json_decref(fill);
    return failed ? NULL : fill;
}
