#include "status.h"

#include "invocation.h"
#include "printable.h"
#include "terminal.h"

#include <string.h>

enum {
    MOST_SPLITS_SHOWN = 5
};

json_t *status_parse(const char *json)
{
    json_error_t error;
    json_t *status = json_loads(json, JSON_ALLOW_NUL, &error);
    if (!status)
        log_error("", "cannot read the pipeline's status: %s", error.text);
    return status;
}

long long status_count(const json_t *object, const char *field)
{
    return json_integer_value(json_object_get(object, field));
}

const char *status_text(const json_t *object, const char *field)
{
    const char *text = json_string_value(json_object_get(object, field));
    return text ? text : "";
}

static struct grouped count_of(const json_t *object, const char *field)
{
    return grouped(status_count(object, field));
}

/* Starts a line, and leaves it open. */
static void print_labelled(const char *label, const char *text)
{
    printf("%-12s", label);
    printable_write(stdout, text);
}

static void print_age(double seconds)
{
    if (seconds < 120)
        printf("%.1f seconds", seconds);
    else if (seconds < 2 * 3600)
        printf("%.0f minutes", seconds / 60);
    else if (seconds < 48 * 3600)
        printf("%.0f hours", seconds / 3600);
    else
        printf("%.0f days", seconds / (24 * 3600));
}

static void print_checkpoint(const json_t *checkpoint)
{
    if (status_count(checkpoint, "id") == 0) {
        print_labelled("Checkpoint", "none yet");
    } else {
        print_labelled("Checkpoint", "number ");
        printf("%s, ", count_of(checkpoint, "id").text);
        print_age(json_number_value(json_object_get(checkpoint, "age_seconds")));
        fputs(" ago", stdout);
    }
    if (status_count(checkpoint, "failures") > 0)
        printf(" (%s failed)", count_of(checkpoint, "failures").text);
    putchar('\n');
}

static void print_keys(const json_t *keys)
{
    if (status_count(keys, "loaded") == 0 && status_count(keys, "unloaded") == 0)
        return;
    print_labelled("Keys", count_of(keys, "loaded").text);
    printf(" in memory, %s not yet checkpointed, %s unloaded\n", count_of(keys, "dirty").text,
           count_of(keys, "unloaded").text);
}

static void print_calls(const json_t *calls)
{
    if (status_count(calls, "waiting_inputs") == 0 && status_count(calls, "retained") == 0 &&
        status_count(calls, "replayed") == 0)
        return;
    print_labelled("Calls", count_of(calls, "in_flight").text);
    printf(" under way, %s inputs waiting, %s results retained, %s replayed\n",
           count_of(calls, "waiting_inputs").text, count_of(calls, "retained").text,
           count_of(calls, "replayed").text);
}

static void print_recovery(const json_t *recovery)
{
    if (status_count(recovery, "undone_keys") == 0)
        return;
    print_labelled("Recovery", count_of(recovery, "undone_keys").text);
    puts(" keys were put back to the checkpoint at the latest start");
}

static void print_load(const json_t *load)
{
    if (!json_is_object(load))
        return;
    print_labelled("", "  ");
    if (json_is_true(json_object_get(load, "complete")))
        printf("loaded: %s rows\n", count_of(load, "rows").text);
    else if (status_count(load, "estimated_rows") > 0)
        printf("loading: %s of about %s rows\n", count_of(load, "rows").text,
               count_of(load, "estimated_rows").text);
    else
        printf("loading: %s rows so far\n", count_of(load, "rows").text);
}

static void print_source(const json_t *source)
{
    print_labelled("Source", status_text(source, "name"));
    printf(": %s records, %s rejected\n", count_of(source, "records").text,
           count_of(source, "rejected").text);
    print_load(json_object_get(source, "load"));
    /* Its one split is the slot, which has a line of its own. */
    if (json_is_object(json_object_get(source, "slot")))
        return;

    /* Files are read in name order, so the last ones are where the work is. */
    const json_t *splits = json_object_get(source, "splits");
    size_t count = json_array_size(splits);
    size_t hidden = count > MOST_SPLITS_SHOWN ? count - MOST_SPLITS_SHOWN : 0;
    if (hidden > 0) {
        print_labelled("", "  ");
        printf("(%s more, which --json lists)\n", grouped((long long)hidden).text);
    }
    for (size_t i = hidden; i < count; i++) {
        const json_t *split = json_array_get(splits, i);
        print_labelled("", "  ");
        printable_write(stdout, status_text(split, "id"));
        printf(": read to %s, checkpointed to %s", count_of(split, "read").text,
               count_of(split, "committed").text);
        if (json_object_get(split, "lag"))
            printf(", %s behind", count_of(split, "lag").text);
        putchar('\n');
    }
}

static const char *slot_name(const json_t *sources, size_t index)
{
    return status_text(json_object_get(json_array_get(sources, index), "slot"), "name");
}

/* The tables of one database share a slot, which is shown once. */
static void print_slots(const json_t *sources)
{
    for (size_t i = 0; i < json_array_size(sources); i++) {
        size_t first = 0;
        while (strcmp(slot_name(sources, first), slot_name(sources, i)) != 0)
            first++;
        if (first < i || !*slot_name(sources, i))
            continue;
        const json_t *slot = json_object_get(json_array_get(sources, i), "slot");
        print_labelled("Slot", slot_name(sources, i));
        if (json_is_integer(json_object_get(slot, "wal_bytes")))
            printf(": holds %.1f MB of WAL", (double)status_count(slot, "wal_bytes") / 1e6);
        putchar('\n');
    }
}

static const char *owner_of(const json_t *slots, size_t index)
{
    return status_text(json_array_get(slots, index), "owner");
}

/* A line for the owner of this slot, which is its first. */
static void print_owner(const json_t *slots, size_t first)
{
    const char *owner = owner_of(slots, first);
    long long lag = 0;
    print_labelled("", "  ");
    printable_write(stdout, *owner ? owner : "nobody");
    if (json_is_true(json_object_get(json_array_get(slots, first), "own")))
        fputs(" (this member)", stdout);
    fputs(": slots", stdout);
    for (size_t i = first; i < json_array_size(slots); i++) {
        if (strcmp(owner_of(slots, i), owner) != 0)
            continue;
        printf(" %zu", i);
        lag += status_count(json_array_get(slots, i), "lag");
    }
    if (lag > 0)
        printf(", %s behind", grouped(lag).text);
    putchar('\n');
}

static void print_cluster(const json_t *cluster)
{
    if (!json_is_object(cluster))
        return;
    print_labelled("Cluster", status_text(cluster, "name"));
    if (json_is_integer(json_object_get(cluster, "lag")))
        printf(": %s behind its input", count_of(cluster, "lag").text);
    putchar('\n');
    const json_t *slots = json_object_get(cluster, "slots");
    for (size_t i = 0; i < json_array_size(slots); i++) {
        size_t first = 0;
        while (strcmp(owner_of(slots, first), owner_of(slots, i)) != 0)
            first++;
        if (first == i)
            print_owner(slots, i);
    }
    const json_t *restore = json_object_get(cluster, "restore");
    if (!json_is_true(json_object_get(restore, "running")))
        return;
    print_labelled("Restoring", count_of(restore, "keys").text);
    printf(" keys so far, at most %s to go\n", count_of(restore, "offsets_left").text);
}

static void print_sink(const json_t *sink)
{
    print_labelled("Sink", status_text(sink, "name"));
    printf(": %s %s delivered, %s waiting\n", count_of(sink, "delivered_batches").text,
           status_count(sink, "delivered_batches") == 1 ? "batch" : "batches",
           count_of(sink, "staged_batches").text);
}

static struct grouped sum_over_buckets(const json_t *table, const char *field)
{
    long long sum = 0;
    const json_t *partitions = json_object_get(table, "partitions");
    for (size_t i = 0; i < json_array_size(partitions); i++) {
        const json_t *buckets = json_object_get(json_array_get(partitions, i), "buckets");
        for (size_t j = 0; j < json_array_size(buckets); j++)
            sum += status_count(json_array_get(buckets, j), field);
    }
    return grouped(sum);
}

static void print_stored_table(const json_t *table)
{
    print_labelled("Table", status_text(table, "name"));
    printf(": %s changes, %s checkpointed\n", sum_over_buckets(table, "end_offset").text,
           sum_over_buckets(table, "checkpoint_offset").text);
}

static void print_problem(const json_t *problem)
{
    putchar('\n');
    terminal_write_colored(stdout, COLOR_RED, "Problem     ");
    printable_write(stdout, status_text(problem, "message"));
    putchar('\n');
    print_labelled("  since", status_text(problem, "since"));
    putchar('\n');
    if (*status_text(problem, "hint")) {
        print_labelled("  hint", status_text(problem, "hint"));
        putchar('\n');
    }
}

static void print_each(const json_t *status, const char *field, void (*print)(const json_t *))
{
    const json_t *list = json_object_get(status, field);
    for (size_t i = 0; i < json_array_size(list); i++)
        print(json_array_get(list, i));
}

static void print_fill_input(const json_t *input)
{
    print_labelled("", "  from ");
    printable_write(stdout, status_text(input, "name"));
    printf(": %s %s, %lld%%\n", count_of(input, "rows").text,
           strcmp(status_text(input, "from"), "source") == 0 ? "records read again" : "stored rows",
           status_count(input, "percent"));
}

static void print_fill(const json_t *fill)
{
    const json_t *names = json_object_get(fill, "relations");
    if (!names)
        return;
    print_labelled("Filling", "");
    for (size_t i = 0; i < json_array_size(names); i++) {
        fputs(i ? ", " : "", stdout);
        printable_write(stdout, json_string_value(json_array_get(names, i)));
    }
    printf(": %s\n", status_text(fill, "phase"));
    print_each(fill, "inputs", print_fill_input);
}

static void print_state(const char *state)
{
    bool is_bad = strcmp(state, "stalled") == 0 || strcmp(state, "failed") == 0;
    enum color otherwise = strcmp(state, "stopped") == 0 ? COLOR_YELLOW : COLOR_GREEN;
    print_labelled("State", "");
    terminal_write_colored(stdout, is_bad ? COLOR_RED : otherwise, state);
    putchar('\n');
}

static void print_for_people(const json_t *status)
{
    print_state(status_text(status, "state"));
    print_cluster(json_object_get(status, "cluster"));
    print_checkpoint(json_object_get(status, "checkpoint"));
    print_recovery(json_object_get(status, "recovery"));
    print_keys(json_object_get(status, "keys"));
    print_calls(json_object_get(status, "calls"));
    print_fill(json_object_get(status, "fill"));
    print_each(status, "sources", print_source);
    print_slots(json_object_get(status, "sources"));
    /* A cluster has no changelogs to count. */
    if (!json_is_object(json_object_get(status, "cluster")))
        print_each(status, "tables", print_stored_table);
    print_each(status, "sinks", print_sink);
    print_each(status, "problems", print_problem);
}

static enum exit_status show_status(const struct invocation *invocation)
{
    char *json;
    pawl_error *error = pawl_status(invocation->state_directory, &json);
    if (error)
        return console_outcome(error);
    json_t *status = status_parse(json);
    if (invocation_option(invocation, "--json")) {
        console_print_document(json);
    } else {
        pawl_free(json);
        if (status)
            print_for_people(status);
    }
    if (!status)
        return EXIT_FAILED;
    bool has_problems = json_array_size(json_object_get(status, "problems")) > 0;
    json_decref(status);
    return has_problems ? EXIT_PROBLEMS : EXIT_OK;
}

const struct command status_command = {
    .name = "status",
    .summary = "Show progress and problems",
    .description = "Shows the pipeline's progress and problems, whether or not it is running.\n"
                   "Exits with 3 if there are problems.\n",
    .options =
        (const struct option[]){
            {"--json", NULL, "Print one JSON object, with every detail"},
            {0},
        },
    .run = show_status,
};
