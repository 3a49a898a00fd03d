#include "operator/call/crew.h"

#include "base/thread.h"

#include <stdlib.h>

struct crew {
    const struct callee *callee;
    const struct bell *bell;

    struct monitor monitor;
    struct errand_queue waiting, finished;
    size_t unfinished;
    bool is_leaving;

    size_t thread_count;
    struct thread threads[];
};

static void run_errand(const struct callee_code *code, struct errand *errand)
{
    struct attempt *attempt = &errand->attempt;
    code->run(code->context, attempt);
    if (attempt->outcome != ATTEMPT_DONE) {
        struct excerpt reason = excerpt_of(buffer_slice(&attempt->reply));
        buffer_put_string(errand_fail(errand, attempt->outcome),
                          *reason.text ? reason.text : "the function gave no reason");
    } else if (attempt->reply.size > REPLY_MAX_BYTES) {
        errand_refuse_reply(errand);
    } else if (attempt->reply.failed) {
        buffer_put_string(errand_fail(errand, ATTEMPT_UNKNOWN), "out of memory for the reply");
    }
}

static void *work(void *argument)
{
    struct crew *crew = argument;
    monitor_enter(&crew->monitor);
    while (!crew->is_leaving) {
        struct errand *errand = errand_pop(&crew->waiting);
        if (!errand) {
            monitor_wait(&crew->monitor);
            continue;
        }
        monitor_leave(&crew->monitor);
        run_errand(&crew->callee->code, errand);
        monitor_enter(&crew->monitor);
        if (!crew->finished.first)
            bell_ring(crew->bell);
        errand_push(&crew->finished, errand);
        crew->unfinished--;
    }
    monitor_leave(&crew->monitor);
    return NULL;
}

struct crew *crew_create(const struct callee *callee, const struct bell *bell, struct error *error)
{
    struct crew *crew = calloc(1, sizeof *crew + callee->concurrency * sizeof *crew->threads);
    if (!crew)
        return FAIL_MEMORY_NULL(error);
    crew->callee = callee;
    crew->bell = bell;
    monitor_init(&crew->monitor);
    return crew;
}

void crew_destroy(struct crew *crew)
{
    if (!crew)
        return;
    monitor_enter(&crew->monitor);
    assert(crew->unfinished == 0);
    crew->is_leaving = true;
    monitor_notify(&crew->monitor);
    monitor_leave(&crew->monitor);
    for (size_t i = 0; i < crew->thread_count; i++)
        thread_join(&crew->threads[i]);
    monitor_destroy(&crew->monitor);
    free(crew);
}

bool crew_send(struct crew *crew, struct errand *errand, struct error *error)
{
    monitor_enter(&crew->monitor);
    assert(crew->unfinished < crew->callee->concurrency);
    if (crew->unfinished >= crew->thread_count &&
        thread_start(&crew->threads[crew->thread_count], THREAD_STACK_BYTES, work, crew, error))
        crew->thread_count++;
    /* If the system refuses more threads, those that there are take turns. */
    bool ok = crew->thread_count > 0;
    if (ok) {
        errand_push(&crew->waiting, errand);
        crew->unfinished++;
    }
    monitor_leave(&crew->monitor);
    monitor_notify_one(&crew->monitor);
    return ok;
}

struct errand_queue crew_collect(struct crew *crew)
{
    monitor_enter(&crew->monitor);
    struct errand_queue finished = crew->finished;
    crew->finished = (struct errand_queue){0};
    monitor_leave(&crew->monitor);
    return finished;
}
