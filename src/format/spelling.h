/* Numbers and dates as people write them. All text here is trimmed already. */
#pragma once

#include "format/choices.h"
#include "value/zone.h"

/* Anything longer is taken only as PostgreSQL spells it. */
#define SPELLING_MAX_BYTES ((size_t)96)

enum question {
    QUESTION_NONE,
    QUESTION_DECIMAL,
    QUESTION_DATE_ORDER,
    QUESTION_COUNT,
};

/* What a value's meaning depends on, and what the value itself suggests. */
struct clue {
    enum question question;
    int answer;   /* an enum decimal_mark or enum date_order; zero if either could be meant */
    bool is_weak; /* the other reading is possible, but unusual */
};

static inline bool spelling_is_number_type(enum type_id type)
{
    return type_is_integer(type) || type_is_float(type) || type == TYPE_NUMERIC;
}

static inline bool spelling_is_date_type(enum type_id type)
{
    return type == TYPE_DATE || type == TYPE_TIMESTAMP || type == TYPE_TIMESTAMPTZ;
}

struct clue spelling_number_clue(struct slice text, enum type_id type, char delimiter);
struct clue spelling_date_clue(struct slice text);

/* Takes thousands separators, and for an integer a fraction of zero. */
MUST_CHECK bool spelling_parse_number(struct type type, struct slice text, enum decimal_mark mark,
                                      struct arena *arena, struct value *value,
                                      struct error *error);

/* Whether it has a year, a month and a day, and is unlikely to be a version or a code. */
bool spelling_looks_like_date(struct slice text, struct slice *time);

/* A time with an offset becomes UTC, for a timestamp without a zone too. */
MUST_CHECK bool spelling_parse_date(struct type type, struct slice text, enum date_order order,
                                    struct zone_cache *zones, struct value *value,
                                    struct error *error);
