/* The dispatcher and its journal, with a C function that acts out each call's request: its letters
 * are the outcomes of the attempts and inquiries, in turn. */
#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"
#include "operator/call/dispatcher.h"
#include "operator/call/endpoint.h"
#include "operator/call/journal.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/resource.h>

#include <cmocka.h>

#define RUN 7
#define MAX_CALLS 200
#define PATIENCE_MS 60000

struct history {
    struct uuid_text key;
    char asked[16]; /* 's' for a send, 'i' for an inquiry */
    char noted[8];  /* the first letter of each state */
    char reply[256];
};

struct rig {
    struct path folder;
    struct bell bell;
    struct callee callee;
    struct dispatcher *dispatcher;
    struct dispatcher_health health;
    struct error error;

    struct buffer taken; /* all notes so far */
    uint64_t position;
    size_t note_count, open_calls, most_open_calls;
    struct buffer start_order;

    struct monitor monitor;
    struct history calls[MAX_CALLS];
    size_t entered;
    bool is_gate_shut;
};

static void act(void *context, struct attempt *attempt)
{
    struct rig *rig = context;
    struct history *call = rig->calls;
    monitor_enter(&rig->monitor);
    while (strcmp(call->key.text, attempt->key.text) != 0)
        call++;
    size_t step = strlen(call->asked);
    call->asked[step] = attempt->is_inquiry ? 'i' : 's';
    rig->entered++;
    monitor_notify(&rig->monitor);
    while (rig->is_gate_shut)
        monitor_wait(&rig->monitor);
    monitor_leave(&rig->monitor);

    char letter = attempt->request.data[step];
    attempt->outcome = strchr("DB", letter)   ? ATTEMPT_DONE
                       : letter == 'F'        ? ATTEMPT_FAILED
                       : strchr("NW", letter) ? ATTEMPT_NOT_RUN
                                              : ATTEMPT_UNKNOWN;
    attempt->retry_after_ms = letter == 'W' ? 10 * PATIENCE_MS : 0;
    buffer_printf(&attempt->reply, "%c%zu", letter, step);
    if (letter == 'B' && buffer_reserve(&attempt->reply, REPLY_MAX_BYTES))
        attempt->reply.size += REPLY_MAX_BYTES;
}

static struct call_id id_of(uint64_t number)
{
    return (struct call_id){.input = {RUN, number}};
}

static int set_up(void **state)
{
    struct rig *rig = *state = calloc(1, sizeof *rig);
    if (!rig || !path_temporary(&rig->folder, &rig->error) || !bell_open(&rig->bell, &rig->error))
        return -1;
    monitor_init(&rig->monitor);
    rig->callee = callee_default("act");
    rig->callee.code = (struct callee_code){.run = act, .context = rig};
    for (size_t i = 0; i < MAX_CALLS; i++)
        rig->calls[i].key = call_uuid(id_of(i), UUID_FOR_IDEMPOTENCY);
    return 0;
}

static void set_gate(struct rig *rig, bool is_shut)
{
    monitor_enter(&rig->monitor);
    rig->is_gate_shut = is_shut;
    monitor_notify(&rig->monitor);
    monitor_leave(&rig->monitor);
}

static void stop(struct rig *rig)
{
    set_gate(rig, false);
    dispatcher_stop(rig->dispatcher);
    rig->dispatcher = NULL;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    stop(rig);
    bool ok = path_remove(rig->folder.text, &rig->error);
    bell_close(&rig->bell);
    buffer_free(&rig->taken);
    buffer_free(&rig->start_order);
    monitor_destroy(&rig->monitor);
    free(rig);
    return ok ? 0 : -1;
}

static void start_as(struct rig *rig, uint64_t run, size_t untaken_max_bytes)
{
    struct dispatcher_config config = {.callees = {&rig->callee, 1},
                                       .folder = rig->folder.text,
                                       .journal_end = rig->position,
                                       .run = run,
                                       .untaken_max_bytes = untaken_max_bytes,
                                       .bell = &rig->bell};
    assert_non_null(rig->dispatcher = dispatcher_start(&config, &rig->error));
}

/* The calls are an earlier run's, and so are not held. */
static void start(struct rig *rig)
{
    start_as(rig, RUN + 1, MIB);
}

static void submit(struct rig *rig, uint64_t number, enum call_state state, const char *script)
{
    struct call_record call = {.id = id_of(number), .state = state, .request = slice_of(script)};
    struct address address = {3, 4, slice_of("key")};
    assert_true(dispatcher_submit(rig->dispatcher, &rig->callee, address, &call, &rig->error));
}

static void take(struct rig *rig)
{
    struct buffer notes = {0};
    dispatcher_take(rig->dispatcher, &notes, &rig->position);
    struct reader reader = reader_of(buffer_slice(&notes));
    for (struct call_note note; call_note_read(&reader, &note); rig->note_count++) {
        struct history *call = &rig->calls[note.call.id.input.number];
        assert_true(slice_equal(note.address.key, slice_of("key")));
        assert_string_equal(note.call.function.data, "act");
        call->noted[strlen(call->noted)] = "PSDFL"[note.call.state];
        memcpy(call->reply, note.call.reply.data,
               MIN(note.call.reply.size, sizeof call->reply - 1));
        if (note.call.state == CALL_STARTED)
            buffer_put_byte(&rig->start_order, (int)note.call.id.input.number);
        rig->open_calls += note.call.state == CALL_STARTED ? 1 : -1;
        rig->most_open_calls = MAX(rig->most_open_calls, rig->open_calls);
    }
    assert_true(reader_finished(&reader));
    buffer_put_slice(&rig->taken, buffer_slice(&notes));
    buffer_free(&notes);
}

static void look(struct rig *rig)
{
    take(rig);
    dispatcher_describe(rig->dispatcher, &rig->health);
}

/* Only the bell ends a wait, so a ring that is missing fails the test. */
static void await_bell(struct rig *rig)
{
    struct pollfd watched[1];
    assert_true(bell_wait(&rig->bell, watched, 1, clock_steady_ms() + PATIENCE_MS, &rig->error));
    assert_true(watched[0].revents);
}

#define AWAIT(rig, condition)                                                                      \
    for (look(rig); !(condition); look(rig))                                                       \
    await_bell(rig)

static void await_attempts(struct rig *rig, size_t count)
{
    int64_t deadline_ms = clock_steady_ms() + PATIENCE_MS;
    monitor_enter(&rig->monitor);
    while (rig->entered < count && monitor_wait_until(&rig->monitor, deadline_ms))
        continue;
    size_t entered = rig->entered;
    monitor_leave(&rig->monitor);
    assert_int_equal(entered, count);
}

static bool copy_note(void *context, const struct call_note *note, struct error *error)
{
    call_note_write(note, context);
    return buffer_check(context, error);
}

/* The journal from a position on is what was taken from an offset on. */
static void check_journal(struct rig *rig, uint64_t from, size_t offset)
{
    struct buffer notes = {0};
    uint64_t end;
    assert_true(journal_read(rig->folder.text, from, copy_note, &notes, &end, &rig->error));
    assert_int_equal(end, rig->position);
    assert_int_equal(notes.size, rig->taken.size - offset);
    assert_memory_equal(buffer_slice(&notes).data, buffer_slice(&rig->taken).data + offset,
                        notes.size);
    buffer_free(&notes);
}

static void calls_share_the_slots_in_order(void **state)
{
    struct rig *rig = *state;
    rig->callee.concurrency = 3;
    set_gate(rig, true);
    start(rig);
    for (size_t i = 0; i < MAX_CALLS; i++)
        submit(rig, i, CALL_PLANNED, "D");
    await_attempts(rig, 3);
    look(rig);
    assert_int_equal(rig->note_count, 3);
    assert_int_equal(rig->health.in_flight, 3);
    assert_int_equal(rig->health.unfinished, MAX_CALLS);
    check_journal(rig, 0, 0);

    set_gate(rig, false);
    AWAIT(rig, !rig->health.unfinished);
    assert_int_equal(rig->most_open_calls, 3);
    assert_int_equal(rig->health.in_flight + rig->health.request_bytes, 0);
    for (size_t i = 0; i < MAX_CALLS; i++) {
        assert_int_equal((uint8_t)rig->start_order.data[i], i);
        assert_string_equal(rig->calls[i].asked, "s");
        assert_string_equal(rig->calls[i].noted, "SD");
    }
    check_journal(rig, 0, 0);
}

static void calls_are_held_for_their_checkpoint(void **state)
{
    struct rig *rig = *state;
    start_as(rig, RUN, MIB);
    for (const char *number = "\2\5\1\4"; *number; number++)
        submit(rig, (uint64_t)*number, CALL_PLANNED, "D");
    look(rig);
    assert_int_equal(rig->health.held, 4);
    await_attempts(rig, 0);
    check_journal(rig, 0, 0);

    dispatcher_release(rig->dispatcher, 4);
    submit(rig, 3, CALL_PLANNED, "D");
    AWAIT(rig, rig->health.unfinished == 2);
    assert_int_equal(rig->health.held, 2);
    dispatcher_release(rig->dispatcher, 6);
    AWAIT(rig, !rig->health.unfinished);
    assert_string_equal(buffer_string(&rig->start_order), "\2\1\3\5\4");
}

static void untaken_notes_hold_calls_back(void **state)
{
    struct rig *rig = *state;
    start_as(rig, RUN, 0);
    for (size_t i = 0; i < 10; i++)
        submit(rig, i, CALL_PLANNED, "D");
    set_gate(rig, true);
    dispatcher_release(rig->dispatcher, 10);
    await_attempts(rig, 1);
    dispatcher_describe(rig->dispatcher, &rig->health);
    assert_true(rig->health.has_notes);
    assert_int_equal(rig->health.in_flight, 1);
    set_gate(rig, false);
    AWAIT(rig, !rig->health.unfinished);
}

struct story {
    enum call_state state;
    const char *script, *asked, *noted, *reply;
};

static void check_stories(struct rig *rig, const struct story *stories, size_t count)
{
    rig->callee.max_attempts = 2;
    start(rig);
    for (size_t i = 0; i < count; i++)
        submit(rig, i, stories[i].state, stories[i].script);
    AWAIT(rig, !rig->health.unfinished);
    for (size_t i = 0; i < count; i++) {
        assert_string_equal(rig->calls[i].reply, stories[i].reply);
        assert_string_equal(rig->calls[i].asked, stories[i].asked);
        assert_string_equal(rig->calls[i].noted, stories[i].noted);
    }
}

static void unknown_outcomes_are_sent_again(void **state)
{
    static const struct story stories[] = {
        {CALL_PLANNED, "F", "s", "SF", "F0"},
        {CALL_PLANNED, "ND", "ss", "SD", "D1"},
        {CALL_PLANNED, "UD", "ss", "SD", "D1"},
        {CALL_PLANNED, "NN", "ss", "SF", "N1, in the last of 2 attempts"},
        {CALL_PLANNED, "UN", "ss", "SL", "N1, in the last of 2 attempts"},
        {CALL_PLANNED, "UF", "ss", "SL", "F1"},
        {CALL_PLANNED, "B", "s", "SL", "the reply is larger than 16 MiB"},
        {CALL_STARTED, "D", "s", "SD", "D0"},
        {CALL_FAILED, "NN", "ss", "SF", "N1, in the last of 2 attempts"},
    };
    check_stories(*state, stories, COUNT_OF(stories));
}

static void a_reconciler_is_asked_before_any_resend(void **state)
{
    static const struct story stories[] = {
        {CALL_PLANNED, "ND", "ss", "SD", "D1"},
        {CALL_PLANNED, "UD", "si", "SD", "D1"},
        {CALL_PLANNED, "UF", "si", "SF", "F1"},
        {CALL_PLANNED, "UND", "sis", "SD", "D2"},
        {CALL_PLANNED, "UUD", "sii", "SD", "D2"},
        {CALL_PLANNED, "NUD", "ssi", "SD", "D2"},
        {CALL_PLANNED, "UNUN", "sisi", "SF", "U2, in the last of 2 attempts"},
        {CALL_PLANNED, "UUU", "sii", "SL",
         "the outcome is unknown, and the reconciler did not tell in 2 attempts: U2"},
        {CALL_STARTED, "D", "i", "SD", "D0"},
        {CALL_LOST, "NNN", "iss", "SF", "N2, in the last of 2 attempts"},
        {CALL_FAILED, "D", "s", "SD", "D0"},
    };
    struct rig *rig = *state;
    rig->callee.code.has_reconciler = true;
    check_stories(rig, stories, COUNT_OF(stories));
}

static void winding_down_plans_again_what_took_no_effect(void **state)
{
    static const char *const scripts[] = {"D", "N", "U", "D"};
    static const char *const noted[] = {"SD", "SP", "S", ""};
    struct rig *rig = *state;
    rig->callee.concurrency = 3;
    set_gate(rig, true);
    start(rig);
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        submit(rig, i, CALL_PLANNED, scripts[i]);
    await_attempts(rig, 3);
    dispatcher_wind_down(rig->dispatcher, INT64_MAX);
    look(rig);
    assert_false(rig->health.has_wound_down);
    set_gate(rig, false);
    AWAIT(rig, rig->health.has_wound_down && !rig->health.has_notes);
    assert_int_equal(rig->health.unfinished, 3);
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        assert_string_equal(rig->calls[i].noted, noted[i]);
}

static void winding_down_does_not_wait_for_a_pause(void **state)
{
    struct rig *rig = *state;
    start(rig);
    submit(rig, 0, CALL_PLANNED, "W");
    await_attempts(rig, 1);
    dispatcher_wind_down(rig->dispatcher, INT64_MAX);
    AWAIT(rig, rig->health.has_wound_down && !rig->health.has_notes);
    assert_string_equal(rig->calls[0].noted, "SP");
}

static void an_overdue_function_is_trouble_and_its_late_result_is_kept(void **state)
{
    struct rig *rig = *state;
    rig->callee.timeout_ms = 1;
    set_gate(rig, true);
    start(rig);
    submit(rig, 0, CALL_PLANNED, "D");
    AWAIT(rig, rig->health.trouble.kind == ERROR_IO);
    assert_string_equal(rig->health.trouble.message,
                        "the function \"act\" is running past its timeout");
    dispatcher_wind_down(rig->dispatcher, 0);
    AWAIT(rig, rig->health.has_wound_down);
    stop(rig);

    struct buffer notes = {0};
    struct call_note note;
    uint64_t end;
    assert_true(
        journal_read(rig->folder.text, rig->position, copy_note, &notes, &end, &rig->error));
    struct reader reader = reader_of(buffer_slice(&notes));
    assert_true(call_note_read(&reader, &note));
    assert_int_equal(note.call.state, CALL_DONE);
    struct fingerprint expected = call_fingerprint(
        &(struct call_record){.function = slice_of("act"), .request = slice_of("D")});
    assert_memory_equal(&note.fingerprint, &expected, sizeof expected);
    buffer_free(&notes);
}

static void nothing_goes_out_while_the_journal_fails(void **state)
{
    struct rig *rig = *state;
    start(rig);
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1, usual.rlim_max}), 0);
    submit(rig, 0, CALL_PLANNED, "D");
    AWAIT(rig, rig->health.journal.kind == ERROR_IO);
    await_attempts(rig, 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    AWAIT(rig, !rig->health.unfinished);
    assert_int_equal(rig->health.journal.kind, ERROR_NONE);
    assert_string_equal(rig->calls[0].noted, "SD");
    check_journal(rig, 0, 0);
}

static void make_call(struct rig *rig, uint64_t number, const char *script)
{
    submit(rig, number, CALL_PLANNED, script);
    AWAIT(rig, !rig->health.unfinished);
}

static void check_damage(struct rig *rig, const char *path)
{
    struct buffer notes = {0};
    uint64_t end;
    assert_false(journal_read(rig->folder.text, 0, copy_note, &notes, &end, &rig->error));
    assert_int_equal(rig->error.kind, ERROR_DAMAGED);
    assert_non_null(strstr(rig->error.message, path));
    buffer_free(&notes);
}

static void pruning_keeps_what_follows_the_checkpoint(void **state)
{
    struct rig *rig = *state;
    static char large[MIB];
    memset(large, 'D', sizeof large - 1);
    start(rig);
    make_call(rig, 0, large);
    uint64_t checkpoint = rig->position;
    size_t offset = rig->taken.size;
    make_call(rig, 1, large);
    assert_true(journal_prune(rig->folder.text, checkpoint, &rig->error));
    check_journal(rig, checkpoint, offset);
    check_damage(rig, rig->folder.text);
}

static void a_torn_tail_is_dropped_and_damage_is_not(void **state)
{
    struct rig *rig = *state;
    start(rig);
    make_call(rig, 0, "D");
    stop(rig);
    struct path path = path_of("%s/0000000000000000.log", rig->folder.text);
    struct file file;
    struct file_info info = {0};
    assert_true(file_open(&file, path.text, FILE_WRITE, &rig->error) &&
                file_describe(&file, &info, &rig->error) &&
                file_write_at(&file, info.size, slice_of("the start of a record"), &rig->error));
    check_journal(rig, 0, 0);

    start(rig);
    make_call(rig, 1, "D");
    stop(rig);
    check_journal(rig, 0, 0);
    assert_true(file_describe(&file, &info, &rig->error) &&
                file_write_at(&file, info.size - 4, slice_of("oops"), &rig->error));
    file_close(&file);
    check_damage(rig, path.text);
}

static bool declare(struct callee *callee, const char *url, struct option setting,
                    struct error *error)
{
    struct remote_function function = {.url = {"url", url, "p.sql:1:1"}, .settings = {&setting, 1}};
    struct arena arena = {0};
    setting.place = "p.sql:2:1";
    *callee = callee_default("f");
    bool ok = callee_declare(callee, &function, "/", &arena, error);
    callee->declared = NULL;
    arena_free(&arena);
    return ok;
}

static void settings_are_checked_without_showing_secrets(void **state)
{
    (void)state;
    static const char *const cases[][4] = {
        {"ftp://h/SECRET", "timeout", "1s", "p.sql:1:1: the function's URL must start with http"},
        {"http://h:SECRET/", "timeout", "1s", "p.sql:1:1: the function's URL is not valid"},
        {"http://h", "reconcile_url", "SECRET", "p.sql:2:1: reconcile_url must start with http"},
        {"http://h", "header.a", "SECRET\r\nb: c", "the header a has a control character"},
        {"http://h", "header.a: SECRET", "", "not a valid name for a header"},
        {"http://h", "header.idempotency-key", "SECRET", "idempotency-key cannot be set"},
        {"http://h", "headers.a", "SECRET", "the setting \"headers.a\" is not supported"},
        {"http://h", "timeout", "10", "\"10\" is not a valid value for timeout"},
        {"http://h", "concurrency", "0", "not a valid value for concurrency"},
        {"http://h", "rate_limit", "100", "not a valid value for rate_limit"},
        {"http://h", "rate_limit", "0/s", "not a valid value for rate_limit"},
        {"http://h", "on_error", "retry", "not a valid value for on_error"},
    };
    struct callee callee;
    struct error error;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_false(
            declare(&callee, cases[i][0], (struct option){cases[i][1], cases[i][2], ""}, &error));
        assert_int_equal(error.kind, ERROR_INVALID);
        assert_non_null(strstr(error.message, cases[i][3]));
        assert_true(*error.hint && !strstr(error.message, "SECRET") &&
                    !strstr(error.hint, "SECRET"));
    }
    assert_true(declare(&callee, "HTTPS://h", (struct option){"rate_limit", "90/min", ""}, &error));
    assert_true(callee.rate_per_second == 1.5);
    assert_false(callee_set(&callee, (struct option){"ca_file", "ca.pem", "a C function"}, &error));
}

static void an_error_body_loses_the_secrets_that_it_echoes(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{\n  \"error\": \"bad key sk-123\"\n}\n", "{ \"error\": \"bad key ***\" }"},
        {"got Bearer sk-123.", "got ***."},
        {"version 1 of 110", "version *** of 110"},
        {"Cannot POST \\/v2\\/pay?token=abcdefgh", "Cannot POST ***?***"},
        {"no token abcdefgh for ann:p@ss", "no token *** for ***:***"},
        {"Basic YW5uOnBAc3M= is wrong", "*** is wrong"},
    };
    struct option headers[] = {{"header.authorization", "Bearer sk-123", ""},
                               {"header.v", "1", ""}};
    struct remote_function function = {.url.value =
                                           "http://ann:p%40ss@localhost/v2/pay?token=abcdefgh",
                                       .settings = {headers, COUNT_OF(headers)}};
    struct endpoint endpoint;
    struct error error;
    assert_true(endpoint_open(&endpoint, &(struct callee){.declared = &function}, false, &error));
    assert_string_equal(endpoint.host, "localhost:80");
    assert_true(endpoint.is_loopback);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct excerpt excerpt = endpoint_excerpt(&endpoint, slice_of(cases[i][0]));
        assert_string_equal(excerpt.text, cases[i][1]);
    }
    endpoint_close(&endpoint);
}

#define WITH_RIG(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_RIG(calls_share_the_slots_in_order),
        WITH_RIG(calls_are_held_for_their_checkpoint),
        WITH_RIG(untaken_notes_hold_calls_back),
        WITH_RIG(unknown_outcomes_are_sent_again),
        WITH_RIG(a_reconciler_is_asked_before_any_resend),
        WITH_RIG(winding_down_plans_again_what_took_no_effect),
        WITH_RIG(winding_down_does_not_wait_for_a_pause),
        WITH_RIG(an_overdue_function_is_trouble_and_its_late_result_is_kept),
        WITH_RIG(nothing_goes_out_while_the_journal_fails),
        WITH_RIG(pruning_keeps_what_follows_the_checkpoint),
        WITH_RIG(a_torn_tail_is_dropped_and_damage_is_not),
        cmocka_unit_test(settings_are_checked_without_showing_secrets),
        cmocka_unit_test(an_error_body_loses_the_secrets_that_it_echoes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
