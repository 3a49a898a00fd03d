/* One SQL statement that changes any number of tables, as a WITH list of parts. Foreign keys are
 * checked, and act, only at its end. Values travel beside it, a text array for each column. */
#pragma once

#include "connector/postgres/sink/destination.h"

/* A zeroed statement is empty. */
struct statement {
    struct buffer sql;    /* entries of the WITH list, each with a comma after it */
    struct buffer arrays; /* of struct buffer */
    struct buffer counts; /* the SQL of what each part reports */
    struct buffer parts;  /* of const struct destination * */
};

/* The number that makes the names of the part that is being written unique. */
static inline size_t statement_part(const struct statement *statement)
{
    return BUFFER_COUNT(&statement->parts, void *);
}

/* Ends a part. `touched` is SQL for the rows that it updated or deleted, and `missing` for those
 * that it needed and did not find. */
void statement_end_part(struct statement *statement, const struct destination *destination,
                        const char *touched, const char *missing);

/* Adds a parameter that will hold `length` cells, and gives its number. */
size_t statement_add_array(struct statement *statement, size_t length);
/* An unchanged cell is NULL. */
void statement_put_cell(struct statement *statement, size_t array, struct cell cell);

/* Fails, as a violated constraint does, if a foreign key's action changed a copy: the source's own
 * actions are among the changes, so the target's must find nothing to do. */
MUST_CHECK bool statement_run(struct session *session, struct statement *statement,
                              struct error *error);
void statement_free(struct statement *statement);
