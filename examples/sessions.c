/* Sessions with a timeout. A visitor's session ends after 30 minutes of event time without a click.
 */
#include <pawl.h>

#define TIMEOUT_US (INT64_C(30) * 60 * 1000000)

static void end_session(pawl_context *context, const char *timer, int64_t time_us)
{
    (void)timer, (void)time_us;
    pawl_row *session = pawl_output(context);
    pawl_row_set_text(session, 0, pawl_row_get_text(pawl_key(context), 0));
    pawl_row_set_time(session, 1, pawl_value_get_int(context, "first"));
    pawl_row_set_time(session, 2, pawl_value_get_int(context, "last"));
    pawl_row_set_int(session, 3, pawl_value_get_int(context, "clicks"));
    pawl_emit(context);
    pawl_delete_key(context);
}

static void take_click(pawl_context *context, pawl_row *click)
{
    int64_t at_us = pawl_row_get_time(click, pawl_row_column(click, "at"));
    /* The watermark lags, so a click can come after the timeout and before the timer. */
    if (pawl_value_get_int(context, "clicks") &&
        at_us >= pawl_value_get_int(context, "last") + TIMEOUT_US)
        end_session(context, "timeout", at_us);

    int64_t clicks = pawl_value_get_int(context, "clicks");
    if (!clicks || at_us < pawl_value_get_int(context, "first"))
        pawl_value_set_int(context, "first", at_us);
    if (!clicks || at_us > pawl_value_get_int(context, "last")) {
        pawl_value_set_int(context, "last", at_us);
        pawl_timer_set(context, "timeout", PAWL_EVENT_TIME, at_us + TIMEOUT_US);
    }
    pawl_value_set_int(context, "clicks", clicks + 1);
}

pawl_error *pawl_register_handlers(pawl_pipeline *pipeline)
{
    return pawl_pipeline_add_handler(pipeline, "sessions", take_click, end_session, NULL);
}
