/* A handler that does what its rows say. They are (k, orders, ...), and it emits (k, said).
 * Orders are separated by ";", and each is a verb and up to three words. */
#include <pawl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void say(pawl_context *context, const char *text)
{
    pawl_row_set_text(pawl_output(context), 0, pawl_row_get_text(pawl_key(context), 0));
    pawl_row_set_text(pawl_output(context), 1, text);
    pawl_emit(context);
}

static void say_number(pawl_context *context, const char *label, long long number)
{
    char text[300];
    snprintf(text, sizeof text, "%s %lld", label, number);
    say(context, text);
}

static void say_map(pawl_context *context, const char *map)
{
    say_number(context, "size", (long long)pawl_map_size(context, map));
    size_t size = 0;
    for (const char *key = NULL; (key = pawl_map_next(context, map, key, size, &size));) {
        say(context, key);
        say(context, pawl_map_get(context, map, key, size, NULL));
    }
}

static bool obey_collections(pawl_context *context, const char *verb, const char *name,
                             const char *first, const char *second)
{
    if (strcmp(verb, "put") == 0)
        pawl_map_put(context, name, first, strlen(first), second, strlen(second));
    else if (strcmp(verb, "remove") == 0)
        pawl_map_remove(context, name, first, strlen(first));
    else if (strcmp(verb, "map") == 0)
        say_map(context, name);
    else if (strcmp(verb, "clear_map") == 0)
        pawl_map_clear(context, name);
    else if (strcmp(verb, "append") == 0)
        pawl_list_append(context, name, first, strlen(first));
    else if (strcmp(verb, "shift") == 0)
        pawl_list_remove_first(context, name);
    else if (strcmp(verb, "clear_list") == 0)
        pawl_list_clear(context, name);
    else if (strcmp(verb, "list") != 0)
        return false;
    for (uint64_t i = 0; strcmp(verb, "list") == 0 && i < pawl_list_size(context, name); i++)
        say(context, pawl_list_get(context, name, i, NULL));
    return true;
}

static void obey(pawl_context *context, pawl_row *row, char *order)
{
    const char *words[4];
    for (size_t i = 0; i < 4; i++)
        words[i] = order ? strsep(&order, " ") : "";
    const char *verb = words[0];
    const char *name = words[1];
    int64_t number = strtoll(words[2], NULL, 10);
    if (strcmp(verb, "set") == 0)
        pawl_value_set(context, name, words[2], strlen(words[2]));
    else if (strcmp(verb, "unset") == 0)
        pawl_value_remove(context, name);
    else if (strcmp(verb, "get") == 0)
        say(context, pawl_value_get(context, name, NULL));
    else if (strcmp(verb, "say") == 0)
        say(context, name);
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
    else if (strcmp(verb, "column") == 0)
        say_number(context, name, pawl_row_get_int(row, pawl_row_column(row, name)));
    else if (!obey_collections(context, verb, name, words[2], words[3]))
        pawl_fail(context, "told to fail");
}

static void take_row(pawl_context *context, pawl_row *row)
{
    char *orders = strdup(pawl_row_get_text(row, 1));
    for (char *rest = orders; rest;)
        obey(context, row, strsep(&rest, ";"));
    free(orders);
}

static void take_timer(pawl_context *context, const char *name, int64_t time_us)
{
    (void)time_us;
    say(context, name);
    if (strcmp(name, "bad") == 0)
        pawl_fail(context, "the timer failed");
}

pawl_error *pawl_register_handlers(pawl_pipeline *pipeline)
{
    return pawl_pipeline_add_handler(pipeline, "obey", take_row, take_timer, NULL);
}
