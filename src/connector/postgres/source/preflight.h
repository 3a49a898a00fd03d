/* What a server and its tables must be like, found out without changing anything. */
#pragma once

#include "connector/postgres/source/internal.h"

#define SLOT_POLL_MS 50

/* What the names of a pipeline's slots and publications start with. */
struct slot_prefix {
    char text[32];
};
struct slot_prefix slot_prefix_of(struct owner owner);

/* What is wrong, in as many words as fit into an error. Zero it first. */
struct findings {
    struct error error;
    size_t count, untold;
};

struct server {
    uint64_t system_id;
    char slot[SLOT_NAME_BYTES]; /* the name that the owner's has, or would have */
};

MUST_CHECK bool preflight_server(struct postgres *postgres, struct owner owner,
                                 struct server *server, struct findings *findings,
                                 struct error *error);
/* Free the facts even if this fails. */
MUST_CHECK bool preflight_table(struct postgres *postgres, const struct relation *relation,
                                const char *publication, struct table_facts *facts,
                                struct findings *findings, struct error *error);
/* Fails if there are any, with the statements that fix them. */
MUST_CHECK bool preflight_judge(const struct postgres *postgres, const struct findings *findings,
                                struct error *error);
