/* A support agent. It asks a model, runs the tools that the model wants, and asks again, until the
 * model has an answer.
 *
 * The loop saves nothing. Whenever a result is not there yet, the handler returns. When the result
 * has come, even after a crash, it runs again from the top, and its earlier calls give their
 * recorded results at once. */
#include <jansson.h>
#include <pawl.h>
#include <stdlib.h>
#include <string.h>

#define MAX_STEPS 8
#define MAX_TOOLS_AT_ONCE 16
#define INSTRUCTIONS "You help the customers of a shop. Look an order up before you refund it."

/* Each is a function in agent.sql. */
static const struct tool {
    const char *name, *description;
} TOOLS[] = {
    {"find_order", "Gives the state and the price of an order."},
    {"refund", "Pays back the price of an order."},
};
#define TOOL_COUNT (sizeof TOOLS / sizeof *TOOLS)

static const char *text_in(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

/* Takes over the item, which is NULL if it could not be built. */
static void append(pawl_context *context, json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) != 0)
        pawl_fail(context, "a message is not valid UTF-8, or memory has run out");
}

static pawl_call_number start_call(pawl_context *context, const char *function, const json_t *body)
{
    char *text = json_dumps(body, JSON_COMPACT);
    if (!text) {
        pawl_fail(context, "memory has run out");
        return 0;
    }
    pawl_call_number call = pawl_call_start(context, function, text, strlen(text));
    free(text);
    return call;
}

/* Adds the model's next message to the chat. NULL if the handler must wait, or has failed. */
static const json_t *ask_model(pawl_context *context, json_t *chat)
{
    const char *reply = pawl_call_reply(context, start_call(context, "chat", chat), NULL);
    if (!reply)
        return NULL;
    json_t *completion = json_loads(reply, 0, NULL);
    json_t *choice = json_array_get(json_object_get(completion, "choices"), 0);
    json_t *message = json_object_get(choice, "message");
    if (json_is_object(message))
        append(context, json_object_get(chat, "messages"), json_incref(message));
    else
        pawl_fail(context, "the model's reply has no message");
    json_decref(completion);
    return pawl_has_failed(context) ? NULL : message;
}

/* The model picks the tool and the order, but never the customer. False if it asks for nonsense. */
static bool start_tool(pawl_context *context, const json_t *wish, pawl_call_number *call)
{
    const json_t *function = json_object_get(wish, "function");
    const char *name = text_in(function, "name");
    bool is_tool = false;
    for (size_t i = 0; name && i < TOOL_COUNT; i++)
        is_tool |= strcmp(name, TOOLS[i].name) == 0;
    json_t *arguments = json_loads(text_in(function, "arguments"), 0, NULL);
    json_t *body = json_pack("{s:s, s:s}", "customer", pawl_row_get_text(pawl_key(context), 0),
                             "order", text_in(arguments, "order"));
    bool makes_sense = is_tool && body;
    if (makes_sense)
        *call = start_call(context, name, body);
    json_decref(body);
    json_decref(arguments);
    return makes_sense;
}

/* All the tools are started before any is waited for, so they run side by side. */
static void use_tools(pawl_context *context, json_t *chat, const json_t *wishes)
{
    pawl_call_number calls[MAX_TOOLS_AT_ONCE] = {0};
    bool has_started[MAX_TOOLS_AT_ONCE] = {0};
    size_t count = json_array_size(wishes);
    for (size_t i = 0; i < count && i < MAX_TOOLS_AT_ONCE; i++)
        has_started[i] = start_tool(context, json_array_get(wishes, i), &calls[i]);

    for (size_t i = 0; i < count; i++) {
        const char *result = "Not run: an unknown tool, wrong arguments, or too many at once.";
        /* A tool's failure is caught, so that the model can explain it or try something else. */
        if (i < MAX_TOOLS_AT_ONCE && has_started[i] &&
            !(result = pawl_call_failure(context, calls[i], NULL)))
            result = pawl_call_reply(context, calls[i], NULL);
        if (pawl_has_failed(context))
            return;
        append(context, json_object_get(chat, "messages"),
               json_pack("{s:s, s:s?, s:s}", "role", "tool", "tool_call_id",
                         text_in(json_array_get(wishes, i), "id"), "content", result));
    }
}

/* NULL if the handler must wait, or has failed. The answer belongs to the chat. */
static const char *find_answer(pawl_context *context, json_t *chat)
{
    for (int step = 0; step < MAX_STEPS; step++) {
        const json_t *message = ask_model(context, chat);
        if (!message)
            return NULL;
        const json_t *wishes = json_object_get(message, "tool_calls");
        if (json_array_size(wishes) > 0)
            use_tools(context, chat, wishes);
        else if (text_in(message, "content"))
            return text_in(message, "content");
        else
            break;
    }
    return "I could not settle this. A colleague will get back to you.";
}

static json_t *describe_tool(const struct tool *tool)
{
    json_t *parameters = json_pack("{s:s, s:{s:{s:s}}, s:[s]}", "type", "object", "properties",
                                   "order", "type", "string", "required", "order");
    return json_pack("{s:s, s:{s:s, s:s, s:o}}", "type", "function", "function", "name", tool->name,
                     "description", tool->description, "parameters", parameters);
}

static json_t *open_chat(pawl_context *context, const char *model, const char *question)
{
    json_t *chat = json_pack("{s:s, s:[], s:[]}", "model", model, "tools", "messages");
    for (size_t i = 0; i < TOOL_COUNT; i++)
        append(context, json_object_get(chat, "tools"), describe_tool(&TOOLS[i]));
    json_t *messages = json_object_get(chat, "messages");
    append(context, messages, json_pack("{s:s, s:s}", "role", "system", "content", INSTRUCTIONS));
    append(context, messages, json_pack("{s:s, s:s}", "role", "user", "content", question));
    return chat;
}

static void take_task(pawl_context *context, pawl_row *task)
{
    const char *model = pawl_row_get_text(task, pawl_row_column(task, "model"));
    const char *question = pawl_row_get_text(task, pawl_row_column(task, "question"));
    json_t *chat = open_chat(context, model, question);
    const char *answer = find_answer(context, chat);
    if (answer) {
        pawl_row *output = pawl_output(context);
        pawl_row_set_text(output, 0, pawl_row_get_text(pawl_key(context), 0));
        pawl_row_set_text(output, 1, question);
        pawl_row_set_text(output, 2, answer);
        pawl_emit(context);
    }
    json_decref(chat);
}

pawl_error *pawl_register_handlers(pawl_pipeline *pipeline)
{
    return pawl_pipeline_add_handler(pipeline, "agent", take_task, NULL, NULL);
}
