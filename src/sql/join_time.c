#include "sql/join_time.h"

#include "sql/event_time.h"
#include "sql/expression.h"
#include "value/calendar.h"

#define SHORTEST_MONTH_DAYS 28
#define LONGEST_MONTH_DAYS 31
#define MAX_TERMS 2

/* A sum of event times, and of a constant that is known only roughly if it has months. */
struct time_sum {
    size_t columns[MAX_TERMS];
    int signs[MAX_TERMS];
    size_t count;
    int128 least_us, most_us;
};

static void add_interval(struct time_sum *sum, struct interval interval, int sign)
{
    int128 fixed_us = interval.micros + (int128)interval.days * MICROS_PER_DAY;
    int128 short_us =
        sign * (fixed_us + (int128)interval.months * SHORTEST_MONTH_DAYS * MICROS_PER_DAY);
    int128 long_us =
        sign * (fixed_us + (int128)interval.months * LONGEST_MONTH_DAYS * MICROS_PER_DAY);
    sum->least_us += MIN(short_us, long_us);
    sum->most_us += MAX(short_us, long_us);
}

/* False if the expression is no such sum. */
static bool add_terms(struct time_sum *sum, const struct expression *term, int sign,
                      const struct plan *pairs)
{
    if (term->kind == EXPRESSION_CONSTANT) {
        TRY(term->type.id == TYPE_INTERVAL && !term->constant.is_null);
        add_interval(sum, term->constant.interval, sign);
        return true;
    }
    if (term->kind == EXPRESSION_CALL) {
        bool subtracts = strcmp(term->function->name, "-") == 0;
        return (subtracts || strcmp(term->function->name, "+") == 0) && term->argument_count == 2 &&
               add_terms(sum, term->arguments[0], sign, pairs) &&
               add_terms(sum, term->arguments[1], subtracts ? -sign : sign, pairs);
    }
    if (term->kind == EXPRESSION_CAST && !term->type.has_scale &&
        (term->type.id == TYPE_TIMESTAMP || term->type.id == TYPE_TIMESTAMPTZ))
        return add_terms(sum, term->arguments[0], sign, pairs);
    TRY(term->kind == EXPRESSION_COLUMN && sum->count < MAX_TERMS &&
        plan_traces_event_time(pairs, term->column, NULL));
    sum->columns[sum->count] = term->column;
    sum->signs[sum->count++] = sign;
    return true;
}

/* What one comparison says, with INT64_MIN and INT64_MAX for an open end. */
static bool read_comparison(const struct plan *join, const struct expression *comparison,
                            struct join_bound *bound)
{
    struct plan pairs = *join;
    pairs.join.kind = JOIN_INNER;
    struct time_sum sum = {0};
    TRY(comparison->kind == EXPRESSION_COMPARE &&
        add_terms(&sum, comparison->arguments[0], 1, &pairs) &&
        add_terms(&sum, comparison->arguments[1], -1, &pairs) && sum.count == MAX_TERMS &&
        sum.signs[0] != sum.signs[1]);
    size_t right = sum.columns[1] > sum.columns[0];
    size_t left_count = join->inputs[0]->schema.count;
    TRY(sum.columns[!right] < left_count && sum.columns[right] >= left_count &&
        sum.least_us > INT64_MIN / 2 && sum.most_us < INT64_MAX / 2);

    /* The comparison is of sign * (right - left) + constant with zero. */
    bool is_positive = sum.signs[right] > 0;
    bool has_least =
        !(comparison->comparison & (is_positive ? COMPARISON_LESS : COMPARISON_GREATER));
    bool has_most =
        !(comparison->comparison & (is_positive ? COMPARISON_GREATER : COMPARISON_LESS));
    int64_t least_us = (int64_t)(is_positive ? -sum.most_us : sum.least_us);
    int64_t most_us = (int64_t)(is_positive ? -sum.least_us : sum.most_us);
    *bound = (struct join_bound){{sum.columns[!right], sum.columns[right] - left_count},
                                 has_least ? least_us : INT64_MIN,
                                 has_most ? most_us : INT64_MAX};
    return true;
}

bool join_find_bound(const struct plan *join, struct join_bound *bound)
{
    TRY(!join->inputs[0]->changing && !join->inputs[1]->changing);
    for (size_t i = 0; i < join->join.key_count; i++) {
        const struct join_key *key = &join->join.keys[i];
        *bound = (struct join_bound){{key->columns[0], key->columns[1]}, 0, 0};
        if (!key->matches_null && plan_traces_event_time(join->inputs[0], key->columns[0], NULL) &&
            plan_traces_event_time(join->inputs[1], key->columns[1], NULL))
            return true;
    }
    TRY(join->join.condition);
    size_t count;
    struct expression *const *conditions = expression_conjuncts(&join->join.condition, &count);
    for (size_t first = 0; first < count; first++) {
        if (!read_comparison(join, conditions[first], bound))
            continue;
        for (size_t i = first + 1; i < count; i++) {
            struct join_bound other;
            if (!read_comparison(join, conditions[i], &other) ||
                memcmp(other.columns, bound->columns, sizeof other.columns) != 0)
                continue;
            bound->least_us = MAX(bound->least_us, other.least_us);
            bound->most_us = MIN(bound->most_us, other.most_us);
        }
        if (bound->least_us > INT64_MIN && bound->most_us < INT64_MAX)
            return true;
    }
    return false;
}
