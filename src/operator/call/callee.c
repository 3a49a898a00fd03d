#include "operator/call/callee.h"

#include "base/file.h"
#include "operator/call/endpoint.h"
#include "value/option.h"

#define MAX_ATTEMPTS 1000000
#define MAX_CONCURRENCY 10000
#define MAX_TIMEOUT_MS (INT64_C(24) * 60 * 60 * 1000)
#define MIN_RATE_PER_SECOND 1e-6

struct callee callee_default(const char *name)
{
    return (struct callee){
        .name = name, .timeout_ms = 30000, .max_attempts = 10, .concurrency = 64};
}

static bool read_limit(struct option option, int64_t most, uint32_t *limit, struct error *error)
{
    size_t count;
    TRY(option_read_count(option, most, &count, error));
    *limit = (uint32_t)count;
    return true;
}

static bool set_timeout(struct callee *callee, struct option option, struct error *error)
{
    int64_t timeout_ms;
    if (!duration_parse(option.value, &timeout_ms) || timeout_ms < 1 || timeout_ms > MAX_TIMEOUT_MS)
        return option_fail_value(option, "a time from '1ms' to '24h', such as '10s'", error);
    callee->timeout_ms = timeout_ms;
    return true;
}

static bool set_rate(struct callee *callee, struct option option, struct error *error)
{
    double rate;
    if (!rate_parse(option.value, &rate) || rate < MIN_RATE_PER_SECOND)
        return option_fail_value(option, "a rate such as '100/s', '600/min' or '1000/h'", error);
    callee->rate_per_second = rate;
    return true;
}

static bool set_for_http(struct callee *callee, struct option option, struct error *error)
{
    if (endpoint_header_name(option))
        return endpoint_check_header(option, error);
    if (option_is_named(option, "reconcile_url")) {
        TRY(endpoint_check_url(option, "reconcile_url", error));
        callee->reconcile_url = option.value;
        return true;
    }
    if (option_is_named(option, "ca_file")) {
        if (!*option.value)
            return option_fail_value(option, "the path of a file of PEM certificates", error);
        callee->ca_file = option.value;
        return true;
    }
    static const char *const names[] = {"timeout",       "max_attempts", "concurrency",
                                        "rate_limit",    "on_error",     "\"header.NAME\"",
                                        "reconcile_url", "ca_file",      NULL};
    return option_fail_name(option, "setting", names, error);
}

bool callee_set(struct callee *callee, struct option option, struct error *error)
{
    if (option_is_named(option, "timeout"))
        return set_timeout(callee, option, error);
    if (option_is_named(option, "max_attempts"))
        return read_limit(option, MAX_ATTEMPTS, &callee->max_attempts, error);
    if (option_is_named(option, "concurrency"))
        return read_limit(option, MAX_CONCURRENCY, &callee->concurrency, error);
    if (option_is_named(option, "rate_limit"))
        return set_rate(callee, option, error);
    if (option_is_named(option, "on_error"))
        return option_read_choice(option, "stop", "skip", &callee->skips_failures, error);
    if (callee->declared)
        return set_for_http(callee, option, error);
    static const char *const names[] = {"timeout",    "max_attempts", "concurrency",
                                        "rate_limit", "on_error",     NULL};
    return option_fail_name(option, "setting", names, error);
}

bool callee_declare(struct callee *callee, const struct remote_function *function,
                    const char *folder, struct arena *arena, struct error *error)
{
    callee->declared = function;
    TRY(endpoint_check_url(function->url, "the function's URL", error));
    for (size_t i = 0; i < function->settings.count; i++)
        TRY(callee_set(callee, function->settings.options[i], error));
    return !callee->ca_file ||
           (callee->ca_file = path_resolve(arena, folder, callee->ca_file, error));
}

struct callee *callee_named(struct callee_list callees, struct slice name)
{
    for (size_t i = 0; i < callees.count; i++)
        if (slice_equal(slice_of(callees.all[i].name), name))
            return &callees.all[i];
    return NULL;
}
