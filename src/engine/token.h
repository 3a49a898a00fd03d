/* A producer's token: where its table stood, as text that the producer keeps. */
#pragma once

#include "engine/record.h"

struct token {
    uint64_t table;    /* its identity */
    uint64_t producer; /* the hash of its id */
    struct table_progress progress;
};

MUST_CHECK bool token_encode(const struct relation_record *table, struct buffer *text,
                             struct error *error);
/* Free the token's progress even if this fails. */
MUST_CHECK bool token_decode(struct slice text, struct token *token, struct error *error);

/* Refuses a token to which that producer cannot take the table back. With `drops_partitions`, it
 * may name partitions that are gone. */
MUST_CHECK bool token_check(const struct token *token, const struct relation_record *table,
                            const char *producer, bool drops_partitions, struct error *error);
