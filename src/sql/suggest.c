#include "sql/suggest.h"

bool suggest_column(struct schema schema, const char *wanted, struct error *error)
{
    struct suggestion suggestion = {.wanted = wanted};
    for (size_t i = 0; i < schema.count; i++)
        suggestion_consider(&suggestion, schema.columns[i].name);
    return suggestion_offer(&suggestion, error);
}

bool suggest_relation(const struct pipeline_plan *plan, const char *wanted, struct error *error)
{
    struct suggestion suggestion = {.wanted = wanted};
    for (size_t i = 0; i < plan->relation_count; i++)
        suggestion_consider(&suggestion, plan->relations[i]->name);
    return suggestion_offer(&suggestion, error);
}
