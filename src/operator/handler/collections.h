/* The maps and lists in a key's state. A change touches one entry, however many there are. Whatever
 * is not there reads as NO_VALUE, and what is there ends in a zero byte. */
#pragma once

#include "operator/handler/key_state.h"

/* A map or a list of the loaded key. */
struct collection {
    struct key_state *state;
    enum field_kind kind;
    struct slice name;
};

uint64_t collection_size(struct collection collection);
MUST_CHECK bool collection_clear(struct collection collection, struct error *error);

MUST_CHECK bool map_get(struct collection map, struct slice key, struct slice *value,
                        struct error *error);
/* NO_VALUE removes the entry. */
MUST_CHECK bool map_put(struct collection map, struct slice key, struct slice value,
                        struct error *error);
/* The next key in byte order, or after NO_VALUE the first. */
MUST_CHECK bool map_next(struct collection map, struct slice after, struct slice *key,
                         struct error *error);

MUST_CHECK bool list_get(struct collection list, uint64_t index, struct slice *value,
                         struct error *error);
MUST_CHECK bool list_append(struct collection list, struct slice value, struct error *error);
MUST_CHECK bool list_remove_first(struct collection list, struct error *error);

/* Removes the key's values and timers, and up to `most` entries of its maps and lists. */
MUST_CHECK bool key_state_clear(struct key_state *state, uint64_t most, struct error *error);
