/* Rows that part ways and meet again under one key must not overtake each other, or a late delete
 * could remove the row that has replaced it. */
#include "sql/plan.h"

#include <stdlib.h>

struct search {
    const struct pipeline_plan *pipeline;
    plan_test *delays;
    const struct relation *keeper;
    /* By relation: whether it hands its rows on to the keeper one by one; and two for scratch. */
    bool *passes_on, *left, *right;
};

static bool has_delay(const struct plan *plan, plan_test *delays)
{
    bool found = plan && delays(plan);
    for (size_t i = 0; plan && !found && i < plan->input_count; i++)
        found = has_delay(plan->inputs[i], delays);
    return found;
}

static void mark_sources(const struct search *search, const struct plan *plan, bool *marked)
{
    memset(marked, false, search->keeper->index * sizeof *marked);
    plan_mark_scanned(plan, marked);
    for (size_t i = search->keeper->index; i-- > 0;) {
        if (marked[i] && search->pipeline->relations[i]->plan)
            plan_mark_scanned(search->pipeline->relations[i]->plan, marked);
    }
}

static bool arms_race(const struct search *search, const struct plan *a, const struct plan *b)
{
    bool are_related = false;
    bool are_uneven = has_delay(a, search->delays) || has_delay(b, search->delays);
    mark_sources(search, a, search->left);
    mark_sources(search, b, search->right);
    for (size_t i = 0; i < search->keeper->index; i++) {
        are_related |= search->left[i] && search->right[i];
        are_uneven |= search->left[i] != search->right[i] &&
                      has_delay(search->pipeline->relations[i]->plan, search->delays);
    }
    return are_related && are_uneven;
}

/* Two INSERTs that set different columns cannot undo each other. */
static bool share_columns(const struct relation *table, size_t a, size_t b)
{
    const bool *first = table->stored.inserts[a].listed;
    const bool *second = table->stored.inserts[b].listed;
    bool found = !first || !second;
    for (size_t c = 0; !found && c < table->schema.count; c++)
        found = first[c] && second[c] && !relation_has_in_key(table, c);
    return found;
}

static bool has_race(const struct search *search, const struct plan *plan)
{
    const struct relation *keeper = search->keeper;
    if (plan->kind == PLAN_AGGREGATE || plan->kind == PLAN_RANK)
        return false;
    if (plan->kind == PLAN_SCAN) {
        const struct relation *read = plan->relation;
        search->passes_on[read->index] = read->plan && read->kind != RELATION_HANDLER &&
                                         !(read->kind == RELATION_TABLE && read->key);
        return false;
    }
    bool lists_columns = plan == keeper->plan && keeper->kind == RELATION_TABLE;
    for (size_t a = 0; a < plan->input_count; a++) {
        for (size_t b = 0; b < a; b++) {
            if ((!lists_columns || share_columns(keeper, a, b)) &&
                arms_race(search, plan->inputs[a], plan->inputs[b]))
                return true;
        }
        if (has_race(search, plan->inputs[a]))
            return true;
    }
    return false;
}

static bool keeps_last_row(const struct relation *relation)
{
    return relation->plan && relation->key &&
           (relation->kind == RELATION_SINK ||
            (relation->kind == RELATION_TABLE && relation->stored.engine != MERGE_AGGREGATION));
}

bool plan_find_race(const struct pipeline_plan *pipeline, plan_test *delays,
                    const struct relation **found, struct error *error)
{
    size_t count = pipeline->relation_count;
    bool *marks = calloc(3 * count, sizeof *marks);
    if (!marks)
        return FAIL_MEMORY(error);
    *found = NULL;
    for (size_t k = 0; !*found && k < count; k++) {
        struct search search = {pipeline, delays,        pipeline->relations[k],
                                marks,    marks + count, marks + 2 * count};
        memset(marks, false, count * sizeof *marks);
        marks[k] = keeps_last_row(search.keeper);
        for (size_t i = k + 1; !*found && i-- > 0;) {
            if (marks[i] && has_race(&search, pipeline->relations[i]->plan))
                *found = search.keeper;
        }
    }
    free(marks);
    return true;
}
