#include "server/web/web.h"

#include "base/clock.h"
#include "base/forks.h"
#include "engine/status.h"
#include "server/web/page.h"
#include "server/web/preview.h"
#include "server/web/routes.h"
#include "server/web/sampler.h"

#include <stdio.h>
#include <stdlib.h>

#define SAMPLE_PAUSE_MS 1000
#define PREVIEW_PAUSE_MS 1000
/* Previews rest this many times as long as they took, up to a limit. */
#define PREVIEW_REST_FACTOR 20
#define PREVIEW_PAUSE_MAX_MS 30000

struct web {
    struct tcp_endpoint endpoint;
    char url[sizeof(struct tcp_endpoint) + sizeof "http://:65535/"];
    struct board board;
    struct routes routes;
    struct http *http;

    struct sampler sampler;
    struct problem obstacle;
    struct observer *observer; /* NULL unless a run is followed */
    struct thread sampling, previewing;
};

/* A failure leaves the last bulletins up. They then age, which /healthz and the page show. */
static void *keep_sampling(void *argument)
{
    struct web *web = argument;
    do {
        struct error passing;
        json_t *status = status_take(web->observer, &passing);
        (void)!(status && sampler_post(&web->sampler, status, true, &passing));
    } while (board_rest(&web->board, SAMPLE_PAUSE_MS));
    return NULL;
}

/* Works only while a page is open. */
static void *keep_previewing(void *argument)
{
    struct web *web = argument;
    uint64_t checkpoint = UINT64_MAX;
    while (board_await_interest(&web->board, BULLETIN_PREVIEWS)) {
        int64_t began_ms = clock_steady_ms();
        struct bulletin bulletin = {0};
        struct error passing;
        if (!previews_write(web->observer, &checkpoint, &bulletin.text, &passing) ||
            (bulletin.text.size &&
             !board_post(&web->board, BULLETIN_PREVIEWS, &bulletin, &passing)))
            checkpoint = UINT64_MAX;
        buffer_free(&bulletin.text);
        int64_t rest_ms = PREVIEW_REST_FACTOR * (clock_steady_ms() - began_ms);
        board_rest(&web->board, MIN(MAX(rest_ms, PREVIEW_PAUSE_MS), PREVIEW_PAUSE_MAX_MS));
    }
    return NULL;
}

static bool post_checkpoint(struct web *web, const char *state, const struct problem *problem,
                            bool ages, struct error *error)
{
    json_t *status = status_of_checkpoint(web->observer, state, problem, error);
    return status && sampler_post(&web->sampler, status, ages, error);
}

static bool post_first_bulletins(struct web *web, struct error *error)
{
    struct bulletin page = {0};
    struct bulletin previews = {0};
    buffer_put_string(&previews.text, "{\"tables\": [], \"table_count\": 0}");
    bool ok = board_post(&web->board, BULLETIN_PREVIEWS, &previews, error) &&
              page_assemble(&page.text, &web->routes.page_policy, error) &&
              board_post(&web->board, BULLETIN_PAGE, &page, error) &&
              post_checkpoint(web, "stopped", &web->obstacle, false, error);
    buffer_free(&page.text);
    return ok;
}

static bool start_serving(struct web *web, struct error *error)
{
    int listener;
    forks_suspend();
    if (tcp_listen(&web->endpoint, &listener, error))
        web->http = http_start(listener, routes_answer, &web->routes, error);
    forks_resume();
    return web->http != NULL;
}

struct web *web_open(const char *address, const char *token, const char *title, struct error *error)
{
    struct web *web = calloc(1, sizeof *web);
    if (!web)
        return FAIL_MEMORY_NULL(error);
    board_init(&web->board);
    web->routes.board = &web->board;
    web->sampler = (struct sampler){.board = &web->board, .title = title};
    if (!tcp_endpoint_parse(address, &web->endpoint, error) ||
        !guard_init(&web->routes.guard, &web->endpoint, token, error) ||
        !post_first_bulletins(web, error) || !start_serving(web, error)) {
        web_close(web);
        return NULL;
    }
    snprintf(web->url, sizeof web->url, "http://%s:%u/", web->endpoint.host, web->endpoint.port);
    return web;
}

void web_close(struct web *web)
{
    if (!web)
        return;
    assert(!web->observer);
    http_stop(web->http);
    sampler_clear(&web->sampler);
    buffer_free(&web->routes.page_policy);
    board_destroy(&web->board);
    free(web);
}

const char *web_url(const struct web *web)
{
    return web->url;
}

void web_note_start(struct web *web, const struct error *obstacle)
{
    if (!web)
        return;
    if (obstacle)
        problem_raise(&web->obstacle, obstacle);
    else
        web->obstacle = (struct problem){0};
    sampler_clear(&web->sampler);
    /* If memory has run out, the run fails too, and says so. */
    struct error ignored;
    (void)!post_checkpoint(web, obstacle ? "stalled" : "loading", &web->obstacle, false, &ignored);
}

bool web_follow(struct web *web, struct observer *observer, struct error *error)
{
    if (!web)
        return true;
    web->observer = observer;
    sampler_clear(&web->sampler);
    board_set_run(&web->board, true);
    return post_checkpoint(web, "loading", &(struct problem){0}, true, error) &&
           thread_start(&web->sampling, THREAD_STACK_BYTES, keep_sampling, web, error) &&
           thread_start(&web->previewing, THREAD_STACK_BYTES, keep_previewing, web, error);
}

void web_note_end(struct web *web, const struct error *failure)
{
    if (!web)
        return;
    board_set_run(&web->board, false);
    thread_join(&web->sampling);
    thread_join(&web->previewing);
    struct problem problem = {0};
    if (failure)
        problem_raise(&problem, failure);
    /* If this fails, the last bulletins age, and /healthz fails for that. */
    struct error ignored;
    (void)!post_checkpoint(web, failure ? "failed" : "stopped", &problem, false, &ignored);
    web->observer = NULL;
}
