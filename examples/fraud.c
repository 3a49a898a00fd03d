/* A fraud rule. A thief tries a card with a tiny payment, and makes a large one within a minute. */
#include <pawl.h>

#define TINY_AMOUNT 1.0
#define LARGE_AMOUNT 500.0
#define MINUTE_US INT64_C(60000000)

static void take_payment(pawl_context *context, pawl_row *payment)
{
    size_t column = pawl_row_column(payment, "amount");
    double amount = pawl_row_get_double(payment, column);
    if (amount < 0) {
        pawl_fail(context, "the amount is negative");
    } else if (amount < TINY_AMOUNT) {
        pawl_value_set_int(context, "suspect", true);
        pawl_timer_set(context, "forget", PAWL_CLOCK_TIME, pawl_now(context) + MINUTE_US);
    } else if (amount > LARGE_AMOUNT && pawl_value_get_int(context, "suspect")) {
        pawl_row *alert = pawl_output(context);
        pawl_row_set_text(alert, 0, pawl_row_get_text(pawl_key(context), 0));
        pawl_row_set_text(alert, 1, pawl_row_get_text(payment, column));
        pawl_emit(context);
        pawl_delete_key(context);
    }
}

static void forget(pawl_context *context, const char *timer, int64_t time_us)
{
    (void)timer, (void)time_us;
    pawl_delete_key(context);
}

pawl_error *pawl_register_handlers(pawl_pipeline *pipeline)
{
    return pawl_pipeline_add_handler(pipeline, "fraud", take_payment, forget, NULL);
}
