/* Reading the values of options and settings. Errors name the option's place, and show its value.
 */
#pragma once

#include "base/error.h"
#include "value/type.h"

/* Such as "1.5 min", "4GB" and "100/s". */
MUST_CHECK bool duration_parse(const char *text, int64_t *duration_ms);
MUST_CHECK bool size_parse(const char *text, int64_t *bytes);
MUST_CHECK bool rate_parse(const char *text, double *per_second);

bool option_is_named(struct option option, const char *name);

MUST_CHECK bool option_read_count(struct option option, int64_t most, size_t *count,
                                  struct error *error);
MUST_CHECK bool option_read_duration(struct option option, int64_t least_ms, int64_t *duration_ms,
                                     struct error *error);
MUST_CHECK bool option_read_choice(struct option option, const char *no, const char *yes,
                                   bool *choice, struct error *error);

/* Both return false. The names end with NULL. */
bool option_fail_value(struct option option, const char *expected, struct error *error);
bool option_fail_name(struct option option, const char *kind, const char *const *names,
                      struct error *error);
