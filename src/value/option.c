#include "value/option.h"

#include "base/buffer.h"
#include "base/suggestion.h"

#include <strings.h>

#define MINUTE_MS INT64_C(60000)
#define DAY_MS (MINUTE_MS * 60 * 24)
#define QUANTITY_LIMIT 1e18

struct unit {
    const char *name;
    int64_t size;
};

static const struct unit time_units[] = {
    {"ms", 1},
    {"millisecond", 1},
    {"s", 1000},
    {"sec", 1000},
    {"second", 1000},
    {"min", MINUTE_MS},
    {"m", MINUTE_MS},
    {"minute", MINUTE_MS},
    {"h", 60 * MINUTE_MS},
    {"hour", 60 * MINUTE_MS},
    {"d", DAY_MS},
    {"day", DAY_MS},
    {"week", 7 * DAY_MS},
    {0},
};

static const struct unit size_units[] = {
    {"B", 1},    {"kB", KIB},  {"KiB", KIB},       {"MB", MIB},         {"MiB", MIB},
    {"GB", GIB}, {"GiB", GIB}, {"TB", 1024 * GIB}, {"TiB", 1024 * GIB}, {0},
};

static const struct unit no_units[] = {{"", 1}, {0}};

static bool names_unit(const char *text, const char *name)
{
    /* Whoever writes '6M' means months or megabytes, and would lose data after six minutes. */
    if (strcmp(text, "M") == 0)
        return false;
    size_t size = strlen(name);
    return strncasecmp(text, name, size) == 0 &&
           (!text[size] || (size > 2 && strcasecmp(text + size, "s") == 0));
}

static const struct unit *find_unit(const char *text, const struct unit *units)
{
    while (units->name && !names_unit(text, units->name))
        units++;
    return units->name ? units : NULL;
}

/* Gives what follows the number, or NULL. Does not depend on the locale, as strtod would. */
static const char *read_number(const char *text, bool takes_fraction, double *number)
{
    double fraction = 0;
    const char *start = text += strspn(text, " ");
    *number = 0;
    for (; (*text >= '0' && *text <= '9') || (*text == '.' && !fraction && takes_fraction);
         text++) {
        if (*text == '.')
            fraction = 1;
        else if (fraction)
            *number += (*text - '0') * (fraction /= 10);
        else
            *number = *number * 10 + (*text - '0');
    }
    return text - start > (fraction != 0) ? text + strspn(text, " ") : NULL;
}

/* Such as "1.5 GB". */
static bool read_quantity(const char *text, const struct unit *units, int64_t *quantity)
{
    double number;
    text = read_number(text, units != no_units, &number);
    const struct unit *unit = text ? find_unit(text, units) : NULL;
    if (!unit || number * (double)unit->size > QUANTITY_LIMIT)
        return false;
    *quantity = (int64_t)(number * (double)unit->size + 0.5);
    return true;
}

bool duration_parse(const char *text, int64_t *duration_ms)
{
    return read_quantity(text, time_units, duration_ms);
}

bool size_parse(const char *text, int64_t *bytes)
{
    return read_quantity(text, size_units, bytes);
}

bool rate_parse(const char *text, double *per_second)
{
    double count;
    text = read_number(text, true, &count);
    if (!text || *text != '/' || count <= 0 || count > QUANTITY_LIMIT)
        return false;
    const struct unit *unit = find_unit(text + 1 + strspn(text + 1, " "), time_units);
    *per_second = unit ? count * 1000 / (double)unit->size : 0;
    return unit != NULL;
}

bool option_fail_value(struct option option, const char *expected, struct error *error)
{
    error_set(error, ERROR_INVALID, "%s: \"%s\" is not a valid value for %s", option.place,
              excerpt_of(slice_of(option.value)).text, option.name);
    return FAIL_HINT(error, "give %s", expected);
}

bool option_fail_name(struct option option, const char *kind, const char *const *names,
                      struct error *error)
{
    error_set(error, ERROR_INVALID, "%s: the %s \"%s\" is not supported", option.place, kind,
              excerpt_of(slice_of(option.name)).text);
    struct buffer all = {0};
    for (const char *const *name = names; *name; name++)
        buffer_printf(&all, "%s%s", name == names ? "" : ", ", *name);
    error_set_hint(error, "use one of %.*s", SLICE_ARGS(buffer_slice(&all)));
    buffer_free(&all);
    return suggest_among(names, option.name, error);
}

bool option_read_count(struct option option, int64_t most, size_t *count, struct error *error)
{
    int64_t number;
    if (!read_quantity(option.value, no_units, &number) || number < 1 || number > most) {
        option_fail_value(option, "", error);
        return FAIL_HINT(error, "give a whole number from 1 to %lld", (long long)most);
    }
    *count = (size_t)number;
    return true;
}

bool option_read_duration(struct option option, int64_t least_ms, int64_t *duration_ms,
                          struct error *error)
{
    if (read_quantity(option.value, time_units, duration_ms) && *duration_ms >= least_ms)
        return true;
    option_fail_value(option, "", error);
    return FAIL_HINT(error, "give a time%s with its unit, such as '500ms', '5min' or '30d'",
                     least_ms ? " above zero" : "");
}

bool option_read_choice(struct option option, const char *no, const char *yes, bool *choice,
                        struct error *error)
{
    *choice = strcasecmp(option.value, yes) == 0;
    if (*choice || strcasecmp(option.value, no) == 0)
        return true;
    option_fail_value(option, "", error);
    return FAIL_HINT(error, "give '%s' or '%s'", no, yes);
}

bool option_is_named(struct option option, const char *name)
{
    return strcasecmp(option.name, name) == 0;
}
