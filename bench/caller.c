/* Makes a durable call for each question, and emits its answer. */
#include <inttypes.h>
#include <pawl.h>
#include <stdio.h>
#include <stdlib.h>

static void ask(pawl_context *context, pawl_row *question)
{
    char request[32];
    int64_t number = pawl_row_get_int(question, 0);
    int size = snprintf(request, sizeof request, "{\"n\":%" PRId64 "}", number);
    const char *reply = pawl_call(context, "answer", request, (size_t)size, NULL);
    if (!reply)
        return;
    pawl_row_set_int(pawl_output(context), 0, number);
    pawl_row_set_int(pawl_output(context), 1, strtoll(reply, NULL, 10));
    pawl_emit(context);
}

pawl_error *pawl_register_handlers(pawl_pipeline *pipeline)
{
    return pawl_pipeline_add_handler(pipeline, "ask", ask, NULL, NULL);
}
