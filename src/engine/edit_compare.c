#include "engine/edit_compare.h"

#include "connector/connector.h"

static bool asks_the_same(const struct remote_function *a, const struct remote_function *b)
{
    bool is_same = strcmp(a->name, b->name) == 0 && a->parameters.count == b->parameters.count;
    for (size_t i = 0; is_same && i < a->parameters.count; i++)
        is_same = strcmp(a->parameters.columns[i].name, b->parameters.columns[i].name) == 0 &&
                  type_equal(a->parameters.columns[i].type, b->parameters.columns[i].type);
    return is_same;
}

bool plan_corrects_type(const struct pipeline_plan *before, const struct pipeline_plan *now)
{
    bool differs = false;
    for (size_t b = 0; b < before->function_count; b++) {
        size_t n = 0;
        while (n < now->function_count && !asks_the_same(before->functions[b], now->functions[n]))
            n++;
        TRY(n < now->function_count);
        differs |= !type_equal(before->functions[b]->result, now->functions[n]->result);
    }
    return differs;
}

static bool is_same_column(const struct column *a, const struct column *b)
{
    return strcmp(a->name, b->name) == 0 && type_equal(a->type, b->type);
}

/* The first column from that one on which a stored row spells out beside its key. */
static size_t next_in_image(const struct relation *mirror, size_t column)
{
    while (column < mirror->schema.count && relation_has_in_key(mirror, column) &&
           !type_is_loose(mirror->schema.columns[column].type))
        column++;
    return column;
}

/* A meaning lists the columns on its first line. The rest is the key, the formulas and the table.
 */
static const char *meaning_after_columns(const struct relation *relation)
{
    return relation->meaning + strcspn(relation->meaning, "\n");
}

bool mirror_gains_columns(const struct relation *before, const struct relation *now)
{
    TRY(before->is_mirrored && now->is_mirrored && before->key &&
        before->key_count == now->key_count && before->schema.count < now->schema.count &&
        strcmp(meaning_after_columns(before), meaning_after_columns(now)) == 0);
    const struct column *old = before->schema.columns;
    const struct column *new = now->schema.columns;
    for (size_t k = 0; k < before->key_count; k++)
        TRY(is_same_column(&old[before->key[k]], &new[now->key[k]]));
    size_t n = next_in_image(now, 0);
    for (size_t b = next_in_image(before, 0); b < before->schema.count;
         b = next_in_image(before, b + 1), n = next_in_image(now, n + 1))
        TRY(n < now->schema.count && is_same_column(&old[b], &new[n]));
    return true;
}

bool mirror_comes_or_goes(const struct relation *before, const struct relation *now)
{
    return before->is_captured && now->is_captured && before->is_mirrored != now->is_mirrored &&
           strcmp(connector_option(before, "table", ""), connector_option(now, "table", "")) == 0;
}
