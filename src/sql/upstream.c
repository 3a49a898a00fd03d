/* Which relations a plan or a relation is computed from. */
#include "sql/plan.h"

#include <stdlib.h>

void plan_mark_scanned(const struct plan *plan, bool *marked)
{
    if (plan->kind == PLAN_SCAN)
        marked[plan->relation->index] = true;
    for (size_t i = 0; i < plan->input_count; i++)
        plan_mark_scanned(plan->inputs[i], marked);
}

void plan_mark_upstream(const struct pipeline_plan *pipeline, const struct relation *relation,
                        bool *marked)
{
    marked[relation->index] = true;
    if (relation->sink.copied)
        marked[relation->sink.copied->index] = true;
    for (size_t i = relation->index + 1; relation->plan && i-- > 0;) {
        if (marked[i] && pipeline->relations[i]->plan)
            plan_mark_scanned(pipeline->relations[i]->plan, marked);
    }
}

bool plan_feeds(const struct pipeline_plan *pipeline, const struct relation *source,
                const struct relation *reader, bool *is_fed, struct error *error)
{
    *is_fed = reader->sink.copied == source;
    if (!reader->plan)
        return true;
    bool *marked = calloc(pipeline->relation_count, sizeof *marked);
    if (!marked)
        return FAIL_MEMORY(error);
    plan_mark_upstream(pipeline, reader, marked);
    *is_fed = marked[source->index];
    free(marked);
    return true;
}
