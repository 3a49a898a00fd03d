/* A request is the table's identity, the input's run and its number (8 bytes each), and whether to
 * skip (1). */
#include "engine/unpark.h"

#include "base/versions.h"
#include "engine/internal.h"
#include "sql/suggest.h"

#include <inttypes.h>
#include <stdlib.h>

static void put_shell_word(const char *word, struct buffer *out)
{
    bool is_plain = *word && *word != '-' &&
                    !word[strspn(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                       "0123456789_.-")];
    buffer_put_string(out, is_plain ? "" : "'");
    for (; *word; word++)
        buffer_put_slice(out, *word == '\'' ? slice_of("'\\''") : (struct slice){word, 1});
    buffer_put_string(out, is_plain ? "" : "'");
}

void parked_describe(const struct relation_record *relation, struct error *problem)
{
    const struct mail_record *mail = &relation->mail;
    if (mail->parked_keys == 1)
        error_set(problem, ERROR_DATA, "\"%s\" has parked a key whose replay differs: %s",
                  relation->name, mail->difference);
    else
        error_set(problem, ERROR_DATA,
                  "\"%s\" has parked %" PRIu64 " keys whose replay differs; the first: %s",
                  relation->name, mail->parked_keys, mail->difference);
    struct buffer command = {0};
    buffer_put_string(&command, "pawl unpark ");
    put_shell_word(relation->name, &command);
    buffer_printf(&command, " --input %016" PRIx64 "-%" PRIu64, mail->parked_input.run,
                  mail->parked_input.number);
    error_set_hint(problem,
                   "put the old code back, make the new call with `%.*s --retry`, or put the input "
                   "in pawl_rejects with `%.*s --skip`",
                   SLICE_ARGS(buffer_slice(&command)), SLICE_ARGS(buffer_slice(&command)));
    buffer_free(&command);
}

static bool act(struct engine *engine, struct reader *request, bool *must_wait, struct error *error)
{
    uint64_t identity = reader_u64(request);
    struct decision decision = {.input.run = reader_u64(request)};
    decision.input.number = reader_u64(request);
    decision.skips = reader_byte(request);
    struct mailroom *mailroom;
    for (size_t i = 0; (mailroom = graph_mailroom(engine->graph, i)); i++) {
        if (mailroom->plan ||
            engine->record.relations[mailroom->relation->index].identity != identity)
            continue;
        /* After a start, a difference shows only once its key has been resumed. */
        if ((*must_wait = mailroom->has_work))
            return true;
        uint64_t before = mailroom->parked_keys;
        TRY(handler_unpark(mailroom->stage, engine->store, decision, error));
        uint64_t count = before - mailroom->parked_keys;
        engine_log(engine, !count, "", "%s %" PRIu64 " parked %s of \"%s\"",
                   decision.skips ? "skipping" : "retrying", count, count == 1 ? "input" : "inputs",
                   mailroom->relation->name);
    }
    return true;
}

const struct request_type unpark_requests = {
    "unparks", {"PAWL-UNP", VERSION_OF_UNPARK_REQUEST}, act};

static bool parse_input(const char *text, struct input_id *input, struct error *error)
{
    char *rest;
    input->run = strtoull(text, &rest, 16);
    if (input->run && rest == text + 16 && *rest == '-' && rest[1] >= '0' && rest[1] <= '9') {
        input->number = strtoull(rest + 1, &rest, 10);
        if (!*rest)
            return true;
    }
    error_set(error, ERROR_INVALID, "\"%s\" is not the id of an input",
              excerpt_of(slice_of(text)).text);
    return FAIL_HINT(error, "`pawl status` shows it in the hint for a parked key");
}

static bool write_request(const struct observer *observer, const struct record *record,
                          const char *table, struct decision decision, struct error *error)
{
    const struct relation *relation = relation_named(observer->plan, table);
    if (!relation || relation->kind != RELATION_HANDLER) {
        error_set(error, ERROR_INVALID, "there is no handler's table \"%s\"",
                  excerpt_of(slice_of(table)).text);
        error_set_hint(error, "`pawl status` names the table of each parked key");
        return suggest_relation(observer->plan, table, error);
    }
    struct buffer body = {0};
    buffer_put_u64(&body, record->relations[relation->index].identity);
    buffer_put_u64(&body, decision.input.run);
    buffer_put_u64(&body, decision.input.number);
    buffer_put_byte(&body, decision.skips);
    bool ok = buffer_check(&body, error) &&
              request_write(observer->directory, &unpark_requests, buffer_slice(&body), error);
    buffer_free(&body);
    return ok;
}

bool unpark_request(const char *directory, const char *table, const char *input, bool skips,
                    struct buffer *report, struct error *error)
{
    struct decision decision = {.skips = skips};
    TRY(!input || parse_input(input, &decision.input, error));
    struct observer *observer = stopped_observer_open(directory, LOOK_AT_RECORD, error);
    TRY(observer);
    struct observation seen;
    bool ok = observer->look(observer, (struct look){.kind = LOOK_AT_RECORD}, &seen, error) &&
              write_request(observer, &seen.committed, table, decision, error);
    observation_free(&seen);
    stopped_observer_close(observer);
    if (ok)
        buffer_printf(report,
                      "%s of \"%s\" will be %s: now if the pipeline is running, else on its next "
                      "run\n",
                      input ? "that input" : "every parked input", excerpt_of(slice_of(table)).text,
                      skips ? "skipped" : "retried");
    return ok && buffer_check(report, error);
}
