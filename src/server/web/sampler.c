#include "server/web/sampler.h"

#include "base/clock.h"
#include "base/report.h"
#include "engine/json_parts.h"
#include "server/web/history.h"
#include "server/web/metrics.h"
#include "server/web/tally.h"

void sampler_clear(struct sampler *sampler)
{
    json_decref(sampler->latest);
    json_decref(sampler->history);
    sampler->latest = sampler->history = NULL;
}

static bool post_json(struct sampler *sampler, enum bulletin_kind kind, const json_t *json,
                      int64_t taken_ms, struct error *error)
{
    struct bulletin bulletin = {.taken_ms = taken_ms};
    bulletin.text.failed = !json || !json_write(json, &bulletin.text, error);
    buffer_put_byte(&bulletin.text, '\n');
    return board_post(sampler->board, kind, &bulletin, error);
}

static bool post_health(struct sampler *sampler, const json_t *status, int64_t taken_ms,
                        struct error *error)
{
    struct bulletin bulletin = {.is_alarm = json_has_text(status, "state", "stalled") ||
                                            json_has_text(status, "state", "failed"),
                                .taken_ms = taken_ms};
    if (!taken_ms && json_has_text(status, "state", "loading"))
        bulletin.recovering_since_ms = clock_steady_ms();
    const json_t *problems = json_at(status, "problems");
    buffer_printf(&bulletin.text, "%s\n", json_string_value(json_at(status, "state")));
    for (size_t i = 0; i < json_array_size(problems); i++)
        REPORT_LINE(&bulletin.text, "%s",
                    json_string_value(json_at(json_array_get(problems, i), "message")));
    return board_post(sampler->board, BULLETIN_HEALTH, &bulletin, error);
}

/* A busy pipeline's status falls back on the checkpoint's figures. The last ones are nearer. */
static bool keep_last_figures(json_t *status, const json_t *latest)
{
    static const char *const kept[] = {"sources", "relations", "sinks", "keys", "calls", "cluster"};
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        TRY(json_object_set(status, kept[i], json_at(latest, kept[i])) == 0);
    return json_object_set(json_at(status, "checkpoint"), "failures",
                           json_at(latest, "checkpoint.failures")) == 0;
}

/* The page has no use for these, and they can be long. */
static void drop_details(json_t *status)
{
    const json_t *sources = json_at(status, "sources");
    for (size_t i = 0; i < json_array_size(sources); i++)
        json_object_del(json_array_get(sources, i), "splits");
    json_object_del(status, "tables");
}

static bool follow(struct sampler *sampler, json_t *status)
{
    bool is_busy = json_real_value(json_at(status, "busy_seconds")) > 0;
    TRY(is_busy && sampler->latest ? keep_last_figures(status, sampler->latest)
                                   : tally_add(status, sampler->latest));
    /* A run's first and last status are a checkpoint's, which say nothing of rates. */
    bool is_sample = json_real_value(json_at(status, "uptime_seconds")) > 0;
    drop_details(status);
    json_decref(sampler->latest);
    sampler->latest = json_incref(status);
    return (sampler->history || (sampler->history = json_array())) &&
           (!is_sample || history_add(sampler->history, status));
}

static bool post_figures(struct sampler *sampler, int64_t taken_ms, struct error *error)
{
    struct bulletin metrics = {.taken_ms = taken_ms};
    metrics_write(sampler->latest, &metrics.text);
    json_t *live = json_pack("{so sO sO}", "title", json_text(sampler->title), "status",
                             sampler->latest, "history", sampler->history);
    bool ok = board_post(sampler->board, BULLETIN_METRICS, &metrics, error) &&
              post_json(sampler, BULLETIN_LIVE, live, taken_ms, error);
    json_decref(live);
    return ok;
}

bool sampler_post(struct sampler *sampler, json_t *status, bool ages, struct error *error)
{
    int64_t taken_ms = ages ? clock_steady_ms() : 0;
    bool ok = post_health(sampler, status, taken_ms, error) &&
              post_json(sampler, BULLETIN_STATUS, status, taken_ms, error) &&
              (follow(sampler, status) || FAIL_MEMORY(error)) &&
              post_figures(sampler, taken_ms, error);
    json_decref(status);
    return ok;
}
