/* Counts each account's orders, and emits the count whenever it reaches a multiple of 100. */
#include <pawl.h>

static void count(pawl_context *context, pawl_row *order)
{
    (void)order;
    int64_t orders = pawl_value_get_int(context, "orders") + 1;
    pawl_value_set_int(context, "orders", orders);
    if (orders % 100 == 0) {
        pawl_row_set_text(pawl_output(context), 0, pawl_row_get_text(pawl_key(context), 0));
        pawl_row_set_int(pawl_output(context), 1, orders);
        pawl_emit(context);
    }
}

pawl_error *pawl_register_handlers(pawl_pipeline *pipeline)
{
    return pawl_pipeline_add_handler(pipeline, "count", count, NULL, NULL);
}
