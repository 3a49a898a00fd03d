/* The program's own functions for durable calls. */
#pragma once

#include "operator/call/callee.h"
#include "pawl.h"

/* A zeroed one is empty. */
struct functions {
    struct arena arena;
    struct buffer added;   /* of pointers */
    struct buffer callees; /* for one run */
};

void functions_free(struct functions *functions);

/* Lists the pipeline's functions and the program's. The list is valid until the next call. */
MUST_CHECK bool functions_prepare(struct functions *functions, struct callee_list declared,
                                  struct callee_list *all, struct error *error);
