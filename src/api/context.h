/* A registered handler, bound to its table: what turns an invocation into a pawl_context. */
#pragma once

#include "api/handlers.h"

struct binding;

MUST_CHECK struct binding *binding_create(const struct registration *registration,
                                          const struct relation *table, size_t lane_count,
                                          struct error *error);
void binding_destroy(struct binding *binding);

struct handler_code binding_code(struct binding *binding);
