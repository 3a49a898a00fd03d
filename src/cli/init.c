#include "invocation.h"

static enum exit_status init(const struct invocation *invocation)
{
    char *sql;
    pawl_error *error = pawl_starter_pipeline(invocation->operands[0], &sql);
    if (!error)
        console_print_document(sql);
    return console_outcome(error);
}

const struct command init_command = {
    .name = "init",
    .operands = {"FILE_OR_URL"},
    .summary = "Print a starter pipeline for a file or database",
    .description = "Finds the columns of a CSV or JSON Lines file, or the tables of a PostgreSQL\n"
                   "database, and prints a pipeline that reads them.\n\n"
                   "  pawl init orders.csv > orders.sql\n"
                   "  pawl init postgres://app@db1/shop > shop.sql\n",
    .run = init,
};
