/* What sources and sinks share. */
#pragma once

#include "sql/plan.h"

/* Tells the user of something that does not stop the run. `warn` may be NULL. */
struct warner {
    void (*warn)(void *context, const struct error *warning);
    void *context;
};

static inline void warner_tell(struct warner warner, const struct error *warning)
{
    if (warner.warn)
        warner.warn(warner.context, warning);
}

/* Who it is that makes and holds things on other systems. */
struct owner {
    uint64_t pipeline; /* random, and the same in every copy of the state directory */
    uint64_t copy;     /* tells this state directory from a copy of it */
};

/* The value of an option, or the fallback. */
static inline const char *connector_option(const struct relation *relation, const char *name,
                                           const char *fallback)
{
    const struct option *option = option_find(relation->options, name);
    return option ? option->value : fallback;
}

/* Refuses any option but `connector` and those in `known`, which ends with NULL. The first
 * `required_count` of those must be there, and not be empty. Errors are ERROR_INVALID. */
MUST_CHECK bool connector_check_options(const struct relation *relation, const char *const *known,
                                        size_t required_count, struct error *error);

/* Appends text between two quotes, with each such quote in it doubled, as SQL has it. */
void connector_put_quoted(struct slice text, char quote, struct buffer *sql);
