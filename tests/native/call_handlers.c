/* A handler that makes the calls that its rows say, and functions that end as their requests say.
 *
 * Rows are (k, orders, ...), and it emits (k, said). Orders are separated by ";", and each is a
 * verb and up to two words. In an order, "#" stands for the key's count and "^" for the latest
 * reply. A word "$NAME" stands for that environment variable, which is how a test changes the code.
 * A timer obeys its name, with "+" for a space. */
#include <fcntl.h>
#include <pawl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TEXT_MAX_BYTES 500
#define STARTED_MAX 8

struct turn {
    pawl_context *context;
    const char *reply;
    pawl_call_number started[STARTED_MAX];
    size_t started_count;
};

static void say(pawl_context *context, const char *text)
{
    pawl_row_set_text(pawl_output(context), 0, pawl_row_get_text(pawl_key(context), 0));
    pawl_row_set_text(pawl_output(context), 1, text);
    pawl_emit(context);
}

static void say_number(pawl_context *context, const char *label, long long number)
{
    char text[TEXT_MAX_BYTES];
    snprintf(text, sizeof text, "%s %lld", label, number);
    say(context, text);
}

static void say_reply(struct turn *turn, const char *reply)
{
    if (!reply)
        return;
    turn->reply = reply;
    say(turn->context, reply);
}

static void try_call(struct turn *turn, const char *function, const char *request)
{
    pawl_call_number call = pawl_call_start(turn->context, function, request, strlen(request));
    int status;
    const char *reason = pawl_call_failure(turn->context, call, &status);
    if (reason) {
        say_number(turn->context, "failed", status);
        say(turn->context, reason);
    } else {
        say_reply(turn, pawl_call_reply(turn->context, call, NULL));
    }
}

/* Sends the time and two UUIDs, and says what it sent. */
static void call_with_stamp(pawl_context *context, const char *function)
{
    char stamp[TEXT_MAX_BYTES];
    const char *first = pawl_uuid(context);
    const char *second = pawl_uuid(context);
    if (pawl_has_failed(context))
        return;
    snprintf(stamp, sizeof stamp, "%lld %s %s", (long long)pawl_now(context), first, second);
    if (pawl_call(context, function, stamp, strlen(stamp), NULL))
        say(context, stamp);
}

/* Sends that many zero bytes, and says how many came back. */
static void call_with_zeros(pawl_context *context, const char *function, size_t size)
{
    char *zeros = calloc(size + 1, 1);
    size_t reply_size;
    if (!zeros)
        abort();
    if (pawl_call(context, function, zeros, size, &reply_size))
        say_number(context, "bytes", (long long)reply_size);
    free(zeros);
}

static bool obey_calls(struct turn *turn, const char *verb, const char *function, const char *text)
{
    pawl_context *context = turn->context;
    size_t number = strtoull(text, NULL, 10);
    if (strcmp(verb, "call") == 0) {
        say_reply(turn, pawl_call(context, function, text, strlen(text), NULL));
    } else if (strcmp(verb, "try") == 0) {
        try_call(turn, function, text);
    } else if (strcmp(verb, "stamp") == 0) {
        call_with_stamp(context, function);
    } else if (strcmp(verb, "zeros") == 0) {
        call_with_zeros(context, function, number);
    } else if (strcmp(verb, "start") == 0 && turn->started_count < STARTED_MAX) {
        turn->started[turn->started_count++] =
            pawl_call_start(context, function, text, strlen(text));
    } else if (strcmp(verb, "start_many") == 0) {
        for (size_t i = 0; i < number; i++)
            pawl_call_start(context, function, "", 0);
    } else if (strcmp(verb, "collect") == 0) {
        for (size_t i = 0; i < turn->started_count; i++)
            say_reply(turn, pawl_call_reply(context, turn->started[i], NULL));
        turn->started_count = 0;
    } else {
        return false;
    }
    return true;
}

static void obey(struct turn *turn, char *order)
{
    pawl_context *context = turn->context;
    const char *words[3];
    for (size_t i = 0; i < 3; i++) {
        const char *word = order ? strsep(&order, " ") : "";
        const char *variable = word[0] == '$' ? getenv(word + 1) : NULL;
        words[i] = variable ? variable : word;
    }
    const char *verb = words[0];
    const char *name = words[1];
    int64_t number = strtoll(words[2], NULL, 10);
    if (strcmp(verb, "say") == 0)
        say(context, name);
    else if (strcmp(verb, "count") == 0)
        pawl_value_set_int(context, "count", pawl_value_get_int(context, "count") + 1);
    else if (strcmp(verb, "watermark") == 0)
        say_number(context, "watermark", pawl_watermark(context) / 1000000);
    else if (strcmp(verb, "weight") == 0)
        say_number(context, name, pawl_is_retraction(context) ? -1 : 1);
    else if (strcmp(verb, "at_second") == 0)
        pawl_timer_set(context, name, PAWL_EVENT_TIME, number * 1000000);
    else if (strcmp(verb, "in_ms") == 0)
        pawl_timer_set(context, name, PAWL_CLOCK_TIME, pawl_now(context) + number * 1000);
    else if (strcmp(verb, "cancel") == 0)
        pawl_timer_cancel(context, name);
    else if (strcmp(verb, "delete") == 0)
        pawl_delete_key(context);
    else if (!obey_calls(turn, verb, name, words[2]))
        pawl_fail(context, "told to fail");
}

static void expand(struct turn *turn, const char *order, size_t size, char *out)
{
    size_t used = 0;
    out[0] = 0;
    for (size_t i = 0; i < size && used < TEXT_MAX_BYTES; i++) {
        size_t room = TEXT_MAX_BYTES - used;
        if (order[i] == '#')
            used += snprintf(out + used, room, "%lld",
                             (long long)pawl_value_get_int(turn->context, "count"));
        else if (order[i] == '^')
            used += snprintf(out + used, room, "%s", turn->reply);
        else
            used += snprintf(out + used, room, "%c", order[i]);
    }
}

/* It goes on while it waits, since the functions on its context must then do nothing. */
static void obey_all(pawl_context *context, const char *orders)
{
    struct turn turn = {.context = context, .reply = ""};
    while (*orders) {
        char order[TEXT_MAX_BYTES];
        size_t size = strcspn(orders, ";");
        expand(&turn, orders, size, order);
        obey(&turn, order);
        orders += size + (orders[size] == ';');
    }
    if (pawl_is_waiting(context) && !pawl_has_failed(context))
        abort();
}

static void take_row(pawl_context *context, pawl_row *row)
{
    obey_all(context, pawl_row_get_text(row, 1));
}

static void take_timer(pawl_context *context, const char *name, int64_t time_us)
{
    (void)time_us;
    char orders[TEXT_MAX_BYTES];
    snprintf(orders, sizeof orders, "%s", name);
    for (char *plus = orders; (plus = strchr(plus, '+'));)
        *plus = ' ';
    obey_all(context, orders);
}

/* Adds a letter to the file KEY.attempts, and gives how many it had. */
static size_t note_attempt(pawl_attempt *attempt, char letter)
{
    char path[TEXT_MAX_BYTES];
    snprintf(path, sizeof path, "%s.attempts", pawl_attempt_key(attempt));
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
    if (file < 0 || write(file, &letter, 1) != 1)
        abort();
    off_t size = lseek(file, 0, SEEK_CUR);
    close(file);
    return (size_t)size - 1;
}

/* The request has a letter for each attempt or inquiry: Done, Failed, Not run, Unknown, Kill the
 * process, or Wait for the file "go" and be done. */
static pawl_outcome act_out(pawl_attempt *attempt, const char *role)
{
    size_t size;
    const char *script = pawl_attempt_request(attempt, &size);
    size_t earlier = note_attempt(attempt, role[0]);
    char letter = earlier < size ? script[earlier] : 'F';
    if (letter == 'K')
        raise(SIGKILL);
    while (letter == 'W' && access("go", F_OK) != 0)
        usleep(2000);
    char reply[TEXT_MAX_BYTES];
    snprintf(reply, sizeof reply, "%s of %s", role, (const char *)pawl_attempt_data(attempt));
    pawl_attempt_reply(attempt, reply, strlen(reply));
    if (letter == 'F')
        return PAWL_FAILED;
    return letter == 'N' ? PAWL_NOT_RUN : letter == 'U' ? PAWL_UNKNOWN : PAWL_DONE;
}

static pawl_outcome run(pawl_attempt *attempt)
{
    return act_out(attempt, "run");
}

static pawl_outcome reconcile(pawl_attempt *attempt)
{
    return act_out(attempt, "inquiry");
}

/* $SETTING and $VALUE give the function a setting. */
static pawl_error *add_function(pawl_pipeline *pipeline, char *name,
                                pawl_attempt_function *reconciler)
{
    const char *setting = getenv("SETTING");
    pawl_error *error = pawl_pipeline_add_function(pipeline, name, run, reconciler, name);
    return error || !setting ? error
                             : pawl_pipeline_set_function(pipeline, name, setting, getenv("VALUE"));
}

pawl_error *pawl_register_handlers(pawl_pipeline *pipeline)
{
    pawl_error *error = pawl_pipeline_add_handler(pipeline, "obey", take_row, take_timer, NULL);
    if (!error)
        error = add_function(pipeline, "plain", NULL);
    return error ? error : add_function(pipeline, "reconciled", reconcile);
}
